"""The test function of the asymptotic-network paper, its equation 10."""

from collections.abc import Sequence
from typing import Literal

from asymcli.core.box import Box, Points
from asymcli.maths.dual import Value
from asymcli.maths.pasting import joined_lines, window
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.formula import prices_of
from asymcli.structure import Structure, Term

LOW, HIGH = LIMITS = (-5.0, 5.0)
SLOPE = 50.0


def _toy(point: dict[str, Value]) -> Value:
    x = point["x"]
    # The paper's z is (x − LL)² (x − UL)² / (LL · UL), whereas `window` peaks at 1.
    z = window(x, LIMITS) * (((HIGH - LOW) / 2.0) ** 4 / (LOW * HIGH))
    return joined_lines(x, LIMITS, (SLOPE, 0.0), (SLOPE, 0.0)) + x * z


class Toy(Pricer):
    """Two lines of slope 50 that reach zero at ±5, and between them their cubic plus `x · z(x)`."""

    type: Literal["toy"] = "toy"

    def inputs(self) -> dict[str, Input]:
        return {"x": Input()}

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        return prices_of(_toy, points, derivatives)

    def structure(self, box: Box) -> Structure:
        lower, upper = ((Term(SLOPE, "x"), Term(-SLOPE * limit)) for limit in LIMITS)
        return Structure(asymptotes={"x": (lower, upper)}, limits={"x": LIMITS})
