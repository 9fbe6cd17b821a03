"""Least squares in the unit cube, from several starts at once.

It is Levenberg–Marquardt with an active set. All the starts share each call of the surrogate, and on a small
chain SciPy's solvers would cost more in overhead than those calls do.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Residuals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From places [start, parameter] to residuals [start, quote] and their slopes [start, parameter, quote]."""

_STEPS = 200
_LONGEST_STEP = 0.3
_SETTLED = 1e-7  # the share of the cost that another step could gain
_SAME_PLACE = 0.05
_NEGLIGIBLE = 1e-18  # a mean square


class Solution(NamedTuple):
    place: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray
    converged: bool


def least_squares(residuals: Residuals, starts: np.ndarray, damping: float = 1e-2) -> Solution:
    place, identity = starts.copy(), np.eye(starts.shape[1])
    values, slopes = residuals(place)
    cost, dampings = np.nan_to_num((values * values).sum(axis=1), nan=np.inf), np.full(len(place), damping)
    live = np.arange(len(place))
    for _ in range(_STEPS):
        here, jacobian = place[live], slopes[live]
        descent = -(jacobian @ values[live, :, None])[..., 0]
        free = np.where(descent > 0.0, here < 1.0, here > 0.0)
        curvature = (jacobian @ jacobian.mT) * (free[:, None] & free[..., None])
        ridge = dampings[live] * curvature.trace(axis1=1, axis2=2) / len(identity) + 1e-30
        step = np.linalg.solve(curvature + ridge[:, None, None] * identity, (descent * free)[..., None])[
            ..., 0
        ]
        hoped = (step * descent).sum(axis=1)
        going = hoped > _SETTLED * cost[live] + _NEGLIGIBLE * values.shape[1]
        if len(place) > 1:  # one that has come to where the best is would only follow it
            best = cost.argmin()
            going &= (live == best) | (np.abs(here - place[best]).max(axis=1) > _SAME_PLACE)
        live, here, step, hoped = live[going], here[going], step[going], hoped[going]
        if not len(live):
            break
        shortening = np.minimum(_LONGEST_STEP / np.abs(step).max(axis=1), 1.0)
        trial = np.minimum(np.maximum(here + step * shortening[:, None], 0.0), 1.0)
        new_values, new_slopes = residuals(trial)
        new_cost = (new_values * new_values).sum(axis=1)
        gain = (cost[live] - new_cost) / (hoped * shortening)
        better = gain > 0.0
        dampings[live] = np.maximum(
            dampings[live] * np.where(gain > 0.5, 0.1, np.where(better, 1.0, 10.0)), 1e-12
        )
        moved = live[better]
        place[moved], cost[moved] = trial[better], new_cost[better]
        values[moved], slopes[moved] = new_values[better], new_slopes[better]
    best = cost.argmin()
    return Solution(place[best], values[best], slopes[best], best not in live)
