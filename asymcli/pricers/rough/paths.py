"""Rough Bergomi's paths on a life of 1, as the three sums on which a European price depends.

The log variance is driven by Y(t) = √(2H) ∫ (t − s)^(H − ½) dW(s). The hybrid scheme of Bennedsen, Lunde
and Pakkanen (2017) draws it as a weighted sum of the steps of W, plus a second Gaussian for what happens
within a step. Here that second part is integrated out: given the steps of W, the variance is its
conditional mean, and the conditional mean of its root, a `share` of the root of that, moves with W. The
rest of the spot's noise is independent of W, so each path's price is Black's. The spot is a martingale.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as single

from asymcli.core.box import Column
from asymcli.maths.black import TINY
from asymcli.pricers.numerics import sobol
from asymcli.pricers.numerics.simd import exp, helper, kernel, normal
from asymcli.pricers.numerics.sobol import Integers, Singles, SobolPoints, draw

# A step's variance cannot depend on its own shock. The last shock's weight takes this much of a step more
# to make up for that; of 0, ¼ and ½ it leaves the least bias.
LEAD = 0.25
AT_ONCE = 8  # weights in a pass over the lanes, or storing the sum takes longer than the products


class Driver(NamedTuple):
    """Y on equal steps, as a weighted sum of the unit shocks so far: Yₖ = Σⱼ weights[j] · shock[k−1−j]."""

    weights: Singles  # of the shocks, the latest first, padded with zeros
    seen: Column  # at each step, the variance of Y that the shocks so far explain
    unseen: Column  # and the rest of it

    @classmethod
    def of(cls, hurst: float, steps: int) -> "Driver":
        power, ages = hurst + 0.5, np.append(0.0, np.arange(1, steps) + LEAD)
        weights = math.sqrt(2.0 * hurst) / power * np.diff(ages**power) / steps**hurst
        seen = np.append(0.0, np.cumsum(weights**2))
        whole = ((np.arange(steps) + 0.5) / steps) ** (2.0 * hurst)
        return cls(np.pad(weights, (0, AT_ONCE)).astype(single), seen, np.maximum(whole - seen, 0.0))


@helper
def _convolve(weights: Singles, shocks: Singles, out: Singles) -> None:
    """`shocks` has the latest first, and ends in `AT_ONCE` rows of zeros."""
    for lane in range(sobol.LANES):
        out[lane] = 0.0
    for first in range(0, len(shocks) - AT_ONCE, AT_ONCE):
        for lane in range(sobol.LANES):
            total = out[lane]
            for back in range(AT_ONCE):
                total += weights[first + back] * shocks[first + back, lane]
            out[lane] = total


@helper
def _add_step(
    slope: single, drift: single, share: single, level: Singles, shock: Singles, sums: Singles
) -> None:
    for lane in range(sobol.LANES):
        vol = sobol.exp(slope * level[lane] - drift)
        sums[lane] += vol * vol
        sums[lane + sobol.LANES] += (share * vol) * (share * vol)
        sums[lane + 2 * sobol.LANES] += share * vol * shock[lane]


@kernel
def simulate(
    driver: Driver, etas: Column, order: Integers, points: SobolPoints, blocks: int, shift: Integers
) -> Singles:
    """By [eta, block, sum and lane]: Σv, Σ share²·v and Σ share·√v·shock, for v of mean 1 and unit shocks."""
    steps, lanes = len(order) + 1, sobol.LANES
    walks, shocks = np.zeros((1, steps + 1, lanes), single), np.zeros((steps + AT_ONCE, lanes), single)
    levels, no_waits = np.empty((steps, lanes), single), np.empty((0, lanes), single)
    sums = np.zeros((len(etas), blocks, 3 * lanes), single)
    for block in range(blocks):
        draw(points, block, shift, order, walks, no_waits)
        for step in range(steps):
            _convolve(driver.weights, shocks[steps - step :], levels[step])
            for lane in range(lanes):
                shocks[steps - 1 - step, lane] = walks[0, step + 1, lane] - walks[0, step, lane]
        for index, eta in enumerate(etas):
            for step in range(steps):
                drift = single(0.25 * eta * eta * driver.seen[step])
                share = sobol.exp(single(-0.125 * eta * eta * driver.unseen[step]))
                shock = shocks[steps - 1 - step]
                _add_step(single(0.5 * eta), drift, share, levels[step], shock, sums[index, block])
    return sums


@helper
def _given_paths(sums: Singles, variance: float, rho: float) -> tuple[Column, Column]:
    """Each path's log forward, and the deviation that is left. `variance` is the mean one of a step."""
    level, deviation = np.empty(sums.size // 3), np.empty(sums.size // 3)
    for block in range(len(sums)):
        for lane in range(sobol.LANES):
            explained = rho * rho * sums[block, lane + sobol.LANES]
            moves = rho * math.sqrt(variance) * sums[block, lane + 2 * sobol.LANES]
            level[block * sobol.LANES + lane] = moves - 0.5 * variance * explained
            left = variance * (sums[block, lane] - explained)
            deviation[block * sobol.LANES + lane] = math.sqrt(max(left, TINY))
    return level, deviation


@kernel
def puts(moneyness: Column, sums: Singles, variance: float, rho: float) -> Column:
    """The mean over the paths of Black's put on a strike of 1, for each log forward."""
    level, deviation = _given_paths(sums, variance, rho)
    forward, inverse, means, total = np.empty_like(level), np.empty_like(level), np.empty_like(moneyness), 0.0
    for path in range(len(level)):
        forward[path], inverse[path] = exp(level[path]), 1.0 / deviation[path]
        total += forward[path]
    # Scaling the paths to the true forward is a control variate that leaves no arbitrage. With a positive
    # rho the mean rests on paths too rare to see.
    excess = math.log(total / len(level)) if rho <= 0.0 else 0.0
    for row in range(len(moneyness)):
        x, asset, cash = moneyness[row] - excess, 0.0, 0.0
        for path in range(len(level)):
            d1 = (x + level[path]) * inverse[path] + 0.5 * deviation[path]
            asset += forward[path] * normal(-d1)[0]
            cash += normal(deviation[path] - d1)[0]
        means[row] = (cash - exp(x) * asset) / len(level)
    return means
