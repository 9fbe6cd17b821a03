"""Labels from a pricer: for training, for testing, and at given points."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from asymcli import threads
from asymcli.core.box import Box, Column, Points
from asymcli.core.noise import Noise
from asymcli.labels.blocks import Request, label_rows
from asymcli.labels.cache import LabelCache
from asymcli.labels.dataset import Dataset
from asymcli.labels.sampling import TESTING, TIMING, TRAINING, Sampling, sample
from asymcli.pricers.base import Pricer, Prices
from asymcli.system import progress
from asymcli.system.parallel import Workers

_CACHE_SECONDS_PER_LABEL = 2e-6  # a cheaper label is quicker to compute than to store
_PARALLEL_SECONDS = 0.1  # less work than this is done before workers could start
_TIMING_SECONDS = 0.02  # long enough to dwarf a batch's overhead
_TEST_SECONDS = 30
_TEST_SIZES = (32, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)


@dataclass(frozen=True)
class Labeller:
    """A pricer with all that calling it takes. Finite differences at a point inside `box` stay inside it."""

    pricer: Pricer
    box: Box = field(default_factory=lambda: Box({}))
    workers: Workers = field(default_factory=Workers)
    cache: Path | None = None

    def training(self, samples: int, sampling: Sampling, seed: int, derivatives: Sequence[str]) -> Dataset:
        """Labels with the named derivatives, and any that the user's function gives unasked."""
        return self._sampled(samples, sampling, seed, (TRAINING,), derivatives)

    def testing(self, samples: int, seed: int, derivatives: Sequence[str], stream: int = 0) -> Dataset:
        """The pricer's best prices at uniform random points, independent of training's for any seeds."""
        return self._sampled(samples, "uniform", seed, (TESTING, stream), derivatives)

    def prices(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        """The pricer's best prices. `points` has a column for every input."""
        sequence = {name: _digest(column) for name, column in points.items()} if self.cache else None
        return self._label(Request(points), derivatives, sequence, "Pricing")

    def seconds_per_price(self) -> float:
        """The measured cost of a price on one core. A slow pricer's is cached, for the next run."""
        engine, box = self.pricer.engine(self.box), self.box
        slow = self.pricer.seconds_per_label() > _TIMING_SECONDS
        store = (
            LabelCache(self.cache, [engine.identity(), box.ranges(), TIMING]) if self.cache and slow else None
        )
        block = next(store.blocks(1, ()), None) if store else None
        if block is None:
            rows = Request(box.filled(sample(box, engine.timing_batches[-1], "uniform", 0, (TIMING,))[0]))
            with threads.serial_blas, progress.task("Timing the pricer", None) if slow else nullcontext():
                # The first call may compile or load something.
                tries = [engine.run(0, rows.part(0, 1).points, None, ())]
                for size in engine.timing_batches:
                    tries.append(engine.run(0, rows.part(0, size).points, None, ()))
                    if min(each.seconds_per_row for each in tries) * size > _TIMING_SECONDS:
                        break
            block = min(tries, key=lambda each: each.seconds_per_row)
            if store:
                store.keep(block)
        return block.seconds_per_row

    def default_test_samples(self, samples: int) -> int:
        """Half a minute's prices or a twentieth of the training sample, whichever is more, up to 10,000."""
        cost = self.seconds_per_price() if self.pricer.opaque else self.pricer.seconds_per_label()
        affordable = max(_TEST_SECONDS / cost, samples / 20, _TEST_SIZES[0])
        return max(size for size in _TEST_SIZES if size <= affordable)

    def _sampled(
        self, count: int, sampling: Sampling, seed: int, stream: tuple[int, ...], derivatives: Sequence[str]
    ) -> Dataset:
        box, training = self.box, stream[0] == TRAINING
        columns, noise = sample(box, count, sampling, seed, stream, training * self.pricer.noise_dimensions())
        # The first point stands for the generator, which a new version of SciPy may change.
        first = [column[0] for column in columns.values()]
        sequence = [box.sampled, sorted(box.fixed.items()), sampling, seed, stream, first]
        rows = Request(box.filled(columns), noise if training else None)
        prices = self._label(rows, derivatives, sequence, "Labelling" if training else "Pricing test points")
        slopes = {
            name: prices.derivatives[name] for name in (*columns, *derivatives) if name in prices.derivatives
        }
        declared = Noise.declared(prices.std, simulated=None if self.pricer.opaque else noise.size > 0)
        return Dataset(columns, prices.price, slopes, std=prices.std, fixed=dict(box.fixed), noise=declared)

    def _label(self, rows: Request, derivatives: Sequence[str], sequence: Any, title: str) -> Prices:
        engine, cost = self.pricer.engine(self.box), self.pricer.seconds_per_label()
        worth_keeping = cost >= _CACHE_SECONDS_PER_LABEL
        store = (
            LabelCache(self.cache, [engine.identity(), sequence]) if self.cache and worth_keeping else None
        )
        if cost * len(rows) >= _PARALLEL_SECONDS or self.workers.scheduler:
            return label_rows(engine, rows, derivatives, self.workers, store, title).prices
        with progress.shown_by(progress.silent):
            return label_rows(engine, rows, derivatives, Workers(jobs=1), store, title).prices


def _digest(column: Column) -> str:
    return hashlib.sha256(np.ascontiguousarray(column, np.float64).data).hexdigest()
