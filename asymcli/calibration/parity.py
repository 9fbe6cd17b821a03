"""Each expiry's forward and rate from put–call parity: call − put = discount · (forward − strike)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtr

from asymcli.calibration.chain import Chain, first_known
from asymcli.core.box import Column
from asymcli.maths.implied import implied_deviation

CONTRADICTION = 4.0  # standard errors
_NEAR = 0.05  # the cheaper option of a pair is bid at least this share of one at the money
_FEW = 5  # an expiry with no more pairs than this keeps those further out too
_RATES_DIFFER = 0.005  # between expiries, typically
_USUAL_RATE, _USUAL_DIVIDEND = 0.03, 0.015  # for the prior of a rate
_LEAST_TICK = 1e-5  # of the strike
_STALE = 0.002  # of the strike: the error of a price that has neither a spread nor neighbours to show it
_BUMP = 0.002  # in a rate, or in a forward's yearly growth
_REWEIGHINGS, _LINE_STEPS, _NEWTON_STEPS = 3, 5, 8
_JOINT = np.array([-1.0, -1.0, -1.0, 1.0, 1.0, 1.0])  # the signs where a smile passes from puts to calls
_UNSEEN_SKEW = 0.005  # of a standard deviation: the error of a forward from taking the smile as a parabola


class Pairs(NamedTuple):
    """Calls and puts of one maturity and strike near the money, by maturity and then strike."""

    call: np.ndarray  # indices into a chain
    put: np.ndarray
    strike: Column
    gap: Column  # call − put
    spread: Column  # of the gap, from bid to ask
    nearness: Column  # 1 at the money
    expiry: np.ndarray  # the position in `maturities`
    maturities: Column
    tick: float  # of which all their prices are multiples

    def thinned(self, most: int) -> "Pairs":
        """About so many of them, evenly spaced, but at least six of each expiry that has six."""
        count = np.bincount(self.expiry)
        step = np.clip(count // 6, 1, -(-len(self.expiry) // most))[self.expiry]
        kept = (np.arange(len(step)) - (count.cumsum() - count)[self.expiry]) % step == 0
        return Pairs._make([*(column[kept] for column in self[:-2]), *self[-2:]])

    def total(self, values: Column) -> Column:
        """Each expiry's sum."""
        return np.bincount(self.expiry, values, len(self.maturities)).astype(float)

    def median(self, values: Column) -> Column:
        """Each expiry's median."""
        count, values = np.bincount(self.expiry), values[np.lexsort((values, self.expiry))]
        return 0.5 * (values[count.cumsum() - 1 - count // 2] + values[count.cumsum() - count + count // 2])


class Parity(NamedTuple):
    """Each expiry's forward and rate as put–call parity implies them, with standard errors."""

    maturities: Column
    forward: Column
    rate: Column
    forward_error: Column = np.zeros(1)
    rate_error: Column = np.full(1, np.inf)
    scatter: Column = np.zeros(1)  # of call − put about its line
    misfit: float = 0.0  # about −2 · log likelihood, and 0 if ticks and spreads explain every residual


def pairs_of(chain: Chain) -> Pairs | None:
    """Match calls with puts, or return None if none share a strike. Of two quotes, take the tighter."""
    contracts, spread = chain.contracts(), chain.ask - chain.bid
    calls, puts = (np.flatnonzero(chain.priced & (chain.sign == sign)) for sign in (1, -1))
    calls, puts = (rows[np.argsort(spread[rows], kind="stable")] for rows in (calls, puts))
    _, of_calls, of_puts = np.intersect1d(contracts[calls], contracts[puts], return_indices=True)
    if not len(of_calls):
        return None
    call, put = calls[of_calls], puts[of_puts]
    maturities, expiry = np.unique(chain.maturity[call], return_inverse=True)
    cheaper, dearest = np.minimum(chain.bid[call], chain.bid[put]), np.zeros(len(maturities))
    np.maximum.at(dearest, expiry, cheaper)
    nearness = np.maximum(cheaper / dearest[expiry], _NEAR)
    near = (nearness > _NEAR) | (np.bincount(expiry) <= _FEW)[expiry]
    call, put = call[near], put[near]
    gap, spreads = chain.mid[call] - chain.mid[put], np.hypot(spread[call], spread[put])
    tick = chain.tick(np.append(call, put))
    return Pairs(call, put, chain.strike[call], gap, spreads, nearness[near], expiry[near], maturities, tick)


@np.errstate(all="ignore")  # an expiry with one pair has no slope
def median_line(pairs: Pairs, values: Column) -> tuple[Column, Column]:
    """Each expiry's slope and intercept of `values` in the strike, by medians, to resist wild quotes."""
    expiry, strike, count = pairs.expiry, pairs.strike, np.bincount(pairs.expiry)
    first = (count.cumsum() - count)[expiry]
    beyond = first + (np.arange(len(values)) - first + count[expiry] // 2) % count[expiry]
    slope = pairs.median(np.nan_to_num((values - values[beyond]) / (strike - strike[beyond]), nan=-1.0))
    return slope, pairs.median(values - slope[expiry] * strike)


def european_gaps(pairs: Pairs, parity: Parity) -> Column:
    """Call − put = discount · (forward − strike)."""
    discount = np.exp(-parity.rate * parity.maturities)
    return discount[pairs.expiry] * (parity.forward[pairs.expiry] - pairs.strike)


def fit_parity(pairs: Pairs, rates: Column | None = None) -> Parity:
    """Fit European options' forwards and rates. `rates` has a known one for each quote, or NaN."""
    parity = Parity(pairs.maturities, pairs.median(pairs.strike + pairs.gap), 0.0 * pairs.maturities)
    for _ in range(_LINE_STEPS):
        parity = newton_step(pairs, parity, lambda each: european_gaps(pairs, each), rates)
    return parity


@np.errstate(all="ignore")
def newton_step(
    pairs: Pairs,
    parity: Parity,
    gaps_at: Callable[[Parity], Column],
    rates: Column | None,
    growth: float = 0.0,
    model_error: Column | float = 0.0,
) -> Parity:
    """Take a Gauss–Newton step in each expiry's forward and rate, by iteratively reweighted least squares.

    `gaps_at` is the model of call − put. If it has a `model_error` in each expiry, the errors are taken as
    systematic, and do not average out over strikes or expiries. The forward's yearly `growth` sets the prior
    of the rate: a share's rate is at least that, and little more where it is high.
    """
    expiry, total, (time, forward, rate) = pairs.expiry, pairs.total, parity[:3]
    gaps, bump = gaps_at(parity), _BUMP * time * forward
    by_forward = (gaps - gaps_at(parity._replace(forward=forward - bump))) / bump[expiry]
    by_rate = (gaps_at(parity._replace(rate=rate + _BUMP)) - gaps) / _BUMP
    count, spread, strike = np.bincount(expiry), pairs.median(pairs.spread), pairs.median(pairs.strike)
    tick = pairs.tick + _LEAST_TICK * strike
    weight = pairs.nearness / (np.maximum(pairs.spread, spread[expiry]) + tick[expiry]) ** 2
    slope, intercept = median_line(pairs, y := pairs.gap - gaps)
    miss = y - intercept[expiry] - slope[expiry] * pairs.strike
    for _ in range(_REWEIGHINGS):
        usual = 3.0 * pairs.median(np.abs(miss)) + 0.25 * spread + tick
        share = weight / (1.0 + (miss / usual[expiry]) ** 2) ** 2  # Geman and McClure's weights
        share /= total(share)[expiry]
        size = total(share * by_forward**2)
        forward_step, coupling = (total(share * by_forward * each) / size for each in (y, by_rate))
        x = by_rate - coupling[expiry] * by_forward  # what a rate does that no forward can
        width = np.where(count > 1, total(share * x * x), 0.0)
        rate_step = np.nan_to_num(total(share * x * y) / width, posinf=0.0, neginf=0.0)
        miss = y - forward_step[expiry] * by_forward - rate_step[expiry] * x

    # The noise is that of a price anywhere in its spread, as far as the residuals allow at 99% confidence.
    # So a few pairs that happen to lie on a line prove little.
    number = 1.0 / total(share * share)
    squares, freedom = number * total(share * miss**2), np.maximum(number - 2.0, 0.1)
    least, most = squares / (freedom + 1.0), np.where(count > 2, squares / chdtri(freedom, 0.99), np.inf)
    noise = np.clip(np.where(spread > 0, spread**2 / 12.0, (_STALE * strike) ** 2), least, most)
    noise += pairs.tick**2 / 6.0 + (1e-12 * strike) ** 2
    systematic = len(time) * least * np.any(model_error)
    variance = (noise * total((share * x) ** 2) / width + systematic) / width
    prior = max(growth, _USUAL_RATE), np.clip(2.0 * _USUAL_RATE - growth, _USUAL_DIVIDEND, 2.0 * _USUAL_RATE)
    new, variance = _pooled(rate + rate_step, variance, *prior)
    unseen = np.hypot(tick / CONTRADICTION, model_error)  # every pair may be rounded the same way
    rate_error = np.sqrt(variance + np.where(count > 1, unseen**2 / width, 0.0))
    if rates is not None:
        known = total(share * rates[pairs.call])
        new, rate_error = first_known(known, new), rate_error * np.isnan(known)
    own_error = np.sqrt((noise / number + unseen**2) / size)
    forward_error = np.hypot(own_error, coupling * rate_error)
    # In logarithms, a wild quote counts alike against every model.
    excess = np.log(np.maximum(np.abs(miss) / (0.5 * tick + 0.1 * spread)[expiry], 1.0))
    forward = forward + forward_step - coupling * (new - rate)
    return Parity(time, forward, new, forward_error, rate_error, np.sqrt(noise), 2.0 * excess.sum())


@np.errstate(all="ignore")
def parity_of_vols(chain: Chain, rates: Column | None = None) -> Parity | None:
    """The forwards and rates at which the file's vols give its prices, where no calls and puts are paired.

    Black's price over its delta is discount · (forward − strike · N(±d2) / N(±d1)). That is parity's line,
    in an effective strike, so fitting it again at each new forward is Newton's method.
    """
    rows = chain.in_order(chain.priced & (chain.mid_vol > 0.005) & (chain.sign != 0))
    sign, strike, price = chain.sign[rows], chain.strike[rows], chain.mid[rows]
    deviation = chain.mid_vol[rows] * np.sqrt(chain.maturity[rows])
    forward, parity = strike, None
    for step in range(_NEWTON_STEPS):
        d1 = np.log(forward / strike) / deviation + 0.5 * deviation
        delta = ndtr(sign * d1)
        effective, gap = strike * ndtr(sign * (d1 - deviation)) / delta, sign * price / delta
        forward = effective + gap  # each quote's own, undiscounted, until they are near enough to be pooled
        near = np.flatnonzero((delta > _NEAR) & (delta < 1.0 - _NEAR) & (forward > 0))
        if len(near) and step >= _NEWTON_STEPS // 2:
            maturities, expiry = np.unique(chain.maturity[rows[near]], return_inverse=True)
            spread = (chain.ask - chain.bid)[rows] / delta
            columns = [column[near] for column in (rows, rows, effective, gap, spread, delta**2)]
            parity = fit_parity(Pairs._make([*columns, expiry, maturities, chain.tick(rows)]), rates)
            forward = np.interp(chain.maturity[rows], maturities, parity.forward)
    return parity


@np.errstate(all="ignore")  # a wild price has no vol
def parity_of_smiles(chain: Chain, rates: Column) -> Parity | None:
    """The forwards at which puts below the money and calls above it join in one smooth smile.

    A forward that is too high by δ lowers a call's vol, and raises a put's, by δ · |delta| / vega. So the
    three vols on each side are regressed on that term and a quadratic in the strike, and δ is taken off,
    repeatedly.
    """
    rows = chain.in_order(chain.priced)
    rows = rows[np.arange(len(rows) - len(_JOINT) + 1)[:, None] + np.arange(len(_JOINT))]
    rows = rows[(chain.sign[rows] == _JOINT).all(axis=1) & (np.ptp(chain.maturity[rows], axis=1) == 0)]
    time, first = np.unique(chain.maturity[rows[:, 0]], return_index=True)
    strike, rate = chain.strike[rows[first]], rates[rows[first, 0]]
    prices = chain.mid[rows[first]] * np.exp(rate * time)[:, None]
    forward = strike[:, 2:4].mean(axis=1, keepdims=True)
    if chain.in_coins:  # which were made cash at the stated forward
        prices = prices / chain.stated["forward"][rows[first]]
    for _ in range(_NEWTON_STEPS):
        deviation = implied_deviation(prices * forward**chain.in_coins, forward, strike, _JOINT)
        x = np.log(strike / forward)
        d1 = 0.5 * deviation - x / deviation
        vega = np.nan_to_num(forward * np.exp(-0.5 * d1 * d1) / np.sqrt(2.0 * np.pi))
        # In units of price, so that the quotes near the money lead.
        design = np.nan_to_num(np.stack([-_JOINT * ndtr(_JOINT * d1), vega, vega * x, vega * x * x], axis=-1))
        inverse, target = np.linalg.pinv(design), np.nan_to_num(vega * deviation)[..., None]
        forward = forward - (inverse @ target)[:, 0]
    scatter = np.sqrt(np.square(target - design @ inverse @ target).sum(axis=(1, 2)) / 2.0)
    noise = scatter + (chain.ask - chain.bid)[rows[first]].mean(axis=1) / 12**0.5 + 0.5 * chain.tick(rows)
    error = noise * np.linalg.norm(inverse[:, 0], axis=1) + _UNSEEN_SKEW * (forward * deviation).mean(axis=1)
    kept = (deviation > 0).all(axis=1) & (forward[:, 0] > 0)
    return Parity(time[kept], forward[kept, 0], rate[kept], error[kept]) if kept.any() else None


def _pooled(rate: Column, variance: Column, prior: float, prior_error: float) -> tuple[Column, Column]:
    """The posterior mean and variance of each expiry's rate, in a normal model of random effects.

    The rates scatter by `_RATES_DIFFER` about a common one, which has the given prior. So a short expiry,
    which says little about its own rate, borrows from the others.
    """
    known = (np.abs(rate) < 1.0) & (variance < np.inf)
    rate, variance = np.where(known, rate, 0.0), np.where(known, variance, np.inf)
    weight = 1.0 / (variance + _RATES_DIFFER**2)
    precision, own = weight.sum() + prior_error**-2, weight * _RATES_DIFFER**2
    common = prior + weight @ (rate - prior) / precision
    return common + (rate - common) * own, (1.0 - own) * (_RATES_DIFFER**2 + (1.0 - own) / precision)
