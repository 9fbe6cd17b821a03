"""What each `auto` becomes. Every choice follows from the labels and the config, never from the clock."""

from dataclasses import replace

import numpy as np

from asymcli.core import capacity
from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import InputError
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.levenberg_marquardt import batch_size
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.trial import run_trial
from asymcli.fitting.settings import (
    Adam,
    Asymptotic,
    AutoModel,
    AutoOptimizer,
    Dml,
    Dnn,
    ImpliedVol,
    LevenbergMarquardt,
    ModelBlock,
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

_OPERATIONS = 2.5e11  # for a fit of up to 10,000 labels: some five seconds on two cores


def _best_model(auto: AutoModel, labels: Dataset, structure: Structure) -> ModelBlock:
    shared = auto.model_dump(exclude={"type"})
    market = find_market(labels, structure)
    if market and structure.european:
        return ImpliedVol(**shared)
    if len(labels.inputs) == 1 and (axis := next(iter(labels.inputs))) in structure.asymptotes:
        # Only if the labels reach both lines: this model's domain is open-ended, and nobody asked for that.
        straight = Asymptotic(type="asymptotic-fixed", asymptotes="pricer", **shared)
        if find_limits(labels, structure, straight, axis):
            return straight
    if market and not (structure.american or structure.knock_out) and european_option(labels, market):
        # The labels look like a European option's though nobody said so: let the two forms compete.
        plain, implied = (
            run_trial(choose_shape(model, labels, structure, guided=auto.features == "auto"), labels)[0]
            for model in ("dnn", "implied-vol")
        )
        if implied < plain:
            return ImpliedVol(**shared)
    return Dnn(**shared)


def settle_model_and_loss(recipe: Recipe, labels: Dataset, structure: Structure, domain: Domain) -> Recipe:
    model, loss = recipe.model, recipe.loss
    if loss.type == "auto":
        loss = Dml() if recipe.fits_derivatives(at_hand=bool(labels.derivatives)) else Vml()
    if loss.type == "dml" and not labels.derivatives:
        raise InputError(
            "loss: dml needs derivatives, and the labels have none; add d_<input> columns, or use vml"
        )
    seen = labels if loss.type == "dml" else replace(labels, derivatives={})
    if isinstance(model, AutoModel):
        model = _best_model(model, seen, structure)
    if isinstance(model, Asymptotic):
        model = asymptotic.settled(model, seen, structure, domain)
    if model.type == "gpr" and (recipe.optimizer.type, recipe.device) != ("auto", "cpu"):
        log.warning("a GP fits by its own solve on the CPU, so optimizer and device do not apply")
        recipe = replace(recipe, optimizer=AutoOptimizer())
    return replace(recipe, model=model, loss=loss)


def hidden_layers(labels: Dataset, coordinates: Coordinates, *, is_noise_bound: bool) -> tuple[int, ...]:
    """As large as the labels can determine and a second-order step can afford."""
    if is_noise_bound:
        return 10, 10
    if len(coordinates.matrix) == 1:
        return 8, 8, 8
    if len(labels) > 16384:
        return 18, 18, 18, 18
    residuals = len(labels) * (1 + len(coordinates.directions))
    return (int(np.clip(np.sqrt(residuals / 4), 6, 16)),) * 3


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


def held_out_share(
    labels: Dataset, optimizer: Adam | LevenbergMarquardt, tolerance: Tolerance | None
) -> float:
    """Labels are held out only if enough can be spared to say something, or to stop at a tolerance."""
    if isinstance(optimizer, Adam):
        share = optimizer.holdout
    elif tolerance is not None:
        share = 0.1
    else:
        share = 0.0 if labels.noise.present or len(labels) < 1000 else 0.05
    return min(share, 8192 / len(labels)) if share * len(labels) >= 20 else 0.0
