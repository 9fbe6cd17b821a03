"""One small network of a search: its short fit, and its error at labels left out."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from asymcli.core import capacity
from asymcli.fitting.least_squares.batches import ROUNDING, SelectedResiduals, Selection
from asymcli.fitting.least_squares.breaches import find_breaches
from asymcli.fitting.least_squares.curvature import Curvature
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.step import Descent
from asymcli.fitting.least_squares.survey import Survey
from asymcli.labels.dataset import Dataset

MOST_RESIDUALS = 2 * capacity.SEARCH_LABELS  # every value, and as many derivatives as there is room for

_SURVEY_EVERY = 16  # steps
_BREACHES = 64
_SETTLING = 0.15  # of the steps, at the last decay
_FIRST_DAMPING = 100.0  # times the first decay


class Course(NamedTuple):
    """A fit's steps, and a weight decay that falls over them, beside the sum of the squared errors.

    Set by the evidence it would vanish at once, as such a network can all but pass through its labels.
    """

    first_decay: float
    last_decay: float
    steps: int


@dataclass(frozen=True)
class Entrant:
    """Its errors are shares of the prices' spread."""

    problem: Problem
    theta: np.ndarray
    loss: float = np.inf
    error: float = np.inf  # the mean at its labels, were each left out

    def errors(self, labels: Dataset) -> np.ndarray:
        return np.abs(self.problem.residuals(self.theta, self.problem.rows(labels)))

    def fitted(self, labels: Dataset, course: Course, slope_weight: float | None) -> "Entrant":
        problem, rng = self.problem, np.random.default_rng(0)
        every = Selection.evenly(len(labels), problem.directions, MOST_RESIDUALS, rng)
        first, last = np.maximum(course[:2], ROUNDING**2) / len(labels)
        descent = Descent(self.theta, np.zeros(problem.size), damping=_FIRST_DAMPING * first, slack=0.0)
        for step in range(course.steps):
            if step % _SURVEY_EVERY == 0:
                survey = Survey.of(problem, labels, descent.theta, every, slope_weight, is_fitted=step > 0)
                breaches = None
                if step:
                    breaches = find_breaches(problem, labels, descent.theta, survey.variance, _BREACHES, rng)
                batch = SelectedResiduals(problem, labels, survey.pool, breaches)
            decay = first * (last / first) ** min(step / ((1.0 - _SETTLING) * course.steps), 1.0)
            descent.step(batch, np.full(problem.size, decay), problem.stiffness())
        return replace(self, theta=descent.theta)._scored(labels, batch, survey.pool.weight[: len(labels)])

    def _scored(self, labels: Dataset, batch: SelectedResiduals, weights: np.ndarray) -> "Entrant":
        """To first order a label's residual, were it left out, grows by 1 / (1 − its leverage)."""
        problem, theta = self.problem, self.theta
        axes, gram, _, loss = batch.normal_equations(theta, "float64")
        ridge = loss / len(labels) * problem.size / (theta @ theta) + 1e-17 * np.trace(gram)
        curvature = Curvature.of(axes, gram, np.full(problem.size, ridge), 1e-12)
        if curvature is None or not np.isfinite(ridge):
            return replace(self, error=np.inf)
        residuals, jacobian = problem.linearise(theta, problem.rows(labels), np.sqrt(weights))
        leverage = np.sum(curvature.whitened(jacobian.dense(axes.layers, "float64")) ** 2, axis=0)
        left_out = np.abs(residuals) * np.sqrt(len(labels)) / np.maximum(1.0 - leverage, 1e-6)
        return replace(self, loss=loss, error=float(np.nan_to_num(left_out.mean(), nan=np.inf)))
