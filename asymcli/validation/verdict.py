"""Pass or fail, with one line for each limit of the tolerance.

`mean`, `rmse` and `p99` describe the test points, and must also hold on those inside the training box
alone, lest easy points beyond it dilute them. `max` and `violations` take in the faces and corners too.
What was not measured, or is not a number, fails.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import suggestion
from asymcli.core.quantity import greek_names
from asymcli.structure import Structure
from asymcli.validation.violations import has_checks


def tolerance_problems(
    tolerance: Tolerance | None, greek_inputs: Sequence[str], structure: Structure
) -> list[str]:
    """The limits that could never be measured, as "key: cause" lines."""
    if tolerance is None:
        return []
    problems = []
    greeks = greek_names(greek_inputs)
    for greek, limits in tolerance.greeks.items():
        if greek not in greeks:
            problems.append(
                f"tolerance.greeks.{greek}: the surrogate has no such Greek; {suggestion(greek, greeks)}"
            )
        elif not limits.by_statistic():
            problems.append(f"tolerance.greeks.{greek}: sets no limit; give mean, rmse, p99 or max")
    if tolerance.violations is not None and not has_checks(structure, greek_inputs):
        problems.append(
            "tolerance.violations: there is nothing to check; declare bounds, increasing, decreasing "
            "or convex under `structure`"
        )
    return problems


def verdict(metrics: Mapping[str, Any], tolerance: Tolerance) -> list[dict[str, Any]]:
    """Judge strict-JSON metrics, in which None stands for a value that is not finite."""
    lines = [
        _error_line(metrics, None, statistic, limit) for statistic, limit in tolerance.by_statistic().items()
    ]
    for greek, limits in tolerance.greeks.items():
        lines += [
            _error_line(metrics, greek, statistic, limit)
            for statistic, limit in limits.by_statistic().items()
        ]
    if tolerance.violations is not None:
        if metrics["violations"] is None:
            lines.append(_line("violations", tolerance.violations, None, "not measured: nothing is declared"))
        else:
            lines.append(
                _line("violations", tolerance.violations, metrics["violations"]["count"], "all points")
            )
    if lines and metrics["not_finite"]:
        lines.append(_line("prices that are not finite", 0, metrics["not_finite"], "all points"))
    return lines


def _error_line(
    metrics: Mapping[str, Any], greek: str | None, statistic: str, limit: float
) -> dict[str, Any]:
    name = f"greeks.{greek}.{statistic}" if greek else statistic
    if greek and greek not in metrics["greeks"]:
        return _line(name, limit, None, f"not measured: the reference gives no reliable {greek}")
    sets = {
        "test points": metrics,
        "test points inside the training box": metrics["regions"].get("inside"),
        "faces and corners": metrics["edges"] if statistic == "max" else None,
    }
    measured = {
        where: (scored["greeks"][greek] if greek else scored["price"])[statistic]
        for where, scored in sets.items()
        if scored and (not greek or greek in scored["greeks"])
    }
    for where, value in measured.items():
        if value is None:
            return _line(name, limit, None, f"{where}: some values are not finite")
    where = max(measured, key=measured.__getitem__)
    return _line(name, limit, measured[where], where)


def _line(name: str, limit: float, measured: float | None, where: str) -> dict[str, Any]:
    passed = measured is not None and measured <= limit
    return {"name": name, "limit": limit, "measured": measured, "passed": passed, "where": where}
