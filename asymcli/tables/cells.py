"""Blocks of cells as a file holds them, before any is read as a number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BATCH_CELLS = 500_000
UNCALCULATED = "#UNCALCULATED"
"""What a workbook's cell holds when its formula has no value."""


@dataclass(frozen=True)
class Batch:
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
    header: list[str]
    batches: Iterator[Batch]
    separator: str | None = None  # a text file's
    title: Sequence[Sequence[str]] = ()  # the rows above the header


def is_blank(record: Sequence[str]) -> bool:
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
