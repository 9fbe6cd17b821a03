"""`exp`, `log` and `tanh` as arithmetic with no branch, good to a few units in the last place.

Two operations move bits. `power_of_two(WHOLE + 1023 + k)` is 2^k, and `exponent(2^k)` is the reverse.
"""

import math
from collections.abc import Sequence

from asymcli.compiler.graph import Node
from asymcli.compiler.tracing import Traced, apply
from asymcli.maths import ops

WHOLE = 1.5 * 2.0**52  # a sum with this is rounded to a whole number, which stands in its lowest bits
_BIASED = WHOLE + 1023.0
_LOG_2 = math.log(2.0)
# Its leading bits, whose product with any exponent is exact, and the rest.
_LOG_2_HIGH, _LOG_2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10


def _polynomial(coefficients: Sequence[float], x: Traced) -> Traced:
    """Horner's rule, with the highest coefficient first."""
    total = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


def _in_octaves(x: Traced, octave: float) -> tuple[Traced, Traced]:
    """The whole number k nearest to `x / octave`, and 2^k / 2."""
    rounded = x * (1.0 / octave) + (_BIASED - 1.0)
    return rounded - (_BIASED - 1.0), apply("power_of_two", rounded.node)


def exp(node: Node) -> Node:
    """`2^k · exp(x − k · log 2)`, the second by Taylor's series. It is zero where it would be subnormal."""
    x = ops.minimum(ops.maximum(Traced(node), -708.4), 710.0)
    k, half_power = _in_octaves(x, _LOG_2)
    rest = x - k * _LOG_2_HIGH - k * _LOG_2_LOW
    return (half_power * _polynomial([2.0 / math.factorial(n) for n in range(13, -1, -1)], rest)).node


def tanh(node: Node) -> Node:
    """Lambert's continued fraction for what is left after whole octaves, then the addition formula."""
    x = ops.minimum(ops.maximum(Traced(node), -20.0), 20.0)
    k, half_power = _in_octaves(x, 0.5 * _LOG_2)
    rest = x - k * (0.5 * _LOG_2)
    square = rest * rest
    odd = rest * _polynomial([21.0, 1260.0, 10395.0], square)
    even = _polynomial([1.0, 210.0, 4725.0, 10395.0], square)
    growth, both = half_power - 0.5, odd + even
    # Two products, so that each fuses with its sum.
    return ((growth * both + odd) / (both * growth + even)).node


def log(node: Node) -> Node:
    """`k · log 2 + 2 · artanh((m − 1) / (m + 1))`, where x = 2^k · m and m is near 1."""
    x = Traced(node)
    small = x < 1.0
    scaled = x * ops.where(small, 2.0**54, 2.0**-54)  # clear of subnormals and of overflow
    k = apply("exponent", (scaled * math.sqrt(2.0)).node) - _BIASED
    m = scaled * apply("power_of_two", (_BIASED - k).node)
    ratio = (m - 1.0) / (m + 1.0)
    series = ratio * _polynomial([2.0 / n for n in range(19, 0, -2)], ratio * ratio)
    result = (k + ops.where(small, -54.0, 54.0)) * _LOG_2 + series
    at_zero_or_below = ops.where(x == 0.0, -math.inf, math.nan)
    return ops.where(x <= 0.0, at_zero_or_below, ops.where(x < math.inf, result, x)).node


FORMULAS = {"exp": exp, "log": log, "tanh": tanh}
