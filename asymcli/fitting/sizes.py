"""A network's size and its optimiser's effort. They follow from the labels, never from the clock."""

from itertools import count

import numpy as np

from asymcli.core import capacity
from asymcli.fitting.checks import weight_count
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.levenberg_marquardt import batch_size
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.settings import Adam, LevenbergMarquardt, NetworkModel, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.activations import BLACK, units
from asymcli.models.model import Shape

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


def hidden_layers(
    shape: Shape, labels: Dataset, coordinates: Coordinates, recipe: Recipe, *, is_noise_bound: bool
) -> tuple[int, ...]:
    """With room for the units of any earlier fit of the same depth."""
    assert isinstance(recipe.model, NetworkModel)
    hidden = (10, 10) if is_noise_bound else _affordable(shape, labels, coordinates)
    if units(activation := recipe.model.activation, 1) == [BLACK]:
        inputs, options = len(coordinates.matrix), max(hidden[0] // 4, 2)
        hidden = layers_of(activation, len(hidden) + 1, inputs, weight_count(inputs, hidden), options)
    earlier = [network.hidden for _, network in recipe.starts if len(network.hidden) == len(hidden)]
    return tuple(map(max, zip(hidden, *earlier, strict=True)))


def settle_optimizer(recipe: Recipe, problem: Problem, labels: Dataset) -> Adam | LevenbergMarquardt:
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


def held_out_share(labels: Dataset, recipe: Recipe) -> float:
    """Labels are held out only if enough can be spared to say something, or to stop at a tolerance."""
    if isinstance(recipe.optimizer, Adam):
        share = recipe.optimizer.holdout
    elif recipe.tolerance is not None:
        share = 0.1
    else:
        share = 0.0 if labels.noise.present or len(labels) < 1000 else 0.05
    return min(share, 8192 / len(labels)) if share * len(labels) >= 20 else 0.0
