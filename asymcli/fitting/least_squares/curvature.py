"""`JᵀJ` plus a ridge, factored once and then used many times."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, solve_triangular

from asymcli.fitting.least_squares.jacobian import Axes


@dataclass(frozen=True)
class Curvature:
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
