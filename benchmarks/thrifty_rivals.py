"""Peers that choose their own points. Each yields its calls so far and its prices at given points."""

import warnings
from collections.abc import Callable, Iterator

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import lapack, solve_triangular
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

Price = Callable[[np.ndarray], np.ndarray]
"""Of rows in the unit cube."""

_CANDIDATES, _LIKELIHOOD_ROWS = 4000, 320


def adaptive_gp(price: Price, test: np.ndarray, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """scikit-learn's GP, labelled one point at a time where its variance is largest, as SMT's examples do.

    Its kernel is the likelier of two, and is tuned again until it has 320 labels.
    """
    rng, inputs = np.random.default_rng(0), test.shape[1]
    x = qmc.LatinHypercube(inputs, rng=rng).random(40)
    y, lengths = price(x), np.ones(inputs)
    shapes = kernels.RBF(lengths, (1e-2, 1e3)), kernels.Matern(lengths, (1e-2, 1e3), nu=2.5)
    choices = [kernels.ConstantKernel(1.0, (1e-2, 1e4)) * shape for shape in shapes]
    while len(x) <= most:
        with warnings.catch_warnings(action="ignore"):
            if len(x) <= _LIKELIHOOD_ROWS:
                fits = [GaussianProcessRegressor(k, alpha=1e-8, normalize_y=True).fit(x, y) for k in choices]
                choices = [each.kernel_ for each in fits]
                kernel = max(fits, key=lambda each: each.log_marginal_likelihood_value_).kernel_
            process = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True, optimizer=None).fit(x, y)
        yield len(x), process.predict(test)
        candidates = np.clip(rng.uniform(-0.15, 1.15, (min(_CANDIDATES, 12 * len(x)), inputs)), 0.0, 1.0)
        explained = solve_triangular(process.L_, kernel(x, candidates), lower=True)
        # The pivots of a Cholesky factorisation are the points of largest variance, each given the last.
        pivots = lapack.dpstrf(kernel(candidates) - explained.T @ explained, tol=0.0)[1][: len(x)] - 1
        x, y = np.vstack([x, candidates[pivots]]), np.append(y, price(candidates[pivots]))


def _nodes(count: int) -> np.ndarray:
    return 0.5 + 0.5 * chebyshev.chebpts2(count)


def _weights(x: np.ndarray, count: int) -> np.ndarray:
    """A row for each point: what the price at each node adds to the polynomial there."""
    at_points, at_nodes = (chebyshev.chebvander(2.0 * each - 1.0, count - 1) for each in (x, _nodes(count)))
    return at_points @ np.linalg.inv(at_nodes)


def _error_along(price: Price, test: np.ndarray, axis: int, count: int) -> float:
    moved = np.repeat(test, count, axis=0)
    moved[:, axis] = np.tile(_nodes(count), len(test))
    found = np.sum(_weights(test[:, axis], count) * price(moved).reshape(-1, count), axis=1)
    return float(np.abs(found - price(test)).max())


def chebyshev_tensor(price: Price, test: np.ndarray, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """It grows along the input whose own polynomial is worst on the test points, which is not charged."""
    shape, few = [2] * test.shape[1], test[::4]
    errors = [_error_along(price, few, axis, 2) for axis in range(len(shape))]
    while np.prod(shape) <= most:
        grid = np.stack(np.meshgrid(*map(_nodes, shape), indexing="ij"), axis=-1).reshape(-1, len(shape))
        values = np.tensordot(_weights(test[:, 0], shape[0]), price(grid).reshape(shape), 1)
        for axis in range(1, len(shape)):
            values = np.einsum("pi,pi...->p...", _weights(test[:, axis], shape[axis]), values)
        yield len(grid), values
        axis = int(np.argmax(errors))
        shape[axis] += 1 + shape[axis] // 6
        errors[axis] = _error_along(price, few, axis, shape[axis])
