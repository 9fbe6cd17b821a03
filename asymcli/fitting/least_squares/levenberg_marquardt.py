"""Levenberg–Marquardt, in rounds of a few steps.

Each round surveys the residuals, sets the weight decay and the weight of each kind of residual
from them, and steps on batches drawn from them. No choice depends on the clock, so a fit repeats.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from asymcli import threads
from asymcli.fitting.least_squares import regularisation
from asymcli.fitting.least_squares.batches import ROUNDING, SelectedResiduals, Selection
from asymcli.fitting.least_squares.breaches import find_breaches
from asymcli.fitting.least_squares.monitor import Monitor, Stop
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.step import Descent
from asymcli.fitting.least_squares.survey import Survey
from asymcli.labels.dataset import Dataset
from asymcli.system import progress

_ROUND = 8  # steps
_STEPS_PER_BATCH = 2  # more would fit the batch and not the labels
_SURVEY = 2**16  # residuals at most, unless the batch is larger
_ROWS_PER_WEIGHT = (2.5, 7.0)  # in a batch, at the first step and at the last
_NEARLY_ALL = 2.5  # times a batch: so few residuals are all taken, as a sample's noise costs more steps
_NOISY_ROWS = 2**15  # noise averages out only over many rows, so start with these
_LAST_STEPS = 12  # and end with as many as can be afforded, whose noise stays in the model
_DEAREST = 1e10  # rows × weights², beyond which a stalled batch does not grow
_STALL = 2e-3  # the fall in the residuals' mean log variance that still counts as progress


@dataclass(kw_only=True)
class _State(Descent):
    determined: np.ndarray  # see `Curvature.determined_shares`
    steps: int = 0
    growth: int = 1  # of the batch, over its schedule
    scores: list[float] = field(default_factory=list)  # one for each round since the batch last grew
    stopped: Stop | None = None

    def is_stalled(self) -> bool:
        recent = max(3, len(self.scores) // 6)
        return len(self.scores) > recent and min(self.scores[:-recent]) - min(self.scores[-recent:]) < _STALL


def batch_size(problem: Problem, labels: Dataset, progress_made: float) -> int:
    first, last = _ROWS_PER_WEIGHT
    rows = problem.size * first * (last / first) ** (progress_made**2)
    return int(max(rows, _NOISY_ROWS if labels.noise.present else 1000))


def _descend(
    state: _State, problem: Problem, labels: Dataset, survey: Survey, count: int, rng: np.random.Generator
) -> Iterator[None]:
    """A round's steps on batches of about `count` residuals, yielding after each."""
    decay = regularisation.weight_decay(problem, labels, state.theta, state.determined, survey.variance)
    breaches = None
    if state.steps:
        breaches = find_breaches(problem, labels, state.theta, survey.variance, count // 4, rng)
    for step in range(_ROUND):
        if step % (_STEPS_PER_BATCH if count < len(survey.pool) else _ROUND) == 0:
            drawn = survey.pool.where_errors_are(survey.residuals, count, rng)
            batch = SelectedResiduals(problem, labels, drawn, breaches)
        curvature = state.step(batch, decay, problem.stiffness())
        state.steps += 1
        yield
        if step >= 2 and state.last_fall < survey.variance / len(labels):
            break  # the labels' likelihood no longer tells the steps apart
    if curvature:
        state.determined = curvature.determined_shares()


def minimise(
    problem: Problem,
    labels: Dataset,
    monitor: Monitor,
    start: np.ndarray,
    *,
    steps: int,
    slope_weight: float | None,
    seed: int,
) -> Stop:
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
            if useful <= _NEARLY_ALL * count:
                count = max(count, useful)
            affordable = int(_DEAREST / problem.size**2)
            if labels.noise.present and 0 < state.steps >= steps - _LAST_STEPS:
                count = max(count, min(useful, affordable))
            pool = Selection.evenly(
                len(labels), problem.directions, max(count, min(12 * count, _SURVEY)), rng
            )
            survey = Survey.of(problem, labels, state.theta, pool, slope_weight, is_fitted=state.steps > 0)
            state.scores.append(float(np.mean(np.log(survey.variances))))
            monitor.look_for_noise(float(np.sqrt(survey.variances[0])) * problem.coordinates.price_scale)
            loss = float(regularisation.kind_weights(survey.variances, slope_weight) @ survey.variances)
            state.damping = min(state.damping, loss)  # more would hold back a good start

            state.stopped = monitor.observe(state.steps, state.theta, loss, is_last=state.steps >= steps)
            is_largest = count >= useful or (count > affordable and labels.noise.present)
            if survey.variance < ROUNDING**2:
                state.stopped = state.stopped or Stop.ROUNDING
            elif state.is_stalled() and is_largest:
                state.stopped = state.stopped or Stop.FLAT
            if not state.stopped:
                if state.is_stalled() and count <= affordable:
                    state.growth, state.scores = 4 * state.growth, []
                for _ in _descend(state, problem, labels, survey, count, rng):
                    advance(1, monitor.status())
                    if state.steps >= steps or monitor.is_late():
                        break
            monitor.save(vars(state))
    monitor.determined = float(state.determined.sum())
    return Stop(state.stopped)
