"""Writing a table a batch at a time, as CSV or Parquet."""

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from asymcli.core.errors import AsymcliError, InputError
from asymcli.system.files import atomic
from asymcli.tables.cells import as_text, joined_bytes

# A spreadsheet runs a cell that starts with one of these, unless it is a number.
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_NUMBER = r"^\s*[-+][\d.,' \x{a0}\x{202f}]*([eE][-+]?\d+)?%?\s*$"
_NEEDS_QUOTES = ',"\n\r;\t'  # the last two separate cells in some locales
_WRONG_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def is_parquet(output: str | Path | None) -> bool:
    """Whether an output's name asks for Parquet."""
    return output is not None and Path(output).suffix.lower() in (".parquet", ".pq")


def numbers_column(values: np.ndarray) -> pa.Array:
    """Return a column in which NaN is written as an empty cell, or a null."""
    return pa.array(values, mask=np.isnan(values))


def write_table(output: str | Path | None, batches: Iterable[pa.RecordBatch]) -> None:
    """Write at least one batch to standard output, or to a file that appears only when it is whole."""
    if output is None or str(output) == "-":
        binary = getattr(sys.stdout, "buffer", None)  # a notebook's has none
        sys.stdout.flush()
        _write_csv(binary.write if binary else lambda content: sys.stdout.write(content.decode()), batches)
        sys.stdout.flush()
        return
    path = Path(output)
    if path.suffix.lower() in (".xlsx", ".xls", ".json", ".gz", ".zip"):
        raise InputError(f"{path}: tables are written as CSV or, with the suffix .parquet, as Parquet")
    try:
        if path.exists() and not path.is_file():  # a pipe or device, which must not be replaced
            _write_file(path, is_parquet(path), batches)
            return
        with atomic(path.resolve()) as scratch:
            scratch.touch(path.stat().st_mode & 0o777 | 0o600 if path.exists() else 0o666)
            _write_file(scratch, is_parquet(path), batches)
    except BrokenPipeError:
        raise
    except OSError as error:
        kind = InputError if isinstance(error, _WRONG_PATH) else AsymcliError
        raise kind(f"{path}: cannot be written: {error.strerror or error}") from error


def _write_file(path: Path, parquet: bool, batches: Iterable[pa.RecordBatch]) -> None:
    with path.open("wb") as file:
        if not parquet:
            _write_csv(file.write, batches)
            return
        import pyarrow.parquet as pq

        first = next(rest := iter(batches))
        with pq.ParquetWriter(file, first.schema, use_dictionary=False) as writer:
            for batch in chain([first], rest):
                writer.write_batch(batch)


def _write_csv(write: Callable[[bytes], Any], batches: Iterable[pa.RecordBatch]) -> None:
    # Arrow's own writer quotes either every string, numbers as typed included, or none.
    for number, batch in enumerate(batches):
        if not number:
            write(_lines([pa.array([name]) for name in batch.schema.names]))
        if len(batch):
            write(_lines(batch.columns))


def _lines(columns: Sequence[pa.Array]) -> bytes:
    cells = [as_text(c) if pa.types.is_float64(c.type) else _safe(as_text(c)) for c in columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], "", "\n")
    return joined_bytes(pc.binary_join_element_wise(*cells, ","))


def _safe(text: pa.Array) -> pa.Array:
    """Formulas get the apostrophe that marks text in a spreadsheet, and separators get quotes."""
    content = joined_bytes(text)
    if any(sign in content for sign in b"-+=@\t\r"):
        formula = pc.and_not(*(pc.match_substring_regex(text, each) for each in (_FORMULA, _NUMBER)))
        if formula.true_count:
            text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    if any(sign in content for sign in _NEEDS_QUOTES.encode()):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f"[{_NEEDS_QUOTES}]"), quoted, text)
    return text
