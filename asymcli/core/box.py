"""Input ranges, and the columns of numbers that fill them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.float64]
Points = Mapping[str, Column]


def describe_row(points: Points, row: int) -> str:
    return ", ".join(f"{name}={float(column[row])!r}" for name, column in points.items())


@dataclass(frozen=True)
class Box:
    """The inputs of a problem: each is sampled from `(low, high)` or fixed at a number."""

    sampled: dict[str, tuple[float, float]]
    fixed: dict[str, float] = field(default_factory=dict)

    def ranges(self) -> dict[str, tuple[float, float]]:
        """Every input's range; a fixed input's has no width."""
        return self.sampled | {name: (value, value) for name, value in self.fixed.items()}

    def filled(self, columns: Points) -> dict[str, Column]:
        """The sampled inputs' columns, and one for each fixed input."""
        count = len(next(iter(columns.values())))
        return {**columns, **{name: np.broadcast_to(value, count) for name, value in self.fixed.items()}}
