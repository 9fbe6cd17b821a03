"""A price that is a straight line beyond two limits."""

from dataclasses import dataclass

from asymcli.maths.dual import Point, Value
from asymcli.maths.pasting import joined_lines, window
from asymcli.models.forms.base import Form


@dataclass(frozen=True)
class StraightTails(Form):
    """`A(x) + z(x) · n`: a straight line beyond each limit, as in the asymptotic-network paper."""

    axis: str
    limits: tuple[float, float]
    scale: float
    # The lower line's slope and value at its limit, then the upper line's, in units of `scale` and the
    # half distance between the limits, so that an optimiser sees numbers near one.
    parameters: tuple[Value, ...]

    def terms(self, point: Point, guide: Point) -> Point:
        return {"x": point[self.axis], "window": self.scale * window(point[self.axis], self.limits)}

    def asymptote(self, x: Value) -> Value:
        per_unit = 2.0 / (self.limits[1] - self.limits[0])
        lower_slope, lower, upper_slope, upper = self.parameters
        lines = (lower_slope * per_unit, lower), (upper_slope * per_unit, upper)
        return self.scale * joined_lines(x, self.limits, *lines)

    def price(self, terms: Point, n: Value) -> Value:
        return self.asymptote(terms["x"]) + terms["window"] * n
