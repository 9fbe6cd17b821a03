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
_RTOL, _ATOL = 1e-7, 1e-12  # what the order of a sum may change, even in float32


@dataclass(frozen=True, eq=False)
class Family:
    """Points that are bumps of one `origin`, and so share its seed and the pricer's `settings`."""

    origin: Mapping[str, float]
    settings: Mapping[str, Any]
    is_seeded_alike: bool = False  # it shares its seed with every other such family too
    singles: tuple[str, ...] = ()  # inputs that a vectorized function gets one value of, and not an array


class Request(NamedTuple):
    """A request for the prices of some points of one family."""

    family: Family
    points: Points
    describe: Callable[[int], str]  # one of its rows, for an error
    part: float | None = None  # sets it apart in the cache, within its family

    @property
    def shelf(self) -> Any:
        family = self.family
        origin, settings = sorted(family.origin.items()), sorted(family.settings.items())
        return [origin, settings, family.is_seeded_alike, self.part]

    def take(self, rows: np.ndarray) -> "Request":
        points = take(self.points, rows)
        return Request(self.family, points, lambda row: self.describe(rows[row]), self.part)


class _Part(NamedTuple):
    request: int
    rows: np.ndarray
    points: Points
    family: Family


class _Done(NamedTuple):
    request: int
    blocks: list[tuple[np.ndarray, Block]]
    failure: tuple[int, PricerError] | None = None


class FamilyLabeller:
    """Prices requests on the workers, through the cache, and counts the calls of each family."""

    def __init__(
        self, labeller: Labeller, engine: Engine, finished: Callable[..., Any], cache: PointCache | None
    ) -> None:
        self.pricer, self._is_local = labeller.pricer, not labeller.workers.scheduler
        self._engine, self._finished, self._cache = engine, finished, cache
        self._paces: dict[Family, float] = {}
        self.calls: Counter[Family] = Counter()
        self.cached = 0  # prices that needed no call

    def prices(
        self,
        requests: Iterable[Request],
        advance: progress.Advance,
        *,
        cached: bool = True,
        whole: bool = False,
    ) -> list[Column]:
        """Return each request's prices. They are read lazily, and with `whole` each is one block."""
        cache = self._cache if cached else None
        taken: list[tuple[Request, np.ndarray, Column]] = []
        failures: list[tuple[int, int, PricerError]] = []

        def parts() -> Iterator[_Part]:
            for index, request in enumerate(requests):
                keys = point_hashes(request.points)
                prices = cache.find(request.shelf, keys) if cache else np.full(len(keys), np.nan)
                taken.append((request._replace(points={}), keys, prices))
                missing = np.flatnonzero(np.isnan(prices))
                self.cached += len(keys) - len(missing)
                # After a failure nothing new starts, but the blocks under way are finished and kept.
                while len(missing) and not failures:
                    size = len(keys) if whole else self._block_size(request.family)
                    rows, missing = np.split(missing, [size])
                    yield _Part(index, rows, self._seeded(request.take(rows)), request.family)

        with threads.serial_blas:
            for done in self._finished(parts()):
                request, keys, prices = taken[done.request]
                family = request.family
                for rows, block in done.blocks:
                    prices[rows], self._paces[family] = block.prices.price, block.seconds_per_row
                    self.calls[family] += block.calls
                    if cache:
                        cache.add(request.shelf, keys[rows], block.prices.price, block.files)
                    advance(len(rows), "")
                if done.failure:
                    failures.append((done.request, *done.failure))
        if failures:
            index, row, error = min(failures, key=lambda failure: failure[:2])
            raise PricerError(f"{taken[index][0].describe(row)}: {error}")
        return [prices for _, _, prices in taken]

    def twice(self, requests: Sequence[Request], advance: progress.Advance) -> Column:
        """The price at each request's one point, made afresh and twice: a function must repeat itself.

        Both calls go to one worker, as a generator seeded at import would give each worker the same first
        draw. A cache that holds another price is emptied.
        """
        if not self.pricer.opaque:
            return np.ravel(self.prices(requests, advance))
        doubled = (request.take(np.zeros(2, int)) for request in requests)
        both = self.prices(doubled, advance, cached=False, whole=True)
        for request, (first, second) in zip(requests, both, strict=True):
            if not _agree(first, second):
                raise InputError(
                    f"{request.describe(0)}: the function gave {first:.10g} and then {second:.10g} at one "
                    "point, and such noise would pass for risk. Give it a parameter `seed`, and draw from "
                    "`np.random.default_rng(seed)` alone"
                )
            if self._cache:
                keys = point_hashes(request.points)
                if not _agree(stored := self._cache.find(request.shelf, keys), first):
                    if np.isfinite(stored[0]):
                        self._drop_cache(self._cache)
                    self._cache.add(request.shelf, keys, np.array([first]), {})
        return np.array([first for first, _ in both])

    def confirm(self, requests: Iterable[Request], advance: progress.Advance) -> None:
        """Price afresh those of these points whose price an earlier job made: a function may read data.

        On a difference the cache is emptied, and `StaleLabels` tells the job to start again.
        """
        if not self._cache:
            return
        tried: list[tuple[Request, Column]] = []
        for request in requests:
            keys, rows = np.unique(point_hashes(request.points), return_index=True)
            stored = self._cache.find(request.shelf, keys, earlier=True)
            if (is_there := np.isfinite(stored)).any():
                tried.append((request.take(rows[is_there]), stored[is_there]))
        fresh = self.prices((request for request, _ in tried), advance, cached=False)
        if not all(_agree(stored, now) for (_, stored), now in zip(tried, fresh, strict=True)):
            self._drop_cache(self._cache)
            raise StaleLabels("the function's prices changed while the job ran")

    def _drop_cache(self, cache: PointCache) -> None:
        progress.log.info("The function no longer gives its cached prices, so they are made anew.")
        cache.discard()
        self.cached = 0

    def _block_size(self, family: Family) -> int:
        """Return the engine's largest block for this pace. Local workers take smaller ones at little cost."""
        pace, far = self._paces.get(family), 8 * LARGEST_BLOCK
        if pace and self._is_local:
            pace *= BLOCK_SECONDS / _LOCAL_SECONDS
        return self._engine.block_stop(far, pace) - far

    def _seeded(self, request: Request) -> Points:
        if not self.pricer.opaque:
            return request.points
        origin = {"": 1.0} if request.family.is_seeded_alike else request.family.origin
        seed = with_seeds({name: np.array([value]) for name, value in origin.items()})[SEED]
        return {**request.points, SEED: seed.repeat(len(next(iter(request.points.values()))))}


@contextmanager
def by_family(labeller: Labeller, journal: Any = None) -> Iterator[FamilyLabeller]:
    """Start the workers. With a `journal`, JSON that names the job, prices are cached only until it ends."""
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
    return bool(np.abs(one - other).max() <= _RTOL * np.abs(one).max() + _ATOL)


def _price(engine: Engine, part: _Part) -> _Done:
    """A block that fails is tried again row by row, to find the row and to keep those before it."""
    blocks, singles = [], part.family.singles
    ends = call_ends(part.points, part.points.keys() - set(singles))
    waiting = [slice(start, end) for start, end in pairwise([0, *ends])][::-1]
    while waiting:
        here = waiting.pop()
        rows, points = part.rows[here], take(part.points, here)
        settings = {**part.family.settings, **{name: points.pop(name)[0] for name in singles}}
        try:
            blocks.append((rows, engine.with_settings(settings).run(0, points, None, ())))
        except PricerError as error:
            if len(rows) == 1:
                return _Done(part.request, blocks, (int(rows[0]), error))
            waiting += [slice(row, row + 1) for row in reversed(range(here.start, here.stop))]
    return _Done(part.request, blocks)
