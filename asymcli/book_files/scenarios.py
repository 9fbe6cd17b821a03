"""A book's scenarios: a table of moves, or the moves that a history of levels has made."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asymcli.book.measures import tail_share
from asymcli.book.trades import Scenarios, Shock, Trade
from asymcli.book_files.cells import SUMMARY, columns_of, days, first_readers, texts
from asymcli.book_files.priceable import refuse_moves_as_levels
from asymcli.config.book import Book
from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.labels.history.read import numbers_with_gaps
from asymcli.tables.cells import shown
from asymcli.tables.names import name_key
from asymcli.tables.read import Table, open_table

_FOOTER_ROWS = 12  # pandas describes a table in eight
_STATISTICS: dict[str, Callable[[Column], Any]] = {
    "mean": np.mean,
    "standard deviation": partial(np.std, ddof=1),
    "population's standard deviation": np.std,
    "sum": np.sum,
    "count": len,
    "minimum": np.min,
    "maximum": np.max,
}
_DATES = ("date", "observation_date", "day", "datetime", "timestamp", "time")
_CLOSES = ("adj_close", "adjusted_close", "close", "close/last", "last", "px_last", "price", "value")
_LONGEST_CLOSURE = 12  # days without a level, beyond the usual spacing: Shanghai closes for up to 11


def read_scenarios(book: Book, trades: Sequence[Trade]) -> Scenarios:
    """Read the moves that the trades' shocks need, from the book's `scenarios` or its `history`."""
    readers = first_readers(trades, "shock to")
    most = capacity.BOOK_CELLS // max(len(trades), len(readers))
    scenarios = _moves(book.scenarios, readers, most) if book.scenarios else _history(book, readers, most)
    if len(scenarios) < (fewest := math.ceil(1 / tail_share(book.confidence))):
        raise InputError(
            f"{scenarios.source}: {len(scenarios):,} scenarios are too few for a confidence of "
            f"{book.confidence}, which needs {fewest:,}"
        )
    return scenarios


def _moves(path: Path, readers: Mapping[Shock, str], most: int) -> Scenarios:
    with open_table(path, {name_key(shock.column) for shock in readers}) as table:
        places = list(columns_of(table, readers).values())
        is_named = 0 not in places
        names: list[str] = []
        rows, parts = [np.empty(0, int)], [[np.empty(0)] * len(places)]
        for batch in table:
            numbered = (str(len(names) + place + 1) for place in range(len(batch)))
            names += texts([batch], 0) if is_named else list(numbered)
            if len(names) > most:
                raise InputError(
                    f"{table.source}: more than {most:,} rows, which times the trades or the columns pass "
                    f"the limit of {capacity.BOOK_CELLS:,}"
                )
            rows.append(batch.rows)
            parts.append([table.numbers(batch, place) for place in places])
    columns, every = list(map(np.concatenate, zip(*parts, strict=True))), np.concatenate(rows)
    if footer := _footer(names, columns):
        raise InputError(
            f"{table.source}, row {every[footer[0]]}, column {shown(table.header[places[0]].strip())}: this "
            f"looks like a summary ({footer[1]}), and not a scenario. Delete it, and any below it"
        )
    moves = {shock: column * (shock.scale or 1.0) for shock, column in zip(readers, columns, strict=True)}
    return Scenarios(table.source, names, every, moves)


def _footer(names: Sequence[str], columns: Sequence[Column]) -> tuple[int, str] | None:
    """The first of the last rows that is named as a statistic, or equals one in every column."""
    columns = [column for column in columns if np.ptp(column[: len(column) // 2 + 1])] if names else []
    for start in range(max(len(names) - _FOOTER_ROWS, 3), len(names)):
        if SUMMARY.fullmatch(names[start]) and not all(map(SUMMARY.fullmatch, names[:3])):
            return start, shown(names[start])
        if not columns:
            continue
        # A name unlike the others' lets the statistic be a rounded one.
        shapes = {re.sub(r"\d+", "0", name) for name in names[:start][-100:]}
        is_odd = len(shapes) <= 3 and re.sub(r"\d+", "0", names[start]) not in shapes
        statistics = [(c, {name: of(c[:start]) for name, of in _STATISTICS.items()}) for c in columns]
        matches = [
            [name for name in _STATISTICS if all(_agrees(c[row], s[name], is_odd) for c, s in statistics)]
            for row in range(start, min(start + 3, len(names)))
        ]
        moments = {name for found in matches for name in found} - {"minimum", "maximum"}
        # One match may be chance, and a grid ends at its maximum.
        is_exact = any(len(f"{c[start]:.12g}".lstrip("-0.")) >= 5 for c in columns) or len(columns) > 1
        is_sure = (
            is_odd or (moments and sum(map(bool, matches)) > 1) or (is_exact and moments & set(matches[0]))
        )
        if matches[0] and is_sure and any(column[start] for column in columns):
            return start, f"the {matches[0][0]} of the rows above"
    return None


def _agrees(cell: float, statistic: float, loosely: bool) -> bool:
    """To the cell's last digit."""
    decimals = len(f"{cell:.15f}".rstrip("0").partition(".")[2])
    margin = 0.51 * 10.0**-decimals + 1e-9 * abs(cell)
    return bool(abs(cell - statistic) <= (margin if loosely or not cell else min(margin, 0.01 * abs(cell))))


class _Series(NamedTuple):
    source: str
    header: str
    days: np.ndarray  # rising; only those that have a level
    levels: Column
    rows: np.ndarray


def _history(book: Book, readers: Mapping[Shock, str], most: int) -> Scenarios:
    """Moves over `horizon` of the dates that every series has. A holiday's move joins the next day's."""
    wanted = {shock.column for shock in readers}
    found: dict[str, list[_Series]] = {column: [] for column in wanted}
    listings = []
    for name, path in book.histories():
        with open_table(path, {*_DATES, *_CLOSES, *map(name_key, wanted)}) as table:
            for column, series in _series(table, name, wanted, most + book.horizon).items():
                found[column].append(series)
            listings.append(f"{table.source}: {table.listing()}")
    for shock, reader in readers.items():
        if not found[shock.column]:
            raise InputError(f"{reader}, no history has a column '{shock.column}'. {'; '.join(listings)}")
        if len(found[shock.column]) > 1:
            raise InputError(
                f"{reader}, {' and '.join(each.source for each in found[shock.column])} each have a column "
                f"'{shock.column}'. Put the file's name first, as in {book.histories()[0][0]}.{shock.column}"
            )
    common = reduce(np.intersect1d, (series.days for (series,) in found.values()))
    source = ", ".join(dict.fromkeys(series.source for (series,) in found.values()))
    if len(common) <= book.horizon:
        raise InputError(
            f"{source}: {len(common):,} dates have every level; a move needs {book.horizon + 1:,}"
        )
    spacings = np.diff(common)
    usual = np.median(spacings)
    breaks = np.cumsum([0, *(spacings > max(usual + _LONGEST_CLOSURE, 1.5 * usual))])
    ends = book.horizon + np.flatnonzero(breaks[book.horizon :] == breaks[: -book.horizon])
    singles = 1 + np.flatnonzero(np.diff(breaks) == 0)
    moves, steps = {}, {}
    for shock in readers:
        (series,) = found[shock.column]
        refuse_moves_as_levels(series.source, series.header, series.rows, series.levels, shock)
        levels = series.levels[np.searchsorted(series.days, common)] * (shock.scale or 1.0)
        moves[shock] = shock.between(levels[ends - book.horizon], levels[ends])
        steps[shock] = shock.between(levels[singles - 1], levels[singles])
    names = [date.fromordinal(day).isoformat() for day in common.tolist()]
    every = reduce(np.union1d, (series.days for (series,) in found.values()))
    span = f"{book.horizon} row{'s' * (book.horizon > 1)}"
    origin = f"{len(ends):,} moves over {span}, {names[0]} to {names[-1]}"
    if lacking := len(every) - len(common):
        origin += f"; dates left out as some series has no level: {lacking:,}"
    if spanning := len(common) - book.horizon - len(ends):
        origin += f"; moves left out as they span a gap in the history: {spanning:,}"
    by_row = Scenarios(source, [names[end] for end in singles], singles, steps, origin)
    return Scenarios(source, [names[end] for end in ends], ends, moves, origin, by_row)


def _series(table: Table, name: str, wanted: set[str], most: int) -> dict[str, _Series]:
    """The `wanted` columns that this file has: by header, as `name.header`, or as `name` for its close."""
    dated = table.find_any(_DATES, 0)
    closes = [place for key in _CLOSES if (place := table.find(key)) is not None and place != dated]
    closes += [1 - dated] * (len(table.header) == 2)
    places = {}
    for column in wanted:
        key, prefix = name_key(column), name_key(name) + "."
        place = table.find(key.removeprefix(prefix))
        place = next(iter(closes), None) if place is None and key + "." == prefix else place
        if place is not None:
            places[column] = place
    batches = table.whole("dates", most) if places else []
    if batches:  # a download may have more rows of headings, such as the ticker
        is_dated = [bool(re.search(r"\d", cell)) for cell in texts(batches[:1], dated)]
        batches[0] = batches[0].only(np.cumsum(is_dated) > 0)
    rows = np.concatenate([np.empty(0, int), *(batch.rows for batch in batches)])
    series, day = {}, days(table, dated, texts(batches, dated), rows)
    for column, place in places.items():
        levels = np.concatenate([numbers_with_gaps(table, batch, place) for batch in batches])
        order = np.flatnonzero(np.isfinite(levels))
        order = order[np.argsort(day[order], kind="stable")]
        is_again = np.diff(day[order], prepend=0) == 0
        if (differs := is_again & (levels[order] != np.roll(levels[order], 1))).any():
            first, second = rows[order[differs.argmax() - 1 :][:2]]
            raise table.error(second, place, f"row {first} has the same date, and another level. Keep one")
        kept = order[~is_again]
        series[column] = _Series(
            table.source, table.header[place].strip(), day[kept], levels[kept], rows[kept]
        )
    return series
