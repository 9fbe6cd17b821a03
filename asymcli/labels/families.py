"""Prices for many small families of points, round after round, such as each trade's under its scenarios."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from asymcli import threads
from asymcli.core.box import Column, Points, point_hashes, take
from asymcli.core.errors import InputError, PricerError, StaleLabels
from asymcli.labels.cache import PointCache
from asymcli.labels.labelling import Labeller
from asymcli.pricers.engine import BLOCK_SECONDS, LARGEST_BLOCK, Block, Engine, call_ends
from asymcli.pricers.user.calls import SEED, with_seeds
from asymcli.system import progress
from asymcli.system.parallel import mapping

Result = TypeVar("Result")

_LOCAL_SECONDS = 0.01  # of work in a block that stays on this machine: all that a kill can lose
_ROUNDING, _DUST = 1e-7, 1e-12  # relative and absolute: what the order of a sum may change, even in float32


@dataclass(frozen=True, eq=False)
class Family:
    """Points that are bumps of one `origin`, and so share its seed and the pricer's `settings`."""

    origin: Mapping[str, float]
    settings: Mapping[str, Any]
    is_seeded_alike: bool = False  # it shares its seed with every other such family too
    singles: tuple[str, ...] = ()  # inputs that a vectorized function gets one value of, and not an array


class Ask(NamedTuple):
    family: Family
    points: Points
    describe: Callable[[int], str]  # one of its rows, for an error
    part: float | None = None  # sets it apart in the cache, within its family

    @property
    def shelf(self) -> Any:
        family = self.family
        return [
            sorted(family.origin.items()),
            sorted(family.settings.items()),
            family.is_seeded_alike,
            self.part,
        ]

    def take(self, rows: np.ndarray) -> "Ask":
        points = take(self.points, rows)
        return Ask(self.family, points, lambda row: self.describe(rows[row]), self.part)


class _Part(NamedTuple):
    ask: int
    rows: np.ndarray
    points: Points
    settings: Mapping[str, Any]
    singles: tuple[str, ...]


class _Done(NamedTuple):
    ask: int
    blocks: list[tuple[np.ndarray, Block]]
    failure: tuple[int, PricerError] | None = None


class FamilyLabeller:
    def __init__(
        self,
        labeller: Labeller,
        engine: Engine,
        finished: Callable[..., Iterator[_Done]],
        cache: PointCache | None,
    ) -> None:
        self._labeller, self._engine, self._finished = labeller, engine, finished
        self._cache = cache
        self._paces: dict[Family, float] = {}
        self.calls: Counter[Family] = Counter()
        self.cached = 0  # prices that needed no call

    def prices(
        self, asks: Iterable[Ask], advance: progress.Advance, *, cached: bool = True, whole: bool = False
    ) -> list[Column]:
        """`asks` is read only as workers fall idle. With `whole`, each is one block."""
        cache = self._cache if cached else None
        taken: list[tuple[Ask, np.ndarray, Column]] = []
        failures: list[tuple[int, int, PricerError]] = []

        def parts() -> Iterator[_Part]:
            for index, ask in enumerate(asks):
                keys = point_hashes(ask.points)
                prices = cache.find(ask.shelf, keys) if cache else np.full(len(keys), np.nan)
                taken.append((ask._replace(points={}), keys, prices))
                missing = np.flatnonzero(np.isnan(prices))
                self.cached += len(keys) - len(missing)
                # After a failure nothing new starts, but the blocks under way are finished and kept.
                while len(missing) and not failures:
                    rows, missing = np.split(missing, [len(keys) if whole else self._block_size(ask.family)])
                    yield _Part(
                        index, rows, self._seeded(ask.take(rows)), ask.family.settings, ask.family.singles
                    )

        with threads.serial_blas:
            for done in self._finished(parts()):
                ask, keys, prices = taken[done.ask]
                family = ask.family
                for rows, block in done.blocks:
                    prices[rows], self._paces[family] = block.prices.price, block.seconds_per_row
                    self.calls[family] += block.calls
                    if cache:
                        cache.add(ask.shelf, keys[rows], block.prices.price, block.files)
                    advance(len(rows), "")
                if done.failure:
                    failures.append((done.ask, *done.failure))
        if failures:
            index, row, error = min(failures, key=lambda failure: failure[:2])
            raise PricerError(f"{taken[index][0].describe(row)}: {error}")
        return [prices for _, _, prices in taken]

    def twice(self, asks: Sequence[Ask], advance: progress.Advance) -> Column:
        """The price at each ask's one point, made afresh and twice: a function must repeat itself.

        Both calls go to one worker, as a generator seeded at import would give each worker the same first
        draw. A cache that holds another price is emptied.
        """
        if not self._labeller.pricer.opaque:
            return np.ravel(self.prices(asks, advance))
        both = self.prices((ask.take(np.zeros(2, int)) for ask in asks), advance, cached=False, whole=True)
        for ask, (first, second) in zip(asks, both, strict=True):
            if not _agree(first, second):
                raise InputError(
                    f"{ask.describe(0)}: the function gave {first:.10g} and then {second:.10g} at one "
                    "point, and such noise would pass for risk. Give it a parameter `seed`, and draw from "
                    "`np.random.default_rng(seed)` alone"
                )
        for ask, pair in zip(asks, both, strict=True) if self._cache else ():
            assert self._cache
            keys = point_hashes(ask.points)
            stored = self._cache.find(ask.shelf, keys)
            if np.isfinite(stored[0]) and not _agree(stored, pair[:1]):
                self._drop_cache()
            if not _agree(stored, pair[:1]):
                self._cache.add(ask.shelf, keys, pair[:1], {})
        return np.array([first for first, _ in both])

    def confirm(self, asks: Iterable[Ask], advance: progress.Advance) -> None:
        """Price afresh those of these points whose price an earlier job made: a function may read data.

        On a difference the cache is emptied, and `StaleLabels` tells the job to start again.
        """
        tried: list[tuple[Ask, Column]] = []
        for ask in asks if self._cache else ():
            assert self._cache
            keys, rows = np.unique(point_hashes(ask.points), return_index=True)
            stored = self._cache.find(ask.shelf, keys, earlier=True)
            if (is_there := np.isfinite(stored)).any():
                tried.append((ask.take(rows[is_there]), stored[is_there]))
        fresh = self.prices((ask for ask, _ in tried), advance, cached=False)
        if not all(_agree(stored, now) for (_, stored), now in zip(tried, fresh, strict=True)):
            self._drop_cache()
            raise StaleLabels("the function's prices changed while the job ran")

    def _drop_cache(self) -> None:
        assert self._cache
        progress.log.info("The function no longer gives its cached prices, so they are made anew.")
        self._cache.discard()
        self.cached = 0

    def _block_size(self, family: Family) -> int:
        """The engine's own, as if far into a sequence. Nearby workers take small blocks at little cost."""
        pace, far = self._paces.get(family), 8 * LARGEST_BLOCK
        if pace and not self._labeller.workers.scheduler:
            pace *= BLOCK_SECONDS / _LOCAL_SECONDS
        return self._engine.block_stop(far, pace) - far

    def _seeded(self, ask: Ask) -> Points:
        if not self._labeller.pricer.opaque:
            return ask.points
        origin = {"": 1.0} if ask.family.is_seeded_alike else ask.family.origin
        seed = with_seeds({name: np.array([value]) for name, value in origin.items()})[SEED]
        return {**ask.points, SEED: seed.repeat(len(next(iter(ask.points.values()))))}


@contextmanager
def by_family(labeller: Labeller, journal: Any = None) -> Iterator[FamilyLabeller]:
    """With a `journal`, JSON that names the job, prices are kept apart and only until the job ends well."""
    engine = labeller.pricer.engine(None)
    cache = PointCache(labeller.cache, engine.identity(), journal) if labeller.cache else None
    with mapping(partial(_price, engine), labeller.workers) as finished:
        yield FamilyLabeller(labeller, engine, finished, cache)
    if cache and journal:
        cache.close()


def afresh_if_stale(job: Callable[[], Result]) -> Result:
    """Run a job that ends with `confirm`; a second time if that empties the cache."""
    with suppress(StaleLabels):
        return job()
    return job()


def _agree(one: Column, other: Column) -> bool:
    return bool(np.abs(one - other).max() <= _ROUNDING * np.abs(one).max() + _DUST)


def _price(engine: Engine, part: _Part) -> _Done:
    """A block that fails is tried again row by row, to find the row and to keep those before it."""
    blocks = []
    ends = call_ends(part.points, part.points.keys() - set(part.singles))
    waiting = [slice(start, end) for start, end in pairwise([0, *ends])][::-1]
    while waiting:
        here = waiting.pop()
        rows, points = part.rows[here], take(part.points, here)
        settings = {**part.settings, **{name: points.pop(name)[0] for name in part.singles}}
        try:
            blocks.append((rows, engine.with_settings(settings).run(0, points, None, ())))
        except PricerError as error:
            if len(rows) == 1:
                return _Done(part.ask, blocks, (int(rows[0]), error))
            waiting += [slice(row, row + 1) for row in reversed(range(here.start, here.stop))]
    return _Done(part.ask, blocks)
