"""Where a surrogate breaks the bounds, monotonicity or convexity that its structure declares."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Column
from asymcli.core.metrics import Violations
from asymcli.core.names import Quantity
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Structure, evaluate
from asymcli.validation.evidence import inputs_at
from asymcli.validation.scores import Scores

# A violation is rounding if, carried across the input's range, it is under this share of the RMS price.
ROUNDING = 1e-9


class ShapeCheck(NamedTuple):
    """`sign` times the derivative of this `order` in `input` must not be negative."""

    title: str
    input: str
    order: int
    sign: float

    @property
    def greek(self) -> str:
        return Quantity(*[self.input] * self.order).name


def shape_checks(structure: Structure, greek_inputs: Sequence[str]) -> list[ShapeCheck]:
    """A check for each declared monotonicity or convexity, in an input that has Greeks."""
    kinds = (("increasing", 1, 1.0), ("decreasing", 1, -1.0), ("convex", 2, 1.0))
    return [
        ShapeCheck(f"{kind} in {name}", name, order, sign)
        for kind, order, sign in kinds
        for name in getattr(structure, kind)
        if name in greek_inputs
    ]


def has_checks(structure: Structure, greek_inputs: Sequence[str]) -> bool:
    """Whether any bound or shape is declared."""
    has_bounds = structure.lower or structure.upper or structure.knock_out
    return bool(has_bounds or shape_checks(structure, greek_inputs))


def violations(
    surrogate: Surrogate, sets: Sequence[Scores], scales: Mapping[str, float]
) -> Violations | None:
    """Each check's count, share and worst violation over all the sets; None if there is nothing to check."""
    if not has_checks(surrogate.structure, surrogate.greek_inputs):
        return None
    allowance = ROUNDING * rms(sets[0].reference["price"])
    checks: dict[str, dict[str, Any]] = {}
    broken_points = 0
    for scores in sets:
        any_broken = np.zeros(len(scores.order), bool)
        for title, size, unit in _sizes(surrogate, scores, scales):
            size = np.nan_to_num(size, nan=np.inf, posinf=np.inf)
            broken = size * unit > allowance
            any_broken[: len(broken)] |= broken
            check = checks.setdefault(
                title, {"check": title, "points": 0, "count": 0, "worst": 0.0, "at": None}
            )
            check["points"] += len(broken)
            check["count"] += int(broken.sum())
            check["share"] = check["count"] / check["points"]
            if broken.any() and size.max() > check["worst"]:
                check["worst"] = size.max()
                check["at"] = inputs_at(scores.labels, scores.order[size.argmax()])
        broken_points += int(any_broken.sum())
    points = sum(len(scores.order) for scores in sets)
    sampled = any(check["points"] < points for check in checks.values())
    return {"count": broken_points, "points": points, "sampled": sampled, "checks": list(checks.values())}


def _sizes(
    surrogate: Surrogate, scores: Scores, scales: Mapping[str, float]
) -> Iterator[tuple[str, Column, float]]:
    """Each check's title, how far each row breaks it, and the factor that turns that into a price."""
    structure, price = surrogate.structure, scores.surrogate["price"]
    point = surrogate.fixed | scores.labels.point

    def shuffled(value: Any) -> Any:
        return np.broadcast_to(value, len(price))[scores.order]

    for side, formulas, sign in (("lower", structure.lower, 1.0), ("upper", structure.upper, -1.0)):
        if formulas:
            gaps = [sign * (shuffled(evaluate(formula, point)) - price) for formula in formulas]
            yield f"{side} bound", np.max(gaps, axis=0), 1.0
    if structure.knock_out:
        out = shuffled(structure.knocked_out(point))
        yield "zero once knocked out", np.where(out, np.abs(price), 0.0), 1.0
    for check in shape_checks(structure, surrogate.greek_inputs):
        wrong = np.nan_to_num(-check.sign * scores.surrogate[check.greek])  # a Greek not given breaks nothing
        yield check.title, wrong, scales[check.input] ** check.order
