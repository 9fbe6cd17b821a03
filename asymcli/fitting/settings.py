"""The `model`, `loss` and `optimizer` blocks of a config."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from asymcli.core import capacity
from asymcli.core.accuracy import Tolerance
from asymcli.core.settings import Count, Number, Positive, Range, Settings

if TYPE_CHECKING:
    from asymcli.models.cores.network import Network
    from asymcli.models.model import Shape

DEFAULT_SLOPE_WEIGHT = 0.1  # for Adam and the GP; Levenberg–Marquardt measures its own


class ModelBlock(Settings):
    type: str
    clip: bool = True
    features: Literal["auto", "raw"] = "auto"


class NetworkModel(ModelBlock):
    hidden: Annotated[tuple[Count, ...], Field(min_length=1, max_length=capacity.HIDDEN_LAYERS)] | None = None
    activation: Literal["tanh", "softplus"] = "tanh"
    members: Annotated[Count, Field(le=16)] = 1
    regularisation: Literal["auto", "light", "strong"] = "auto"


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


class Asymptotic(NetworkModel):
    type: Literal["asymptotic-fixed", "asymptotic-trainable"]
    axis: str | None = None
    limits: Literal["auto"] | Range = "auto"
    asymptotes: Literal["auto", "pricer", "least-squares"] | GivenLines = "auto"
    tails: Literal["auto", "straight", "exponential"] = "auto"
    start: Literal["asymptotes", "zero"] = "asymptotes"  # of trainable lines


class Gpr(ModelBlock):
    type: Literal["gpr"] = "gpr"
    kernel: Literal["matern52", "squared-exponential", "auto"] = "matern52"
    length_scales: Literal["per-input", "shared"] = "per-input"
    mean: Literal["zero", "constant", "linear", "quadratic"] = "linear"


class LossBlock(Settings):
    type: str
    measure: Literal["auto", "price", "vol"] = "auto"


class AutoLoss(LossBlock):
    type: Literal["auto"] = "auto"


class Vml(LossBlock):
    type: Literal["vml"] = "vml"


class Dml(LossBlock):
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

    model: ModelBlock = field(default_factory=AutoModel)
    loss: LossSettings = field(default_factory=AutoLoss)
    optimizer: OptimizerSettings = field(default_factory=AutoOptimizer)
    tolerance: Tolerance | None = None
    seed: int = 0
    device: str = "cpu"
    deadline: float | None = field(default=None, compare=False)  # by `time.monotonic`; a network stops there
    # Earlier fits to start from. A network takes the one nearest its labels, of those that fit into it.
    starts: "tuple[tuple[Shape, Network], ...]" = field(default=(), compare=False)

    def fits_derivatives(self, *, at_hand: bool) -> bool:
        """`loss: auto` takes those that come at no further cost, except for a GP."""
        return at_hand and self.model.type != "gpr" if self.loss.type == "auto" else self.loss.type == "dml"

    @property
    def slope_weight(self) -> float | None:
        """DML's λ, if the config gives it."""
        return self.loss.weight if isinstance(self.loss, Dml) else None
