"""Labels from a pricer: for training, for testing, and at given points."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from asymcli import progress, threads
from asymcli.box import Box, Column, Points
from asymcli.labels.blocks import Labels, Rows, label_rows
from asymcli.labels.cache import LabelCache
from asymcli.labels.dataset import Dataset
from asymcli.labels.engines import engine_for
from asymcli.labels.sampling import TESTING, TIMING, TRAINING, Sampling, sample
from asymcli.parallel import Workers
from asymcli.pricers.base import Pricer, Prices
from asymcli.pricers.python import PythonPricer

_CACHE_SECONDS_PER_LABEL = 2e-6  # a cheaper label is quicker to compute than to store
_PARALLEL_SECONDS = 0.1  # less work than this is done before workers could start
_TIMING_SECONDS = 0.02  # long enough to dwarf a batch's overhead
_TEST_SECONDS = 30
_TEST_SIZES = (32, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)


def training_labels(
    pricer: Pricer,
    box: Box,
    samples: int,
    sampling: Sampling,
    seed: int,
    derivatives: Sequence[str],
    workers: Workers,
    cache: Path | None,
) -> Dataset:
    """Labels with the named derivatives, and any that the user's function gives unasked."""
    labels = _sampled(pricer, box, samples, sampling, seed, (TRAINING,), derivatives, workers, cache)
    return _dataset(pricer, box, labels, simulated=pricer.noise_dimensions() > 0)


def test_labels(
    pricer: Pricer,
    box: Box,
    samples: int,
    seed: int,
    derivatives: Sequence[str],
    workers: Workers,
    cache: Path | None,
    *,
    stream: int = 0,
) -> Dataset:
    """The pricer's best prices at uniform random points, independent of training's for any seeds."""
    labels = _sampled(pricer, box, samples, "uniform", seed, (TESTING, stream), derivatives, workers, cache)
    return _dataset(pricer, box, labels, simulated=False)


def prices_at(
    pricer: Pricer,
    points: Points,
    derivatives: Sequence[str],
    workers: Workers,
    cache: Path | None = None,
    *,
    box: Box | None = None,
) -> Prices:
    """The pricer's best prices. Finite differences at a point inside `box` stay inside it."""
    sequence = {name: _digest(column) for name, column in points.items()} if cache else None
    return _label(pricer, box, Rows(points), derivatives, workers, cache, sequence, "Pricing").prices


def seconds_per_price(pricer: Pricer, box: Box, cache: Path | None) -> float:
    """The measured cost of a price on one core. A slow pricer's is cached, so a second run pays nothing."""
    engine = engine_for(pricer, box)
    slow = pricer.seconds_per_label() > _TIMING_SECONDS
    store = LabelCache(cache, [engine.identity(), box.ranges(), TIMING]) if cache and slow else None
    block = next(store.blocks(1, ()), None) if store else None
    if block is None:
        rows = _rows(box, sample(box, engine.timing_batches[-1], "uniform", 0, (TIMING,))[0], None)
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


def default_test_samples(pricer: Pricer, box: Box, samples: int, cache: Path | None) -> int:
    """Half a minute's prices or a twentieth of the training sample, whichever is more, up to 10,000."""
    unknown = isinstance(pricer, PythonPricer)
    cost = seconds_per_price(pricer, box, cache) if unknown else pricer.seconds_per_label()
    affordable = max(_TEST_SECONDS / cost, samples / 20, _TEST_SIZES[0])
    return max(size for size in _TEST_SIZES if size <= affordable)


def _sampled(
    pricer: Pricer,
    box: Box,
    count: int,
    sampling: Sampling,
    seed: int,
    stream: tuple[int, ...],
    derivatives: Sequence[str],
    workers: Workers,
    cache: Path | None,
) -> Labels:
    training = stream[0] == TRAINING
    columns, noise = sample(box, count, sampling, seed, stream, pricer.noise_dimensions() if training else 0)
    rows = _rows(box, columns, noise if training else None)
    # The first point stands for the generator, which a new version of SciPy may change.
    first = [column[0] for column in columns.values()]
    sequence = [box.sampled, sorted(box.fixed.items()), sampling, seed, stream, first]
    title = "Labelling" if training else "Pricing test points"
    return _label(pricer, box, rows, derivatives, workers, cache, sequence, title)


def _rows(box: Box, columns: dict[str, Column], noise: Column | None) -> Rows:
    count = len(next(iter(columns.values())))
    return Rows(columns | {name: np.broadcast_to(value, count) for name, value in box.fixed.items()}, noise)


def _label(
    pricer: Pricer,
    box: Box | None,
    rows: Rows,
    derivatives: Sequence[str],
    workers: Workers,
    cache: Path | None,
    sequence: Any,
    title: str,
) -> Labels:
    engine, cost = engine_for(pricer, box), pricer.seconds_per_label()
    worth_keeping = cost >= _CACHE_SECONDS_PER_LABEL
    store = LabelCache(cache, [engine.identity(), sequence]) if cache and worth_keeping else None
    if cost * len(rows) >= _PARALLEL_SECONDS or workers.scheduler:
        return label_rows(engine, rows, derivatives, workers, store, title)
    with progress.shown_by(progress.silent):
        return label_rows(engine, rows, derivatives, Workers(jobs=1), store, title)


def _dataset(pricer: Pricer, box: Box, labels: Labels, *, simulated: bool) -> Dataset:
    prices, wanted = labels.prices, dict.fromkeys([*box.sampled, *labels.derivatives])
    noisy: bool | None = simulated or (prices.std is not None and bool(prices.std.any()))
    if isinstance(pricer, PythonPricer) and prices.std is None:
        noisy = None  # it may simulate without saying so
    return Dataset(
        inputs={name: labels.rows.points[name] for name in box.sampled},
        price=prices.price,
        derivatives={name: prices.derivatives[name] for name in wanted if name in prices.derivatives},
        std=prices.std,
        fixed=dict(box.fixed),
        noisy=noisy,
    )


def _digest(column: Column) -> str:
    return hashlib.sha256(np.ascontiguousarray(column, np.float64).data).hexdigest()
