"""The `model`, `loss` and `optimizer` blocks of a config."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from asymcli import limits
from asymcli.accuracy import Tolerance
from asymcli.settings import Count, Number, Positive, Settings

DEFAULT_SLOPE_WEIGHT = 0.1  # for Adam and the GP; Levenberg–Marquardt measures its own


class Model(Settings):
    clip: bool = True
    features: Literal["auto", "raw"] = "auto"


class NetworkModel(Model):
    hidden: Annotated[tuple[Count, ...], Field(min_length=1, max_length=limits.HIDDEN_LAYERS)] | None = None
    activation: Literal["tanh", "softplus"] = "tanh"


class AutoModel(NetworkModel):
    type: Literal["auto"] = "auto"


class Dnn(NetworkModel):
    type: Literal["dnn"] = "dnn"


class ImpliedVol(NetworkModel):
    type: Literal["implied-vol"] = "implied-vol"


class GivenLine(Settings):
    slope: Number
    intercept: Number  # the value at the limit


class GivenLines(Settings):
    lower: GivenLine
    upper: GivenLine


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError(f"the lower limit, {pair[0]:g}, must be below the upper, {pair[1]:g}")
    return pair


class Asymptotic(NetworkModel):
    type: Literal["asymptotic-fixed", "asymptotic-trainable"]
    axis: str | None = None
    limits: Literal["auto"] | Annotated[tuple[Number, Number], AfterValidator(_ascending)] = "auto"
    asymptotes: Literal["auto", "pricer", "least-squares"] | GivenLines = "auto"
    tails: Literal["auto", "straight", "exponential"] = "auto"
    start: Literal["asymptotes", "zero"] = "asymptotes"  # of trainable lines


class Gpr(Model):
    type: Literal["gpr"] = "gpr"
    kernel: Literal["matern52", "squared-exponential"] = "matern52"
    length_scales: Literal["per-input", "shared"] = "per-input"
    mean: Literal["zero", "constant", "linear", "quadratic"] = "linear"


class AutoLoss(Settings):
    type: Literal["auto"] = "auto"


class Vml(Settings):
    type: Literal["vml"] = "vml"


class Dml(Settings):
    type: Literal["dml"] = "dml"
    weight: Positive | None = None


class AutoOptimizer(Settings):
    type: Literal["auto"] = "auto"


class LevenbergMarquardt(Settings):
    type: Literal["levenberg-marquardt"] = "levenberg-marquardt"
    steps: Count | None = None


class Adam(Settings):
    type: Literal["adam"] = "adam"
    epochs: Count = 200
    learning_rate: Positive = 0.01
    batch_size: Count | Literal["full"] = 256
    schedule: Literal["cosine", "constant"] = "cosine"
    holdout: Annotated[Number, Field(ge=0, lt=1)] = 0.05


ModelSettings = AutoModel | Dnn | ImpliedVol | Asymptotic | Gpr
LossSettings = AutoLoss | Vml | Dml
OptimizerSettings = AutoOptimizer | LevenbergMarquardt | Adam


@dataclass(frozen=True)
class Recipe:
    """All that a fit takes from the config."""

    model: ModelSettings = field(default_factory=AutoModel)
    loss: LossSettings = field(default_factory=AutoLoss)
    optimizer: OptimizerSettings = field(default_factory=AutoOptimizer)
    tolerance: Tolerance | None = None
    seed: int = 0
    device: str = "cpu"

    @property
    def slope_weight(self) -> float | None:
        """DML's λ, if the config gives it."""
        return self.loss.weight if isinstance(self.loss, Dml) else None
