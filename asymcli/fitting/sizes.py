"""A network's size and its optimiser's effort. They follow from the labels, never from the clock."""

import numpy as np

from asymcli.core import capacity
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.levenberg_marquardt import batch_size
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.settings import Adam, LevenbergMarquardt, Recipe
from asymcli.labels.dataset import Dataset

_OPERATIONS = 2.5e11  # for a fit of up to 10,000 labels: some five seconds on two cores


def _affordable(labels: Dataset, coordinates: Coordinates, *, is_noise_bound: bool) -> tuple[int, ...]:
    """As large as the labels can determine and a second-order step can afford."""
    if is_noise_bound:
        return 10, 10
    if len(coordinates.matrix) == 1:
        return 8, 8, 8
    if len(labels) > 16384:
        return 18, 18, 18, 18
    residuals = len(labels) * (1 + len(coordinates.directions))
    return (int(np.clip(np.sqrt(residuals / 4), 6, 16)),) * 3


def hidden_layers(
    labels: Dataset, coordinates: Coordinates, recipe: Recipe, *, is_noise_bound: bool
) -> tuple[int, ...]:
    """With room for the units of any earlier fit of the same depth."""
    hidden = _affordable(labels, coordinates, is_noise_bound=is_noise_bound)
    earlier = [network.hidden for _, network in recipe.starts if len(network.hidden) == len(hidden)]
    return tuple(map(max, zip(hidden, *earlier, strict=True)))


def settle_optimizer(recipe: Recipe, problem: Problem, labels: Dataset) -> Adam | LevenbergMarquardt:
    optimizer = recipe.optimizer
    if isinstance(optimizer, Adam) or (isinstance(optimizer, LevenbergMarquardt) and optimizer.steps):
        return optimizer
    if optimizer.type == "auto" and problem.size > capacity.SECOND_ORDER_WEIGHTS:
        return Adam()
    rows = min(batch_size(problem, labels, 0.5), len(labels) * (1 + problem.directions))
    budget = _OPERATIONS * np.clip(len(labels) / 10_000, 1.0, 6.0)
    steps = int(np.clip(budget / ((rows + 2 * problem.size) * problem.size**2), 48, 160))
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
