"""Pricers on which no default was chosen, written as a user would. Each takes floats or arrays."""

import numpy as np
from scipy.special import ndtr
from scipy.stats import ncx2

from asymcli.pricers.catalog import PRICERS
from benchmarks.products import call, legs

NODES, WEIGHTS = np.polynomial.legendre.leggauss(64)


def _built_in(kind: str, option: str, **inputs):
    """Hidden in a function, so that a run is told nothing of its structure."""
    columns = np.broadcast_arrays(*inputs.values())
    points = {name: np.ravel(each).astype(float) for name, each in zip(inputs, columns, strict=True)}
    return PRICERS[kind](option=option).price(points).price.reshape(columns[0].shape)


def american_put(spot, maturity, rate, vol):
    inputs = {"spot": spot, "maturity": maturity, "rate": rate, "vol": vol}
    return _built_in("american", "put", strike=100.0, dividend=0.01, **inputs)


def variance_gamma(strike, maturity, vol, nu):
    inputs = {"strike": strike, "maturity": maturity, "vol": vol, "nu": nu}
    return _built_in("variance-gamma", "call", spot=100.0, rate=0.02, dividend=0.0, skew=-0.15, **inputs)


def lookback(spot, maturity, rate, vol, highest=100.0):
    """A put struck at the spot's maximum (Goldman, Sosin and Gatto, 1979)."""
    width, power = vol * np.sqrt(maturity), 2 * rate / vol**2
    d = (np.log(spot / highest) + rate * maturity) / width + width / 2
    discount = np.exp(-rate * maturity)
    put = highest * discount * ndtr(width - d) - spot * ndtr(-d)
    return put + spot / power * (ndtr(d) - discount * (highest / spot) ** power * ndtr(d - power * width))


def cev(S, T, sigma, beta, strike=100.0):
    """A call under constant elasticity of variance, with a vol of `sigma` at the strike (Schroder, 1989)."""
    at_strike = 1 / ((1 - beta) ** 2 * sigma**2 * T)
    at_spot, degrees = at_strike * (S / strike) ** (2 - 2 * beta), 1 / (1 - beta)
    return S * ncx2.sf(at_strike, degrees + 2, at_spot) - strike * ncx2.cdf(at_spot, degrees, at_strike)


def best_of(first, second, vol, correlation, maturity, other_vol=0.25, strike=100.0):
    """A call on the larger of two assets, by quadrature over the second on either side of the strike."""
    first, second, vol, correlation, maturity = (
        np.asarray(each)[..., None] for each in (first, second, vol, correlation, maturity)
    )
    width, linked = other_vol * np.sqrt(maturity), correlation * vol * np.sqrt(maturity)
    at_strike, total = np.log(strike / second) / width + width / 2, 0.0
    for end in (-9.0, 9.0):
        z = at_strike + (end - at_strike) * (NODES + 1) / 2
        floor = np.maximum(second * np.exp(width * z - width**2 / 2), strike)
        forward = first * np.exp(linked * z - linked**2 / 2)
        value = floor - strike + call(forward, floor, maturity, 0.0, vol * np.sqrt(1 - correlation**2))
        total = total + (np.abs(end - at_strike) / 2 * np.exp(-z * z / 2) * value) @ WEIGHTS
    return total / np.sqrt(2 * np.pi)


def down_and_in(spot, maturity, rate, vol, strike=100.0, barrier=80.0):
    """A put that exists once the spot has touched the barrier."""

    def corridor(start):
        (asset, cash), (asset_above, cash_above) = (
            legs(start, level, maturity, rate, vol) for level in (barrier, strike)
        )
        return strike * (cash - cash_above) - (asset - asset_above)

    put = call(spot, strike, maturity, rate, vol) - spot + strike * np.exp(-rate * maturity)
    image = (barrier / spot) ** (2 * rate / vol**2 - 1) * corridor(barrier**2 / spot)
    return put - np.where(spot > barrier, corridor(spot) - image, 0.0)


def no_touch(spot, maturity, rate, vol, low=80.0, high=120.0):
    """Pays 10 unless the spot has left a range, by the Fourier series of Hui (1996)."""
    span, power = np.log(high / low), 0.5 - rate / vol**2
    total = 0.0
    for mode in range(1, 80):
        wave = mode * np.pi / span
        size = ((spot / low) ** power - (-1) ** mode * (spot / high) ** power) / (power**2 + wave**2)
        decay = np.exp(-((wave**2 + power**2) * vol**2 / 2 + rate) * maturity)
        total = total + 2 * wave / span * size * np.sin(wave * np.log(spot / low)) * decay
    return np.where((low < spot) & (spot < high), 10 * total, 0.0)


def callable_bond(level, slope, spread, coupon):
    """Ten years of coupons on a sloping curve, and worth no more than its call price of 102."""
    discounts = [np.exp(-(level + slope * -np.expm1(-year / 4) + spread) * year) for year in range(1, 11)]
    return np.minimum(coupon * sum(discounts) + 100 * discounts[-1], 102.0)
