"""Trades, their inputs under a scenario, and the positions that they net to, each priced once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from asymcli.book import measures
from asymcli.book.revaluation import Goal, Refit, Revaluation, Revalue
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

    def between(self, before: Column, after: Column) -> Column:
        """The moves that take one level to another."""
        if self.kind in ("relative", "log"):
            return after / before - 1.0 if self.kind == "relative" else np.log(after / before)
        return after - before if self.kind == "absolute" else after

    def evened(self, moves: Column) -> Column:
        """The moves on the scale on which prices are smoothest: that of logarithms, for a relative one."""
        return np.log1p(moves) if self.kind == "relative" and moves.min() > -1.0 else moves


@dataclass(frozen=True)
class Scenarios:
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
    source: str
    row: int  # in the file
    id: str
    quantity: float  # with its side and multiplier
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
            moved = shock.applied(self.inputs[name], scenarios.moves[shock][indices])
            points[name] = np.where(indices == TODAY, self.inputs[name], moved)
        return points

    def describe(self, scenarios: Scenarios, index: int) -> str:
        own = f"{self.source}, row {self.row}"
        return own if index == TODAY else f"{own}, under {scenarios.describe(index)}"


@dataclass(frozen=True)
class Reading:
    """What was made of the trades' table, for the user to confirm."""

    columns: dict[str, str]  # the header that each name was read from
    defaults: dict[str, Any]  # the parameters that nothing gave, and their values
    labels: list[str]  # headers that change no figure

    def lines(self) -> dict[str, str]:
        """In words, by heading."""
        read = (name if header == name else f"{name} from {header}" for name, header in self.columns.items())
        parts = {
            "Columns read": ", ".join(read),
            "Defaults taken": ", ".join(f"{name} = {value}" for name, value in self.defaults.items()),
            "Not read": ", ".join(self.labels),
        }
        return {heading: text for heading, text in parts.items() if text}


@dataclass(frozen=True)
class Positions:
    contracts: list[Trade]  # the first trade in each; those that are `held` come first
    held: int  # how many contracts have a trade whose quantity is not zero
    of_trade: np.ndarray  # each trade's contract
    quantities: Column  # each trade's

    @classmethod
    def of(cls, trades: Sequence[Trade]) -> "Positions":
        first: dict[object, Trade] = {}
        for trade in sorted(trades, key=lambda trade: not trade.quantity):
            first.setdefault(trade.contract, trade)
        places = {contract: place for place, contract in enumerate(first)}
        return cls(
            list(first.values()),
            sum(bool(trade.quantity) for trade in first.values()),
            np.array([places[trade.contract] for trade in trades]),
            np.array([trade.quantity for trade in trades]),
        )

    def revaluation(self, scenarios: Scenarios, revalue: Revalue, goal: Goal, refit: Refit) -> Revaluation:
        shocks = [tuple(dict.fromkeys(trade.shocks.values())) for trade in self.contracts[: self.held]]
        moves = {shock: shock.evened(scenarios.moves[shock]) for shock in set().union(*shocks)}
        net = np.bincount(self.of_trade, self.quantities)[: self.held].astype(float)
        return Revaluation(moves, len(scenarios), shocks, net, revalue, goal, refit)

    def by_trade(
        self, done: Revaluation, confidence: float, today: Column, calls: Sequence[int]
    ) -> dict[str, np.ndarray]:
        """Each trade's figures, from each contract's. A contract's calls go to its first trade."""
        tail, weights = measures.tail(done.pnl, confidence), measures.tail_weights(len(done.pnl), confidence)
        losses, errors = np.zeros((2, len(self.contracts)))
        losses[: self.held] = [-proxy.pnl[proxy.moves.case[tail]] @ weights for proxy in done.proxies]
        errors[list(done.check.trade_errors)] = list(done.check.trade_errors.values())
        shortfall = self.quantities * losses[self.of_trade] + 0.0
        spent = np.zeros(len(self.quantities), np.int64)
        spent[np.unique(self.of_trade, return_index=True)[1]] = calls
        total = -done.pnl[tail] @ weights
        return {
            "quantity": self.quantities,
            "value": self.quantities * today[self.of_trade] + 0.0,
            "shortfall": shortfall,
            "share": shortfall / total if total else np.zeros(len(shortfall)),
            "calls": spent,
            "error": np.abs(self.quantities) * errors[self.of_trade],
        }
