"""Forms: the small formulas that turn a core's output `n` into a price.

A form's `terms` are all that does not depend on `n` or on its own `parameters`, so a fit computes
them once. Derivatives, for Greeks and for fitting, come from dual numbers: a form states only its value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Protocol

from asymcli.maths import ops
from asymcli.maths.black import black
from asymcli.maths.dual import Value
from asymcli.maths.pasting import joined_lines, window

Values = Mapping[str, Value]


class Form(Protocol):
    @property
    def parameters(self) -> tuple[Value, ...]: ...

    def terms(self, point: Values, market: Values) -> Values: ...

    def price(self, terms: Values, n: Value) -> Value: ...


@dataclass(frozen=True)
class Plain:
    """`shift + scale · n`"""

    shift: float
    scale: float
    parameters: ClassVar[tuple[Value, ...]] = ()

    def terms(self, point: Values, market: Values) -> Values:
        return {}

    def price(self, terms: Values, n: Value) -> Value:
        return self.shift + self.scale * n


@dataclass(frozen=True)
class ImpliedVolatility:
    """Black's formula at the market's guide volatility times `exp(n)`: always within no-arbitrage bounds."""

    sign: float  # 1 for a call, −1 for a put
    parameters: ClassVar[tuple[Value, ...]] = ()

    def terms(self, point: Values, market: Values) -> Values:
        return market

    def price(self, terms: Values, n: Value) -> Value:
        return black(terms["asset"], terms["cash"], terms["deviation"] * ops.exp(n), self.sign)


@dataclass(frozen=True)
class EarlyExercise:
    """`exercise value + max(root + scale · n, 0)²`

    An American price leaves its exercise value quadratically, with a jump in gamma that no smooth
    network can follow. The square root of the gap is smooth there, so the network learns that.
    `root` is its value at zero rates.
    """

    sign: float
    scale: float
    parameters: ClassVar[tuple[Value, ...]] = ()

    def terms(self, point: Values, market: Values) -> Values:
        spot, strike = point["spot"], point["strike"]
        opposite = black(spot, strike, market["deviation"], -self.sign)
        return {"exercise": self.sign * (spot - strike), "root": ops.sqrt(opposite + 1e-4 * self.scale**2)}

    def price(self, terms: Values, n: Value) -> Value:
        root = ops.maximum(terms["root"] + self.scale * n, 0.0)
        return terms["exercise"] + root * root


@dataclass(frozen=True)
class StraightTails:
    """`A(x) + z(x) · n`: a straight line beyond each limit, as in the asymptotic-network paper."""

    axis: str
    limits: tuple[float, float]
    scale: float
    # The lower line's slope and value at its limit, then the upper line's, in units of `scale` and the
    # half distance between the limits, so that an optimiser sees numbers near one.
    parameters: tuple[Value, ...]

    def terms(self, point: Values, market: Values) -> Values:
        return {"x": point[self.axis], "window": self.scale * window(point[self.axis], self.limits)}

    def asymptote(self, x: Value) -> Value:
        per_unit = 2.0 / (self.limits[1] - self.limits[0])
        lower_slope, lower, upper_slope, upper = self.parameters
        lines = (lower_slope * per_unit, lower), (upper_slope * per_unit, upper)
        return self.scale * joined_lines(x, self.limits, *lines)

    def price(self, terms: Values, n: Value) -> Value:
        return self.asymptote(terms["x"]) + terms["window"] * n
