"""The few combinations of an option's inputs on which its price mostly depends.

Over a box of many decades the price looks alike in the dimensionless `GROUPS`.

Each is a logarithm, or an inverse sine that becomes one, so that both the last day and the tenth year
take up a fair part of its range.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from asymcli.maths import ops
from asymcli.maths.black import TINY, log_ratio
from asymcli.maths.dual import Point, Value
from asymcli.maths.reversion import mean_variance, memory

_LEAST_VARIANCE = 1e-6  # added to that of the log spot, so that expiry itself is no outlier


def _heston_variance(point: Point) -> Value:
    return mean_variance(point["v0"], point["long_var"], point["kappa"] * point["maturity"] + 1e-4)


_VARIANCE = {
    None: lambda point: 1.0,
    "black-scholes": lambda point: point["vol"] * point["vol"],
    "heston": _heston_variance,
    "rough-heston": _heston_variance,
    "flat-variance": lambda point: point["v0"],
    "variance-gamma": lambda point: point["vol"] * point["vol"] + point["nu"] * point["skew"] * point["skew"],
}


@dataclass(frozen=True)
class Market:
    """Reads `spot`, `strike` and `maturity`, and `rate` and `dividend` where there are such inputs."""

    dynamics: str | None
    level: float = 1.0  # multiplies the volatility; with no dynamics it is the volatility

    def guide(self, point: Point) -> dict[str, Value]:
        """The discounted forward and strike, and a guide to the log spot's standard deviation."""
        time = point["maturity"]
        variance = _VARIANCE[self.dynamics](point) * time
        return {
            "asset": point["spot"] * ops.exp(-point.get("dividend", 0.0) * time),
            "cash": point["strike"] * ops.exp(-point.get("rate", 0.0) * time),
            "deviation": self.level * ops.sqrt(ops.maximum(variance, TINY)),
        }


def _asinh(x: Value) -> Value:
    sign = ops.sign(x)
    return sign * ops.log(sign * x + ops.sqrt(x * x + 1.0))


def _matching_variance(point: Point, power: float) -> Value:
    """About the total variance at which a lognormal spot has the same mean of this power as Heston's has."""
    time = point["maturity"]
    decay, shock = point["kappa"] * time, point["vol_of_vol"] * time
    pull, spread = decay - power * point["rho"] * shock, power * (1.0 - power) * shock * shock
    root = ops.sqrt(pull * pull + spread + _LEAST_VARIANCE)
    kept, per_sum = memory(root), 1.0 / (root + pull)
    share = 0.5 * spread * per_sum * kept
    logarithm = (6.0 - share) / (6.0 - 4.0 * share)  # Padé's −log(1 − share) / share, which cannot cancel
    of_level = 2.0 * per_sum * decay * (1.0 - kept * logarithm)
    return time * (point["v0"] * kept / (1.0 - share) + point["long_var"] * of_level) + _LEAST_VARIANCE


def _heston(point: Point, guide: Point) -> list[Value]:
    """Where the variance is itself volatile, the log spot is near a normal-inverse-Gaussian law.

    Its density has exponential wings and a sharp peak, whose place and width the characteristic
    function's decay gives.
    """
    time, rho, vol_of_vol = point["maturity"], point["rho"], point["vol_of_vol"]
    decay = point["kappa"] * time
    of_today = point["v0"] * time * memory(decay)
    variance = of_today + point["long_var"] * time * (1.0 - memory(decay)) + _LEAST_VARIANCE
    deviation, moneyness = ops.sqrt(variance), log_ratio(guide["asset"], guide["cash"])
    # About the standard deviation of the total variance, over its mean.
    unrest = vol_of_vol * time / ((3.0**0.5 + decay) * deviation)
    supply, width = point["v0"] + point["long_var"] * decay + _LEAST_VARIANCE, ops.sqrt(1.01 - rho * rho)
    from_peak = (rho - moneyness * vol_of_vol / supply) / width
    return [
        ops.log(deviation),
        ops.log(1.0 + decay),
        of_today / variance,
        ops.log((supply * time + _LEAST_VARIANCE) / variance),
        ops.log(0.3 + unrest),
        ops.log(width),
        rho * unrest * deviation / (1.0 + unrest * deviation),
        *(ops.log(_matching_variance(point, power) / variance) for power in (0.5, 0.95)),
        _asinh(moneyness / deviation),
        _asinh(from_peak),
        ops.log(ops.sqrt(1.0 + from_peak * from_peak) + rho * from_peak + width),
    ]


def _rough_heston(point: Point, guide: Point) -> list[Value]:
    """Those of the Heston model whose reversion and shocks add up to as much over the option's life."""
    time = point["maturity"] + _LEAST_VARIANCE
    gain = ops.exp((point["hurst"] - 0.5) * (ops.log(time) - 0.4))
    alike = {**point, "kappa": gain * point["kappa"], "vol_of_vol": gain * point["vol_of_vol"]}
    plain = mean_variance(point["v0"], point["long_var"], point["kappa"] * time)
    rough = mean_variance(point["v0"], point["long_var"], alike["kappa"] * time)
    return [*_heston(alike, guide), ops.log((rough + _LEAST_VARIANCE) / (plain + _LEAST_VARIANCE))]


def _american_put(spot: Value, strike: Value, rate: Value, dividend: Value, point: Point) -> list[Value]:
    """Near expiry the boundary lies at the strike, or where the interest on it equals the dividends.

    Far from expiry it nears the perpetual option's, and the premium fades beyond it as a power of the spot.
    """
    time = point["maturity"]
    deviation = ops.sqrt(point["vol"] * point["vol"] * time + _LEAST_VARIANCE)
    per_deviation, interest, income = 1.0 / deviation, rate * time, dividend * time
    distance = log_ratio(spot, strike) * per_deviation
    from_balance = distance + (_asinh(500.0 * dividend) - _asinh(500.0 * rate)) * per_deviation
    drift = (interest - income) * per_deviation - 0.5 * deviation
    # Each power times the deviation: that of Barone-Adesi and Whaley (1987), and the perpetual one.
    power = drift + ops.sqrt(drift * drift + 2.0 / memory(interest))
    perpetual = drift + ops.sqrt(drift * drift + 2.0 * ops.maximum(interest, 0.0) + 1e-4)
    from_perpetual = distance + ops.log(1.0 + deviation / perpetual) * per_deviation
    spans = (
        distance,
        distance + drift,
        distance * power + 1.0,
        from_perpetual * power,
        from_balance,
        from_balance * (1.0 + ops.sqrt(1.0 + drift * drift)),
        drift,
        60.0 * interest * per_deviation,
        60.0 * income * per_deviation,
    )
    return [ops.log(deviation), ops.log(power), *map(_asinh, spans)]


def _american(point: Point, guide: Point, *, is_call: bool) -> list[Value]:
    """A call is a put on the strike, with the rate and the dividend swapped."""
    spot, strike, rate, dividend = (point.get(name, 0.0) for name in ("spot", "strike", "rate", "dividend"))
    if is_call:
        return _american_put(strike, spot, dividend, rate, point)
    return _american_put(spot, strike, rate, dividend, point)


GROUPS: dict[str, Callable[[Point, Point], list[Value]]] = {
    "heston": _heston,
    "rough-heston": _rough_heston,
    "american-call": partial(_american, is_call=True),
    "american-put": partial(_american, is_call=False),
}
