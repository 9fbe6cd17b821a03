"""What every form computes. Derivatives, for Greeks and for fitting, come from dual numbers."""

from asymcli.maths.dual import Point, Value
from asymcli.models.market import Market
from asymcli.structure import Formula, Structure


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
