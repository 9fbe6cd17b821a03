"""Dimensionless groups of an option's inputs, in which its price looks alike over a box of many decades.

Each is a logarithm, or an inverse sine that becomes one, so that both the last day and the tenth year
take up a fair part of its range.
"""

from collections.abc import Callable

from asymcli.maths import ops
from asymcli.maths.black import log_ratio
from asymcli.maths.dual import Point, Value
from asymcli.maths.reversion import memory

HESTON_INPUTS = ("v0", "kappa", "long_var", "vol_of_vol", "rho")

_LEAST_VARIANCE = 1e-6  # added to that of the log spot, so that expiry itself is no outlier


def _asinh(x: Value) -> Value:
    sign = ops.sign(x)
    return sign * ops.log(sign * x + ops.sqrt(x * x + 1.0))


def _heston(point: Point, guide: Point) -> list[Value]:
    """Where the variance is itself volatile, the log spot is near a normal-inverse-Gaussian law.

    Its density has a sharp peak, whose place and width follow from `rho`, and exponential wings.
    """
    time, rho = point["maturity"], point["rho"]
    decay = point["kappa"] * time
    of_today = point["v0"] * time * memory(decay)
    variance = of_today + point["long_var"] * time * (1.0 - memory(decay)) + _LEAST_VARIANCE
    deviation = ops.sqrt(variance)
    moneyness = log_ratio(guide["asset"], guide["cash"]) / deviation
    # About the standard deviation of the total variance, over its mean.
    unrest = 1.3 * point["vol_of_vol"] * time / ((3.0**0.5 + decay) * deviation)
    width = ops.sqrt(1.01 - rho * rho)
    from_peak = (rho - moneyness * unrest) / width
    return [
        ops.log(deviation),
        ops.log(1.0 + decay),
        of_today / variance,
        ops.log(0.4 + unrest),
        ops.log(width),
        rho * unrest * deviation / (1.0 + unrest * deviation),
        _asinh(moneyness),
        _asinh(from_peak),
        ops.log(ops.sqrt(1.0 + from_peak * from_peak) + rho * from_peak + width),
    ]


def _early_exercise(point: Point, guide: Point) -> list[Value]:
    """Near expiry the boundary lies at the strike, or where the interest on it equals the dividends."""
    time, rate, dividend = point["maturity"], point.get("rate", 0.0), point.get("dividend", 0.0)
    deviation = ops.sqrt(point["vol"] * point["vol"] * time + _LEAST_VARIANCE)
    moneyness, per_rate = log_ratio(point["spot"], point["strike"]), time / deviation
    from_balance = moneyness + _asinh(500.0 * dividend) - _asinh(500.0 * rate)
    return [
        ops.log(deviation),
        _asinh(moneyness / deviation),
        _asinh(from_balance / deviation),
        _asinh((rate - dividend) * per_rate),
        _asinh(60.0 * rate * per_rate),
        _asinh(60.0 * dividend * per_rate),
    ]


GROUPS: dict[str, Callable[[Point, Point], list[Value]]] = {
    "heston": _heston,
    "early-exercise": _early_exercise,
}
