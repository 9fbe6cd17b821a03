"""Barrier puts on Heston paths, with one direction of the noise integrated exactly.

The variance follows Andersen's (2008) quadratic-exponential scheme, rearranged so that nothing is
divided by `vol_of_vol`. Let Z be the sum of the spot's own shocks. Given all the other noise, the log
spot at each date is a rising straight line in Z, so the path survives for Z on one side of a threshold
and the expected payoff is a piece of Black's formula. That has no jump at the barrier, which lowers
the variance, suits Sobol points, and makes differences with common random numbers sound.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as single
from scipy.special import log_ndtr

from asymcli.core.box import Column
from asymcli.pricers.numerics.simd import exp, helper, inlined, kernel, normal, polynomial
from asymcli.pricers.numerics.sobol import Integers, Singles, SobolPoints, draw, fitted, log

# The columns of a contract: a put at maturity 1. `inflow` is kappa·long_var, and `gap` is how far
# the log spot is from the barrier, positive until it is hit.
COLUMNS = ("asset", "cash", "gap", "carry", "v0", "kappa", "inflow", "vol_of_vol", "rho")
_DYNAMICS = COLUMNS.index("v0")  # the paths depend on the columns from here on
_BARRIER = COLUMNS.index("gap")  # and their survival on those from here on

_EXPONENTIAL = fitted(lambda z: -log_ndtr(-z), -1.0, 6.0, 9)  # a normal's quantile as an exponential's
# Limits that keep float32 squares finite. A call's variance can grow exponentially under its own numeraire.
_LEAST_MEAN, _LEAST_AREA, _MOST_VARIANCE = single(1e-17), single(1e-28), single(1e6)
_ZERO, _HALF, _ONE = single(0.0), single(0.5), single(1.0)
FAR = 40.0  # standard deviations


class Lines(NamedTuple):
    """By step and lane: `side·log(spot / forward)` is `level + slope·side·Z`."""

    level: Singles
    slope: Singles
    area: Singles  # the variance's integral over the step that ends here


@inlined
def _next_variance(mean: single, spread: single, vol_of_vol: single, z: single) -> tuple[single, single]:
    """A draw with this mean and variance `vol_of_vol²·spread`, and its surprise over `vol_of_vol`."""
    size = max(mean, _LEAST_MEAN)
    square, variance = size * size, vol_of_vol * vol_of_vol * spread
    quadratic = variance <= single(1.5) * square
    root = math.sqrt(max(square - _HALF * variance, _ZERO))
    inverse = _ONE / (size + root if quadratic else square + variance)
    share = _HALF * spread * inverse
    surprise = single(2.0) * math.sqrt(share * root) * z + vol_of_vol * share * (z * z - _ONE)
    # The other branch is zero, or with probability `alive` exponential.
    alive = single(2.0) * square * inverse
    excess = polynomial(_EXPONENTIAL, max(z, -_ONE) - single(2.5)) + log(alive)
    jump = max(excess, _ZERO) / alive * size - size
    return (
        min(max(mean + (vol_of_vol * surprise if quadratic else jump), _ZERO), _MOST_VARIANCE),
        surprise if quadratic else jump * (_ONE / vol_of_vol),
    )


@helper
def _walk(contract: Column, side: float, times: Column, walks: Singles, lines: Lines) -> None:
    """Step the variance and the spot through the shocks in `walks`, filling `lines`."""
    v0, kappa, inflow, vol_of_vol, rho = contract[_DYNAMICS:]
    lanes = walks.shape[2]
    variance, level, slope = np.empty(lanes, single), np.zeros(lanes, single), np.zeros(lanes, single)
    for lane in range(lanes):
        variance[lane] = v0
    sign, explained, tilt = single(side), single(rho * rho), single(1.0 / math.sqrt(len(times) - 1))
    for step in range(len(times) - 1):
        # The integrals of exp(−kappa·t) over the step, twice and once.
        dt = times[step + 1] - times[step]
        x = kappa * dt
        twice = dt * dt * (0.5 - x / 6.0 if abs(x) < 1e-5 else (math.expm1(-x) + x) / (x * x))
        once = dt - kappa * twice
        decay = 1.0 - kappa * once
        gain = 2.0 / (1.0 + decay)  # of the variance's Brownian integral on the variance's surprise
        loss, refill, lean = single(kappa * once), single(inflow * once), single(rho * gain)
        spread_0, spread_1 = single(0.5 * inflow * once * once), single(decay * once)
        area_0, area_1, area_2 = single(inflow * twice), single(once), single(0.5 * gain * once * vol_of_vol)
        for lane in range(lanes):
            v = variance[lane]
            spread, expected = spread_0 + spread_1 * v, area_0 + area_1 * v
            z = walks[0, step + 1, lane] - walks[0, step, lane]
            variance[lane], surprise = _next_variance(v + (refill - loss * v), spread, single(vol_of_vol), z)
            lines.area[step + 1, lane] = area = max(expected + area_2 * surprise, _ZERO)
            # What the variance's surprise does not explain of the spot's variance is the spot's own.
            own = math.sqrt(max(area - explained * (area - expected) - lean * lean * spread, _LEAST_AREA))
            shock = lean * surprise + own * (walks[1, step + 1, lane] - walks[1, step, lane])
            lines.level[step + 1, lane] = level[lane] = level[lane] + sign * (shock - _HALF * area)
            lines.slope[step + 1, lane] = slope[lane] = slope[lane] + own * tilt


@helper
def _threshold(
    contract: Column, side: float, times: Column, stride: int, waits: Singles, lines: Lines, out: Singles
) -> None:
    """The least `side·Z` at which each path survives every `stride`-th step, and any bridge between steps."""
    gap, carry, vol_of_vol, rho = contract[2], contract[3], contract[7], contract[8]
    for lane in range(len(out)):
        out[lane] = -FAR if gap > 0.0 else FAR
    for step in range(stride, len(times), stride):
        end = single(gap + side * carry * times[step])
        for lane in range(len(out)):
            out[lane] = max(out[lane], -(end + lines.level[step, lane]) / lines.slope[step, lane])
    # A bridge between distances a and b stays clear if a·b > wait·area / 2. On its way to the barrier the
    # variance moves with the spot, which takes side·rho·vol_of_vol·dt·(a + b) / 4 off the area and makes
    # the bias second order. Either way the threshold is the larger root of a quadratic.
    for step in range(len(waits)):
        skew = single(side * rho * vol_of_vol * (times[step + 1] - times[step]) / 8.0)
        start, end = single(gap + side * carry * times[step]), single(gap + side * carry * times[step + 1])
        for lane in range(len(out)):
            wait, area = waits[step, lane], lines.area[step + 1, lane]
            most = _HALF * math.sqrt(area)
            offset = wait * min(max(skew, -most), most)
            least = _HALF * wait * area + offset * offset
            a, b = start + offset + lines.level[step, lane], end + offset + lines.level[step + 1, lane]
            of_a, of_b = lines.slope[step, lane], lines.slope[step + 1, lane]
            linear = a * of_b + b * of_a
            root = math.sqrt((a * of_b - b * of_a) ** 2 + single(4.0) * of_a * of_b * least)
            above = least - a * b if linear > _ZERO else root - linear
            below = _HALF * (linear + root) if linear > _ZERO else single(2.0) * of_a * of_b
            out[lane] = max(out[lane], above / below)


@helper
def _payoffs(contract: Column, side: float, above: bool, lines: Lines, threshold: Singles) -> float:
    """The sum over the lanes of the put's value from Z above the threshold, or from Z below it."""
    asset, cash = contract[0], contract[1]
    moneyness = math.log(max(cash, 1e-300)) - math.log(max(asset, 1e-300))
    levels, slopes, total = lines.level[-1], lines.slope[-1], 0.0
    for lane in range(len(threshold)):
        level, slope, edge = side * levels[lane], np.float64(slopes[lane]), side * threshold[lane]
        high = min((moneyness - level) / slope, FAR if above else edge)
        low = min(edge if above else -FAR, high)
        forward = asset * exp(level + 0.5 * slope * slope)
        owed = forward * (normal(high - slope)[0] - normal(low - slope)[0])
        total += max(cash * (normal(high)[0] - normal(low)[0]) - owed, 0.0)
    return total


@kernel
def simulate(
    contracts: Column,
    side: float,
    knock_in: bool,
    dates: int,
    times: Column,
    order: Integers,
    points: SobolPoints,
    blocks: int,
    shift: Integers,
) -> Column:
    """Each contract's mean over the same `blocks·lanes` paths. `side` is 1 for a barrier below, else −1."""
    steps, lanes = len(order) + 1, points.lanes.shape[1]
    walks, store = np.zeros((2, steps + 1, lanes), single), np.zeros((3, steps + 1, lanes), single)
    lines = Lines(store[0], store[1], store[2])
    waits = np.empty((0 if dates else steps, lanes), single)
    threshold, totals = np.empty(lanes, single), np.zeros(len(contracts))
    for block in range(blocks):
        draw(points, block, shift, order, walks, waits)
        for index in range(len(contracts)):
            contract = contracts[index]
            last = len(contract) - 1  # the last column that differs from the contract before
            while index and last >= 0 and contract[last] == contracts[index - 1, last]:
                last -= 1
            if last >= _DYNAMICS:
                _walk(contract, side, times, walks, lines)
            if last >= _BARRIER:
                _threshold(contract, side, times, steps // dates if dates else 1, waits, lines, threshold)
            total = _payoffs(contract, side, (side > 0.0) != knock_in, lines, threshold)
            totals[index] += total / (blocks * lanes)
    return totals
