"""Black's formula inverted, on NumPy arrays."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erfcx, ndtri

_STEPS = 3  # of Halley's method, each of which triples the digits


def implied_deviation(price: ArrayLike, asset: ArrayLike, cash: ArrayLike, sign: ArrayLike) -> np.ndarray:
    """The vol·√maturity at which `black` gives `price`: 0 at the intrinsic value, NaN outside the bounds.

    Halley's method on the logarithm of the time value, from the lower bound of Choi, Huh and Su.

    >>> round(float(implied_deviation(7.965567, 100.0, 100.0, 1.0)), 6)
    0.2
    """
    price, asset, cash, sign = (np.asarray(each, float) for each in (price, asset, cash, sign))
    with np.errstate(all="ignore"):
        # By parity and symmetry every option is a call out of the money, on an asset worth 1.
        lesser, gap = np.minimum(asset, cash), np.abs(asset - cash)
        value = (price - np.maximum(sign * (asset - cash), 0.0)) / lesser
        excess = gap / lesser
        distance, target = np.log1p(excess), np.log(value * math.sqrt(2.0 * math.pi))

        d1 = ndtri(value * (value + 1.0 + excess) / (2.0 * value + excess))
        root = np.sqrt(d1 * d1 + 2.0 * distance)
        deviation = np.where(d1 < 0.0, 2.0 * distance / (root - d1), root + d1)
        for _ in range(_STEPS):
            d1 = 0.5 * deviation - distance / deviation
            d2 = d1 - deviation
            per_vega = _mills_ratio(-d1) - _mills_ratio(-d2)  # never underflows, as the value itself does
            miss = target + 0.5 * d1 * d1 - np.log(per_vega)
            step = miss * per_vega / (1.0 + 0.5 * miss * (per_vega * d1 * d2 / deviation - 1.0))
            deviation = np.where(per_vega > 0.0, deviation + step, deviation)
        possible = (lesser > 0.0) & (value >= 0.0) & (value < 1.0)
        return np.where(possible, np.where(value > 0.0, deviation, 0.0), np.nan)


def has_vol(asset: ArrayLike, cash: ArrayLike, deviation: ArrayLike, least_delta: float = 0.01) -> np.ndarray:
    """Where the Black delta is from 1% to 99%. Further out, a price says little about its vol."""
    deviation = np.asarray(deviation, float)
    with np.errstate(all="ignore"):
        return np.abs(np.log(np.divide(asset, cash)) / deviation + 0.5 * deviation) <= -ndtri(least_delta)


def _mills_ratio(x: np.ndarray) -> np.ndarray:
    """N(−x) over the normal density at x."""
    return math.sqrt(0.5 * math.pi) * erfcx(x * math.sqrt(0.5))
