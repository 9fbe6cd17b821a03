"""Levenberg–Marquardt, in rounds of a few steps.

A straight step leaves a narrow valley long before the valley ends. So the factored matrix is used again,
on the residuals where the step lands, to pull it back; and those corrections are mixed as Anderson (1965)
does. Each costs a pass over the batch, which is little beside the matrix.

Each round surveys the residuals, sets the weight decay and the weight of each kind of residual
from them, and steps on batches drawn from them. No choice depends on the clock, so a fit repeats.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from asymcli import threads
from asymcli.core.streams import Stream, generator
from asymcli.fitting.least_squares import weighting
from asymcli.fitting.least_squares.batches import ROUNDING, SelectedResiduals, Selection
from asymcli.fitting.least_squares.jacobian import Curvature
from asymcli.fitting.least_squares.monitor import Monitor, Stop
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.violations import find_violations
from asymcli.fitting.least_squares.weighting import Survey
from asymcli.labels.dataset import Dataset
from asymcli.system import progress

_CORRECTIONS = 12  # with only one, the scorecard's smooth products have eight times the error
_SLIGHT = 0.2  # of the fall that a step promises: no correction is made for less
_NOTHING = 1e-9  # of the objective: a step that promises less is not tried
# Damping pulls a step towards this share of the last one, and not towards zero. With the stiffer last layer
# this nearly halves the error of the bundled `american`, though small fits gain nothing.
_MOMENTUM = 0.8
_FINEST = 1e-8  # the loss below which float32 is given up in any case
_TOO_COARSE = 0.3  # float32 is given up once its slack holds a step back by this share of what the ridge does

_ROUND = 8  # steps
_STEPS_PER_BATCH = 2  # more would fit the batch and not the labels
_SURVEY = 2**16  # residuals at most, unless the batch is larger
_ROWS_PER_WEIGHT = (2.5, 7.0)  # in a batch, at the first step and at the last
_NEARLY_ALL = 2.5  # times a batch: so few residuals are all taken, as a sample's noise costs more steps
_NOISY_ROWS = 2**15  # noise averages out only over many rows, so start with these
_LAST_STEPS = 12  # and end with as many as can be afforded, whose noise stays in the model
_DEAREST = 1e10  # rows × weights², beyond which a stalled batch does not grow
_STALL = 2e-3  # the fall in the residuals' mean log variance that still counts as progress


def _mixed(moves: list[np.ndarray], slopes: list[np.ndarray], corrections: list[np.ndarray]) -> np.ndarray:
    """The affine mix of the corrected moves whose own correction would be the smallest."""
    products = -np.array(corrections) @ np.array(slopes).T
    scales = 1.0 / np.sqrt(np.abs(products.diagonal()) + 1e-300)
    shares = scales * np.linalg.lstsq(scales[:, None] * products * scales, scales, rcond=1e-10)[0]
    return shares / shares.sum() @ (np.array(moves) + np.array(corrections))


@dataclass
class Descent:
    """Where a fit stands, and what its last steps have shown."""

    theta: np.ndarray
    last_move: np.ndarray
    last_fall: float = 0.0  # of the objective
    damping: float = 1e-2
    slack: float = 2e-6  # that a float32 matrix needs, as a share of its diagonal; zero for float64

    def step(self, batch: SelectedResiduals, decay: np.ndarray, stiffness: np.ndarray) -> Curvature | None:
        """Move downhill if any damping allows it. `stiffness` multiplies each parameter's damping."""
        axes, gram, gradient, loss = batch.normal_equations(
            self.theta, "float32" if self.slack else "float64"
        )
        gradient, objective = gradient + decay * self.theta, loss + decay @ self.theta**2
        drift, is_coarse, self.last_fall = _MOMENTUM * self.last_move, False, 0.0
        for _ in range(16):
            damping = self.damping * stiffness
            curvature = Curvature.of(axes, gram, decay + damping, self.slack)
            if curvature is None and self.slack:
                self.slack *= 4.0
                continue
            if curvature is not None:
                move = -curvature.solve(gradient - damping * drift)
                held_back = self.slack * gram.diagonal() @ axes.turn(move) ** 2
                is_coarse = held_back > _TOO_COARSE * curvature.ridge @ move**2
                promised = (damping * (move - drift) - gradient) @ move
                if abs(promised) < _NOTHING * objective:
                    break
                move, reached, passes = self._corrected(
                    batch, curvature, move, decay, damping * drift, objective, promised
                )
                if reached < objective:
                    self.theta, self.last_move, self.last_fall = self.theta + move, move, objective - reached
                    self._adapt(self.last_fall / promised, passes)
                    break
            self.damping, drift = min(2.0 * self.damping, 1e6), 0.5 * drift
        if is_coarse or curvature is None or loss < _FINEST:
            self.slack = 0.0
        return curvature

    def _corrected(
        self,
        batch: SelectedResiduals,
        curvature: Curvature,
        move: np.ndarray,
        decay: np.ndarray,
        push: np.ndarray,
        before: float,
        promised: float,
    ) -> tuple[np.ndarray, float, int]:
        """The best move found, the objective there, and the passes that it took."""
        best, lowest, setbacks = move, np.inf, 0
        moves, slopes, corrections = [], [], []
        for passes in range(1, _CORRECTIONS + 1):  # noqa: B007
            pull, loss = batch.pull(self.theta, self.theta + move)
            objective = loss + decay @ (self.theta + move) ** 2
            if objective < lowest:
                best, lowest = move, objective
            else:
                setbacks += 1
            slopes.append(pull + decay * self.theta + curvature.ridge * move - push)
            corrections.append(-curvature.solve(slopes[-1]))
            to_gain = min(-corrections[-1] @ slopes[-1], lowest - (before - promised))
            if setbacks > 1 or not _SLIGHT * promised < to_gain or not np.isfinite(objective):
                break
            moves.append(move)
            move = _mixed(moves, slopes, corrections)
        return best, lowest, passes

    def _adapt(self, kept_promise: float, passes: int) -> None:
        if kept_promise > 0.6:
            self.damping = max(self.damping / (3.0 if kept_promise > 0.9 and passes <= 3 else 2.0), 1e-20)
        elif kept_promise < 0.25:
            self.damping *= 1.5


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
    """The residuals in a batch: from 2.5 to 7 for each weight, as `progress_made` goes from 0 to 1."""
    first, last = _ROWS_PER_WEIGHT
    rows = problem.size * first * (last / first) ** (progress_made**2)
    return int(max(rows, _NOISY_ROWS if labels.noise.present else 1000))


def _descend(
    state: _State, problem: Problem, labels: Dataset, survey: Survey, count: int, rng: np.random.Generator
) -> Iterator[None]:
    """A round's steps on batches of about `count` residuals, yielding after each."""
    decay = weighting.weight_decay(problem, labels, state.theta, state.determined, survey.variance)
    violations = None
    if state.steps:
        violations = find_violations(problem, labels, state.theta, survey.variance, count // 4, rng)
    for step in range(_ROUND):
        if step % (_STEPS_PER_BATCH if count < len(survey.pool) else _ROUND) == 0:
            drawn = survey.pool.where_errors_are(survey.residuals, count, rng)
            batch = SelectedResiduals(problem, labels, drawn, violations)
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
            rng = generator(Stream.MINIBATCHES, seed, state.steps)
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
            loss = float(weighting.kind_weights(survey.variances, slope_weight) @ survey.variances)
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
