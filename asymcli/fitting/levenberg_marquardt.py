"""Levenberg–Marquardt with geodesic acceleration (Transtrum and Sethna, 2012), in rounds of a few steps.

Each round surveys the residuals, sets the weight decay and the weight of each kind of residual
from them, draws a batch, and steps on that batch. No choice depends on the clock, so a fit repeats.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import lapack

from asymcli import progress, threads
from asymcli.fitting.batches import Batch, Selection
from asymcli.fitting.evidence import updated_decay, weight_groups
from asymcli.fitting.monitor import Monitor
from asymcli.fitting.residuals import Problem
from asymcli.labels.dataset import Dataset

ROUND = 8
_SURVEY = 2**16
_PROBE = 0.1  # the share of a step at which its curvature is measured
_ROUNDING = 1e-9  # of the prices' spread: the normal equations resolve no smaller residual in float64
ROWS0, ROWS1 = 3.0, 10.0
LAMBDA_POWER = 1.0
LAMBDA_MULT = 1.0
DECAY = 1.0
DOWN, UP = 2.5, 3.0


@dataclass
class _State:
    theta: np.ndarray
    decay: np.ndarray
    step: int = 0
    damping: float = 1e-2
    determined: float = 0.0  # the effective number of parameters
    growth: float = 1.0  # of the batch, over its schedule
    scores: list[float] = field(default_factory=list)
    stopped: str = ""


def _step(batch: Batch, state: _State) -> np.ndarray:
    """Move `state` downhill if any damping allows it, and return the Gram matrix."""
    theta, decay = state.theta, state.decay
    gram, gradient, loss = batch.normal_equations(theta)
    gradient, objective = gradient + decay * theta, loss + decay @ theta**2
    for _ in range(12):
        damped = gram.copy().T
        damped[np.diag_indices(len(theta))] += decay + state.damping
        factor, failed = lapack.dpotrf(damped, lower=True, overwrite_a=True, clean=False)
        if not failed:
            velocity = -lapack.dpotrs(factor, gradient, lower=True)[0]
            change = batch.projected_change(theta, theta + _PROBE * velocity)
            bend = -lapack.dpotrs(factor, (change / _PROBE - gram @ velocity) / _PROBE, lower=True)[0]
            trial = theta + velocity + bend
            if bend @ bend <= BEND * velocity @ velocity and batch.loss(trial) + decay @ trial**2 < objective:
                state.theta, state.damping = trial, max(state.damping / DOWN, 1e-20)
                break
        state.damping = min(state.damping * UP, 1e6)
    return gram

BEND = 0.5

def minimise(
    problem: Problem, labels: Dataset, monitor: Monitor, *, steps: int, slope_weight: float | None, seed: int
) -> str:
    """Fit, leave the best parameters in `monitor`, and say why it stopped."""
    saved = monitor.restore()
    groups = weight_groups(problem)
    state = _State(**saved[0], **saved[1]) if saved else _State(problem.start(seed), np.zeros(problem.size))
    total = len(labels) * (1 + problem.directions)
    label_weight = np.ones(len(labels))
    if labels.std is not None and labels.std.any():
        label_weight = 1.0 / (labels.std**2 + 0.25 * np.mean(labels.std**2))
        label_weight /= label_weight.mean()
    gram = None

    with progress.task("Fitting", steps) as advance, threads.serial_blas, np.errstate(all="ignore"):
        advance(state.step, "")
        while not state.stopped:
            rng = np.random.default_rng([seed, state.step])
            schedule = ROWS0 * (ROWS1 / ROWS0) ** ((state.step / steps) ** 2)
            count = int(max(schedule * problem.size, 1500) * state.growth)
            pool = Selection.evenly(len(labels), problem.directions, max(_SURVEY, count), rng)
            pool = pool.times(np.where(pool.kind == 0, label_weight[pool.label], 1.0))
            residuals = Batch(problem, labels, pool, reused=False).residuals(state.theta)
            variances = np.bincount(pool.kind, pool.weight * residuals**2, 1 + problem.directions) + _ROUNDING**2 / 100
            kind_weights = np.clip(variances[0] / variances, 1e-6, 1e6) ** LAMBDA_POWER
            kind_weights[1:] = slope_weight or kind_weights[1:] * LAMBDA_MULT
            met = monitor.observe(state.step, state.theta, float(variances[0] + (slope_weight or 0.1) * variances[1:].sum()))
            state.scores.append(float(np.mean(np.log(variances))))
            if DEBUG: print(state.step, count, f"{variances[0]**.5*problem.coordinates.price_scale:.3e} {state.scores[-1]:.5f} mu {state.damping:.1e} det {state.determined:.0f} kw {np.median(kind_weights[-1:]):.1e} dec {np.median(state.decay):.1e}", monitor.status())
            recent = max(3, len(state.scores) // 6)
            stalled = len(state.scores) > recent and min(state.scores[:-recent]) - min(state.scores[-recent:]) < STALL
            if met:
                state.stopped = "the tolerance was safely met on held-out labels"
            elif variances[0] < _ROUNDING**2:
                state.stopped = "the error is down to rounding"
            elif state.step >= steps:
                state.stopped = f"it took all of its {steps} steps"
            elif stalled and count >= total:
                state.stopped = "the loss stopped falling"
            else:
                if stalled:
                    state.growth *= 4.0
                    state.scores.clear()
                batch = Batch(problem, labels, pool.times(kind_weights[pool.kind]).where_errors_are(residuals, count, rng))
                taken = min(ROUND, steps - state.step)
                for _ in range(taken):
                    gram = _step(batch, state)
                state.step += taken
                seen = min(count, total)
                noise = DECAY * variances[0] / len(labels) * total / max(total - state.determined, 0.1 * total)
                state.decay, state.determined = updated_decay(gram, state.decay, state.theta, groups, noise)
                advance(taken, monitor.status())
            numbers = {key: value for key, value in vars(state).items() if key not in ("theta", "decay")}
            monitor.save({"theta": state.theta, "decay": state.decay}, numbers, final=bool(state.stopped))
    return state.stopped

DEBUG = False
STALL = 2e-3
