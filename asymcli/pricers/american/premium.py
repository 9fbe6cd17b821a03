"""An American put's price from its boundaries: the European price plus Kim's early-exercise premium.

Units are those of `boundary.py`: the strike and the maturity are 1.
"""

import math

import numpy as np

from asymcli.core.box import Column
from asymcli.pricers.american.boundary import Grid, Market, settling_rate, solve, solve_pair, start_of
from asymcli.pricers.numerics.simd import exp, helper, kernel, normal

SETTLED = 25.0  # after this many of its time constants a boundary is taken as flat


@helper
def _log_boundary(market: Market, side: float, horizon: float, shape: Column) -> float:
    """The log of the boundary at the horizon and beyond."""
    return math.log(start_of(market, side)) + market[2] * math.sqrt(horizon) * shape[-1]


@helper
def _earnings(
    spot: float, market: Market, side: float, horizon: float, end: float, grid: Grid, shape: Column
) -> float:
    """The present value of interest less dividends, earned below a boundary while under `end` is left."""
    rate, dividend, vol = market
    nodes, points = len(shape), len(grid.premium_sine)
    moneyness = math.log(spot / start_of(market, side))
    # At low vol the integrand steps where the forward crosses the boundary, so a panel ends there.
    crossing = 1.0 - (_log_boundary(market, side, horizon, shape) - math.log(spot)) / (rate - dividend)
    split = crossing if abs(rate - dividend) > 3.0 * vol and 0.0 < crossing < end else 0.0
    work, total = np.empty((4, points)), 0.0
    for panel in range(0 if split > 0.0 else 1, 2):
        low, high = (split, end) if panel else (0.0, split)
        for k in range(points):
            work[0, k] = math.sqrt(min(low + (high - low) * grid.premium_sine[k] ** 2, horizon))
        for k in range(points):
            work[1, k] = 2.0 * work[0, k] / math.sqrt(horizon) - 1.0
            work[2, k] = work[3, k] = 0.0
        for degree in range(nodes - 1, -1, -1):  # Clenshaw's recurrence
            coefficient = 0.0
            for j in range(nodes):
                coefficient += grid.chebyshev[degree, j] * shape[j]
            for k in range(points):
                work[2, k], work[3, k] = coefficient + 2.0 * work[1, k] * work[2, k] - work[3, k], work[2, k]
        for k in range(points):
            depth = vol * work[0, k] * (work[2, k] - work[1, k] * work[3, k])
            wait = (1.0 - high) + (high - low) * grid.premium_cosine[k] ** 2
            deviation = vol * math.sqrt(wait)
            d = (depth - moneyness - (rate - dividend) * wait) / deviation + 0.5 * deviation
            interest = rate * exp(-rate * wait) * normal(d)[0]
            dividends = dividend * spot * exp(-dividend * wait) * normal(d - deviation)[0]
            total += (high - low) * grid.premium_weight[k] * (interest - dividends)
    return total


@kernel
def premiums(rows: Column, grid: Grid, shapes: Column, horizons: Column, out: Column) -> None:
    """The premium for each row of (spot, rate, dividend, vol): −∞ to exercise now, NaN if unsolved.

    `shapes` and `horizons` bring a coarser grid's solution, or NaN, and take this one's.
    """
    for row in range(len(rows)):
        spot, market = rows[row, 0], (rows[row, 1], rows[row, 2], rows[row, 3])
        longest = SETTLED / max(settling_rate(market), SETTLED)
        sides = 2 if market[0] < 0.0 else 1
        if sides == 2:
            horizon = solve_pair(market, longest, horizons[row], grid, shapes[row])
        else:
            horizon = longest if solve(market, 1.0, longest, grid, shapes[row, 0]) else math.nan
        horizons[row] = horizon
        exercise = horizon == longest
        end = 1.0 if exercise else horizon
        premium = 0.0
        for index in range(sides):
            side, shape = 1.0 - 2.0 * index, shapes[row, index]
            premium += side * _earnings(spot, market, side, horizon, end, grid, shape)
            exercise &= side * (_log_boundary(market, side, horizon, shape) - math.log(spot)) >= 0.0
        out[row] = -math.inf if exercise else premium
