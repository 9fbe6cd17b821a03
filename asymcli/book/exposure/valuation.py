"""A book on its paths: the netting of its trades, the calls of its pricer, and each trade's share."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from asymcli import threads
from asymcli.book.exposure.check import Slice
from asymcli.book.exposure.paths import TIME, Cells, Paths
from asymcli.book.exposure.profiles import Profiles
from asymcli.book.pricing import confirm, priced_twice
from asymcli.book.revaluation import Goal
from asymcli.book.trades import Netted, Trade
from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.labels.oracle import Family, Oracle, Request, afresh_if_stale
from asymcli.system import progress
from asymcli.tables.names import respelled

_CONFIRMED = 6  # of a position's prices are made afresh, if they came from an earlier job
_OWN_SHELF = 512  # more prices than this at one date are cached apart, so that no cache file grows long


def netting_sets(trades: Sequence[Trade], with_credit: Sequence[str], paths: Paths) -> Netted:
    """Net the trades by their `netting_set`. `with_credit` names the sets that the book has a hazard for."""
    only = with_credit[0] if len(with_credit) == 1 else "all"
    own = [trade.labels.get("netting_set", only) for trade in trades]
    if "" in own:
        raise InputError(f"{trades[own.index('')].origin}: its netting_set is empty")
    if slip := respelled(own):
        raise InputError(f"{trades[own.index(slip[0])].origin}: netting sets {slip[1]}")
    netted = Netted.of(trades, own, (_lifetime(trade, paths) for trade in trades))
    for name in set(with_credit) - set(own):
        raise InputError(f"netting.{name}: no trade has that netting_set; {suggestion(name, netted.names)}")
    largest = np.bincount([position.netting_set for position in netted.positions]).max()
    if largest * len(paths) > capacity.EXPOSURE_CELLS:
        raise InputError(
            f"{paths.source}: its {len(paths):,} paths, times the {largest:,} contracts of one netting set, "
            f"pass the limit of {capacity.EXPOSURE_CELLS:,}"
        )
    return netted


def _lifetime(trade: Trade, paths: Paths) -> int:
    """Count the dates at which a trade is alive. A maturity ends it even if the pricer takes none."""
    cell = trade.inputs.get("maturity", trade.labels.get("maturity") or "inf")
    try:
        return paths.lifetime(float(cell))
    except ValueError:
        raise InputError(f"{trade.origin}: the maturity {cell!r} is no number of years") from None


def value_on_paths(
    netted: Netted,
    paths: Paths,
    goal: Goal,
    oracle: Oracle,
    full: bool,
    write: Callable[[Iterator[Slice]], object] | None,
) -> Profiles:
    """Value every netting set at every date. `write`, if given, is handed the slices as they are made."""
    contracts = [position.contract for position in netted.positions]
    families = [_family(trade, getattr(oracle.engine.pricer, "vectorized", False)) for trade in contracts]
    seen: list[list[tuple[int, int]]] = [[] for _ in contracts]  # a date and a path of each request

    def request(index: int, cells: Cells) -> Request:
        trade = contracts[index]
        at = float(paths.times[cells.dates[0]]) if full or len(cells.paths) > _OWN_SHELF else None
        return families[index].request(paths.points(trade, cells), partial(paths.describe, trade, cells), at)

    def price(asked: Mapping[int, Cells]) -> Iterator[tuple[int, Column]]:
        for index, cells in asked.items():
            if not cells.changed and (full or len(cells.paths) <= _OWN_SHELF):
                seen[index].append((cells.dates[-1], cells.paths[-1]))
        prices = oracle.evaluate((request(*item) for item in asked.items()), advance)
        return zip(asked, (each.price for each in prices), strict=True)

    def slices(profiles: Profiles) -> Iterator[Slice]:
        live = [index for index, position in enumerate(netted.positions) if position.lifetime]
        priced_twice(oracle, [request(index, Cells.on(0, np.zeros(1, int))) for index in live], advance)
        for current in profiles.slices(full=full):
            advance(0, f"date {current.date + 1} of {len(paths.times)}")
            yield current
        spaced = [
            (index, *own[place])
            for index, own in enumerate(seen)
            for place in np.unique(np.linspace(0, len(own) - 1, _CONFIRMED if own else 0).astype(int))
        ]
        confirm(oracle, (request(index, Cells.on(d, np.array([p]))) for index, d, p in spaced))

    def job() -> Profiles:
        profiles = Profiles(netted.positions, paths, price, goal)
        if write:
            write(slices(profiles))
        else:
            deque(slices(profiles), maxlen=0)
        return profiles

    with progress.task("Valuing", None) as advance, threads.serial_blas:
        return afresh_if_stale(job)


def full_calls(netted: Netted, paths: Paths) -> int:
    """Count a full revaluation's calls. It prices today once, as all the paths are the same then."""
    lifetimes = np.array([position.lifetime for position in netted.positions])[netted.of_trade]
    spared = (paths.times[0] == 0) * np.count_nonzero(lifetimes) * (len(paths) - 1)
    return int(lifetimes.sum() * len(paths) - spared)


def _family(trade: Trade, vectorized: bool) -> Family:
    """One seed for the whole book keeps a simulation's price smooth from one trade to the next.

    A vectorized function gets one trade at one date, so that it can loop over the coupons that are left.
    """
    singles = [*trade.inputs, *(name for name, shock in trade.shocks.items() if shock == TIME)]
    has_arrays = vectorized and trade.shocks.keys() - set(singles)
    return Family(trade.inputs, trade.settings, True, tuple(singles) if has_arrays else ())


def by_trade(netted: Netted, done: Profiles) -> dict[str, np.ndarray]:
    """Return each trade's contribution to its netting set's peak EE and peak PFE."""
    sets = np.array([position.netting_set for position in netted.positions])[netted.of_trade]
    ee, pfe = (np.array([each.figures[row].argmax() for each in done.sets])[sets] for row in (0, 3))
    has_pfe = np.array([each.figures[3].any() for each in done.sets])[sets]
    return {
        "netting_set": np.array(netted.names)[sets],
        "quantity": netted.quantities,
        "peak_ee": netted.quantities * done.in_ee[netted.of_trade, ee] + 0.0,
        "peak_pfe": netted.quantities * done.in_pfe[netted.of_trade, pfe] * has_pfe + 0.0,
    }
