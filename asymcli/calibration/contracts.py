"""Quotes as points of a run, and its prices there as vols."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.screening import Smiles
from asymcli.calibration.subject import Subject
from asymcli.core.box import Column, take
from asymcli.maths.implied import implied_deviation
from asymcli.models.domain import ROUNDING

_LEAST_VALUE = 1e-14  # of the forward; a smaller time value is lost in rounding
_PARITY_NOISE = 1e-3  # by which even a run that does not scale may be moved to reach its spot


@dataclass(frozen=True)
class Contracts:
    points: dict[str, Column]  # the run's inputs that quotes give, at a scale that the surrogate covers
    quoted: dict[str, Column]  # the same at the quotes' scale, where a pricer needs no claim to scale
    asset: Column
    cash: Column
    premium: Column
    sign: float | None  # None if the run gives vols

    def part(self, rows: np.ndarray) -> "Contracts":
        points, quoted = take(self.points, rows), take(self.quoted, rows)
        return Contracts(points, quoted, self.asset[rows], self.cash[rows], self.premium[rows], self.sign)

    @property
    def price_scale(self) -> Column | float:
        """From a price at `quoted` to one at `points`."""
        return self.points["strike"] / self.quoted["strike"] if self.sign else 1.0

    @cached_property
    def _constants(self) -> tuple[Column, ...]:
        margin = _LEAST_VALUE * self.asset
        intrinsic = np.maximum((self.sign or 0) * (self.asset - self.cash), 0.0)
        most = intrinsic + np.minimum(self.asset, self.cash) - margin
        return intrinsic + margin, most, np.sqrt(self.points["maturity"]), np.log(self.asset / self.cash)

    def vols(self, prices: Column) -> tuple[Column, Column]:
        """The vols, and their slopes in the price. A price at its bound has the nearest vol and no slope."""
        if self.sign is None:
            return prices, np.ones_like(prices)
        least, most, root_time, moneyness = self._constants
        european = prices - self.premium
        within = np.minimum(np.maximum(european, least), most)
        deviation = implied_deviation(within, self.asset, self.cash, self.sign)
        d1 = moneyness / deviation + 0.5 * deviation
        per_vega = np.exp(0.5 * d1 * d1) * (math.sqrt(2.0 * math.pi) / (self.asset * root_time))
        return deviation / root_time, per_vega * (within == european)


def contracts_of(chain: Chain, smiles: Smiles, subject: Subject) -> Contracts:
    """A contract for each quote. Those outside the run's ranges are dropped from the chain.

    A European option's vol depends on the rate and dividend only through the forward, so where the run does
    not cover them they are moved to its nearest, and the spot with them to keep the forward.
    """
    market, ranges, time = smiles.market, subject.ranges, smiles.market.maturity
    points, carry = {"strike": market.strike, "maturity": time}, {}
    for name in ("rate", "dividend"):
        carry[name] = np.clip(getattr(market, name), *ranges.get(name, (0.0, 0.0)))
        if not subject.any_option and (name in ranges or subject.american):
            chain.drop(f"outside the domain: {name}", np.abs(chain.stated[name] - carry[name]) > 1e-9)
    growth, discount = np.exp((carry["rate"] - carry["dividend"]) * time), np.exp(-carry["rate"] * time)
    spot = market.spot if subject.american else market.forward / growth
    forward = spot * growth
    points |= {"spot": spot, "forward": forward, **carry}

    scale, underlying = _scale(points, subject), subject.underlying
    points, quoted = _scaled(points, scale, subject), _scaled(points, 1.0 if underlying else scale, subject)
    if underlying and subject.scales and chain.used.any():
        # One level for all expiries, so that a pricer can share one call among them.
        level = np.full(len(time), np.median(quoted[underlying][chain.used]))
        quoted = _scaled(quoted, level / quoted[underlying], subject) | {underlying: level}
    for name in sorted(points, key=lambda name: name == "strike"):
        low, high = ranges[name]
        inside = (points[name] >= low - ROUNDING * abs(low)) & (points[name] <= high + ROUNDING * abs(high))
        chain.drop(f"outside the domain: {name}", ~inside)
    premium = np.zeros(len(time)) if subject.any_option else smiles.premium * scale
    sign = None if subject.output == "vol" else subject.sign
    return Contracts(points, quoted, forward * scale * discount, points["strike"] * discount, premium, sign)


def _scaled(points: dict[str, Column], scale: Column | float, subject: Subject) -> dict[str, Column]:
    """Those that the run takes."""
    amounts = ("spot", "forward", "strike")
    return {
        n: column * scale if n in amounts else column for n, column in points.items() if n in subject.ranges
    }


def _scale(points: dict[str, Column], subject: Subject) -> Column:
    """The factor nearest to 1 that puts both the strike and the underlying in their ranges."""
    underlying = subject.underlying
    if underlying is None:
        return 1.0 / points["forward"]
    scale = np.ones(len(points["strike"]))
    for name in ("strike", underlying):
        low, high = subject.ranges[name]
        scale = np.clip(scale, low / points[name], high / points[name])
    return np.where(subject.scales | (np.abs(scale - 1.0) < _PARITY_NOISE), scale, 1.0)
