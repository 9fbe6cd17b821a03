"""Input ranges, the bands that cut them down to a cloud, and the columns of numbers that fill them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.float64]
Points = Mapping[str, Column]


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
    """The inputs that the bands make move together."""
    return {name for band in bands for name in (band.input, *band.weights)}


def describe_row(points: Points, row: int) -> str:
    """One point as `name=value` pairs at full precision, for a message."""
    return ", ".join(f"{name}={float(column[row])!r}" for name, column in points.items())


def row_hashes(columns: Sequence[Column]) -> NDArray[np.uint64]:
    """64 well-mixed bits for each row of these columns."""
    hashes = np.zeros(1, np.uint64)
    for column in columns:
        hashes = hashes ^ (column + 0.0).view(np.uint64)  # adding zero turns −0 into 0
        for _ in range(2):
            hashes = (hashes ^ (hashes >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes


def point_hashes(points: Points, without: Collection[str] = ()) -> NDArray[np.uint64]:
    """A hash of each point that does not depend on the order of the inputs."""
    return row_hashes([points[name] for name in sorted(points) if name not in without])


def peaks(heights: Column, unit: np.ndarray, count: int, apart: float) -> np.ndarray:
    """Indices of up to `count` high points that lie apart, among rows of the unit cube.

    Each one chosen lowers every other by exp(−(distance / apart)²) of its height.
    """
    heights, chosen = np.nan_to_num(heights, posinf=1e100), list[int]()
    while len(chosen) < count and heights.any():
        chosen.append(top := int(np.argmax(heights)))
        heights = heights * -np.expm1(-((unit - unit[top]) ** 2).sum(axis=1) / apart**2)
    return np.array(chosen, dtype=np.intp)


def take(points: Points, rows: np.ndarray | slice) -> dict[str, Column]:
    """The same rows of every column."""
    return {name: column[rows] for name, column in points.items()}


@dataclass(frozen=True)
class Box:
    """The inputs of a problem: each is sampled from `(low, high)` or fixed at a number."""

    sampled: dict[str, tuple[float, float]]
    fixed: dict[str, float] = field(default_factory=dict)
    bands: tuple[Band, ...] = ()  # these cut the box down to a cloud

    def ranges(self) -> dict[str, tuple[float, float]]:
        """Every input's range; a fixed input's has no width."""
        return self.sampled | {name: (value, value) for name, value in self.fixed.items()}

    def following(self, columns: Points, shares: Points | None = None) -> dict[str, Column]:
        """The columns with each input that has a band at its share of that band, or else on its line."""
        placed = dict(columns)
        for band in self.bands:
            low, high = band.ends(placed, *self.sampled[band.input])
            place = band.line(placed) if shares is None else low + (high - low) * shares[band.input]
            placed[band.input] = np.clip(place, low, high)
        return placed

    def into_cloud(self, columns: Points) -> dict[str, Column]:
        """The columns with each input that is outside its band moved to that band's edge."""
        placed = dict(columns)
        for band in self.bands:
            placed[band.input] = np.clip(placed[band.input], *band.ends(placed, *self.sampled[band.input]))
        return placed

    def to_unit(self, columns: Points) -> np.ndarray:
        """Each sampled input's share of its range, or of its band: an array of shape (inputs, points)."""
        ends: dict[str, Any] = dict(self.sampled)
        ends |= {band.input: band.ends(columns, *self.sampled[band.input]) for band in self.bands}
        return np.array(
            [
                (columns[name] - low) / np.where(high > low, high - low, 1.0)
                for name, (low, high) in ends.items()
            ]
        )

    def middle(self) -> dict[str, float]:
        """A point that is well inside."""
        middles = self.following({name: np.mean(ends, keepdims=True) for name, ends in self.sampled.items()})
        return {name: column.item() for name, column in middles.items()}

    def filled(self, columns: Points) -> dict[str, Column]:
        """The sampled inputs' columns, and one for each fixed input."""
        count = len(next(iter(columns.values())))
        return {**columns, **{name: np.broadcast_to(value, count) for name, value in self.fixed.items()}}
