"""A GP's kernel, length scales and noise by maximum likelihood, on arrays.

`x` has a row for each input, spanning about [−1, 1], and a column for each label. `y` has no mean left.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from asymcli.models.cores.gaussian_process import KERNELS

# Variances, relative to the signal's. Below these, rounding decides the likelihood.
_NOISE_FLOORS = {"matern52": 1e-13, "squared-exponential": 1e-12}
_REACH = {"matern52": 5.0, "squared-exponential": 1.0}  # about how their lengths compare on one smooth price
_LARGEST_NOISE = 1e3  # there the signal is lost in it
_LENGTHS = (1e-2, 1e3)  # for features on [−1, 1]: from about the labels' spacing to no effect at all
# Weak normal priors on the logarithms decide where labels are too few to. The likelihood alone would then
# call an input irrelevant, or the whole signal noise.
_PRIOR_WIDTH = 1.5
_FIRST_ROWS = 384  # the search starts on about so many
_HOPELESS = 1.5  # a start whose loss is so far behind is not searched from
_FAILED = 1e3  # the loss of a matrix that cannot be factored: far above any real one


class Hyperparameters(NamedTuple):
    """All that defines a GP's prior but the size of its signal."""

    kernel: str
    lengths: np.ndarray  # a column, with one for each input
    noise: float  # a label's variance, relative to the signal's


def negative_log_likelihood(
    logs: np.ndarray, x: np.ndarray, y: np.ndarray, kernel: str
) -> tuple[float, np.ndarray]:
    """Per label and up to a constant, with the signal variance at its optimum; and the gradient.

    `logs` holds the logarithms of the length scales, or of the one shared, and of the relative noise.
    """
    scaled, noise, count = x / np.exp(logs[:-1, None]), np.exp(logs[-1]), len(y)
    covariance, slope = KERNELS[kernel](cdist(scaled.T, scaled.T, "sqeuclidean"), 1)
    covariance.flat[:: count + 1] = 1.0 + noise
    factor, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return _FAILED, np.append(np.ones(len(logs) - 1), -1.0)
    weights = lapack.dpotrs(factor, y, lower=True)[0]
    variance = max(y @ weights / count, 1e-300)
    value = 0.5 * np.log(variance) + np.log(factor.diagonal()).sum() / count
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    of_noise = noise * (lower.trace() - weights @ weights / variance)
    pull = (lower + lower.T - weights[:, None] * (weights / variance)) * slope
    pull.flat[:: count + 1] = 0.0
    of_lengths = -4.0 * (scaled * (scaled * pull.sum(axis=0) - scaled @ pull)).sum(axis=1)
    of_lengths = of_lengths if len(logs) == len(x) + 1 else of_lengths.sum(keepdims=True)
    return float(value), np.append(of_lengths, of_noise) / (2 * count)


def _loss(logs: np.ndarray, x: np.ndarray, y: np.ndarray, kernel: str) -> tuple[float, np.ndarray]:
    """With the prior."""
    value, gradient = negative_log_likelihood(logs, x, y, kernel)
    distance = (logs - 0.5 * np.log(len(x))) / _PRIOR_WIDTH
    distance[-1] = max(logs[-1], 0.0) / _PRIOR_WIDTH  # only noise above the signal is unlikely
    gradient += distance / (_PRIOR_WIDTH * len(y))
    return value + 0.5 * float(distance @ distance) / len(y), gradient


def _descend(
    start: np.ndarray, problem: tuple[Any, ...], steps: int, callback: Any = None, tolerance: float = 1e-5
) -> Any:
    bounds = np.log([_LENGTHS] * (len(start) - 1) + [(_NOISE_FLOORS[problem[-1]], _LARGEST_NOISE)])
    options = {"maxfun": steps, "maxiter": steps, "ftol": tolerance, "maxls": 6}
    return minimize(
        _loss, start, problem, jac=True, bounds=bounds, method="L-BFGS-B", options=options, callback=callback
    )


def _best_of(starts: Iterable[np.ndarray], problem: tuple[Any, ...]) -> tuple[float, np.ndarray]:
    return min(((_loss(logs, *problem)[0], logs) for logs in starts), key=lambda pair: pair[0])


def _found(kernel: str, logs: np.ndarray, inputs: int) -> Hyperparameters:
    return Hyperparameters(kernel, np.exp(logs[:-1, None]) * np.ones((inputs, 1)), float(np.exp(logs[-1])))


def most_likely(
    x: np.ndarray,
    y: np.ndarray,
    kernels: Iterable[str] = tuple(KERNELS),
    *,
    shared: bool = False,
    on_step: Callable[[float], None] = lambda loss: None,
) -> Hyperparameters:
    """A search from nothing. With `shared`, all inputs have one length scale.

    A small sample often has one optimum that takes noise for fine structure and one that does the
    reverse, so each kernel then starts from the best exact and the best noisy point of a grid.
    """

    def record(intermediate_result: Any) -> None:
        on_step(intermediate_result.fun)

    stride = max(len(y) // _FIRST_ROWS, 1)
    lengths = [[length * np.sqrt(len(x))] * (1 if shared else len(x)) for length in (0.03, 0.1, 0.3, 1, 3)]
    ends = []
    for kernel in kernels:
        problem = (x[:, ::stride], y[::stride], kernel)
        for noises in [(1e-10, 1e-6), (1e-2, 1.0)] if stride == 1 else [(1e-8, 1e-4, 1e-1)]:
            _, start = _best_of((np.log([*each, noise]) for each in lengths for noise in noises), problem)
            ends.append((_descend(start, problem, 40, record), kernel))
    best, kernel = min(ends, key=lambda end: end[0].fun)
    return _found(kernel, _descend(best.x, (x, y, kernel), 15, record).x, len(x))


def most_likely_near(x: np.ndarray, y: np.ndarray, before: Hyperparameters) -> Hyperparameters:
    """A short search from what suited some of these labels. The kernel may change."""
    best, least = before, np.inf
    for kernel in sorted(KERNELS, key=lambda kernel: kernel != before.kernel):
        problem, lengths = (x, y, kernel), before.lengths[:, 0] * _REACH[kernel] / _REACH[before.kernel]
        floor = _NOISE_FLOORS[kernel]
        noises = (max(before.noise, floor), 1e-5 if before.noise < 1e-8 else 10 * floor)
        loss, start = _best_of((np.log([*lengths.clip(*_LENGTHS), noise]) for noise in noises), problem)
        if loss < least + _HOPELESS and (end := _descend(start, problem, 20, tolerance=2e-4)).fun < least:
            best, least = _found(kernel, end.x, len(x)), end.fun
    return best
