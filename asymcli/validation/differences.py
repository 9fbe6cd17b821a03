"""Derivatives that the reference does not give, from five-point differences of what it does give."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from asymcli.core.box import Column, Points
from asymcli.core.names import Quantity
from asymcli.maths.differences import Stencil
from asymcli.pricers.engine import Prices

NODES = 5
STEP = 3e-4  # of the input's scale
ROUGH = 1e-2  # a fourth difference this large, next to the result, means a kink or a rough pricer

Span = tuple[float, float]
Reference = Callable[[Points, Sequence[str]], Prices]
"""Prices any points, given every input's column, with derivatives in the named inputs."""

_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1])


class Bump(NamedTuple):
    """A step for differences: in the input's own units, or as a share of its value."""

    size: float
    is_relative: bool = False

    @classmethod
    def written(cls, text: float | str) -> "Bump":
        """From a config's number, or its text such as `1%`."""
        return cls(float(text.strip(" %")) / 100, True) if isinstance(text, str) else cls(text)

    def __str__(self) -> str:
        return f"{100 * self.size:g}%" if self.is_relative else f"{self.size:.4g}"


def bumped(
    price: Callable[[Points], Column], points: Points, name: str, bump: Bump, span: Span
) -> dict[str, Column]:
    """Greeks as a desk takes them: (P₊ − P₋) / 2h and (P₊ − 2P + P₋) / h², to one side at a range's end."""
    low, high = span if span[1] > span[0] else (-np.inf, np.inf)
    step = bump.size * (np.where(points[name] != 0, np.abs(points[name]), 1.0) if bump.is_relative else 1.0)
    stencil = Stencil(points, {name: np.minimum(step, (high - low) / 4)}, {name: (low, high)})
    values = price({key: rows.ravel() for key, rows in stencil.points.items()}).reshape(3, -1)
    return {Quantity(*[name] * order).name: stencil.derivative(values, name, order) for order in (1, 2)}


def differences(
    reference: Reference,
    points: Points,
    name: str,
    span: Span,
    scale: float,
    *,
    has_slopes: bool,
    least_step: float | None = None,
) -> dict[str, Column]:
    """`d2_<name>` from the reference's first derivative, or that and `d_<name>` from its prices.

    A value is NaN where the reference is not smooth enough to say. The nodes stay within `span`,
    unless it has no width: that is the spot of a price that scales.
    """
    low, high = span if span[1] > span[0] else (-np.inf, np.inf)
    step = min(max(STEP * scale, least_step or 0.0), (high - low) / (2 * NODES))
    stencil = Stencil(points, {name: step}, {name: (low, high)}, NODES - 1)
    nodes = {key: rows.ravel() for key, rows in stencil.points.items()}
    prices = reference(nodes, [name] if has_slopes else [])
    values = (prices.derivatives[name] if has_slopes else prices.price).reshape(NODES, -1)
    in_order = np.take_along_axis(values - values[0], stencil.points[name].argsort(axis=0), axis=0)

    def derivative(order: int) -> Column:
        estimate = stencil.derivative(values, name, order)
        roughness = np.abs(_FOURTH_DIFFERENCE @ in_order) / step**order
        # The last term serves a price that is linear in this input, where the estimate is all rounding.
        typical = np.quantile(np.abs(estimate), 0.9) + 1e-4 * np.median(np.abs(values)) / scale**order
        return np.where(roughness <= ROUGH * np.maximum(np.abs(estimate), typical), estimate, np.nan)

    return {
        Quantity(*[name] * order).name: derivative(order - has_slopes) for order in range(1 + has_slopes, 3)
    }
