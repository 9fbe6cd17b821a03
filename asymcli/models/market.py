"""The few combinations of an option's inputs on which its price mostly depends."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.black import TINY
from asymcli.maths.dual import Point, Value
from asymcli.maths.reversion import mean_variance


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
