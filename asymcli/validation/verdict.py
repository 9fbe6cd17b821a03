"""Pass or fail, with one line for each limit of the tolerance.

`mean`, `rmse` and `p99` describe the test points, and must also hold on those inside the training box
alone, lest easy points beyond it dilute them, in the tails, and between a grid's levels.
 `max` and `violations` take in the faces and corners too.
What was not measured, or is not a number, fails.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import suggestion
from asymcli.core.quantity import greek_names
from asymcli.structure import Structure
from asymcli.validation.own_error import at_least
from asymcli.validation.scores import OUTSIDE, Scores, statistics_of
from asymcli.validation.violations import has_checks

# Sets that are no fair sample, and so count only for max.
_EXTREMES = {
    "edges": "faces and corners",
    "landmarks": "near levels and dates",
    "least_sure": "where it is least sure",
}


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
    if tolerance.vol and not structure.european:
        problems.append("tolerance.vol: needs a European call or put; declare it with `structure.european`")
    if tolerance.violations is not None and not has_checks(structure, greek_inputs):
        problems.append(
            "tolerance.violations: there is nothing to check; declare bounds, increasing, decreasing "
            "or convex under `structure`"
        )
    return problems


def verdict(metrics: Mapping[str, Any], tolerance: Tolerance) -> list[dict[str, Any]]:
    """Judge strict-JSON metrics, in which None stands for a value that is not finite."""
    lines = [
        _error_line(metrics, quantity, statistic, limit)
        for quantity, limits in tolerance.by_quantity().items()
        for statistic, limit in limits.items()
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


def refutes(sets: Mapping[str, Scores], tolerance: Tolerance) -> bool:
    """Whether points inside the domain break a limit on errors, by more than the reference's noise could."""
    for key, scores in sets.items():
        for quantity, limits in tolerance.by_quantity().items():
            rows, std = (
                scores.known(quantity) if quantity in scores.reference else np.arange(0),
                scores.noise.get(quantity),
            )
            if len(rows := rows[scores.region[rows] != OUTSIDE]):
                least = at_least(scores.errors(quantity, rows), None if std is None else std[rows])
                if any(
                    least[name] > limit
                    for name, limit in limits.items()
                    if name == "max" or key not in _EXTREMES
                ):
                    return True
    return False


def _error_line(metrics: Mapping[str, Any], quantity: str, statistic: str, limit: float) -> dict[str, Any]:
    name = {"price": "", "vol": "vol."}.get(quantity, f"greeks.{quantity}.") + statistic
    if not statistics_of(metrics, quantity):
        return _line(
            name, limit, None, f"not measured: no point has both a {quantity} and a reliable reference"
        )

    def among(sets: Mapping[str, Any]) -> dict[str, Any]:
        found = {where: statistics_of(scored, quantity) for where, scored in sets.items() if scored}
        return {where: each[statistic] for where, each in found.items() if each}

    measured = among(
        {"test points": metrics, "test points inside the training box": metrics["regions"].get("inside")}
        | {where: metrics.get(key) for key, where in _EXTREMES.items() if statistic == "max"}
    )
    noise = metrics["noise"] or {}
    if (
        own := noise.get("own", {}).get(quantity, {}).get(statistic)
    ) is not None and None not in measured.values():
        if noise["shared"]:
            measured = {"with the error of the paths that all labels share": own}
        elif own < max(measured.values()):
            repeats = (
                f", from {noise['repeats']:,} repeats at {noise['points']} points"
                if "repeats" in noise
                else ""
            )
            undecided = f"{quantity}.{statistic}" in noise.get("undecided", ())
            measured = {
                f"at most, net of the reference's noise{repeats}" + ", too few to decide" * undecided: own
            }
    between = {f"between the levels of {key}": each for key, each in metrics["between_levels"].items()}
    measured |= among({"the tails": metrics["tails"]} | between)
    for where, value in measured.items():
        if value is None:
            return _line(name, limit, None, f"{where}: some values are not finite")
    where = max(measured, key=measured.__getitem__)
    return _line(name, limit, measured[where], where)


def _line(name: str, limit: float, measured: float | None, where: str) -> dict[str, Any]:
    passed = measured is not None and measured <= limit
    return {"name": name, "limit": limit, "measured": measured, "passed": passed, "where": where}
