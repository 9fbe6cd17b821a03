"""What the quotes themselves show: their style of exercise, their forwards and rates, and their kind."""

import numpy as np

from asymcli.calibration import market as markets
from asymcli.calibration.chain import Chain, typical
from asymcli.calibration.exercise import NO_CARRY, american_parity, likeliest_exercise, premiums_in
from asymcli.calibration.market import Market, market_of
from asymcli.calibration.parity import Pairs, Parity, fit_parity, pairs_of, parity_of_smiles, parity_of_vols
from asymcli.calibration.quotes.units import scale_vols, sign_shown
from asymcli.calibration.settings import CalibrationSettings
from asymcli.calibration.subject import Subject
from asymcli.core.box import Column
from asymcli.core.errors import InputError

_NOTABLE_YIELD = 0.01
_KINDS = {1.0: "calls", -1.0: "puts", 0.0: "calls above the forward and puts below it"}
_WIDEST_VOLS = 0.8  # the standard deviation of their logarithm
_VOL_ROUNDING = 5e-4  # vendors give vols to three decimals


def infer_market(chain: Chain, subject: Subject, settings: CalibrationSettings) -> Market:
    """The market behind each quote. The chain's style, signs and stated values are settled on the way."""
    pairs, joint = pairs_of(chain), None
    # Without pairs, only the listing shows the style. Calls with vols stay European, to imply a forward.
    calls_with_vols = (chain.sign[chain.used] > 0).all() and (chain.mid_vol > 0).any()
    if chain.american is None and (subject.american or (chain.us_listed and not (pairs or calls_with_vols))):
        chain.american = True
    parity = _checked_parity(chain, pairs) if pairs else _unpaired_parity(chain)
    market = market_of(chain, parity)
    if not (parity or chain.in_vol) and (joint := parity_of_smiles(chain, market.rate)):
        markets.check_forward(chain, joint, market.forward, "the joint of the puts' and calls' smiles")
        before, market = market, market_of(chain, None)
        if chain.in_coins:
            chain.bid, chain.ask = np.array([chain.bid, chain.ask]) * market.forward / before.forward
    if not chain.in_vol:
        _settle_kind(chain, market, subject, settings)
    unsaid = market.out_of_the_money() if subject.any_option or not chain.in_vol else subject.sign
    chain.sign = np.where(chain.sign == 0, unsaid, chain.sign)
    if pairs and parity and chain.in_vol and not np.isnan(chain.bid).all():
        _check_vols(chain, market, pairs, parity, settings.quote is None)
    origin = "put–call parity" if pairs else "the file's prices and vols together"
    chain.notes += markets.assumptions(chain, origin if parity else None, joint is not None)
    if chain.american and not chain.in_vol:
        model = " on a future" * chain.on_future
        chain.notes.append(f"The quotes are taken as American{model}: their vols are net of early exercise.")
        last = chain.in_order(chain.used)[-1]
        if not (chain.on_future or len(chain.dividends.times)) and market.dividend[last] > _NOTABLE_YIELD:
            chain.notes.append("The dividends are taken as a continuous yield. dividends= gives cash ones.")
    return market


def _checked_parity(chain: Chain, pairs: Pairs) -> Parity:
    """Parity's own forwards and rates, against which the stated ones are checked in turn."""
    parity = fit_parity(pairs)
    markets.check_spot(chain, parity)
    read, parity = likeliest_exercise(chain, pairs, parity)
    if (found := read.dividends).implied:
        amount, days = found.amounts[0], 365 * found.times[0]
        shown = f"regular dividends of about {amount:.2g}, the next in {days:.0f} days"
        if chain.dividends.given:
            paid = chain.dividends.present_value(parity.maturities, 0.0)[-1]
            chain.overrule(
                f"The dividends given total {paid:.4g}, but the prices show {shown}. Those are used."
            )
        else:
            chain.notes.append(f"The prices show {shown}. dividends= gives the true ones.")
    chain.american, chain.on_future, chain.dividends = read.american, read.on_future, found
    chain.usual_yield = read.usual_yield
    markets.check_rate(chain, parity)
    if np.isfinite(rates := chain.stated["rate"]).any():
        parity = (
            american_parity(chain, pairs, parity, rates)[1] if read.american else fit_parity(pairs, rates)
        )
    markets.check_forward(chain, parity, markets.stated_forward(chain))
    return parity


def _unpaired_parity(chain: Chain) -> Parity | None:
    """The market that the vendor's vols assumed, unless it contradicts the stated one."""
    if not chain.american:
        vendors = parity_of_vols(chain)
        agrees = vendors and not markets.contradicts(chain, vendors)
        return parity_of_vols(chain, chain.stated["rate"]) if agrees else None
    if not typical(chain.stated["spot"]):  # one forward, and no spot to carry it
        forwards = chain.stated["forward"][chain.used]
        chain.on_future |= bool(np.ptp(forwards) <= NO_CARRY * forwards.min())
    return None


def _check_vols(chain: Chain, market: Market, pairs: Pairs, parity: Parity, may_switch: bool) -> None:
    """Fit the prices in place of the file's vols, if those vols do not give the prices back.

    A vendor's vols rest on its own forward and clock. They are kept where they agree with the prices, since
    they have more digits far from the money, and where the prices are too stale to tell.
    """
    rows = np.where(market.out_of_the_money()[pairs.call] > 0, pairs.call, pairs.put)
    part, sign, prices = market.part(rows), chain.sign[rows], chain.mid[rows]
    if chain.american:
        prices = prices - premiums_in(part, sign, prices, chain.dividends)
    implied, given = part.vols(prices, sign), chain.mid_vol[rows]
    noise = part.vols(prices + parity.scatter[pairs.expiry], sign) - implied
    if not (known := (implied > 0) & (given > 0) & (noise >= 0)).any():
        return
    ratio = np.median(given[known] / implied[known])
    if (unit := 100.0 ** np.round(np.log(ratio) / np.log(100.0))) != 1.0:
        chain.bid_vol, chain.ask_vol, given = chain.bid_vol / unit, chain.ask_vol / unit, given / unit
        chain.overrule(f"The vols are {ratio:.3g} times those of the prices, and are divided by {unit:g}.")
    gaps, noise = (pairs.median(np.where(known, each, 0.0)) for each in (np.abs(given - implied), noise))
    if (gap := gaps[gaps > 3.0 * noise + _VOL_ROUNDING].max(initial=0.0)) and may_switch:
        chain.in_vol = False
        note = f"The file's vols are {1e4 * gap:.0f} bp from those of its prices in some expiry"
        chain.overrule(f"{note}, so the prices are fitted. quote=vol keeps the vols.")


def _settle_kind(chain: Chain, market: Market, subject: Subject, settings: CalibrationSettings) -> None:
    """Find whether the supposed prices are vols, and if they are prices of no stated type, of which."""
    rows, typed = chain.priced, chain.sign[chain.used].any()
    sign = chain.sign if typed else np.full(len(rows), sign_shown(chain, rows, subject.sign))
    if settings.quote is None and _are_vols(chain, market, sign):
        chain.bid_vol, chain.ask_vol, chain.in_vol = chain.bid, chain.ask, True
        chain.bid = chain.ask = np.full(len(rows), np.nan)
        chain.notes.append("They cannot be prices, so they are read as implied vols (quote=vol).")
        scale_vols(chain)
    elif not typed:
        contracts = chain.contracts()[rows]
        distinct = len(np.unique(contracts + 1j * chain.mid[rows]))
        if not sign[0] and distinct > 1.25 * len(np.unique(contracts)):
            raise InputError(
                f"{chain.source}: strikes repeat with other prices, and no column says which are calls. "
                "Name it with --column option=HEADER"
            )
        chain.sign = sign
        chain.notes.append(f"No column says which options these are. They are taken as {_KINDS[sign[0]]}.")


def _are_vols(chain: Chain, market: Market, sign: Column) -> bool:
    """Prices vary far more than their vols do. Vols that are read as prices imply wilder ones, or none."""
    rows = chain.priced
    values, market = chain.mid[rows], market.part(rows)
    if len(values) < 3:
        return False
    level, variation = np.median(values), np.log(values).std()
    if variation > _WIDEST_VOLS or not 0.02 < level < 200:
        return False
    implied = market.vols(values, np.where(sign[rows] == 0, market.out_of_the_money(), sign[rows]))
    implied = implied[implied > 0]
    if len(implied) > 0.75 * len(values) and np.log(implied).std() <= variation:
        return False
    too_small = level < min(1.5, 0.002 * np.median(market.forward))
    if chain.in_grid or (too_small and not chain.sign.any()):
        return True
    raise InputError(
        f"{chain.source}: the quotes may be implied vols: they are around {level:.3g}, and vary too little "
        "with the strike and maturity for prices. Add quote=vol, or else quote=price and check the spot"
    )
