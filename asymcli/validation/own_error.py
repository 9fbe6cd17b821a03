"""The surrogate's own error, where the reference is a simulation.

Independent noise makes every error look larger, so a limit that seems missed is tried again with repeats.
Paths that all labels share make it look smaller: the fit follows their error too.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from asymcli.core.accuracy import STATISTICS, Tolerance, rms
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import Evidence
from asymcli.validation.net_errors import at_most
from asymcli.validation.repeating import from_repeats
from asymcli.validation.scores import Scores, judged_rows, statistics

_SHARED_ERRORS = 3.0  # standard errors that one set of paths may be off by
_FEWEST_ROWS = 20  # for a file's errors to show that its paths are shared


def noise(
    surrogate: Surrogate, evidence: Evidence, sets: Mapping[str, Scores], tolerance: Tolerance
) -> dict[str, Any] | None:
    """The reference's noise and, in `own`, bounds on the surrogate's own errors by quantity and statistic."""
    test = sets["test"]
    std, errors = test.noise.get("price"), test.errors("price", test.known("price"))
    if std is None and not evidence.noise.present:
        return None
    size = rms(std) if std is not None else evidence.noise.rmse or 0.0
    # A file cannot be asked again, but errors well under its stated noise show that the fit has followed it.
    is_followed = evidence.labeller is None and len(errors) >= _FEWEST_ROWS and rms(errors) < 0.5 * size
    if evidence.noise.shared or is_followed:
        own = {quantity: _with_shared(sets, quantity) for quantity in test.noise if len(test.known(quantity))}
        return {"rmse": size, "net_rmse": np.hypot(rms(errors), size), "shared": True, "own": own}
    found = {"rmse": size, "net_rmse": np.sqrt(max(rms(errors) ** 2 - size**2, 0.0)), "shared": False}
    if evidence.labeller is None:
        return found | {"own": {} if std is None else {"price": at_most(errors, std)}}
    return found | from_repeats(surrogate, evidence.labeller, sets, tolerance, evidence.pricer_seconds)


def _with_shared(sets: Mapping[str, Scores], quantity: str) -> dict[str, float]:
    """Each statistic at its worst, with the error of the shared paths added to every point's."""

    def measured(statistic: str, scores: Scores, rows: np.ndarray) -> float:
        shared = _SHARED_ERRORS * scores.noise[quantity][rows] if quantity in scores.noise else 0.0
        return statistics(np.abs(scores.errors(quantity, rows)) + shared)[statistic]

    return {
        statistic: max(measured(statistic, *part) for part in judged_rows(sets, quantity, statistic).values())
        for statistic in STATISTICS
    }
