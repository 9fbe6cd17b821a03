"""A payer swaption on a curve of yields, all in per cent. A config loads it, so it imports no asymcli."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.stats import norm

TENORS = (1, 2, 3, 5, 7, 10, 20, 30)
SWAP_YEARS = 10
_WEIGHTS = CubicSpline(np.log(TENORS), np.eye(len(TENORS)), bc_type="natural")


def price(y1, y2, y3, y5, y7, y10, y20, y30, expiry, strike, vol):
    """Per 100 of notional, by Bachelier's formula, into a swap of ten annual coupons.

    The yields are taken for zero rates: a plain box holds par curves that cannot be bootstrapped.
    """
    times = np.add.outer(np.arange(SWAP_YEARS + 1), expiry)
    rates = np.einsum("dnk,kn->dn", _WEIGHTS(np.log(times)), np.array([y1, y2, y3, y5, y7, y10, y20, y30]))
    discounts = np.exp(-rates * times / 100)
    annuity = discounts[1:].sum(axis=0)
    gap, deviation = 100 * (discounts[0] - discounts[-1]) / annuity - strike, vol * np.sqrt(expiry)
    return annuity * (gap * norm.cdf(gap / deviation) + deviation * norm.pdf(gap / deviation))
