"""An exact GP: hyperparameters by maximum likelihood on a sample, then one solve on all labels."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.optimize import minimize

from asymcli import threads
from asymcli.core import capacity
from asymcli.core.errors import FitError
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.settings import DEFAULT_SLOPE_WEIGHT, Gpr
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.gaussian_process import GaussianProcess, Observations
from asymcli.models.cores.kernels import KERNELS, squared_distances
from asymcli.models.forms.plain import Plain
from asymcli.models.model import Shape
from asymcli.system import progress

_LIKELIHOOD_ROWS = 1024
_DML_ROWS = 8192  # derivative observations fill the matrix up to this order, or a quarter past the values
_NOISE_FLOOR = 1e-13  # variance, relative to the signal's
_LARGEST_WEIGHTS = 1e6  # their norm, for prices of unit variance: rounding then stays under 1e-9
_LENGTHS = (1e-2, 1e3)  # of features that span about [−1, 1]


def _negative_log_likelihood(
    logs: np.ndarray, x: np.ndarray, y: np.ndarray, kernel: str
) -> tuple[float, np.ndarray]:
    """Per label and up to a constant, with the signal variance at its optimum; and the gradient.

    `logs` holds the logarithms of the length scales, or of the one shared, and of the relative noise.
    """
    scaled, noise, count = x / np.exp(logs[:-1, None]), np.exp(logs[-1]), len(y)
    covariance, slope = KERNELS[kernel](squared_distances(scaled, scaled), 1)
    covariance[np.diag_indices(count)] = 1.0 + noise
    factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return 1e3, np.append(np.ones(len(logs) - 1), -1.0)
    weights = cho_solve((factor, True), y, check_finite=False)
    variance = max(y @ weights / count, 1e-300)
    value = 0.5 * np.log(variance) + np.log(np.diag(factor)).mean()
    inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    sensitivity = (inverse + np.tril(inverse, -1).T - np.outer(weights, weights / variance)) / (2 * count)
    pull = sensitivity * slope
    of_lengths = -4.0 * (scaled**2 @ pull.sum(axis=0) - np.sum((scaled @ pull) * scaled, axis=1))
    of_lengths = of_lengths if len(logs) == len(x) + 1 else of_lengths.sum(keepdims=True)
    return float(value), np.append(of_lengths, noise * np.trace(sensitivity))


def _most_likely(
    x: np.ndarray, y: np.ndarray, settings: Gpr
) -> tuple[np.ndarray, float, list[dict[str, Any]]]:
    """A column of length scales, the noise variance relative to the signal's, and the history."""
    history: list[dict[str, Any]] = []
    scales = len(x) if settings.length_scales == "per-input" else 1
    bounds = np.log([_LENGTHS] * scales + [(_NOISE_FLOOR, 1e3)])
    started = time.perf_counter()
    with progress.task("Fitting", None) as advance, threads.serial_blas:

        def record(intermediate_result: Any) -> None:
            loss = float(np.exp(2.0 * intermediate_result.fun))  # a variance, as a network's loss is
            seconds = time.perf_counter() - started
            history.append(
                {"step": len(history) + 1, "seconds": seconds, "loss": loss, "validation_rmse": None}
            )
            advance(1, "")

        # The likelihood has poor local optima, so start from the best of a coarse grid.
        grid = [
            np.log([length * np.sqrt(len(x))] * scales + [noise])
            for length in (0.3, 1, 3)
            for noise in (1e-8, 1e-4, 1e-1)
        ]
        few = slice(None, None, max(len(y) // 384, 1))
        start = min(
            grid, key=lambda logs: _negative_log_likelihood(logs, x[:, few], y[few], settings.kernel)[0]
        )
        for rows, most in ((few, 40), (slice(None), 15)):
            options = {"maxfun": most, "maxiter": most, "ftol": 1e-5}
            arguments = (x[:, rows], y[rows], settings.kernel)
            start = minimize(
                _negative_log_likelihood,
                start,
                arguments,
                jac=True,
                bounds=bounds,
                method="L-BFGS-B",
                options=options,
                callback=record,
            ).x
    return np.exp(start[:-1, None]) * np.ones((len(x), 1)), float(np.exp(start[-1])), history


def _trend(x: np.ndarray, y: np.ndarray, mean: str) -> tuple[float, np.ndarray]:
    """The constant, and rows of linear and square coefficients, by least squares."""
    terms = {"zero": 0, "constant": 1, "linear": 1 + len(x), "quadratic": 1 + 2 * len(x)}[mean]
    if terms > len(y) / 2:  # too few labels to leave anything for the kernel
        terms = min(terms, 1)
    coefficients = np.zeros(1 + 2 * len(x))
    coefficients[:terms] = np.linalg.lstsq(np.vstack([np.ones(len(y)), x, x * x])[:terms].T, y, rcond=1e-8)[0]
    return float(coefficients[0]), coefficients[1:].reshape(2, -1)


def _solve(
    observations: Observations, targets: np.ndarray, largest: float
) -> tuple[Observations, np.ndarray, float]:
    """The weights, after shortening the length scales by the returned factor if their norm is over `largest`.

    Smooth prices draw the likelihood towards very long scales and huge weights that cancel, so that
    rounding moves prices. There a Matérn 5/2 fit hardly changes if the scales shrink by c while the
    relative noise grows by c⁵, and its weights fall by c⁵.
    """
    shortened = 1.0
    for _ in range(12):
        try:
            weights = cho_solve((observations.factor, True), targets, check_finite=False)
            excess = float(np.linalg.norm(weights)) / largest
        except np.linalg.LinAlgError:
            excess = 100.0
        if excess <= 1.0:
            return observations, weights, shortened
        factor = min(2.0 * excess, 1e4) ** 0.2
        observations, shortened = observations.shortened(factor), shortened * factor
    raise FitError("the GP's covariance matrix is singular; use model: dnn")


def fit_gaussian_process(
    shape: Shape, labels: Dataset, settings: Gpr, slope_weight: float | None, seed: int
) -> tuple[Shape, GaussianProcess, list[dict[str, Any]]]:
    """The shape with its form scaled to the labels, the core, and the history of the likelihood."""
    coordinates = Coordinates.of(shape, labels, may_rotate=settings.features == "auto")
    if settings.length_scales == "shared" and settings.features == "raw":
        # The GPR study's kernel measures distance in the inputs' own units.
        per_unit = np.diag(coordinates.matrix)
        coordinates = replace(coordinates, matrix=per_unit.min() * np.eye(len(per_unit)))
    problem = Problem(shape, coordinates, (), "tanh", False, Backend())  # for its normalised rows only
    scale = coordinates.price_scale
    x, y = problem.rows(labels).features, labels.price / scale
    constant, trend = _trend(x, y, settings.mean)
    y = y - constant - trend[0] @ x - trend[1] @ (x * x)
    rng = np.random.default_rng(seed)
    sample = rng.permutation(len(y))[:_LIKELIHOOD_ROWS]
    lengths, noise, history = _most_likely(x[:, sample], y[sample], settings)

    available = len(y) * problem.directions
    count = min(max(_DML_ROWS - len(y), len(y) // 4), capacity.GP_ROWS - len(y), available)
    at = along = np.empty((len(x), 0))
    if count:
        label, direction = np.divmod(rng.choice(available, count, replace=False), problem.directions)
        rows = problem.rows(labels.take(label), direction)
        at, (along,) = rows.features.value, rows.features.partials.values()
        y = np.concatenate([y, rows.slope / scale - trend[0] @ along - 2.0 * trend[1] @ (at * along)])

    noises = np.repeat([noise, noise / (slope_weight or DEFAULT_SLOPE_WEIGHT)], [len(labels), count])
    observations = Observations(settings.kernel, x / lengths, at / lengths, along / lengths, noises)
    # Weights grow about as the labels do, and a second solve on all of them is dear: try the sample first.
    none = np.empty((len(x), 0))
    few = Observations(settings.kernel, x[:, sample] / lengths, none, none, noises[sample])
    first = _solve(few, y[sample], _LARGEST_WEIGHTS * len(sample) / len(y))[2]
    with progress.task("Solving", None):
        observations, weights, second = _solve(observations.shortened(first), y, _LARGEST_WEIGHTS)
    lengths = lengths / (first * second)
    core = GaussianProcess(
        centre=coordinates.centre,
        to_lengths=coordinates.matrix / lengths,
        trend=trend * np.vstack([lengths.T, lengths.T**2]),
        observations=observations,
        weights=tuple(part[None, :] for part in np.split(weights, [len(labels)]) if len(part)),
        signal=float(np.sqrt(max(y @ weights, 0.0) / len(y))),
    )
    return replace(shape, form=Plain(constant * scale, scale)), core, history
