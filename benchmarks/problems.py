"""Pricers written as a user would write them, none built in. Each takes arrays, one for each input."""

from functools import cache

import numpy as np
from scipy.special import ndtr

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(48)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
FIXINGS = np.arange(1, 13) / 12


def _call(forward: np.ndarray, strike: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    d1 = np.log(forward / strike) / deviation + deviation / 2
    return forward * ndtr(d1) - strike * ndtr(d1 - deviation)


def sabr(strike, expiry, alpha, beta, rho, nu):
    """A call on a forward of 1, at the implied volatility of Hagan et al. (2002)."""
    moneyness, level, bend = -np.log(strike), strike ** ((1 - beta) / 2), (1 - beta) ** 2
    z = nu / alpha * level * moneyness
    z = np.where(np.abs(z) < 1e-8, 1e-8, z)
    smile = z / np.log((np.sqrt(1 - 2 * rho * z + z * z) + z - rho) / (1 - rho))
    drift = bend * alpha**2 / (24 * level**2) + rho * beta * nu * alpha / (4 * level)
    drift += (2 - 3 * rho**2) * nu**2 / 24
    backbone = level * (1 + bend * moneyness**2 / 24 + bend**2 * moneyness**4 / 1920)
    return _call(1.0, strike, alpha / backbone * smile * (1 + drift * expiry) * np.sqrt(expiry))


def merton(spot, strike, maturity, rate, vol, intensity, jump_mean, jump_vol):
    """A call under Merton's (1976) lognormal jumps, as a Poisson mixture."""
    growth, expected = jump_mean + jump_vol**2 / 2, intensity * maturity
    forward = spot * np.exp(rate * maturity - expected * np.expm1(growth))
    chance, total = np.exp(-expected), 0.0
    for jumps in range(30):
        deviation = np.sqrt(vol**2 * maturity + jumps * jump_vol**2)
        total = total + chance * _call(forward * np.exp(jumps * growth), strike, deviation)
        chance = chance * expected / (jumps + 1)
    return np.exp(-rate * maturity) * total


def asian(spot, strike, maturity, rate, vol):
    """A call on the mean of twelve fixings, as a lognormal with the mean's first two moments (Levy, 1992)."""
    times = np.multiply.outer(FIXINGS, maturity)
    forwards = spot * np.exp(rate * times)
    second = np.mean(
        forwards[:, None] * forwards * np.exp(vol**2 * np.minimum(times[:, None], times)), (0, 1)
    )
    first = forwards.mean(axis=0)
    return np.exp(-rate * maturity) * _call(first, strike, np.sqrt(np.log(second / first**2)))


def spread(spot_a, spot_b, vol_a, vol_b, correlation, maturity, strike):
    """A call on the difference of two lognormal assets, by quadrature over the second."""
    shock, root = NODES[:, None], np.sqrt(maturity)
    other = spot_b * np.exp(vol_b * root * shock - vol_b**2 * maturity / 2)
    linked = correlation * vol_a * root
    forward = spot_a * np.exp(linked * shock - linked**2 / 2)
    return WEIGHTS @ _call(forward, strike + other, vol_a * root * np.sqrt(1 - correlation**2))


@cache
def _swaption(strike: float, level: float, slope: float, reversion: float, sigma: float) -> float:
    import QuantLib as ql

    today = ql.Settings.instance().evaluationDate = ql.Date(15, 1, 2025)
    basis, calendar = ql.Actual365Fixed(), ql.NullCalendar()
    zeros = ql.ZeroCurve([today, today + 3650], [level, level + slope], basis)
    curve = ql.YieldTermStructureHandle(zeros)
    dates = [today + ql.Period(year, ql.Years) for year in range(1, 7)]
    year, schedule = ql.Period(1, ql.Years), ql.Schedule(dates)
    index = ql.IborIndex("rate", year, 0, ql.EURCurrency(), calendar, ql.Unadjusted, False, basis, curve)
    swap = ql.VanillaSwap(ql.Swap.Payer, 1.0, schedule, strike, basis, schedule, index, 0.0, basis)
    swaption = ql.Swaption(swap, ql.BermudanExercise(dates[:-1]))
    swaption.setPricingEngine(ql.FdHullWhiteSwaptionEngine(ql.HullWhite(curve, reversion, sigma), 40, 100))
    return swaption.NPV()


def bermudan_swaption(strike, level, slope, reversion, sigma):
    """A one-year into five-year payer under Hull–White, by QuantLib's finite differences."""
    return np.vectorize(_swaption)(strike, level, slope, reversion, sigma)


def geometric_asian(s0, term, r, sigma):
    """A call struck at 100 on the geometric mean of twelve fixings: the truth for the simulation below."""
    variance = sigma**2 * term * np.minimum.outer(FIXINGS, FIXINGS).mean()
    forward = s0 * np.exp((r - sigma**2 / 2) * term * FIXINGS.mean() + variance / 2)
    return np.exp(-r * term) * _call(forward, 100.0, np.sqrt(variance))


def simulated_geometric_asian(s0, term, r, sigma, paths=256):
    shocks = np.random.default_rng(0).standard_normal((len(FIXINGS), paths, len(s0)))
    step = term / len(FIXINGS)
    logs = np.cumsum((r - sigma**2 / 2) * step + sigma * np.sqrt(step) * shocks, axis=0)
    return np.exp(-r * term) * np.maximum(s0 * np.exp(logs.mean(axis=0)) - 100.0, 0.0).mean(axis=0)
