"""American puts by Kim's integral equation, on finer and finer grids until two agree.

The strike and the maturity are 1, so `rate` and `dividend` stand for their products with the
maturity and `vol` for vol·√maturity. With τ left to run, a boundary lies at `start · exp(vol·√τ·g)`,
and its shape `g` is a polynomial in `√(τ / horizon)`. Newton's method makes the put's delta −1 on
the boundary at each node: the collocation of Andersen, Lake and Offengenden (2016).

With `dividend < rate < 0` the put is exercised between two boundaries, which may meet. Until they
do, each solves its own equation (Andersen and Lake, 2021). `side` is 1 for the upper, −1 the lower.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.special import roots_jacobi

from asymcli.core.box import Column
from asymcli.maths.black import black
from asymcli.pricers.numerics.simd import exp, expm1, helper, kernel, normal

Market = tuple[float, float, float]  # rate, dividend, vol

SETTLED = 25.0  # after this many of its time constants a boundary is taken as flat

NODES = (5, 8, 12, 16, 24, 32, 48, 64, 96, 128)
AGREEMENT = 2e-8  # between two grids, as a fraction of the strike; the finer one's price is kept
LEAST_DEVIATION = 1e-9  # below this vol·√maturity, randomness adds less than AGREEMENT


class Grid(NamedTuple):
    """Node `i` integrates over the earlier times `τᵢ·sin²θ`; each (i, θ) is one entry of a flat array."""

    root_time: Column  # √(τᵢ / horizon)
    sine: Column
    cosine: Column
    weight: Column
    interpolation: Column  # [node, entry]: from the shape at the nodes to the shape at the entries
    chebyshev: Column  # [degree, node]: from the shape at the nodes to its coefficients
    premium_sine: Column  # the rule for the premium's integral, in the same variable θ
    premium_cosine: Column
    premium_weight: Column


@helper
def start_of(market: Market, side: float) -> float:
    """The boundary at expiry."""
    rate, dividend, _ = market
    return rate / dividend if side < 0.0 or dividend > rate > 0.0 else 1.0


@helper
def settling_rate(market: Market) -> float:
    """The exponential rate at which a boundary approaches the perpetual put's."""
    rate, dividend, vol = market
    return rate + 0.5 * ((rate - dividend) / vol - 0.5 * vol) ** 2


@helper
def _guess(market: Market, side: float, horizon: float, grid: Grid, shape: Column) -> None:
    """The expansion near expiry, bent towards the perpetual boundary where there is one."""
    rate, dividend, vol = market
    log_start = math.log(start_of(market, side))
    power = ((rate - dividend) / vol - 0.5 * vol + side * math.sqrt(2.0 * settling_rate(market))) / vol
    room = side * (math.log1p(1.0 / power) + log_start)
    for i in range(len(shape)):
        root = grid.root_time[i] * math.sqrt(horizon)
        pull = 5.0 * abs(rate - dividend) * root / vol + 7.0 * abs(dividend) * root * root
        depth = math.sqrt(0.41 + 2.0 * math.log1p(1.0 / pull)) + 0.5 * vol * root + log_start / (vol * root)
        depth = max(depth, 0.64) if side > 0.0 else 0.64
        if 0.0 < room < math.inf:
            depth = -math.expm1(-depth * vol * root / room) * room / (vol * root)
        shape[i] = -side * depth


@helper
def _equations(
    market: Market, side: float, horizon: float, grid: Grid, shape: Column, system: Column, work: Column
) -> float:
    """Fill `system` with the Jacobian and, as its last column, the residuals; return their squared norm.

    A residual is the log of the ratio of the positive to the negative terms of 1 + delta. Unlike their
    difference, that is close to linear far into the normal's tails.
    """
    rate, dividend, vol = market
    nodes, entries = grid.interpolation.shape
    each = entries // nodes
    start = start_of(market, side)
    income = rate if start == 1.0 else dividend
    surplus = income - dividend
    drift = (rate - dividend) / vol + 0.5 * vol
    roots, own, earlier = work[0], work[1], work[2]
    for i in range(nodes):
        for k in range(i * each, (i + 1) * each):
            roots[k], own[k], earlier[k] = grid.root_time[i] * math.sqrt(horizon), shape[i], 0.0
    for j in range(nodes):
        for k in range(entries):
            earlier[k] += shape[j] * grid.interpolation[j, k]

    terms = np.empty((5, entries))
    for k in range(entries):
        root, sine, cosine = roots[k], grid.sine[k], grid.cosine[k]
        secant = 1.0 / cosine
        d = (own[k] - earlier[k] * sine) * secant + drift * root * cosine
        cdf, pdf = normal(side * d)
        scale = grid.weight[k] * root * exp(-dividend * (root * cosine) ** 2)
        change = income * expm1(-vol * root * sine * earlier[k])
        flow = scale * pdf * (change + surplus) / vol
        terms[0, k] = scale * root * cosine * abs(dividend) * cdf
        terms[1, k] = scale * root * abs(dividend) * pdf * side  # its slope in the node's own shape
        terms[2, k] = flow
        terms[3, k] = -flow * d * secant  # likewise
        terms[4, k] = scale * pdf * (change + income) * root

    norm = 0.0
    paying = 1.0 if side * dividend > 0.0 else 0.0  # which side of the ratio the dividends are on
    for i in range(nodes):
        first = np.uint64(i * each)
        dividends = dividends_slope = flows = flows_slope = 0.0
        for k in range(np.uint64(each)):
            dividends += terms[0, first + k]
            dividends_slope += terms[1, first + k]
            flows += terms[2, first + k]
            flows_slope += terms[3, first + k]
        root = roots[first]
        cdf, pdf = normal(shape[i] + math.log(start) / (vol * root) + drift * root)
        european = exp(-dividend * root * root) if side > 0.0 else 0.0
        over = 1.0 / (european * cdf + paying * dividends)
        under = 1.0 / (flows + (1.0 - paying) * dividends)
        of_dividends = paying * over - (1.0 - paying) * under
        for k in range(np.uint64(each)):
            at = first + k
            earlier[at] = grid.sine[at] * (
                under * (terms[3, at] + terms[4, at]) - of_dividends * terms[1, at]
            )
        for j in range(nodes):
            total = 0.0
            for k in range(np.uint64(each)):
                total += earlier[first + k] * grid.interpolation[j, first + k]
            system[i, j] = total
        system[i, i] += over * european * pdf + of_dividends * dividends_slope - under * flows_slope
        system[i, nodes] = math.log(under / over)
        norm += system[i, nodes] ** 2
    return norm


@helper
def _eliminate(system: Column, solution: Column) -> None:
    """Gaussian elimination with pivoting; LAPACK's overhead is larger than the work at this size."""
    size = len(solution)
    for i in range(size):
        pivot = i
        for row in range(i + 1, size):
            if abs(system[row, i]) > abs(system[pivot, i]):
                pivot = row
        for j in range(size + 1):
            system[i, j], system[pivot, j] = system[pivot, j], system[i, j]
        for row in range(i + 1, size):
            factor = system[row, i] / system[i, i]
            for j in range(np.uint64(i + 1), np.uint64(size + 1)):
                system[row, j] -= factor * system[i, j]
    for i in range(size - 1, -1, -1):
        total = system[i, size]
        for j in range(i + 1, size):
            total -= system[i, j] * solution[j]
        solution[i] = total / system[i, i]


@helper
def solve(market: Market, side: float, horizon: float, grid: Grid, shape: Column) -> bool:
    """Improve `shape` in place by damped Newton steps, from a guess if it is NaN. A failure leaves NaN."""
    nodes, entries = grid.interpolation.shape
    system, work, step = np.empty((nodes, nodes + 1)), np.empty((3, entries)), np.empty(nodes)
    if math.isnan(shape[0]):
        _guess(market, side, horizon, grid, shape)
    best = math.inf
    for _ in range(60):
        norm = _equations(market, side, horizon, grid, shape, system, work)
        if norm < best:
            best = norm
            _eliminate(system, step)
            for i in range(nodes):
                shape[i] -= step[i]
            if norm < 1e-11:
                return True
        elif best == math.inf:
            break
        else:
            for i in range(nodes):
                step[i] *= 0.5
                shape[i] += step[i]
    shape[0] = math.nan
    return False


@helper
def solve_pair(market: Market, longest: float, horizon: float, grid: Grid, shapes: Column) -> float:
    """Solve both boundaries up to `longest`, or to where they meet; return that horizon, or NaN.

    A boundary ceases to exist soon after the meeting, so the secant method approaches it from below.
    """
    vol = market[2]
    opening = -math.log(start_of(market, -1.0))
    root = min(math.sqrt(horizon) if horizon > 0.0 else 0.1 * opening / vol, math.sqrt(longest))
    last_root, last_gap = 0.0, opening
    for _ in range(80):
        solved = True
        for index in range(2):
            solved &= solve(market, 1.0 - 2.0 * index, root * root, grid, shapes[index])
        if not solved:
            root = 0.5 * (root + last_root)
            continue
        gap = opening + vol * root * (shapes[0, -1] - shapes[1, -1])
        if gap > 0.0 and root >= math.sqrt(longest):
            return longest
        if abs(gap) < 1e-7 * opening:
            return root * root
        slope = (gap - last_gap) / (root - last_root)
        last_root, last_gap = root, gap
        root = min(root - gap / slope if slope < 0.0 else math.inf, 2.0 * root, math.sqrt(longest))
    return math.nan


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
    """American puts at maturity 1, and the number of nodes that each took. All shapes are (points,).

    A price is NaN if no two grids agree. Given `nodes`, each row stops at that grid, so that prices are
    smooth enough for finite differences.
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
