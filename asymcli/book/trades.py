"""Trades, their inputs under a scenario, and the positions that they net to, each priced once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from asymcli.core.box import Column

Kind = Literal["relative", "absolute", "log", "level"]
Take = Literal["value", "max", "min", "mean"]
"""What an input takes of a simulated path: its value at the date, or a statistic of the path so far."""

TODAY = -1
"""In place of a scenario's index."""


class Shock(NamedTuple):
    """How a column of the scenarios, or of the paths, sets an input."""

    column: str
    kind: Kind | Take
    scale: float | None = None  # multiplies the column, if its units were stated

    @property
    def needs_today(self) -> bool:
        """Whether the trade must give the input a value. Paths give today's too."""
        return self.kind in ("relative", "absolute", "log", "level")

    def applied(self, today: float, moves: Column) -> Column:
        """Return today's value of an input under each of the moves.

        >>> [Shock("", kind).applied(2.0, np.array([0.0])).item() for kind in ("relative", "log", "level")]
        [2.0, 2.0, 0.0]
        """
        if self.kind == "relative":
            return today * (1.0 + moves)
        if self.kind == "log":
            with np.errstate(over="ignore", invalid="ignore"):
                return today * np.exp(moves)
        return today + moves if self.kind == "absolute" else moves

    def between(self, before: Column, after: Column) -> Column:
        """The moves that take one level to another."""
        if self.kind in ("relative", "log"):
            return after / before - 1.0 if self.kind == "relative" else np.log(after / before)
        return after - before if self.kind == "absolute" else after

    def in_logs(self, moves: Column) -> Column:
        """Return the moves on the scale where prices are smoothest: log(1 + move), for a relative one."""
        return np.log1p(moves) if self.kind == "relative" and moves.min() > -1.0 else moves


@dataclass(frozen=True)
class Scenarios:
    """The market moves of a risk job: a column for each shock, with an entry for each scenario."""

    source: str
    names: list[str]
    rows: np.ndarray  # in the file
    moves: Mapping[Shock, Column]  # scaled
    origin: str = ""  # how they were taken from a history, in a sentence
    steps: "Scenarios | None" = None  # a history's moves over single rows, in which a bad print stands out

    def __len__(self) -> int:
        return len(self.rows)

    def describe(self, index: int) -> str:
        place = f"the move to {self.names[index]}" if self.origin else f"row {self.rows[index]}"
        return f"{self.source}, {place}"


@dataclass(frozen=True)
class Trade:
    """One row of the trades' table, as the pricer's arguments and the shocks that move them."""

    source: str
    origin: str  # its file and row, for a message
    id: str
    quantity: float  # with its side and multiplier
    inputs: dict[str, float]
    settings: dict[str, Any]  # the pricer's other parameters, which no shock moves
    shocks: dict[str, Shock]  # by input
    labels: dict[str, str]  # for the report: its text, and its cells that the pricer does not take

    @property
    def contract(self) -> tuple[Any, ...]:
        """A key that is equal for trades that differ only in their quantity and labels."""
        return tuple(tuple(sorted(part.items())) for part in (self.inputs, self.settings, self.shocks))

    def points(self, scenarios: Scenarios, indices: np.ndarray) -> dict[str, Column]:
        """Return the pricer's inputs under the scenarios at `indices`, which may include `TODAY`."""
        points = {name: np.broadcast_to(value, len(indices)) for name, value in self.inputs.items()}
        for name, shock in self.shocks.items():
            moved = shock.applied(self.inputs[name], scenarios.moves[shock][indices])
            points[name] = np.where(indices == TODAY, self.inputs[name], moved)
        return points

    def describe(self, scenarios: Scenarios, index: int) -> str:
        return self.origin if index == TODAY else f"{self.origin}, under {scenarios.describe(index)}"


@dataclass(frozen=True)
class Reading:
    """How the trades' table was read, for the user to confirm."""

    columns: dict[str, str]  # the header that each name was read from
    defaults: dict[str, Any]  # the parameters that nothing gave, and their values
    labels: list[str]  # headers that change no figure

    def lines(self) -> dict[str, str]:
        """Return the lines to show, by heading."""
        read = (name if header == name else f"{name} from {header}" for name, header in self.columns.items())
        parts = {
            "Columns read": ", ".join(read),
            "Defaults taken": ", ".join(f"{name} = {value}" for name, value in self.defaults.items()),
            "Not read": ", ".join(self.labels),
        }
        return {heading: text for heading, text in parts.items() if text}


class Position(NamedTuple):
    """The net of all the trades in one contract. Exposure nets only within a netting set."""

    contract: Trade  # the first of those trades
    quantity: float
    netting_set: int
    lifetime: int  # the number of simulated dates at which it is alive


@dataclass(frozen=True)
class Netted:
    """A book's trades, and the positions that they net into."""

    trades: Sequence[Trade]
    positions: list[Position]
    of_trade: np.ndarray  # each trade's index in `positions`
    quantities: Column  # each trade's
    names: list[str]  # of the netting sets

    @classmethod
    def of(cls, trades: Sequence[Trade], sets: Iterable[str], lifetimes: Iterable[int]) -> "Netted":
        """Net the trades that have the same contract, netting set and lifetime."""
        keys = list(zip((trade.contract for trade in trades), sets, lifetimes, strict=False))
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        of_trade = np.array([places[key] for key in keys])
        quantities = np.array([trade.quantity for trade in trades])
        first, net = np.unique(of_trade, return_index=True)[1], np.bincount(of_trade, quantities).tolist()
        numbers = {name: number for number, name in enumerate(sorted({name for _, name, _ in places}))}
        positions = [
            Position(trades[first[place]], net[place], numbers[name], lifetime)
            for (_, name, lifetime), place in places.items()
        ]
        return cls(trades, positions, of_trade, quantities, list(numbers))


@dataclass(frozen=True, repr=False)
class BookResult:
    """What the results of `risk` and `exposure` share."""

    path: Path
    subject: str
    confidence: float
    tolerance: float
    trades: Sequence[Trade]
    reading: Reading
    by_trade: dict[str, np.ndarray]  # the columns of `trades.csv`
    prices: dict[str, int]  # how many were needed for each purpose, from calls or from the cache
    pricer_calls: int
    full_calls: int
    cached: int
    seconds: float

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    def _json(self, own: str) -> dict[str, Any]:
        names = f"{own} passed checked confidence tolerance pricer_calls full_calls cached prices seconds"
        others = {"trades": len(self.trades), "read": asdict(self.reading), "path": str(self.path)}
        return {name: getattr(self, name) for name in names.split()} | others
