"""Levenberg–Marquardt, in rounds of a few steps.

Each round surveys the residuals, sets the weight decay and the weight of each kind of residual
from them, and steps on batches drawn from them. No choice depends on the clock, so a fit repeats.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from asymcli import threads
from asymcli.fitting.least_squares import regularisation
from asymcli.fitting.least_squares.batches import ROUNDING, SelectedResiduals, Selection
from asymcli.fitting.least_squares.breaches import find_breaches
from asymcli.fitting.least_squares.in_vol import vega_weights
from asymcli.fitting.least_squares.monitor import BUDGET_SPENT, TOLERANCE_MET, Monitor
from asymcli.fitting.least_squares.precision import precision_weights
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.step import Descent
from asymcli.labels.dataset import Dataset
from asymcli.system import progress

_ROUND = 8  # steps
_STEPS_PER_BATCH = 2  # more would fit the batch and not the labels
_SURVEY = 2**16  # residuals at most, unless the batch is larger
_ROWS_PER_WEIGHT = (2.5, 7.0)  # in a batch, at the first step and at the last
_NOISY_ROWS = 2**15  # noise averages out only over many rows, so start with these
_LEAST_OF_SLOPES = 0.03  # of the weight that evens out the variances
_DEAREST = 1e10  # rows × weights², beyond which a stalled batch does not grow
_STALL = 2e-3  # the fall in the residuals' mean log variance that still counts as progress


@dataclass(kw_only=True)
class _State(Descent):
    determined: np.ndarray  # see `Curvature.determined_shares`
    steps: int = 0
    growth: int = 1  # of the batch, over its schedule
    scores: list[float] = field(default_factory=list)  # one for each round since the batch last grew
    stopped: str = ""

    def is_stalled(self) -> bool:
        recent = max(3, len(self.scores) // 6)
        return len(self.scores) > recent and min(self.scores[:-recent]) - min(self.scores[-recent:]) < _STALL


def batch_size(problem: Problem, labels: Dataset, progress_made: float) -> int:
    first, last = _ROWS_PER_WEIGHT
    rows = problem.size * first * (last / first) ** (progress_made**2)
    return int(max(rows, _NOISY_ROWS if labels.noise.present else 1000))


def minimise(
    problem: Problem,
    labels: Dataset,
    monitor: Monitor,
    start: np.ndarray,
    *,
    steps: int,
    slope_weight: float | None,
    seed: int,
) -> str:
    """Fit, leave the best parameters in `monitor`, and say why it stopped."""
    saved = monitor.restore()
    state = (
        _State(**saved) if saved else _State(start, np.zeros(problem.size), determined=np.zeros(problem.size))
    )
    # More rows than these cannot cure a stall: only noise is averaged away by them.
    useful = 32 * problem.size if labels.noise.absent else max(len(labels), 8 * _NOISY_ROWS)
    useful = min(useful, len(labels) * (1 + problem.directions))

    with progress.task("Fitting", steps) as advance, threads.serial_blas, np.errstate(all="ignore"):
        advance(state.steps, "")
        while not state.stopped:
            labels = replace(labels, noise=monitor.noise)
            rng = np.random.default_rng([seed, state.steps])
            count = state.growth * batch_size(problem, labels, state.steps / steps)
            if labels.noise.present and 0 < state.steps >= steps - _ROUND:
                # The noise of the last batch stays in the model.
                count = max(count, min(useful, int(_DEAREST / problem.size**2)))
            is_dear = count * problem.size**2 > _DEAREST
            surveyed = max(count, min(12 * count, _SURVEY))
            pool = Selection.evenly(len(labels), problem.directions, surveyed, rng)
            residuals = SelectedResiduals(problem, labels, pool, reused=False).residuals(state.theta)
            if problem.is_in_vol:
                pool = pool.times(vega_weights(problem, labels, state.theta, pool))
            variances = pool.variances(residuals)
            state.scores.append(float(np.mean(np.log(variances))))
            rmse = float(np.sqrt(variances[0])) * problem.coordinates.price_scale
            monitor.look_for_noise(rmse)
            loss = float(regularisation.kind_weights(variances, slope_weight) @ variances)
            state.damping = min(state.damping, loss)  # more would hold back a good start
            if labels.noise.present and state.steps:
                pool = pool.times(precision_weights(problem, labels, state.theta, pool, residuals))
                variances = pool.variances(residuals)
            weights = regularisation.kind_weights(variances, slope_weight)
            if slope_weight is None and not labels.noise.present:
                # Where values alone pin the weights down, rougher slopes only draw the fit away from them.
                weights[1:] *= np.clip(problem.size / len(labels), _LEAST_OF_SLOPES, 1.0)

            if monitor.observe(state.steps, state.theta, loss):
                state.stopped = TOLERANCE_MET
            elif monitor.is_late():
                state.stopped = BUDGET_SPENT
            elif variances[0] < ROUNDING**2:
                state.stopped = "the error is down to rounding"
            elif state.steps >= steps:
                state.stopped = f"it took all of its {steps} steps"
            elif state.is_stalled() and (count >= useful or (is_dear and labels.noise.present)):
                state.stopped = "the loss stopped falling"
            else:
                if state.is_stalled() and not is_dear:
                    state.growth, state.scores = 4 * state.growth, []
                decay = regularisation.weight_decay(
                    problem, labels, state.theta, state.determined, variances[0]
                )
                pool = pool.times(weights[pool.kind])
                breaches = (
                    find_breaches(problem, labels, state.theta, variances[0], count // 4, rng)
                    if state.steps
                    else None
                )
                for step in range(min(_ROUND, steps - state.steps)):
                    if step % (_STEPS_PER_BATCH if count < len(pool) else _ROUND) == 0:
                        batch = SelectedResiduals(
                            problem, labels, pool.where_errors_are(residuals, count, rng), breaches
                        )
                    curvature = state.step(batch, decay, problem.stiffness())
                    state.steps += 1
                    advance(1, monitor.status())
                    if monitor.is_late():
                        break
                    if step >= 2 and state.last_fall < variances[0] / len(labels):
                        break  # the labels' likelihood no longer tells the steps apart
                if curvature:
                    state.determined = curvature.determined_shares()
            monitor.save(vars(state), final=bool(state.stopped))
    return state.stopped
