"""The user's function made ready to label blocks of rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from asymcli.core.box import Column, Points
from asymcli.pricers.engine import BATCHES, BLOCK_SECONDS, LARGEST_BLOCK, next_multiple
from asymcli.pricers.results import Block
from asymcli.pricers.user.differences import with_differences
from asymcli.pricers.user.process import Program


@dataclass(frozen=True)
class UserFunction:
    program: Program
    bumps: Mapping[str, float]
    ranges: Mapping[str, tuple[float, float]]

    @property
    def timing_batches(self) -> tuple[int, ...]:
        return BATCHES if self.program.vectorized else BATCHES[:2]

    def identity(self) -> Any:
        return [self.program.identity(), self.bumps, self.ranges]

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        # The cost is unknown, so blocks start small and stay a small share of what is already paid for.
        size = min(start // 8, LARGEST_BLOCK)
        if self.program.vectorized:
            # Its results might depend on the batch, which therefore must not depend on the clock.
            return next_multiple(start, max(size, 32))
        affordable = int(BLOCK_SECONDS / seconds_per_row) if seconds_per_row else 1
        return start + max(1, min(size, affordable))

    def run(self, start: int, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        with self.program.worker() as worker:
            began = worker.seconds
            own = worker.price(points)
            prices = with_differences(worker.price, points, own, derivatives, self.bumps, self.ranges)
            return Block(
                start, prices, worker.seconds - began, tuple(own.derivatives), dict(worker.late_imports)
            )
