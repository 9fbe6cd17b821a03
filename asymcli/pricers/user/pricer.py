"""The user's own Python function as a pricer."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, InstanceOf

from asymcli.core.box import Box, Column, Points
from asymcli.core.settings import Positive, Whole
from asymcli.pricers.base import Parameter
from asymcli.pricers.black_box import BlackBox
from asymcli.pricers.engine import BATCHES, BLOCK_SECONDS, LARGEST_BLOCK, Block, next_multiple
from asymcli.pricers.user.calls import Caller, with_seeds
from asymcli.pricers.user.differences import with_differences
from asymcli.pricers.user.process import Program
from asymcli.pricers.user.sources import FunctionName, Sources, read_sources, short_name

# The fewest rows of a batch. Autograd keeps every step of every path, so its batches grow no larger.
_BATCH = 32

# By the id of their pricer, so that its worker processes start once and end with it.
_programs: dict[int, Program] = {}


@dataclass(frozen=True)
class UserFunction:
    program: Program
    bumps: Mapping[str, float]
    ranges: Mapping[str, tuple[float, float]]
    per_call: tuple[str, ...]
    retries: int
    skips: bool
    steps: Mapping[str, float]  # found for the inputs that have no bump
    settings: Mapping[str, Any] = field(default_factory=dict)  # keywords that stand over the program's `args`

    @property
    def timing_batches(self) -> tuple[int, ...]:
        return BATCHES[:4] if self.program.vectorized and not self.program.autograd else BATCHES[:2]

    def identity(self) -> Any:
        return [self.program.identity(), self.bumps, self.ranges, self.per_call]

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        # The cost is unknown, so blocks start small and stay a small share of what is already paid for.
        size = min(start // 8, LARGEST_BLOCK)
        if self.program.vectorized:
            # Its results might depend on the batch, which therefore must not depend on the clock.
            return next_multiple(start, _BATCH if self.program.autograd else max(size, _BATCH))
        affordable = int(BLOCK_SECONDS / seconds_per_row) if seconds_per_row else 1
        return start + max(1, min(size, affordable))

    def with_settings(self, settings: Mapping[str, Any]) -> "UserFunction":
        return replace(self, settings=settings)

    def run(self, start: int, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        caller = Caller(self.program, self.per_call, self.retries, self.skips, self.settings)
        points = with_seeds(points, self.per_call)
        own = caller.price(points)
        prices = with_differences(
            caller.price, points, own, derivatives, {**self.steps, **self.bumps}, self.ranges
        )
        return Block(
            start,
            prices,
            caller.seconds,
            tuple(own.derivatives),
            caller.late_imports,
            caller.calls,
            caller.cause,
        )


class PythonPricer(BlackBox):
    """Calls `function` with one keyword for each input, in worker processes."""

    type: Literal["python"] = "python"
    names_outputs: ClassVar[bool] = True
    function: FunctionName
    vectorized: bool = False
    autograd: bool = False  # it takes torch tensors, and its derivatives come from autograd
    depends_on: tuple[str, ...] = ()
    timeout: Positive | None = None  # seconds for one call
    retries: Annotated[Whole, Field(ge=0, le=100)] = 2

    def parameters(self) -> dict[str, Parameter]:
        with self.program().worker() as worker:
            return worker.parameters

    def subject(self) -> str:
        return short_name(self.function)

    def engine(self, box: Box | None, steps: Mapping[str, float] | None = None) -> UserFunction:
        return UserFunction(
            self.program(),
            self.bump,
            box.sampled if box else {},
            tuple(self.per_call),
            self.retries,
            self.on_failure == "skip",
            steps or {},
        )

    def problems(self, box: Box) -> list[str]:
        shared = (
            "pricer.autograd: cannot go with per_call, as one backward pass would sum a call's derivatives"
        )
        return super().problems(box) + [shared] * bool(self.autograd and self.per_call)

    def cheap_derivatives(self) -> bool:
        return self.autograd

    def source_hashes(self) -> dict[str, str]:
        return self._sources().hashes()

    def program(self) -> Program:
        """The function as its files are now."""
        name = self.function.rpartition(":")[2]
        current = Program(
            self._sources(), name, self.args, self.vectorized, self.timeout, self.autograd, self.outputs
        )
        if id(self) not in _programs:
            weakref.finalize(self, _programs.pop, id(self))
        if _programs.get(id(self)) != current:
            _programs[id(self)] = current
        return _programs[id(self)]

    def portable(self) -> "PythonPricer":
        return _Portable(**dict(self), sources=self._sources())

    def _sources(self) -> Sources:
        return read_sources(self.function.rpartition(":")[0], [Path(path) for path in self.depends_on])


class _Portable(PythonPricer):
    sources: InstanceOf[Sources] = Field(exclude=True, repr=False)

    def _sources(self) -> Sources:
        return self.sources
