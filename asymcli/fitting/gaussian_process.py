"""An exact Gaussian process: hyperparameters by maximum likelihood on a sample, then one solve on all labels."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import cho_solve, lapack
from scipy.optimize import minimize

from asymcli import progress, threads
from asymcli.errors import FitError
from asymcli.fitting.coordinates import Coordinates, feature_slopes, sample_of
from asymcli.fitting.settings import Gpr
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.models.forms import Plain
from asymcli.models.gaussian_process import GaussianProcess, Observations
from asymcli.models.kernels import KERNELS, squared_distances
from asymcli.models.model import Shape

_LIKELIHOOD_ROWS = 1024
_DML_ROWS = 8192  # derivative observations fill the matrix up to this order, or to the values' count again
# The least noise variance, relative to the signal's. Below it the weights grow until rounding moves prices.
_NOISE_FLOOR = 1e-13
_LENGTHS = (1e-2, 1e3)  # of features that span about [−1, 1]


@dataclass(frozen=True)
class Hyperparameters:
    lengths: np.ndarray
    noise: float  # variance, relative to the signal's


def _negative_log_likelihood(logs: np.ndarray, x: np.ndarray, y: np.ndarray, kernel: str) -> tuple[float, np.ndarray]:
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


def _most_likely(x: np.ndarray, y: np.ndarray, settings: Gpr, history: list[dict[str, Any]]) -> Hyperparameters:
    scales = len(x) if settings.length_scales == "per-input" else 1
    bounds = np.log([_LENGTHS] * scales + [(_NOISE_FLOOR, 1e3)])
    started = time.perf_counter()
    with progress.task("Fitting", None) as advance, threads.serial_blas:

        def record(intermediate_result: Any) -> None:
            loss = float(np.exp(2.0 * intermediate_result.fun))  # a variance, as a network's loss is
            seconds = time.perf_counter() - started
            history.append({"step": len(history) + 1, "seconds": seconds, "loss": loss, "validation_rmse": None})
            advance(1, "")

        # The likelihood has poor local optima, so start from the best of a coarse grid.
        grid = [np.log([length * np.sqrt(len(x))] * scales + [noise]) for length in (0.3, 1, 3) for noise in (1e-8, 1e-4, 1e-1)]
        few = slice(None, None, max(len(y) // 384, 1))
        start = min(grid, key=lambda logs: _negative_log_likelihood(logs, x[:, few], y[few], settings.kernel)[0])
        for rows, most in ((few, 40), (slice(None), 15)):
            options = {"maxfun": most, "maxiter": most, "ftol": 1e-5}
            arguments = (x[:, rows], y[rows], settings.kernel)
            start = minimize(_negative_log_likelihood, start, arguments, jac=True, bounds=bounds, method="L-BFGS-B", options=options, callback=record).x
    return Hyperparameters(np.exp(start[:-1]) * np.ones(len(x)), float(np.exp(start[-1])))


def _trend(x: np.ndarray, y: np.ndarray, mean: str) -> tuple[float, np.ndarray]:
    """The constant, and rows of linear and square coefficients, by least squares."""
    terms = {"zero": 0, "constant": 1, "linear": 1 + len(x), "quadratic": 1 + 2 * len(x)}[mean]
    if terms > len(y) / 2:  # too few labels to leave anything for the kernel
        terms = min(terms, 1)
    coefficients = np.zeros(1 + 2 * len(x))
    coefficients[:terms] = np.linalg.lstsq(np.vstack([np.ones(len(y)), x, x * x])[:terms].T, y, rcond=1e-8)[0]
    return float(coefficients[0]), coefficients[1:].reshape(2, -1)


def fit_gaussian_process(
    shape: Shape, labels: Dataset, settings: Gpr, seed: int, given: Hyperparameters | None = None
) -> tuple[Shape, GaussianProcess, list[dict[str, Any]]]:
    from dataclasses import replace

    from asymcli import limits
    from asymcli.fitting.backend import Backend
    from asymcli.fitting.residuals import Problem

    coordinates = Coordinates.of(shape, labels, may_rotate=settings.features == "auto")
    problem = Problem(shape, coordinates, (), "tanh", False, Backend())
    scale = coordinates.price_scale
    x, y = problem.rows(labels).features, labels.price / scale
    constant, trend = _trend(x, y, settings.mean)
    y = y - constant - trend[0] @ x - trend[1] @ (x * x)
    rng, history = np.random.default_rng(seed), []
    sample = rng.permutation(len(y))[:_LIKELIHOOD_ROWS]
    found = given or _most_likely(x[:, sample], y[sample], settings, history)
    lengths = found.lengths[:, None]

    room = min(max(_DML_ROWS - len(y), len(y) // 4), limits.GP_ROWS - len(y), len(y) * problem.directions)
    slope_centres = directions = np.empty((len(x), 0))
    slope_noise = np.empty(0)
    if room > 0:
        label, direction = np.divmod(rng.choice(len(y) * problem.directions, room, replace=False), problem.directions)
        rows = problem.rows(labels.take(label), direction)
        at, (along,) = rows.features.value, rows.features.partials.values()
        slopes = rows.slope / scale - trend[0] @ along - 2.0 * trend[1] @ (at * along)
        slope_centres, directions = at / lengths, along / lengths
        slope_noise = np.full(room, found.noise * SLOPE_NOISE)
        y = np.concatenate([y, slopes])

    with progress.task("Solving", None):
        for jitter in (0.0, 1e-12, 1e-10, 1e-8, 1e-6):
            noise = np.concatenate([np.full(len(labels), found.noise), slope_noise]) + jitter
            observations = Observations(settings.kernel, x / lengths, slope_centres, directions, noise)
            try:
                weights = cho_solve((observations.factor, True), y, check_finite=False)
                break
            except np.linalg.LinAlgError:
                continue
        else:
            raise FitError("the GP's covariance matrix is singular; use model: dnn")
    parts = tuple(part[None, :] for part in np.split(weights, [len(labels)]) if len(part))
    signal = float(np.sqrt(max(y @ weights, 0.0) / len(y)))
    core = GaussianProcess(coordinates.centre, coordinates.matrix / lengths, trend * np.stack([found.lengths, found.lengths**2]), observations, parts, signal)
    return replace(shape, form=Plain(constant * scale, scale)), core, history

SLOPE_NOISE = 10.0
