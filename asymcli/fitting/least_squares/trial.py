"""A fit of a fraction of a second, to learn about the labels what nobody declared."""

import numpy as np
from scipy.spatial import KDTree

from asymcli.core.noise import Noise
from asymcli.fitting.coordinates import Coordinates, sample_of
from asymcli.fitting.least_squares import levenberg_marquardt
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.monitor import Monitor
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.labels.dataset import Dataset
from asymcli.models.model import Shape
from asymcli.system import progress

_RESIDUALS = 4096  # give its RMSE to about 1%, in a fraction of a second
_FEWEST = 16  # labels to rule out a pattern: its standard error, 1/√n, is then the 0.25 that would be one


def run_trial(shape: Shape, labels: Dataset, *, may_rotate: bool = True) -> tuple[float, Noise]:
    """A small network's RMSE, and whether it leaves nothing but noise."""
    labels = sample_of(labels, max(_RESIDUALS // (1 + len(labels.derivatives)), 1024))
    problem = Problem(
        shape, Coordinates.of(shape, labels, may_rotate=may_rotate), (8, 8), "tanh", False, Backend()
    )
    monitor = Monitor(problem.model, labels)
    with progress.shown_by(progress.silent):
        levenberg_marquardt.minimise(
            problem, labels, monitor, problem.start(0), steps=32, slope_weight=None, seed=0
        )
    errors = monitor.held_out_rmses or [float("inf")]
    # Labels that are known to be noisy need no second opinion.
    pattern = (
        0.0 if labels.noise.present or not monitor.history else _pattern(problem, labels, monitor.best())
    )
    return errors[-1], Noise.in_trial(errors, problem.coordinates.price_scale, pattern)


def _pattern(problem: Problem, labels: Dataset, theta: np.ndarray) -> float:
    """The correlation between the signs of the errors at each label and at the nearest other."""
    if len(labels) < _FEWEST:
        return 1.0
    rows = problem.rows(labels)
    signs, places = np.sign(problem.residuals(theta, rows)), rows.features.T
    asked = np.arange(0, len(labels), 1 + len(labels) // 1024)
    nearest = KDTree(places).query(places[asked], min(2, len(labels)))[1].reshape(len(asked), -1)[:, -1]
    return float(np.mean(signs[asked] * signs[nearest]) - np.mean(signs) ** 2)
