"""A payoff on simulated paths as a pricer: how many paths it takes, and which derivatives it trusts."""

import math
import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, JsonValue, PrivateAttr

from asymcli.core import capacity
from asymcli.core.box import Box, Column, Points, point_hashes, row_hashes, take
from asymcli.core.errors import InputError, suggestion
from asymcli.core.settings import Count, Positive
from asymcli.pricers.base import Parameter, Pricer, Prices
from asymcli.pricers.engine import BLOCK_SECONDS, LARGEST_BLOCK, Engine
from asymcli.pricers.formula import failure
from asymcli.pricers.paths.differences import Sample, Seeds, central, inputs_to_bump, scattered
from asymcli.pricers.paths.discovery import read_structure
from asymcli.pricers.paths.payoff import Payoff, parameters_of, trace
from asymcli.pricers.user.sources import FunctionName, Sources, read_sources, short_name
from asymcli.structure import Structure
from asymcli.system.progress import log

if TYPE_CHECKING:
    from asymcli.pricers.paths.simulation import Simulation

Paths = Annotated[Count, Field(le=capacity.PATHS)]

# Independently shifted copies of the Sobol sequence, whose spread gives `std`. Fewer are more accurate, and
# with 32 the 99.9% point of Student's t is within a tenth of a normal's, as a verdict assumes.
_LABEL_COPIES, _TEST_COPIES = 4, 32
_FEWEST_PATHS, _USUAL_PATHS, _USUAL_TEST_PATHS = 512, 4096, 2**18
_MOST_GROWTH = 256  # times a price's paths, to reach `std`: that cuts the standard error to a sixteenth
_USUAL_SECONDS = 20.0  # of labelling, where there is no budget
_FEWEST_LABELS, _MOST_LABELS = 512, 2**18  # the first doubles with each input
_MOST_ROUNDS = 16  # times as many labels, for a run that stops once it meets its tolerance
_tracing = threading.Lock()


@dataclass
class _Cache:
    """What has been read and traced. Copies of a pricer share it, and it goes with them to other machines."""

    sources: Sources | None = None  # held only by a portable copy
    payoffs: dict[str, Payoff] = field(default_factory=dict)
    structures: dict[str, Structure] = field(default_factory=dict)
    points: Points = field(default_factory=dict)  # those of the first trace
    errors: dict[str, Column] = field(default_factory=dict)  # the standard errors of reference prices there

    def __eq__(self, other: object) -> bool:
        return True  # it is no setting


@dataclass(frozen=True)
class _PayoffEngine(Engine):
    payoff: str = ""

    def identity(self) -> Any:
        return [super().identity(), self.pricer.outputs, self.payoff]

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        """By the pace so far, as a reference price may take many paths. No row depends on its block."""
        affordable = BLOCK_SECONDS / seconds_per_row if seconds_per_row else 1
        return start + int(np.clip(affordable, 1, LARGEST_BLOCK))


class PathsPricer(Pricer):
    """The mean of `function` over scrambled Sobol paths, which are independent from row to row."""

    type: Literal["paths"] = "paths"
    names_outputs: ClassVar[bool] = True
    function: FunctionName
    args: dict[str, JsonValue] = Field(default_factory=dict)
    paths: Paths | None = None  # in a label
    test_paths: Paths | None = None  # in a reference price; else `paths`
    std: Positive | None = None  # a reference price takes more paths until its standard error is under this
    bump: dict[str, Positive] | None = None  # these inputs' derivatives are differences; None until checked
    _cache: _Cache = PrivateAttr(default_factory=_Cache)

    def inputs(self) -> None:
        return None

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        # A row's own bits seed it: its price is repeatable, and its error independent of other rows'.
        paths, seeds = self._test_paths(), point_hashes(points)
        table = self._estimate(points, seeds, paths, _TEST_COPIES, derivatives).columns()
        factors = np.ones(len(seeds), int)
        while self.std:
            excess = np.max([table[key] for key in table if key.split("/")[-1] == "std"], axis=0) / self.std
            if not (short := (excess > 1.0) & (factors < _MOST_GROWTH)).any():
                break
            wanted = 2 ** np.ceil(2.0 * np.log2(excess[short]))
            factors[short] = np.minimum(factors[short] * wanted, _MOST_GROWTH)
            for factor in np.unique(factors[short]).tolist():
                rows = np.flatnonzero(short & (factors == factor))
                more = take(points, rows), seeds[rows] + np.uint64(factor), factor * paths
                for name, column in self._estimate(*more, _TEST_COPIES, derivatives).columns().items():
                    table[name][rows] = column
        return Prices.of(table)

    def label(self, points: Points, noise: Column, derivatives: Sequence[str] = ()) -> Prices:
        seeds = row_hashes([noise[:, 0]])
        return self._estimate(points, seeds, self.paths or _USUAL_PATHS, _LABEL_COPIES, derivatives)

    def noise_dimensions(self) -> int:
        return 1

    def structure(self, box: Box) -> Structure:
        try:
            payoff = self.payoff(scattered(box, 64))
            known, key = self._cache.structures, repr((payoff.digest, self.outputs, box.sampled, box.fixed))
            if key not in known:
                known[key] = read_structure(payoff, box, self._samplers())
        except InputError:  # `problems` reports it
            return Structure()
        return known[key]

    def problems(self, box: Box) -> list[str]:
        names = box.ranges()
        found = [
            f"pricer.bump.{name}: is not an input; {suggestion(name, names)}"
            for name in self.bump or ()
            if name not in names
        ]
        if self.per_call:
            found.append("pricer.per_call: a payoff's labels each have paths of their own; remove it")
        try:
            if names:
                self.payoff(scattered(box, 64))
        except InputError as error:
            found.append(str(error))
        return found

    def checked(self, points: Points, box: Box, *, derivatives: bool = True) -> "PathsPricer":
        self.payoff(points)
        if self.bump is not None or not derivatives:
            return self
        bump: dict[str, float] = {}
        for sample in self._samplers().values():
            bump |= inputs_to_bump(sample, points, box, self._seconds_per_path)
        if bump:
            log.info("Derivatives in %s come from differences, which do better there.", ", ".join(bump))
        return self.model_copy(update={"bump": bump})

    def planned(
        self, box: Box, samples: int | None, seconds: float | None, *, grows: bool = False
    ) -> tuple["PathsPricer", int]:
        """Split the paths that the time allows into labels, and paths for each.

        For a given total, more labels fit better until they fill the box, and past that only slow the fit.
        Paths come in powers of two, where Sobol points are at their most even.
        """
        pricer, inputs = self.checked(scattered(box, 32), box), len(box.sampled)
        affordable = (seconds or _USUAL_SECONDS) / self._seconds_per_path
        room = capacity.LABEL_CELLS // (2 * inputs + 1) // len(self._outputs)
        # A run that grows starts on a small share of its labels, which must still show their own noise.
        enough = min(_FEWEST_LABELS * 2 ** max(inputs, 4 * grows), _MOST_LABELS, room)
        paths = self.paths or _power_of_two(affordable / (samples or enough), _FEWEST_PATHS, 2**20)
        if not samples:
            samples = int(np.clip(affordable / paths, _FEWEST_LABELS, min(_MOST_LABELS, room)))
            samples = min(_MOST_ROUNDS * samples, 4 * _MOST_LABELS, room) if grows else samples
        test_paths = self.test_paths or max(_power_of_two(affordable / 4096, 2**14, 2**20), paths)
        return pricer.model_copy(update={"paths": paths, "test_paths": test_paths}), samples

    def with_std(self, limit: float) -> "PathsPricer":
        return self.model_copy(update={"std": min(limit, self.std or limit)})

    def cheap_derivatives(self) -> bool:
        return not self.bump

    def seconds_per_label(self) -> float:
        return self._seconds_per_path * max(self.paths or _USUAL_PATHS, _FEWEST_PATHS)

    def seconds_per_price(self) -> float:
        """With the differences that `bump` lists, and the further paths that `std` takes at a few points."""
        cache, paths, growth = self._cache, self._test_paths(), 1.0
        if self.std and cache.points:
            if (key := repr((self.function, self.args, self.outputs, paths))) not in cache.errors:
                batch = np.arange(16, dtype=np.uint64), paths, _TEST_COPIES
                tries = (
                    self._simulation(cache.points, o, ()).run(cache.points, *batch) for o in self._outputs
                )
                cache.errors[key] = np.nan_to_num(np.max([each.columns()["std"] for each in tries], axis=0))
            growth = float(np.clip((cache.errors[key] / self.std) ** 2, 1.0, _MOST_GROWTH).mean())
        return self._seconds_per_path * paths * growth * (1 + len(self.bump or ()))

    def parameters(self) -> dict[str, Parameter]:
        return parameters_of(self._sources(), self._name, self.args)

    def subject(self) -> str:
        return short_name(self.function)

    def engine(self, box: Box | None, steps: Mapping[str, float] | None = None) -> Engine:
        """Once the payoff is traced, no worker needs the user's files."""
        try:
            if box and box.ranges():
                return _PayoffEngine(self, self.payoff(scattered(box, 64)).digest)
        except InputError:  # the rows may bring inputs that the box lacks
            pass
        return _PayoffEngine(self.portable(), repr(self.source_hashes()))

    def source_hashes(self) -> dict[str, str]:
        return self._sources().hashes()

    def portable(self) -> "PathsPricer":
        copy = self.model_copy()
        copy._cache = replace(self._cache, sources=self._sources())
        return copy

    def payoff(self, points: Points) -> Payoff:
        """The function's graph for the inputs of these points, traced at the first need."""
        cache, key = self._cache, repr((self.function, self.args, sorted(points)))
        with _tracing:
            if key not in cache.payoffs:
                cache.payoffs[key] = trace(self._sources(), self._name, self.args, points)
                cache.points = cache.points or {name: np.resize(x, 16) for name, x in points.items()}
        for output in self._outputs:
            cache.payoffs[key].result(output)
        return cache.payoffs[key]

    @property
    def _outputs(self) -> tuple[str, ...]:
        return self.outputs or ("price",)

    @property
    def _seconds_per_path(self) -> float:
        traced = (payoff.seconds_per_path for payoff in self._cache.payoffs.values())
        return max(traced, default=1e-7) * len(self._outputs)

    def _samplers(self) -> dict[str, Sample]:
        return {output: partial(self._sample, output) for output in self._outputs}

    @property
    def _name(self) -> str:
        return self.function.rpartition(":")[2]

    def _sources(self) -> Sources:
        return self._cache.sources or read_sources(self.function.rpartition(":")[0], ())

    def _test_paths(self) -> int:
        return self.test_paths or self.paths or _USUAL_TEST_PATHS

    def _simulation(self, points: Points, output: str, derivatives: Collection[str]) -> "Simulation":
        from asymcli.pricers.paths.simulation import simulation  # late: it loads numba

        payoff = self.payoff(points)
        with _tracing:
            return simulation(payoff, output, tuple(sorted(derivatives)))

    def _sample(
        self, output: str, points: Points, seeds: Seeds, paths: int, derivatives: Collection[str] = ()
    ) -> Prices:
        """NaN where the payoff has no value."""
        return self._simulation(points, output, derivatives).run(points, seeds, paths, _LABEL_COPIES)

    def _estimate(
        self, points: Points, seeds: Seeds, paths: int, copies: int, derivatives: Sequence[str]
    ) -> Prices:
        """Every output, on the same paths."""
        steps = {name: step for name, step in (self.bump or {}).items() if name in derivatives}
        batch = seeds, paths, int(np.clip(paths // 128, _LABEL_COPIES, copies))

        def plain(output: str, moved: Points) -> Column:
            return self._simulation(points, output, ()).run(moved, *batch).price

        found = {}
        for output in self._outputs:
            simulation = self._simulation(points, output, set(derivatives) - set(steps))
            prices = simulation.run(points, *batch)
            slopes = prices.derivatives | {
                name: central(partial(plain, output), points, prices.price, name, step)[0]
                for name, step in steps.items()
            }
            found[output] = replace(prices, derivatives={name: slopes[name] for name in derivatives})
            for name, column in found[output].named(self.outputs and [output]).items():
                if not (finite := np.isfinite(column)).all():
                    row = int(finite.argmin())
                    if simulation.goes_back(take(points, slice(row, row + 1)))[0]:
                        raise failure("the times of random.brownian decrease, or are negative,", points, row)
                    raise failure(f"the payoff's {name} is {column[row]} on some path", points, row)
        return replace(found.pop(self._outputs[0]), others=found)


def _power_of_two(wanted: float, least: int, most: int) -> int:
    """The smallest power of two that is at least `wanted`, kept between `least` and `most`."""
    return 2 ** math.ceil(math.log2(np.clip(wanted, least, most)))
