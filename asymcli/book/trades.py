"""A trade, and its inputs under a scenario."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from asymcli.core.box import Column

Kind = Literal["relative", "absolute", "log", "level"]

TODAY = -1
"""In place of a scenario's index."""


class Shock(NamedTuple):
    column: str  # of the scenarios
    kind: Kind

    def applied(self, today: float, moves: Column) -> Column:
        """
        >>> [Shock("", kind).applied(2.0, np.array([0.0])).item() for kind in ("relative", "log", "level")]
        [2.0, 2.0, 0.0]
        """
        if self.kind == "relative":
            return today * (1.0 + moves)
        if self.kind == "log":
            with np.errstate(over="ignore", invalid="ignore"):
                return today * np.exp(moves)
        return today + moves if self.kind == "absolute" else moves

    def evened(self, moves: Column) -> Column:
        """The moves on the scale on which prices are smoothest: that of logarithms, for a relative one."""
        return np.log1p(moves) if self.kind == "relative" and moves.min() > -1.0 else moves


@dataclass(frozen=True)
class Scenarios:
    source: str
    names: list[str]
    rows: np.ndarray  # in the file
    moves: Mapping[str, Column]

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True)
class Trade:
    source: str
    row: int  # in the file
    id: str
    quantity: float
    inputs: dict[str, float]
    settings: dict[str, Any]  # the pricer's other parameters, which no shock moves
    shocks: dict[str, Shock]  # by input
    labels: dict[str, str]  # for the report: its text, and its cells that the pricer does not take

    @property
    def contract(self) -> tuple[Any, ...]:
        """Equal for trades that differ only in their quantity and labels."""
        return tuple(tuple(sorted(part.items())) for part in (self.inputs, self.settings, self.shocks))

    def points(self, scenarios: Scenarios, indices: np.ndarray) -> dict[str, Column]:
        points = {name: np.broadcast_to(value, len(indices)) for name, value in self.inputs.items()}
        for name, shock in self.shocks.items():
            moved = shock.applied(self.inputs[name], scenarios.moves[shock.column][indices])
            points[name] = np.where(indices == TODAY, self.inputs[name], moved)
        return points

    def describe(self, scenarios: Scenarios, index: int) -> str:
        own = f"{self.source}, row {self.row}"
        return own if index == TODAY else f"{own}, under {scenarios.source}, row {scenarios.rows[index]}"
