"""What `auto` makes of the form, the features and the loss. Each follows from the labels and the config."""

from dataclasses import replace

from asymcli.core.errors import InputError
from asymcli.fitting.estimators.base import Choice, Option, Task
from asymcli.fitting.least_squares.trial import run_trial
from asymcli.fitting.settings import (
    Asymptotic,
    AutoModel,
    AutoOptimizer,
    Dml,
    Dnn,
    ImpliedVol,
    ModelBlock,
    NetworkModel,
    Recipe,
    Soap,
    Vml,
)
from asymcli.fitting.shaping import european_option, find_market
from asymcli.fitting.tails import asymptotic
from asymcli.fitting.tails.straight import find_limits
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain
from asymcli.structure import Structure
from asymcli.system.progress import log

_CLEARLY = 0.7  # one trial's error over another's; chance alone moves it less
_BY_TRIAL = "the RMSE of a short trial fit"


def _best_model(auto: AutoModel, task: Task) -> tuple[ModelBlock, Choice]:
    labels, structure, shared = task.labels, task.structure, auto.model_dump(exclude={"type"})
    market = find_market(labels, structure)
    if market and structure.european:
        return ImpliedVol(**shared), Choice("form", "implied-vol", "the price is a European option's")
    axis, *others = labels.inputs
    if task.asked.optimizer.type != "search" and not others and axis in structure.asymptotes:
        # Only if the labels reach both lines: this model's domain is open-ended, and nobody asked for that.
        straight = Asymptotic(type="asymptotic-fixed", asymptotes="pricer", **shared)
        if find_limits(labels, structure, straight, axis):
            return straight, Choice("form", straight.type, "the labels reach both of the declared asymptotes")
    guided = task.shape("dnn", auto.features)
    if market and not (structure.american or structure.knock_out) and european_option(labels, market):
        # The labels look like a European option's though nobody said so: let the two forms compete.
        plain, implied = (
            run_trial(task.shape(form, auto.features), labels)[0] for form in ("dnn", "implied-vol")
        )
        model = ImpliedVol(**shared) if implied < plain else Dnn(**shared)
        return model, Choice(
            "form", model.type, _BY_TRIAL, (Option("dnn", plain), Option("implied-vol", implied))
        )
    if guided.features.log_shifts and not market and not structure.has_pieces:
        # Nothing but their ranges says that these inputs act by their logarithms. Yields, for one, do not.
        raw = run_trial(task.shape("dnn", "raw"), labels, may_rotate=False)[0]
        logs = run_trial(guided, labels)[0]
        features = "raw" if raw < _CLEARLY * logs else auto.features
        reason = f"{_BY_TRIAL}; raw must be under {_CLEARLY} of the other"
        choice = Choice("features", features, reason, (Option("raw", raw), Option(auto.features, logs)))
        return Dnn(**shared).model_copy(update={"features": features}), choice
    return Dnn(**shared), Choice("form", "dnn", "no other form suits the price")


def _measure(recipe: Recipe, model: ModelBlock, structure: Structure) -> str:
    has_vol = bool(structure.european) or isinstance(model, ImpliedVol)
    can_weigh = isinstance(model, NetworkModel) and recipe.optimizer.type not in ("adam", "soap")
    if recipe.loss.measure == "auto":
        return "vol" if has_vol and can_weigh and recipe.tolerance and recipe.tolerance.vol else "price"
    if recipe.loss.measure == "vol" and not has_vol:
        raise InputError(
            "loss.measure: vol needs a European option; declare `structure: {european: call}` or `put`"
        )
    if recipe.loss.measure == "vol" and not can_weigh:
        raise InputError("loss.measure: vol needs a network under levenberg-marquardt")
    return recipe.loss.measure


def task_of(
    recipe: Recipe, labels: Dataset, structure: Structure, domain: Domain, *, is_file: bool = False
) -> Task:
    """With the labels' derivatives only if the loss will see them."""
    if not recipe.fits_derivatives(at_hand=bool(labels.derivatives)):
        labels = replace(labels, derivatives={})
    elif not labels.derivatives:
        raise InputError(
            "loss: dml needs derivatives, and the labels have none; add d_<input> columns, or use vml"
        )
    return Task(labels, structure, domain, recipe, is_file)


def settled(task: Task) -> tuple[Recipe, list[Choice]]:
    """The recipe with its form, features and loss settled. Its core and optimiser may still be open."""
    recipe, choices = task.asked, []
    model, loss = recipe.model, recipe.loss
    if loss.type == "auto":
        loss = (Dml if task.labels.derivatives else Vml)(measure=loss.measure)
        choices.append(Choice("loss", loss.type, "derivatives are fitted where they come at no further cost"))
    if isinstance(model, AutoModel):
        model, choice = _best_model(model, task)
        choices.append(choice)
    if isinstance(model, Asymptotic):
        model = asymptotic.settled(model, task.labels, task.structure, task.domain)
    if isinstance(model, NetworkModel) and model.activation == "gated" and recipe.optimizer.type == "auto":
        recipe = replace(recipe, optimizer=Soap())
    if not isinstance(model, NetworkModel) and (recipe.optimizer.type, recipe.device) != ("auto", "cpu"):
        log.warning("a GP fits by its own solve on the CPU, so optimizer and device do not apply")
        recipe = replace(recipe, optimizer=AutoOptimizer())
    loss = loss.model_copy(update={"measure": _measure(recipe, model, task.structure)})
    return replace(recipe, model=model, loss=loss), choices


def settle_model_and_loss(recipe: Recipe, labels: Dataset, structure: Structure, domain: Domain) -> Recipe:
    """What `fit` would make of the form, the features and the loss."""
    return settled(task_of(recipe, labels, structure, domain))[0]
