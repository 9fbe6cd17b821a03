"""Where a surrogate breaks the bounds, monotonicity or convexity that its structure declares."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Column
from asymcli.core.names import Quantity
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Structure, evaluate
from asymcli.validation.evidence import inputs_at
from asymcli.validation.scores import Scores

ROUNDING = 1e-9
"""A breach is rounding if, carried across the input's range, it is under this share of the RMS price."""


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
    kinds = (("increasing", 1, 1.0), ("decreasing", 1, -1.0), ("convex", 2, 1.0))
    return [
        ShapeCheck(f"{kind} in {name}", name, order, sign)
        for kind, order, sign in kinds
        for name in getattr(structure, kind)
        if name in greek_inputs
    ]


def has_checks(structure: Structure, greek_inputs: Sequence[str]) -> bool:
    return bool(
        structure.lower or structure.upper or structure.knock_out or shape_checks(structure, greek_inputs)
    )


def violations(
    surrogate: Surrogate, sets: Sequence[Scores], scales: Mapping[str, float]
) -> dict[str, Any] | None:
    """Each check's count, share and worst breach over all the sets; None if there is nothing to check."""
    if not has_checks(surrogate.structure, surrogate.greek_inputs):
        return None
    allowance = ROUNDING * rms(sets[0].reference["price"])
    checks: dict[str, dict[str, Any]] = {}
    broken_points = 0
    for scores in sets:
        any_broken = np.zeros(len(scores.order), bool)
        for title, breach, unit in _breaches(surrogate, scores, scales):
            breach = np.nan_to_num(breach, nan=np.inf, posinf=np.inf)
            broken = breach * unit > allowance
            any_broken[: len(broken)] |= broken
            check = checks.setdefault(
                title, {"check": title, "points": 0, "count": 0, "worst": 0.0, "at": None}
            )
            check["points"] += len(broken)
            check["count"] += int(broken.sum())
            check["share"] = check["count"] / check["points"]
            if broken.any() and breach.max() > check["worst"]:
                check["worst"], check["at"] = (
                    breach.max(),
                    inputs_at(scores.labels, scores.order[breach.argmax()]),
                )
        broken_points += int(any_broken.sum())
    points = sum(len(scores.order) for scores in sets)
    sampled = any(check["points"] < points for check in checks.values())
    return {"count": broken_points, "points": points, "sampled": sampled, "checks": list(checks.values())}


def _breaches(
    surrogate: Surrogate, scores: Scores, scales: Mapping[str, float]
) -> Iterator[tuple[str, Column, float]]:
    """Each check's title, how far each row breaks it, and the factor that turns that into a price."""
    structure, price = surrogate.structure, scores.surrogate["price"]
    point = {**surrogate.fixed, **scores.labels.fixed, **scores.labels.inputs}

    def shuffled(value: Any) -> Any:
        return np.broadcast_to(value, len(price))[scores.order]

    for title, formulas, sign in (
        ("lower bound", structure.lower, 1.0),
        ("upper bound", structure.upper, -1.0),
    ):
        if formulas:
            yield (
                title,
                np.max([sign * (shuffled(evaluate(f, point)) - price) for f in formulas], axis=0),
                1.0,
            )
    if structure.knock_out:
        out = shuffled(structure.knocked_out(point))
        yield "zero once knocked out", np.where(out, np.abs(price), 0.0), 1.0
    for check in shape_checks(structure, surrogate.greek_inputs):
        yield (
            check.title,
            np.nan_to_num(-check.sign * scores.surrogate[check.greek]),  # a Greek not given breaks nothing
            scales[check.input] ** check.order,
        )
