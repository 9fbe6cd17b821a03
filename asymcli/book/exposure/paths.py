"""Simulated markets, kept on disk, and a trade's inputs on them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asymcli.book.trades import Shock, Trade
from asymcli.core.box import Column, Points

TIME, NUMERAIRE = Shock("#time", "value"), Shock("#numeraire", "value")
AGEING = Shock(TIME.column, "absolute", -1.0)
_ROUNDING = 1e-12  # years: what is left of a maturity that ends on a date of the paths
_OPEN_COLUMNS = 64  # what has been read of these stays in memory


class Cells(NamedTuple):
    """Some of one trade's dates and paths, in pairs."""

    dates: np.ndarray
    paths: np.ndarray
    changed: Points | None = None  # inputs that are set by hand, and not by the paths

    @classmethod
    def on(cls, date: int, paths: np.ndarray) -> "Cells":
        return cls(np.full(len(paths), date), paths)


Price = Callable[[Mapping[int, Cells]], Iterable[tuple[int, Column]]]
"""Takes the cells to price for each position, and gives the value of one unit in them."""


@dataclass
class Paths:
    """The simulated market: a [date, path] array for each risk factor, mapped from disk when needed."""

    source: str
    times: Column  # in years, rising
    days: list[date]  # of the dates, for a cube
    asof: date
    names: list[str]  # of the paths
    files: Mapping[Shock, Path]  # each a NumPy array with a row for each date and a column for each path
    factor: Callable[[Shock], np.ndarray] = field(init=False)

    def __post_init__(self) -> None:
        self.factor = lru_cache(_OPEN_COLUMNS)(self._open)

    def __len__(self) -> int:
        return len(self.names)

    def _open(self, shock: Shock) -> np.ndarray:
        shape = len(self.times), len(self)
        if shock == TIME:
            return np.broadcast_to(self.times[:, None], shape)
        if shock == NUMERAIRE and shock not in self.files:
            return np.broadcast_to(1.0, shape)
        return np.asarray(np.load(self.files[shock], mmap_mode="r"))

    def lifetime(self, maturity: float) -> int:
        """The number of dates at which a trade is still alive."""
        return int(np.count_nonzero(maturity - self.times > _ROUNDING))

    def points(self, trade: Trade, cells: Cells) -> dict[str, Column]:
        """Return the trade's inputs in these cells: its own terms, its time left, and the factors."""
        points = {name: np.broadcast_to(value, len(cells.dates)) for name, value in trade.inputs.items()}
        for name, shock in factors(trade).items():
            points[name] = self.factor(shock)[cells.dates, cells.paths]
        if "maturity" in trade.inputs:
            points["maturity"] = trade.inputs["maturity"] - self.times[cells.dates]
        return points | dict(cells.changed or {})

    def describe(self, trade: Trade, cells: Cells, row: int) -> str:
        """Name the trade, date and path of one of the cells, for a message."""
        time, path = self.times[cells.dates[row]], self.names[cells.paths[row]]
        return f"{trade.origin}, on {self.source}, time {time:.6g}, path {path}"


def factors(trade: Trade) -> dict[str, Shock]:
    """Return the trade's inputs that are read from the paths, each with its column."""
    return {name: shock for name, shock in trade.shocks.items() if shock != AGEING}
