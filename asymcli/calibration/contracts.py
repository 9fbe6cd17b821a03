"""Quotes as points of a run, and its prices there as vols."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.screening import Smiles
from asymcli.calibration.subject import Subject
from asymcli.core.box import Column
from asymcli.maths.implied import implied_deviation
from asymcli.models.domain import ROUNDING

_LEAST_VALUE = 1e-14  # of the forward; a smaller time value is lost in rounding
_PARITY_NOISE = 1e-3  # by which even a run that does not scale may be moved to reach its spot


@dataclass(frozen=True)
class Contracts:
    points: dict[str, Column]  # the run's inputs that quotes give, at a scale that the surrogate covers
    scale: Column  # of those points, over the quotes' own
    asset: Column
    cash: Column
    premium: Column
    sign: float | None  # None if the run gives vols

    def part(self, rows: np.ndarray) -> "Contracts":
        points = {name: column[rows] for name, column in self.points.items()}
        return Contracts(
            points, self.scale[rows], self.asset[rows], self.cash[rows], self.premium[rows], self.sign
        )

    def unscaled_points(self) -> dict[str, Column]:
        moved = ("spot", "forward", "strike")
        return {
            name: column / self.scale if name in moved else column for name, column in self.points.items()
        }

    @cached_property
    def _constants(self) -> tuple[Column, ...]:
        margin, intrinsic = (
            _LEAST_VALUE * self.asset,
            np.maximum((self.sign or 0) * (self.asset - self.cash), 0.0),
        )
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

    scale = _scale(points, subject)
    points |= {name: points[name] * scale for name in ("spot", "forward", "strike")}
    points = {name: column for name, column in points.items() if name in ranges}
    for name in sorted(points, key=lambda name: name == "strike"):
        low, high = ranges[name]
        inside = (points[name] >= low - ROUNDING * abs(low)) & (points[name] <= high + ROUNDING * abs(high))
        chain.drop(f"outside the domain: {name}", ~inside)
    premium = np.zeros(len(time)) if subject.any_option else smiles.premium * scale
    sign = None if subject.output == "vol" else subject.sign
    return Contracts(points, scale, forward * scale * discount, points["strike"] * discount, premium, sign)


def _scale(points: dict[str, Column], subject: Subject) -> Column:
    """The factor nearest to 1 that puts both the strike and the underlying in their ranges."""
    underlying = subject.underlying
    if underlying is None:
        return 1.0 / points["forward"]
    scale = np.ones(len(points["strike"]))
    for name in ("strike", underlying):
        low, high = subject.ranges[name]
        scale = np.clip(scale, low / points[name], high / points[name])
    if set(subject.surrogate.structure.scales_with) == {underlying, "strike"}:
        return scale
    return np.where(np.abs(scale - 1.0) < _PARITY_NOISE, scale, 1.0)
