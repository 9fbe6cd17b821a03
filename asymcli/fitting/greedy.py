"""A batch of labels that do not repeat one another, by a pivoted Cholesky factorisation."""

from collections.abc import Callable

import numpy as np


def least_known(
    variance: np.ndarray,
    covariance_with: Callable[[int], np.ndarray],
    noise: float,
    count: int,
    weights: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Indices of `count` points, each with the largest weighted deviation once those before are known.

    `variance` is that of a new label, and so includes the `noise`.
    """
    gains = np.empty((min(count, len(variance)), len(variance)))
    priority, chosen = np.broadcast_to(weights, len(variance)) ** 2.0, []
    for step in range(len(gains)):
        best = int(np.argmax(variance * priority))
        chosen.append(best)
        gains[step] = (covariance_with(best) - gains[:step, best] @ gains[:step]) / np.sqrt(variance[best])
        variance = np.maximum(variance - gains[step] ** 2, noise)
        priority[best] = -1.0
    return np.array(chosen, dtype=np.intp)
