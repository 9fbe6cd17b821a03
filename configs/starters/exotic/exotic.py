"""Put your own pricer here: one keyword for each input, and the price as the result."""

from math import exp, log, sqrt
from statistics import NormalDist

N = NormalDist().cdf


def price(spot, strike, barrier, maturity, rate, vol):
    """An up-and-out call, by reflection in its barrier. It stands in for something slow."""
    if spot >= barrier:
        return 0.0
    width = vol * sqrt(maturity)

    def paid_below_barrier(start):
        low, high = (
            (log(start / level) + rate * maturity) / width + width / 2 for level in (barrier, strike)
        )
        return start * (N(high) - N(low)) - strike * exp(-rate * maturity) * (
            N(high - width) - N(low - width)
        )

    image = (barrier / spot) ** (2 * rate / vol**2 - 1) * paid_below_barrier(barrier**2 / spot)
    return paid_below_barrier(spot) - image
