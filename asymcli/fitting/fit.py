"""From labels and a recipe to a surrogate: settle every `auto`, fit the core, and wrap it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.band import tied
from asymcli.core.box import Box
from asymcli.core.errors import FitError, InputError
from asymcli.core.noise import Noise
from asymcli.fitting import bounding, choices
from asymcli.fitting.checks import recipe_problems
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.gaussian_process import fit_gaussian_process
from asymcli.fitting.network import fit_network
from asymcli.fitting.pieces.payoff import is_tied
from asymcli.fitting.search.winners import winners
from asymcli.fitting.settings import Asymptotic, Gpr, NetworkModel, Recipe, Search
from asymcli.fitting.shaping import choose_shape
from asymcli.fitting.tails import asymptotic
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.models.cores.base import Core
from asymcli.models.cores.catalog import CORES
from asymcli.models.model import Model
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Structure


@dataclass(frozen=True)
class Fit:
    surrogate: Surrogate
    recipe: Recipe  # with no `auto` left; fitting from it gives the same model
    history: list[dict[str, Any]]
    stopped: str
    noise: Noise
    rivals: tuple[Model, ...] = ()  # a search's next best


def _clipped(model: Model) -> Model:
    kept = model.shape.form.guarantees()
    floors = tuple(bound for bound in model.structure.lower if bound not in kept)
    return replace(
        model, floors=floors, caps=tuple(bound for bound in model.structure.upper if bound not in kept)
    )


def _not_knocked_out(labels: Dataset, structure: Structure) -> Dataset:
    """The model is zero elsewhere by construction, and the jump would only spoil the core."""
    alive = ~np.broadcast_to(structure.knocked_out(labels.fixed | labels.inputs), len(labels))
    if np.count_nonzero(alive) < 2:
        raise InputError("there is nothing to fit: the option is already knocked out at nearly every label")
    return labels.take(alive)


def _check_not_diverged(model: Model, labels: Dataset) -> None:
    few = sample_of(labels, 256)
    with np.errstate(all="ignore"):
        error = np.median(np.abs(model.fitted(few.fixed | few.inputs) - few.price))
    if not error <= 10.0 * max(np.abs(labels.price).max(), spread(labels.price)):
        raise FitError(
            f"the fit diverged: a typical error is {error:.2g}; try a smaller optimizer.learning_rate"
        )


def fit(
    labels: Dataset, box: Box | None, structure: Structure, recipe: Recipe, checkpoint: Path | None = None
) -> Fit:
    """`box` is None for labels from a file. A fit goes on from `checkpoint` if that file exists."""
    if not labels.inputs:
        raise InputError("there is nothing to fit: no input varies")
    if problems := list(recipe_problems(recipe, list(labels.inputs), labels.fixed, len(labels), structure)):
        raise InputError("\n".join(problems))
    domain = bounding.domain_of(labels, box)
    labels = replace(labels, tied=frozenset(tied(domain.bands)), positive=bounding.positive(labels, box))
    if structure.knock_out:
        labels = _not_knocked_out(labels, structure)
    recipe = choices.settle_model_and_loss(recipe, labels, structure, domain, is_file=box is None)
    settings = recipe.model
    seen = labels = replace(labels, derivatives={}) if recipe.loss.type == "vml" else labels
    shape = choose_shape(settings.type, labels, structure, settings.features)
    if shape.features.pieces:
        seen = labels = labels.take(~is_tied(shape.features.pieces, labels))
    if isinstance(settings, Asymptotic):
        # Adam's loss is the paper's, which averages over the tails too.
        shape, seen = asymptotic.prepared(
            labels, structure, domain, settings, keep_all=recipe.optimizer.type == "adam"
        )

    if isinstance(recipe.optimizer, Search):
        found = winners(shape, seen, structure, domain, recipe)
        best, *rivals = (_clipped(model) if settings.clip else model for model in found.models)
        return Fit(Surrogate(best), recipe, found.history, "its search ended", labels.noise, tuple(rivals))

    core: Core
    noise = labels.noise
    if isinstance(settings, Gpr):
        shape, core, history = fit_gaussian_process(shape, seen, settings, recipe.slope_weight, recipe.seed)
        stopped = "the likelihood was maximised"
    elif isinstance(settings, NetworkModel):
        recipe, shape, core, monitor, stopped = fit_network(shape, seen, recipe, checkpoint, structure)
        history, noise = monitor.history, monitor.noise
    else:
        features = ops.stack(shape.prepare(seen.fixed | seen.inputs)[0], seen.price)
        core = CORES[settings.type].fitted(features, (seen.price - seen.price.mean()) / spread(seen.price))
        history, stopped = [], "the core fitted itself"
    model = Model(settings.type, shape, core, structure, domain)
    if recipe.optimizer.type == "adam":  # the others only ever go downhill
        _check_not_diverged(model, seen)
    if isinstance(settings, Asymptotic):
        model = asymptotic.with_tails(model, labels, settings)
    return Fit(Surrogate(_clipped(model) if settings.clip else model), recipe, history, stopped, noise)
