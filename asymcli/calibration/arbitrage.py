"""Quotes that no model could give."""

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.market import Market
from asymcli.core.box import Column
from asymcli.maths.black import black

_SLACK = 0.05  # of the vol. Rounding and noise leave small arbitrages, which a fit averages out.
_NEIGHBOURS = 5


def beyond_bounds(chain: Chain, market: Market) -> np.ndarray:
    """Offered below the intrinsic value, or bid above what the option can pay."""
    asset, cash = market.present_values()
    most = np.where(chain.sign > 0, np.maximum(asset, market.spot), np.maximum(cash, market.strike))
    return (chain.ask < chain.sign * (asset - cash) - 1e-4 * asset) | (chain.bid >= most)


@np.errstate(invalid="ignore")  # strikes may repeat
def out_of_line(chain: Chain, market: Market, bid: Column, mid: Column, ask: Column) -> np.ndarray:
    """Of each spread or butterfly of neighbouring strikes that is free money, the leg that stands out."""
    rows = chain.in_order(chain.used)
    if len(rows) < 3:
        return rows[:0]
    time, strike = market.maturity[rows], (market.strike / market.forward)[rows]
    low, high = (
        black(1.0, strike, vol[rows] * time**0.5, 1.0) for vol in (bid * (1 - _SLACK), ask * (1 + _SLACK))
    )
    step, together = np.diff(strike), np.diff(time) == 0
    spread = together & (step > 0) & ((low[1:] > high[:-1]) | (low[:-1] - high[1:] > step))
    chord = (high[:-2] * step[1:] + high[2:] * step[:-1]) / (step[:-1] + step[1:])
    butterfly = together[:-1] & together[1:] & (low[1:-1] > chord)
    legs = np.vstack(
        [np.flatnonzero(spread)[:, None] + [0, 1, 1], np.flatnonzero(butterfly)[:, None] + [0, 1, 2]]
    )

    first, last = np.searchsorted(time, time[legs], "left"), np.searchsorted(time, time[legs], "right") - 1
    start = np.maximum(np.minimum(legs - _NEIGHBOURS // 2, last - _NEIGHBOURS + 1), first)
    around = np.minimum(start[..., None] + np.arange(_NEIGHBOURS), last[..., None])
    vols = mid[rows]
    distance = np.abs(vols[legs] - np.median(vols.take(around), axis=-1))
    return rows[np.unique(legs[np.arange(len(legs)), distance.argmax(axis=1)])]
