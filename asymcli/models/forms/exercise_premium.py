"""An American price as a correction to the European one, alike at every maturity."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.black import TINY, black
from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form
from asymcli.structure import Formula, intrinsic

_AT_THE_MONEY = 0.4  # a price there, over the strike and the deviation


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
        # Where the drift is adverse, the price at zero rates is the nearer to the American one.
        worth, most = european + black(spot, strike, deviation, self.sign), _AT_THE_MONEY * deviation * strike
        size, gap = worth * most / (worth + most), european - exercise
        square = 0.5 * (gap + ops.sqrt(gap * gap + 0.25 * size * size + TINY)) + TINY
        return {"exercise": exercise, "root": ops.sqrt(square), "reach": size / ops.sqrt(square + size)}

    def price(self, terms: Point, n: Value) -> Value:
        root = ops.maximum(terms["root"] + terms["reach"] * n, 0.0)
        return terms["exercise"] + root * root
