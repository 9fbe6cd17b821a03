"""A network of at most a few thousand weights under Levenberg–Marquardt, or the mean of several.

Its size and its optimiser's steps follow from the labels, never from the clock.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import FitError
from asymcli.core.noise import Noise
from asymcli.fitting.checks import weight_count
from asymcli.fitting.coordinates import Coordinates, sample_of, spread
from asymcli.fitting.estimators.base import Estimator, Fitted, Task, errors_at
from asymcli.fitting.least_squares import levenberg_marquardt, trial, warm_start
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.levenberg_marquardt import batch_size
from asymcli.fitting.least_squares.monitor import Monitor, Stop
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.settings import (
    DEFAULT_SLOPE_WEIGHT,
    Adam,
    ImpliedVol,
    LevenbergMarquardt,
    NetworkModel,
    Recipe,
)
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.activations import BLACK, units
from asymcli.models.cores.network import Ensemble, Network
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure

_ASSUMED = {"light": Noise("absent"), "strong": Noise("present")}
_OPERATIONS = 2.5e11  # for a fit of up to 10,000 labels: some five seconds on two cores
_MOST_EFFORT = 10.0  # times that
_SHARP = 5.0  # times the effort for each label, for a price that turns sharply somewhere in its box
_LAST_DAYS = 0.01  # of the longest maturity
_COST = 600.0  # a fit's operations over the cube of its weights, where size and steps are in balance


def _operations(shape: Shape, labels: Dataset) -> float:
    """What a fit may spend."""
    maturity = labels.inputs.get(labels.roles.maturity or "") if shape.market else None
    is_sharp = shape.features.pieces or (
        maturity is not None and maturity.min() < _LAST_DAYS * maturity.max()
    )
    return _OPERATIONS * float(
        np.clip(len(labels) / 10_000 * (_SHARP if is_sharp else 1.0), 1.0, _MOST_EFFORT)
    )


def _affordable(shape: Shape, labels: Dataset, coordinates: Coordinates) -> tuple[int, ...]:
    """As large as the labels can determine and a second-order step can afford."""
    inputs, residuals = len(coordinates.matrix), len(labels) * (1 + len(coordinates.directions))
    if inputs == 1:
        return 8, 8, 8
    weights = min((_operations(shape, labels) / _COST) ** (1 / 3), residuals / 8)
    if weights < 1000 or labels.noise.present:  # noise needs large batches, and hides what more would gain
        return (int(np.clip(np.sqrt(residuals / 4), 6, 16)),) * 3
    affordable = (width for width in count(16) if weight_count(inputs, (width + 1,) * 4) > weights)
    return (next(affordable),) * 4


def layers_of(activation: str, depth: int, inputs: int, weights: float, options: int) -> tuple[int, ...]:
    """The widest with at most so many weights, and 4 at least. A layer of Black units has `options`."""
    layers = units(activation, depth)
    step = layers[0].rows

    def of_width(width: int) -> tuple[int, ...]:
        return tuple(options * unit.rows if unit is BLACK else width for unit in layers)

    return of_width(
        next(each for each in count(4, step) if weight_count(inputs, of_width(each + step)) > weights)
    )


def _hidden_layers(
    shape: Shape, labels: Dataset, coordinates: Coordinates, recipe: Recipe, *, is_noise_bound: bool
) -> tuple[int, ...]:
    """With room for the units of any earlier fit of the same depth."""
    assert isinstance(recipe.model, NetworkModel)
    hidden = (10, 10) if is_noise_bound else _affordable(shape, labels, coordinates)
    if units(activation := recipe.model.activation, 1) == [BLACK]:
        inputs, options = len(coordinates.matrix), max(hidden[0] // 4, 2)
        hidden = layers_of(activation, len(hidden) + 1, inputs, weight_count(inputs, hidden), options)
    starts = [core for _, core in recipe.starts if isinstance(core, Network)]
    earlier = [core.hidden for core in starts if len(core.hidden) == len(hidden)]
    return tuple(map(max, zip(hidden, *earlier, strict=True)))


def _settled_optimizer(recipe: Recipe, problem: Problem, labels: Dataset) -> Adam | LevenbergMarquardt:
    optimizer = recipe.optimizer
    if isinstance(optimizer, Adam) or (isinstance(optimizer, LevenbergMarquardt) and optimizer.steps):
        return optimizer
    if optimizer.type == "auto" and problem.size > capacity.SECOND_ORDER_WEIGHTS:
        return Adam()
    rows = min(batch_size(problem, labels, 0.5), len(labels) * (1 + problem.directions))
    budget = _operations(problem.shape, labels)
    if not recipe.tolerance and not labels.noise.present:
        # Exact labels repay a few more seconds, and most of all without derivatives to guide the fit.
        budget = max(budget, _OPERATIONS * (1.3 if problem.directions else 2.0))
    steps = int(
        np.clip(budget / ((rows + 2 * problem.size) * problem.size**2), 48, 160 if recipe.tolerance else 256)
    )
    # A tolerance ends the fit as soon as it is met, so it may be tried for longer.
    return LevenbergMarquardt(steps=2 * steps if recipe.tolerance else steps)


def _held_out_share(labels: Dataset, recipe: Recipe) -> float:
    """Labels are held out only if enough can be spared to say something, or to stop at a tolerance."""
    if isinstance(recipe.optimizer, Adam):
        share = recipe.optimizer.holdout
    elif recipe.tolerance is not None:
        share = 0.1
    else:
        share = 0.0 if labels.noise.present or len(labels) < 1000 else 0.05
    return min(share, 8192 / len(labels)) if share * len(labels) >= 20 else 0.0


class _Member(NamedTuple):
    theta: np.ndarray
    monitor: Monitor
    stopped: Stop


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
        found = trial.run_trial(shape, labels)[1]
        labels = labels if labels.noise.present or not found.present else replace(labels, noise=found)
    hidden = model.hidden or _hidden_layers(shape, labels, coordinates, recipe, is_noise_bound=found.present)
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
    optimizer = _settled_optimizer(recipe, problem, labels)
    backend = Backend.choose(recipe.device, needs_autograd=isinstance(optimizer, Adam))
    recipe = replace(recipe, model=model.model_copy(update={"hidden": hidden}), optimizer=optimizer)
    return replace(problem, backend=backend), labels, recipe


def _member(problem: Problem, labels: Dataset, recipe: Recipe, checkpoint: Path | None) -> _Member:
    optimizer, weight, seed = recipe.optimizer, recipe.slope_weight, recipe.seed
    train, held_out = labels.split(_held_out_share(labels, recipe), seed)
    monitor = Monitor(
        problem.model, held_out, recipe.tolerance, checkpoint, recipe.deadline, is_in_vol=problem.is_in_vol
    )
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
    return _Member(monitor.best(), monitor, stopped)


def _ensemble(problem: Problem, labels: Dataset, recipe: Recipe, count: int) -> Iterator[_Member]:
    """Each has its own seed and its own earlier fit. None stops at the tolerance, or they would be unlike."""
    for place in range(count):
        starts = recipe.starts[place : place + 1]
        own = replace(recipe, seed=count * recipe.seed + place, tolerance=None, starts=starts)
        yield _member(problem, labels, own, None)


def _check_not_diverged(model: Model, labels: Dataset) -> None:
    few = sample_of(labels, 256)
    with np.errstate(all="ignore"):
        error = np.median(np.abs(model.fitted(few.fixed | few.inputs) - few.price))
    if not error <= 10.0 * max(np.abs(labels.price).max(), spread(labels.price)):
        raise FitError(
            f"the fit diverged: a typical error is {error:.2g}; try a smaller optimizer.learning_rate"
        )


def _is_dear(task: Task, usual: Recipe) -> bool:
    """Whether the usual fit would take tens of seconds, and might well lose to a large network.

    Noise takes batches of 32,768 rows or more, which are dear with many inputs or with levels.
    """
    labels = task.labels
    is_wide = len(labels.inputs) > (5 if task.structure.has_pieces else 12)
    may_be_noisy = not labels.noise.absent and labels.residuals > 8192
    return bool(usual.may_grow()) and ((is_wide and may_be_noisy) or len(labels) > 50_000)


class SmallNetwork(Estimator):
    """The best where the price has few inputs, or few directions that matter.

    No recipe names it: it proposes any that the other estimators leave.
    """

    gain = 3.0

    def describe(self, recipe: Recipe) -> str:
        model = recipe.model
        assert isinstance(model, NetworkModel)
        size = "×".join(map(str, model.hidden or ()))
        networks = "small network" if model.members == 1 else f"{model.members} small networks"
        return f"{networks} {size}".strip()

    def fit(self, task: Task, recipe: Recipe, checkpoint: Path | None) -> Fitted:
        settings = recipe.model
        assert isinstance(settings, NetworkModel)
        shape, labels = task.prepared(recipe)
        problem, assumed, recipe = _prepared(shape, labels, task.structure, recipe)
        if settings.members == 1:
            members = [_member(problem, assumed, recipe, checkpoint)]
        else:
            members = list(_ensemble(problem, assumed, recipe, settings.members))
        _, monitor, stopped = members[-1]
        if recipe.optimizer.type == "adam":  # the others only ever go downhill
            _check_not_diverged(problem.model(members[-1].theta), labels)
        shape, core = problem.finished(np.mean([member.theta for member in members], axis=0))  # for the form
        networks = tuple(problem.finished(member.theta)[1] for member in members)
        model = task.model(settings, shape, Ensemble(networks) if members[1:] else core)

        def held_out() -> Column:
            if not members[1:] and (share := _held_out_share(assumed, recipe)):
                return task.held_out_errors(model, share, recipe.seed)
            return errors_at(model, task.labels) * monitor.left_out_factor(labels)

        noise = monitor.noise if settings.regularisation == "auto" else labels.noise  # an assumption is none
        rivals = model.members if members[1:] else ()
        return Fitted(model, recipe, monitor.history, stopped, noise, held_out, rivals)

    def for_folds(self, fitted: Fitted) -> Recipe:
        if isinstance(optimizer := fitted.recipe.optimizer, LevenbergMarquardt):
            return replace(
                fitted.recipe, optimizer=LevenbergMarquardt(steps=min(optimizer.steps or 128, 128))
            )
        return fitted.recipe

    def candidates(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        if _is_dear(task, usual):
            changes = {"hidden": trial.HIDDEN, "regularisation": "light"}  # which keeps its batches small
            model, short = usual.model.model_copy(update=changes), LevenbergMarquardt(steps=trial.STEPS)
            yield replace(usual, model=model, optimizer=short, tolerance=None)
        elif not (fits and task.is_small_file(usual)):
            yield usual
        elif task.labels.noise.present and isinstance(usual.model, ImpliedVol):
            # Its held-out error is too hopeful on so few rows, and only this form, which no GP has, repays
            # that: the error fell by a fifth on 16 noisy files of calls, and rose by 7% on 28 of other kinds.
            yield usual

    def longer(self, task: Task, usual: Recipe, pilot: Recipe) -> Iterator[Recipe]:
        if _is_dear(task, usual):
            yield usual
