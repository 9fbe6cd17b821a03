"""What early exercise adds to an American quote, by Black–Scholes at the quote's own vol."""

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.market import Market, market_of
from asymcli.calibration.parity import Pairs, Parity, fit_parity
from asymcli.core.box import Column
from asymcli.labels.labelling import Labeller
from asymcli.maths.black import black
from asymcli.pricers.american.pricer import American
from asymcli.structure import SIGN
from asymcli.system.parallel import Workers

_PARITY_ROUNDS, _VOL_ROUNDS = 8, 4


def premiums_at(market: Market, sign: Column, vol: Column) -> Column:
    """Zero where there is no vol. Neither the rate nor the dividend is taken as negative."""
    carry = np.clip(market.rate - market.dividend, -1.0, 1.0)
    rate = np.maximum(market.rate, np.maximum(carry, 0.0))
    spot = market.forward * np.exp(-carry * market.maturity)
    market, premium = market._replace(spot=spot, rate=rate), np.zeros(len(vol))
    for option, its_sign in SIGN.items():
        if len(rows := np.flatnonzero((sign == its_sign) & (vol > 0.005) & (vol < 10.0))):
            part = market.part(rows)
            points = {name: getattr(part, name) for name in ("spot", "strike", "maturity", "rate")}
            points |= {"dividend": (rate - carry)[rows], "vol": vol[rows]}
            american = Labeller(American(option=option), workers=Workers(1)).prices(points).price
            premium[rows] = american - black(*part.present_values(), vol[rows] * part.maturity**0.5, its_sign)
    return np.maximum(premium, 0.0)


def premiums_in(market: Market, sign: Column, prices: Column) -> Column:
    """The part of each price that is not a European option's."""
    premium = np.zeros(len(prices))
    for _ in range(_VOL_ROUNDS):
        vol = market.vols(prices - premium, sign)
        premium = np.where(vol > 0, premiums_at(market, sign, vol), premium)
    return premium


def american_parity(chain: Chain, pairs: Pairs, parity: Parity) -> Parity:
    """Parity holds once the premiums are taken out, and they depend on its result, so the two alternate."""
    premium, both = np.zeros(len(chain.row)), np.concatenate([pairs.call, pairs.put])
    for _ in range(_PARITY_ROUNDS):
        market = market_of(chain, parity)
        cheaper = np.where(market.out_of_the_money()[pairs.call] > 0, pairs.call, pairs.put)
        vol = market.part(cheaper).vols((chain.mid - premium)[cheaper], chain.sign[cheaper])
        premium[both] = premiums_at(market.part(both), chain.sign[both], np.tile(vol, 2))
        carry = (market.rate - market.dividend)[pairs.call[-1]]  # of the longest expiry
        parity = fit_parity(chain, pairs, chain.mid - premium, carry)
    return parity
