"""Which Greeks are scored, on how many rows, and against what.

A Greek that the tolerance limits is scored on every row. The others get a random sample whose size
follows from counts alone, never from a clock, so that a run's figures repeat.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from asymcli.accuracy import Tolerance
from asymcli.errors import AsymcliError
from asymcli.labels.dataset import Dataset
from asymcli.models.surrogate import Surrogate
from asymcli.progress import log
from asymcli.validation.curvature import NODES, second_derivative
from asymcli.validation.evidence import Evidence, points_at
from asymcli.validation.scores import Scores, labelled, score
from asymcli.validation.violations import shape_checks

FEWEST_DIFFERENCED = 30  # statistics of fewer rows are not worth the pricer's time
MOST_SKIPPED = 0.2  # of the rows; beyond it the reference is rough, not kinked here and there


def affordable_rows(surrogate: Surrogate, order: int) -> int:
    """How many rows a secondary check may have, for derivatives of this order."""
    if surrogate.has_std:  # a GP's every price is a sum over its labels
        return (2_000, 2_000, 500)[order]
    inputs = max(len(surrogate.greek_inputs), 1)
    return int(np.clip(1_000_000 // inputs**order, 200, 100_000))


def score_with_greeks(
    surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance, seed: int
) -> tuple[Scores, Scores | None]:
    """The scores of the test points, and of the faces and corners."""
    differenced = dict(_differenced(surrogate, evidence, tolerance))
    wanted = _wanted(surrogate, evidence.test, tolerance)
    for name, rows in differenced.items():
        wanted[f"d2_{name}"] = max(rows, wanted.get(f"d2_{name}", 0))
    test = score(surrogate, evidence.test, wanted, seed)
    edges = None if evidence.edges is None else score(surrogate, evidence.edges, wanted, seed)
    if evidence.reference is None:
        return test, edges

    spans = evidence.spans(surrogate)
    for name, rows in differenced.items():
        greek = f"d2_{name}"
        points = points_at(test.labels, test.order[:rows])
        if edges is not None:
            more = points_at(edges.labels, edges.order[: None if greek in tolerance.greeks else rows // 4])
            points = {key: np.concatenate([column, more[key]]) for key, column in points.items()}
        try:
            truth = second_derivative(evidence.reference, points, name, spans[name])
        except AsymcliError as error:
            log.warning("%s is not validated: %s", greek, error)
            continue
        if np.isnan(truth[:rows]).mean() <= MOST_SKIPPED:
            test = replace(test, reference=test.reference | {greek: truth[:rows]})
            if edges is not None:
                edges = replace(edges, reference=edges.reference | {greek: truth[rows:]})
    return test, edges


def _wanted(surrogate: Surrogate, test: Dataset, tolerance: Tolerance) -> dict[str, int]:
    given = labelled(test)
    shapes = {check.greek for check in shape_checks(surrogate.structure, surrogate.greek_inputs)}
    judged = set(tolerance.greeks) | (shapes if tolerance.violations is not None else set())
    wanted = {}
    for order, prefix in ((1, "d_"), (2, "d2_")):
        for greek in (prefix + name for name in surrogate.greek_inputs):
            if greek in given or greek in shapes:
                wanted[greek] = np.iinfo(int).max if greek in judged else affordable_rows(surrogate, order)
    return wanted


def _differenced(surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance) -> Iterator[tuple[str, int]]:
    """The inputs whose second derivative comes from the pricer's first, with the number of test rows.

    Gamma may ask the pricer for as many points as the test set has, and the other inputs share as many again.
    """
    test = evidence.test
    if evidence.reference is None or (test.std is not None and test.std.any()):
        return
    names = [n for n in surrogate.greek_inputs if n in test.derivatives and n not in test.second_derivatives]
    gamma = next((name for name in ("spot", "strike", *names) if name in names), None)
    for name in names:
        rows = min(
            len(test) // NODES // (1 if name == gamma else len(names) - 1), affordable_rows(surrogate, 2)
        )
        if f"d2_{name}" in tolerance.greeks:
            yield name, len(test)
        elif rows >= FEWEST_DIFFERENCED:
            yield name, rows
