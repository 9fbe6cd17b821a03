"""Second-order finite differences that stay in range and on their own side of a barrier."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from asymcli.core.box import Column, Points
from asymcli.core.errors import PricerError
from asymcli.core.names import Roles
from asymcli.maths.differences import at_zero
from asymcli.pricers.base import Prices

RELATIVE_STEP = 1e-4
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
    parts = [own, *own.others.values()]
    slopes, centre = [dict(part.derivatives) for part in parts], _stacked(own)
    for name in derivatives:
        if all(name in each for each in slopes):
            continue
        x = points[name]
        low, high = _room(points, name, ranges)
        # With no range, the size of the value is the only scale, and a small rate is no guide to a step.
        scale = ranges[name][1] - ranges[name][0] if name in ranges else np.maximum(np.abs(x), 0.01)
        step = np.minimum(bumps.get(name, RELATIVE_STEP * scale), (high - low) / 4)
        try:
            rows = _slope(price, points, name, centre, step, low, high)
        except PricerError as error:
            raise PricerError(f"{error}\nThis was a finite difference in {name}.") from error
        for each, row in zip(slopes, rows, strict=True):
            each.setdefault(name, row)
    first, *others = (replace(part, derivatives=each) for part, each in zip(parts, slopes, strict=True))
    return replace(first, others=dict(zip(own.others, others, strict=True)))


def _stacked(prices: Prices) -> Column:
    """A row for each output."""
    return np.array([prices.price, *(other.price for other in prices.others.values())])


def _room(points: Points, name: str, ranges: Mapping[str, tuple[float, float]]) -> tuple[Column, Column]:
    """How far each row's input may move."""
    x = points[name]
    first, last = ranges.get(name, (np.inf, np.inf))
    inside = (first <= x) & (x <= last)
    # Outside a sampled range little is known to be valid: keep the sign, and keep a correlation within ±1.
    low = np.where(inside, first, np.where(x >= 0, 0.0, np.where(x >= -1, -1.0, -np.inf)))
    high = np.where(inside, last, np.where(x < 0, 0.0, np.where(x <= 1, 1.0, np.inf)))
    roles = Roles.of(points)
    if roles.spot and roles.barrier and name in (roles.spot, roles.barrier):
        level = points[roles.barrier if name == roles.spot else roles.spot]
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
    """A row for each output, as `centre` has. All come from the same calls."""

    def moved(steps: int, wanted: np.ndarray | bool) -> Column:
        """The prices `steps` away in the wanted rows that have the room; NaN in the others."""
        x = points[name] + steps * step
        rows = wanted & (low <= x) & (x <= high) & np.isfinite(centre[0])
        values = np.full(centre.shape, np.nan)
        if rows.any():
            values[:, rows] = _stacked(price({n: (x if n == name else c)[rows] for n, c in points.items()}))
        return values

    rises = {steps: moved(steps, True) - centre for steps in (-1, 1)}
    bend = np.abs(rises[-1] + rises[1])
    is_smooth = np.all(bend <= _SUSPECT * np.abs(rises[1] - rises[-1]), axis=0)
    rises |= {steps: moved(steps, ~is_smooth) - centre for steps in (-2, 2)}
    # Of the central, backward and forward stencils take the least bent: it holds no kink or jump.
    bends = [bend / 2, np.abs(rises[-2] - 2 * rises[-1]), np.abs(rises[2] - 2 * rises[1])]
    slopes = [
        at_zero(np.array(pair)[:, None], np.array([rises[k].ravel() / k for k in pair])).reshape(centre.shape)
        for pair in ((-1, 1), (-1, -2), (1, 2))
    ]
    return np.choose(np.argmin(np.nan_to_num(bends, nan=np.inf), axis=0), slopes) / step
