"""The misfit in vol as a function of the parameters, and the solver that minimises it.

The solver is Levenberg–Marquardt with an active set, from several starts that share each call of the
surrogate. On a small chain SciPy's solvers would cost more in overhead than those calls do.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.screening import Smiles
from asymcli.calibration.subject import Subject
from asymcli.core.box import Column, take
from asymcli.core.names import greek_names
from asymcli.maths.implied import implied_deviation
from asymcli.models.domain import ROUNDING

Ranges = dict[str, tuple[float, float]]

_LEAST_VALUE = 1e-14  # of the forward; a smaller time value is lost in rounding
_PARITY_NOISE = 1e-3  # by which even a run that does not scale may be moved to reach its spot

Residuals = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From positions [start, parameter] to residuals [start, quote] and Jacobians [start, parameter, quote]."""

_STEPS = 200
_LONGEST_STEP = 0.3  # in any one coordinate of the unit cube
_SETTLED = 1e-5  # a start has converged when a step could gain less than this share of its cost
_SAME_BASIN = 0.05  # a start that comes this close to the best one would only follow it
_CATCHING_UP = 30  # a start that would need more steps to reach the best one's cost is given up
_NEGLIGIBLE = 1e-18  # a mean square


@dataclass(frozen=True)
class Contracts:
    """Quotes as the run sees them, with the discounted forward (`asset`) and strike (`cash`) of each."""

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
        """The factor from a price at `quoted` to one at `points`."""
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


def contracts_of(chain: Chain, smiles: Smiles, subject: Subject) -> tuple[Contracts, Ranges]:
    """A contract for each quote, and the ranges that would hold those that are dropped as outside the run's.

    A European option's vol depends on the rate and dividend only through the forward, so where the run does
    not cover them they are moved to its nearest, and the spot with them to keep the forward.
    """
    market, ranges, time, usable = smiles.market, subject.ranges, smiles.market.maturity, chain.used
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
    asset, cash = forward * scale * discount, points["strike"] * discount
    wanted = points | {
        name: chain.stated[name] for name in carry if name in ranges and not subject.any_option
    }
    outside = take(wanted, usable & ~chain.used)
    values = {name: [*ranges[name], *column[np.isfinite(column)]] for name, column in outside.items()}
    needed = {name: (min(each), max(each)) for name, each in values.items()}
    return Contracts(points, quoted, asset, cash, premium, sign), needed


def _scaled(points: dict[str, Column], scale: Column | float, subject: Subject) -> dict[str, Column]:
    """Scale the spot, forward and strike, and keep only the inputs that the run takes."""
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


class Cube:
    """Maps the parameters' box to the unit cube, in which the solver's `position` lies.

    A wide, positive range is mapped by its logarithm, in which a fit's valleys are straighter.
    """

    def __init__(self, ranges: Ranges) -> None:
        self.names = list(ranges)
        self.low, self.high = np.array(list(ranges.values())).T
        self._logarithmic = (self.low > 0.0) & (self.high > 5.0 * self.low)
        self._origin = self._transform(self.low)
        self._width = self._transform(self.high) - self._origin

    def _transform(self, values: np.ndarray) -> np.ndarray:
        return np.log(values, out=values.astype(float), where=self._logarithmic)

    def position(self, values: np.ndarray) -> np.ndarray:
        return (self._transform(values) - self._origin) / self._width

    def values(self, position: np.ndarray) -> np.ndarray:
        spread = self._origin + self._width * position
        np.exp(spread, out=spread, where=self._logarithmic)
        return np.where(position <= 0.0, self.low, np.where(position >= 1.0, self.high, spread))

    @staticmethod
    def on_bound(position: np.ndarray) -> np.ndarray:
        return np.abs(position - 0.5) > 0.5 - 1e-4

    def derivative(self, values: np.ndarray) -> np.ndarray:
        """Return d value / d position, for each parameter."""
        return np.where(self._logarithmic, values, 1.0) * self._width


@dataclass(frozen=True)
class Objective:
    """Weighted residuals, weight · (model vol − market vol), by the surrogate."""

    subject: Subject
    cube: Cube
    contracts: Contracts
    target: Column
    weight: Column  # on the residuals, not their squares

    @cached_property
    def _slope_names(self) -> list[str]:
        return greek_names(self.cube.names, [1])

    def part(self, rows: np.ndarray) -> "Objective":
        return replace(
            self, contracts=self.contracts.part(rows), target=self.target[rows], weight=self.weight[rows]
        )

    def parameters(self, position: np.ndarray) -> dict[str, float]:
        return dict(zip(self.cube.names, self.cube.values(position).tolist(), strict=True))

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At positions [start, parameter], return the residuals and their Jacobians for the solver."""
        values = self.cube.values(positions)
        point = dict(zip(self.cube.names, values.T[..., None], strict=True))
        greeks = self.subject.surrogate.greeks(
            point | self.contracts.points | self.subject.held, outside="extrapolate"
        )
        vols, per_price = self.contracts.vols(greeks["price"])
        jacobian = np.stack([greeks[name] for name in self._slope_names], axis=1)
        jacobian *= self.cube.derivative(values)[..., None] * (per_price * self.weight)[:, None]
        return (vols - self.target) * self.weight, jacobian


class Solution(NamedTuple):
    """The best start's position [parameter], residuals [quote] and Jacobian [parameter, quote]."""

    position: np.ndarray
    residuals: np.ndarray
    jacobian: np.ndarray
    converged: bool


def least_squares(residuals: Residuals, starts: np.ndarray, damping: float = 1e-2) -> Solution:
    """Minimise Σ residuals² over the unit cube from `starts` [start, parameter], and return the best."""
    position, dampings, live = starts.copy(), np.full(len(starts), damping), np.arange(len(starts))
    values, jacobian = residuals(position)
    cost = _cost(values)
    for _ in range(_STEPS):
        trial, predicted = _step(position[live], values[live], jacobian[live], dampings[live])
        best = cost.argmin()
        is_rival = np.abs(position[live] - position[best]).max(axis=1) > _SAME_BASIN
        going = predicted > _SETTLED * cost[live] + _NEGLIGIBLE * values.shape[1]
        going &= (live == best) | (is_rival & (cost[live] < cost[best] + _CATCHING_UP * predicted))
        live, trial, predicted = live[going], trial[going], predicted[going]
        if not len(live):
            break
        new_values, new_jacobian = residuals(trial)
        # A long step climbs the side of a curved valley, and a short one then comes down further along it.
        if (up := (_cost(new_values) > cost[live]) & np.isfinite(new_jacobian).all(axis=(1, 2))).any():
            trial[up], _ = _step(trial[up], new_values[up], new_jacobian[up], 100 * dampings[live[up]])
            new_values[up], new_jacobian[up] = residuals(trial[up])
        new_cost = _cost(new_values)
        better, good = new_cost < cost[live], new_cost < cost[live] - 0.5 * predicted
        dampings[live] = np.maximum(dampings[live] * np.select([good, better], [0.1, 1.0], 10.0), 1e-12)
        moved = live[better]
        position[moved], cost[moved] = trial[better], new_cost[better]
        values[moved], jacobian[moved] = new_values[better], new_jacobian[better]
    best = cost.argmin()
    return Solution(position[best], values[best], jacobian[best], best not in live)


def _cost(values: np.ndarray) -> np.ndarray:
    return np.fmin((values * values).sum(axis=1), np.inf)


def _step(
    here: np.ndarray, values: np.ndarray, jacobian: np.ndarray, dampings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve (J Jᵀ + λ) step = −J r in the free coordinates. Return the new positions and predicted gains."""
    identity, descent = np.eye(here.shape[1]), -(jacobian @ values[..., None])[..., 0]
    free = np.where(descent > 0.0, here < 1.0, here > 0.0)
    curvature = (jacobian @ jacobian.mT) * (free[:, None] & free[..., None])
    ridge = dampings * curvature.trace(axis1=1, axis2=2) / len(identity) + 1e-30
    step = np.linalg.solve(curvature + ridge[:, None, None] * identity, (descent * free)[..., None])[..., 0]
    step *= _LONGEST_STEP / np.maximum(np.abs(step).max(axis=1, keepdims=True), _LONGEST_STEP)
    return (here + step).clip(0.0, 1.0), (step * descent).sum(axis=1)
