"""A book's exposure profiles and CVA on the user's own paths."""

import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from asymcli import threads
from asymcli.book.exposure.check import Slice
from asymcli.book.exposure.paths import AGEING, TIME, Cells, Netted, Paths, Position
from asymcli.book.exposure.profiles import Profiles
from asymcli.book.exposure.result import Exposure, NettingSet, survival
from asymcli.book.trades import Trade
from asymcli.book_files.paths import read_paths
from asymcli.book_files.priceable import check_priceable_on_paths
from asymcli.book_files.trades import read_trades
from asymcli.config.book import ExposureBook, load_exposure_book
from asymcli.config.sources import Source
from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.labels.families import Ask, Family, FamilyLabeller, afresh_if_stale, by_family
from asymcli.labels.labelling import Labeller
from asymcli.pricers.base import ANY_OTHER
from asymcli.report.exposure_report import check_cube, write_cube, write_exposure_report
from asymcli.runs import writing
from asymcli.runs.lookup import PathLike, label_cache, runs_folder
from asymcli.runs.writing import describe_environment
from asymcli.system import progress
from asymcli.system.files import sha256
from asymcli.system.parallel import Workers
from asymcli.tables.names import respelled

_CONFIRMED = 6  # of a position's prices are made afresh, if they came from an earlier job
_OWN_SHELF = 512  # more prices than this at one date are cached apart, so that no shelf grows long


def exposure(
    book: Source,
    overrides: Sequence[str] = (),
    *,
    full: bool = False,
    cube: PathLike | None = None,
    runs_dir: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Exposure:
    """Value a book at every date of every path, and write a folder with its profiles and a report.

    EE, ENE and PFE are checked against the slow pricer to the book's tolerance; with `full`, every value is
    its own. `cube` names a file for each trade's values, as ORE's `rawcube.csv` holds them or, if it
    ends in `.gz`, as its post-processor loads them.
    """
    started, loaded = time.perf_counter(), load_exposure_book(book, overrides)
    folder = runs_folder(runs_dir)
    folder.mkdir(parents=True, exist_ok=True)  # before any work that it could not keep
    parameters = loaded.pricer.parameters()
    shocks = {name: shock for name, shock in (("time", TIME), ("maturity", AGEING)) if name in parameters}
    shocks |= {name: factor.shock() for name, factor in loaded.factors.items()}
    tags = ["netting_set"] + ["maturity"] * (ANY_OTHER not in parameters)
    trades, reading = read_trades(loaded, shocks, "factors", tags)
    tables = filter(Path.is_file, (loaded.trades, loaded.paths))
    sources = loaded.pricer.source_hashes() | {str(path): sha256(path) for path in tables}
    labeller = Labeller(
        loaded.pricer, workers=Workers(jobs, scheduler), cache=label_cache(runs_dir) if cache else None
    )

    with tempfile.TemporaryDirectory(prefix="asymcli-paths-") as scratch, threads.limited(jobs):
        with progress.task("Reading the paths", None):
            paths = read_paths(loaded, trades, Path(scratch))
        netted = _netted(loaded, trades, paths)
        check_priceable_on_paths(loaded.pricer, netted.positions, paths)
        if cube:
            check_cube(trades, paths)
        with by_family(labeller, sources if full else None) as pricing:
            done = afresh_if_stale(partial(_valued, loaded, netted, paths, pricing, full, cube))

    sets = {
        name: NettingSet(name, profile, _losses(loaded, name, paths.times))
        for name, profile in zip(netted.names, done.sets, strict=True)
    }
    # A full revaluation prices today once, as its paths are all the same.
    is_today = paths.times[0] == 0
    lifetimes = np.array([position.lifetime for position in netted.positions])[netted.of_trade]
    result = Exposure(
        path=folder / writing.new_id(f"exposure-{loaded.trades.stem}"),
        subject=loaded.trades.stem,
        confidence=loaded.confidence,
        tolerance=loaded.tolerance,
        times=paths.times,
        paths=len(paths),
        sets=sets,
        trades=trades,
        reading=reading,
        by_trade=_by_trade(netted, done),
        prices=done.prices,
        pricer_calls=sum(pricing.calls.values()),
        full_calls=int(
            lifetimes.sum() * len(paths) - is_today * np.count_nonzero(lifetimes) * (len(paths) - 1)
        ),
        cached=pricing.cached,
        seconds=time.perf_counter() - started,
    )
    record = {"book": loaded.model_dump(mode="json"), "sources": sources} | describe_environment()
    with writing.whole_folder(result.path) as scratch_folder:
        write_exposure_report(result, scratch_folder, record)
        writing.write_record(scratch_folder / "exposure.json", result.as_json() | record)
    return result


def _netted(book: ExposureBook, trades: Sequence[Trade], paths: Paths) -> Netted:
    only = next(iter(book.netting)) if len(book.netting) == 1 else "all"
    own = [trade.labels.get("netting_set", only) for trade in trades]
    if "" in own:
        raise InputError(f"{trades[0].source}, row {trades[own.index('')].row}: its netting_set is empty")
    if slip := respelled(own):
        raise InputError(f"{trades[0].source}, row {trades[own.index(slip[0])].row}: netting sets {slip[1]}")
    names = sorted(set(own))
    for name in book.netting.keys() - set(names):
        raise InputError(f"netting.{name}: no trade has that netting_set; {suggestion(name, names)}")

    numbers = {name: number for number, name in enumerate(names)}
    keys = [
        (numbers[name], _lifetime(trade, paths), trade.contract)
        for trade, name in zip(trades, own, strict=True)
    ]
    first = dict(zip(reversed(keys), reversed(trades), strict=True))
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    of_trade = np.array([places[key] for key in keys])
    net = np.bincount(of_trade, [trade.quantity for trade in trades])
    positions = [Position(first[key], key[0], float(net[place]), key[1]) for key, place in places.items()]
    if (largest := np.bincount([key[0] for key in places]).max()) * len(paths) > capacity.EXPOSURE_CELLS:
        raise InputError(
            f"{paths.source}: its {len(paths):,} paths, times the {largest:,} contracts of one netting set, "
            f"pass the limit of {capacity.EXPOSURE_CELLS:,}"
        )
    return Netted(trades, names, positions, of_trade)


def _lifetime(trade: Trade, paths: Paths) -> int:
    """A maturity ends a trade even if the pricer does not take one."""
    cell = trade.inputs.get("maturity", trade.labels.get("maturity") or "inf")
    try:
        return paths.lifetime(float(cell))
    except ValueError:
        raise InputError(
            f"{trade.source}, row {trade.row}: the maturity {cell!r} is no number of years"
        ) from None


def _valued(
    book: ExposureBook,
    netted: Netted,
    paths: Paths,
    pricing: FamilyLabeller,
    full: bool,
    cube: PathLike | None,
) -> Profiles:
    positions = netted.positions
    families = [_family(book, position.contract) for position in positions]
    seen: list[list[tuple[int, int]]] = [[] for _ in positions]

    def ask(index: int, cells: Cells) -> Ask:
        trade = positions[index].contract

        def describe(row: int) -> str:
            return f"{trade.source}, row {trade.row}, on {paths.describe(cells.dates[row], cells.paths[row])}"

        part = float(paths.times[cells.dates[0]]) if full or len(cells.paths) > _OWN_SHELF else None
        return Ask(families[index], paths.points(trade, cells), describe, part)

    def price(asked: Mapping[int, Cells]) -> Iterator[tuple[int, Column]]:
        for index, cells in asked.items():
            if not cells.changed and (full or len(cells.paths) <= _OWN_SHELF):
                seen[index].append((cells.dates[-1], cells.paths[-1]))
        return zip(asked, pricing.prices((ask(*item) for item in asked.items()), advance), strict=True)

    def slices() -> Iterator[Slice]:
        start = Cells.on(0, np.zeros(1, int))
        pricing.twice([ask(index, start) for index, each in enumerate(positions) if each.lifetime], advance)
        for current in profiles.slices(full=full):
            advance(0, f"date {current.date + 1} of {len(paths.times)}")
            yield current
        spaced = {
            index: [own[place] for place in np.unique(np.linspace(0, len(own) - 1, _CONFIRMED).astype(int))]
            for index, own in enumerate(seen)
            if own
        }
        asks = (ask(index, Cells.on(d, np.array([p]))) for index, own in spaced.items() for d, p in own)
        pricing.confirm(asks, advance)

    profiles = Profiles(positions, paths, price, book.confidence, book.tolerance, book.seed)
    with progress.task("Valuing", None) as advance, threads.serial_blas:
        if cube:
            write_cube(Path(cube), slices(), netted, paths)
        else:
            deque(slices(), maxlen=0)
    return profiles


def _family(book: ExposureBook, trade: Trade) -> Family:
    """One seed for the whole book keeps a simulation's price smooth from one trade to the next.

    A vectorized function gets one trade at one date, so that it can loop over the coupons that are left.
    """
    singles = [*trade.inputs, *(name for name, shock in trade.shocks.items() if shock == TIME)]
    has_arrays = getattr(book.pricer, "vectorized", False) and trade.shocks.keys() - set(singles)
    return Family(trade.inputs, trade.settings, True, tuple(singles) if has_arrays else ())


def _losses(book: ExposureBook, name: str, times: Column) -> Column | None:
    if (credit := book.netting.get(name)) is None:
        return None
    return (credit.recovery - 1.0) * np.diff(survival(credit.hazard, times), prepend=1.0)


def _by_trade(netted: Netted, done: Profiles) -> dict[str, np.ndarray]:
    """Each trade's part in its netting set's peak EE and peak PFE."""
    sets = np.array([position.netting_set for position in netted.positions])[netted.of_trade]
    quantities = np.array([trade.quantity for trade in netted.trades])
    ee, pfe = (np.array([each.figures[row].argmax() for each in done.sets])[sets] for row in (0, 3))
    has_pfe = np.array([each.figures[3].any() for each in done.sets])[sets]
    return {
        "netting_set": np.array(netted.names)[sets],
        "quantity": quantities,
        "peak_ee": quantities * done.in_ee[netted.of_trade, ee] + 0.0,
        "peak_pfe": quantities * done.in_pfe[netted.of_trade, pfe] * has_pfe + 0.0,
    }
