"""Fit a form around a network with the recipe's optimiser."""

from dataclasses import replace
from pathlib import Path

from asymcli.core.noise import Noise
from asymcli.fitting import choices
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares import levenberg_marquardt, warm_start
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.monitor import Monitor
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.trial import run_trial
from asymcli.fitting.settings import DEFAULT_SLOPE_WEIGHT, Adam, NetworkModel, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.network import Network
from asymcli.models.model import Shape


def fit_network(
    shape: Shape, labels: Dataset, recipe: Recipe, checkpoint: Path | None
) -> tuple[Recipe, Shape, Network, Monitor, str]:
    """The recipe with its sizes settled, the fitted parts, their monitor, and why the fit stopped."""
    model = recipe.model
    assert isinstance(model, NetworkModel)
    coordinates = Coordinates.of(shape, labels, may_rotate=model.features == "auto")
    may_be_noisy = not labels.noise.absent and recipe.optimizer.type != "adam"
    found = run_trial(shape, labels)[1] if may_be_noisy else Noise()
    labels = labels if labels.noise.present or not found.present else replace(labels, noise=found)
    hidden = model.hidden or choices.hidden_layers(labels, coordinates, is_noise_bound=found.present)
    for _, earlier in recipe.starts if model.hidden is None else ():
        if len(earlier.hidden) == len(hidden):
            hidden = tuple(map(max, hidden, earlier.hidden))
    trains_form = model.type == "asymptotic-trainable" and bool(shape.form.parameters)
    problem = Problem(shape, coordinates, hidden, model.activation, trains_form, Backend())
    optimizer = choices.settle_optimizer(recipe, problem, labels)
    problem = replace(
        problem, backend=Backend.choose(recipe.device, needs_autograd=isinstance(optimizer, Adam))
    )

    train, held_out = labels.split(choices.held_out_share(labels, optimizer, recipe.tolerance), recipe.seed)
    monitor = Monitor(problem, held_out, recipe.tolerance, checkpoint)
    start = warm_start.best_start(problem, train, recipe.starts, recipe.seed)
    weight = recipe.slope_weight
    if isinstance(optimizer, Adam):
        from asymcli.fitting.least_squares import adam  # imports torch

        stopped = adam.minimise(
            problem,
            train,
            monitor,
            start,
            settings=optimizer,
            slope_weight=weight or DEFAULT_SLOPE_WEIGHT,
            seed=recipe.seed,
        )
    else:
        assert optimizer.steps is not None
        stopped = levenberg_marquardt.minimise(
            problem, train, monitor, start, steps=optimizer.steps, slope_weight=weight, seed=recipe.seed
        )
    recipe = replace(recipe, model=model.model_copy(update={"hidden": hidden}), optimizer=optimizer)
    return recipe, *problem.finished(monitor.best()), monitor, stopped
