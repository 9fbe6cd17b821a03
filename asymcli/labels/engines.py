"""A pricer made ready to label blocks of rows, here or on another machine."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from asymcli.box import Box, Column, Points, describe_row
from asymcli.errors import PricerError
from asymcli.labels.cache import Block
from asymcli.pricers.base import Pricer
from asymcli.pricers.python import PythonPricer
from asymcli.pricers.python_differences import with_differences
from asymcli.pricers.python_process import Program

# About the work that a kill may lose on each worker.
_BLOCK_SECONDS = 0.5
_LARGEST_BLOCK = 2048
_BATCHES = (1, 8, 64, 512, 4096)


class Engine(Protocol):
    @property
    def timing_batches(self) -> tuple[int, ...]:
        """Batch sizes to try in turn, up to one at which it is at its quickest."""

    def identity(self) -> Any:
        """JSON that changes whenever the labels could."""

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        """Where the block that begins at `start` ends, given the pace so far."""

    def run(self, start: int, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        """Training labels if there is `noise`, else the pricer's best prices."""


def engine_for(pricer: Pricer, box: Box | None) -> Engine:
    if isinstance(pricer, PythonPricer):
        return UserFunction(pricer.program(), pricer.bump, box.sampled if box else {})
    return BuiltIn(pricer)


@dataclass(frozen=True)
class BuiltIn:
    pricer: Pricer
    timing_batches = _BATCHES

    def identity(self) -> Any:
        return self.pricer.model_dump(mode="json")

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        size = int(np.clip(_BLOCK_SECONDS / self.pricer.seconds_per_label(), 1, _LARGEST_BLOCK))
        return _next_multiple(start, size)

    def run(self, start: int, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        pricer, began = self.pricer, time.thread_time()
        prices = (
            pricer.price(points, derivatives) if noise is None else pricer.label(points, noise, derivatives)
        )
        seconds = max(time.thread_time() - began, 1e-9)
        columns = {"price": prices.price, "std": prices.std}
        for name, column in (columns | {f"d_{n}": c for n, c in prices.derivatives.items()}).items():
            if column is not None and not np.isfinite(column).all():
                row = int(np.argmin(np.isfinite(column)))
                where = describe_row(points, row)
                raise PricerError(f"the {pricer.type} pricer gave {name} = {column[row]} at {where}")
        return Block(start, prices, seconds)


@dataclass(frozen=True)
class UserFunction:
    program: Program
    bumps: Mapping[str, float]
    ranges: Mapping[str, tuple[float, float]]

    @property
    def timing_batches(self) -> tuple[int, ...]:
        return _BATCHES if self.program.vectorized else _BATCHES[:2]

    def identity(self) -> Any:
        return [self.program.identity(), self.bumps, self.ranges]

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        # The cost is unknown, so blocks start small and stay a small share of what is already paid for.
        size = min(start // 8, _LARGEST_BLOCK)
        if self.program.vectorized:
            # Its results might depend on the batch, which therefore must not depend on the clock.
            return _next_multiple(start, max(size, 32))
        affordable = int(_BLOCK_SECONDS / seconds_per_row) if seconds_per_row else 1
        return start + max(1, min(size, affordable))

    def run(self, start: int, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        with self.program.worker() as worker:
            began = worker.seconds
            own = worker.price(points)
            prices = with_differences(worker.price, points, own, derivatives, self.bumps, self.ranges)
            return Block(
                start, prices, worker.seconds - began, tuple(own.derivatives), dict(worker.late_imports)
            )


def _next_multiple(start: int, size: int) -> int:
    """The next multiple of the largest power of two within `size`."""
    step = 1 << (size.bit_length() - 1)
    return (start // step + 1) * step
