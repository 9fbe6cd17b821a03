"""Error statistics, and the tolerance that a config sets on them."""

from typing import Annotated

import numpy as np
from pydantic import Field

from asymcli.box import Column
from asymcli.settings import Positive, Settings, Whole

STATISTICS = ("mean", "rmse", "p99", "max")


def rms(values: Column) -> float:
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

    def limits(self) -> dict[str, float]:
        return {name: limit for name in STATISTICS if (limit := getattr(self, name)) is not None}


class Tolerance(ErrorLimits):
    """Limits on the price's error, on each named Greek's, and on the count of arbitrage violations."""

    greeks: dict[str, ErrorLimits] = Field(default_factory=dict)
    violations: Annotated[Whole, Field(ge=0)] | None = None
