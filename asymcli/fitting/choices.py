"""What `model: auto` and `loss: auto` become. Each follows from the labels and the config."""

from dataclasses import replace

from asymcli.core.errors import InputError
from asymcli.fitting import contest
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
    Vml,
)
from asymcli.fitting.shaping import choose_shape, european_option, find_market
from asymcli.fitting.tails import asymptotic
from asymcli.fitting.tails.straight import find_limits
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain
from asymcli.structure import Structure
from asymcli.system.progress import log

_CLEARLY = 0.7  # one trial's error over another's; chance alone moves it less


def _best_model(
    auto: AutoModel, labels: Dataset, structure: Structure, *, may_have_tails: bool
) -> ModelBlock:
    shared = auto.model_dump(exclude={"type"})
    market = find_market(labels, structure)
    if market and structure.european:
        return ImpliedVol(**shared)
    if (
        may_have_tails
        and len(labels.inputs) == 1
        and (axis := next(iter(labels.inputs))) in structure.asymptotes
    ):
        # Only if the labels reach both lines: this model's domain is open-ended, and nobody asked for that.
        straight = Asymptotic(type="asymptotic-fixed", asymptotes="pricer", **shared)
        if find_limits(labels, structure, straight, axis):
            return straight
    if market and not (structure.american or structure.knock_out) and european_option(labels, market):
        # The labels look like a European option's though nobody said so: let the two forms compete.
        plain, implied = (
            run_trial(choose_shape(model, labels, structure, auto.features), labels)[0]
            for model in ("dnn", "implied-vol")
        )
        if implied < plain:
            return ImpliedVol(**shared)
    guided = choose_shape("dnn", labels, structure, auto.features)
    if guided.features.log_shifts and not market and not structure.has_pieces:
        # Nothing but their ranges says that these inputs act by their logarithms. Yields, for one, do not.
        raw = choose_shape("dnn", labels, structure, "raw")
        if run_trial(raw, labels, may_rotate=False)[0] < _CLEARLY * run_trial(guided, labels)[0]:
            return Dnn(**shared).model_copy(update={"features": "raw"})
    return Dnn(**shared)


def _measure(recipe: Recipe, model: ModelBlock, structure: Structure) -> str:
    has_vol = bool(structure.european) or isinstance(model, ImpliedVol)
    can_weigh = isinstance(model, NetworkModel) and recipe.optimizer.type != "adam"
    if recipe.loss.measure == "auto":
        return "vol" if has_vol and can_weigh and recipe.tolerance and recipe.tolerance.vol else "price"
    if recipe.loss.measure == "vol" and not has_vol:
        raise InputError(
            "loss.measure: vol needs a European option; declare `structure: {european: call}` or `put`"
        )
    if recipe.loss.measure == "vol" and not can_weigh:
        raise InputError("loss.measure: vol needs a network under levenberg-marquardt")
    return recipe.loss.measure


def settle_model_and_loss(
    recipe: Recipe, labels: Dataset, structure: Structure, domain: Domain, *, is_file: bool = False
) -> Recipe:
    model, loss = recipe.model, recipe.loss
    if loss.type == "auto":
        loss = (Dml if recipe.fits_derivatives(at_hand=bool(labels.derivatives)) else Vml)(
            measure=loss.measure
        )
    if loss.type == "dml" and not labels.derivatives:
        raise InputError(
            "loss: dml needs derivatives, and the labels have none; add d_<input> columns, or use vml"
        )
    seen = labels if loss.type == "dml" else replace(labels, derivatives={})
    if isinstance(model, AutoModel):
        model = _best_model(model, seen, structure, may_have_tails=recipe.optimizer.type != "search")
        if isinstance(model, Dnn | ImpliedVol) and is_file and contest.is_due(recipe, seen):
            measured = loss.model_copy(update={"measure": _measure(recipe, model, structure)})
            won = contest.winner(replace(recipe, model=model, loss=measured), seen, structure, domain)
            model, recipe = won.model, replace(recipe, optimizer=won.optimizer)
    if isinstance(model, Asymptotic):
        model = asymptotic.settled(model, seen, structure, domain)
    if model.type == "gpr" and (recipe.optimizer.type, recipe.device) != ("auto", "cpu"):
        log.warning("a GP fits by its own solve on the CPU, so optimizer and device do not apply")
        recipe = replace(recipe, optimizer=AutoOptimizer())
    loss = loss.model_copy(update={"measure": _measure(recipe, model, structure)})
    return replace(recipe, model=model, loss=loss)
