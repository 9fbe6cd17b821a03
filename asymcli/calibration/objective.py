"""The misfit in vol as a function of the parameters, each mapped to [0, 1]."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asymcli.calibration.contracts import Contracts
from asymcli.calibration.subject import Subject
from asymcli.core.box import Column
from asymcli.core.quantity import greek_names


class Cube:
    """A wide, positive range is spread by its logarithm, in which a fit's valleys are straighter."""

    def __init__(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        self.names = list(ranges)
        self.low, self.high = np.array(list(ranges.values())).T
        self._logarithmic = (self.low > 0.0) & (self.high > 5.0 * self.low)
        self._origin = self._spread(self.low)
        self._width = self._spread(self.high) - self._origin

    def _spread(self, values: np.ndarray) -> np.ndarray:
        return np.log(values, out=values.astype(float), where=self._logarithmic)

    def place(self, values: np.ndarray) -> np.ndarray:
        return (self._spread(values) - self._origin) / self._width

    def values(self, place: np.ndarray) -> np.ndarray:
        spread = self._origin + self._width * place
        np.exp(spread, out=spread, where=self._logarithmic)
        return np.where(place <= 0.0, self.low, np.where(place >= 1.0, self.high, spread))

    def stretch(self, values: np.ndarray) -> np.ndarray:
        """The slope of each value in its place."""
        return np.where(self._logarithmic, values, 1.0) * self._width


@dataclass(frozen=True)
class Objective:
    subject: Subject
    cube: Cube
    contracts: Contracts
    target: Column
    weight: Column  # on the residuals, not their squares

    @cached_property
    def _slope_names(self) -> list[str]:
        return greek_names(self.cube.names, [1])

    def part(self, rows: np.ndarray) -> "Objective":
        return replace(
            self, contracts=self.contracts.part(rows), target=self.target[rows], weight=self.weight[rows]
        )

    def parameters(self, place: np.ndarray) -> dict[str, float]:
        return dict(zip(self.cube.names, self.cube.values(place).tolist(), strict=True))

    def __call__(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self.cube.values(places)
        point = dict(zip(self.cube.names, values.T[..., None], strict=True))
        greeks = self.subject.surrogate.greeks(
            point | self.contracts.points | self.subject.held, outside="extrapolate"
        )
        vols, per_price = self.contracts.vols(greeks["price"])
        slopes = np.stack([greeks[name] for name in self._slope_names], axis=1)
        slopes *= self.cube.stretch(values)[..., None] * (per_price * self.weight)[:, None]
        return (vols - self.target) * self.weight, slopes
