"""Which Greeks are scored, on how many rows, and against what.

A Greek that the tolerance limits is scored on every row. The others get a random sample whose size
follows from counts alone, never from a clock, so that a run's figures repeat.
"""

import sys
from collections.abc import Iterator

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import AsymcliError
from asymcli.core.quantity import Quantity, greek_names
from asymcli.labels.dataset import Dataset
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import log, shown_by, silent, task
from asymcli.validation.differences import NODES, differences
from asymcli.validation.evidence import Evidence, points_at
from asymcli.validation.scores import Scores, score
from asymcli.validation.violations import shape_checks

EVERY_ROW = sys.maxsize
FEWEST_DIFFERENCED = 30  # statistics of fewer rows are not worth the pricer's time
MOST_SKIPPED = 0.2  # of the rows; beyond it the reference is rough, not kinked here and there


def affordable_rows(surrogate: Surrogate, order: int) -> int:
    """How many rows a secondary check may have, with derivatives up to the first or second order."""
    inputs = len(surrogate.inputs)
    # A row's cost grows with its inputs or the core's width, which for a GP is its count of labels.
    cost = max(20 * inputs, surrogate.function.core.width) * inputs ** (order - 1)
    return int(np.clip(20_000_000 // cost, 200, 100_000))


def score_with_greeks(
    surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance, seed: int
) -> dict[str, Scores]:
    """The scores of each of the evidence's sets of points."""
    differenced = dict(_differenced(surrogate, evidence, tolerance))
    wanted = _wanted(surrogate, evidence.test, tolerance, differenced)
    sets = {key: score(surrogate, labels, wanted, seed) for key, labels in evidence.sets().items()}
    if differenced:
        with task("Differencing the pricer", len(differenced)) as advance, shown_by(silent):
            for name, rows in differenced.items():
                _add_differences(list(sets.values()), surrogate, evidence, name, rows)
                advance(1, name)
    return sets


def _add_differences(
    sets: list[Scores], surrogate: Surrogate, evidence: Evidence, name: str, rows: int
) -> None:
    """Extend each set's reference columns, unless the pricer fails or is too rough."""
    assert evidence.labeller
    parts = [
        points_at(s.labels, s.order[:count]) for s in sets for count in [rows if s is sets[0] else rows // 4]
    ]
    points = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    span, scale = evidence.spans(surrogate)[name], evidence.scales(surrogate)[name]
    span = min(span[0], points[name].min()), max(span[1], points[name].max())
    try:
        has_slopes, least = name in evidence.test.derivatives, evidence.labeller.step(name, points)
        greeks = differences(
            evidence.labeller.prices, points, name, span, scale, has_slopes=has_slopes, least_step=least
        )
    except AsymcliError as error:
        log.warning("Derivatives in %s are not all validated: %s", name, error)
        return
    for greek, column in greeks.items():
        truths = np.split(column, np.cumsum([len(part[name]) for part in parts]))
        if np.isnan(truths[0]).mean() <= MOST_SKIPPED:
            for scores, truth in zip(sets, truths, strict=False):
                scores.reference[greek] = truth


def _spot_first(surrogate: Surrogate) -> list[str]:
    """The inputs with Greeks, led by the one whose second derivative is gamma."""
    roles = surrogate.function.domain.roles
    return sorted(surrogate.greek_inputs, key=lambda name: (name != roles.spot, name != roles.strike))


def _wanted(
    surrogate: Surrogate, test: Dataset, tolerance: Tolerance, differenced: dict[str, int]
) -> dict[str, int]:
    """The Greeks to ask the surrogate for, and on how many rows."""
    given = test.columns()
    shapes = {check.greek for check in shape_checks(surrogate.structure, surrogate.greek_inputs)}
    judged = set(tolerance.greeks) | (shapes if tolerance.violations is not None else set())
    wanted = {}
    for order in (1, 2):
        for name in _spot_first(surrogate):
            greek, rows = Quantity(*[name] * order).name, differenced.get(name, 0)
            if greek in given or greek in shapes:
                rows = max(rows, EVERY_ROW if greek in judged else affordable_rows(surrogate, order))
            if rows:
                wanted[greek] = rows
    return wanted


def _differenced(surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance) -> Iterator[tuple[str, int]]:
    """The inputs in which to difference the pricer, each with its number of test rows.

    Gamma may ask the pricer for as many points as the test set has, and the other inputs share as
    many again. That is halved for a user's function without derivatives, and a slow one is spared it.
    """
    test = evidence.test
    if evidence.labeller is None or evidence.noise.present or (test.std is not None and test.std.any()):
        return
    spans = evidence.spans(surrogate)
    names = [name for name in _spot_first(surrogate) if name in test.derivatives or np.ptp(spans[name])]
    for name in names:
        shares = (1 if name == names[0] else len(names) - 1) * (1 if name in test.derivatives else 2)
        rows = min(len(test) // (NODES * shares), affordable_rows(surrogate, 2))
        if tolerance.greeks.keys() & set(greek_names([name])) - test.columns().keys():
            yield name, EVERY_ROW
        elif rows >= FEWEST_DIFFERENCED and not evidence.is_slow:
            yield name, rows
