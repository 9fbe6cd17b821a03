"""A fit of a fraction of a second, to learn about the labels what nobody declared."""

from dataclasses import dataclass

from asymcli import progress
from asymcli.fitting import levenberg_marquardt
from asymcli.fitting.backend import Backend
from asymcli.fitting.coordinates import Coordinates, sample_of
from asymcli.fitting.monitor import Monitor
from asymcli.fitting.residuals import Problem
from asymcli.labels.dataset import Dataset
from asymcli.models.model import Shape

_RESIDUALS = 4096
_NOISE_BOUND = 0.95  # exact labels' error falls by far more than 5% in the second half of a trial


@dataclass(frozen=True)
class Trial:
    rmse: float
    is_noise_bound: bool  # a small network already leaves nothing but noise


def run_trial(shape: Shape, labels: Dataset) -> Trial:
    labels = sample_of(labels, max(_RESIDUALS // (1 + len(labels.derivatives)), 1024))
    problem = Problem(shape, Coordinates.of(shape, labels, may_rotate=True), (8, 8), "tanh", False, Backend())
    monitor = Monitor(problem, labels, None, None)
    with progress.shown_by(progress.silent):
        levenberg_marquardt.minimise(problem, labels, monitor, steps=32, slope_weight=None, seed=0)
    errors = [entry["validation_rmse"] for entry in monitor.history] or [float("inf")]
    return Trial(
        errors[-1],
        errors[-1] > max(_NOISE_BOUND * errors[len(errors) // 2], 1e-6 * problem.coordinates.price_scale),
    )
