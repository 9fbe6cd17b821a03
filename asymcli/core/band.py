"""How one input follows others. With a box's ranges, such bands make a cloud."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Band:
    """The input stays within `reach` of a line in other inputs.

    Where the line leaves the input's own range, the band runs along that end, so it is never empty.

    >>> band = Band("y7", {"y5": 0.5, "y10": 0.5}, 0.0, 0.25)
    >>> [float(end) for end in band.ends({"y5": 3.0, "y10": 4.0}, 0.0, 7.0)]
    [3.25, 3.75]
    >>> band.text()
    'within 0.25 of 0.5 y5 + 0.5 y10 + 0'
    """

    input: str
    weights: dict[str, float]
    offset: float
    reach: float

    def line(self, point: Mapping[str, Any]) -> Any:
        return sum((weight * point[name] for name, weight in self.weights.items()), self.offset)

    def ends(self, point: Mapping[str, Any], low: float, high: float) -> tuple[Any, Any]:
        """The part of the input's range that the others leave it."""
        middle = np.clip(self.line(point), low, high)
        return np.maximum(middle - self.reach, low), np.minimum(middle + self.reach, high)

    def text(self) -> str:
        terms = [f"{weight:.10g} {name}" for name, weight in self.weights.items()] + [f"{self.offset:.10g}"]
        return f"within {self.reach:.10g} of " + " + ".join(terms).replace(" + -", " − ")


def tied(bands: Iterable[Band]) -> set[str]:
    """The inputs that move together."""
    return {name for band in bands for name in (band.input, *band.weights)}
