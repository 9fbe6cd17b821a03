"""Blocks of cells as a file holds them, before any is read as a number, and the header among them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from asymcli.core.errors import InputError
from asymcli.system.progress import log
from asymcli.tables.names import name_key

BATCH_CELLS = 500_000
UNCALCULATED = "#UNCALCULATED"
"""What a workbook's cell holds when its formula has no value."""

ROWS_SEARCHED = 100

_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*%?\s*")
_LABEL = re.compile(r"\s*[^\W\d].*")


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows of a table, as an Arrow array for each column."""

    columns: list[pa.Array]
    rows: np.ndarray  # as a spreadsheet numbers them; a Parquet file's first row is 1

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, kept: np.ndarray) -> "Batch":
        return Batch([cells.filter(kept) for cells in self.columns], self.rows[kept])

    @classmethod
    def of_text(cls, records: Sequence[Sequence[str]], rows: Sequence[int]) -> "Batch":
        return cls([pa.array(column, pa.string()) for column in zip(*records, strict=True)], np.array(rows))


@dataclass(frozen=True)
class Contents:
    """What a reader found in a file: its header, and the rows below as a stream of batches."""

    header: list[str]
    batches: Iterator[Batch]
    separator: str | None = None  # a text file's
    title: Sequence[Sequence[str]] = ()  # the rows above the header


def is_blank(record: Sequence[str]) -> bool:
    """Whether a row has nothing but white space."""
    return not "".join(record).strip()


def as_text(cells: pa.Array) -> pa.Array:
    """Any column as strings, with numbers at full precision and nulls empty."""
    if pa.types.is_duration(cells.type):  # Arrow would give the bare count
        cells = pc.binary_join_element_wise(cells.cast(pa.string()), cells.type.unit, " ")
    try:
        text = cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # bytes, lists and structs
        text = pa.array([None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())
    return pc.fill_null(text, "") if text.null_count else text


def as_floats(cells: pa.Array) -> np.ndarray:
    """Numbers as float64. A narrower float is the shortest decimal that it stands for, so 0.3 stays 0.3."""
    if pa.types.is_float16(cells.type):  # Arrow prints these with a float32's digits
        distinct, places = np.unique(cells.to_numpy(zero_copy_only=False), return_inverse=True)
        return distinct.astype(str).astype(float)[places]
    if pa.types.is_float32(cells.type):
        cells = cells.cast(pa.string())
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def why_unread(cell: str, wanted: str) -> str:
    """What is wrong with a cell that is not what was `wanted`, and what to do where that is known."""
    if not cell:
        return "the cell is empty"
    if cell == UNCALCULATED:
        return (
            "its formula was never calculated. Open the workbook in a spreadsheet, "
            "recalculate it (Ctrl+Alt+F9 in Excel, Ctrl+Shift+F9 in LibreOffice) and save it"
        )
    return f"{shown(cell)} is not {wanted}"


def joined_bytes(text: pa.Array) -> bytes:
    """All the strings end to end. Searching these is many times quicker than searching each cell."""
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int32)
    return data[ends[text.offset] : ends[text.offset + len(text)]].to_pybytes()


def shown(text: str) -> str:
    """A cell or name for a message: quoted, short, and with control characters spelled out."""
    return repr(text if len(text) <= 40 else text[:39] + "…")


class Candidate(NamedTuple):
    """A row that may be the header."""

    matches: int  # how many of the expected names it holds
    width: int
    position: int


def likeliest_header(records: Sequence[Sequence[str]], names: Collection[str]) -> Candidate:
    """The first row that holds the most names; where none holds any, the first of the widest."""
    keys = {name_key(name) for name in names}

    def matches(record: Sequence[str]) -> int:
        cells = list(filter(None, record))
        if len(cells) == 2 and _NUMBER.fullmatch(cells[1]) and name_key(cells[1]) not in keys:
            return 0  # a line of a title, such as `Spot,100`
        return sum(name_key(cell) in keys for cell in cells)

    candidates = [
        # The first cell of a header may be empty: above an index, or in the corner of a grid.
        Candidate(matches(record), 1 + sum(map(bool, record[1:])), position)
        for position, record in enumerate(records)
        if not is_blank(record)
    ]
    return max(candidates, key=lambda c: (c.matches, c.width), default=Candidate(0, 0, 0))


def check_above(
    source: str, records: Sequence[Sequence[str]], header: Candidate, names: Collection[str], captions: bool
) -> None:
    """Only a title may be passed over: never a row of data. With `captions`, a title may hold numbers."""
    if not header.width:
        raise InputError(f"{source}: the table is empty: no header in its first {ROWS_SEARCHED} rows")
    keys = {name_key(name) for name in names}
    needed = [index for index, name in enumerate(records[header.position]) if name_key(name) in keys]
    above, below = records[: header.position], records[header.position + 1 :]
    numeric = [i for i in needed if any(_NUMBER.fullmatch("".join(record[i : i + 1])) for record in below)]
    for row, record in enumerate(above, 1):
        numbers = sum(bool(_NUMBER.fullmatch(record[index])) for index in needed if index < len(record))
        as_wide = 2 * sum(map(bool, record)) > header.width or numbers == len(needed)
        # A title has labels, or nothing, in places where the rows of data have numbers.
        is_title = captions and any(_LABEL.fullmatch("".join(record[i : i + 1]) or "x") for i in numeric)
        if as_wide and (2 * numbers > len(needed) or numbers > 1) and not is_title:
            raise InputError(
                f"{source}, row {row}: there are numbers above the header in row {header.position + 1}. "
                "Keep one table in the file, with its header on top"
            )
    if header.matches and not all(map(is_blank, above)):
        log.info("%s: the header is row %d, and what is above it a title", source, header.position + 1)
