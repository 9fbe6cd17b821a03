"""An exact GP: hyperparameters by maximum likelihood on a sample, then one solve on all labels."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.linalg import cho_solve

from asymcli import threads
from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import FitError
from asymcli.core.streams import Stream, generator
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.estimators.base import Estimator, Fitted, Task
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.monitor import Progress, Stop
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.likelihood import Hyperparameters, most_likely
from asymcli.fitting.settings import DEFAULT_SLOPE_WEIGHT, Gpr, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.gaussian_process import KERNELS, GaussianProcess, Observations, trend_basis
from asymcli.models.forms.plain import Plain
from asymcli.models.model import Shape
from asymcli.system import progress

_LIKELIHOOD_ROWS = 1024  # a dozen hyperparameters need no more, and each step costs their cube
_DML_ROWS = 8192  # derivative observations fill the matrix up to this order, or a quarter past the values
_LARGEST_WEIGHTS = 1e6  # their norm, for prices of unit variance: rounding then stays under 1e-9
_PLACES_PER_TERM = 3  # with fewer distinct rows, a trend would leave the kernel nothing to measure


def _hyperparameters(x: np.ndarray, y: np.ndarray, settings: Gpr) -> tuple[Hyperparameters, list[Progress]]:
    history: list[Progress] = []
    started = time.perf_counter()
    kernels = [settings.kernel] if settings.kernel in KERNELS else list(KERNELS)
    with progress.task("Fitting", None) as advance, threads.serial_blas:

        def record(loss: float) -> None:
            variance = float(np.exp(2.0 * loss))  # as a network's loss is
            seconds = time.perf_counter() - started
            history.append(
                {"step": len(history) + 1, "seconds": seconds, "loss": variance, "validation_rmse": None}
            )
            advance(1, "")

        return most_likely(x, y, kernels, shared=settings.length_scales == "shared", on_step=record), history


def _coordinates(shape: Shape, labels: Dataset, settings: Gpr) -> Coordinates:
    coordinates = Coordinates.of(shape, labels, may_rotate=settings.features == "auto")
    if not labels.derivatives and np.linalg.matrix_rank(coordinates.matrix) < len(coordinates.centre):
        # Whitening drops directions that the rows do not span, and `std` must grow along them.
        return Coordinates.of(shape, labels, may_rotate=False)
    if settings.length_scales == "shared" and settings.features == "raw":
        # The GPR study's kernel measures distance in the inputs' own units.
        per_unit = np.diag(coordinates.matrix)
        return replace(coordinates, matrix=per_unit.min() * np.eye(len(per_unit)))
    return coordinates


def _trend(x: np.ndarray, y: np.ndarray, mean: str, places: int) -> tuple[int, float, np.ndarray]:
    """How many terms are fitted, the constant, and rows of linear and square coefficients."""
    terms = {"zero": 0, "constant": 1, "linear": 1 + len(x), "quadratic": 1 + 2 * len(x)}[mean]
    if terms * _PLACES_PER_TERM > places:
        terms = min(terms, 1)
    coefficients = np.zeros(1 + 2 * len(x))
    coefficients[:terms] = np.linalg.lstsq(trend_basis(x)[:terms].T, y, rcond=1e-8)[0]
    return terms, float(coefficients[0]), coefficients[1:].reshape(2, -1)


def _shrinking(kernel: str, excess: float) -> float:
    """By how much the length scales shrink when the relative noise grows `excess` times.

    Far within its length scale a Matérn 5/2 kernel is a polynomial plus a multiple of r⁵, so its fit hardly
    changes if the scales shrink by c while the noise grows by c⁵. The squared exponential is a power series
    whose terms of degree k gain c²ᵏ, so no rule keeps its fit; c⁸ smooths no term of degree four or more.
    """
    return float(excess ** {"matern52": 1 / 5, "squared-exponential": 1 / 8}[kernel])


def _tamed(observations: Observations, excess: float) -> Observations:
    """With weights up to `excess` times smaller."""
    factor = _shrinking(observations.kernel, excess)
    moved = {
        name: factor * getattr(observations, name) for name in ("centres", "slope_centres", "directions")
    }
    return replace(observations, noise=observations.noise * excess, **moved)


def _solve(
    observations: Observations, targets: np.ndarray, largest: float
) -> tuple[Observations, np.ndarray, float]:
    """The weights, after taming them by the returned factor if their norm is over `largest`.

    Smooth prices draw the likelihood towards very long scales and huge weights that cancel, so that
    rounding moves prices.
    """
    tamed = 1.0
    for _ in range(20):
        try:
            # Not the kept `factor`, or the fitted model would hold it while the saved one makes its own.
            weights = cho_solve((observations.cholesky(), True), targets, check_finite=False)
            excess = float(np.linalg.norm(weights)) / largest
        except np.linalg.LinAlgError:
            excess = 100.0
        if excess <= 1.0:
            return observations, weights, tamed
        step = min(2.0 * excess, 1e4)
        observations, tamed = _tamed(observations, step), tamed * step
    raise FitError("the GP's covariance matrix is singular; use model: dnn")


def _signal(fit: float, count: int, places: int, terms: int) -> float:
    """The prior's standard deviation, from the labels' `fit`, yᵀK⁻¹y, for prices of unit variance.

    A few rows can lie on their trend by chance, so each spare one buys at most a digit of confidence.
    """
    return max(float(np.sqrt(max(fit, 0.0) / max(count - terms, 1))), 0.1 ** max(places - terms, 0))


def _conditioned(
    shape: Shape, labels: Dataset, settings: Gpr, slope_weight: float | None, seed: int
) -> tuple[Shape, GaussianProcess, list[Progress]]:
    """The shape with its form scaled to the labels, the core, and the history of the likelihood."""
    coordinates = _coordinates(shape, labels, settings)
    problem = Problem(shape, coordinates, (), "tanh", False, Backend())  # for its normalised rows only
    scale = coordinates.price_scale
    x, y = problem.rows(labels).features, labels.price / scale
    places = np.unique(x, axis=1).shape[1]
    terms, constant, trend = _trend(x, y, settings.mean, places)
    y = y - constant - trend[0] @ x - trend[1] @ (x * x)
    rng = generator(Stream.LIKELIHOOD_ROWS, seed)
    sample = rng.permutation(len(y))[:_LIKELIHOOD_ROWS]
    (kernel, lengths, noise), history = _hyperparameters(x[:, sample], y[sample], settings)

    available = len(y) * problem.directions
    count = min(max(_DML_ROWS - len(y), len(y) // 4), capacity.GP_ROWS - len(y), available)
    at = along = np.empty((len(x), 0))
    if count:
        label, direction = np.divmod(rng.choice(available, count, replace=False), problem.directions)
        rows = problem.rows(labels.take(label), direction)
        at, (along,) = rows.features.value, rows.features.partials.values()
        y = np.concatenate([y, rows.slope / scale - trend[0] @ along - 2.0 * trend[1] @ (at * along)])

    noises = np.repeat([noise, noise / (slope_weight or DEFAULT_SLOPE_WEIGHT)], [len(labels), count])
    observations = Observations(kernel, x / lengths, at / lengths, along / lengths, noises)
    # Weights grow about as the labels do, and a second solve on all of them is dear: try the sample first.
    few = Observations.of_values(kernel, x[:, sample] / lengths, noises[sample])
    first = _solve(few, y[sample], _LARGEST_WEIGHTS * len(sample) / len(y))[2]
    with progress.task("Solving", None):
        observations, weights, second = _solve(_tamed(observations, first), y, _LARGEST_WEIGHTS)
    lengths = lengths / _shrinking(kernel, first * second)
    core = GaussianProcess(
        centre=coordinates.centre,
        to_lengths=coordinates.matrix / lengths,
        trend=trend * np.vstack([lengths.T, lengths.T**2]),
        observations=observations,
        weights=tuple(part[None, :] for part in np.split(weights, [len(labels)]) if len(part)),
        signal=_signal(y @ weights, len(y), places, terms),
        trend_terms=terms,
    )
    return replace(shape, form=Plain(constant * scale, scale)), core, history


class Kriging(Estimator):
    """The best for a few rows of a smooth or noisy price, and the only one that gives a `std`."""

    def describe(self, recipe: Recipe) -> str:
        return f"Gaussian process on {recipe.model.features} features"

    def fit(self, task: Task, recipe: Recipe, checkpoint: Path | None) -> Fitted:
        settings = recipe.model
        assert isinstance(settings, Gpr)
        shape, labels = task.prepared(recipe)
        shape, core, history = _conditioned(shape, labels, settings, recipe.slope_weight, recipe.seed)

        def held_out() -> Column:
            assert isinstance(shape.form, Plain)
            return -shape.form.scale * core.weights[0][0] / core.observations.precisions()[: len(labels)]

        model = task.model(settings, shape, core)
        return Fitted(model, recipe, history, Stop.SOLVED, labels.noise, held_out)

    def candidates(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        if task.is_small_file(usual):
            for features in dict.fromkeys(["raw", usual.model.features]):
                settings = Gpr(clip=usual.model.clip, features=features, kernel="auto", mean="constant")
                yield replace(usual, model=settings)
