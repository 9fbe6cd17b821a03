"""A price that rests on an exercise value which nobody declared, such as a user's American option."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form
from asymcli.structure import Formula, evaluate

_PASTING = 0.06  # of the scale: the gap is quadratic in r below about this, and linear above


@dataclass(frozen=True)
class AboveFloor(Form):
    """`floor + r² / (r + 0.06 · scale)`, where `r = max(guess + scale · n, 0)`.

    The price leaves its floor quadratically, with a jump in gamma, and yet the core stays smooth. The guess
    is a smooth `max(−floor, 0)`, which makes the price about zero far out of the money. The max in r is
    sharp: with a smooth one, an American put with dividends took 1.5 to 2 times the labels.
    """

    floor: Formula
    scale: float

    def terms(self, point: Point, guide: Point) -> Point:
        floor = evaluate(self.floor, point)
        return {"floor": floor, "guess": 0.5 * (ops.sqrt(floor * floor + 4.0 * self.scale**2) - floor)}

    def price(self, terms: Point, n: Value) -> Value:
        r = ops.maximum(terms["guess"] + self.scale * n, 0.0)
        return terms["floor"] + r * r / (r + _PASTING * self.scale)
