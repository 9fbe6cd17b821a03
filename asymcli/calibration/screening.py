"""Each quote's implied vol, and the reason for each that a fit should not use."""

from typing import NamedTuple

import numpy as np

from asymcli.calibration import exercise, meaning
from asymcli.calibration.arbitrage import Calls, across_expiries, across_strikes, beyond_bounds
from asymcli.calibration.chain import Chain, first_known
from asymcli.calibration.market import Market, assumptions, market_of
from asymcli.calibration.parity import fit_parity, pairs_of
from asymcli.calibration.settings import CalibrationSettings
from asymcli.calibration.subject import Subject
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.maths.implied import has_vol

_CLEAR_BEND = 3.0  # standard errors
_ARBITRAGE_PASSES = 10
_LEAST_VOL = 1e-3  # vendors write 0 or 1e-5 for none
# Far out, a traded price is mostly its tick. A bare vol was chosen, so it is kept while it has a price.
_LEAST_DELTA, _LEAST_DELTA_OF_VOLS = 0.01, 1e-6


class Smiles(NamedTuple):
    """A value for each quote. The vols are Black's, of its price less the `premium` for early exercise."""

    market: Market
    bid: Column
    mid: Column
    ask: Column
    premium: Column


def screen(chain: Chain, subject: Subject, settings: CalibrationSettings) -> Smiles:
    _drop_unquoted(chain, settings)
    chain.require(1)
    market = _market(chain, subject, settings)
    chain.drop("no forward", np.isnan(market.forward))
    if not chain.in_vol:
        _drop_beyond_bounds(chain, market)
    if subject.any_option:
        chain.drop("in the money", _in_the_money_twins(chain, market))
    else:
        chain.drop("the other option type", chain.sign != subject.sign)
    smiles = _smiles(chain, market, subject)
    usual = _LEAST_DELTA_OF_VOLS if chain.in_vol and not chain.two_sided else _LEAST_DELTA
    least = usual if settings.min_delta is None else settings.min_delta
    near = has_vol(market.forward, market.strike, smiles.mid * np.sqrt(market.maturity), least)
    chain.drop("too far from the money", ~(near & (smiles.mid > 0)))
    if not chain.used.any():
        strike, forward = np.nanmedian(market.strike), np.nanmedian(market.forward)
        chain.require(1, f". The strikes are around {strike:.4g}, and the forwards around {forward:.4g}")
    _drop_arbitrages(chain, smiles)
    return smiles


def _drop_unquoted(chain: Chain, settings: CalibrationSettings) -> None:
    chain.drop("no strike", ~(chain.strike > 0))
    chain.drop("no maturity", np.isnan(chain.maturity))
    chain.drop("neither call nor put", np.isnan(chain.sign))
    chain.drop("expired", chain.maturity <= 0)
    if settings.maturity:
        low, high = settings.maturity
        chain.drop("maturity not chosen", (chain.maturity < low) | (chain.maturity > high))
    chain.drop("no weight", ~(chain.weight > 0))
    least = _LEAST_VOL if chain.in_vol else 0.0
    chain.drop("zero bid" if chain.two_sided else "no quote", ~(chain.bid > least))
    chain.drop("no ask", ~(chain.ask > least))
    chain.drop("crossed", chain.bid > chain.ask)


def _market(chain: Chain, subject: Subject, settings: CalibrationSettings) -> Market:
    """It also settles what the quotes are: prices or vols, calls or puts, American or European."""
    pairs = pairs_of(chain)
    parity = fit_parity(chain, pairs, chain.mid) if pairs else None
    market, typed = market_of(chain, parity), chain.sign[chain.used].any()
    if not chain.in_vol:
        sign = chain.sign if typed else np.full(len(chain.row), meaning.sign_shown(chain, subject.sign))
        if settings.quote is None and meaning.are_vols(chain, market, sign):
            chain.in_vol = True
            chain.notes.append("They cannot be prices, so they are read as implied vols (quote=vol).")
        elif not typed:
            meaning.take_as(chain, sign[0])
    unsaid = market.out_of_the_money() if subject.any_option or not chain.in_vol else subject.sign
    chain.sign = np.where(chain.sign == 0, unsaid, chain.sign)
    if chain.american is None and subject.american:
        chain.american = True
    if pairs and parity and (chain.american or (chain.american is None and parity.bend > _CLEAR_BEND)):
        corrected = exercise.american_parity(chain, pairs, parity)
        if chain.american or corrected.misfit < parity.misfit:
            chain.american, parity, market = True, corrected, market_of(chain, corrected)
    chain.notes += assumptions(chain, market, parity)
    if chain.american and not chain.in_vol:
        advice = " That is more exact with spot=." * bool(np.isnan(chain.stated["spot"]).all())
        chain.notes.append(f"The quotes are taken as American: their vols are net of early exercise.{advice}")
    return market


def _drop_beyond_bounds(chain: Chain, market: Market) -> None:
    bad = chain.used & beyond_bounds(chain, market)
    if bad.sum() > max(chain.used.sum() / 3, 2):
        first = np.argmax(bad)
        option = "call" if chain.sign[first] > 0 else "put"
        raise InputError(
            f"{chain.source}: {bad.sum():,} of {chain.used.sum():,} prices are impossible, such as "
            f"{chain.mid[first]:.6g} in row {chain.row[first]} for a {option} "
            f"of strike {chain.strike[first]:.6g} on a forward of {market.forward[first]:.6g}. "
            "Check the spot, the units, and which are calls"
        )
    chain.drop("arbitrage", bad)


def _drop_arbitrages(chain: Chain, smiles: Smiles) -> None:
    calls = Calls.of(smiles.market, smiles.bid, smiles.mid, smiles.ask)
    for reason, wrong_among in (("arbitrage", across_strikes), ("calendar arbitrage", across_expiries)):
        for _ in range(_ARBITRAGE_PASSES):  # each drop gives its neighbours new ones
            rows = chain.in_order(chain.used)
            if not len(wrong := wrong_among(Calls(*(column[rows] for column in calls)))):
                break
            chain.drop(reason, rows[wrong])


def _in_the_money_twins(chain: Chain, market: Market) -> np.ndarray:
    """The twin out of the money has the tighter market, or has no bid because both are far out."""
    contracts, outside = chain.contracts(), chain.sign == market.out_of_the_money()
    return ~outside & np.isin(contracts, contracts[outside & (chain.used | (chain.bid == 0))])


def _smiles(chain: Chain, market: Market, subject: Subject) -> Smiles:
    premium, rows = np.zeros(len(chain.row)), chain.used
    if chain.in_vol:
        if subject.american:
            premium[rows] = exercise.premiums_at(market.part(rows), chain.sign[rows], chain.mid[rows])
        return Smiles(market, chain.bid, chain.mid, chain.ask, premium)
    if chain.american:
        premium = np.where(rows, 0.0, np.nan)
        premium[rows] = exercise.premiums_in(market.part(rows), chain.sign[rows], chain.mid[rows])
    bid, mid, ask = (
        market.vols(prices - premium, chain.sign) for prices in (chain.bid, chain.mid, chain.ask)
    )
    return Smiles(market, first_known(bid, 0.0 * mid), mid, ask, premium)
