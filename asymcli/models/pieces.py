"""Where a point stands to a product's levels and dates.

As a date nears, the price at a level turns within a standard deviation of the axis, which shrinks to
nothing. It is still a smooth function of the distance in those standard deviations.
"""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.black import TINY, log_ratio, normal_cdf, normal_pdf
from asymcli.maths.dual import Point, Value, plain
from asymcli.structure import Formula, Level, Schedule, evaluate

_REACH = 2.0  # standard deviations, at which a distance's feature is 71% of its limit
_FLAGGED_DATES = 12  # a piece further from expiry is much like its neighbours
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
        drift = evaluate(self.rate, point) - evaluate(self.dividend, point)
        return log_ratio(point[level.axis], level.value(point)) + drift * time


@dataclass(frozen=True)
class Pieces:
    levels: tuple[Level, ...]
    schedule: Schedule | None
    diffusions: dict[str, Diffusion]  # by axis
    ties: tuple[float, ...]  # a point exactly on each level counts as above it (1), below (−1) or halfway (0)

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

    def features(self, point: Point) -> list[Value]:
        """Far from a level its two features are linear in time, so theta there stays finite at a date."""
        wait, features = self.wait(point), self.sides(point)
        if pending := self.pending(point)[:_FLAGGED_DATES]:
            features += [wait, *(ops.where(each, 1.0, 0.0) for each in pending)]
        for place, level in enumerate(self.levels):
            distance = self.distance(place, point, wait)
            variance = self.diffusions[level.axis].variance(point, wait)
            nearness = 1.0 / ops.sqrt(distance * distance + _REACH**2 * variance)
            features += [distance * nearness, variance * nearness]
        return features

    def claims(self, point: Point) -> list[Value]:
        """Today's value of cash, each axis, and each level's digital and call: due next, and at expiry."""
        times = [self.wait(point)]
        if self.schedule and self.schedule.dates:
            times.append(self.schedule.until(self.schedule.expiry, point))
        return [
            1.0,
            *(claim for time in times for axis in self.diffusions for claim in self._on(axis, point, time)),
        ]

    def _on(self, axis: str, point: Point, time: Value) -> list[Value]:
        diffusion = self.diffusions[axis]
        cash = ops.exp(-evaluate(diffusion.rate, point) * time)
        asset = point[axis] * (
            ops.exp(-evaluate(diffusion.dividend, point) * time) if diffusion.lognormal else cash
        )
        deviation = ops.sqrt(diffusion.variance(point, time))
        claims = [cash, asset]
        for place, level in enumerate(self.levels):
            if level.axis != axis:
                continue
            z = self.distance(place, point, time) / deviation
            if diffusion.lognormal:
                digital, above = (
                    cash * normal_cdf(z - 0.5 * deviation),
                    asset * normal_cdf(z + 0.5 * deviation),
                )
            else:
                digital = cash * normal_cdf(z)
                above = point[axis] * digital + cash * deviation * normal_pdf(z)
            claims += [digital, above - level.value(point) * digital]
        return claims
