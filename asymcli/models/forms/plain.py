"""The core's output, shifted and scaled."""

from dataclasses import dataclass

from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form, Plateaus, clipped


@dataclass(frozen=True)
class Plain(Form):
    """`shift + scale · n`"""

    shift: float
    scale: float
    plateaus: Plateaus = (None, None)

    def price(self, terms: Point, n: Value) -> Value:
        return clipped(self.shift + self.scale * n, self.plateaus)
