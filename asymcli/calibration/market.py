"""The spot, forward and rate behind each quote: as stated, else from parity."""

from typing import NamedTuple

import numpy as np

from asymcli.calibration.chain import Chain, first_known
from asymcli.calibration.parity import Parity
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.maths.implied import implied_deviation

_LIKELY_DIVIDENDS = (-0.05, 0.15)
_DISAGREEMENT = 0.002


class Market(NamedTuple):
    """A value for each quote."""

    strike: Column
    maturity: Column
    spot: Column
    forward: Column
    rate: Column

    def part(self, rows: np.ndarray) -> "Market":
        return Market(*(column[rows] for column in self))

    @property
    def dividend(self) -> Column:
        return self.rate - np.log(self.forward / self.spot) / self.maturity

    @property
    def discount(self) -> Column:
        return np.exp(-self.rate * self.maturity)

    def present_values(self) -> tuple[Column, Column]:
        return self.forward * self.discount, self.strike * self.discount

    def out_of_the_money(self) -> Column:
        """The sign of the option that is."""
        return np.where(self.strike >= self.forward, 1.0, -1.0)

    def vols(self, prices: Column, sign: Column) -> Column:
        return implied_deviation(prices, *self.present_values(), sign) / np.sqrt(self.maturity)


def market_of(chain: Chain, parity: Parity | None) -> Market:
    """What nothing gives, of the rate and the dividend, is zero."""
    time = np.where(chain.maturity > 0, chain.maturity, np.nan)
    spot, forward, rate, dividend = (chain.stated[name] for name in ("spot", "forward", "rate", "dividend"))
    forward = first_known(forward, spot * np.exp((rate - dividend) * time))
    if parity and (parity.forward > 0).all():
        rate = first_known(rate, np.interp(time, parity.maturities, parity.rate))
        today = _spot_today(spot, parity.forward[0] * np.exp(-parity.rate[0] * parity.maturities[0]))
        growth = np.interp(time, [0.0, *parity.maturities], [0.0, *np.log(parity.forward / today)])
        forward = first_known(forward, today * np.exp(growth * np.maximum(time / parity.maturities[-1], 1.0)))
    dividend = first_known(dividend, 0.0)
    rate = first_known(rate, np.log(forward / spot) / time + dividend, 0.0)
    forward = first_known(forward, spot * np.exp((rate - dividend) * time))
    rows = chain.in_order(chain.used & np.isfinite(forward))
    if not len(rows):
        raise InputError(
            f"{chain.source}: there is no spot or forward, and no call and put of one strike to imply them. "
            "Add spot=NUMBER"
        )
    spot = first_known(spot, _spot_today(spot, (forward * np.exp(-rate * time))[rows[0]]))
    # A spot from another minute would imply a wild dividend on a short expiry.
    likely = np.clip(spot, *(forward * np.exp((each - rate) * time) for each in _LIKELY_DIVIDENDS))
    spot = np.where(np.isnan(chain.stated["dividend"]), likely, spot)
    return Market(np.where(chain.strike > 0, chain.strike, np.nan), time, spot, forward, rate)


def assumptions(chain: Chain, market: Market, parity: Parity | None) -> list[str]:
    """Where the forwards came from, unless they were stated and the quotes agree."""
    lacks = {name: np.isnan(column[chain.used]).any() for name, column in chain.stated.items()}
    implied = {
        "forwards": lacks["forward"] and (lacks["spot"] or lacks["rate"] or lacks["dividend"]),
        "rates": lacks["rate"],
    }
    if parity:
        names = " and ".join(name for name in implied if implied[name])
        notes = [f"The {names} are from put–call parity."] if names else []
        rows = chain.in_order(chain.used & np.isfinite(market.forward))
        stated = np.interp(parity.maturities, market.maturity[rows], market.forward[rows])
        if not implied["forwards"] and (gap := np.abs(stated / parity.forward - 1.0).max()) > _DISAGREEMENT:
            notes.append(
                f"The forwards given are up to {gap:.1%} off put–call parity's, which distorts the vols."
            )
        return notes
    needed = ("rate", "dividend") if lacks["forward"] else ("rate",) * (lacks["spot"] and not chain.in_vol)
    return [
        f"Nothing gives the {name}, so it is taken as 0; {name}= sets it." for name in needed if lacks[name]
    ]


def _spot_today(stated: Column, implied: float) -> float:
    return float(np.nanmedian(stated)) if np.isfinite(stated).any() else float(implied)
