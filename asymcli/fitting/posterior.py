"""A GP on a small sample, as arrays: its predictions, its leave-one-out errors, and where to label next.

With K = L Lᵀ the labels' covariance and k a point's covariances with them, e = L⁻¹k is what they explain. The
mean there is eᵀ L⁻¹y, and the variance 1 − eᵀe, in units of the signal's.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from asymcli.fitting.likelihood import Hyperparameters, most_likely
from asymcli.models.cores.gaussian_process import KERNELS, Observations, squared_distances


@np.errstate(all="ignore")  # a wild network's vast variances may overflow, and then count as known
def least_known(
    variance: np.ndarray,
    covariance_with: Callable[[int], np.ndarray],
    noise: float,
    count: int,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Indices of `count` points, each with the largest weighted deviation once those before are known.

    This is a pivoted Cholesky factorisation. `variance` is that of a new label, and so includes the `noise`.
    """
    gains = np.empty((min(count, len(variance)), len(variance)))
    priority, chosen = np.broadcast_to(weights, len(variance)) ** 2.0, []
    for step in range(len(gains)):
        best = int(np.argmax(variance * priority))
        chosen.append(best)
        gains[step] = (covariance_with(best) - gains[:step, best] @ gains[:step]) / np.sqrt(variance[best])
        variance = np.fmax(variance - gains[step] ** 2, noise)
        priority[best] = -1.0
    return np.array(chosen, dtype=np.intp)


class Posterior:
    """`x` has a row for each input, spanning about [−1, 1], and a column for each label.

    Every standard deviation is that of a new label, and so includes the labels' noise.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, found: Hyperparameters | None = None) -> None:
        self._mean = float(y.mean())
        self.found = found or most_likely(x, y - self._mean)
        self._noise = self.found.noise
        while True:
            self._seen = Observations.of_values(self.found.kernel, x / self.found.lengths, self._noise)
            try:
                self._whitened = self._seen.whitened((y - self._mean)[:, None])[:, 0]
                break
            except np.linalg.LinAlgError:  # rounding left the covariance indefinite
                self._noise *= 10.0
        self._signal = float(np.sqrt(self._whitened @ self._whitened / max(len(y) - 1, 1)))

    @property
    def noise(self) -> float:
        """The standard deviation that no number of labels would remove."""
        return self._signal * float(np.sqrt(self._noise))

    def leave_one_out(self) -> tuple[np.ndarray, np.ndarray]:
        """Each label less its prediction from the others, and that prediction's standard deviation."""
        precision = self._seen.precisions()
        weights = solve_triangular(self._seen.factor, self._whitened, "T", lower=True, check_finite=False)
        return weights / precision, self._signal / np.sqrt(precision)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each point: the mean, the standard deviation, and the nearest label in length scales."""
        distances = squared_distances(x / self.found.lengths, self._seen.centres)
        explained = self._seen.whitened(KERNELS[self.found.kernel](distances, 0)[0].T)
        std = self._signal * np.sqrt(self._seen.variance(explained) + self._noise)
        return self._mean + self._whitened @ explained, std, distances.argmin(axis=1)

    def explained_by(self, shapes: np.ndarray) -> np.ndarray:
        """For each row of values at the labels, how much of yᵀK⁻¹y a multiple of it would remove."""
        whitened = self._seen.whitened(shapes.T.astype(float))
        return np.asarray((self._whitened @ whitened) ** 2 / np.einsum("ij,ij->j", whitened, whitened))

    def most_uncertain(self, x: np.ndarray, count: int, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """Indices of `count` points, each with the largest weighted deviation once those before are known."""
        variance, covariance_with = self._seen.posterior(x / self.found.lengths)
        return least_known(variance + self._noise, covariance_with, self._noise, count, weights)
