"""A column of a book's table as values. Unlike points to price, it may hold text and have gaps."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from asymcli.book.trades import Shock, Trade
from asymcli.calibration.quotes.dates import day_of, order_shown, without_time
from asymcli.core.errors import InputError
from asymcli.tables.cells import Batch, as_text, shown
from asymcli.tables.names import name_key
from asymcli.tables.read import Table

_FLAGS = {"true": True, "false": False}
_DECLARED_FLAGS = _FLAGS | {"1": True, "0": False, "yes": True, "no": False}
SUMMARY = re.compile(
    r"((grand|sub)\W?)?(totals?|sum|average|avg|mean|median|count|variance|(min|max)(imum)?|"
    r"st(d|andard)?\W*dev(iation)?|std|sd|skew(ness)?|kurt(osis)?)[:.]?",
    re.IGNORECASE,
)
_LIKE_A_NUMBER = re.compile(r"[-+−(]?[\d\s.,'’]+([eE][-+]?\d+)?[\s%)]*")


def texts(batches: Sequence[Batch], index: int) -> list[str]:
    """Return a column's cells as trimmed text."""
    return [cell.strip() for batch in batches for cell in as_text(batch.columns[index]).to_pylist()]


def first_readers(trades: Sequence[Trade], role: str) -> dict[Shock, str]:
    """Map each shock to words that name the first trade and input to use it, for an error."""
    readers: dict[Shock, str] = {}
    for trade in trades:
        for name, shock in trade.shocks.items():
            readers.setdefault(shock, f"{trade.origin}: for the {role} {name}")
    return readers


def columns_of(table: Table, readers: Mapping[Shock, str]) -> dict[Shock, int]:
    """Find each shock's column, in any letter case, since two trades may spell one underlying differently."""
    places = {}
    for shock, reader in readers.items():
        if (place := table.find(name_key(shock.column))) is None:
            raise InputError(f"{reader}, {table.missing([shock.column])[0]}")
        places[shock] = place
    return places


def days(table: Table, column: str | int, cells: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """Read dates as `date.toordinal` counts them. The order of day and month is never guessed."""
    order, counted = order_shown(cells), []
    for cell, row in zip(cells, rows, strict=True):
        try:
            counted.append(day_of(without_time(cell), order))
        except ValueError as error:
            problem = re.sub(r"Add dates=.*", "Write it as 2025-12-19", str(error))
            raise table.error(row, column, f"{shown(cell)} {problem}") from None
    return np.array(counted, int)


def values(table: Table, batches: Sequence[Batch], name: str, kind: str | None) -> list[Any]:
    """Read a column as values of a `kind`, with None for empty cells. With no kind, most cells decide."""
    index = table.find(name)
    assert index is not None
    filled = [cell.lower() for cell in texts(batches, index) if cell]
    if kind is None:
        is_numeric = 2 * sum(bool(_LIKE_A_NUMBER.fullmatch(cell)) for cell in filled) >= len(filled)
        kind = "float" if is_numeric else "bool" if set(filled) <= _FLAGS.keys() else "str"
    column: list[Any] = []
    for batch in batches:
        has = np.array(texts([batch], index)) != ""
        read = iter(_read(table, batch.only(has), name, kind) if has.any() else ())
        column += [next(read) if is_filled else None for is_filled in has]
    return column


def _read(table: Table, batch: Batch, name: str, kind: str) -> list[Any]:
    if kind in ("float", "int"):
        return list(table.numbers(batch, name).tolist())
    distinct, positions = table.labels(batch, name)
    words = [distinct[position] for position in positions]
    if kind == "str":
        return words
    for row, word in zip(batch.rows, words, strict=True):
        if word.lower() not in _DECLARED_FLAGS:
            raise table.error(row, name, f"{shown(word)} is not true or false")
    return [_DECLARED_FLAGS[word.lower()] for word in words]
