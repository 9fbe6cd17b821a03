"""An American price as a correction to the European one, alike at every maturity."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.black import TINY, black
from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form
from asymcli.structure import Formula, intrinsic

_AT_THE_MONEY = 0.4  # a price there, over the strike and the deviation
_LEAST_CARRY = 1e-8  # a year


def _lesser(a: Value, b: Value) -> Value:
    """Smoothly, of two that are not negative."""
    return a * b / (a + b + TINY)


@dataclass(frozen=True)
class ExercisePremium(Form):
    """`exercise value + max(root + reach · n, 0)²`: `EarlyExercise` for a box of many decades.

    Out of the money `root` gives the European price and `reach` fades as that price does. So the error
    there is relative, and cannot turn a vanishing Greek's sign.
    """

    sign: float

    def guarantees(self) -> list[Formula]:
        return [intrinsic("call" if self.sign > 0 else "put", discounted=False)]

    def terms(self, point: Point, guide: Point) -> Point:
        spot, strike, deviation = point["spot"], point["strike"], guide["deviation"]
        exercise, european = (
            self.sign * (spot - strike),
            black(guide["asset"], guide["cash"], deviation, self.sign),
        )
        # The premium is within three sizes: the price, which an adverse drift leaves nearer to that at
        # zero rates; the price at the money; and the carry that exercise earns.
        worth = european + black(spot, strike, deviation, self.sign)
        earned, lost = (point.get(name, 0.0) for name in ("dividend", "rate")[:: int(self.sign)])
        spared = ops.maximum(-lost, 0.0)  # by exercise, of a negative yield; it sets in with no kink
        carry = (ops.maximum(earned, 0.0) + spared * spared / (spared + 0.01) + _LEAST_CARRY) * point[
            "maturity"
        ]
        size = _lesser(worth, strike * _lesser(_AT_THE_MONEY * deviation, 2.0 * carry))
        gap = european - exercise
        square = 0.5 * (gap + ops.sqrt(gap * gap + size * size + TINY)) + TINY
        return {"exercise": exercise, "root": ops.sqrt(square), "reach": size / ops.sqrt(square + size)}

    def price(self, terms: Point, n: Value) -> Value:
        root = ops.maximum(terms["root"] + terms["reach"] * n, 0.0)
        return terms["exercise"] + root * root
