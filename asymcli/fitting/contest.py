"""The model for a small file, by cross-validation: the likeliest GP, a committee of networks, or a search.

A few hundred rows do not show a single network whether what it has yet to fit is noise or fine structure.
A GP's likelihood does, while networks are better on kinks and wherever a form carries most of the price.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from asymcli.core.accuracy import rms
from asymcli.fitting.gaussian_process import fit_gaussian_process
from asymcli.fitting.network import folds, unseen_errors
from asymcli.fitting.search.winners import winners
from asymcli.fitting.settings import Dnn, Gpr, ModelBlock, NetworkModel, Recipe, Search
from asymcli.fitting.shaping import choose_shape
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain
from asymcli.models.forms.plain import Plain
from asymcli.models.model import Model
from asymcli.structure import Structure
from asymcli.system import progress

_FOLDS = 8
_ROWS = 512
# With exact labels a few of them decide the RMSE, so a narrow win is chance. With noise, a win is narrow.
_MARGINS = {"light": 0.9, "strong": 1.0}
# A search's winner must be so many times nearer to the labels left out than the best of the others is,
_CLEARLY = 0.5
# and to a rival of its own than to the GP, and away from faces than that best is to those labels.
_THAN_PROCESS, _THAN_BEST = 0.5, 0.8


class _Process(NamedTuple):
    loss: float  # by the likelihood
    settings: Gpr
    model: Model
    errors: np.ndarray  # each label's, were its fold left out


def is_due(recipe: Recipe, labels: Dataset) -> bool:
    """For a file of a few prices alone, if the config leaves the core and its fit open."""
    is_open = recipe.leaves_open("features") and recipe.optimizer.type == "auto"
    if not is_open or recipe.loss.measure == "vol" or labels.derivatives or len(labels) > _ROWS:
        return False
    return (len(labels) if labels.groups is None else len(np.unique(labels.groups))) >= 2 * _FOLDS


def _process(settings: Gpr, labels: Dataset, structure: Structure, domain: Domain) -> _Process:
    shape = choose_shape("gpr", labels, structure, settings.features)
    shape, core, history = fit_gaussian_process(shape, labels, settings, None, seed=0)
    assert isinstance(shape.form, Plain)
    inverse, fold = cho_solve((core.observations.factor, True), np.eye(len(labels))), folds(labels, _FOLDS)
    errors = np.empty(len(labels))
    for part in (fold == place for place in range(_FOLDS)):
        errors[part] = -shape.form.scale * np.linalg.solve(inverse[part][:, part], core.weights[0][0, part])
    model = Model("gpr", shape, core, structure, domain)
    return _Process(history[-1]["loss"] if history else np.inf, settings, model, errors)


def _search_wins(recipe: Recipe, labels: Dataset, process: Model, errors: np.ndarray) -> bool:
    """The best of many networks is flattered by its labels, so one of another kind must bear it out."""
    shape = choose_shape(recipe.model.type, labels, process.structure, recipe.model.features)
    found = winners(shape, labels, process.structure, process.domain, recipe)
    points, ranges = found.unlabelled.inputs, process.domain.trained
    is_inside = np.all([~np.isin(points[name], ranges[name]) for name in labels.numeric], axis=0)
    with np.errstate(all="ignore"):
        first, *rivals, of_process = (
            model.price(labels.fixed | points) for model in (*found.models, process)
        )
        is_borne_out = any(
            rms(each - first) < _THAN_PROCESS * rms(of_process - first)
            and rms((each - first) * is_inside) < _THAN_BEST * rms(errors) * np.sqrt(is_inside.mean())
            for each in rivals
        )
    return bool(found.error < _CLEARLY * np.abs(errors).mean()) and is_borne_out


def winner(recipe: Recipe, labels: Dataset, structure: Structure, domain: Domain) -> Recipe:
    """`recipe` has the network that more rows would get."""
    network = recipe.model
    assert isinstance(network, NetworkModel)
    settings = Gpr(clip=network.clip, kernel="auto", mean="constant")
    with progress.task("Comparing models", None), progress.shown_by(progress.silent):
        tried = (
            settings.model_copy(update={"features": each})
            for each in dict.fromkeys(["raw", network.features])
        )
        process = min(
            (_process(each, labels, structure, domain) for each in tried), key=lambda each: each.loss
        )
        best: ModelBlock = process.settings
        errors = process.errors
        if isinstance(network, Dnn) and not structure.american:
            network = network.model_copy(update={"features": best.features})
        shape = choose_shape(network.type, labels, structure, network.features)
        width = int(np.clip(np.sqrt(len(labels) / 3), 8, 12))
        for regularisation, hidden in (("light", (width, width)), ("strong", (10,))):
            model = network.model_copy(
                update={"hidden": hidden, "members": _FOLDS, "regularisation": regularisation}
            )
            own = unseen_errors(shape, labels, structure, Recipe(model))
            if np.abs(own).mean() < np.abs(errors).mean() and rms(own) < _MARGINS[regularisation] * rms(
                errors
            ):
                best, errors = model, own
        searching = replace(recipe, optimizer=Search())
        if not labels.noise.present and _search_wins(searching, labels, process.model, errors):
            return searching
    return replace(recipe, model=best)
