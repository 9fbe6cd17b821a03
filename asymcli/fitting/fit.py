"""From labels and a recipe to a surrogate: settle every `auto`, fit the core, and wrap it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.box import Box
from asymcli.errors import InputError
from asymcli.fitting import bounding, choices
from asymcli.fitting.checks import recipe_problems
from asymcli.fitting.exponential_tails import exponential_tails
from asymcli.fitting.gaussian_process import fit_gaussian_process
from asymcli.fitting.network import fit_network
from asymcli.fitting.settings import Asymptotic, Gpr, Recipe
from asymcli.fitting.shaping import choose_shape
from asymcli.fitting.straight_tails import straight_form
from asymcli.labels.dataset import Dataset
from asymcli.models.forms import EarlyExercise, Form, ImpliedVolatility
from asymcli.models.gaussian_process import GaussianProcess
from asymcli.models.model import Model
from asymcli.models.network import Network
from asymcli.models.surrogate import Surrogate
from asymcli.structure import Formula, Structure, Term, intrinsic


@dataclass(frozen=True)
class Fit:
    surrogate: Surrogate
    recipe: Recipe  # with no `auto` left; fitting from it gives the same model
    history: list[dict[str, Any]]
    stopped: str


def _guaranteed(form: Form) -> list[Formula]:
    """The bounds that a form keeps by itself, which it would only cost time to enforce."""
    if not isinstance(form, ImpliedVolatility | EarlyExercise):
        return []
    if isinstance(form, EarlyExercise):
        return [intrinsic("call" if form.sign > 0 else "put", discounted=False)]
    if form.sign > 0:
        return [intrinsic("call", discounted=True), (Term(1.0, "spot", "dividend"),)]
    return [intrinsic("put", discounted=True), (Term(1.0, "strike", "rate"),)]


def _rows_where(labels: Dataset, kept: np.ndarray, what: str) -> Dataset:
    if np.count_nonzero(kept) < 2:
        raise InputError(f"there is nothing to fit: fewer than two labels {what}")
    return labels if kept.all() else labels.take(kept)


def fit(
    labels: Dataset, box: Box | None, structure: Structure, recipe: Recipe, checkpoint: Path | None = None
) -> Fit:
    """`box` is None for labels from a file. A fit goes on from `checkpoint` if that file exists."""
    if not labels.inputs:
        raise InputError("there is nothing to fit: no input varies")
    if problems := list(recipe_problems(recipe, list(labels.inputs), labels.fixed, len(labels), structure)):
        raise InputError("\n".join(problems))
    domain = bounding.domain_of(labels, box)
    if structure.knock_out:
        # The model is zero there by construction, and the jump would only spoil the core.
        alive = np.broadcast_to(
            np.logical_not(structure.knocked_out(labels.fixed | labels.inputs)), len(labels)
        )
        labels = _rows_where(labels, alive, "are not knocked out")
    recipe = choices.settle_model_and_loss(recipe, labels, structure, domain)
    settings = recipe.model
    fitted = replace(labels, derivatives={}) if recipe.loss.type == "vml" else labels
    shape = choose_shape(settings.type, fitted, structure, guided=settings.features == "auto")

    doubts: list[float] = []
    if isinstance(settings, Asymptotic):
        assert settings.axis is not None and settings.limits != "auto"
        axis, limits = settings.axis, settings.limits
        x = labels.inputs[axis]
        between = _rows_where(fitted, (x >= limits[0]) & (x <= limits[1]), "lie between model.limits")
        if settings.tails == "straight":
            form, doubts = straight_form(fitted, structure, settings, axis, limits)
            shape = replace(shape, form=form)
        if settings.tails == "exponential" or (
            settings.type == "asymptotic-fixed" and recipe.optimizer.type != "adam"
        ):
            fitted = between

    core: Network | GaussianProcess
    if isinstance(settings, Gpr):
        shape, core, history = fit_gaussian_process(shape, fitted, settings, recipe.slope_weight, recipe.seed)
        stopped = "the likelihood was maximised"
    else:
        recipe, shape, core, history, stopped = fit_network(shape, fitted, recipe, checkpoint)
    model = Model(settings.type, shape, core, structure, domain)

    if isinstance(settings, Asymptotic):
        low, high = domain.trained[axis]
        if settings.tails == "exponential":
            within = max(limits[0], low), min(limits[1], high)
            tails, doubts = exponential_tails(model.fitted, fitted, structure, settings, axis, within)
            model = replace(model, tails=tails)
        else:  # no label supports the stretch between the range and a limit beyond it
            doubts = [
                np.inf if unseen else doubt
                for doubt, unseen in zip(doubts, (limits[0] < low, limits[1] > high), strict=True)
            ]
        model = replace(model, domain=bounding.opened(domain, axis, doubts, labels))
    if settings.clip:
        kept = _guaranteed(shape.form)
        floors, caps = (
            tuple(bound for bound in side if bound not in kept) for side in (structure.lower, structure.upper)
        )
        model = replace(model, floors=floors, caps=caps)
    return Fit(Surrogate(model), recipe, history, stopped)
