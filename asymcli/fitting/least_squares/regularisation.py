"""How much each residual and each weight counts, set by the evidence (MacKay, 1992).

The same rules serve exact labels, whose "noise" is the fit's own error: decay then fades as that error does.
"""

import numpy as np

from asymcli.fitting.least_squares.residuals import Problem
from asymcli.labels.dataset import Dataset

# Of the noisiest direction's variance, added to each: rare large derivatives make a quiet one look exact.
_QUIETEST = 0.02


def kind_weights(variances: np.ndarray, slope_weight: float | None = None) -> np.ndarray:
    """1 for the values; for each direction the given weight, else one that evens out the variances."""
    of_slopes = variances[1:] + _QUIETEST * variances[1:].max(initial=0.0)
    if slope_weight is not None:
        return np.append(1.0, np.full(len(of_slopes), slope_weight))
    return np.append(1.0, np.clip(variances[0] / of_slopes, 1e-6, 1e4))


def _groups(problem: Problem) -> np.ndarray:
    """For each parameter, the group that shares a decay; −1 for those with none.

    Each feature's weights are a group, so that a feature which does not matter is switched off.
    """
    groups: list[np.ndarray] = []
    for inputs, outputs in problem.layers():
        first = max((int(group.max()) + 1 for group in groups), default=0)
        of_unit = np.append(np.full(inputs, first), first + 1) if groups else np.arange(inputs + 1)
        groups.append(np.tile(of_unit, outputs))
    groups[-1][-1] = -1
    known = np.concatenate(groups)
    return np.concatenate([known, np.full(problem.size - len(known), -1)])


def weight_decay(
    problem: Problem, labels: Dataset, theta: np.ndarray, determined: np.ndarray, variance: float
) -> np.ndarray:
    """For each parameter, the penalty on its square that makes the labels most likely.

    `variance` is the mean square of the value residuals, whose weights sum to one.
    """
    groups = _groups(problem)
    decayed = groups >= 0
    # A weak prior keeps a group that has shrunk to nothing from being held there for ever.
    counts = np.bincount(groups[decayed], determined[decayed]) + 0.1
    squares = np.bincount(groups[decayed], theta[decayed] ** 2) + 0.001
    free = max(1.0 - determined.sum() / (len(labels) * (1 + problem.directions)), 0.1)
    # The rule counts the parameters of the linearised network, but a unit can also turn towards
    # whichever direction fits the noise. Unless that is charged for, decay and weights run away together.
    in_use = np.sqrt(squares[: len(problem.coordinates.matrix)])
    search = min(in_use.sum() ** 2 / (in_use @ in_use), 4.0) if labels.noise.present else 1.0
    return np.where(decayed, (counts / squares)[groups], 0.0) * (search * variance / (free * len(labels)))
