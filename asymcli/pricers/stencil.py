"""Second-order finite differences that stay within each input's valid range."""

from collections.abc import Mapping

import numpy as np

from asymcli.box import Column, Points
from asymcli.pricers.base import Input


class Stencil:
    """Each point, then two neighbours of it for each input in `steps`.

    The neighbours lie on both sides where `room` allows, else on one. `points` holds them all, a row for
    each, with the original points along the columns.
    """

    def __init__(self, points: Points, steps: Mapping[str, Column], room: Mapping[str, Input]) -> None:
        self.points = {name: np.tile(column, (1 + 2 * len(steps), 1)) for name, column in points.items()}
        self._offsets = {}
        for index, (name, step) in enumerate(steps.items()):
            x = points[name]
            step = np.where(x + step >= room[name].high, -step, step)
            one_sided = (x - step <= room[name].low) | (x - step >= room[name].high)
            neighbours = np.array([x + step, np.where(one_sided, x + 2.0 * step, x - step)])
            self.points[name][1 + 2 * index : 3 + 2 * index] = neighbours
            self._offsets[name] = neighbours - x

    def slopes(self, values: Column) -> dict[str, Column]:
        """The slope at each original point of the parabola through its three values."""
        slopes = {}
        for index, (name, (a, b)) in enumerate(self._offsets.items()):
            rise_a, rise_b = values[1 + 2 * index : 3 + 2 * index] - values[0]
            slopes[name] = (rise_a / a * b - rise_b / b * a) / (b - a)
        return slopes
