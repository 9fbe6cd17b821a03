"""Exponential tails: beyond a limit, the price is its asymptote plus a gap that decays."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from asymcli.maths import ops
from asymcli.maths.dual import Point, Value, differentiate, plain
from asymcli.structure import Formula, evaluate

Line = tuple[tuple[Formula, ...], ...]
"""A sum of products of formulas: straight along the axis, and a function of the other inputs."""


def line_value(line: Line, point: Point) -> Value:
    """An asymptote's value at a point."""
    return sum((math.prod([evaluate(f, point) for f in product], start=1.0) for product in line), 0.0)


@dataclass(frozen=True)
class ExponentialTails:
    """At distance t past a limit the gap is `(g + (g′ + λg)·t)·exp(−λt)`.

    g and g′ are the fitted model's own gap and its slope at the limit, so value and slope are
    continuous, and λ is −g′/g, the rate at which that gap is already closing. All three follow the
    other inputs. Between the limits the fitted model is untouched: the tails set no error floor.
    """

    axis: str
    limits: tuple[float, float]
    lower: Line
    upper: Line
    negligible: float  # a gap this small is the fit's own error and says nothing of the rate

    def asymptote(self, point: Point) -> Value:
        """The line of the nearer limit."""
        is_upper = plain(point[self.axis]) > 0.5 * sum(self.limits)
        return ops.where(is_upper, line_value(self.upper, point), line_value(self.lower, point))

    def price(self, fitted: Callable[[Point], Value], point: Point) -> Value:
        x, (low, high) = point[self.axis], self.limits
        beyond = (plain(x) < low) | (plain(x) > high)
        if ops.namespace(beyond) is np and not np.any(beyond):
            return fitted(point)
        edge = ops.minimum(ops.maximum(x, low), high)
        at_edge = {**point, self.axis: edge}
        gap, slopes = differentiate(lambda p: fitted(p) - self.asymptote(p), at_edge, [self.axis])
        outward = ops.sign(x - edge)
        distance, slope = outward * (x - edge), outward * slopes[self.axis]
        closing = -gap * slope / (gap * gap + self.negligible**2)
        # A gap that is not closing, or is negligible, still must vanish.
        slowest = (0.25 + 20.0 / (1.0 + gap * gap / self.negligible**2)) / (high - low)
        rate = ops.maximum(closing, slowest)
        return self.asymptote(point) + (gap + (slope + rate * gap) * distance) * ops.exp(-rate * distance)
