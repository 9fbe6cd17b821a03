"""The whole config, assembled from each part's own settings."""

import re
from dataclasses import replace
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, Field, JsonValue, SerializeAsAny

from asymcli.config.inputs import Inputs, box_of
from asymcli.config.user_structure import Listed, StructureSettings
from asymcli.core import capacity
from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Box
from asymcli.core.names import greek_names
from asymcli.core.settings import Count, Positive, Settings, Whole
from asymcli.fitting import settings as fitting
from asymcli.fitting.estimators.catalog import ESTIMATORS
from asymcli.labels.file.read import DataSettings
from asymcli.labels.history.read import Found, Like, Method
from asymcli.pricers.base import Pricer
from asymcli.pricers.catalog import PRICERS
from asymcli.pricers.checks import with_defaults
from asymcli.structure import Structure
from asymcli.system.files import sha256
from asymcli.validation.differences import Bump
from asymcli.validation.probes import FOR_ONE_PER_CENT, TestPlan

DEFAULT_SAMPLES = 10_000
# A reference's noise that adds little: a third of an average adds 5% to it in squares, and the largest of
# some hundreds of errors takes in three standard errors.
_NOISE_PER_LIMIT = {"mean": 1 / 3, "rmse": 1 / 3, "p99": 1 / 6, "max": 1 / 8}
_TEST_SHARE = 0.15  # of a budget

Samples = Annotated[Count, Field(le=capacity.SAMPLES)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]


def _by_type(union: Any) -> dict[str, type[Settings]]:
    return {name: cls for cls in get_args(union) for name in get_args(cls.model_fields["type"].annotation)}


TYPED_BLOCKS: dict[str, dict[str, type[Settings]]] = {
    "pricer": dict(PRICERS),
    "model": {name: fitting.ModelBlock for name in ESTIMATORS.values() if name}
    | _by_type(fitting.ModelSettings),
    "loss": _by_type(fitting.LossSettings),
    "optimizer": _by_type(fitting.OptimizerSettings),
}
"""The blocks that have a `type`, and the settings of each type."""


def known_keys(block: str) -> set[str]:
    """The settings that any type of a block has."""
    return {key for settings in TYPED_BLOCKS.get(block, {}).values() for key in settings.model_fields}


def _known_device(name: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", name):
        raise ValueError(f"expected cpu, cuda or a numbered GPU such as cuda:1, not {name!r:.60}")
    return name


def _size_or_share(bump: float | str) -> float | str:
    if isinstance(bump, str) and not (
        re.fullmatch(r"[0-9]*\.?[0-9]+ ?%", bump) and Bump.written(bump).size > 0
    ):
        raise ValueError(f"expected a positive number, or a share of the input such as 1%, not {bump!r:.60}")
    return bump


class ValidationSettings(Settings):
    """The `test` block: the unseen points."""

    samples: Samples | None = None
    inputs: Inputs = Field(default_factory=dict)
    seed: Seed | None = None
    bump: dict[str, Annotated[Positive | str, AfterValidator(_size_or_share)]] = Field(default_factory=dict)
    args: dict[str, JsonValue] = Field(default_factory=dict)  # replace the pricer's, for reference prices


class Config(Settings):
    """A whole config, as docs/config.md has it. Every key has a default, so each can be checked alone."""

    name: str | None = None
    pricer: SerializeAsAny[Pricer] | None = None
    inputs: Inputs = Field(default_factory=dict)
    outputs: Annotated[tuple[str, ...], Listed, Field(max_length=capacity.OUTPUTS)] = ()
    data: DataSettings | None = None
    structure: StructureSettings = Field(default_factory=StructureSettings)
    samples: Samples | None = None
    sampling: Method | Like = "auto"
    budget: Positive | None = None  # seconds
    model: SerializeAsAny[fitting.ModelBlock] = Field(default_factory=fitting.AutoModel)
    loss: fitting.LossSettings = Field(default_factory=fitting.AutoLoss)
    optimizer: fitting.OptimizerSettings = Field(default_factory=fitting.AutoOptimizer)
    tolerance: Tolerance | None = None
    test: ValidationSettings = Field(default_factory=ValidationSettings)
    seed: Seed = 0
    device: Annotated[str, AfterValidator(_known_device)] = "cpu"
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)

    def box(self) -> Box | None:
        """The inputs with the pricer's defaults; None when the labels come from a file."""
        box = replace(box_of(self.inputs), bands=self.history().bands)
        return with_defaults(self.pricer, box) if self.pricer else None

    def history(self) -> Found:
        return (isinstance(self.sampling, Like) and self.sampling.found) or Found()

    @property
    def method(self) -> Method:
        """How the labels' points are chosen. `auto` is adaptive if there is an error to aim for."""
        asked = self.sampling.method if isinstance(self.sampling, Like) else self.sampling
        if asked != "auto":
            return asked
        has_limit = any(each.by_quantity() for each in self._tolerances())
        return "adaptive" if self.pricer and has_limit else "sobol"

    def _tolerances(self) -> list[Tolerance]:
        names = self.outputs or ["price"]
        return [self.tolerance.of_output(name) for name in names] if self.tolerance else []

    def of_output(self, name: str) -> "Config":
        """The config of one output alone. Bounds, shapes and scaling describe only the first."""
        is_first, tolerance = name == self.outputs[0], self.tolerance and self.tolerance.of_output(name)
        changes = {
            "outputs": (name,),
            "pricer": self.pricer and self.pricer.model_copy(update={"outputs": (name,)}),
            "data": self.data and self.data.of_output(name, is_first=is_first),
            "structure": self.structure if is_first else self.structure.of_all_outputs(),
            "tolerance": None if tolerance == Tolerance() else tolerance,
        }
        return self.model_copy(update=changes)

    def with_method(self, method: Method) -> "Config":
        """The same config with another way to choose its labels' points."""
        like = isinstance(self.sampling, Like) and self.sampling.model_copy(update={"method": method})
        return self.model_copy(update={"sampling": like or method})

    def test_plan(self) -> TestPlan:
        """Which points and Greeks to test. A user's function is bumped only for the Greeks with a limit."""
        box, limited = self.box(), {greek for each in self._tolerances() for greek in each.greeks}
        if not (self.pricer and box):
            return TestPlan(Box({}), None, [], self.test_seed())
        structure = self.full_structure()
        # Where the pricer counts in days, theta is the move over one.
        bumps = {each.input: Bump(1.0 / each.per_unit) for each in structure.rounding}
        bumps |= {name: Bump.written(size) for name, size in self.test.bump.items()}
        greeks = structure.greek_inputs(box.sampled)
        if self.pricer.opaque and self.loss.type != "dml":
            greeks = [name for name in greeks if limited & {*greek_names([name])} and name not in bumps]
        box = replace(box, sampled=box.sampled | box_of(self.test.inputs).ranges())
        plan = TestPlan(box, self.test.samples, greeks, self.test_seed(), bumps=bumps)
        if self.tolerance:
            plan = plan._replace(fewest=FOR_ONE_PER_CENT)
        if self.method == "adaptive":  # it counts its calls
            plan = plan._replace(seconds=5.0)
        return plan._replace(seconds=min(plan.seconds, _TEST_SHARE * self.budget)) if self.budget else plan

    def reference_pricer(self) -> Pricer | None:
        """The pricer for test prices, if another: with `test.args`, or with the paths that they need."""
        if not self.pricer:
            return None
        if not self.test.args:
            limits = [limit for each in self._tolerances() for limit in each.by_statistic().items()]
            std = min((_NOISE_PER_LIMIT[name] * limit for name, limit in limits), default=None)
            precise = self.pricer.with_std(std) if std else self.pricer
            return None if precise is self.pricer else precise
        if (args := getattr(self.pricer, "args", None)) is not None:
            return self.pricer.model_copy(update={"args": args | self.test.args, "cost": None})
        return self.pricer.with_settings(self.test.args | {"cost": None})

    def test_seed(self) -> int:
        return self.seed if self.test.seed is None else self.test.seed

    def input_names(self) -> list[str]:
        """The numeric inputs, fixed ones included."""
        box = self.box()
        return list(box.ranges() if box else self.data.numeric_inputs() if self.data else ())

    def full_structure(self) -> Structure:
        """What the pricer declares and what the user adds."""
        box = self.box()
        declared = self.pricer.structure(box) if self.pricer and box else Structure()
        return self.structure.added_to(declared, self.input_names())

    def recipe(self) -> fitting.Recipe:
        return fitting.Recipe(
            self.model, self.loss, self.optimizer, self.tolerance, self.seed, self.device, self.budget
        )

    def subject(self) -> str:
        """A word for what is priced."""
        source = self.pricer.subject() if self.pricer else self.data.file.stem if self.data else ""
        return f"{source}.{self.outputs[0]}" if len(self.outputs) == 1 else source

    def source_hashes(self) -> dict[str, str]:
        """The hashes of the user's files that the labels come from."""
        paths = filter(None, (self.data.file, self.data.test) if self.data else ())
        return self.pricer.source_hashes() if self.pricer else {str(path): sha256(path) for path in paths}

    def as_data(self) -> dict[str, Any]:
        """Plain data that loads to this config. Defaults are spelled out, as a later version's may differ."""
        data = self.model_dump(mode="json", exclude_none=True)
        for key in data.keys() & {"structure", "test", "tolerance"}:
            data[key] = getattr(self, key).model_dump(mode="json", exclude_defaults=True)
        if not self.outputs:
            del data["outputs"]
        if self.data:
            del data["sampling"]
        for key in TYPED_BLOCKS.keys() & data.keys():
            data[key] = {"type": data[key]["type"]} | data[key]
        return {key: value for key, value in data.items() if value != {} or key == "tolerance"}
