"""Products whose payoffs have kinks, jumps and dates, written as a user would write them."""

import numpy as np
from scipy.special import ndtr

NODES, WEIGHTS = np.polynomial.legendre.leggauss(96)


def legs(spot, level, maturity, rate, vol):
    """Values of the asset and of one unit of cash, each paid if the spot ends above the level."""
    width = np.maximum(vol * np.sqrt(maturity), 1e-300)
    d = (np.log(spot / level) + rate * maturity) / width - width / 2
    return spot * ndtr(d + width), np.exp(-rate * maturity) * ndtr(d)


def call(spot, strike, maturity, rate, vol):
    asset, cash = legs(spot, strike, maturity, rate, vol)
    return asset - strike * cash


def condor(spot, maturity, rate, vol):
    return sum(
        sign * call(spot, strike, maturity, rate, vol)
        for sign, strike in [(1, 80), (-1, 95), (-1, 105), (1, 120)]
    )


def up_and_out(spot, maturity, rate, vol, strike=100.0, barrier=130.0):
    def corridor(start):
        (asset, cash), (asset_above, cash_above) = (
            legs(start, k, maturity, rate, vol) for k in (strike, barrier)
        )
        return asset - asset_above - strike * (cash - cash_above)

    return corridor(spot) - (barrier / spot) ** (2 * rate / vol**2 - 1) * corridor(barrier**2 / spot)


def autocall(spot, maturity, rate, vol, period=0.25, trigger=100.0, protection=70.0, coupon=2.0, dates=4):
    """A note, not yet called, observed every period.

    At or above the trigger it pays 100 and the coupons so far.
    If it is never called it pays 100, or the spot where that ends below the protection.
    """

    def value(x, wait, later):
        redemption = 100 + coupon * (dates - later)
        _, called = legs(np.exp(x), trigger, wait, rate, vol)
        if later == 0:
            asset, cash = legs(np.exp(x), protection, wait, rate, vol)
            return redemption * called + 100 * (cash - called) + np.exp(x) - asset
        width, centre = vol * np.sqrt(wait), x + (rate - vol**2 / 2) * wait
        low = centre.min() - 8 * width
        high = max(low, min(centre.max() + 8 * width, np.log(trigger)))
        y = low + (high - low) * (NODES + 1) / 2
        density = np.exp(-(((y - centre[:, None]) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
        alive = density @ (WEIGHTS * value(y, period, later - 1)) * (high - low) / 2
        return redemption * called + np.exp(-rate * wait) * alive

    later = int(np.ceil(maturity / period)) - 1
    return float(value(np.log([spot]), maturity - later * period, later)[0])


def jump_corridor(spot, maturity, vol, intensity, jump_mean=-0.1, jump_vol=0.12, rate=0.02):
    """Pays 10 if the spot ends between 90 and 115, under Merton's (1976) jumps."""
    growth, expected = jump_mean + jump_vol**2 / 2, intensity * maturity
    chance, total = np.exp(-expected), 0.0
    for jumps in range(25):
        start = spot * np.exp(jumps * growth - expected * np.expm1(growth))
        blended = np.sqrt(vol**2 + jumps * jump_vol**2 / maturity)
        low, high = (legs(start, level, maturity, rate, blended)[1] for level in (90.0, 115.0))
        total, chance = total + 10 * chance * (low - high), chance * expected / (jumps + 1)
    return total


def discrete_put(spot, maturity, rate, vol, strike=105.0, barrier=80.0, period=1 / 6):
    """A put that dies if the spot is at or below the barrier at expiry, or whole periods before."""

    def payoff(x, wait):
        (asset, cash), (asset_above, cash_above) = (legs(x, k, wait, rate, vol) for k in (barrier, strike))
        return strike * (cash - cash_above) - (asset - asset_above)

    def stepped_back(x, wait, low, high, value_at):
        y, width = low + (high - low) * (NODES + 1) / 2, vol * np.sqrt(wait)
        z = (y - x[:, None] - (rate - vol**2 / 2) * wait) / width
        weights = WEIGHTS * (high - low) / 2 / (width * np.sqrt(2 * np.pi))
        return np.exp(-rate * wait) * np.exp(-z * z / 2) @ (weights * value_at(y))

    def alive(x, later):
        if later == 1:
            return payoff(np.exp(x), period)
        top = np.log(strike) + 7 * vol * np.sqrt((later - 1) * period)
        return stepped_back(x, period, np.log(barrier), top, lambda y: alive(y, later - 1))

    later = int(np.ceil(maturity / period)) - 1
    if later == 0:
        return float(payoff(spot, maturity))
    wait, x = maturity - later * period, np.log([spot])
    reach = 8 * vol * np.sqrt(wait) + abs(rate) * wait
    low = max(np.log(barrier), x[0] - reach)
    return float(stepped_back(x, wait, low, max(low, x[0] + reach), lambda y: alive(y, later))[0])


def one_touch(S, H, T, r, sigma):
    """Pays 10 at the moment that S first reaches H from below (Reiner and Rubinstein, 1991)."""
    drift, width, gap = r / sigma**2 - 0.5, sigma * np.sqrt(T), np.maximum(np.log(H / S), 0.0)
    root = np.sqrt(drift**2 + 2 * r / sigma**2)
    ways = (
        np.exp((drift + sign * root) * gap) * ndtr(-gap / width - sign * root * width) for sign in (1, -1)
    )
    return np.where(S >= H, 10.0, 10 * sum(ways))


def _waits(maturity, period=0.25):
    return (maturity - period * np.arange(np.ceil(maturity / period)))[::-1]


def income_note(spot, maturity, rate, vol):
    """Pays 2.5 on each quarter's date with the spot above 85, and at expiry 100, or the spot if below 65."""
    coupons = 2.5 * legs(spot, 85.0, _waits(maturity), rate, vol)[1].sum()
    asset, cash = legs(spot, 65.0, maturity, rate, vol)
    return float(coupons + 100 * cash + spot - asset)


def simulated_income_note(spot, maturity, rate, vol, seed, paths=10_000):
    waits = _waits(maturity)
    steps = np.diff(waits, prepend=0.0)[:, None]
    shocks = np.random.default_rng(seed).standard_normal((len(waits), paths))
    spots = spot * np.exp(np.cumsum((rate - vol**2 / 2) * steps + vol * np.sqrt(steps) * shocks, axis=0))
    paid = 2.5 * (spots > 85.0)
    paid[-1] += np.where(spots[-1] > 65.0, 100.0, spots[-1])
    return float(np.exp(-rate * waits) @ paid.mean(axis=1))
