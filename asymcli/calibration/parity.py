"""Each expiry's forward and rate from put–call parity: call − put = discount · (forward − strike)."""

from typing import NamedTuple

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.core.box import Column

_NEAR = 0.05  # the cheaper option of a pair is worth at least this share of one at the money
_RATES_DIFFER = 0.005  # between expiries, typically
_RATES_REACH = 0.1  # from zero
_USUAL_DIVIDEND = 0.015  # by which a share's rate differs from its forward's growth
_LEAST_TICK = 1e-5  # of the strike
_REWEIGHINGS = 4


class Pairs(NamedTuple):
    """Calls and puts of one maturity and strike, near the money, as indices into a chain."""

    call: np.ndarray
    put: np.ndarray
    expiry: np.ndarray  # the place in `maturities`
    maturities: Column
    nearness: Column  # 1 at the money

    def total(self, values: Column) -> Column:
        return np.bincount(self.expiry, values, len(self.maturities)).astype(float)

    def median(self, values: Column) -> Column:
        """Each expiry's, or the lower of the middle two."""
        count = np.bincount(self.expiry)
        return values[np.lexsort((values, self.expiry))][count.cumsum() - count + (count - 1) // 2]


class Parity(NamedTuple):
    """By expiry."""

    maturities: Column
    forward: Column
    rate: Column
    misfit: float  # the typical distance from the line, as a share of the strike
    bend: float  # how many standard errors call − put curves down by, as early exercise makes it


def pairs_of(chain: Chain) -> Pairs | None:
    contracts = chain.contracts()
    calls, puts = (np.flatnonzero(chain.used & (chain.sign == sign)) for sign in (1, -1))
    _, of_calls, of_puts = np.intersect1d(contracts[calls], contracts[puts], return_indices=True)
    if chain.in_vol or not len(of_calls):
        return None
    call, put = calls[of_calls], puts[of_puts]
    maturities, expiry = np.unique(chain.maturity[call], return_inverse=True)
    cheaper, dearest = np.minimum(chain.mid[call], chain.mid[put]), np.zeros(len(maturities))
    np.maximum.at(dearest, expiry, cheaper)
    near = (nearness := cheaper / dearest[expiry]) >= _NEAR
    return Pairs(call[near], put[near], expiry[near], maturities, nearness[near])


@np.errstate(all="ignore")  # an expiry with one pair has no slope
def fit_parity(chain: Chain, pairs: Pairs, prices: Column, carry: float | None = None) -> Parity:
    """A line for each expiry, which stale quotes hardly move. A rate that is stated is kept.

    `carry`, the forward's yearly growth, comes with prices that are net of a modelled premium for early
    exercise. That model's error does not average out over the strikes, and swamps a short expiry's
    discounting, so the rate leans on the carry.
    """
    strike, gap = chain.strike[pairs.call], prices[pairs.call] - prices[pairs.put]
    expiry, total, time, count = pairs.expiry, pairs.total, pairs.maturities, np.bincount(pairs.expiry)
    spreads = np.hypot((chain.ask - chain.bid)[pairs.call], (chain.ask - chain.bid)[pairs.put])
    spread, tick = pairs.median(spreads), _LEAST_TICK * pairs.median(strike)
    weight = pairs.nearness / (np.maximum(spreads, spread[expiry]) + tick[expiry]) ** 2
    # Medians give the first line, which one wild quote cannot pull towards itself.
    first = (count.cumsum() - count)[expiry]
    beyond = first + (np.arange(len(gap)) - first + count[expiry] // 2) % count[expiry]
    slope = pairs.median(np.nan_to_num((gap - gap[beyond]) / (strike - strike[beyond]), nan=-1.0))
    miss = gap - slope[expiry] * strike
    miss -= pairs.median(miss)[expiry]
    for _ in range(_REWEIGHINGS):
        usual = 3.0 * pairs.median(np.abs(miss)) + 0.25 * spread + tick
        share = weight / (1.0 + (miss / usual[expiry]) ** 2) ** 2
        share /= total(share)[expiry]
        centre, level = total(share * strike), total(share * gap)
        x, y = strike - centre[expiry], gap - level[expiry]
        width = total(share * x * x)
        discount = -total(share * x * y) / width
        miss = np.nan_to_num(y + discount[expiry] * x)

    freedom = np.maximum(1.0 / total(share * share) - 2.0, 0.25)
    # With two pairs the line is exact, and only the spreads show how little that means.
    noise = np.where(count > 2, total(share * miss * miss), spread**2) + (1e-12 * centre) ** 2
    rate, variance = -np.log(discount) / time, noise / (width * time**2)
    if carry is None:
        rate = _pooled(rate, variance / freedom, 0.0, _RATES_REACH)
    else:
        rate = _pooled(rate, variance / np.minimum(time, 1.0), carry, _USUAL_DIVIDEND)
    stated = total(share * chain.stated["rate"][pairs.call])
    rate = np.where(np.isnan(stated), rate, stated)

    curve = x * x - width[expiry] - x * (total(share * x**3) / width)[expiry]
    bends = -total(share * curve * miss) / np.sqrt(total(share * curve**2))
    scores = (bends / np.sqrt((noise - bends**2) / freedom))[count > 3]
    bend = np.nansum(scores) / np.sqrt(max(len(scores), 1))
    misfit = np.mean(total(share * np.abs(miss)) / centre)
    return Parity(time, centre + level * np.exp(rate * time), rate, float(misfit), bend)


def _pooled(rate: Column, variance: Column, guess: float, doubt: float) -> Column:
    """A short expiry says little about its rate, so each is drawn to the others' by its own uncertainty."""
    known = (np.abs(rate) < 1.0) & (variance < np.inf)
    rate, variance = np.where(known, rate, 0.0), np.where(known, variance, np.inf)
    weight = 1.0 / (variance + _RATES_DIFFER**2)
    common = guess + weight @ (rate - guess) / (weight.sum() + doubt**-2)
    return common + (rate - common) * weight * _RATES_DIFFER**2
