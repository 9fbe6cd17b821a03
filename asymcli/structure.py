"""What is known about a price before any label is seen, as plain data that a saved model keeps."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, NamedTuple

from asymcli.core.names import Roles
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value, plain

Option = Literal["call", "put"]

SIGN: dict[Option, float] = {"call": 1.0, "put": -1.0}
OPTION_INPUTS = ("spot", "strike", "maturity")


class Term(NamedTuple):
    """`weight · input · exp(−discount · maturity)`; `input` and `discount` name inputs or are absent."""

    weight: float
    input: str | None = None
    discount: str | None = None


Formula = tuple[Term, ...]
"""A sum of terms. The empty formula is zero."""


def evaluate(formula: Formula, point: Point) -> Value:
    """A formula's value at a point. A discount rate that the point lacks is zero."""
    total: Value = 0.0
    for weight, name, discount in formula:
        term = weight if name is None else weight * point[name]
        total = total + (
            term if discount is None else term * ops.exp(-point.get(discount, 0.0) * point["maturity"])
        )
    return total


def intrinsic(option: Option, *, discounted: bool) -> Formula:
    """Spot less strike for a call, and the reverse for a put: today's, or that of the forward contract."""
    sign = SIGN[option]
    dividend, rate = ("dividend", "rate") if discounted else (None, None)
    return Term(sign, "spot", dividend), Term(-sign, "strike", rate)


Members = tuple[tuple[str, float], ...]
"""The inputs of a basket, each with its weight."""

BasketKind = Literal["min", "max", "sum"]


def multiple_text(weight: float, name: str) -> str:
    """`name` or `0.7 * name`, as in a config."""
    return name if weight == 1.0 else f"{weight!r} * {name}"


def basket_text(kind: BasketKind, members: Members) -> str:
    """As in a config: `min(s1, s2)`, `mean(s1, s2)` or `s1 - 0.5 * s2`."""
    if kind != "sum":
        return f"{kind}({', '.join(multiple_text(weight, name) for name, weight in members)})"
    if all(weight == 1.0 / len(members) for _, weight in members):
        return f"mean({', '.join(name for name, _ in members)})"
    terms = (f"{'-' if weight < 0 else '+'} {multiple_text(abs(weight), name)}" for name, weight in members)
    return " ".join(terms).removeprefix("+ ")


@dataclass(frozen=True)
class Level:
    """A value of `axis` at which a payoff kinks or jumps: `weight`, times `input` if there is one.

    The axis is an input, or the name of a basket: the `min`, `max` or `sum` of its weighted `members`.
    """

    axis: str
    weight: float
    input: str | None = None
    barrier: bool = False  # it is watched at all times, so the price itself breaks there
    kind: BasketKind | None = None
    members: Members = ()
    side: float = 0.0  # the price exactly on a barrier is that above it (1) or below it (−1); 0 if unknown

    @classmethod
    def of_basket(
        cls, kind: BasketKind, members: Members, weight: float, input: str | None = None
    ) -> "Level":
        """A level along a basket, which takes its name from its members."""
        return cls(basket_text(kind, members), weight, input, kind=kind, members=members)

    @property
    def underlyings(self) -> tuple[str, ...]:
        """The inputs that make up the axis."""
        return tuple(name for name, _ in self.members) or (self.axis,)

    def value(self, point: Point) -> Value:
        """Where the level lies along its axis."""
        return evaluate((Term(self.weight, self.input),), point)

    def position(self, point: Point) -> Value:
        """Where the point lies along the axis."""
        if self.kind is None:
            return point[self.axis]
        parts = [weight * point[name] for name, weight in self.members]
        return sum(parts) if self.kind == "sum" else reduce(getattr(ops, f"{self.kind}imum"), parts)

    def gap(self, point: Point) -> Value:
        """How far the point is above the level."""
        return self.position(point) - self.value(point)

    def crossing(self, name: str, point: Point) -> Value | None:
        """The value of an input at which it meets the level as the others stay; None if it never does.

        A member of a `min` or `max` meets it on its own, whether or not it is then the worst or the best.
        """
        weights = dict(self.members) or {self.axis: 1.0}
        if name == self.input:
            return self.position(point) / self.weight
        if name not in weights:
            return None
        others = (weight * point[each] for each, weight in self.members if each != name)
        return (self.value(point) - (sum(others) if self.kind == "sum" else 0.0)) / weights[name]

    def along(self, name: str) -> "Level | None":
        """The same place as a value of `name`, if that is the axis or the input. None for a basket."""
        if name == self.input and self.kind is None:
            return Level(name, 1.0 / self.weight, self.axis, self.barrier)
        return self if name == self.axis else None

    def written(self) -> float | str:
        """As in a config."""
        return self.weight if self.input is None else multiple_text(self.weight, self.input)


@dataclass(frozen=True)
class Schedule:
    """The input that measures time, and the dates that cut it into pieces. The first piece ends at expiry."""

    input: str
    dates: tuple[float, ...] = ()  # from expiry outwards
    expiry: float = 0.0  # the input counts down to 0, or up to any other value
    before: bool | None = None  # the price at a date is that before its event; None if only labels can say

    @property
    def sign(self) -> float:
        return -1.0 if self.expiry else 1.0

    def until(self, date: float, point: Point) -> Value:
        return date - point[self.input] if self.expiry else point[self.input] - date

    def pending(self, point: Point) -> list[Value]:
        """For each date, whether its event is still to come."""
        waits = [plain(self.until(date, point)) for date in self.dates]
        return [wait >= 0.0 if self.before else wait > 0.0 for wait in waits]

    def of_piece(self, values: Sequence[Value], point: Point) -> Value:
        """Of one value for each piece, that of the point's own."""
        chosen = values[0]
        for pending, value in zip(self.pending(point), values[1:], strict=True):
            chosen = ops.where(pending, value, chosen)
        return chosen

    def wait(self, point: Point) -> Value:
        """The time to the next date, or to expiry."""
        return self.until(self.of_piece((self.expiry, *self.dates), point), point)


@dataclass(frozen=True)
class Rounding:
    """The pricer counts an input in whole steps of `1 / per_unit`, such as a maturity in days."""

    input: str
    per_unit: float
    to: Literal["nearest", "up", "down"] = "nearest"
    ties: Literal["even", "up", "down"] = "even"  # where `nearest` takes half a step
    slack: float = 0.0  # in steps: `up` and `down` take a count this close to a whole one as that

    def steps(self, x: Value) -> Value:
        """The whole number of steps, by the same floating-point operations as a pricer's."""
        count = self.per_unit * plain(x)
        if self.to != "nearest":
            return ops.floor(count + self.slack) if self.to == "down" else -ops.floor(self.slack - count)
        up, down = ops.floor(count + 0.5), -ops.floor(0.5 - count)
        if self.ties == "even":
            return ops.where(2.0 * ops.floor(0.5 * up) == up, up, down)
        return up if self.ties == "up" else down

    def rounded(self, x: Value) -> Value:
        """The input as the pricer takes it, with the derivatives of `x`."""
        return (x - plain(x)) + self.steps(x) / self.per_unit

    def middle(self, steps: Value) -> Value:
        """The middle of the values that round to so many steps."""
        return (steps + {"nearest": 0.0, "up": -0.5, "down": 0.5}[self.to]) / self.per_unit


@dataclass(frozen=True)
class Structure:
    """What a pricer or a user declares about a price, and what probing finds."""

    # Multiplying these inputs by c multiplies the price by c ** degree (a digital's degree is 0).
    scales_with: tuple[str, ...] = ()
    degree: int = 1
    # The price is at least every formula in `lower` and at most every one in `upper`.
    lower: tuple[Formula, ...] = ()
    upper: tuple[Formula, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    convex: tuple[str, ...] = ()
    # For an axis, the straight lines that the price approaches at its low and its high end.
    asymptotes: dict[str, tuple[Formula, Formula]] = field(default_factory=dict)
    # For an axis, the two values beyond which the price equals those lines exactly.
    limits: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The price is zero once `spot` is at or below ("down"), or at or above ("up"), `barrier`.
    knock_out: Literal["down", "up"] | None = None
    # The price is that of a plain option on `spot strike maturity rate dividend`.
    european: Option | None = None
    american: Option | None = None
    # Whose inputs give the log spot's variance to maturity, a guide for features and implied volatility.
    dynamics: Literal["black-scholes", "heston", "rough-heston", "variance-gamma", "flat-variance"] | None = (
        None
    )
    levels: tuple[Level, ...] = ()
    schedule: Schedule | None = None
    # Swapping any two of these groups of inputs, such as a stock's spot and vol, leaves the price as it is.
    exchangeable: tuple[tuple[str, ...], ...] = ()
    rounding: tuple[Rounding, ...] = ()
    unused: tuple[str, ...] = ()  # the price does not depend on these inputs

    @property
    def has_pieces(self) -> bool:
        return bool(self.levels or (self.schedule and self.schedule.dates))

    def anchor(self, varying: Collection[str]) -> str | None:
        """The input that is fixed in training and may yet take any value, because the price scales with it.

        Its derivative follows from those of the other scaling inputs, so they must all vary.
        """
        first = Roles.of(self.scales_with).spot or next(iter(self.scales_with), None)
        return first if [name for name in self.scales_with if name not in varying] == [first] else None

    def greek_inputs(self, varying: Collection[str]) -> list[str]:
        """The inputs in which a surrogate gives derivatives."""
        return [*varying, *filter(None, [self.anchor(varying)])]

    def knocked_out(self, point: Point) -> Value:
        spot, barrier = plain(point["spot"]), plain(point["barrier"])
        return spot <= barrier if self.knock_out == "down" else spot >= barrier

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Structure":
        """The inverse of `dataclasses.asdict` and JSON, which turn tuples into lists."""

        def formulas(listed: Any) -> Any:
            return tuple(tuple(Term(*term) for term in formula) for formula in listed)

        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
        }
        fields["lower"], fields["upper"] = formulas(data["lower"]), formulas(data["upper"])
        fields["asymptotes"] = {axis: formulas(pair) for axis, pair in data["asymptotes"].items()}
        fields["limits"] = {axis: tuple(pair) for axis, pair in data["limits"].items()}
        return cls(**fields)
