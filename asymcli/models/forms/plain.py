"""The core's output, shifted and scaled."""

from dataclasses import dataclass

from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form, Supports, clipped, support_terms


@dataclass(frozen=True)
class Plain(Form):
    """`shift + scale · n`"""

    shift: float
    scale: float
    supports: Supports = (None, None)

    def terms(self, point: Point, guide: Point) -> Point:
        return support_terms(self.supports, point)

    def price(self, terms: Point, n: Value) -> Value:
        return clipped(self.shift + self.scale * n, terms)
