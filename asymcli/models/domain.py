"""Where a surrogate gives a price: a range for each input, and a list of further constraints."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import ClassVar, Protocol, TypeVar

from asymcli.core.box import Band, Box
from asymcli.core.names import Roles
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value

ROUNDING = 1e-12  # relative slack, so that a ratio such as 8000 / 5000 is inside [0.4, 1.6]
ENDLESS = 1e100  # an open end still excludes infinity, and numbers whose squares would overflow

Objection = tuple[str | None, str]
"""The input at fault, or None for several together, and what is wrong."""

Side = tuple[str, float, float]
"""An input, and two values that a point lies strictly between."""


class Constraint(Protocol):
    """A condition on points. It runs on floats, arrays and traced values alike, so it is compiled too."""

    # Whether a point in an open tail is judged where it is, or by where it left the trained range.
    sees_tails: ClassVar[bool]

    def contains(self, point: Point, domain: "Domain") -> Value:
        """True or false for each point."""

    def explain(self, point: Mapping[str, float], domain: "Domain") -> Objection:
        """Why it refuses one point."""


Kind = TypeVar("Kind")


def _values(point: Mapping[str, float], names: list[str]) -> str:
    return ", ".join(f"{name} = {point[name]:.6g}" for name in names[:12])


@dataclass(frozen=True)
class Interval:
    """One input's range, ends included."""

    name: str
    low: float
    high: float
    sees_tails: ClassVar[bool] = True

    def contains(self, point: Point, domain: "Domain") -> Value:
        return (point[self.name] >= self.low) & (point[self.name] <= self.high)

    def explain(self, point: Mapping[str, float], domain: "Domain") -> Objection:
        if not math.isfinite(point[self.name]):
            return self.name, "is not a finite number"
        how = "differs from training, where it was" if self.name in domain.fixed else "is outside the range"
        return self.name, f"{how} {domain.text()[self.name]}"


def where_category(name: str, code: float) -> tuple[Side, ...]:
    """The side of a hole that holds it to one value of a category."""
    return ((name, code - 0.5, code + 0.5),)


@dataclass(frozen=True)
class Hole:
    """A box that is left out, as there is no evidence for a price in it."""

    sides: tuple[Side, ...]
    sees_tails: ClassVar[bool] = True

    def contains(self, point: Point, domain: "Domain") -> Value:
        below = [point[name] <= low for name, low, _ in self.sides if low > -ENDLESS]
        return reduce(or_, below + [point[name] >= high for name, _, high in self.sides if high < ENDLESS])

    def explain(self, point: Mapping[str, float], domain: "Domain") -> Objection:
        values = _values(point, [name for name, *_ in self.sides if name in domain.trained])
        why = f"there is no evidence for a price where {self.text(domain)}"
        return None, f"{values}: {why}" if values else why

    def text(self, domain: "Domain") -> str:
        def side(name: str, low: float, high: float) -> str:
            if name in domain.categories:
                return f"{name} is {domain.categories[name][math.ceil(low)]}"
            ends = [f"above {low:.6g}"] * (low > -ENDLESS) + [f"below {high:.6g}"] * (high < ENDLESS)
            return f"{name} is {' and '.join(ends)}"

        return ", and ".join(side(*each) for each in self.sides)


@dataclass(frozen=True)
class Balls:
    """Small balls that are left out, around more scattered failures than holes could hold.

    With z the inputs over their `scales`, each ball's |z − centre|² − radius² is a row of
    `weights` · (z, |z|², 1), so that all of them take one product of matrices.
    """

    names: tuple[str, ...]
    origins: tuple[float, ...]
    scales: tuple[float, ...]
    weights: Value
    sees_tails: ClassVar[bool] = True

    def contains(self, point: Point, domain: "Domain") -> Value:
        z = [
            (point[n] - at) / scale
            for n, at, scale in zip(self.names, self.origins, self.scales, strict=True)
        ]
        outside = ops.matmul(self.weights, ops.stack([*z, sum(each * each for each in z), 1.0]))
        return ops.column_sums(ops.minimum(outside, 0.0)) >= 0.0

    def explain(self, point: Mapping[str, float], domain: "Domain") -> Objection:
        return None, f"{_values(point, list(self.names))}: the pricer failed there, or close by"


@dataclass(frozen=True)
class HalfPlane:
    """sign · (input − slope · other − offset) ≥ 0: a file with no row where barrier > spot, say."""

    input: str
    sign: float
    slope: float
    other: str
    offset: float
    sees_tails: ClassVar[bool] = False

    def contains(self, point: Point, domain: "Domain") -> Value:
        return self.sign * (point[self.input] - self.slope * point[self.other] - self.offset) >= 0.0

    def explain(self, point: Mapping[str, float], domain: "Domain") -> Objection:
        values = _values(point, [self.input, self.other])
        return None, f"{values}: there is no evidence for a price where {self.text(domain)}"

    def text(self, domain: "Domain") -> str:
        line = f"{self.slope:.4g} · {self.other} {'−' if self.offset < 0 else '+'} {abs(self.offset):.4g}"
        return f"{self.input} is {'below' if self.sign > 0 else 'above'} {line}"


@dataclass(frozen=True)
class Cloud:
    """|whitening · (x − centre)| ≤ radius, around a file's rows, which can fill very little of their box."""

    names: tuple[str, ...]
    centre: Value
    whitening: Value
    radius: float
    sees_tails: ClassVar[bool] = False

    def distance(self, point: Point) -> Value:
        whitened = ops.matmul(self.whitening, ops.stack([point[name] for name in self.names]) - self.centre)
        return ops.sqrt(ops.column_sums(whitened * whitened))

    def contains(self, point: Point, domain: "Domain") -> Value:
        return self.distance(point) <= self.radius

    def explain(self, point: Mapping[str, float], domain: "Domain") -> Objection:
        limit = f"whitened distance {self.distance(point)[0]:.3g}, limit {self.radius:.3g}"
        values = _values(point, list(self.names))
        return (
            None,
            f"the inputs are each in range, but together far from the training rows ({limit}): {values}",
        )


@dataclass(frozen=True)
class InBand:
    """An input stays where its history puts it, given the inputs that it follows."""

    band: Band
    sees_tails: ClassVar[bool] = False

    def contains(self, point: Point, domain: "Domain") -> Value:
        band, (low, high) = self.band, domain.trained[self.band.input]
        middle = ops.minimum(ops.maximum(band.line(point), low), high)
        return abs(point[band.input] - middle) <= band.reach + 1e3 * ROUNDING * max(-low, high)

    def explain(self, point: Mapping[str, float], domain: "Domain") -> Objection:
        low, high = self.band.ends(point, *domain.trained[self.band.input])
        given = _values(point, list(self.band.weights))
        return self.band.input, f"is outside [{low:.6g}, {high:.6g}], where its history puts it at {given}"


@dataclass(frozen=True)
class Domain:
    """The points that a model serves."""

    trained: dict[str, tuple[float, float]]  # the ranges that the labels cover
    allowed: dict[str, tuple[float | None, float | None]]  # None is an open end
    fixed: dict[str, float] = field(default_factory=dict)
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    constraints: tuple[Constraint, ...] = ()  # beyond those ranges
    axis: str | None = None  # the input that may reach past its trained range
    anchor_range: tuple[float, float] | None = None  # where scaling is confirmed; None if it is proven
    ungrounded: tuple[str, ...] = ()  # the inputs whose Greeks the labels do not determine

    @classmethod
    def of(cls, box: Box) -> "Domain":
        """All of a box that was sampled."""
        return cls(dict(box.sampled), dict(box.sampled), dict(box.fixed), {}, tuple(map(InBand, box.bands)))

    @cached_property
    def roles(self) -> Roles:
        return Roles.of([*self.trained, *self.fixed])

    @property
    def bands(self) -> tuple[Band, ...]:
        return tuple(each.band for each in self.of_kind(InBand))

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [each for each in self.constraints if isinstance(each, kind)]

    def constrained(self, *more: Constraint) -> "Domain":
        return replace(self, constraints=(*self.constraints, *more))

    @cached_property
    def _intervals(self) -> list[Interval]:
        ends = self.allowed | {name: (value, value) for name, value in self.fixed.items()}
        ends |= {name: (0.0, len(levels) - 1.0) for name, levels in self.categories.items()}
        return [
            Interval(
                name,
                -ENDLESS if low is None else low - ROUNDING * abs(low),
                ENDLESS if high is None else high + ROUNDING * abs(high),
            )
            for name, (low, high) in ends.items()
        ]

    def _judged(self, point: Point) -> Iterator[tuple[Constraint, Point]]:
        """Every constraint, with the point as it sees it."""
        near = point
        if self.axis is not None:
            low, high = self.trained[self.axis]
            near = {**point, self.axis: ops.minimum(ops.maximum(point[self.axis], low), high)}
        every: list[Constraint] = [*self._intervals, *self.constraints]
        return ((each, point if each.sees_tails else near) for each in every)

    def contains(self, point: Point) -> Value:
        """True or false for each point; false for NaN."""
        inside: Value = True
        for constraint, seen in self._judged(point):
            if (within := constraint.contains(seen, self)) is not True:
                inside = within if inside is True else inside & within
        return inside

    def objections(self, point: Mapping[str, float]) -> Iterator[Objection]:
        """Why each constraint that refuses one point does so."""
        return (
            each.explain(seen, self) for each, seen in self._judged(point) if not each.contains(seen, self)
        )

    def ends(self, name: str) -> list[float]:
        """The values of an input at which the domain begins or ends."""
        sides = [side for hole in self.of_kind(Hole) for side in hole.sides if side[0] == name]
        own = self.allowed.get(name) or [self.fixed[name]]
        ends = [*own, *(end for side in sides for end in side[1:])]
        return [end for end in ends if end is not None and abs(end) < ENDLESS]

    def left_out(self) -> list[str]:
        """The regions that are cut out of the ranges, in words."""
        return [each.text(self) for each in self.constraints if isinstance(each, Hole | HalfPlane)]

    def text(self) -> dict[str, str]:
        """Each input's allowed values, in words."""
        ranges = {
            name: f"[{-math.inf if low is None else low:.10g}, {math.inf if high is None else high:.10g}]"
            for name, (low, high) in self.allowed.items()
        }
        ranges |= {band.input: f"{ranges[band.input]}, {band.text()}" for band in self.bands}
        ranges |= {name: "one of " + ", ".join(levels) for name, levels in self.categories.items()}
        return ranges | {name: f"fixed at {value:.12g}" for name, value in self.fixed.items()}


def outside_of(
    category: str, code: int, name: str, low: float, high: float, span: tuple[float, float]
) -> list[Hole]:
    """The holes that hold one value of a category to [low, high], within an input's trained `span`."""
    sides = [(name, -ENDLESS, low)] * (low > span[0]) + [(name, high, ENDLESS)] * (high < span[1])
    return [Hole((*where_category(category, code), side)) for side in sides]
