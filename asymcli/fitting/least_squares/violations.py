"""Declared monotonicity and convexity as residuals. They need no label, so they reach where labels do not.

A violation is a first or second difference of three nearby prices that has the wrong sign.
"""

from dataclasses import dataclass

import numpy as np

from asymcli.fitting.coordinates import scattered
from asymcli.fitting.least_squares.jacobian import Jacobian
from asymcli.fitting.least_squares.residuals import Problem, Rows
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Value

_STEP = 0.005  # of an input's range
_STEPS = 20  # over so many, a violation is carried into a price
_STRENGTH = 1000.0  # the most weight on its square, beside that of a label's error
_SHARE = 0.3  # of the values' loss, at most: a fit that chases every ripple gets nowhere
_MOST = 1024  # violations in a batch
_SURVEYED = 8  # times that
_ROUNDING = 1e-9  # of the prices' spread
_STENCILS = {
    "increasing": np.array([-0.5, 0.0, 0.5]) * _STEPS,
    "decreasing": np.array([0.5, 0.0, -0.5]) * _STEPS,
    "convex": np.array([1.0, -2.0, 1.0]) * _STEPS**2,
}


@dataclass(frozen=True)
class Violations:
    """Residuals `min(Σ factorₖ · priceₖ, 0)` over triples of nearby points k."""

    problem: Problem
    rows: list[Rows]  # for each of the three points, with prices of zero
    factors: Value  # a row for each of them

    def differences(self, theta: Value) -> Value:
        return sum(
            self.factors[place] * self.problem.residuals(theta, rows) for place, rows in enumerate(self.rows)
        )

    def residuals(self, theta: Value) -> Value:
        return ops.minimum(self.differences(theta), 0.0)

    def linearise(self, theta: Value) -> tuple[Value, Jacobian]:
        residuals = self.residuals(theta)
        factors = self.factors * (residuals < 0.0)
        parts = [
            self.problem.linearise(theta, rows, factors[place])[1] for place, rows in enumerate(self.rows)
        ]
        return residuals, parts[0] + parts[1] + parts[2]


def find_violations(
    problem: Problem, labels: Dataset, theta: np.ndarray, variance: float, most: int, rng: np.random.Generator
) -> Violations | None:
    """The worst at fresh points and as many near misses, up to `most` in all; None if there is none."""
    structure, put = problem.structure, problem.backend.put
    checks = [
        (kind, name) for kind in _STENCILS for name in getattr(structure, kind) if name in labels.inputs
    ]
    if not checks:
        return None
    most = min(most, _MOST)
    count = _SURVEYED * most
    centres, check = scattered(labels, count, rng), rng.integers(len(checks), size=count)
    points = {}
    for name, column in labels.inputs.items():
        low, high = column.min(), column.max()
        step = _STEP * (high - low) * np.array([name == axis for _, axis in checks])[check]
        points[name] = np.clip(centres[name], low + step, high - step) + np.outer([-1.0, 0.0, 1.0], step)
    factors = np.array([_STENCILS[kind] for kind, _ in checks])[check].T
    if structure.knock_out:
        factors *= ~np.any(np.atleast_2d(structure.knocked_out(labels.fixed | points)), axis=0)
    trio = (
        Dataset({name: x[place] for name, x in points.items()}, np.zeros(count), fixed=labels.fixed)
        for place in range(3)
    )
    surveyed = Violations(problem, [problem.rows(each) for each in trio], put(factors))
    differences = problem.backend.get(surveyed.differences(put(theta)))
    broken = differences[differences < -_ROUNDING]
    if not len(broken):
        return None
    weight = min(_STRENGTH * len(checks) / count, _SHARE * variance / (broken @ broken))
    kept = np.argsort(differences, kind="stable")[: min(2 * len(broken), most)]
    return Violations(
        problem, [rows[kept] for rows in surveyed.rows], put(np.sqrt(weight) * factors[:, kept])
    )
