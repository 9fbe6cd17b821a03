"""From a formula of the inputs to prices with exact derivatives."""

from collections.abc import Callable, Sequence

import numpy as np

from asymcli.core.box import Points, describe_row
from asymcli.core.errors import PricerError
from asymcli.maths.dual import Value, differentiate, linear
from asymcli.pricers.base import Prices


def as_column(values: Value) -> Value:
    """A vector, or a `Dual` of vectors, as one column that broadcasts over paths or quadrature nodes."""
    return linear(lambda vector: vector if isinstance(vector, float) else vector[:, None], values)


def failure(cause: str, points: Points, row: int) -> PricerError:
    """An error that gives the cause, and the inputs of the row at fault."""
    return PricerError(f"{cause} at {describe_row(points, row)}")


def prices_of(
    formula: Callable[[dict[str, Value]], Value],
    points: Points,
    derivatives: Sequence[str],
    *,
    block: int = 8192,
    cause: str = "the price or a derivative overflows",
) -> Prices:
    """Evaluate `block` rows at a time, so that memory is flat. A result that is not finite is an error."""
    count = len(next(iter(points.values())))
    table = np.empty((1 + len(derivatives), count))
    for start in range(0, count, block):
        rows = slice(start, start + block)
        with np.errstate(all="ignore"):
            price, slopes = differentiate(formula, {n: c[rows] for n, c in points.items()}, derivatives)
        for column, values in zip(table, [price, *(slopes.get(n, 0.0) for n in derivatives)], strict=True):
            column[rows] = values
        finite = np.isfinite(table[:, rows]).all(axis=0)
        if not finite.all():
            raise failure(cause, points, start + int(finite.argmin()))
    return Prices(table[0], dict(zip(derivatives, table[1:], strict=True)))
