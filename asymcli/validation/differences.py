"""Derivatives that the reference does not give, from five-point differences of what it does give."""

import numpy as np

from asymcli.box import Column, Points
from asymcli.validation.evidence import Reference, Span

NODES = 5
STEP = 3e-4  # of the input's scale
DOUBT = 1e-2  # a fourth difference this large, next to the result, means a kink or a rough pricer

# Row k differentiates at the k-th of five equally spaced nodes, and is exact for a quartic.
_POWERS = (np.arange(NODES) - np.arange(NODES)[:, None])[:, :, None] ** np.arange(NODES)
_WEIGHTS = {1: np.linalg.inv(_POWERS)[:, 1], 2: 2.0 * np.linalg.inv(_POWERS)[:, 2]}
_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1])


def differences(
    reference: Reference, points: Points, name: str, span: Span, scale: float, *, has_slopes: bool
) -> dict[str, Column]:
    """`d2_<name>` from the reference's first derivative, or that and `d_<name>` from its prices.

    A value is NaN where the reference is not smooth enough to say. The nodes stay within `span`,
    unless it has no width: that is the spot of a price that scales.
    """
    x, (low, high) = points[name], span if span[1] > span[0] else (-np.inf, np.inf)
    step = min(STEP * scale, (high - low) / (2 * NODES))
    room_below, room_above = np.floor((x - low) / step), np.floor((high - x) / step)
    own_node = np.maximum(np.minimum(2, room_below), 4 - room_above).astype(int)
    nodes = np.clip(x[:, None] + step * (np.arange(NODES) - own_node[:, None]), low, high)
    moved = {other: np.repeat(column, NODES) for other, column in points.items()} | {name: nodes.ravel()}
    prices = reference(moved, [name] if has_slopes else [])
    values = (prices.derivatives[name] if has_slopes else prices.price).reshape(-1, NODES)
    change = values - values[:, 2:3]

    def derivative(order: int) -> Column:
        estimate = np.sum(change * _WEIGHTS[order][own_node], axis=1) / step**order
        doubt = np.abs(change @ _FOURTH_DIFFERENCE) / step**order
        # The last term serves a price that is linear in this input, where the estimate is all rounding.
        typical = np.quantile(np.abs(estimate), 0.9) + 1e-4 * np.median(np.abs(values)) / scale**order
        return np.where(doubt <= DOUBT * np.maximum(np.abs(estimate), typical), estimate, np.nan)

    if has_slopes:
        return {f"d2_{name}": derivative(1)}
    return {f"d_{name}": derivative(1), f"d2_{name}": derivative(2)}
