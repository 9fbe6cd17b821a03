"""The whole config, assembled from each part's own settings."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, Field, SerializeAsAny

from asymcli import limits
from asymcli.accuracy import Tolerance
from asymcli.box import Box
from asymcli.config.inputs import Inputs, box_of
from asymcli.config.user_structure import StructureSettings
from asymcli.fitting import settings as fitting
from asymcli.labels.from_file import DataSettings
from asymcli.pricers.base import Pricer
from asymcli.pricers.catalog import PRICERS
from asymcli.pricers.checks import with_defaults
from asymcli.pricers.python import PythonPricer
from asymcli.settings import Count, Settings, Whole
from asymcli.structure import Structure

DEFAULT_SAMPLES = 10_000

Samples = Annotated[Count, Field(le=limits.SAMPLES)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]


def _by_type(union: Any) -> dict[str, type[Settings]]:
    return {name: cls for cls in get_args(union) for name in get_args(cls.model_fields["type"].annotation)}


TYPED_BLOCKS: dict[str, dict[str, type[Settings]]] = {
    "pricer": dict(PRICERS),
    "model": _by_type(fitting.ModelSettings),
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


class ValidationSettings(Settings):
    """The `test` block: the unseen points."""

    samples: Samples | None = None
    inputs: Inputs = Field(default_factory=dict)
    seed: Seed | None = None


class Config(Settings):
    """Every key has a default, so that each can be checked apart from the rest."""

    pricer: SerializeAsAny[Pricer] | None = None
    inputs: Inputs = Field(default_factory=dict)
    data: DataSettings | None = None
    structure: StructureSettings = Field(default_factory=StructureSettings)
    samples: Samples | None = None
    sampling: Literal["sobol", "uniform"] = "sobol"
    model: fitting.ModelSettings = Field(default_factory=fitting.AutoModel)
    loss: fitting.LossSettings = Field(default_factory=fitting.AutoLoss)
    optimizer: fitting.OptimizerSettings = Field(default_factory=fitting.AutoOptimizer)
    tolerance: Tolerance | None = None
    test: ValidationSettings = Field(default_factory=ValidationSettings)
    seed: Seed = 0
    device: Annotated[str, AfterValidator(_known_device)] = "cpu"
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)

    def box(self) -> Box | None:
        """The inputs with the pricer's defaults; None when the labels come from a file."""
        return with_defaults(self.pricer, box_of(self.inputs)) if self.pricer else None

    def test_box(self) -> Box | None:
        box = self.box()
        return box and Box(box.sampled | box_of(self.test.inputs).ranges(), box.fixed)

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
        return fitting.Recipe(self.model, self.loss, self.optimizer, self.tolerance, self.seed, self.device)

    def subject(self) -> str:
        """A word for what is priced."""
        if isinstance(self.pricer, PythonPricer):
            place, _, name = self.pricer.function.rpartition(":")
            return f"{Path(place).name.removesuffix('.py')}.{name}"
        if self.pricer:
            return self.pricer.type
        return self.data.file.stem if self.data else ""

    def as_data(self) -> dict[str, Any]:
        """Plain data that loads to this config. Defaults are spelled out, as a later version's may differ."""
        data = self.model_dump(mode="json", exclude_none=True)
        data["structure"] = self.structure.model_dump(mode="json", exclude_defaults=True)
        data["test"] = self.test.model_dump(mode="json", exclude_defaults=True)
        if self.tolerance:
            data["tolerance"] = self.tolerance.model_dump(mode="json", exclude_defaults=True)
        if self.data:
            del data["sampling"]
        for key in TYPED_BLOCKS.keys() & data.keys():
            data[key] = {"type": data[key]["type"]} | data[key]
        return {key: value for key, value in data.items() if value != {} or key == "tolerance"}
