"""A price that rests on an exercise value which nobody declared, such as a user's American option."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form
from asymcli.structure import Formula, evaluate

_PASTING = 0.06  # of the scale: the gap is quadratic in r below about this, and linear above
# Of the scale. With a sharp max, a label above the floor could not pull back a core that had overshot it:
# one fit in six of a perpetual put ended ten times worse. At 0.1 all were half again as bad.
_SOFTNESS = 0.03


def _smooth_max(x: Value, width: float) -> Value:
    """`max(x, 0)`, rounded over about that width."""
    return 0.5 * (x + ops.sqrt(x * x + width * width))


@dataclass(frozen=True)
class AboveFloor(Form):
    """`floor + r² / (r + 0.06 · scale)`, where r is a smooth `max(guess + scale · n, 0)`.

    The price leaves its floor quadratically, with a jump in gamma, and yet the core stays smooth. The guess
    is a smooth `max(−floor, 0)`, which makes the price about zero far out of the money.
    """

    floor: Formula
    scale: float

    def terms(self, point: Point, guide: Point) -> Point:
        floor = evaluate(self.floor, point)
        return {"floor": floor, "guess": _smooth_max(-floor, 2.0 * self.scale)}

    def price(self, terms: Point, n: Value) -> Value:
        r = _smooth_max(terms["guess"] + self.scale * n, _SOFTNESS * self.scale)
        return terms["floor"] + r * r / (r + _PASTING * self.scale)
