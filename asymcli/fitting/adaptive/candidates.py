"""The points among which the next labels are chosen."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from asymcli.core.box import Box, Column, Points, row_hashes
from asymcli.labels.density import from_unit
from asymcli.structure import Structure

_ON_FACE = (0.0, 0.15, 0.4, 0.8)  # for a point of each kind, the chance that an input is at one of its ends
_CROWDED = 0.7


@dataclass(frozen=True)
class Candidates:
    box: Box
    structure: Structure
    unit: np.ndarray  # a column for each point

    @classmethod
    def drawn(
        cls, box: Box, structure: Structure, count: int, labelled: Points, rng: np.random.Generator
    ) -> "Candidates":
        """Many are on faces and corners, and near levels and dates. None is repeated, or labelled already."""
        unit = rng.random((len(box.sampled), count))
        unit = np.where(rng.random(unit.shape) < np.resize(_ON_FACE, count), unit.round(), unit)
        points = cls(box, structure, unit).points
        own, known = (row_hashes([each[name] for name in box.sampled]) for each in (points, labelled))
        first = np.sort(np.unique(own, return_index=True)[1])
        return cls(box, structure, unit[:, first[~np.isin(own[first], known)]])

    def __len__(self) -> int:
        return self.unit.shape[1]

    @property
    def is_inside(self) -> np.ndarray:
        return np.asarray(((self.unit > 0.0) & (self.unit < 1.0)).all(axis=0))

    @cached_property
    def points(self) -> dict[str, Column]:
        return from_unit(self.unit, self.box, self.structure, _CROWDED)

    def calls_at(self, rows: np.ndarray, per_call: Mapping[str, int]) -> dict[str, Column]:
        """Those points, each followed by the others that its call prices, evenly spaced from it."""
        steps = np.indices([*per_call.values(), 1]).reshape(len(per_call) + 1, -1)
        shared = steps.shape[1]
        unit = np.repeat(self.unit[:, rows], shared, axis=1)
        for step, (name, values) in zip(steps, per_call.items(), strict=False):
            row = unit[list(self.box.sampled).index(name)]
            row += np.tile(step / values, len(rows))
            row -= row > 1.0
        return {
            name: column if name in per_call else np.repeat(column[::shared], shared)
            for name, column in Candidates(self.box, self.structure, unit).points.items()
        }
