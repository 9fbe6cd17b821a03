"""The normal distribution and Black's formula."""

import math

import numpy as np

from asymcli.maths import ops
from asymcli.maths.dual import Dual, Value, chain

TINY = 1e-100
"""The floor under a logarithm's or a square root's argument; its square and inverse square are finite."""

# ONNX Runtime has no float64 erf. For x ≥ 0, N(−x) = exp(−x²/2) / (x + 4) · P((x − 4) / (x + 4)), and
# these are P's coefficients, highest first, interpolated at Chebyshev nodes: relative error 1.2e-15.
_TAIL = (
    7.754056101691036e-09, 1.3322113810338022e-08, -6.16316776446724e-08, -1.497168938734232e-07,
    2.450376423004324e-07, 1.0133616922931425e-06, -6.109827630245343e-07, -5.913988815438334e-06,
    7.082189953987049e-07, 3.514198357537013e-05, -1.905787306824859e-06, -0.00023109422773409552,
    0.0001333438561459581, 0.0016308183494814514, -0.0034796923175219297, -0.0075401889578512555,
    0.06039657488809536, -0.18652185795998427, 0.38713740074227876, -0.6078966419718886,
    0.7552851304157513,
)  # fmt: skip


def normal_pdf(x: Value) -> Value:
    """The standard normal density, exp(−x² / 2) / √(2π)."""
    return ops.exp(-0.5 * x * x) * (1.0 / math.sqrt(2.0 * math.pi))


def normal_cdf(x: Value) -> Value:
    """The standard normal distribution function N(x), accurate far into its lower tail."""
    if type(x) is float:
        return 0.5 * math.erfc(-x * math.sqrt(0.5))
    if isinstance(x, Dual):
        return chain(lambda v: (normal_cdf(v), (normal_pdf(v),)), x)
    sign = ops.sign(x)
    inverse = 1.0 / (sign * x + 4.0)
    t = 1.0 - 8.0 * inverse
    polynomial = _TAIL[0] * t + _TAIL[1]
    for coefficient in _TAIL[2:]:
        polynomial *= t
        polynomial += coefficient
    return 0.5 + 0.5 * sign - sign * polynomial * inverse * ops.exp(-0.5 * x * x)


def log_ratio(a: Value, b: Value) -> Value:
    """`log(a / b)`, finite when either is zero."""
    return ops.log(ops.maximum(a, TINY) / ops.maximum(b, TINY))


def black(asset: Value, cash: Value, deviation: Value, sign: float) -> Value:
    """The value of a call (`sign` 1) or put (−1) that exchanges two present values.

    `asset` is the discounted forward, `cash` the discounted strike, and `deviation` is vol·√maturity.

    >>> round(black(100.0, 100.0, 0.2, 1.0), 6)
    7.965567
    """

    def parts(asset: Value, cash: Value, deviation: Value) -> tuple[Value, Value, Value, Value]:
        deviation = sign * ops.maximum(deviation, TINY)
        d1 = log_ratio(asset, cash) / deviation + 0.5 * deviation
        both = d1, d1 - deviation
        # One long array in place of two halves the calls, between which threads wait for each other.
        chances = normal_cdf(np.stack(both)) if type(d1) is np.ndarray else [*map(normal_cdf, both)]
        of_asset, of_cash = sign * chances[0], -sign * chances[1]
        return asset * of_asset + cash * of_cash, of_asset, of_cash, d1

    def rule(asset: Value, cash: Value, deviation: Value) -> tuple[Value, tuple[Value, ...]]:
        price, of_asset, of_cash, d1 = parts(asset, cash, deviation)
        return price, (of_asset, of_cash, asset * normal_pdf(d1))

    if isinstance(asset, Dual) or isinstance(cash, Dual) or isinstance(deviation, Dual):
        return chain(rule, asset, cash, deviation)
    return parts(asset, cash, deviation)[0]
