"""Error statistics, and the tolerance that a config sets on them."""

from typing import Annotated

import numpy as np
from pydantic import Field

from asymcli.core.box import Column
from asymcli.core.settings import Positive, Settings, Whole

STATISTICS = ("mean", "rmse", "p99", "max")
# The share of a limit that a run aims at before its verdict, as a search for the worst point may fall short
# of the true largest error by about the rest.
MARGIN = 0.8
_STANDARD_ERRORS = 3.0  # errors have heavy tails, so a few of them understate their own spread


def rms(values: Column) -> float:
    """The root mean square, √(mean(values²))."""
    return float(np.sqrt(np.mean(values**2)))


def error_statistics(errors: Column) -> dict[str, float]:
    """Mean, RMSE, 99th percentile and maximum of the absolute errors."""
    size = np.abs(errors)
    return {
        "mean": float(size.mean()),
        "rmse": rms(size),
        "p99": float(np.quantile(size, 0.99)),
        "max": float(size.max()),
    }


class ErrorLimits(Settings):
    """The largest acceptable value of each statistic of one quantity's absolute error."""

    mean: Positive | None = None
    rmse: Positive | None = None
    p99: Positive | None = None
    max: Positive | None = None

    def by_statistic(self) -> dict[str, float]:
        return {name: limit for name in STATISTICS if (limit := getattr(self, name)) is not None}


class OutputLimits(ErrorLimits):
    """Limits on the price's error, on each named Greek's, and on the count of arbitrage violations."""

    vol: ErrorLimits | None = None  # on Black's implied volatility
    greeks: dict[str, ErrorLimits] = Field(default_factory=dict)
    violations: Annotated[Whole, Field(ge=0)] | None = None

    def by_quantity(self) -> dict[str, dict[str, float]]:
        """The limits on each quantity that has any."""
        every = {"price": self, "vol": self.vol or ErrorLimits(), **self.greeks}
        return {name: limits for name, each in every.items() if (limits := each.by_statistic())}

    def limits_max(self) -> bool:
        """Whether the largest error of any quantity is limited."""
        return any("max" in limits for limits in self.by_quantity().values())


class Tolerance(OutputLimits):
    """A config's `tolerance`. An output with no limits of its own takes those at the top."""

    outputs: dict[str, OutputLimits] = Field(default_factory=dict)

    def of_output(self, name: str) -> "Tolerance":
        own = self.outputs.get(name, self)
        return Tolerance(**{key: getattr(own, key) for key in OutputLimits.model_fields})


def cautious_estimate(errors: Column, statistic: str) -> float:
    """A high estimate of a statistic of all errors, from these at n random points.

    A mean or a mean square gets three standard errors. The tail's factors are rules of thumb: of 300 points
    only three lie beyond their 99th percentile, and fewer say more through their mean. It is no bound, as a
    network on few labels can have its error in one corner, so it only ever decides when to ask for a verdict.
    """
    size, count = np.abs(errors), len(errors)
    if statistic == "max":
        return 4.0 * max(1000 / count, 1.0) ** 0.35 * float(size.max())
    if statistic == "p99":
        return max(
            1.5 * float(np.quantile(size, 0.99)), 6.0 * cautious_estimate(size, "mean") * (count < 300)
        )
    power = 2 if statistic == "rmse" else 1
    values = size**power
    return float(values.mean() + _STANDARD_ERRORS * values.std() / np.sqrt(count)) ** (1 / power)


def safely_met(errors: dict[str, Column], tolerance: Tolerance | None) -> bool:
    """Whether held-out errors, by quantity, show that validation will pass; never if a part is unmeasured."""
    if tolerance is None or tolerance.violations is not None or tolerance.by_quantity().keys() - errors:
        return False
    met = [
        cautious_estimate(errors[quantity], statistic) <= MARGIN * limit
        for quantity, limits in tolerance.by_quantity().items()
        for statistic, limit in limits.items()
    ]
    return bool(met) and all(met)
