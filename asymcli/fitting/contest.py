"""The model for a small file, by cross-validation: the likeliest GP, or a committee of networks.

A few hundred rows do not show a single network whether what it has yet to fit is noise or fine structure.
A GP's likelihood does, while networks are better on kinks and wherever a form carries most of the price.
"""

import numpy as np
from scipy.linalg import cho_solve

from asymcli.core.accuracy import rms
from asymcli.fitting.gaussian_process import fit_gaussian_process
from asymcli.fitting.network import folds, unseen_errors
from asymcli.fitting.settings import Dnn, Gpr, ModelBlock, NetworkModel, Recipe
from asymcli.fitting.shaping import choose_shape
from asymcli.labels.dataset import Dataset
from asymcli.models.forms.plain import Plain
from asymcli.structure import Structure
from asymcli.system import progress

_FOLDS = 8
_ROWS = 512


def is_due(recipe: Recipe, labels: Dataset) -> bool:
    """For a file of a few prices alone, if the config leaves the core and its fit open."""
    is_open = (
        recipe.leaves_open("features") and recipe.optimizer.type == "auto" and recipe.loss.measure != "vol"
    )
    if not is_open or labels.derivatives or len(labels) > _ROWS:
        return False
    return (len(labels) if labels.groups is None else len(np.unique(labels.groups))) >= 2 * _FOLDS


def _process(model: Gpr, labels: Dataset, structure: Structure) -> tuple[float, Gpr, np.ndarray]:
    """Its loss by the likelihood, itself, and each label's error were its fold left out."""
    shape = choose_shape("gpr", labels, structure, model.features)
    shape, core, history = fit_gaussian_process(shape, labels, model, None, seed=0)
    assert isinstance(shape.form, Plain)
    inverse, fold = cho_solve((core.observations.factor, True), np.eye(len(labels))), folds(labels, _FOLDS)
    errors = np.empty(len(labels))
    for part in (fold == place for place in range(_FOLDS)):
        errors[part] = -shape.form.scale * np.linalg.solve(inverse[part][:, part], core.weights[0][0, part])
    return history[-1]["loss"] if history else np.inf, model, errors


def winner(network: NetworkModel, labels: Dataset, structure: Structure) -> ModelBlock:
    """`network` is what more rows would get."""
    features = dict.fromkeys(["raw", network.features])
    process = Gpr(clip=network.clip, kernel="auto", mean="constant")
    with progress.task("Comparing models", None), progress.shown_by(progress.silent):
        tried = (
            _process(process.model_copy(update={"features": each}), labels, structure) for each in features
        )
        _, process, errors = min(tried, key=lambda entry: entry[0])
        best: ModelBlock = process
        if isinstance(network, Dnn) and not structure.american:
            network = network.model_copy(update={"features": process.features})
        shape = choose_shape(network.type, labels, structure, network.features)
        width = int(np.clip(np.sqrt(len(labels) / 3), 8, 12))
        for regularisation, hidden in (("light", (width, width)), ("strong", (10,))):
            model = network.model_copy(
                update={"hidden": hidden, "members": _FOLDS, "regularisation": regularisation}
            )
            own = unseen_errors(shape, labels, structure, Recipe(model))
            if np.abs(own).mean() < np.abs(errors).mean() and rms(own) < rms(errors):
                best, errors = model, own
    return best
