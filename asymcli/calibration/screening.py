"""Each quote's implied vol, and the reason for each that a fit should not use."""

from typing import NamedTuple

import numpy as np

from asymcli.calibration import exercise
from asymcli.calibration.chain import UNITLESS, Chain, Dividends, first_known
from asymcli.calibration.inference import infer_market
from asymcli.calibration.market import Market
from asymcli.calibration.settings import CalibrationSettings
from asymcli.calibration.subject import Subject
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.maths.black import black
from asymcli.maths.implied import has_vol

_SLACK = 0.05  # of the vol. Rounding and noise leave small arbitrages, which a fit averages out.
_NEIGHBOURS = 5  # strikes or expiries, from whose median vol a wrong quote stands out

_ARBITRAGE_PASSES = 10
_LEAST_VOL = 1e-3  # vendors write 0 or 1e-5 for none
# Far out, a traded price is mostly its tick. A bare vol was chosen, so it is kept while it has a price.
_LEAST_DELTA, _LEAST_DELTA_OF_VOLS = 0.01, 1e-6
# A stub's spread in vol is over this multiple of the chain's median, and over this share of its own vol.
_STUB_MULTIPLE, _STUB_SHARE = 5.0, 0.15
# Days that are read as years divide a price's vol by √365 = 19, so any vol up to 95% falls below the first.
# Under given vols, they shrink the strikes' span instead: up to three standard deviations, below the second.
_VOL_OF_DAYS, _SPAN_OF_DAYS = 0.05, 0.15


def beyond_bounds(chain: Chain, market: Market) -> np.ndarray:
    """Mark the quotes that are offered below their intrinsic value, or bid above what they can pay."""
    asset, cash = market.present_values()
    most = np.where(chain.sign > 0, np.maximum(asset, market.spot), np.maximum(cash, market.strike))
    return (chain.ask < chain.sign * (asset - cash) - 1e-4 * asset) | (chain.bid >= most)


class Calls(NamedTuple):
    """Quotes as calls on a forward of 1, by maturity and then strike, with some slack in their prices."""

    maturity: Column
    strike: Column
    bid: Column
    ask: Column
    vol: Column

    @classmethod
    @np.errstate(all="ignore")  # a quote that is not used may have no vol
    def of(cls, market: Market, bid: Column, mid: Column, ask: Column) -> "Calls":
        strike, root_time = market.strike / market.forward, np.sqrt(market.maturity)
        bid, ask = (
            black(1.0, strike, vol * root_time, 1.0) for vol in (bid * (1 - _SLACK), ask * (1 + _SLACK))
        )
        return cls(market.maturity, strike, bid, ask, mid)


@np.errstate(all="ignore")  # strikes may repeat
def across_strikes(calls: Calls) -> np.ndarray:
    """Find the vertical spreads and butterflies that are arbitrages, and return the outlying leg of each."""
    time, strike, bid, ask, vol = calls
    step, together = np.diff(strike), np.diff(time) == 0
    spread = together & (step > 0) & ((bid[1:] > ask[:-1]) | (bid[:-1] - ask[1:] > step))
    chord = (ask[:-2] * step[1:] + ask[2:] * step[:-1]) / (step[:-1] + step[1:])
    butterfly = together[:-1] & together[1:] & (bid[1:-1] > chord)
    legs: np.ndarray = np.vstack(
        [np.flatnonzero(spread)[:, None] + [0, 1, 1], np.flatnonzero(butterfly)[:, None] + [0, 1, 2]]
    )
    first, last = np.searchsorted(time, time[legs], "left"), np.searchsorted(time, time[legs], "right") - 1
    start = np.maximum(np.minimum(legs - _NEIGHBOURS // 2, last - _NEIGHBOURS + 1), first)
    around = np.minimum(start[..., None] + np.arange(_NEIGHBOURS), last[..., None])
    return _standing_out(legs, vol, vol.take(around))


def across_expiries(calls: Calls) -> np.ndarray:
    """Find the calendar spreads that are arbitrages, and return the outlying leg of each."""
    expiry = np.cumsum(np.diff(calls.maturity, prepend=0.0) > 0)
    order = expiry + 1j * calls.strike  # complex numbers sort by their real part first

    def between(values: Column, rows: np.ndarray, later: np.ndarray | int) -> tuple[Column, ...]:
        """The chord at these quotes' strikes so many expiries later, or NaN, and the quotes at its ends."""
        sought = order[rows] + later
        left, right = np.searchsorted(order, sought, "right") - 1, np.searchsorted(order, sought)
        ends = np.clip([left, right], 0, len(order) - 1)
        is_there = (left >= 0) & (right < len(order)) & (expiry[ends] == sought.real).all(axis=0)
        (low, high), (first, second) = calls.strike[ends], values[ends]
        share = (sought.imag - low) / np.where(high == low, 1.0, high - low)
        return np.where(is_there, first + share * (second - first), np.nan), *ends

    rows = np.arange(len(order))
    chord, left, right = between(calls.ask, rows, 1)
    legs = np.column_stack([rows, left, right])[calls.bid > chord]
    around = between(calls.vol, legs[..., None], np.arange(_NEIGHBOURS) - _NEIGHBOURS // 2)[0]
    return _standing_out(legs, calls.vol, around)


def _standing_out(legs: np.ndarray, vols: Column, around: np.ndarray) -> np.ndarray:
    """Return from each row of legs the one whose vol is furthest from the median `around` it."""
    if not len(legs):
        return legs[:, 0]
    distance = np.abs(vols[legs] - np.nanmedian(around, axis=-1))
    return np.unique(legs[np.arange(len(legs)), distance.argmax(axis=1)])


class Smiles(NamedTuple):
    """Each quote's market, and its bid, mid and ask as Black vols net of early exercise.

    `premium` is what early exercise adds at that vol to the price of an American run.
    """

    market: Market
    bid: Column
    mid: Column
    ask: Column
    premium: Column


def screen(chain: Chain, subject: Subject, settings: CalibrationSettings) -> Smiles:
    """The quotes' vols. Those that a fit should not use are dropped from the chain, each with its reason."""
    if not chain.in_vol:  # a quote that has no vol may still show the forward
        _drop_unquoted(chain)
    chain.require(1)
    _refuse_two_markets(chain)
    market = infer_market(chain, subject, settings)
    _drop_unquoted(chain)
    chain.drop("no forward", ~(market.forward > 0))
    chain.require(1)
    if not chain.in_vol:
        _drop_beyond_bounds(chain, market)
    if subject.any_option:
        chain.drop("in the money", _in_the_money_twins(chain, market))
    else:
        chain.drop("the other option type", chain.sign != subject.sign)
    smiles = _smiles(chain, market, subject)
    _refuse_days_as_years(chain, smiles)
    usual = _LEAST_DELTA_OF_VOLS if chain.in_vol and not chain.two_sided else _LEAST_DELTA
    least = usual if settings.min_delta is None else settings.min_delta
    near = has_vol(market.forward, market.strike, smiles.mid * np.sqrt(market.maturity), least)
    chain.drop("too far from the money", ~(near & (smiles.mid > 0)))
    if not chain.used.any():
        strike, forward = np.nanmedian(market.strike), np.nanmedian(market.forward)
        chain.require(1, f". The strikes are around {strike:.4g}, and the forwards around {forward:.4g}")
    _drop_stubs(chain, smiles)
    _drop_arbitrages(chain, smiles)
    return smiles


def _drop_unquoted(chain: Chain) -> None:
    (bid, ask), least = chain.sides, _LEAST_VOL if chain.in_vol else 0.0
    chain.drop("zero bid" if chain.two_sided else "no quote", ~(bid > least))
    chain.drop("no ask", ~(ask > least))
    chain.drop("crossed", bid > ask)


def _refuse_two_markets(chain: Chain) -> None:
    """Raise an error if most of the options that are quoted twice are bid above their other ask."""
    rows = np.flatnonzero(chain.priced & (chain.sign != 0) & (chain.ask > chain.bid))
    options = (3 * chain.contracts() + chain.sign)[rows]
    rows, repeated = rows[np.argsort(options, kind="stable")], np.diff(np.sort(options)) == 0
    one, other = rows[:-1][repeated], rows[1:][repeated]
    apart = np.maximum(chain.bid[one], chain.bid[other]) > np.minimum(chain.ask[one], chain.ask[other])
    if apart.sum() > max(len(apart) / 2, 5):
        first, second = one[apart][0], other[apart][0]
        raise InputError(
            f"{chain.source}: {apart.sum():,} options are quoted twice at prices that contradict each other, "
            f"such as {chain.mid[first]:.6g} in row {chain.row[first]} and {chain.mid[second]:.6g} in row "
            f"{chain.row[second]}. Keep one underlying, deliverable and time; --column root=HEADER with "
            "root= chooses by a column"
        )


def _refuse_days_as_years(chain: Chain, smiles: Smiles) -> None:
    """Raise an error if maturities such as 1, 2 and 3, with no unit, make the quotes look like days'."""
    rows = chain.used & (smiles.mid > 0)
    if not (chain.unitless and rows.any()):
        return
    vol, strikes = np.median(smiles.mid[rows]), np.unique(chain.strike[rows])
    span = np.log(strikes).std() / (vol * np.sqrt(np.median(chain.maturity[rows])))
    if (len(strikes) > 3 and span < _SPAN_OF_DAYS) if chain.in_vol else vol < _VOL_OF_DAYS:
        shown = f"the vols are around {vol:.1%}, and the strikes span {span:.2g} standard deviations"
        raise InputError(f"{chain.source}: the maturities may be days, since as years {shown}. {UNITLESS}")


def _drop_beyond_bounds(chain: Chain, market: Market) -> None:
    bad = chain.used & beyond_bounds(chain, market)
    if bad.sum() > max(chain.used.sum() / 3, 2):
        first = np.argmax(bad)
        option = "call" if chain.sign[first] > 0 else "put"
        raise InputError(
            f"{chain.files[chain.file[first]]}: {bad.sum():,} of {chain.used.sum():,} prices are impossible, "
            f"such as {chain.mid[first]:.6g} in row {chain.row[first]} for a {option} of strike "
            f"{chain.strike[first]:.6g} on a forward of {market.forward[first]:.6g}. Check the spot, the "
            "units, and which are calls"
        )
    chain.drop("arbitrage", bad)


def _drop_stubs(chain: Chain, smiles: Smiles) -> None:
    """Drop the quotes that are so much wider than the others that their middle says nothing."""
    spread = first_known(smiles.ask - smiles.bid, np.inf)
    usual = np.median(spread[chain.used])
    chain.drop("too wide", (spread > _STUB_MULTIPLE * usual) & (spread > _STUB_SHARE * smiles.mid))


def _drop_arbitrages(chain: Chain, smiles: Smiles) -> None:
    calls = Calls.of(smiles.market, smiles.bid, smiles.mid, smiles.ask)
    for reason, wrong_among in (("arbitrage", across_strikes), ("calendar arbitrage", across_expiries)):
        for _ in range(_ARBITRAGE_PASSES):  # each drop gives its neighbours new ones
            rows = chain.in_order(chain.used)
            if not len(wrong := wrong_among(Calls(*(column[rows] for column in calls)))):
                break
            chain.drop(reason, rows[wrong])


def _in_the_money_twins(chain: Chain, market: Market) -> np.ndarray:
    """Mark the options in the money whose twin out of the money is quoted, if only with a zero bid."""
    contracts, outside = chain.contracts(), chain.sign == market.out_of_the_money()
    quoted = chain.used | (np.isin(chain.why_not(), ["zero bid", "no quote"]) & (chain.sides[0] == 0))
    return ~outside & np.isin(contracts, contracts[outside & quoted])


def _smiles(chain: Chain, market: Market, subject: Subject) -> Smiles:
    rows, premium = chain.used, np.zeros(len(chain.row))
    part, sign = market.part(rows), chain.sign[rows]
    if chain.in_vol:
        bid, mid, ask = chain.bid_vol, chain.mid_vol, chain.ask_vol
    else:
        if chain.american:
            premium[~rows] = np.nan
            premium[rows] = exercise.premiums_in(part, sign, chain.mid[rows], chain.dividends)
        bid, mid, ask = market.vols(np.array([chain.bid, chain.mid, chain.ask]) - premium, chain.sign)
    if subject.american and (chain.in_vol or len(chain.dividends.times)):  # a run has only a yield
        premium[rows] = exercise.premiums_at(part, sign, mid[rows], Dividends())
    return Smiles(market, first_known(bid, 0.0 * mid), mid, ask, premium)
