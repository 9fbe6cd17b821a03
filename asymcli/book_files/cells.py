"""A column of a book's table as values. Unlike points to price, it may hold text and have gaps."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from asymcli.calibration.quotes.dates import day_of, order_shown, without_time
from asymcli.tables.cells import Batch, as_text, shown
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
    return [cell.strip() for batch in batches for cell in as_text(batch.columns[index]).to_pylist()]


def refuse_summary(table: Table, batch: Batch) -> None:
    """A spreadsheet's last line would pass for one more trade."""
    if SUMMARY.fullmatch(name := texts([batch], 0)[-1]):
        raise table.error(batch.rows[-1], 0, f"{shown(name)} looks like a summary. Delete or rename that row")


def days(table: Table, column: str | int, cells: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """Dates, as `date.toordinal` counts them."""
    order, counted = order_shown(cells), []
    for cell, row in zip(cells, rows, strict=True):
        try:
            counted.append(day_of(without_time(cell), order))
        except ValueError as error:
            problem = re.sub(r"Add dates=.*", "Write it as 2025-12-19", str(error))
            raise table.error(row, column, f"{shown(cell)} {problem}") from None
    return np.array(counted, int)


def values(table: Table, batches: Sequence[Batch], name: str, kind: str | None) -> list[Any]:
    """None for an empty cell. With no `kind` the cells decide, and one slip does not turn numbers to text."""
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
