"""A European price whose core learns its implied volatility."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.black import black
from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form
from asymcli.structure import Formula, intrinsic


@dataclass(frozen=True)
class ImpliedVolatility(Form):
    """Black's formula at the market's guide volatility times `exp(n)`: always within no-arbitrage bounds."""

    sign: float  # 1 for a call, −1 for a put

    def guarantees(self) -> list[Formula]:
        forward = intrinsic("call" if self.sign > 0 else "put", discounted=True)
        return [forward, tuple(term for term in forward if term.weight > 0)]

    def terms(self, point: Point, guide: Point) -> Point:
        return guide

    def deviation(self, terms: Point, n: Value) -> Value:
        """The implied vol·√maturity."""
        return terms["deviation"] * ops.exp(n)

    def price(self, terms: Point, n: Value) -> Value:
        return black(terms["asset"], terms["cash"], self.deviation(terms, n), self.sign)
