"""A network's Jacobian as outer products, and `JᵀJ` plus a ridge, factored on axes that suit float32.

Plain `JᵀJ` spans twelve orders of magnitude, of which float32 holds seven. Most of that range comes from
the likeness of one layer's units to each other. On the principal axes of each layer's two factors it
moves to the diagonal, where it costs a Cholesky factor no accuracy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, solve_triangular

from asymcli.fitting.least_squares.backend import Backend
from asymcli.maths import ops
from asymcli.maths.dual import Value


@dataclass(frozen=True)
class Axes:
    """An orthogonal change of parameters: a layer's matrix W becomes `left @ W @ right.T`."""

    layers: list[tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, jacobians: Sequence["Jacobian"], backend: Backend) -> "Axes":
        def principal(factors: Sequence[Value]) -> np.ndarray:
            moments = backend.get(sum(factor @ factor.T for factor in factors))
            return np.linalg.eigh(np.nan_to_num(moments))[1].T

        layers = []
        for blocks in zip(*(jacobian.layers for jacobian in jacobians), strict=True):
            lefts, rights = zip(*(pair for pairs in blocks for pair in pairs), strict=True)
            layers.append((principal(lefts), principal(rights)))
        return cls(layers)

    def spans(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        start = 0
        for left, right in self.layers:
            yield slice(start, start := start + len(left) * len(right)), left, right

    def inverse(self) -> "Axes":
        return Axes([(left.T, right.T) for left, right in self.layers])

    def turn(self, vector: np.ndarray) -> np.ndarray:
        turned = vector.copy()
        for span, left, right in self.spans():
            turned[span] = (left @ vector[span].reshape(len(left), -1) @ right.T).ravel()
        return turned

    def add_ridge(self, matrix: np.ndarray, ridge: np.ndarray) -> None:
        """Add `diag(ridge)`, turned. The ridge must be the same for every unit of a layer."""
        for span, _, right in self.spans():
            block = (right * ridge[span][: len(right)]) @ right.T
            for start in range(span.start, span.stop, len(right)):
                matrix[start : start + len(right), start : start + len(right)] += block
        rest = np.arange(span.stop, len(ridge))
        matrix[rest, rest] += ridge[rest]


@dataclass(frozen=True)
class Jacobian:
    """For each layer, pairs (left, right) whose outer products sum to its part. A column is a residual."""

    layers: list[list[tuple[Value, Value]]]
    of_form: list[Value]

    def __add__(self, other: "Jacobian") -> "Jacobian":
        layers = [ours + theirs for ours, theirs in zip(self.layers, other.layers, strict=True)]
        return Jacobian(
            layers, [ours + theirs for ours, theirs in zip(self.of_form, other.of_form, strict=True)]
        )

    def dense(self, turns: list[tuple[Value, Value]], precision: str) -> Value:
        """A row for each parameter on the axes of `turns`."""
        like = self.layers[0][0][0]
        xp = ops.namespace(like)
        size, dtype = sum(len(left) * len(right) for left, right in turns), getattr(xp, precision)
        matrix, start = (
            xp.empty((size + len(self.of_form), like.shape[1]), dtype=dtype, device=like.device),
            0,
        )
        for pairs, (of_left, of_right) in zip(self.layers, turns, strict=True):
            (left, right), *others = (
                (xp.astype(of_left @ left, dtype)[:, None], xp.astype(of_right @ right, dtype))
                for left, right in pairs
            )
            part = matrix[start : (start := start + len(left) * len(right))].reshape(len(left), *right.shape)
            xp.multiply(left, right, out=part)
            for left, right in others:
                part += left * right
        for place, row in enumerate(self.of_form, start):
            matrix[place] = row
        return matrix

    def times(self, vector: Value) -> Value:
        """`Jᵀ vector`, with no dense matrix."""
        xp = ops.namespace(vector)
        parts = [sum((left * vector) @ right.T for left, right in pairs) for pairs in self.layers]
        parts += [row @ vector for row in self.of_form]
        return xp.concat([xp.reshape(part, (-1,)) for part in parts])


@dataclass(frozen=True)
class Curvature:
    """The Gauss–Newton matrix `JᵀJ + diag(ridge)`, factored once and then used many times."""

    axes: Axes
    ridge: np.ndarray
    factor: np.ndarray  # Cholesky's, on those axes; only its lower triangle counts

    @classmethod
    def of(cls, axes: Axes, gram: np.ndarray, ridge: np.ndarray, slack: float) -> "Curvature | None":
        """None if rounding has left the matrix indefinite, though its diagonal grew by the share `slack`."""
        matrix = gram.copy().T  # LAPACK's order
        matrix[np.diag_indices(len(matrix))] *= 1.0 + slack
        axes.add_ridge(matrix, ridge)
        factor, failed = get_lapack_funcs("potrf", [matrix])(
            matrix, lower=True, overwrite_a=True, clean=False
        )
        return None if failed else cls(axes, ridge, factor)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        substitute = get_blas_funcs("trsv", [self.factor])
        half = substitute(self.factor, self.axes.turn(vector), lower=True)
        return self.axes.inverse().turn(substitute(self.factor, half, lower=True, trans=1).astype(float))

    def whitened(self, dense: np.ndarray) -> np.ndarray:
        """For a Jacobian on these axes, columns whose inner products are the residuals' covariances."""
        return solve_triangular(self.factor, dense, lower=True, check_finite=False)

    def determined_shares(self) -> np.ndarray:
        """For each parameter, from 0 to 1, how far the labels and not the ridge determine it.

        A layer's units get their mean, which their axes do not change.
        """
        inverse = get_lapack_funcs("trtri", [self.factor])(np.tril(self.factor), lower=True)[0].T
        variances = np.einsum("ij,ij->i", inverse, inverse)
        for span, left, right in self.axes.spans():
            rows = right.T @ inverse[span, span.start :].reshape(len(left), len(right), -1)
            variances[span] = np.tile(np.einsum("uij,uij->i", rows, rows) / len(left), len(left))
        return np.clip(1.0 - self.ridge * variances, 0.0, 1.0)
