"""A Gaussian process conditioned on values and, for DML, on directional derivatives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asymcli import threads
from asymcli.maths import ops
from asymcli.maths.black import TINY
from asymcli.maths.dual import Value
from asymcli.models.cores.base import Core

Kernel = Callable[[Value, int], list[Value]]
"""Given q and an order, the kernel and its derivatives up to that order."""

CELLS_PER_BLOCK = 2**16


def squared_exponential(q: Value, order: int) -> list[Value]:
    """`exp(−q / 2)`"""
    value = ops.exp(-0.5 * q)
    return [value] + [(-0.5) ** power * value for power in range(1, order + 1)]


def matern52(q: Value, order: int) -> list[Value]:
    """`(1 + s + s²/3) · exp(−s)`, where `s = √(5q)`"""
    s = ops.sqrt(5.0 * ops.maximum(q, TINY))
    decay = ops.exp(-s)
    first = (1.0 + s) * decay
    results = [first + (5.0 / 3.0) * q * decay]
    if order:
        results += [(-5.0 / 6.0) * first, (25.0 / 12.0) * decay][:order]
    return results


KERNELS: dict[str, Kernel] = {"matern52": matern52, "squared-exponential": squared_exponential}


def squared_distances(centres: Value, x: Value) -> Value:
    """A row for each centre and a column for each point; both arguments hold a column for each."""
    q = ops.matmul(-2.0 * centres.T, x)
    q += ops.column_sums(centres * centres)[:, None]
    q += ops.column_sums(x * x)
    return q


@dataclass(frozen=True)
class Observations:
    """Where the process was seen, in units of its length scales; a column for each observation."""

    kernel: str
    centres: Value  # of the values
    slope_centres: Value  # of the derivatives, each taken along the matching column of `directions`
    directions: Value
    noise: Value  # each one's variance, relative to the signal's; values come first

    @classmethod
    def of_values(cls, kernel: str, centres: np.ndarray, noise: np.ndarray | float) -> "Observations":
        """With no derivatives."""
        return cls(kernel, centres, centres[:, :0], centres[:, :0], np.broadcast_to(noise, centres.shape[1]))

    def _along(self, x: Value) -> Value:
        """The slope of the squared distance to x as each centre moves along its direction."""
        own = ops.column_sums(self.slope_centres * self.directions)[:, None]
        return 2.0 * (own - ops.matmul(self.directions.T, x))

    def covariances(self, x: Value) -> list[Value]:
        """Those of the values at x with the observed values, then with the observed derivatives if any."""
        kernel = KERNELS[self.kernel]
        parts = [kernel(squared_distances(self.centres, x), 0)[0]]
        if self.directions.shape[1]:
            parts.append(kernel(squared_distances(self.slope_centres, x), 1)[1] * self._along(x))
        return parts

    def weighted_gradient(self, x: Value, weights: tuple[Value, ...]) -> Value:
        """The gradient in x of the sum of `covariances`, each row times its weight."""
        kernel = KERNELS[self.kernel]
        pull = kernel(squared_distances(self.centres, x), 1)[1] * weights[0].T
        half = x * ops.column_sums(pull) - ops.matmul(self.centres, pull)
        if self.directions.shape[1]:
            _, first, second = kernel(squared_distances(self.slope_centres, x), 2)
            pull = second * self._along(x) * weights[1].T
            half = half + x * ops.column_sums(pull) - ops.matmul(self.slope_centres, pull)
            half = half - ops.matmul(self.directions * weights[1], first)
        return 2.0 * half

    def cholesky(self) -> np.ndarray:
        """The lower factor of the observations' covariance, made in place. Its upper triangle is unset."""
        from scipy.linalg import cholesky

        values, size = self.centres.shape[1], len(self.noise)
        matrix = np.zeros((size, size), order="F")

        def fill_values(block: slice) -> None:
            matrix[:, block] = np.concatenate(self.covariances(self.centres[:, block]))

        def fill_slopes(block: slice) -> None:
            x, directions = self.slope_centres[:, block], self.directions[:, block]
            _, first, second = KERNELS[self.kernel](squared_distances(self.slope_centres, x), 2)
            other = 2.0 * ((x * directions).sum(axis=0) - self.slope_centres.T @ directions)
            alignment = self.directions.T @ directions
            matrix[values:, values:][:, block] = second * self._along(x) * other - 2.0 * first * alignment

        columns = max(CELLS_PER_BLOCK // size, 4)
        list(threads.in_order(fill_values, threads.blocks(values, columns)))
        list(threads.in_order(fill_slopes, threads.blocks(size - values, columns)))
        matrix[np.diag_indices(size)] += self.noise
        return cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)

    @cached_property
    def factor(self) -> np.ndarray:
        """Kept once made: no price needs it."""
        return self.cholesky()

    def whitened(self, columns: np.ndarray) -> np.ndarray:
        """`L⁻¹ · columns`, where L is the `factor`. Of a point's `covariances`, that is what they explain."""
        from scipy.linalg import solve_triangular

        return solve_triangular(self.factor, columns, lower=True, check_finite=False)

    def precisions(self) -> np.ndarray:
        """The diagonal of K⁻¹. Left out, observation i would be missed by (K⁻¹y)ᵢ / (K⁻¹)ᵢᵢ.

        See Rasmussen and Williams (2006), equation 5.12.
        """
        from scipy.linalg import lapack

        inverse = lapack.dtrtri(np.tril(self.factor), lower=True)[0]
        return np.asarray(np.einsum("ij,ij->j", inverse, inverse))

    @staticmethod
    def variance(explained: np.ndarray) -> np.ndarray:
        """The posterior variance `1 − eᵀe` for each column e, relative to the signal's and without noise."""
        return np.maximum(1.0 - np.einsum("ij,ij->j", explained, explained), 0.0)

    def posterior(self, x: np.ndarray) -> tuple[np.ndarray, Callable[[int], np.ndarray]]:
        """The `variance` at each point, and a function that gives their covariances with any one of them."""
        explained = self.whitened(np.concatenate(self.covariances(x)))

        def covariance_with(point: int) -> np.ndarray:
            prior = KERNELS[self.kernel](squared_distances(x[:, point : point + 1], x), 0)[0][0]
            return np.asarray(prior - explained[:, point] @ explained)

        return self.variance(explained), covariance_with


@dataclass(frozen=True)
class GaussianProcess(Core):
    """`trend(x) + Σ weightᵢ · k(x, observationᵢ)`, the posterior mean."""

    centre: Value  # x = to_lengths @ (features − centre)
    to_lengths: Value
    trend: Value  # the mean function: a row each of linear and of square coefficients in x
    observations: Observations
    weights: tuple[Value, ...]  # a row for the values, then one for the derivatives if any
    signal: float  # the prior's standard deviation
    trend_terms: int = 0  # how many of `trend_basis` were fitted to the labels, which adds to `std`

    @property
    def width(self) -> int:
        return len(self.observations.noise)

    def located(self, features: Value) -> Value:
        """The features in units of the length scales."""
        return ops.matmul(self.to_lengths, features - self.centre)

    def value(self, features: Value) -> Value:
        x = self.located(features)
        total = ops.matmul(self.trend[:1, :], x) + ops.matmul(self.trend[1:, :], x * x)
        for weights, covariance in zip(self.weights, self.observations.covariances(x), strict=True):
            total = total + ops.matmul(weights, covariance)
        return total[0, :]

    def value_and_gradient(self, features: Value) -> tuple[Value, Value]:
        x = self.located(features)
        trend = self.trend[:1, :].T + 2.0 * self.trend[1:, :].T * x
        gradient = trend + self.observations.weighted_gradient(x, self.weights)
        return self.value(features), ops.matmul(self.to_lengths.T, gradient)

    @cached_property
    def _trend_evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """The trend's terms as observed, whitened, and a root of the covariance of their coefficients."""
        seen, along = self.observations, self.observations.directions
        slopes = np.vstack([np.zeros(along.shape[1]), along, 2.0 * seen.slope_centres * along])
        terms = np.hstack([trend_basis(seen.centres), slopes])[: self.trend_terms]
        whitened = seen.whitened(terms.T)
        sizes = np.maximum(np.linalg.norm(whitened, axis=0), TINY)
        return whitened, np.linalg.pinv(np.linalg.qr(whitened / sizes).R.T, rcond=1e-8) / sizes

    def std(self, features: np.ndarray) -> np.ndarray:
        """The posterior standard deviation of the value, without the labels' noise.

        The trend's share is as in Rasmussen and Williams (2006), equation 2.42.
        """
        seen, results = self.observations, [np.empty(0)]
        for block in threads.blocks(features.shape[1], 128):
            x = self.located(features[:, block])
            variance = seen.variance(explained := seen.whitened(np.concatenate(seen.covariances(x))))
            if self.trend_terms:
                whitened, root = self._trend_evidence
                left = trend_basis(x)[: self.trend_terms] - whitened.T @ explained
                variance += np.sum((root @ left) ** 2, axis=0)
            results.append(variance)
        return self.signal * np.sqrt(np.concatenate(results))


def trend_basis(x: np.ndarray) -> np.ndarray:
    """A row of ones, then x, then its squares."""
    return np.vstack([np.ones(x.shape[1]), x, x * x])
