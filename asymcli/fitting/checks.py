"""What can be known to be wrong with a recipe before any label is paid for."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from asymcli.core import capacity
from asymcli.core.errors import suggestion
from asymcli.core.names import Roles
from asymcli.fitting.least_squares.backend import missing_device
from asymcli.fitting.settings import Asymptotic, GivenLines, Gpr, NetworkModel, Recipe
from asymcli.models.cores.activations import units
from asymcli.structure import OPTION_INPUTS, Structure


def default_axis(inputs: Sequence[str]) -> str | None:
    """The input along which an asymptotic model has its tails, unless the config names one."""
    return inputs[0] if len(inputs) == 1 else Roles.of(inputs).underlying


def weight_count(inputs: int, hidden: Sequence[int]) -> int:
    """The weights and biases of a fully connected network with one output."""
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise([inputs, *hidden, 1]))


def gated_weights(inputs: int, hidden: Sequence[int]) -> int:
    """About how many one member of a large network has."""
    return (inputs + 26 + 3 * sum(hidden)) * (hidden[0] + 1)


def _gated_problems(model: NetworkModel, recipe: Recipe, inputs: int) -> Iterator[str]:
    if recipe.optimizer.type not in ("auto", "soap"):
        yield "model.activation: gated needs optimizer: soap or auto"
    if model.activation not in ("gated", "tanh"):
        yield f"optimizer: soap fits only model.activation: gated, not {model.activation}"
    if model.type == "asymptotic-trainable":
        yield "model: a gated network cannot train its lines; use asymptotic-fixed"
    if model.hidden and len(set(model.hidden)) > 1:
        yield "model.hidden: a gated network's blocks must have one width, as in [64, 64, 64]"
    elif model.hidden and (weights := gated_weights(inputs, model.hidden)) > capacity.NETWORK_WEIGHTS:
        yield f"model.hidden: {weights:,} weights are more than the limit of {capacity.NETWORK_WEIGHTS:,}"


def _asymptotic_problems(model: Asymptotic, inputs: Sequence[str], structure: Structure) -> Iterator[str]:
    axis = model.axis or default_axis(inputs)
    if axis is None:
        yield f"model.axis: name the input along which the price becomes straight: one of {', '.join(inputs)}"
    elif axis not in inputs:
        yield f"model.axis: '{axis}' is not a sampled input; {suggestion(axis, inputs)}"
    elif model.asymptotes == "pricer" and axis not in structure.asymptotes:
        yield f"model.asymptotes: the pricer declares none along {axis}; use least-squares, or give them"
    if isinstance(model.asymptotes, GivenLines) and model.limits == "auto":
        yield "model.limits: given asymptotes need given limits, as an intercept is the value at its limit"


def recipe_problems(
    recipe: Recipe, inputs: Sequence[str], fixed: Collection[str], samples: int | None, structure: Structure
) -> Iterator[str]:
    """Each as "key: cause". `inputs` are those that vary, and `samples` is None if not yet known."""
    model = recipe.model
    if isinstance(model, Asymptotic) and inputs:
        yield from _asymptotic_problems(model, inputs, structure)
    if model.type == "implied-vol" and (structure.american or structure.knock_out or structure.degree != 1):
        yield "model: implied-vol is for a plain European call or put; use auto"
    elif model.type == "implied-vol" and not Roles.of([*inputs, *fixed]).option:
        yield f"model: implied-vol needs inputs named {', '.join(OPTION_INPUTS)}; use auto"
    if recipe.device != "cpu" and (reason := missing_device(recipe.device)):
        yield f"device: {reason}"
    if isinstance(model, NetworkModel) and (model.activation == "gated" or recipe.optimizer.type == "soap"):
        yield from _gated_problems(model, recipe, len(inputs))
    elif isinstance(model, NetworkModel) and model.hidden:
        rows = [unit.rows for unit in units(model.activation, len(model.hidden))]
        if any(width % each for width, each in zip(model.hidden, rows, strict=True)):
            yield f"model.hidden: with {model.activation} the widths must be multiples of {rows}"
        weights = weight_count(len(inputs), model.hidden)
        if weights > capacity.NETWORK_WEIGHTS:
            yield f"model.hidden: {weights:,} weights are more than the limit of {capacity.NETWORK_WEIGHTS:,}"
        elif weights > capacity.SECOND_ORDER_WEIGHTS and recipe.optimizer.type == "levenberg-marquardt":
            yield (
                f"model.hidden: {weights:,} weights are more than levenberg-marquardt's limit of"
                f" {capacity.SECOND_ORDER_WEIGHTS:,}; use a smaller network, or optimizer: soap"
            )
    if recipe.optimizer.type == "search":
        if not recipe.leaves_open("features"):
            yield "optimizer: search chooses a network on the CPU; use model: auto, dnn or implied-vol alone"
        if samples is not None and samples > capacity.SEARCH_LABELS:
            yield (
                f"optimizer: search takes at most {capacity.SEARCH_LABELS:,} labels, not {samples:,};"
                " lower `samples`, or use optimizer: auto"
            )
    if model.type == "black-gpr" and samples is not None and samples > capacity.SEARCH_LABELS:
        yield f"model: black-gpr takes at most {capacity.SEARCH_LABELS:,} labels, not {samples:,}; use auto"
    if isinstance(model, Gpr) and samples is not None and samples > capacity.GP_ROWS:
        yield (
            f"model: an exact GP on {samples:,} labels needs {8e-9 * samples**2:,.1f} GB, and the limit is"
            f" {capacity.GP_ROWS:,} labels; use fewer, or model: auto, whose memory does not grow with them"
        )
