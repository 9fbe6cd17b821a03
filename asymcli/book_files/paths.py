"""The table of paths: a row for each date and path, in any order. One column is in memory at a time."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from asymcli.book.exposure.paths import AGEING, NUMERAIRE, TIME, Paths
from asymcli.book.trades import Trade
from asymcli.book_files.cells import columns_of, days, first_readers
from asymcli.config.book import ExposureBook
from asymcli.core import capacity
from asymcli.core.errors import InputError
from asymcli.tables.cells import Batch
from asymcli.tables.names import name_key
from asymcli.tables.read import Table, open_table

_LONGEST = 150  # years; no contract runs longer
_DATES, _PATHS = ("date", "#date"), ("path", "scenario", "sample")  # ORE writes `#Date` and `Scenario`


class _Labels:
    """A column that repeats a few values, as their numbers in the order in which they came."""

    def __init__(self, table: Table, column: int) -> None:
        self._table, self._column = table, column
        self.numbers: dict[str, int] = {}
        self._parts: list[np.ndarray] = []

    def add(self, batch: Batch) -> None:
        distinct, places = self._table.labels(batch, self._column)
        numbers = [self.numbers.setdefault(label, len(self.numbers)) for label in distinct]
        self._parts.append(np.array(numbers, np.int32)[places])

    @property
    def codes(self) -> np.ndarray:
        return np.concatenate(self._parts)


def read_paths(book: ExposureBook, trades: Sequence[Trade], scratch: Path) -> Paths:
    """Copy the columns that the trades read into the folder `scratch`, which must outlive the result."""
    readers = {s: who for s, who in first_readers(trades, "factor").items() if s not in (TIME, AGEING)}
    wanted = {"time", "numeraire", *_DATES, *_PATHS, *(name_key(shock.column) for shock in readers)}
    with open_table(book.paths, wanted) as table:
        places, timed = columns_of(table, readers), table.find("time")
        if (numeraire := table.find("numeraire")) is not None:
            places[NUMERAIRE] = numeraire
        dated, named = table.find_any(_DATES), table.find_any(_PATHS)
        if named is None or (timed is None and dated is None):
            raise InputError(
                f"{table.source} needs a column 'path', and one of 'time' or 'date'; {table.listing()}"
            )
        names, dates = _Labels(table, named), None if dated is None else _Labels(table, dated)
        rows: list[np.ndarray] = []
        for batch in table:
            rows.append(batch.rows)
            if batch.rows[-1] - rows[0][0] >= capacity.PATH_ROWS:
                raise InputError(f"{table.source}: more than {capacity.PATH_ROWS:,} rows, which is the limit")
            for labels in filter(None, (names, dates)):
                labels.add(batch)
            for place in {*places.values(), *([] if timed is None else [timed])}:
                with (scratch / str(place)).open("ab") as file:
                    file.write(table.numbers(batch, place).tobytes())
    if not rows:
        raise InputError(f"{table.source}: there are no rows below the header")
    numbers = np.concatenate(rows)
    stamps = np.empty(0) if timed is None else np.fromfile(scratch / str(timed))
    if dates:
        codes = dates.codes
        of_label = days(table, dated, list(dates.numbers), numbers[np.unique(codes, return_index=True)[1]])
        stamps = of_label[codes] if timed is None else stamps
    keys, first, of_date = np.unique(stamps, return_index=True, return_inverse=True)
    calendar = [date.fromordinal(day) for day in of_label[codes[first]].tolist()] if dates else []
    labels_of_dates = list(map(str, calendar)) if timed is None else [f"time {key:.10g}" for key in keys]
    order, of_path = _complete(table.source, names, of_date, labels_of_dates, numbers)

    files, is_today = {}, True
    for index, (shock, place) in enumerate(places.items()):
        grid, column = np.empty((len(keys), len(order))), np.fromfile(scratch / str(place))
        if shock == NUMERAIRE and column.min() <= 0:
            raise table.error(numbers[column.argmin()], place, "a numeraire must be above 0")
        grid[0] = column[first[0]]  # today may have one row for all paths
        grid[of_date[of_path >= 0], of_path[of_path >= 0]] = column[of_path >= 0]
        is_today &= not np.ptp(grid[0])
        files[shock] = scratch / f"{index}.npy"
        np.save(files[shock], _taken(grid * (shock.scale or 1.0), shock.kind))

    asof = book.asof
    if timed is None:
        if not (asof or is_today):
            raise InputError(
                f"{table.source}: the paths differ on their first date, {calendar[0]}, so that is not today. "
                "Give today's date as `asof`"
            )
        asof = asof or calendar[0]
        keys = (keys - asof.toordinal()) / 365.0
    if keys[0] < 0:
        raise InputError(f"{table.source}, row {numbers[first[0]]}: {labels_of_dates[0]} is before today")
    asof = asof or (calendar[0] - timedelta(round(365 * keys[0])) if calendar else date.today())
    if keys[-1] > _LONGEST:
        raise InputError(f"{table.source}: `time` reaches {keys[-1]:g}. It is in years, as days / 365")
    calendar = calendar or [asof + timedelta(round(365 * time)) for time in keys]
    return Paths(table.source, keys.astype(float), calendar, asof, order, files)


def _complete(
    source: str, names: _Labels, of_date: np.ndarray, dates: Sequence[str], rows: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The paths' names in order, and each row's place among them. Every path must have every date once."""
    codes = names.codes
    is_shared = len(dates) > 1 and np.count_nonzero(of_date == 0) == 1  # today's row, given once
    is_own = of_date >= is_shared
    used = set(np.unique(codes[is_own]).tolist())
    order = sorted((name for name, code in names.numbers.items() if code in used), key=lambda n: (len(n), n))
    places = np.full(len(names.numbers), -1)
    places[[names.numbers[name] for name in order]] = np.arange(len(order))
    of_path = np.where(is_own, places[codes], -1)
    cells = (of_date[is_own] - is_shared) * len(order) + of_path[is_own]
    ordered = np.sort(cells)
    if len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        (day, path), (one, other, *_) = divmod(twice[0], len(order)), rows[is_own][cells == twice[0]]
        raise InputError(
            f"{source}: rows {one} and {other} are both path {order[path]} at {dates[day + is_shared]}"
        )
    if missing := (len(dates) - is_shared) * len(order) - len(cells):
        day, path = divmod(int(np.count_nonzero(ordered == np.arange(len(ordered)))), len(order))
        more = f", and {missing - 1:,} more are missing" * bool(missing > 1)
        raise InputError(
            f"{source}: there is no row for path {order[path]} at {dates[day + is_shared]}{more}"
        )
    return order, of_path


def _taken(grid: np.ndarray, take: str) -> np.ndarray:
    if take == "mean":
        return np.cumsum(grid, axis=0) / np.arange(1, len(grid) + 1)[:, None]
    return {"max": np.maximum, "min": np.minimum}[take].accumulate(grid) if take != "value" else grid
