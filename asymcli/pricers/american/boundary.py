"""The exercise boundaries of an American put, from Kim's integral equation.

The strike and the maturity are 1, so `rate` and `dividend` stand for their products with the
maturity and `vol` for vol·√maturity. With τ left to run, a boundary lies at `start · exp(vol·√τ·g)`,
and its shape `g` is a polynomial in `√(τ / horizon)`. Newton's method makes the put's delta −1 on
the boundary at each node: the collocation of Andersen, Lake and Offengenden (2016).

With `dividend < rate < 0` the put is exercised between two boundaries, which may meet. Until they
do, each solves its own equation (Andersen and Lake, 2021). `side` is 1 for the upper, −1 the lower.
"""

import math
from typing import NamedTuple

import numpy as np

from asymcli.core.box import Column
from asymcli.pricers.numerics.simd import exp, expm1, helper, normal

Market = tuple[float, float, float]  # rate, dividend, vol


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
