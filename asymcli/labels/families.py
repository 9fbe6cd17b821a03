"""Prices for many small families of points, round after round, such as each trade's under its scenarios."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from asymcli import threads
from asymcli.core.box import Column, Points, point_hashes, take
from asymcli.core.errors import PricerError
from asymcli.labels.freshness import still_true
from asymcli.labels.labelling import Labeller
from asymcli.labels.point_cache import PointCache
from asymcli.pricers.engine import BLOCK_SECONDS, LARGEST_BLOCK, Engine
from asymcli.pricers.results import Block, Prices
from asymcli.pricers.user.calls import SEED, with_seeds
from asymcli.system import progress
from asymcli.system.parallel import mapping

_LOCAL_SECONDS = 0.01  # of work in a block that stays on this machine: all that a kill can lose
_CHECKED_BUMPS = 16  # cached prices that are made again, besides each family's first


@dataclass(frozen=True, eq=False)
class Family:
    """Points that are bumps of one `origin`, and so share its seed and the pricer's `settings`."""

    origin: Mapping[str, float]
    settings: Mapping[str, Any]

    @property
    def shelf(self) -> Any:
        return [sorted(self.origin.items()), sorted(self.settings.items())]


class Ask(NamedTuple):
    family: Family
    points: Points
    describe: Callable[[int], str]  # one of its rows, for an error

    def take(self, rows: np.ndarray) -> "Ask":
        points = take(self.points, rows)
        return Ask(self.family, points, lambda row: self.describe(rows[row]))


class _Part(NamedTuple):
    ask: int
    rows: np.ndarray
    points: Points
    settings: Mapping[str, Any]


class _Done(NamedTuple):
    ask: int
    blocks: list[tuple[np.ndarray, Block]]
    failure: tuple[int, PricerError] | None = None


class FamilyLabeller:
    def __init__(self, labeller: Labeller, engine: Engine, finished: Callable[..., Iterator[_Done]]) -> None:
        self._labeller, self._engine, self._finished = labeller, engine, finished
        self._cache = PointCache(labeller.cache, engine.identity()) if labeller.cache else None
        self._paces: dict[Family, float] = {}
        self.calls: Counter[Family] = Counter()
        self.cached = 0  # prices that needed no call

    def prices(self, asks: Iterable[Ask], advance: progress.Advance, *, cached: bool = True) -> list[Column]:
        """`asks` is read only as workers fall idle."""
        cache = self._cache if cached else None
        taken: list[tuple[Ask, np.ndarray, Column]] = []
        failures: list[tuple[int, int, PricerError]] = []

        def parts() -> Iterator[_Part]:
            for index, ask in enumerate(asks):
                keys = point_hashes(ask.points)
                prices = cache.find(ask.family.shelf, keys) if cache else np.full(len(keys), np.nan)
                taken.append((ask._replace(points={}), keys, prices))
                missing = np.flatnonzero(np.isnan(prices))
                self.cached += len(keys) - len(missing)
                # After a failure nothing new starts, but the blocks under way are finished and kept.
                while len(missing) and not failures:
                    rows, missing = np.split(missing, [self._block_size(ask.family)])
                    yield _Part(index, rows, self._seeded(ask.take(rows)), ask.family.settings)

        with threads.serial_blas:
            for done in self._finished(parts()):
                (family, _, _), keys, prices = taken[done.ask]
                for rows, block in done.blocks:
                    prices[rows], self._paces[family] = block.prices.price, block.seconds_per_row
                    self.calls[family] += block.calls
                    if cache:
                        cache.add(family.shelf, keys[rows], block.prices.price, block.files)
                    advance(len(rows), "")
                if done.failure:
                    failures.append((done.ask, *done.failure))
        if failures:
            index, row, error = min(failures, key=lambda failure: failure[:2])
            raise PricerError(f"{taken[index][0].describe(row)}: {error}")
        return [prices for _, _, prices in taken]

    def drop_stale(self, asks: Iterable[Ask], advance: progress.Advance) -> None:
        """Price some of these again where they are cached, and empty the cache if the function has changed.

        Every family is tried, as each may read data of its own.
        """
        if not (self._cache and self._labeller.pricer.opaque):
            return
        tried: list[tuple[Ask, Column]] = []
        for ask in asks:
            stored = self._cache.find(ask.family.shelf, point_hashes(ask.points))
            if len(rows := np.flatnonzero(np.isfinite(stored))):
                rows = rows[np.unique(np.linspace(0, len(rows) - 1, 2 * _CHECKED_BUMPS).astype(int))]
                tried.append((ask.take(rows), stored[rows]))
        chosen = _checked_rows([len(stored) for _, stored in tried])
        fresh = self.prices(
            (ask.take(rows) for (ask, _), rows in zip(tried, chosen, strict=True)), advance, cached=False
        )
        for (ask, stored), rows, now in zip(tried, chosen, fresh, strict=True):
            if not (np.allclose(now, stored[rows], 1e-12, 0.0) or self._is_noise(ask, stored, advance)):
                progress.log.info("The function no longer gives its cached prices, so they are made anew.")
                self._cache.discard()
                return

    def _is_noise(self, ask: Ask, stored: Column, advance: progress.Advance) -> bool:
        def price(points: Points) -> Prices:
            return Prices(self.prices([ask._replace(points=points)], advance, cached=False)[0])

        return still_true(price, ask.points, Prices(stored), np.arange(len(stored)), 2 * len(stored))

    def _block_size(self, family: Family) -> int:
        """The engine's own, as if far into a sequence. Nearby workers take small blocks at little cost."""
        pace, far = self._paces.get(family), 8 * LARGEST_BLOCK
        if pace and not self._labeller.workers.scheduler:
            pace *= BLOCK_SECONDS / _LOCAL_SECONDS
        return self._engine.block_stop(far, pace) - far

    def _seeded(self, ask: Ask) -> Points:
        if not self._labeller.pricer.opaque:
            return ask.points
        seed = with_seeds({name: np.array([value]) for name, value in ask.family.origin.items()})[SEED]
        return {**ask.points, SEED: seed.repeat(len(next(iter(ask.points.values()))))}


@contextmanager
def by_family(labeller: Labeller) -> Iterator[FamilyLabeller]:
    engine = labeller.pricer.engine(None)
    with mapping(partial(_price, engine), labeller.workers) as finished:
        yield FamilyLabeller(labeller, engine, finished)


def _checked_rows(sizes: list[int]) -> list[np.ndarray]:
    """Each family's first row, and a few others from among them all."""
    starts = np.cumsum([0, *sizes])
    others = np.random.default_rng(0).permutation(starts[-1])[:_CHECKED_BUMPS]
    return [np.union1d([0], others[(a <= others) & (others < b)] - a) for a, b in pairwise(starts)]


def _price(engine: Engine, part: _Part) -> _Done:
    """A block that fails is tried again row by row, to find the row and to keep those before it."""
    engine, blocks = engine.with_settings(part.settings), []
    waiting = [slice(None)]
    while waiting:
        here = waiting.pop()
        rows, points = part.rows[here], take(part.points, here)
        try:
            blocks.append((rows, engine.run(0, points, None, ())))
        except PricerError as error:
            if len(rows) == 1:
                return _Done(part.ask, blocks, (int(rows[0]), error))
            waiting = [slice(row, row + 1) for row in reversed(range(len(rows)))]
    return _Done(part.ask, blocks)
