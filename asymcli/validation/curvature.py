"""The reference's second derivatives, from differences of its first derivatives."""

import numpy as np

from asymcli.box import Column, Points
from asymcli.validation.evidence import Reference, extent

NODES = 5
STEP = 3e-4  # of the input's extent
DOUBT = 1e-2  # a fourth difference this large, next to the result, means a kink or a rough pricer

# Row k differentiates at the k-th of five equally spaced nodes, with an error of order step⁴.
_SLOPES = np.array([
    [-25, 48, -36, 16, -3],
    [-3, -10, 18, -6, 1],
    [1, -8, 0, 8, -1],
    [-1, 6, -18, 10, 3],
    [3, -16, 36, -48, 25],
]) / 12  # fmt: skip
_FOURTH_DIFFERENCE = np.array([1, -4, 6, -4, 1])


def second_derivative(reference: Reference, points: Points, name: str, span: tuple[float, float]) -> Column:
    """∂²price/∂name², and NaN where the reference is not smooth enough to say.

    The nodes stay within `span`, unless it has no width: that is the spot of a price that scales.
    """
    x, (low, high) = points[name], span
    step = STEP * extent(span)
    own_node = np.full(len(x), 2)
    if high > low:
        own_node = np.maximum(np.minimum(2, (x - low) // step), 4 - (high - x) // step).astype(int)
    nodes = x[:, None] + step * (np.arange(NODES) - own_node[:, None])
    if high > low:
        nodes = np.clip(nodes, low, high)
    moved = {other: np.repeat(column, NODES) for other, column in points.items()} | {name: nodes.ravel()}
    slopes = reference(moved, [name]).derivatives[name].reshape(-1, NODES)

    estimate = np.sum(slopes * _SLOPES[own_node], axis=1) / step
    doubt = np.abs(slopes @ _FOURTH_DIFFERENCE) / step
    # The last term serves a price that is linear in this input, where the estimate is all rounding.
    typical = np.quantile(np.abs(estimate), 0.9) + 1e-4 * np.median(np.abs(slopes)) / extent(span)
    return np.where(doubt <= DOUBT * np.maximum(np.abs(estimate), typical), estimate, np.nan)
