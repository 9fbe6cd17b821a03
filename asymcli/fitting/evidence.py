"""Weight decay set by the evidence (MacKay, 1992), so that noisy or few labels are not overfitted."""

import numpy as np
from scipy.linalg import lapack

from asymcli.fitting.residuals import Problem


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


def updated_decay(
    gram: np.ndarray, decay: np.ndarray, theta: np.ndarray, groups: np.ndarray, noise: float
) -> tuple[np.ndarray, float]:
    """The next decay for each parameter, and the number of parameters that the labels determine.

    `noise` is a residual's variance in the units of the loss whose curvature is `gram`.
    """
    ridge = decay + 1e-15 * np.trace(gram)
    factor, failed = lapack.dpotrf(gram + np.diag(ridge), lower=True, overwrite_a=True)
    if failed:
        return decay, float(len(theta))
    inverse, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
    determined = np.clip(1.0 - ridge * np.einsum("ij,ij->j", inverse, inverse), 0.0, 1.0)
    decayed = groups >= 0
    group = groups[decayed]
    # A weak prior keeps a group that has shrunk to nothing from being held there for ever.
    per_group = (np.bincount(group, determined[decayed]) + PRIOR) / (np.bincount(group, theta[decayed] ** 2) + PRIOR * PRIOR_VAR)
    updated = np.zeros_like(decay)
    updated[decayed] = noise * per_group[group]
    return updated, float(determined.sum())


PRIOR = 0.1
PRIOR_VAR = 0.01
