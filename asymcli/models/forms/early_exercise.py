"""An American price that meets its exercise value smoothly."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.black import black
from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form
from asymcli.models.market import Market
from asymcli.structure import SIGN, Formula, Structure, intrinsic


@dataclass(frozen=True)
class EarlyExercise(Form):
    """`exercise value + max(root + scale · n, 0)²`

    An American price leaves its exercise value quadratically, with a jump in gamma that no smooth
    network can follow. The square root of the gap is smooth there, so the network learns that.
    `root` is its value at zero rates.
    """

    sign: float
    scale: float

    @classmethod
    def suited(cls, structure: Structure, market: Market | None, spread: float) -> Form | None:
        return (
            cls(SIGN[structure.american], 0.3 * ops.sqrt(spread)) if market and structure.american else None
        )

    def guarantees(self) -> list[Formula]:
        return [intrinsic("call" if self.sign > 0 else "put", discounted=False)]

    def terms(self, point: Point, guide: Point) -> Point:
        spot, strike = point["spot"], point["strike"]
        opposite = black(spot, strike, guide["deviation"], -self.sign)
        return {"exercise": self.sign * (spot - strike), "root": ops.sqrt(opposite + 1e-4 * self.scale**2)}

    def price(self, terms: Point, n: Value) -> Value:
        root = ops.maximum(terms["root"] + self.scale * n, 0.0)
        return terms["exercise"] + root * root
