"""American puts by Kim's integral equation, on finer and finer grids until two agree.

Units are those of `boundary.py`: the strike and the maturity are 1.
"""

import math
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.special import roots_jacobi

from asymcli.core.box import Column
from asymcli.maths.black import black
from asymcli.pricers.american.boundary import Grid, Market, settling_rate, solve, solve_pair, start_of
from asymcli.pricers.numerics.simd import exp, helper, kernel, normal

SETTLED = 25.0  # after this many of its time constants a boundary is taken as flat

NODES = (5, 8, 12, 16, 24, 32, 48, 64, 96, 128)
AGREEMENT = 2e-8  # between two grids, as a fraction of the strike; the finer one's price is kept
LEAST_DEVIATION = 1e-9  # below this vol·√maturity, randomness adds less than AGREEMENT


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


@cache
def _nodes(count: int) -> Column:
    """Radau points in (−1, 1] for the weight (1 + x)², about that of the shape in the premium.

    The shape's error is then nearly orthogonal to that weight: prices are some thirty times more
    accurate than with Chebyshev points.
    """
    return np.append(roots_jacobi(count - 1, 1.0, 2.0)[0], 1.0)


def _angles(count: int) -> tuple[Column, Column, Column]:
    """Sines, cosines and weights of Gauss's rule on (0, π/2), for the measure 2·sin θ dθ."""
    points, weights = legendre.leggauss(count)
    angle = 0.25 * np.pi * (points + 1.0)
    return np.sin(angle), np.cos(angle), 0.5 * np.pi * weights * np.sin(angle)


@cache
def _to_chebyshev(count: int) -> Column:
    return np.linalg.inv(chebyshev.chebvander(_nodes(count), count - 1)).astype(np.float64)


def _interpolation(count: int, points: Column) -> Column:
    """[node, point]: from values at `count` nodes to their polynomial's at the points."""
    return _to_chebyshev(count).T @ chebyshev.chebvander(points, count - 1).T


@cache
def _grid(count: int) -> Grid:
    root_time = 0.5 * (_nodes(count) + 1.0)
    sine, cosine, weight = _angles(8 * (count // 8 + 1))
    earlier = 2.0 * np.outer(root_time, sine).ravel() - 1.0
    premium_sine, premium_cosine, premium_weight = _angles(8 * (3 * count // 4))
    return Grid(
        root_time,
        np.tile(sine, count),
        np.tile(cosine, count),
        np.tile(weight, count),
        _interpolation(count, earlier),
        _to_chebyshev(count),
        premium_sine,
        premium_cosine,
        premium_weight * premium_cosine,
    )


def _certain_put(spot: Column, strike: Column, rate: Column, dividend: Column) -> Column:
    """The value at vol 0: the best of now, maturity, and the time when interest equals dividends."""
    with np.errstate(all="ignore"):
        turning = np.log(rate * strike / (dividend * spot)) / (rate - dividend)
    times = (0.0, 1.0, np.clip(np.nan_to_num(turning), 0.0, 1.0))
    return np.max([strike * np.exp(-rate * time) - spot * np.exp(-dividend * time) for time in times], axis=0)


def put(
    spot: Column, strike: Column, rate: Column, dividend: Column, vol: Column, nodes: Column | None
) -> tuple[Column, Column]:
    """Prices at maturity 1, NaN where no two grids agree, and the nodes that each took.

    Given `nodes`, a row stops at that grid, so that prices are smooth enough to difference.
    """
    european = black(spot * np.exp(-dividend), strike * np.exp(-rate), vol, -1.0)
    price = np.maximum(np.maximum(european, 0.0), _certain_put(spot, strike, rate, dividend))
    # Exercise earns rate·strike − dividend·spot a year, which must be worth having somewhere in the money.
    early = np.maximum(rate, rate - dividend) > 1e-12
    rows = np.flatnonzero(early & (vol > LEAST_DEVIATION) & (spot > 1e-30 * strike) & (strike > 1e-30 * spot))
    used = np.zeros(len(spot))
    markets = np.column_stack([spot[rows] / strike[rows], rate[rows], dividend[rows], vol[rows]])
    shapes = np.full((len(rows), 2, NODES[0]), np.nan)
    horizons, coarse, last_change = np.full((3, len(rows)), np.nan)
    for count in NODES:
        if not len(rows):
            break
        shapes = np.einsum("rsi,ij->rsj", shapes, _interpolation(shapes.shape[2], _nodes(count)), order="C")
        premium = np.empty(len(rows))
        premiums(markets, _grid(count), shapes, horizons, premium)
        fine = np.maximum(price[rows], european[rows] + strike[rows] * premium)
        change = np.abs(fine - coarse) / np.maximum(strike[rows], fine)
        # An agreement straight after a large change is luck.
        done = (change <= AGREEMENT) & ~(last_change > 50.0 * AGREEMENT)
        if nodes is not None:
            done = np.where(nodes[rows] > 0, (count >= nodes[rows]) & ~np.isnan(fine), done)
        price[rows[done]], used[rows[done]] = fine[done], count
        rows, markets, shapes, horizons = rows[~done], markets[~done], shapes[~done], horizons[~done]
        coarse, last_change = fine[~done], change[~done]
    price[rows] = np.nan
    return price, used
