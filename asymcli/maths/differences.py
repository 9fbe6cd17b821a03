"""Finite differences: where the nodes go, and the derivatives of the polynomial through them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from asymcli.core.box import Column, Points


def at_zero(offsets: Column, values: Column) -> Column:
    """The polynomial through a row of values for each row of offsets, at offset 0, by Neville's rule."""
    for gap in range(1, len(offsets)):
        near, far = offsets[:-gap], offsets[gap:]
        values = (values[:-1] * far - values[1:] * near) / (far - near)
    return values[0]


class Stencil:
    """Each point, then `count` equally spaced neighbours of it for each input in `steps`.

    They lie as evenly on both sides as each input's `room`, from low to high, allows. `points` holds
    them all, a row for each, with the original points along the columns.
    """

    def __init__(
        self, points: Points, steps: Mapping[str, Any], room: Mapping[str, Any], count: int = 2
    ) -> None:
        self.points = {name: np.tile(column, (1 + count * len(steps), 1)) for name, column in points.items()}
        self.rows = {name: slice(1 + count * k, 1 + count * (k + 1)) for k, name in enumerate(steps)}
        for name, step in steps.items():
            x, (low, high) = points[name], room[name][:2]
            below = np.minimum(
                np.maximum(count // 2, count - np.floor((high - x) / step)), np.floor((x - low) / step)
            )
            multiples = np.arange(count)[:, None] - below
            self.points[name][self.rows[name]] = np.clip(x + step * (multiples + (multiples >= 0)), low, high)

    def derivative(self, values: Column, name: str, order: int = 1) -> Column:
        """The first or second derivative at each original point, from the values at `points`."""
        offsets = self.points[name][self.rows[name]] - self.points[name][0]
        secants = (values[self.rows[name]] - values[0]) / offsets
        slope = at_zero(offsets, secants)
        return slope if order == 1 else 2.0 * at_zero(offsets, (secants - slope) / offsets)

    def slopes(self, values: Column) -> dict[str, Column]:
        return {name: self.derivative(values, name) for name in self.rows}

    def slopes_of(self, price: Callable[[Points], Column]) -> dict[str, Column]:
        """The same from one call of `price` at all the points, so that neighbours can share its work."""
        values = price({name: rows.ravel() for name, rows in self.points.items()})
        return self.slopes(values.reshape(next(iter(self.points.values())).shape))
