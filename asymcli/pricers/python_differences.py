"""Second-order finite differences that stay in range and on their own side of a barrier."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from asymcli.box import Column, Points
from asymcli.errors import PricerError
from asymcli.pricers.base import Prices

_RELATIVE_STEP = 1e-4
# Slopes to the left and the right that differ by more than this share may have a kink or jump between them.
_SUSPECT = 0.01


def with_differences(
    price: Callable[[Points], Prices],
    points: Points,
    own: Prices,
    derivatives: Sequence[str],
    bumps: Mapping[str, float],
    ranges: Mapping[str, tuple[float, float]],
) -> Prices:
    """`own`, the function's result at `points`, with differences for the derivatives that it lacks."""
    slopes = dict(own.derivatives)
    for name in derivatives:
        if name in slopes:
            continue
        x = points[name]
        low, high = _room(points, name, ranges)
        # With no range, the size of the value is the only scale, and a small rate is no guide to a step.
        scale = ranges[name][1] - ranges[name][0] if name in ranges else np.maximum(np.abs(x), 0.01)
        step = np.minimum(bumps.get(name, _RELATIVE_STEP * scale), (high - low) / 4)
        try:
            slopes[name] = _slope(price, points, name, own.price, step, low, high)
        except PricerError as error:
            raise PricerError(f"{error}\nThis was a finite difference in {name}.") from error
    return replace(own, derivatives=slopes)


def _room(points: Points, name: str, ranges: Mapping[str, tuple[float, float]]) -> tuple[Column, Column]:
    """How far each row's input may move."""
    x = points[name]
    first, last = ranges.get(name, (np.inf, np.inf))
    inside = (first <= x) & (x <= last)
    # Outside a sampled range little is known to be valid: keep the sign, and keep a correlation within ±1.
    low = np.where(inside, first, np.where(x >= 0, 0.0, np.where(x >= -1, -1.0, -np.inf)))
    high = np.where(inside, last, np.where(x < 0, 0.0, np.where(x <= 1, 1.0, np.inf)))
    other = {"spot": "barrier", "barrier": "spot"}.get(name)
    if other and other in points:
        level = points[other]
        low = np.where(x > level, np.maximum(low, np.nextafter(level, np.inf)), low)
        high = np.where(x < level, np.minimum(high, np.nextafter(level, -np.inf)), high)
    return low, high


def _slope(
    price: Callable[[Points], Prices],
    points: Points,
    name: str,
    centre: Column,
    step: Column,
    low: Column,
    high: Column,
) -> Column:
    def moved(steps: int, wanted: np.ndarray | bool) -> Column:
        """The price `steps` away in the wanted rows that have the room; NaN in the others."""
        x = points[name] + steps * step
        rows = wanted & (low <= x) & (x <= high)
        values = np.full(len(x), np.nan)
        if rows.any():
            values[rows] = price({n: (x if n == name else c)[rows] for n, c in points.items()}).price
        return values

    left, right = moved(-1, True), moved(1, True)
    bend = np.abs(left - 2 * centre + right)
    smooth = bend <= _SUSPECT * np.abs(right - left)
    far_left, far_right = moved(-2, ~smooth), moved(2, ~smooth)
    # Of the central, backward and forward stencils take the least bent: it holds no kink or jump.
    slopes = [right - left, far_left - 4 * left + 3 * centre, 4 * right - 3 * centre - far_right]
    bends = [bend / 2, np.abs(far_left - 2 * left + centre), np.abs(far_right - 2 * right + centre)]
    return np.choose(np.nanargmin(bends, axis=0), slopes) / (2 * step)
