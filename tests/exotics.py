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


STOCKS = {
    **dict.fromkeys(["s1", "s2", "s3"], (70.0, 130.0)),
    **dict.fromkeys(["v1", "v2", "v3"], (0.15, 0.4)),
    "maturity": (0.003, 1.0),
}
PAIRS = [["s1", "v1"], ["s2", "v2"], ["s3", "v3"]]


def worst_digital(s1, s2, s3, v1, v2, v3, maturity, rho=0.5, sign=1.0):
    """Pays 10 if the worst of three stocks ends above 90; with `sign` −1, if the best ends below it."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(32)
    width = np.array([v1, v2, v3]) * np.sqrt(maturity)
    d = sign * (np.log(np.array([s1, s2, s3]) / 90) / width - width / 2)
    return (
        10 * ndtr((d[..., None] + rho**0.5 * nodes) / (1 - rho) ** 0.5).prod(axis=0) @ weights / weights.sum()
    )


def basket_call(s1, s2, maturity, vol, weights=(0.5, 0.5), strike=100.0):
    """Bachelier's formula on a weighted sum of two stocks with a correlation of 0.5."""
    a, b = weights[0] * s1, weights[1] * s2
    gain, width = a + b - strike, np.maximum(vol * np.sqrt(maturity * (a * a + b * b + a * b)), 1e-100)
    return gain * ndtr(gain / width) + width * np.exp(-((gain / width) ** 2) / 2) / np.sqrt(2 * np.pi)


def in_whole_days(spot, maturity, vol, pillar):
    """A call that counts in days and pays 1 on day 30. It never looks at the pillar."""
    days = np.round(365 * maturity)
    return vanilla(spot, days / 365, vol) + (days > 30)


def with_recovery(spot, fixing, maturity):
    """Pays 40% of the fixing at once at or below 70% of it, and else a little more than it."""
    return np.where(spot <= 0.7 * fixing, 0.4 * fixing + 1e-3 * spot, fixing + 0.1 * spot * maturity)


def worst_in_days(maturity, pillar, **stocks):
    """Two such digitals, 73 days apart, counted in whole days. It never looks at the pillar."""
    days = np.round(365 * maturity)
    earlier = worst_digital(maturity=np.maximum(days - 73, 1) / 365, **stocks)
    return worst_digital(maturity=days / 365, **stocks) + (days > 73) * earlier


def perpetual_put(s, k, v, rate=0.05):
    """Merton's (1973) American put with no expiry."""
    power = 2 * rate / v**2
    boundary = k * power / (1 + power)
    return np.where(s <= boundary, k - s, (k - boundary) * (s / boundary) ** -power)


def capped_put(s, k, v):
    return np.minimum(perpetual_put(s, k, v), 25.0)
