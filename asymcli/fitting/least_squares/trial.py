"""A fit of a fraction of a second, to learn about the labels what nobody declared."""

from asymcli.core.noise import Noise, has_pattern
from asymcli.fitting.coordinates import Coordinates, sample_of
from asymcli.fitting.least_squares import levenberg_marquardt
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.monitor import Monitor
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.labels.dataset import Dataset
from asymcli.models.model import Shape
from asymcli.system import progress

_RESIDUALS = 4096  # give its RMSE to about 1%, in a fraction of a second
STEPS, HIDDEN = 32, (8, 8)  # about a hundred weights, which so few steps all but settle


def run_trial(shape: Shape, labels: Dataset, *, may_rotate: bool = True) -> tuple[float, Noise]:
    """A small network's RMSE by cross-validation, and whether it leaves nothing but noise."""
    labels = sample_of(labels, max(_RESIDUALS // (1 + len(labels.derivatives)), 1024))
    coordinates = Coordinates.of(shape, labels, may_rotate=may_rotate)
    problem = Problem(shape, coordinates, HIDDEN, "tanh", False, Backend())
    monitor = Monitor(problem.model, labels)
    with progress.shown_by(progress.silent):
        levenberg_marquardt.minimise(
            problem, labels, monitor, problem.start(0), steps=STEPS, slope_weight=None, seed=0
        )
    if not (errors := monitor.held_out_rmses):
        return float("inf"), Noise()
    rows = problem.rows(labels)
    is_patterned = not labels.noise.present and has_pattern(
        rows.features.T, problem.residuals(monitor.best(), rows)
    )
    noise = Noise.in_trial(errors, coordinates.price_scale, is_patterned=is_patterned)
    return errors[-1] * monitor.left_out_factor(labels), noise
