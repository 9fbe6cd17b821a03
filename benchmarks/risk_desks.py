"""The pricers of the risk benchmark's books. They take arrays for numbers, and one word for `product`."""

import numpy as np
from scipy.special import factorial, ndtr

NODES, WEIGHTS = np.polynomial.legendre.leggauss(48)


def _above(spot, level, maturity, rate, vol, carry=0.0):
    """The values of the asset and of one unit of cash, each paid if the spot ends above the level."""
    width = vol * np.sqrt(maturity)
    d = (np.log(spot / level) + (rate - carry) * maturity) / width - width / 2
    return spot * np.exp(-carry * maturity) * ndtr(d + width), np.exp(-rate * maturity) * ndtr(d)


def _call(spot, strike, *market):
    asset, cash = _above(spot, strike, *market)
    return asset - strike * cash


def _up_and_out(spot, maturity, rate, vol, barrier=130.0):
    def between(start):
        return (
            _call(start, 100.0, maturity, rate, vol)
            - _call(start, barrier, maturity, rate, vol)
            - (barrier - 100.0) * _above(start, barrier, maturity, rate, vol)[1]
        )

    mirrored = (barrier / spot) ** (2 * rate / vol**2 - 1) * between(barrier**2 / spot)
    return np.where(spot < barrier, between(spot) - mirrored, 0.0)


def _autocall(spot, maturity, rate, vol):
    """Called at half its life for 104 if the spot is over 100; else 108 or, below 70, the spot itself."""
    half = maturity / 2
    width, centre = vol * np.sqrt(half), np.log(spot) + (rate - vol**2 / 2) * half
    top = np.clip((np.log(100.0) - centre) / width, -7.0, 7.0)
    z = -7.0 + (top + 7.0) * (NODES[:, None] + 1) / 2
    then = np.exp(centre + width * z)
    (asset, protected), (_, called) = (_above(then, level, half, rate, vol) for level in (70.0, 100.0))
    later = 8 * called + 100 * protected + then - asset
    alive = WEIGHTS @ (later * np.exp(-z * z / 2)) * (top + 7.0) / np.sqrt(8 * np.pi)
    return np.exp(-rate * half) * (104 * ndtr(-top) + alive)


def equity(product, spot, maturity, rate, vol):
    market = maturity, rate, vol
    if product == "condor":
        return sum(
            sign * _call(spot, strike, *market) for sign, strike in ((1, 80), (-1, 95), (-1, 105), (1, 120))
        )
    if product == "call":
        return _call(spot, 100.0, *market)
    return {"up-and-out": _up_and_out, "autocall": _autocall}[product](spot, *market)


def currency(product, spot, strike, maturity, rate, foreign_rate, vol):
    market = maturity, rate, vol, foreign_rate
    if product == "forward":
        return spot * np.exp(-foreign_rate * maturity) - strike * np.exp(-rate * maturity)
    if product == "digital":
        return 0.05 * _above(spot, strike, *market)[1]
    if product == "one-touch":  # paid at expiry
        width, drift = vol * np.sqrt(maturity), (rate - foreign_rate - vol**2 / 2) * maturity
        away = np.maximum(np.log(strike / spot), 0.0)
        touched = ndtr((drift - away) / width) + np.exp(2 * drift * away / width**2) * ndtr(
            -(drift + away) / width
        )
        return 0.05 * np.exp(-rate * maturity) * touched
    if product == "asian":  # on the continuous geometric mean
        return _call(spot, strike, maturity, rate, vol / np.sqrt(3), (rate + foreign_rate + vol**2 / 6) / 2)
    jumps, size = np.arange(12)[:, None], -0.06  # Merton's call, with one jump a year of a fixed size
    start = spot * np.exp(jumps * size - np.expm1(size) * maturity)
    return (np.exp(-maturity) * maturity**jumps / factorial(jumps) * _call(start, strike, *market)).sum(
        axis=0
    )
