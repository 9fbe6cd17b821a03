"""Fit a form around a network, or around the mean of several, with the recipe's optimiser."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asymcli.core.errors import InputError
from asymcli.core.noise import Noise
from asymcli.fitting import sizes
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares import levenberg_marquardt, warm_start
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.monitor import Monitor
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.trial import run_trial
from asymcli.fitting.settings import DEFAULT_SLOPE_WEIGHT, Adam, LevenbergMarquardt, NetworkModel, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.network import Network
from asymcli.models.model import Shape
from asymcli.structure import Structure

_ASSUMED = {"light": Noise("absent"), "strong": Noise("present")}


class Member(NamedTuple):
    theta: np.ndarray
    monitor: Monitor
    stopped: str


def folds(labels: Dataset, count: int) -> np.ndarray:
    """For each label, which of `count` parts it is in. A group stays whole."""
    groups = np.arange(len(labels)) if labels.groups is None else labels.groups
    known, places = np.unique(groups, return_inverse=True)
    if len(known) < count:
        raise InputError(f"model.members: {count} networks need as many labels, and there are {len(known)}")
    return np.random.default_rng(0).permutation(len(known))[places] % count


def _prepared(
    shape: Shape, labels: Dataset, structure: Structure, recipe: Recipe
) -> tuple[Problem, Dataset, Recipe]:
    """The problem, the labels with the noise that the fit assumes, and the recipe with its sizes settled."""
    model = recipe.model
    assert isinstance(model, NetworkModel)
    coordinates = Coordinates.of(shape, labels, may_rotate=model.features == "auto")
    found = Noise()
    if model.regularisation != "auto":
        labels = replace(labels, noise=_ASSUMED[model.regularisation])
    elif not labels.noise.absent and recipe.optimizer.type != "adam":
        found = run_trial(shape, labels)[1]
        labels = labels if labels.noise.present or not found.present else replace(labels, noise=found)
    hidden = model.hidden or sizes.hidden_layers(
        shape, labels, coordinates, recipe, is_noise_bound=found.present
    )
    trains_form = model.type == "asymptotic-trainable" and bool(shape.form.parameters)
    problem = Problem(
        shape,
        coordinates,
        hidden,
        model.activation,
        trains_form,
        Backend(),
        structure,
        recipe.loss.measure == "vol",
    )
    optimizer = sizes.settle_optimizer(recipe, problem, labels)
    backend = Backend.choose(recipe.device, needs_autograd=isinstance(optimizer, Adam))
    recipe = replace(recipe, model=model.model_copy(update={"hidden": hidden}), optimizer=optimizer)
    return replace(problem, backend=backend), labels, recipe


def _member(problem: Problem, labels: Dataset, recipe: Recipe, checkpoint: Path | None) -> Member:
    optimizer, weight, seed = recipe.optimizer, recipe.slope_weight, recipe.seed
    train, held_out = labels.split(sizes.held_out_share(labels, recipe), seed)
    monitor = Monitor(problem, held_out, recipe.tolerance, checkpoint, recipe.deadline)
    start = warm_start.best_start(problem, train, recipe.starts, seed)
    if isinstance(optimizer, Adam):
        from asymcli.fitting.least_squares import adam  # imports torch

        weight = weight or DEFAULT_SLOPE_WEIGHT
        stopped = adam.minimise(
            problem, train, monitor, start, settings=optimizer, slope_weight=weight, seed=seed
        )
    else:
        assert isinstance(optimizer, LevenbergMarquardt) and optimizer.steps
        stopped = levenberg_marquardt.minimise(
            problem, train, monitor, start, steps=optimizer.steps, slope_weight=weight, seed=seed
        )
    return Member(monitor.best(), monitor, stopped)


def _committee(problem: Problem, labels: Dataset, recipe: Recipe, count: int) -> list[Member]:
    """Each has its own seed, and leaves out its own fold. None stops early, or they would be unlike."""
    fold = folds(labels, count)
    recipes = [replace(recipe, seed=count * recipe.seed + place, tolerance=None) for place in range(count)]
    return [_member(problem, labels.take(fold != place), own, None) for place, own in enumerate(recipes)]


def unseen_errors(shape: Shape, labels: Dataset, structure: Structure, recipe: Recipe) -> np.ndarray:
    """Each label's error under the member that left it out."""
    assert isinstance(recipe.model, NetworkModel)
    count = recipe.model.members
    problem, labels, recipe = _prepared(shape, labels, structure, recipe)
    rows = problem.rows(labels)
    residuals = [
        problem.residuals(member.theta, rows) for member in _committee(problem, labels, recipe, count)
    ]
    return problem.coordinates.price_scale * np.array(residuals)[folds(labels, count), np.arange(len(labels))]


def fit_network(
    shape: Shape, labels: Dataset, recipe: Recipe, checkpoint: Path | None, structure: Structure | None = None
) -> tuple[Recipe, Shape, Network, Monitor, str]:
    """The recipe with its sizes settled, the fitted parts, the last member's monitor, and why it stopped."""
    model = recipe.model
    assert isinstance(model, NetworkModel)
    problem, assumed, recipe = _prepared(shape, labels, structure or Structure(), recipe)
    if model.members == 1:
        members = [_member(problem, assumed, recipe, checkpoint)]
    else:
        members = _committee(problem, assumed, recipe, model.members)
    _, monitor, stopped = members[-1]
    if model.regularisation != "auto":
        monitor.noise = labels.noise  # an assumption is no finding
    return recipe, *problem.finished(*(member.theta for member in members)), monitor, stopped
