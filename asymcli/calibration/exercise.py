"""American quotes as European ones: what early exercise adds, by Black–Scholes at each quote's own vol."""

from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from asymcli.calibration.chain import Chain, Dividends, typical
from asymcli.calibration.market import Market, by_expiry, contradicts, market_of
from asymcli.calibration.parity import CONTRADICTION, Pairs, Parity, european_gaps, fit_parity, newton_step
from asymcli.calibration.settings import UNUSUAL_RATE
from asymcli.core.box import Column, take
from asymcli.labels.labelling import Labeller
from asymcli.maths.black import black
from asymcli.pricers.american.pricer import American
from asymcli.structure import SIGN
from asymcli.system.parallel import Workers

_PARITY_STEPS, _VOL_STEPS = 8, 4
_SETTLED = 1e-5  # a step that moves no forward or discount factor by this share is the last
_MODEL_ERROR = 0.05  # of a premium, which takes no account of the smile
NO_CARRY = 0.002  # a forward within this share of the spot in every expiry may be a future
_YIELDS = (0.0, 0.01, 0.02, 0.03, 0.045, 0.065)  # tried where nothing shows the forward's growth
_PERIODS = (91 / 365, 182 / 365, 364 / 365)  # between regular dividends, which keep their day of the week
_LOWEST_RATE = -0.01  # no central bank has gone lower
# What a hypothesis adds to its misfit: odds of 20 to 1 against early exercise or an underlying that was
# not stated, and of 400 to 1 against a stated value being wrong, or an unusual rate.
_UNSTATED, _UNLIKELY = 6.0, 12.0
_COMPARED_PAIRS = 100  # on which hypotheses are compared, to bound the time
_FIRST_RATE = 0.04  # at a rate of 0 a put has no premium, and a search would stay there
_RATES = np.linspace(0.0, 0.15, 301)


def premiums_at(market: Market, sign: Column, vol: Column, dividends: Dividends) -> Column:
    """The American price less Black's on the same forward, at each vol; zero where there is no vol.

    With cash dividends, the vol is that of a share which drops by each on its ex-date. Neither the rate nor
    the dividend yield is taken as negative.
    """
    carry = np.clip(market.rate - market.dividend, -1.0, 1.0)
    rate = np.maximum(market.rate, np.maximum(carry, 0.0))
    paid = dividends.present_value(market.maturity, carry)
    spot = market.forward * np.exp(-carry * market.maturity) + paid
    market, premium = market._replace(spot=spot, rate=rate), np.zeros(len(vol))
    points = market._asdict() | {"dividend": rate - carry, "vol": vol}
    del points["forward"]
    for option, its_sign in SIGN.items():
        rows = (sign == its_sign) & (vol > 0.005) & (vol < 10.0)
        if (plain := rows & ~(paid > 0)).any():
            labeller = Labeller(American(option=option), workers=Workers(1))
            premium[plain] = labeller.prices(take(points, plain)).price
        if (cash := rows & (paid > 0)).any():
            from asymcli.pricers.american.cash_dividends import american_prices  # numba is slow to import

            premium[cash] = american_prices(its_sign, take(points, cash), dividends.times, dividends.amounts)
        premium[rows] -= black(
            *market.part(rows).present_values(), (vol * market.maturity**0.5)[rows], its_sign
        )
    return np.maximum(premium, 0.0)


def premiums_in(market: Market, sign: Column, prices: Column, dividends: Dividends) -> Column:
    """The premium p in each price, from p = premiums_at(Black's vol of price − p) by the secant method."""
    premium = step = miss = np.zeros(len(prices))
    for _ in range(_VOL_STEPS):
        vol = market.vols(prices - premium, sign)
        last, miss = miss, np.where(vol > 0, premiums_at(market, sign, vol, dividends) - premium, 0.0)
        gain = np.divide(step, last - miss, out=np.ones(len(prices)), where=(step != 0) & (last != miss))
        step = miss * np.clip(gain, 0.5, 10.0)
        premium = premium + step
    return premium


class Hypothesis(NamedTuple):
    """A chain under one assumed exercise style and underlying, and what parity then shows."""

    chain: Chain
    parity: Parity


def likeliest_exercise(chain: Chain, pairs: Pairs, european: Parity) -> Hypothesis:
    """Of the styles and underlyings that the chain allows, the one that best explains call − put.

    Early exercise bends parity's lines, and steepens them. The underlying of an American option is a share
    with a continuous yield, a future, or a share with regular cash dividends.
    """
    some, spot = pairs.thinned(_COMPARED_PAIRS), by_expiry(chain, chain.stated["spot"], european)

    def american(**facts: Any) -> Hypothesis:
        start = european._replace(rate=np.maximum(european.rate, _FIRST_RATE))
        return american_parity(replace(chain, american=True, **facts), some, start)

    @cache
    def regular(period: float, share: float) -> Hypothesis:
        """With an ex-date this share of the way through the forward's fall."""
        times = np.arange(np.interp(share, [0, 1], fall) % period, european.maturities[-1], period)
        return american(dividends=Dividends(times, 0.0 * times, implied=True))

    def cost(hypothesis: Hypothesis) -> float:
        other, parity = hypothesis
        changed = [
            other.american != chain.american,
            other.on_future != chain.on_future,
            other.dividends.implied,
        ]
        low, high = (parity.rate + 2.0 * parity.rate_error).min(), parity.rate.min()
        unlikely = [low < _LOWEST_RATE or high > UNUSUAL_RATE, contradicts(chain, parity)]
        total = parity.misfit + _UNSTATED * sum(changed) + _UNLIKELY * sum(unlikely)
        # No model fits a real chain exactly, so stated dividends yield only to far better ones.
        return total if other.dividends.given == chain.dividends.given else 2.0 * total

    hypotheses = [] if chain.american else [Hypothesis(chain, fit_parity(some))]
    if chain.american is False or (hypotheses and cost(hypotheses[0]) <= _UNSTATED):
        return Hypothesis(chain, european)
    stated, no_carry = chain.on_future or chain.dividends.given, len(spot) == 1 and np.isnan(spot[0])
    hypotheses += [american(usual_yield=each) for each in _YIELDS[: None if no_carry and not stated else 1]]
    if not stated and not (np.abs(european.forward / spot - 1.0) > NO_CARRY).any():
        hypotheses.append(american(on_future=True))
    fall = [] if chain.on_future else _steepest_fall(european, spot[0])
    if fall and min(map(cost, hypotheses)) > 2.0 * _UNSTATED:
        period, share = min(product(_PERIODS, (0.17, 0.5, 0.83)), key=lambda at: cost(regular(*at)))
        for step in (0.11, 0.05, 0.02):
            share = min(share, share - step, share + step, key=lambda at: cost(regular(period, at)))
        hypotheses.append(regular(period, share))
    best, parity = min(hypotheses, key=cost)
    return american_parity(best, pairs, parity) if best.american else Hypothesis(chain, european)


@np.errstate(invalid="ignore")
def american_parity(chain: Chain, pairs: Pairs, parity: Parity, rates: Column | None = None) -> Hypothesis:
    """The forwards and rates at which call − put = discount · (forward − strike) + the premiums' difference.

    Of the market that the chain states, only the spot is used, and the `rates` if they are given. The
    premiums' vols, and the amount of implied dividends, are found again at each step.
    """
    unknown, spot = np.full(len(chain.row), np.nan), typical(chain.stated["spot"])
    bare = replace(chain, stated=dict.fromkeys(chain.stated, unknown) | {"spot": chain.stated["spot"]})
    both, sign = np.append(pairs.call, pairs.put), np.repeat([1.0, -1.0], len(pairs.call))
    premium = np.zeros((2, len(pairs.call)))
    found: list[np.ndarray] = []

    def gaps_at(parity: Parity) -> Column:
        market = market_of(bare, parity).part(both)
        vols = market.vols(chain.mid[both] - premium.ravel(), sign).reshape(2, -1)
        vol = np.where(pairs.gap <= 0, *vols)  # of the cheaper option
        found.append(premiums_at(market, sign, np.tile(vol, 2), bare.dividends).reshape(2, -1))
        return european_gaps(pairs, parity) + found[-1][0] - found[-1][1]

    for _ in range(_PARITY_STEPS):
        if bare.dividends.implied:
            rate = _FIRST_RATE if rates is None else typical(rates)
            bare.dividends = _implied_amounts(parity, spot, rate, bare.dividends.times)
        market = market_of(bare, parity).part(pairs.call[-1])
        growth = float(market.rate - market.dividend) if spot or len(parity.rate) > 1 else 0.0
        found.clear()
        error = _MODEL_ERROR * pairs.median(premium.max(axis=0))
        last, parity = parity, newton_step(pairs, parity, gaps_at, rates, growth, error)
        premium = found[0]
        steps = [np.log(parity.forward / last.forward), (parity.rate - last.rate) * parity.maturities]
        if not np.abs(steps).max() > _SETTLED:
            break
    return Hypothesis(replace(chain, dividends=bare.dividends), parity)


def _steepest_fall(parity: Parity, spot: float) -> list[float]:
    """The two maturities between which the forward falls fastest.

    There are none unless it rises between others, or there are too few to tell. A dividend that is too small
    to make the forward fall is also too small to exercise a call for.
    """
    time, steps = np.append(0.0, parity.maturities), np.nan_to_num(np.diff(parity.forward, prepend=spot))
    clear = steps * (np.abs(steps) > CONTRADICTION * parity.forward_error)
    too_few = len(steps) < 3 and spot > 0
    at = ((steps if too_few else clear) / np.diff(time)).argmin()
    return [time[at], time[at + 1]] if too_few or (len(steps) > 2 and clear.min() < 0 < clear.max()) else []


def _implied_amounts(parity: Parity, spot: float, rate: float, times: Column) -> Dividends:
    """The equal dividends A on these ex-dates tₖ that best give parity's forwards, at any one rate r.

    forward = S · exp(r T) − A · Σ exp(r (T − tₖ)) is linear in S and A, so only r is searched for. A `spot`
    above zero counts as the forward at T = 0. Where the forwards leave r open, it stays near `rate`.
    """
    known = slice(0 if spot else 1, None)
    time, forward = np.append(0.0, parity.maturities)[known], np.append(spot, parity.forward)[known]
    rates = _RATES[:, None]
    paid = np.exp(-rates * times) @ (times[:, None] <= time)
    design = np.exp(rates * time)[..., None] * np.stack([np.ones_like(paid), -paid], axis=-1)
    solutions = np.linalg.pinv(design) @ forward
    misses = (np.einsum("rtp,rp->rt", design, solutions) - forward) / np.mean(parity.forward_error)
    best = (np.square(misses).sum(axis=1) + ((_RATES - rate) / _FIRST_RATE) ** 2).argmin()
    return Dividends(times, np.full(len(times), max(solutions[best, 1], 0.0)), implied=True)
