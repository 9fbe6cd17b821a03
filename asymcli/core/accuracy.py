"""Error statistics, and the tolerance that a config sets on them."""

from typing import Annotated

import numpy as np
from pydantic import Field

from asymcli.core.box import Column
from asymcli.core.settings import Positive, Settings, Whole

STATISTICS = ("mean", "rmse", "p99", "max")
# The share of each limit that 1,000 held-out labels must meet, and the power of their count by which it
# shrinks for fewer: a few points say less about the tail of many thousands than about their mean.
_SAFE = {"mean": (0.85, 0.1), "rmse": (0.75, 0.15), "p99": (0.6, 0.25), "max": (0.2, 0.35)}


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


def safely_met(errors: dict[str, Column], tolerance: Tolerance | None) -> bool:
    """Whether held-out errors, by quantity, show that validation will pass; never if a part is unmeasured."""
    if tolerance is None or tolerance.violations is not None or tolerance.by_quantity().keys() - errors:
        return False
    coverage = min(len(errors["price"]) / 1000, 1.0)
    met = [
        error_statistics(errors[quantity])[name] <= limit * _SAFE[name][0] * coverage ** _SAFE[name][1]
        for quantity, limits in tolerance.by_quantity().items()
        for name, limit in limits.items()
    ]
    return bool(met) and all(met)
