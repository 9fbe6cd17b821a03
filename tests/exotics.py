"""More products for the tests of levels and dates. Each takes arrays."""

import numpy as np
from scipy.special import ndtr

from asymcli.core.box import Box
from benchmarks.products import call, legs, up_and_out

MARKET = {"spot": (60.0, 140.0), "maturity": (0.003, 2.0), "vol": (0.1, 0.5)}


def box_of(inputs):
    ranges = {name: ends for name, ends in inputs.items() if isinstance(ends, tuple)}
    return Box(ranges, {name: value for name, value in inputs.items() if name not in ranges})


def digital(S, K, T, r, sigma):
    """With no usual name, and its volatility in per cent."""
    return np.where(T > 0, 10 * legs(S, K, np.maximum(T, 1e-9), r, sigma / 100)[1], 10.0 * (S >= K))


def knock_out(spot, maturity, vol, strike=100.0, barrier=125.0, rate=0.0):
    alive = up_and_out(np.minimum(spot, barrier), maturity, rate, vol, strike, barrier)
    return np.where(spot >= barrier, 0.0, alive)


def knock_in(spot, maturity, vol):
    return call(spot, 100.0, maturity, 0.0, vol) - knock_out(spot, maturity, vol)


def coupons(spot, maturity, vol, period=0.25, pays_at_date=False):
    """Pays 3 at expiry, and each whole period before it, if the spot is then above 90."""
    waits = maturity - period * np.arange(12)[:, None]
    chances = np.where(waits == 0, spot >= 90, legs(spot, 90.0, np.maximum(waits, 1e-20), 0.0, vol)[1])
    return 3 * np.sum(chances * (waits >= 0 if pays_at_date else waits > 0), axis=0)


def spread_on_a_fixing(spot, fixing, maturity, vol):
    return call(spot, 0.7 * fixing, maturity, 0.0, vol) - call(spot, 1.1 * fixing, maturity, 0.0, vol)


def normal_digital(forward, expiry, width):
    return ndtr((forward - 0.01) / (width * np.sqrt(expiry)))


def both_above(first, second, maturity, vol):
    return legs(first, 100.0, maturity, 0.0, vol)[1] * legs(second, 95.0, maturity, 0.0, vol)[1]


def vanilla(spot, maturity, vol, strike=100.0):
    return call(spot, strike, maturity, 0.03, vol)
