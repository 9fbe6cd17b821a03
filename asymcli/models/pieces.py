"""Where a point stands to a product's levels and dates.

As a date nears, the price at a level turns within a standard deviation of the axis, which shrinks to
nothing. It is still a smooth function of the distance in those standard deviations.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import or_

from asymcli.maths import ops
from asymcli.maths.black import TINY, log_ratio, normal_cdf, normal_pdf
from asymcli.maths.dual import Point, Value, plain
from asymcli.structure import Formula, Level, Schedule, evaluate

Pair = tuple[Value, Value]

_REACH = 1.5  # the features turn this many times more slowly than the guide, whose width may be too small
_SHARP = 12.0  # standard deviations, beyond which a level's features are flat
_LAST_INSTANT = 1e-8  # of the longest wait
_FLAGGED_DATES = 12  # a piece further from expiry is much like its neighbours
_LARGEST_POWER = 20.0  # of e, in an image's weight: more would leave a sum of claims only its rounding
_NUDGE = 1e-30  # less than any rounding of a distance, and far more than the least standard deviation


@dataclass(frozen=True)
class Diffusion:
    """A guide to how an axis, or its logarithm, moves: its variance is `scale² · input^power · time`."""

    lognormal: bool
    scale: float
    input: str | None = None
    power: int = 0
    rate: Formula = ()
    dividend: Formula = ()

    def variance(self, point: Point, time: Value) -> Value:
        variance = self.scale**2 * time
        for _ in range(self.power):
            variance = variance * point[str(self.input)]
        return ops.maximum(variance, 0.0) + TINY

    def distance(self, level: Level, point: Point, time: Value) -> Value:
        """From the level to the axis's forward."""
        if not self.lognormal:
            return point[level.axis] - level.value(point)
        return log_ratio(point[level.axis], level.value(point)) + self._drift(point) * time

    def cash_and_asset(self, x: Value, point: Point, time: Value) -> Pair:
        cash = ops.exp(-evaluate(self.rate, point) * time)
        return cash, x * (ops.exp(-evaluate(self.dividend, point) * time) if self.lognormal else cash)

    def image(self, level: Level, point: Point) -> tuple[Point, Value]:
        """The point's reflection in a barrier, and the weight with which a claim there cancels on it."""
        x, barrier = point[level.axis], level.value(point)
        if not self.lognormal:
            return {**point, level.axis: 2.0 * barrier - x}, 1.0
        power = (1.0 - 2.0 * self._drift(point) / self.variance(point, 1.0)) * log_ratio(x, barrier)
        image = {**point, level.axis: barrier * (barrier / ops.maximum(x, TINY))}
        return image, ops.exp(ops.minimum(power, _LARGEST_POWER))

    def _drift(self, point: Point) -> Value:
        return evaluate(self.rate, point) - evaluate(self.dividend, point)


@dataclass(frozen=True)
class Pieces:
    levels: tuple[Level, ...]
    schedule: Schedule | None
    diffusions: dict[str, Diffusion]  # by axis
    ties: tuple[float, ...]  # a point exactly on each level counts as above it (1), below (−1) or halfway (0)
    mirrors: tuple[int, ...] = ()  # the places of the levels that may be barriers
    life: float = 0.0  # the longest wait

    def wait(self, point: Point) -> Value:
        return self.schedule.wait(point) if self.schedule else 1.0

    def pending(self, point: Point) -> list[Value]:
        return self.schedule.pending(point) if self.schedule else []

    def market_inputs(self) -> set[str | None]:
        """Those whose whole effect the claims are meant to have."""
        rates = [term for each in self.diffusions.values() for term in each.rate + each.dividend]
        vols = [each.input for each in self.diffusions.values()]
        return {
            *self.diffusions,
            *vols,
            *(name for _, name, _ in rates),
            self.schedule.input if self.schedule else None,
        }

    def distance(self, place: int, point: Point, time: Value = 0.0) -> Value:
        level = self.levels[place]
        return self.diffusions[level.axis].distance(level, point, time) + _NUDGE * self.ties[place]

    def sides(self, point: Point) -> list[Value]:
        """For each barrier, 1 above it and 0 below."""
        places = [place for place, level in enumerate(self.levels) if level.barrier]
        return [ops.where(plain(self.distance(place, point)) > 0.0, 1.0, 0.0) for place in places]

    def factors(self, point: Point, inputs: Sequence[str]) -> list[Value]:
        """What the amount of a claim may be linear in."""
        return [1.0, *self.sides(point), *(point[name] for name in inputs)]

    def features(self, point: Point) -> list[Value]:
        """Away from a level its two features are constant, so that theta there is right up to a date."""
        wait, features = self.wait(point), self.sides(point)
        if pending := self.pending(point)[:_FLAGGED_DATES]:
            features += [wait, *(ops.where(each, 1.0, 0.0) for each in pending)]
        for z, deviation in self._standardised(point, wait):
            features += [normal_cdf(z / _REACH), deviation * normal_pdf(z / _REACH)]
        return features

    def reach(self, point: Point, name: str) -> Value:
        """How far an input can move before the price turns, as a share of that when no date is near."""
        schedule = self.schedule
        if schedule is None or not self.life:
            return 1.0
        share = ops.maximum(self.wait(point), 0.0) / self.life
        if name == schedule.input:
            return share
        return ops.sqrt(share) if any(name in (level.axis, level.input) for level in self.levels) else 1.0

    def is_sharp(self, point: Point) -> Value:
        """On a level in the last instant before a date, where the slightest error has any slope."""
        wait = self.wait(point)
        near = [abs(plain(z)) < _SHARP for z, _ in self._standardised(point, wait)]
        return reduce(or_, near, False) & (plain(wait) <= _LAST_INSTANT * self.life)

    def _standardised(self, point: Point, time: Value) -> Iterator[tuple[Value, Value]]:
        """For each level, its distance in standard deviations, and one of those."""
        for place, level in enumerate(self.levels):
            deviation = ops.sqrt(self.diffusions[level.axis].variance(point, time))
            yield self.distance(place, point, time) / deviation, deviation

    def claims(self, point: Point) -> list[Value]:
        """Those due at the next date and, if there are dates, those due at expiry."""
        claims = self._due(point, self.wait(point))
        if self.schedule and self.schedule.dates:
            claims += self._due(point, self.schedule.until(self.schedule.expiry, point))[1:]
        return claims

    def _due(self, point: Point, time: Value) -> list[Value]:
        """A constant, and today's value of cash, each axis, and each level's digital and call.

        Their products make up a payoff on two underlyings, and their images one with a barrier.
        """
        on_axes, on_levels = self._simple(point, time)
        claims = [1.0, *(claim for pair in (*on_axes, *on_levels) for claim in pair)]
        for (one, (digital, call)), (other, of_other) in combinations(
            zip(self.levels, on_levels, strict=True), 2
        ):
            if one.axis != other.axis or {one.input, other.input} & self.diffusions.keys():
                claims += [digital * of_other[0], digital * of_other[1], call * of_other[0]]
        for level in (self.levels[place] for place in self.mirrors):
            image, weight = self.diffusions[level.axis].image(level, point)
            claims += [
                weight * claim for pairs in self._simple(image, time) for pair in pairs for claim in pair
            ]
        return claims

    def _simple(self, point: Point, time: Value) -> tuple[list[Pair], list[Pair]]:
        """For each axis its cash and its asset, and for each level its digital and its call."""
        on_axes = {
            axis: each.cash_and_asset(point[axis], point, time) for axis, each in self.diffusions.items()
        }
        on_levels = []
        for level, (z, deviation) in zip(self.levels, self._standardised(point, time), strict=True):
            cash, asset = on_axes[level.axis]
            if self.diffusions[level.axis].lognormal:
                digital = cash * normal_cdf(z - 0.5 * deviation)
                above = asset * normal_cdf(z + 0.5 * deviation)
            else:
                digital = cash * normal_cdf(z)
                above = point[level.axis] * digital + cash * deviation * normal_pdf(z)
            on_levels.append((digital, above - level.value(point) * digital))
        return list(on_axes.values()), on_levels
