"""How much each residual and each weight counts, set by the evidence (MacKay, 1992).

The same rules serve exact labels, whose "noise" is the fit's own error: decay then fades as that error does.
"""

import numpy as np
from scipy.linalg import lapack

from asymcli.fitting.residuals import Problem
from asymcli.labels.dataset import Dataset

_QUIETEST = 3e-3  # of the noisiest direction's variance: rare large derivatives make a quiet one look exact


def label_weights(labels: Dataset) -> np.ndarray:
    """Inverse variances where they are known, tempered because each is itself an estimate."""
    if labels.std is None or not labels.std.any():
        return np.ones(len(labels))
    weights = 1.0 / (labels.std**2 + 0.25 * np.mean(labels.std**2))
    return weights / weights.mean()


def kind_weights(variances: np.ndarray, slope_weight: float | None) -> np.ndarray:
    """1 for the values; for each direction the given weight, else that which gives it the values' variance."""
    of_slopes = variances[1:] + _QUIETEST * variances[1:].max(initial=0.0)
    if slope_weight is not None:
        return np.append(1.0, np.full(len(of_slopes), slope_weight))
    return np.append(1.0, LAMBDA * np.clip(variances[0] / of_slopes, 1e-6, 1e4))

LAMBDA = 1.0

def weight_groups(problem: Problem) -> np.ndarray:
    """For each parameter, the group that shares a decay; −1 for those with none.

    Each feature's weights are a group, so that a feature which does not matter is switched off.
    """
    groups: list[np.ndarray] = []
    for inputs, outputs in problem.layers():
        first = max((int(group.max()) + 1 for group in groups), default=0)
        weights = np.full(inputs * outputs, first) if groups else np.tile(np.arange(inputs), outputs)
        groups += [weights, np.full(outputs, weights.max() + 1)]
    groups[-1][:] = -1
    known = np.concatenate(groups)
    return np.concatenate([known, np.full(problem.size - len(known), -1)])


def determined_shares(gram: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """For each parameter, from 0 to 1, how far the labels and not the ridge determine it."""
    ridge = ridge + 1e-15 * np.trace(gram)
    factor, failed = lapack.dpotrf(gram + np.diag(ridge), lower=True, overwrite_a=True)
    if failed:
        return np.zeros(len(ridge))
    inverse, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    return np.clip(1.0 - ridge * np.einsum("ij,ij->j", inverse, inverse), 0.0, 1.0)


def precisions(theta: np.ndarray, determined: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each parameter, the inverse of the prior variance that makes the labels most likely."""
    decayed = groups >= 0
    group = groups[decayed]
    # A weak prior keeps a group that has shrunk to nothing from being held there for ever.
    counts = np.bincount(group, determined[decayed]) + PRIOR
    squares = np.bincount(group, theta[decayed] ** 2) + PRIOR * PRIOR_VAR
    return np.where(decayed, (counts / squares)[groups], 0.0)


PRIOR = 0.1
PRIOR_VAR = 0.01
