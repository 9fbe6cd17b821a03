"""The `model`, `loss` and `optimizer` blocks of a config."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from asymcli.core import capacity
from asymcli.core.accuracy import Tolerance
from asymcli.core.settings import Count, Number, Positive, Range, Settings
from asymcli.models.cores.activations import Activation

if TYPE_CHECKING:
    from asymcli.models.cores.gated import GatedEnsemble
    from asymcli.models.cores.network import Network
    from asymcli.models.model import Shape

DEFAULT_SLOPE_WEIGHT = 0.1  # for Adam and the GP; Levenberg–Marquardt measures its own


class ModelBlock(Settings):
    """The keys that every `model` has."""

    type: str
    clip: bool = True
    features: Literal["auto", "raw", "log"] = "auto"


class NetworkModel(ModelBlock):
    """The further keys of a model whose core is a network."""

    hidden: Annotated[tuple[Count, ...], Field(min_length=1, max_length=capacity.HIDDEN_LAYERS)] | None = None
    activation: Literal[Activation, "gated"] = "tanh"
    members: Annotated[Count, Field(le=16)] = 1
    regularisation: Literal["auto", "light", "strong"] = "auto"


class AutoModel(NetworkModel):
    """The form is chosen from the structure and the labels."""

    type: Literal["auto"] = "auto"


class Dnn(NetworkModel):
    """A network, in whichever form suits the price."""

    type: Literal["dnn"] = "dnn"


class ImpliedVol(NetworkModel):
    """Black's formula, at a vol that a network gives."""

    type: Literal["implied-vol"] = "implied-vol"


class GivenLine(Settings):
    """An asymptote as the user states it."""

    slope: Number
    intercept: Number  # the value at the limit


class GivenLines(Settings):
    """The asymptotes at both ends of the axis."""

    lower: GivenLine
    upper: GivenLine


class Asymptotic(NetworkModel):
    """A network between two limits of one input, and straight lines beyond them."""

    type: Literal["asymptotic-fixed", "asymptotic-trainable"]
    axis: str | None = None
    limits: Literal["auto"] | Range = "auto"
    asymptotes: Literal["auto", "pricer", "least-squares"] | GivenLines = "auto"
    tails: Literal["auto", "straight", "exponential"] = "auto"
    start: Literal["asymptotes", "zero"] = "asymptotes"  # of trainable lines


class Gpr(ModelBlock):
    """An exact Gaussian process."""

    type: Literal["gpr"] = "gpr"
    kernel: Literal["matern52", "squared-exponential", "auto"] = "matern52"
    length_scales: Literal["per-input", "shared"] = "per-input"
    mean: Literal["zero", "constant", "linear", "quadratic"] = "linear"


class LossBlock(Settings):
    """The keys that every `loss` has."""

    type: str
    measure: Literal["auto", "price", "vol"] = "auto"


class AutoLoss(LossBlock):
    """DML where derivatives cost nothing more, and otherwise VML."""

    type: Literal["auto"] = "auto"


class Vml(LossBlock):
    """Least squares on values."""

    type: Literal["vml"] = "vml"


class Dml(LossBlock):
    """Least squares on values and derivatives, the latter times `weight`."""

    type: Literal["dml"] = "dml"
    weight: Positive | None = None


class AutoOptimizer(Settings):
    """The estimators compete."""

    type: Literal["auto"] = "auto"


class LevenbergMarquardt(Settings):
    """The second-order fit of a small network."""

    type: Literal["levenberg-marquardt"] = "levenberg-marquardt"
    steps: Count | None = None


class Search(Settings):
    """The best of many small networks."""

    type: Literal["search"] = "search"
    generations: Annotated[Count, Field(le=100)] = 2


class Soap(Settings):
    """The fit of a large network."""

    type: Literal["soap"] = "soap"
    updates: Count | None = None


class Adam(Settings):
    """Adam on minibatches, as in the papers that we reproduce."""

    type: Literal["adam"] = "adam"
    epochs: Count = 200
    learning_rate: Positive = 0.01
    batch_size: Count | Literal["full"] = 256
    schedule: Literal["cosine", "constant"] = "cosine"
    holdout: Annotated[Number, Field(ge=0, lt=1)] = 0.05


ModelSettings = AutoModel | Dnn | ImpliedVol | Asymptotic | Gpr
LossSettings = AutoLoss | Vml | Dml
OptimizerSettings = AutoOptimizer | LevenbergMarquardt | Search | Soap | Adam


Starts = tuple[tuple["Shape", "Network | GatedEnsemble"], ...]


class WarmStart(NamedTuple):
    """What a search goes on from."""

    leaders: Starts = ()  # of the last generation
    any_form: bool = False  # whether a `dnn` may compete with the recipe's model
    is_closed: bool = False  # the leaders are only fitted again, and meet no newcomer


@dataclass(frozen=True)
class Recipe:
    """All that a fit takes from the config."""

    model: ModelBlock = field(default_factory=AutoModel)
    loss: LossSettings = field(default_factory=AutoLoss)
    optimizer: OptimizerSettings = field(default_factory=AutoOptimizer)
    tolerance: Tolerance | None = None
    seed: int = 0
    device: str = "cpu"
    budget: float | None = None  # seconds for the whole run, by which a large network's work is sized
    # The share of its usual work that a large network may take under `auto`. None is all of it, if the
    # config leaves the network open, and else nothing.
    growth: float | None = field(default=None, compare=False)
    deadline: float | None = field(default=None, compare=False)  # by `time.monotonic`; a network stops there
    # Earlier fits to start from. A network takes the one nearest its labels, of those that fit into it.
    starts: Starts = field(default=(), compare=False)
    warm_start: WarmStart = field(default=WarmStart(), compare=False)

    def leaves_open(self, *but: str, device: str = "cpu") -> bool:
        """Whether the network and its fit are ours to choose. The model may set the keys named."""
        given = self.model.model_dump(exclude_defaults=True, exclude={"type", "clip", *but})
        is_ours = self.optimizer.type in ("auto", "search") and self.device == device
        return isinstance(self.model, AutoModel | Dnn | ImpliedVol) and not given and is_ours

    def may_grow(self) -> float:
        """The share of its usual work that a large network may take, if a small one is not enough."""
        is_open = self.leaves_open("features", device=self.device) and self.optimizer.type == "auto"
        return (self.loss.measure != "vol") * (float(is_open) if self.growth is None else self.growth)

    def fits_derivatives(self, *, at_hand: bool) -> bool:
        """`loss: auto` takes those that come at no further cost, except for a GP."""
        return (
            at_hand and isinstance(self.model, NetworkModel)
            if self.loss.type == "auto"
            else self.loss.type == "dml"
        )

    @property
    def slope_weight(self) -> float | None:
        """DML's λ, if the config gives it."""
        return self.loss.weight if isinstance(self.loss, Dml) else None
