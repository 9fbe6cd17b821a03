"""Where a surrogate has grounds for a price."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_, or_

from asymcli.core.band import Band
from asymcli.core.roles import Roles
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value

ROUNDING = 1e-12  # relative slack, so that a ratio such as 8000 / 5000 is inside [0.4, 1.6]
ENDLESS = 1e100  # an open end still excludes infinity, and numbers whose squares would overflow


Hole = tuple[tuple[str, float, float], ...]
"""A box with no evidence in it: for some inputs, the two values that a point lies strictly between."""


def where_category(name: str, code: float) -> Hole:
    """The part of a hole that holds it to one value of a category."""
    return ((name, code - 0.5, code + 0.5),)


def clear_of(hole: Hole, point: Point) -> Value:
    below = [point[name] <= low for name, low, _ in hole if low > -ENDLESS]
    return reduce(or_, below + [point[name] >= high for name, _, high in hole if high < ENDLESS])


@dataclass(frozen=True)
class Cloud:
    """A bound on the whitened distance from a file's rows, which can fill very little of their box."""

    names: tuple[str, ...]
    centre: Value
    whitening: Value
    radius: float

    def distance(self, point: Point) -> Value:
        whitened = ops.matmul(self.whitening, ops.stack([point[name] for name in self.names]) - self.centre)
        return ops.sqrt(ops.column_sums(whitened * whitened))


@dataclass(frozen=True)
class Domain:
    trained: dict[str, tuple[float, float]]  # the ranges that the labels cover
    allowed: dict[str, tuple[float | None, float | None]]  # None is an open end
    fixed: dict[str, float] = field(default_factory=dict)
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    cloud: Cloud | None = None
    axis: str | None = None  # the input that may reach past its trained range
    # Where one value of a category was seen on only part of an input's range: the category, the value's
    # code, the input, and that part's ends.
    narrower: tuple[tuple[str, int, str, float, float], ...] = ()
    holes: tuple[Hole, ...] = ()
    anchor_range: tuple[float, float] | None = None  # where scaling is confirmed; None if it is proven
    ungrounded: tuple[str, ...] = ()  # the inputs whose Greeks the labels do not determine
    bands: tuple[Band, ...] = ()

    @cached_property
    def roles(self) -> Roles:
        return Roles.of([*self.trained, *self.fixed])

    @cached_property
    def _intervals(self) -> dict[str, tuple[float, float]]:
        ends = self.allowed | {name: (value, value) for name, value in self.fixed.items()}
        ends |= {name: (0.0, len(levels) - 1.0) for name, levels in self.categories.items()}
        return {
            name: (
                -ENDLESS if low is None else low - ROUNDING * abs(low),
                ENDLESS if high is None else high + ROUNDING * abs(high),
            )
            for name, (low, high) in ends.items()
        }

    def _within_training(self, point: Point) -> Point:
        """A point in an open tail is judged by where it left the trained range."""
        if self.axis is None:
            return point
        low, high = self.trained[self.axis]
        return {**point, self.axis: ops.minimum(ops.maximum(point[self.axis], low), high)}

    def contains(self, point: Point) -> Value:
        """True or false for each point; false for NaN."""
        inside: Value = True
        for name, (low, high) in self._intervals.items():
            within = (point[name] >= low) & (point[name] <= high)
            if within is not True:
                inside = within if inside is True else inside & within
        near = self._within_training(point)
        for category, code, name, low, high in self.narrower:
            inside = inside & ((near[category] != float(code)) | ((near[name] >= low) & (near[name] <= high)))
        if self.cloud is not None:
            inside = inside & (self.cloud.distance(near) <= self.cloud.radius)
        for band in self.bands:
            inside = inside & self._in_band(band, near)
        return inside & self.clear(point) if self.holes else inside

    def _in_band(self, band: Band, point: Point) -> Value:
        low, high = self.trained[band.input]
        middle = ops.minimum(ops.maximum(band.line(point), low), high)
        return abs(point[band.input] - middle) <= band.reach + 1e3 * ROUNDING * max(-low, high)

    def clear(self, point: Point) -> Value:
        """Whether each point is in none of the holes."""
        return reduce(and_, [clear_of(hole, point) for hole in self.holes] or [True])

    def ends(self, name: str) -> list[float]:
        """The values of an input at which the domain begins or ends."""
        of_holes = [end for hole in self.holes for other, *ends in hole if other == name for end in ends]
        own = self.allowed.get(name) or [self.fixed[name]]
        return [end for end in (*own, *of_holes) if end is not None and abs(end) < ENDLESS]

    def hole_text(self, hole: Hole) -> str:
        def side(name: str, low: float, high: float) -> str:
            if name in self.categories:
                return f"{name} is {self.categories[name][math.ceil(low)]}"
            ends = [f"above {low:.6g}"] * (low > -ENDLESS) + [f"below {high:.6g}"] * (high < ENDLESS)
            return f"{name} is {' and '.join(ends)}"

        return ", and ".join(side(*each) for each in hole)

    def text(self) -> dict[str, str]:
        """Each input's allowed values, in words."""
        ranges = {
            name: f"[{-math.inf if low is None else low:.10g}, {math.inf if high is None else high:.10g}]"
            for name, (low, high) in self.allowed.items()
        }
        ranges |= {band.input: f"{ranges[band.input]}, {band.text()}" for band in self.bands}
        ranges |= {name: "one of " + ", ".join(levels) for name, levels in self.categories.items()}
        return ranges | {name: f"fixed at {value:.12g}" for name, value in self.fixed.items()}

    def objections(self, point: Mapping[str, float]) -> Iterator[tuple[str | None, str]]:
        """For one point, each input that is out of range (None for all together) and why."""
        for name, (low, high) in self._intervals.items():
            if not math.isfinite(point[name]):
                yield name, "is not a finite number"
            elif not low <= point[name] <= high:
                how = "differs from training, where it was" if name in self.fixed else "is outside the range"
                yield name, f"{how} {self.text()[name]}"
        near = self._within_training(point)
        for category, code, name, low, high in self.narrower:
            if near[category] == code and not low <= near[name] <= high:
                level = self.categories[category][code]
                yield name, f"is outside [{low:.6g}, {high:.6g}], its range where {category} is {level}"
        if self.cloud is not None and (distance := self.cloud.distance(near)[0]) > self.cloud.radius:
            values = ", ".join(f"{name} = {point[name]:.6g}" for name in self.cloud.names[:12])
            limit = f"whitened distance {distance:.3g}, limit {self.cloud.radius:.3g}"
            yield (
                None,
                f"the inputs are each in range, but together far from the training rows ({limit}): {values}",
            )
        for band in self.bands:
            if not self._in_band(band, near):
                low, high = band.ends(near, *self.trained[band.input])
                given = ", ".join(f"{name} = {point[name]:.6g}" for name in band.weights)
                yield band.input, f"is outside [{low:.6g}, {high:.6g}], where its history puts it at {given}"
        for hole in self.holes:
            if not clear_of(hole, point):
                values = ", ".join(f"{name} = {point[name]:.6g}" for name, *_ in hole if name in self.trained)
                why = f"there is no evidence for a price where {self.hole_text(hole)}"
                yield None, f"{values}: {why}" if values else why
