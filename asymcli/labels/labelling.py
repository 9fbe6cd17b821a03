"""Labels from a pricer: for training, for testing, and at given points."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from asymcli import threads
from asymcli.core.box import Box, Column, Points, point_hashes, row_hashes, take
from asymcli.core.errors import PricerError, StaleLabels
from asymcli.core.noise import Noise
from asymcli.core.streams import Stream
from asymcli.labels.cache import LabelCache, digest
from asymcli.labels.dataset import Dataset
from asymcli.labels.oracle import Answer, Oracle, Request
from asymcli.labels.sampling import Sampling, landmarks, sample
from asymcli.labels.steps import suited_step
from asymcli.pricers.base import Pricer, Prices
from asymcli.pricers.engine import Block, call_ends
from asymcli.structure import Structure
from asymcli.system import progress
from asymcli.system.parallel import Workers

_CACHE_SECONDS_PER_LABEL = 2e-6  # a cheaper label is quicker to compute than to store
_PARALLEL_SECONDS = 0.1  # less work than this is done before workers could start
_TIMING_SECONDS = 0.02  # long enough to dwarf a batch's overhead
# Of a function's cached rows, the share that is priced again, and the fewest and the most.
_CHECKED_LABELS, _CHECKED_PRICES = (1 / 32, 12, 64), (1 / 64, 4, 32)
_MOST_TEST_CALLS = 500  # of a pricer that gives many labels a call
_TEST_SIZES = (100, 200, 500, 1000, 2000, 5000, 10_000)  # coarse, so that a timing's jitter seldom moves them


@dataclass
class Tally:
    """What calling a pricer has cost and shown so far."""

    calls: int = 0
    trusts_cache: bool = False  # some prices came from it
    failed: list[Dataset] = field(default_factory=list)  # the points that were skipped
    cause: str = ""  # of the first of those
    # If there is a box, every price asked for at its fixed inputs is kept, as evidence for the verdict.
    box: Box | None = None
    seen: list[Dataset] = field(default_factory=list)
    # By the pricer's `id`, as the reference shares this tally.
    steps: dict[tuple[int, str], float | None] = field(default_factory=dict)
    seconds_per_price: dict[int, float] = field(default_factory=dict)
    # Of several outputs, each request's prices, which the next output may ask for again.
    answered: dict[str, Prices] = field(default_factory=dict)

    def record(self, points: Points, prices: Prices, output: str = "price") -> None:
        if (box := self.box) is None:
            return
        inputs = {name: np.asarray(points[name]) for name in box.sampled}
        labels = _as_labels(inputs, prices, output, box.fixed).prices_only()
        is_own = np.all([np.ones(len(labels), bool), *(points[n] == x for n, x in box.fixed.items())], axis=0)
        self.seen.append(labels.take(is_own & np.isfinite(prices.price)))
        if (failed := is_own & np.isnan(prices.price)).any():
            self.failed.append(labels.take(failed & np.all(np.abs(box.to_unit(inputs) - 0.5) <= 0.5, axis=0)))


@dataclass(frozen=True)
class Labeller:
    """A pricer with all that calling it takes. Finite differences at a point inside `box` stay inside it."""

    pricer: Pricer
    box: Box = field(default_factory=lambda: Box({}))
    workers: Workers = field(default_factory=Workers)
    cache: Path | None = None
    tally: Tally = field(default_factory=Tally)
    reference_pricer: Pricer | None = None  # a more precise one, for test prices
    output: str | None = None  # of the pricer's several, the one that is given as the price; else the first
    answers_at_once: ClassVar[bool] = True  # else each batch of prices that depends on the last takes days
    remembers: bool = True  # whether a request of one output may answer the same one of another

    @property
    def output_name(self) -> str:
        return self.output or next(iter(self.pricer.outputs), "price")

    def of_output(self, name: str) -> "Labeller":
        return replace(self, output=name)

    @property
    def reference(self) -> "Labeller":
        """What a verdict asks for its prices."""
        return replace(self, pricer=self.reference_pricer or self.pricer, reference_pricer=None)

    def training(
        self,
        samples: int,
        sampling: Sampling,
        seed: int,
        derivatives: Sequence[str],
        structure: Structure | None = None,
        start: int = 0,
    ) -> Dataset:
        """Training labels from the sequence's `start`, with the named derivatives and any given unasked."""
        shared = self.pricer.labels_per_call()
        start = -(-start // shared) * shared
        return self._sampled(samples, sampling, seed, (Stream.TRAINING,), derivatives, structure, start)

    def training_at(self, columns: dict[str, Column], derivatives: Sequence[str]) -> Dataset:
        """Training labels at chosen points. A simulation's paths follow from each point."""
        points = self.box.filled(columns)
        hashes = point_hashes(points, self.pricer.per_call)
        noise = np.empty((len(hashes), self.pricer.noise_dimensions()))
        for dimension in range(noise.shape[1]):
            hashes = row_hashes([(hashes >> np.uint64(11)).astype(float)])
            noise[:, dimension] = ((hashes >> np.uint64(12)) + 0.5) / 2.0**52
        request = Request(points, noise, derivatives, [Stream.TRAINING, _digests(points)])
        prices = self._label(request, "Labelling")
        return self.dataset(columns, prices, derivatives, simulated=noise.size > 0, may_be_empty=True)

    def testing(self, samples: int, seed: int, derivatives: Sequence[str], stream: int = 0) -> Dataset:
        """The pricer's best prices at uniform random points, independent of training's for any seeds."""
        return self._sampled(samples, "uniform", seed, (Stream.TESTING, stream), derivatives)

    def prices(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        """The pricer's best prices. `points` has a column for every input."""
        is_kept = self.cache or self.pricer.outputs[1:]
        prices = self._label(
            Request(points, None, derivatives, _digests(points) if is_kept else None), "Pricing"
        )
        self.tally.record(points, prices, self.output_name)
        return prices

    def seconds_per_price(self) -> float:
        """The cost of a price on one core: as declared, or measured. A slow pricer's is cached."""
        if known := self.pricer.cost or self.tally.seconds_per_price.get(id(self.pricer)):
            return known
        box, slow = self.box, self.pricer.seconds_per_label() > _TIMING_SECONDS
        oracle, shelf, key = self._oracle(slow), [box.ranges(), Stream.TIMING], np.zeros(1, np.uint64)
        if oracle.cache and (found := next(oracle.cache.find(shelf, key), None)):
            pace = found[1].prices.price[0]
        else:
            engine = oracle.engine
            points = box.filled(sample(box, engine.timing_batches[-1], "uniform", 0, (Stream.TIMING,))[0])
            with threads.serial_blas, progress.task("Timing the pricer", None) if slow else nullcontext():
                # The first call may compile or load something.
                tries = [engine.run(take(points, np.arange(1)), None, ())]
                for size in engine.timing_batches:
                    tries.append(engine.run(take(points, np.arange(size)), None, ()))
                    pace = min(each.seconds_per_row for each in tries)
                    if pace * size > _TIMING_SECONDS:
                        break
            self.tally.calls += sum(each.calls for each in tries)
            if oracle.cache:
                oracle.cache.add(shelf, key, Block(Prices(np.array([pace])), 0.0, files=tries[-1].files))
        self.tally.seconds_per_price[id(self.pricer)] = seconds = float(f"{pace:.2g}")
        return seconds

    def seconds_per_call(self) -> float:
        """The cost of a label's call. A built-in pricer's is stated, not measured, so that runs repeat."""
        if self.pricer.opaque or self.pricer.cost:
            return self.seconds_per_price()
        return self.pricer.seconds_per_label() * self.pricer.labels_per_call()

    def seconds_per_reference(self) -> float:
        """The cost of a call for a test price, which may take more paths than a label."""
        pricer = self.reference.pricer
        stated = 0.0 if pricer.opaque else pricer.seconds_per_price() * pricer.labels_per_call()
        return max(self.seconds_per_call(), self.reference.seconds_per_call(), stated)

    def default_test_samples(self, samples: int, seconds: float = 30.0, fewest: int = 32) -> int:
        """How many test points: those of so many seconds or a twentieth of `samples`, up to 10,000."""
        shared, cost = self.pricer.labels_per_call(), self.seconds_per_reference()
        affordable = max(seconds, samples / shared / 20 * self.seconds_per_call()) / cost
        # Under twice the fewest show little more, and would take a slow pricer's verdict past 600 calls.
        calls = max([fewest, *(size for size in _TEST_SIZES if 2 * fewest <= size <= affordable)])
        return calls if shared == 1 else min(calls, _MOST_TEST_CALLS) * shared

    def _sampled(
        self,
        count: int,
        sampling: Sampling,
        seed: int,
        stream: tuple[int, ...],
        derivatives: Sequence[str],
        structure: Structure | None = None,
        start: int = 0,
    ) -> Dataset:
        box, training = self.box, stream[0] == Stream.TRAINING
        dimensions, per_call = training * self.pricer.noise_dimensions(), self.pricer.per_call
        columns, noise = sample(box, start + count, sampling, seed, stream, dimensions, structure, per_call)
        columns, noise = {name: column[start:] for name, column in columns.items()}, noise[start:]
        # The first point stands for the start, and for the generator, which a new SciPy may change.
        first = [column[0] for column in columns.values()]
        sequence = [box.sampled, sorted(box.fixed.items()), sampling, seed, stream, first, per_call]
        sequence += [repr(landmarks(box, structure))] if structure else []
        sequence += map(repr, box.bands)
        request = Request(box.filled(columns), noise if training else None, derivatives, sequence)
        prices = self._label(request, "Labelling" if training else "Pricing test points")
        return self.dataset(columns, prices, derivatives, simulated=noise.size > 0, may_be_empty=start > 0)

    def dataset(
        self,
        columns: dict[str, Column],
        prices: Prices,
        derivatives: Sequence[str] = (),
        *,
        simulated: bool = False,
        may_be_empty: bool = False,
    ) -> Dataset:
        """The labels of the points that have a price. The `tally` keeps the others."""
        labels = _as_labels(columns, prices, self.output_name, self.box.fixed, derivatives)
        if self.pricer.per_call:
            ends = call_ends(columns, self.pricer.per_call)
            labels = replace(labels, groups=np.repeat(np.arange(len(ends)), np.diff([0, *ends])))
        if (failed := np.isnan(prices.price)).any():
            if failed.all() and not may_be_empty:
                cause = self.tally.cause
                raise PricerError(f"the pricer failed at all of {len(labels):,} points: it {cause}")
            self.tally.failed.append(labels.take(failed))
            labels = labels.take(~failed)

        def with_noise(each: Dataset) -> Dataset:
            noise = Noise.declared(each.std, simulated=None if self.pricer.opaque else simulated)
            return replace(each, noise=noise, others={n: with_noise(o) for n, o in each.others.items()})

        return with_noise(labels)

    def confirms(self, labels: Dataset) -> bool:
        """Whether the pricer still gives these training labels. If not, its cache is emptied too."""
        labels = labels.of_output(next(iter(self.pricer.outputs), "price"))
        others = {name: Prices(each.price) for name, each in labels.others.items()}
        stored = Prices(labels.price, labels.derivatives, labels.std, others)
        request = Request(self.box.filled(labels.inputs))
        return self._confirms(self._oracle(True), request, stored, _CHECKED_LABELS)

    def uncached(self, points: Points) -> Prices:
        with progress.shown_by(progress.silent):
            return replace(self, cache=None, remembers=False).prices(points)

    def step(self, name: str, points: Points) -> float | None:
        """The step for finite differences in an input, if the usual one does not suit this pricer."""
        key = id(self.pricer), name
        if self.pricer.opaque and key not in self.tally.steps:
            given = self.pricer.given_steps().get(name)
            self.tally.steps[key] = given or suited_step(self.uncached, points, name, self.box)
        return self.tally.steps.get(key)

    def _oracle(self, caches: bool) -> Oracle:
        engine, folder = self.pricer.engine(self.box), self.cache if caches else None
        identity = [engine.identity(), *self.pricer.outputs] if folder else None
        return Oracle(engine, self.workers, LabelCache(folder, identity) if folder else None)

    def _confirms(
        self, oracle: Oracle, request: Request, stored: Prices, checked: tuple[float, int, int]
    ) -> bool:
        """Only a user's pricer can change while its identity stays the same."""
        if not self.pricer.opaque:
            return True
        share, fewest, most = checked
        calls = np.isfinite(stored.price).sum() / self.pricer.labels_per_call()
        count = int(np.clip(share * calls, np.clip(calls // 8, min(4, fewest), fewest), most))
        holds = oracle.confirms([(request, stored)], count)
        self.tally.calls += oracle.calls.pop(None, 0)
        if not holds:
            oracle.forget()
        return holds

    def _label(self, request: Request, title: str) -> Prices:
        """The prices with this labeller's output in front."""
        first, *others = self.pricer.outputs or ["price"]
        if not others:
            return self._evaluate(request, title)
        key, answered = (
            digest([id(self.pricer), list(request.derivatives), request.shelf]),
            self.tally.answered,
        )
        prices = answered.get(key) if self.remembers else None
        prices = prices or self.of_output(first)._evaluate(request, title)
        if self.remembers and request.noise is None:
            answered[key] = prices
        if self.output_name == first or not prices.others:
            return prices
        rest = {name: each for name, each in prices.others.items() if name != self.output}
        return replace(prices.others[self.output_name], others={first: replace(prices, others={})} | rest)

    def _evaluate(self, request: Request, title: str) -> Prices:
        is_label = request.noise is not None
        cost = self.pricer.seconds_per_label() if is_label else self.pricer.seconds_per_price()
        oracle = self._oracle(cost >= _CACHE_SECONDS_PER_LABEL)
        answer = oracle.recall(request)
        if not self._confirms(
            oracle, request, answer.prices, _CHECKED_LABELS if is_label else _CHECKED_PRICES
        ):
            if self.tally.trusts_cache:
                self.tally.trusts_cache = False
                raise StaleLabels("the function's cached prices were stale, and are dropped; run it again")
            answer = Answer(request)
        self.tally.trusts_cache |= not answer.missing.all()
        if missing := int(answer.missing.sum()):
            if steps := {
                name: step for name in request.derivatives if (step := self.step(name, request.points))
            }:
                oracle.engine = self.pricer.engine(self.box, steps)
            is_long = cost * len(request) >= _PARALLEL_SECONDS or self.workers.scheduler
            oracle.workers = self.workers if is_long else Workers(jobs=1)
            status = f"{len(request) - missing:,} more from the cache" if missing < len(request) else ""
            with (progress.task if is_long else progress.silent)(title, missing) as advance:
                oracle.complete([(request, answer)], lambda units, _: advance(units, status))
        self.tally.calls += oracle.calls.total()
        self.tally.cause = self.tally.cause or answer.cause
        return answer.prices


def _as_labels(
    columns: dict[str, Column],
    prices: Prices,
    output: str,
    fixed: Mapping[str, float],
    derivatives: Sequence[str] = (),
) -> Dataset:
    """With the derivatives that are named, or are in an input that varies."""

    def of(name: str, each: Prices) -> Dataset:
        slopes = {key: each.derivatives[key] for key in (*columns, *derivatives) if key in each.derivatives}
        return Dataset({}, each.price, slopes, std=each.std, output=name)

    others = {name: of(name, each) for name, each in prices.others.items()}
    return replace(of(output, prices), inputs=columns, fixed=dict(fixed), others=others)


def _digests(points: Points) -> dict[str, str]:
    return {
        name: hashlib.sha256(np.ascontiguousarray(x, float).data).hexdigest() for name, x in points.items()
    }
