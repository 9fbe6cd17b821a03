"""Straight tails with many inputs: lines that follow the other inputs, and a network between them."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.black import TINY
from asymcli.maths.dual import Point, Value
from asymcli.maths.pasting import position, window
from asymcli.models.forms.base import Form
from asymcli.models.tails import Line, line_value


@dataclass(frozen=True)
class BlendedLines(Form):
    """`(1 − w) · lower + w · upper + z · n`

    Between the limits w rises from 0 to 1, and z vanishes at them. Each line is a fixed part, plus each of
    the `free` products times its parameter.
    """

    axis: str
    limits: tuple[float, float]  # of the axis, or of its logarithm
    logarithmic: bool
    odds: float  # of w halfway between the limits, which put its rise where the price bends
    scale: float
    lower: Line
    upper: Line
    free: tuple[Line, Line]
    parameters: tuple[Value, ...]

    def terms(self, point: Point, guide: Point) -> Point:
        x = ops.log(ops.maximum(point[self.axis], TINY)) if self.logarithmic else point[self.axis]
        t = position(x, self.limits)
        rising, falling = t * t, (1.0 - t) * (1.0 - t)
        rising, falling = self.odds * rising * rising * rising, falling * falling * falling
        shares = falling / (rising + falling), rising / (rising + falling)
        free = [
            share * line_value((product,), point)
            for share, line in zip(shares, self.free, strict=True)
            for product in line
        ]
        fixed = shares[0] * line_value(self.lower, point) + shares[1] * line_value(self.upper, point)
        return {"fixed": fixed, "window": self.scale * window(x, self.limits)} | {
            str(k): term for k, term in enumerate(free)
        }

    def price(self, terms: Point, n: Value) -> Value:
        lines = sum(
            (parameter * terms[str(k)] for k, parameter in enumerate(self.parameters)), terms["fixed"]
        )
        return lines + terms["window"] * n
