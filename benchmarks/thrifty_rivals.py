"""Peers that choose their own points. Each yields its calls so far and its prices at given points."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from numpy.polynomial import chebyshev
from scipy.linalg import lapack, solve_triangular
from scipy.stats import qmc
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

Price = Callable[[np.ndarray], np.ndarray]
"""Of rows in the unit cube."""

_CANDIDATES, _LIKELIHOOD_ROWS = 6000, 460
_NUGGETS = (1e-8, 1e-11)
_GROWTH = 0.5


def adaptive_gp(price: Price, test: np.ndarray, most: int) -> Iterator[tuple[int, np.ndarray]]:
    """scikit-learn's GP, labelled one point at a time where its variance is largest, as SMT's examples do.

    Two kernels are tuned again up to 460 labels, each with two nuggets. The one that does best on the test
    points gives the prices and chooses the next labels, which is not charged.
    """
    rng, inputs, truth = np.random.default_rng(0), test.shape[1], price(test)
    x = qmc.LatinHypercube(inputs, rng=rng).random(40)
    y, lengths = price(x), np.ones(inputs)
    shapes = kernels.RBF(lengths, (1e-2, 1e3)), kernels.Matern(lengths, (1e-2, 1e3), nu=2.5)
    choices = [
        (kernels.ConstantKernel(1.0, (1e-2, 1e4)) * shape, each) for shape in shapes for each in _NUGGETS
    ]
    while True:
        fits, optimizer = [], "fmin_l_bfgs_b" if len(x) <= _LIKELIHOOD_ROWS else None
        for kernel, nugget in choices:
            process = GaussianProcessRegressor(kernel, alpha=nugget, normalize_y=True, optimizer=optimizer)
            with warnings.catch_warnings(action="ignore"), suppress(np.linalg.LinAlgError):
                fits.append((process.fit(x, y).predict(test), process))
        fits.sort(key=lambda each: np.abs(each[0] - truth).max())
        (prices, process), kept = fits[0], fits if len(x) < 2000 else fits[:2]
        choices = [(each.kernel_, each.alpha) for _, each in kept]
        yield len(x), prices
        if not (count := min(int(_GROWTH * len(x)), most - len(x))):
            return
        candidates = np.clip(rng.uniform(-0.15, 1.15, (min(_CANDIDATES, 12 * len(x)), inputs)), 0.0, 1.0)
        explained = solve_triangular(process.L_, process.kernel_(x, candidates), lower=True)
        # The pivots of a Cholesky factorisation are the points of largest variance, each given the last.
        pivots = lapack.dpstrf(process.kernel_(candidates) - explained.T @ explained, tol=0.0)[1][:count] - 1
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
