"""What every form computes. Derivatives, for Greeks and for fitting, come from dual numbers."""

from asymcli.maths import ops
from asymcli.maths.dual import Point, Value
from asymcli.models.market import Market
from asymcli.structure import Formula, Structure, evaluate

Supports = tuple[Formula | None, Formula | None]
"""A floor and a cap that the price rests on, such as a bond's call price. None is no such bound."""


def support_terms(supports: Supports, point: Point) -> dict[str, Value]:
    """Their values at a point, as `clipped` takes them."""
    return {key: evaluate(each, point) for key, each in zip(("floor", "cap"), supports, strict=True) if each}


def clipped(price: Value, terms: Point) -> Value:
    """Inside the loss, so that the kink at the bound is exact and the core stays smooth across it."""
    price = ops.maximum(price, terms["floor"]) if "floor" in terms else price
    return ops.minimum(price, terms["cap"]) if "cap" in terms else price


class Form:
    """A form is a frozen dataclass of plain data. It states only its value."""

    parameters: tuple[Value, ...] = ()  # those that a fit may train

    @classmethod
    def suited(cls, structure: Structure, market: Market | None, spread: float) -> "Form | None":
        """The form for a `dnn` whose prices have this standard deviation, if this kind suits it."""
        return None

    def guarantees(self) -> list[Formula]:
        """The bounds that it keeps by itself, which it would only cost time to enforce."""
        return []

    def terms(self, point: Point, guide: Point) -> Point:
        """All that does not depend on `n` or on `parameters`, so that a fit computes it once."""
        return {}

    def price(self, terms: Point, n: Value) -> Value:
        raise NotImplementedError
