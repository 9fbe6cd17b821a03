"""From labels and a recipe to a surrogate: settle the form, the features and the loss, then select."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from asymcli.core.box import Box, tied
from asymcli.core.errors import InputError
from asymcli.core.metrics import Choice, choice
from asymcli.core.streams import Stream, generator
from asymcli.fitting.checks import recipe_problems
from asymcli.fitting.coordinates import spread
from asymcli.fitting.estimators.base import Fitted, Task
from asymcli.fitting.least_squares.trial import run_trial
from asymcli.fitting.pieces.payoff import is_tied
from asymcli.fitting.selection import select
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
from asymcli.fitting.support import ranges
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
        return ImpliedVol(**shared), choice("form", "implied-vol", "the price is a European option's")
    axis, *others = labels.inputs
    if task.asked.optimizer.type != "search" and not others and axis in structure.asymptotes:
        # Only if the labels reach both lines: this model's domain is open-ended, and nobody asked for that.
        straight = Asymptotic(type="asymptotic-fixed", asymptotes="pricer", **shared)
        if find_limits(labels, structure, straight, axis):
            return straight, choice("form", straight.type, "the labels reach both of the declared asymptotes")
    guided = task.shape("dnn", auto.features)
    if market and not (structure.american or structure.knock_out) and european_option(labels, market):
        # The labels look like a European option's though nobody said so: let the two forms compete.
        plain, implied = (
            run_trial(task.shape(form, auto.features), labels)[0] for form in ("dnn", "implied-vol")
        )
        model = ImpliedVol(**shared) if implied < plain else Dnn(**shared)
        return model, choice("form", model.type, _BY_TRIAL, **{"dnn": plain, "implied-vol": implied})
    if guided.features.log_shifts and not market and not structure.has_pieces:
        # Nothing but their ranges says that these inputs act by their logarithms. Yields, for one, do not.
        raw = run_trial(task.shape("dnn", "raw"), labels, may_rotate=False)[0]
        logs = run_trial(guided, labels)[0]
        features = "raw" if raw < _CLEARLY * logs else auto.features
        reason = f"{_BY_TRIAL}; raw must be under {_CLEARLY} of the other"
        made = choice("features", features, reason, **{"raw": raw, auto.features: logs})
        return Dnn(**shared).model_copy(update={"features": features}), made
    return Dnn(**shared), choice("form", "dnn", "no other form suits the price")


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
        choices.append(choice("loss", loss.type, "derivatives are fitted where they come at no further cost"))
    if isinstance(model, AutoModel):
        model, made = _best_model(model, task)
        choices.append(made)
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


def _not_knocked_out(labels: Dataset, structure: Structure) -> Dataset:
    """The model is zero elsewhere by construction, and the jump would only spoil the core."""
    alive = ~np.broadcast_to(structure.knocked_out(labels.fixed | labels.inputs), len(labels))
    if np.count_nonzero(alive) < 2:
        raise InputError("there is nothing to fit: the option is already knocked out at nearly every label")
    return labels.take(alive)


def _without_repeats(labels: Dataset) -> Dataset:
    """One of each set of rows that have the same inputs and price, to nine and six digits.

    A copy says nothing new, yet it makes a fit look exact at held-out rows, and a GP's likelihood unbounded.
    If repeated inputs often have different prices they are independent draws, and all of them are kept.
    """
    keys, rng = np.zeros(len(labels), np.uint64), generator(Stream.HASHING)
    for column in labels.inputs.values():
        steps = np.rint(1e9 * (column - column.min()) / (np.ptp(column) or 1.0))
        keys += steps.astype(np.uint64) * (rng.integers(2**63, dtype=np.uint64) | np.uint64(1))
    _, first, place, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    differs = (
        np.bincount(place, np.abs(labels.price - labels.price[first][place]) > 1e-6 * spread(labels.price))
        > 0
    )
    if len(first) in (1, len(labels)) or differs[counts > 1].mean() > 0.1:
        return labels
    return labels.take(differs[place] | (first[place] == np.arange(len(labels))))


def fit(
    labels: Dataset, box: Box | None, structure: Structure, recipe: Recipe, checkpoint: Path | None = None
) -> Fitted:
    """`box` is None for labels from a file. A fit goes on from `checkpoint` if that file exists."""
    if not labels.inputs:
        raise InputError("there is nothing to fit: no input varies")
    if problems := list(recipe_problems(recipe, list(labels.inputs), labels.fixed, len(labels), structure)):
        raise InputError("\n".join(problems))
    domain = ranges.domain_of(labels, box)
    labels = replace(labels, tied=frozenset(tied(domain.bands)), positive=ranges.positive(labels, box))
    labels = _without_repeats(labels)
    if structure.knock_out:
        labels = _not_knocked_out(labels, structure)
    task = task_of(recipe, labels, structure, domain, is_file=box is None)
    usual, made = settled(task)
    if structure.has_pieces and (
        pieces := task.shape(usual.model.type, usual.model.features).features.pieces
    ):
        task = replace(task, labels=task.labels.take(~is_tied(pieces, task.labels)))
    best, of_estimator = select(task, usual, checkpoint)
    if recipe.optimizer.type == "auto" and isinstance(recipe.model, NetworkModel):
        made.append(of_estimator)
    return replace(best, choices=tuple(made))
