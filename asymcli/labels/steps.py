"""The step at which a function's finite differences mean something.

A smooth function takes the usual small one. A tree or a grid is rough at that scale, and one that rounds a
maturity to days is flat there: its step is one day exactly, as any other catches an uneven number of them.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.maths.differences import Stencil
from asymcli.pricers.engine import Prices
from asymcli.pricers.user.calls import with_seeds
from asymcli.pricers.user.differences import RELATIVE_STEP

_PROBES = 4  # points
_LENGTHS = (1.0, 10.0, 100.0, 400.0)  # times the usual step
_AGREED = 2e-3  # of the largest derivative: two steps that differ by less are both sound
_HALVINGS = 24  # place the edge of a stair


class _Differences:
    """A function's differences in one input at a few points, each step's taken once."""

    def __init__(
        self, price: Callable[[Points], Prices], probes: Points, own: Column, name: str, box: Box
    ) -> None:
        self.price, self.probes, self.own, self.name = price, probes, own, name
        self.low, self.high = _room(probes[name], box.sampled.get(name))
        self._taken: dict[float, Column] = {}

    def at(self, step: float) -> Column:
        if step not in self._taken:
            stencil = Stencil(self.probes, {self.name: step}, {self.name: (self.low, self.high)})
            moved = self.price({key: rows[1:].ravel() for key, rows in stencil.points.items()}).price
            values = np.vstack([self.own, moved.reshape(2, -1)])
            self._taken[step] = np.nan_to_num(stencil.derivative(values, self.name))
        return self._taken[step]

    def gap(self, step: float, longer: float) -> float:
        """The second largest between the slopes at two steps, as one probe may be at a kink."""
        return float(np.sort(np.abs(self.at(step) - self.at(longer)))[-2:][0])

    def stair(self, row: int, reach: float) -> float:
        """The distance between the next two places, within `reach` of each other, where a price changes."""
        point = {key: column[row : row + 1] for key, column in self.probes.items()}
        start = float(point[self.name][0])
        reach *= 1.0 if start + 2 * reach <= self.high[row] else -1.0

        def price_at(x: float) -> float:
            return self.price(point | {self.name: np.array([x])}).price[0]

        def next_change(near: float) -> float:
            level, far = price_at(near), near + reach
            for _ in range(_HALVINGS):
                middle = 0.5 * (near + far)
                near, far = (middle, far) if price_at(middle) == level else (near, middle)
            return far

        first = next_change(start)
        return abs(next_change(first) - first)


def suited_step(price: Callable[[Points], Prices], points: Points, name: str, box: Box) -> float | None:
    """The step for differences in an input. None if the usual one will do, or the function has its own."""
    probes = with_seeds({key: np.array(column[:_PROBES]) for key, column in points.items()})
    own = price(probes)
    if name in own.derivatives:
        return None
    slopes = _Differences(price, probes, own.price, name, box)
    steps = [factor * RELATIVE_STEP * float(np.min(slopes.high - slopes.low)) for factor in _LENGTHS]
    usual, _, long, longest = steps
    if slopes.gap(usual, long) < _AGREED * np.abs(slopes.at(long)).max():
        return None

    sizes = np.abs(slopes.at(longest))
    flat = (slopes.at(usual) == 0) & (sizes > 0)
    # One flat probe among several is only near a region where the option is exercised or knocked out.
    if 2 * flat.sum() > np.count_nonzero(sizes):
        stair = slopes.stair(int(np.argmax(flat * sizes)), longest)
        return stair if slopes.gap(stair, 2 * stair) <= 10 * _AGREED * sizes.max() else longest
    gaps = [slopes.gap(*pair) for pair in pairwise(steps)]
    return None if gaps[0] <= _AGREED * sizes.max() else steps[int(np.argmin(gaps)) + 1]


def _room(values: Column, span: tuple[float, float] | None) -> tuple[Column, Column]:
    """How far each probe may move. With no range, only a little way towards zero is known to be valid."""
    if span and span[0] <= values.min() and values.max() <= span[1]:
        return np.full(len(values), span[0]), np.full(len(values), span[1])
    size = max(float(np.abs(values).min()), 0.01)
    return values - size * (values > 0), values + size * (values <= 0)
