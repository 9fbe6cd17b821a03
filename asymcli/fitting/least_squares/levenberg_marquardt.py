"""Levenberg–Marquardt with geodesic acceleration (Transtrum and Sethna, 2012), in rounds of a few steps.

Each round surveys the residuals, sets the weight decay and the weight of each kind of residual
from them, draws a batch, and steps on that batch. No choice depends on the clock, so a fit repeats.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import lapack

from asymcli import threads
from asymcli.fitting.least_squares import regularisation
from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.monitor import TOLERANCE_MET, Monitor
from asymcli.fitting.least_squares.precision import precision_weights
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.labels.dataset import Dataset
from asymcli.system import progress

_ROUND = 8  # steps
_SURVEY = 2**16  # residuals at most, unless the batch is larger
_ROWS_PER_WEIGHT = (3.5, 12.0)  # in a batch, at the first step and at the last
_NOISY_ROWS = 2**15  # noise averages out only over many rows, so start with these
_PROBE = 0.1  # the share of a step at which its curvature is measured
_STALL = 2e-3  # the fall in the residuals' mean log variance that still counts as progress
_ROUNDING = 1e-9  # of the prices' spread: the normal equations resolve no smaller residual in float64


@dataclass
class _State:
    theta: np.ndarray
    determined: np.ndarray  # see `regularisation.determined_shares`
    step: int = 0
    damping: float = 1e-2
    growth: int = 1  # of the batch, over its schedule
    scores: list[float] = field(default_factory=list)  # one for each round since the batch last grew
    stopped: str = ""

    def is_stalled(self) -> bool:
        recent = max(3, len(self.scores) // 6)
        return len(self.scores) > recent and min(self.scores[:-recent]) - min(self.scores[-recent:]) < _STALL


def _step(batch: SelectedResiduals, state: _State, decay: np.ndarray) -> np.ndarray:
    """Move `state` downhill if any damping allows it, and return the Gram matrix."""
    theta = state.theta
    gram, gradient, loss = batch.normal_equations(theta)
    gradient, objective = gradient + decay * theta, loss + decay @ theta**2
    for _ in range(16):
        damped = gram.copy().T  # LAPACK's order
        damped[np.diag_indices(len(theta))] += decay + state.damping
        factor, failed = lapack.dpotrf(damped, lower=True, overwrite_a=True, clean=False)
        if not failed:
            velocity = -lapack.dpotrs(factor, gradient, lower=True)[0]
            change = batch.projected_change(theta, theta + _PROBE * velocity)
            bend = -lapack.dpotrs(factor, (change / _PROBE - gram @ velocity) / _PROBE, lower=True)[0]
            trial = theta + velocity + bend
            if bend @ bend <= velocity @ velocity and batch.loss(trial) + decay @ trial**2 < objective:
                state.theta, state.damping = trial, max(state.damping / 2.0, 1e-20)
                break
        state.damping = min(state.damping * 2.0, 1e6)
    return gram


def batch_size(problem: Problem, labels: Dataset, progress_made: float) -> int:
    first, last = _ROWS_PER_WEIGHT
    rows = problem.size * first * (last / first) ** (progress_made**2)
    return int(max(rows, _NOISY_ROWS if labels.noise.present else 1500))


def _variances(problem: Problem, pool: Selection, residuals: np.ndarray) -> np.ndarray:
    """The mean square of each kind of residual."""
    return np.bincount(pool.kind, pool.weight * residuals**2, 1 + problem.directions) + (0.1 * _ROUNDING) ** 2


def minimise(
    problem: Problem, labels: Dataset, monitor: Monitor, *, steps: int, slope_weight: float | None, seed: int
) -> str:
    """Fit, leave the best parameters in `monitor`, and say why it stopped."""
    saved = monitor.restore()
    state = _State(**saved) if saved else _State(problem.start(seed), np.zeros(problem.size))
    # More rows than these cannot cure a stall: only noise is averaged away by them.
    useful = 32 * problem.size if labels.noise.absent else max(len(labels), 8 * _NOISY_ROWS)
    useful = min(useful, len(labels) * (1 + problem.directions))

    with progress.task("Fitting", steps) as advance, threads.serial_blas, np.errstate(all="ignore"):
        advance(state.step, "")
        while not state.stopped:
            labels = replace(labels, noise=monitor.noise)
            rng = np.random.default_rng([seed, state.step])
            count = state.growth * batch_size(problem, labels, state.step / steps)
            surveyed = max(count, min(12 * count, _SURVEY))
            pool = Selection.evenly(len(labels), problem.directions, surveyed, rng)
            residuals = SelectedResiduals(problem, labels, pool, reused=False).residuals(state.theta)
            variances = _variances(problem, pool, residuals)
            state.scores.append(float(np.mean(np.log(variances))))
            rmse = float(np.sqrt(variances[0])) * problem.coordinates.price_scale
            monitor.look_for_noise(rmse)
            loss = float(regularisation.kind_weights(variances, slope_weight) @ variances)
            if labels.noise.present and state.step:
                pool = pool.times(precision_weights(problem, labels, state.theta, pool, residuals))
                variances = _variances(problem, pool, residuals)
            weights = regularisation.kind_weights(variances, slope_weight)

            if monitor.observe(state.step, state.theta, loss):
                state.stopped = TOLERANCE_MET
            elif variances[0] < _ROUNDING**2:
                state.stopped = "the error is down to rounding"
            elif state.step >= steps:
                state.stopped = f"it took all of its {steps} steps"
            elif state.is_stalled() and count >= useful:
                state.stopped = "the loss stopped falling"
            else:
                if state.is_stalled():
                    state.growth, state.scores = 4 * state.growth, []
                decay = regularisation.weight_decay(
                    problem, labels, state.theta, state.determined, variances[0]
                )
                batch = SelectedResiduals(
                    problem, labels, pool.times(weights[pool.kind]).where_errors_are(residuals, count, rng)
                )
                for _ in range(min(_ROUND, steps - state.step)):
                    gram = _step(batch, state, decay)
                    state.step += 1
                    advance(1, monitor.status())
                state.determined = regularisation.determined_shares(gram, decay + state.damping)
            monitor.save(vars(state), final=bool(state.stopped))
    return state.stopped
