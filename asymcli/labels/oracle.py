"""Every call of a pricer: what the cache has, the rest from the workers, and the check for stale prices."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from asymcli import threads
from asymcli.core.accuracy import rms
from asymcli.core.box import Column, Points, describe_row, point_hashes, take
from asymcli.core.errors import PricerError, StaleLabels
from asymcli.labels.cache import LabelCache
from asymcli.pricers.base import Pricer
from asymcli.pricers.engine import BLOCK_SECONDS, LARGEST_BLOCK, Block, Engine, Prices, call_ends
from asymcli.pricers.user.calls import SEED, with_seeds
from asymcli.system import progress
from asymcli.system.parallel import Workers, as_finished, mapping

Result = TypeVar("Result")

_LOCAL_SECONDS = 0.01  # of work in a family's block that stays on this machine: all that a kill can lose
_ROUNDING = 1e-10  # of the prices' RMS: what the order of a sum may change
_FEWEST_IF_NOISY = 32  # rows priced again, to tell a change from noise: they measure it to 12%


@dataclass(frozen=True, eq=False)
class Family:
    """Points that are bumps of one `origin`, such as a trade, and so share its seed and `settings`."""

    origin: Mapping[str, float]
    settings: Mapping[str, Any]
    is_seeded_alike: bool = False  # it shares its seed with every other such family too
    singles: tuple[str, ...] = ()  # inputs that a vectorized function gets one value of, and not an array

    def seed(self) -> Column:
        origin = {"": 1.0} if self.is_seeded_alike else self.origin
        return with_seeds({name: np.array([value]) for name, value in origin.items()})[SEED]

    def request(self, points: Points, describe: Callable[[int], str], part: float | None = None) -> "Request":
        """A request for prices alone. `part` sets them apart in the cache, to keep its files short."""
        shelf = [sorted(self.origin.items()), sorted(self.settings.items()), self.is_seeded_alike, part]
        return Request(points, shelf=shelf, family=self, describe=describe)


@dataclass(frozen=True)
class Request:
    """Points to price, with their path noise if they are to be training labels.

    They are cached on their `shelf`, if they have one: a family's by point, and others by their place.
    """

    points: Points
    noise: Column | None = None
    derivatives: Sequence[str] = ()
    shelf: Any = None
    family: Family | None = None
    describe: Callable[[int], str] | None = None  # one of a family's rows, for an error

    def __len__(self) -> int:
        return len(next(iter(self.points.values())))

    def take(self, rows: np.ndarray) -> "Request":
        """Some rows, to be priced afresh."""
        points = {name: np.asarray(column[rows], np.float64) for name, column in self.points.items()}
        noise, describe = None if self.noise is None else self.noise[rows], self.describe
        within = None if describe is None else lambda row: describe(rows[row])
        return Request(points, noise, self.derivatives, None, self.family, within)


class Answer:
    """The prices of a request, filled in as blocks arrive. A row that has none is `missing`, and NaN."""

    def __init__(self, request: Request) -> None:
        count, self._derivatives = len(request), tuple(request.derivatives)
        self.keys = point_hashes(request.points) if request.family else np.arange(count, dtype=np.uint64)
        self.missing, self.cause = np.ones(count, bool), ""
        self.prices = self._blank(Prices(np.empty(0)), self._derivatives)
        self._outputs: tuple[set[str], list[bool]] | None = None

    def add(self, rows: np.ndarray, block: Block) -> bool:
        """False if the block has other results than those before it."""
        prices, given, self.cause = block.prices, block.prices.columns(), self.cause or block.cause
        if not len(sound := np.flatnonzero(np.isfinite(sum(given.values(), np.zeros(1))))):
            return True
        outputs = set(block.offered), [each.std is not None for each in (prices, *prices.others.values())]
        if self._outputs is None:
            self._outputs, self.prices = outputs, self._blank(prices, (*self._derivatives, *block.offered))
        elif outputs != self._outputs:
            return False
        for name, column in self.prices.columns().items():
            column[rows[sound]] = given[name][sound] if name in given else np.nan
        self.missing[rows[sound]] = False
        return True

    def _blank(self, like: Prices, derivatives: Iterable[str]) -> Prices:
        nan = partial(np.full, len(self.keys), np.nan)
        others = {name: self._blank(each, each.derivatives) for name, each in like.others.items()}
        std = None if like.std is None else nan()
        return Prices(nan(), {name: nan() for name in derivatives}, std, others)


class _Part(NamedTuple):
    """A block of one request's rows, as it goes to a worker."""

    place: int
    rows: np.ndarray
    request: Request


class _Done(NamedTuple):
    place: int
    blocks: list[tuple[np.ndarray, Block]]
    failure: tuple[int, PricerError] | None = None


@dataclass
class Oracle:
    """A pricer's engine with its cache and workers. It counts the calls of each family."""

    engine: Engine
    workers: Workers
    cache: LabelCache | None = None
    connected: Callable[[Iterable[_Part]], Iterator[_Done]] | None = None  # workers that are kept waiting
    calls: Counter[Family | None] = field(default_factory=Counter)
    cached: int = 0  # prices that needed no call
    _paces: dict[Family | None, float] = field(default_factory=dict)  # seconds a row

    def evaluate(self, requests: Iterable[Request], advance: progress.Advance) -> list[Prices]:
        """Each request's prices. The requests are read only as workers fall idle."""
        return [each.prices for each in self.complete(((r, self.recall(r)) for r in requests), advance)]

    def recall(self, request: Request, *, earlier: bool = False) -> Answer:
        """What the cache has. With `earlier`, only what it had before this oracle."""
        answer = Answer(request)
        if self.cache and request.shelf is not None:
            for rows, block in self.cache.find(
                request.shelf, answer.keys, request.derivatives, earlier=earlier
            ):
                answer.add(rows, block)
        return answer

    def complete(
        self,
        begun: Iterable[tuple[Request, Answer]],
        advance: progress.Advance,
        *,
        whole: bool = False,
    ) -> list[Answer]:
        """Price the missing rows, and cache each block as it arrives. With `whole` a request is one block."""
        taken: list[tuple[Request, Answer]] = []
        failures: list[tuple[int, int, PricerError]] = []

        def parts() -> Iterator[_Part]:
            for place, (request, answer) in enumerate(begun):
                # A book's points are too many to keep, and its errors name trades instead.
                taken.append((replace(request, points={}) if request.family else request, answer))
                missing, per_call = np.flatnonzero(answer.missing), self.engine.per_call
                self.cached += len(request) - len(missing)
                ends = np.array(call_ends(request.points, per_call)) if per_call else None
                # After a failure nothing new starts, but the blocks under way are finished and kept.
                while len(missing) and not failures:
                    stop = len(request) if whole else self._block_stop(request, int(missing[0]))
                    if ends is not None and stop < ends[-1]:
                        stop = ends[np.searchsorted(ends, stop)]
                    rows, missing = np.split(missing, [np.searchsorted(missing, stop)])
                    yield _Part(place, rows, replace(request.take(rows), describe=None))

        finished = self.connected or partial(as_finished, partial(_price, self.engine), workers=self.workers)
        with threads.serial_blas:
            for done in finished(parts()):
                request, answer = taken[done.place]
                for rows, block in done.blocks:
                    if not answer.add(rows, block):
                        where = describe_row(request.points, rows[0])
                        raise PricerError(f"the pricer returned other keys than at other points, at {where}")
                    if self.cache and request.shelf is not None:
                        self.cache.add(request.shelf, answer.keys[rows], block)
                    self.calls[request.family] += block.calls
                    self._paces[request.family] = block.seconds_per_row
                    advance(len(rows), "")
                if done.failure:
                    failures.append((done.place, *done.failure))
        if failures:
            place, row, error = min(failures, key=lambda failure: failure[:2])
            request, answer = taken[place]
            if request.describe:
                raise PricerError(f"{request.describe(row)}: {error}")
            kept = np.count_nonzero(~answer.missing) if self.cache and request.shelf is not None else 0
            raise PricerError(f"{error}\nLabels kept in the cache: {kept:,}.") if kept else error
        return [answer for _, answer in taken]

    def confirms(self, known: Iterable[tuple[Request, Prices]], count: int) -> bool:
        """Whether the pricer still gives these prices, within rounding or its own noise.

        A function may read a database or today's date, so `count` of each request's are priced again.
        """

        def gaps(
            known: Sequence[tuple[Request, Prices]], count: int, way: int = 1
        ) -> list[dict[str, Column]]:
            per_call = self.engine.per_call
            chosen = [_spread(request, stored, count, per_call) for request, stored in known]
            way = 1 if per_call else way  # a price may depend on the others of its call
            asked = (
                replace(request.take(rows[::way]), noise=None, derivatives=())
                for (request, _), rows in zip(known, chosen, strict=True)
            )
            fresh = [each.columns() for each in self.evaluate(asked, lambda units, status: None)]
            return [
                {
                    name: np.nan_to_num(now[name][::way] - old[rows]) / _size(old)
                    for name, old in stored.columns().items()
                    if name in now
                }
                for (_, stored), rows, now in zip(known, chosen, fresh, strict=True)
            ]

        priced = [each for each in known if np.isfinite(each[1].price).any()]
        for each, first in zip(priced, gaps(priced, count) if priced else [], strict=True):
            if all(np.abs(gap).max() <= _ROUNDING for gap in first.values()):
                continue
            # In reverse, as a vectorized simulation's paths may depend on a row's place in its batch.
            if all(
                np.abs(x - first[name]).max() <= _ROUNDING for name, x in gaps([each], count, -1)[0].items()
            ):
                return False
            (one,), (two,) = (gaps([each], max(count, _FEWEST_IF_NOISY), way) for way in (1, -1))
            for name in one:
                # The stored price's noise, and half as much variance again from the mean of two fresh ones.
                gap, noise = (
                    (one[name] + two[name]) / 2,
                    np.sqrt(0.75) * rms(one[name] - two[name]) + _ROUNDING,
                )
                if rms(gap) > 2.5 * noise or abs(gap.mean()) > 4.0 * noise / np.sqrt(len(gap)):
                    return False
        return True

    def forget(self) -> None:
        """Empty the cache, whose prices are no longer the pricer's."""
        progress.log.info("The function no longer gives its cached prices, so they are made anew.")
        self.cached = 0
        if self.cache:
            self.cache.discard()

    def _block_stop(self, request: Request, start: int) -> int:
        """A family has few rows in each of many rounds, so its blocks need not start small."""
        pace, far = self._paces.get(request.family), 8 * LARGEST_BLOCK * bool(request.family)
        if pace and request.family and not self.workers.scheduler:
            pace *= BLOCK_SECONDS / _LOCAL_SECONDS
        return self.engine.block_stop(far + start, pace) - far


@contextmanager
def waiting_oracle(
    pricer: Pricer, workers: Workers, cache: Path | None = None, job: Any = None
) -> Iterator[Oracle]:
    """An oracle for many rounds of requests. With a `job`, JSON that names it, its cache ends with it."""
    engine = pricer.engine(None)
    store = LabelCache(cache, engine.identity(), job) if cache else None
    with mapping(partial(_price, engine), workers) as finished:
        yield Oracle(engine, workers, store, finished)
    if store and job:
        store.close()


def afresh_if_stale(job: Callable[[], Result]) -> Result:
    """Run a job, and a second time if it finds that it has used stale prices."""
    with suppress(StaleLabels):
        return job()
    return job()


def _price(engine: Engine, part: _Part) -> _Done:
    """A family's block that fails is tried again row by row, to find the row and to keep those before it."""
    request, blocks = part.request, []
    if not (family := request.family):
        try:
            block = engine.run(request.points, request.noise, request.derivatives)
        except PricerError as error:
            return _Done(part.place, [], (int(part.rows[0]), error))
        return _Done(part.place, [(part.rows, block)])
    seeds = {SEED: family.seed().repeat(len(request))} if engine.pricer.opaque else {}
    ends = call_ends(request.points, request.points.keys() - set(family.singles))
    waiting = [slice(start, end) for start, end in pairwise([0, *ends])][::-1]
    while waiting:
        here = waiting.pop()
        rows, points = part.rows[here], take({**request.points, **seeds}, here)
        settings = {**family.settings, **{name: points.pop(name)[0] for name in family.singles}}
        try:
            block = engine.with_settings(settings).run(points, None, ())
            blocks.append((rows, replace(block, prices=Prices(block.prices.price), offered=())))
        except PricerError as error:
            if len(rows) == 1:
                return _Done(part.place, blocks, (int(rows[0]), error))
            waiting += [slice(row, row + 1) for row in reversed(range(here.start, here.stop))]
    return _Done(part.place, blocks)


def _size(column: Column) -> float:
    return rms(np.nan_to_num(column)) or 1.0


def _spread(request: Request, stored: Prices, count: int, per_call: Iterable[str]) -> np.ndarray:
    """Priced rows that leave no long stretch of any input out, as a change is often to one node of a curve.

    Each next row is the one that is farthest from all before it along some one input, in ranks. The rows
    that share a call with it come too.
    """
    priced = np.flatnonzero(np.isfinite(stored.price))
    if len(priced) <= count:
        return priced
    rows = priced[:: 1 + len(priced) // 4096]
    varied = [column[rows] for column in request.points.values() if np.ptp(column[rows])]
    ranks = np.argsort(np.argsort(varied or [rows], axis=1), axis=1) / len(rows)
    gaps, chosen = np.abs(ranks - 0.5) + 1.0, []  # so that the ends of a range come first
    for _ in range(count):
        chosen.append(row := int(np.argmax((gaps**4).sum(axis=0))))
        gaps = np.minimum(gaps, np.abs(ranks - ranks[:, [row]]))
    calls = np.searchsorted(call_ends(request.points, list(per_call)), priced, "right")
    return priced[np.isin(calls, calls[np.isin(priced, rows[chosen])])]
