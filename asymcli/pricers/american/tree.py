"""American puts on the binomial tree of Cox, Ross and Rubinstein (1979)."""

import math

import numpy as np

from asymcli.core.box import Column
from asymcli.pricers.numerics.simd import kernel


@kernel
def _roll_back(spot: float, strike: float, rate: float, dividend: float, vol: float, steps: int) -> float:
    growth, jump = (rate - dividend) / steps, max(vol / math.sqrt(steps), 1e-14)
    # At low vol the plain tree's probability leaves [0, 1], so the nodes take the drift that it cannot.
    tilt = min(max(growth, -0.5 * jump), 0.5 * jump)
    up = (math.expm1(tilt) - math.expm1(-jump)) / (2.0 * math.sinh(jump))
    discount = math.exp(-rate / steps)
    rungs = np.empty((2, steps + 1))  # the spot's even and odd levels, from the lowest up
    for level in range(2 * steps + 1):
        rungs[level % 2, level // 2] = math.exp(min((level - steps) * jump, 500.0))
    values = np.zeros(steps + 2)
    for left in range(steps + 1):
        centre = spot * math.exp((growth - tilt) * (steps - left))
        levels = rungs[left % 2, left // 2 :]
        for node in range(steps - left + 1):
            held = discount * (values[node] + up * (values[node + 1] - values[node]))
            values[node] = max(held, strike - centre * levels[node])
    return values[0]


def put(spot: Column, strike: Column, rate: Column, dividend: Column, vol: Column, steps: Column) -> Column:
    """American puts at maturity 1, so rates and vol are those of the whole life. Shapes are (points,)."""
    rows = zip(spot, strike, rate, dividend, vol, steps.astype(np.int64), strict=True)
    return np.array([_roll_back(*row) for row in rows])
