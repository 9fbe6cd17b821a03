"""The scorecard's pricers: closed forms and simulations of them, written as a user would write them."""

import numpy as np
from scipy.special import ndtr

_COMMON, _WEIGHTS = np.polynomial.hermite_e.hermegauss(20)


def _legs(spot, level, maturity, vol, rate):
    """Values of the asset and of one unit of cash, each paid if the spot ends above the level."""
    width = np.maximum(vol * np.sqrt(np.maximum(maturity, 0.0)), 1e-100)
    d = (np.log(spot / level) + rate * maturity) / width - width / 2
    return spot * ndtr(d + width), np.exp(-rate * maturity) * ndtr(d)


def _bachelier(gain, width):
    width = np.maximum(width, 1e-100)
    return gain * ndtr(gain / width) + width * np.exp(-((gain / width) ** 2) / 2) / np.sqrt(2 * np.pi)


def call(spot, maturity, vol, strike, rate=0.02):
    asset, cash = _legs(spot, strike, maturity, vol, rate)
    return asset - strike * cash


def digital(spot, maturity, vol, strike, rate=0.02):
    return 10 * _legs(spot, strike, maturity, vol, rate)[1]


def call_spread(spot, maturity, vol, strike, rate=0.02):
    return call(spot, maturity, vol, strike, rate) - call(spot, maturity, vol, 1.15 * strike, rate)


def skewed_call(spot, maturity, vol, skew, strike):
    moneyness = np.log(strike / spot)
    return call(spot, maturity, vol * np.exp(skew * moneyness + 0.4 * moneyness**2), strike)


def jump_call(spot, maturity, vol, intensity, strike):
    """Merton's jumps, each of −15%."""
    expected, total = intensity * maturity, 0.0
    chance = np.exp(-expected)
    for jumps in range(14):
        total = total + chance * call(spot * 0.85**jumps * np.exp(0.15 * expected), maturity, vol, strike)
        chance = chance * expected / (jumps + 1)
    return total


def floored_put(spot, maturity, vol, strike, rate=0.06):
    """The larger of a European put and its intrinsic value: a kink along a curve."""
    put = call(spot, maturity, vol, strike, rate) - spot + strike * np.exp(-rate * maturity)
    return np.maximum(put, strike - spot)


def down_and_out(spot, maturity, vol, strike, rate=0.02):
    barrier = 0.85 * strike
    mirrored = (barrier / spot) ** (2 * rate / vol**2 - 1) * call(
        barrier**2 / spot, maturity, vol, strike, rate
    )
    return np.where(spot > barrier, call(spot, maturity, vol, strike, rate) - mirrored, 0.0)


def capped_call(spot, maturity, vol, strike):
    return np.minimum(call(spot, maturity, vol, strike), 0.18 * strike)


def with_a_fee(spot, maturity, vol, strike):
    """A call less a fee where it is deep in the money: a small jump along a curve."""
    price = call(spot, maturity, vol, strike)
    return price - 0.25 * (price > 0.25 * strike)


def coupons(spot, maturity, vol, strike, period):
    """Pays 1 on each date with the spot above the strike. The dates are whole periods before expiry."""
    waits = [maturity - period * date for date in range(4)]
    return sum((wait > 0) * _legs(spot, strike, np.maximum(wait, 0.0), vol, 0.02)[1] for wait in waits)


def ex_dividend(spot, maturity, vol, exdate, strike, amount):
    return call(spot - amount * (exdate <= maturity), maturity, vol, strike)


def stepped_strike(spot, maturity, vol, strike, period):
    return call(spot, maturity, vol, strike + 0.5 * np.floor(maturity / period))


def whole_days(spot, maturity, vol, strike, days):
    return call(spot, np.ceil(days * maturity - 0.5) / days, vol, strike)


def in_cents(spot, maturity, vol, strike):
    return np.round(call(spot, maturity, vol, strike), 2)


def on_ticks(spot, maturity, vol, strike, tick):
    return call(np.round(spot / tick) * tick, maturity, vol, strike)


def _spots(inputs):
    return np.array(np.broadcast_arrays(*(value for name, value in inputs.items() if name[0] == "s")))


def _basket_width(spots, maturity, vol, rho):
    return vol * np.sqrt(maturity * (rho * spots.sum(0) ** 2 + (1 - rho) * (spots**2).sum(0))) / len(spots)


def basket(maturity, vol, strike, rho=0.5, **inputs):
    spots = _spots(inputs)
    return _bachelier(spots.mean(0) - strike, _basket_width(spots, maturity, vol, rho))


def spread(s1, s2, maturity, vol, strike):
    return _bachelier(s1 - s2 - 0.05 * strike, vol * np.sqrt(maturity * (s1 * s1 + s2 * s2 - s1 * s2)))


def all_above(maturity, vol, strike, rho=0.5, **inputs):
    """Pays 10 if every stock ends above 85% of the strike, by quadrature over their common factor."""
    width = vol * np.sqrt(maturity)
    d = np.log(_spots(inputs) / (0.85 * strike)) / width - width / 2
    chances = (ndtr((d + np.sqrt(rho) * common) / np.sqrt(1 - rho)).prod(0) for common in _COMMON)
    return (
        10 * sum(weight * chance for weight, chance in zip(_WEIGHTS, chances, strict=True)) / _WEIGHTS.sum()
    )


def _ends(spot, maturity, vol, shocks):
    return spot * np.exp((0.02 - vol**2 / 2) * maturity + vol * np.sqrt(maturity) * shocks)


def _mean(payoffs, with_std):
    return {"price": payoffs.mean()} | ({"std": payoffs.std() / np.sqrt(len(payoffs))} if with_std else {})


def simulated_call(spot, maturity, vol, strike, paths, with_std, seed):
    ends = _ends(spot, maturity, vol, np.random.default_rng(seed).standard_normal(paths))
    return _mean(np.exp(-0.02 * maturity) * np.maximum(ends - strike, 0), with_std)


def simulated_digital(spot, maturity, vol, strike, paths, with_std, seed):
    ends = _ends(spot, maturity, vol, np.random.default_rng(seed).standard_normal(paths))
    return _mean(10 * np.exp(-0.02 * maturity) * (ends > strike), with_std)


def simulated_coupons(spot, maturity, vol, strike, period, paths, seed):
    waits = maturity - period * np.arange(4)[:, None]
    ends = _ends(spot, np.maximum(waits, 0.0), vol, np.random.default_rng(seed).standard_normal((4, paths)))
    return float(np.mean(np.sum((waits > 0) * np.exp(-0.02 * waits) * (ends > strike), axis=0)))


def simulated_basket(maturity, vol, strike, paths, with_std, seed, **inputs):
    spots, shocks = _spots(inputs), np.random.default_rng(seed).standard_normal(paths)
    ends = spots.mean() + _basket_width(spots, maturity, vol, 0.5) * shocks
    return _mean(np.maximum(ends - strike, 0), with_std)
