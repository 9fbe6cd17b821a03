"""Two straight lines joined smoothly: equations 5 and 6 of the asymptotic-network paper."""

from asymcli.maths import ops
from asymcli.maths.dual import Value, plain

Line = tuple[Value, Value]
"""A slope, and the line's value at its limit."""


def position(x: Value, limits: tuple[float, float]) -> Value:
    """0 at the lower limit and below, 1 at the upper limit and above."""
    low, high = limits
    return (ops.minimum(ops.maximum(x, low), high) - low) / (high - low)


def joined_lines(x: Value, limits: tuple[float, float], lower: Line, upper: Line) -> Value:
    """Each line beyond its limit, and between them the cubic that keeps value and slope continuous."""
    low, high = limits
    t = position(x, limits)
    s = 1.0 - t
    below, above = ops.where(plain(x) < low, x - low, 0.0), ops.where(plain(x) > high, x - high, 0.0)
    rise = t * t * (3.0 - 2.0 * t)
    slopes = lower[0] * ((high - low) * t * s * s + below) + upper[0] * (above - (high - low) * t * t * s)
    return lower[1] * (1.0 - rise) + upper[1] * rise + slopes


def window(x: Value, limits: tuple[float, float]) -> Value:
    """`(x − LL)² (x − UL)²` scaled to peak at 1, and zero beyond the limits."""
    t = position(x, limits)
    bump = 4.0 * t * (1.0 - t)
    return bump * bump
