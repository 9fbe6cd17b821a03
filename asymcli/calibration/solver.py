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
_SETTLED = 1e-5  # the share of the cost that another step could gain
_SAME_PLACE = 0.05
_CATCHING_UP = 30  # a start that would need more steps to reach the best one's cost is given up
_NEGLIGIBLE = 1e-18  # a mean square


class Solution(NamedTuple):
    place: np.ndarray
    residuals: np.ndarray
    slopes: np.ndarray
    converged: bool


def least_squares(residuals: Residuals, starts: np.ndarray, damping: float = 1e-2) -> Solution:
    place, dampings, live = starts.copy(), np.full(len(starts), damping), np.arange(len(starts))
    values, slopes = residuals(place)
    cost = _cost(values)
    for _ in range(_STEPS):
        trial, hoped = _step(place[live], values[live], slopes[live], dampings[live])
        best = cost.argmin()
        # One that has come to where the best is would only follow it.
        is_rival = np.abs(place[live] - place[best]).max(axis=1) > _SAME_PLACE
        going = hoped > _SETTLED * cost[live] + _NEGLIGIBLE * values.shape[1]
        going &= (live == best) | (is_rival & (cost[live] < cost[best] + _CATCHING_UP * hoped))
        live, trial, hoped = live[going], trial[going], hoped[going]
        if not len(live):
            break
        new_values, new_slopes = residuals(trial)
        # A long step climbs the side of a curved valley, and a short one then comes down further along it.
        if (up := (_cost(new_values) > cost[live]) & np.isfinite(new_slopes).all(axis=(1, 2))).any():
            trial[up], _ = _step(trial[up], new_values[up], new_slopes[up], 100 * dampings[live[up]])
            new_values[up], new_slopes[up] = residuals(trial[up])
        new_cost = _cost(new_values)
        better, as_hoped = new_cost < cost[live], new_cost < cost[live] - 0.5 * hoped
        dampings[live] = np.maximum(dampings[live] * np.select([as_hoped, better], [0.1, 1.0], 10.0), 1e-12)
        moved = live[better]
        place[moved], cost[moved] = trial[better], new_cost[better]
        values[moved], slopes[moved] = new_values[better], new_slopes[better]
    best = cost.argmin()
    return Solution(place[best], values[best], slopes[best], best not in live)


def _cost(values: np.ndarray) -> np.ndarray:
    return np.fmin((values * values).sum(axis=1), np.inf)


def _step(
    here: np.ndarray, values: np.ndarray, slopes: np.ndarray, dampings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each start's next place, and about how much less it should cost."""
    identity, descent = np.eye(here.shape[1]), -(slopes @ values[..., None])[..., 0]
    free = np.where(descent > 0.0, here < 1.0, here > 0.0)
    curvature = (slopes @ slopes.mT) * (free[:, None] & free[..., None])
    ridge = dampings * curvature.trace(axis1=1, axis2=2) / len(identity) + 1e-30
    step = np.linalg.solve(curvature + ridge[:, None, None] * identity, (descent * free)[..., None])[..., 0]
    step *= _LONGEST_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _LONGEST_STEP)
    return (here + step).clip(0.0, 1.0), (step * descent).sum(axis=1)
