"""One way to read a table, whether CSV, Parquet, xlsx or standard input."""

import io
import shutil
import sys
import tempfile
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.tables.cells import Batch, Contents, as_text, shown
from asymcli.tables.delimited import read_delimited
from asymcli.tables.names import name_key
from asymcli.tables.numbers import BadCell, NumberColumn, decimal_marks

COLUMNS = 16_384


class Table:
    """A header, and rows that can be gone through once. Every error names the file, row and column."""

    def __init__(self, source: str, contents: Contents, names: Collection[str]) -> None:
        if len(contents.header) > COLUMNS:
            raise InputError(f"{source}: {len(contents.header):,} columns; the limit is {COLUMNS:,}")
        self.source, self.header = source, contents.header
        self._contents, self._names = contents, set(names)
        self._numbers: dict[int, NumberColumn] = {}
        self._by_key: dict[str, list[int]] = {}
        for index, typed in enumerate(self.header):
            self._by_key.setdefault(name_key(typed), []).append(index)

    def __iter__(self) -> Iterator[Batch]:
        return filter(len, self._contents.batches)

    def find(self, name: str) -> int | None:
        """The column of that name, whatever its case and spacing, unless it is spelled as another name."""
        found = [
            index
            for index in self._by_key.get(name_key(name), [])
            if (typed := self.header[index].strip()) == name or typed not in self._names
        ]
        if len(found) > 1:
            columns = " and ".join(f"{index + 1} ({shown(self.header[index])})" for index in found[:5])
            raise InputError(f"{self.source}: columns {columns} could each be '{name}'. Keep one")
        return found[0] if found else None

    def missing(self, names: Collection[str]) -> list[str]:
        """A message for each name that is nearly a column's, and one for the other names that have none."""
        spare = [shown(typed)[1:-1] for typed in self.header if typed.strip() not in {"", *self._names}]
        hints = {name: suggestion(name, spare) for name in names if self.find(name) is None}
        messages = {f"'{name}'": hint for name, hint in hints.items() if hint.startswith("did you")}
        if others := [f"'{name}'" for name in hints if f"'{name}'" not in messages]:
            more = ", …" if len(self.header) > 20 else ""
            messages[" or ".join(others)] = f"its columns are {', '.join(map(shown, self.header[:20]))}{more}"
        return [f"{self.source} has no column {named}; {hint}" for named, hint in messages.items()]

    def require(self, names: Collection[str]) -> None:
        if messages := self.missing(names):
            raise InputError("\n".join(messages))

    def error(self, row: int, name: str, problem: str) -> InputError:
        typed = self.header[self._index(name)].strip()
        return InputError(f"{self.source}, row {row}, column {shown(typed)}: {problem}")

    def numbers(self, batch: Batch, name: str) -> Column:
        """Finite float64 values."""
        index, separator = self._index(name), self._contents.separator

        def marks_nearby() -> set[str]:
            # Only a text file's columns were all written under one convention.
            return {mark for cells in batch.columns if separator for mark in decimal_marks(cells[:1000])}

        column = self._numbers.setdefault(index, NumberColumn(separator))
        try:
            return column.read(batch.columns[index], marks_nearby)
        except BadCell as bad:
            raise self.error(batch.rows[bad.index], name, bad.problem) from None

    def labels(self, batch: Batch, name: str) -> tuple[list[str], np.ndarray]:
        """The distinct cells as trimmed text, none empty, and each row's position among them."""
        encoded: pa.DictionaryArray = as_text(batch.columns[self._index(name)]).dictionary_encode()
        distinct = [unicodedata.normalize("NFC", cell).strip() for cell in encoded.dictionary.to_pylist()]
        positions = encoded.indices.to_numpy()
        if "" in distinct:
            raise self.error(batch.rows[positions == distinct.index("")][0], name, "the cell is empty")
        return distinct, positions

    def codes(self, batch: Batch, name: str, levels: list[str]) -> Column:
        """Each cell's position among a category's known levels, in any letter case."""
        known = {name_key(level): code for code, level in enumerate(levels)}
        distinct, positions = self.labels(batch, name)
        codes = np.array([known.get(name_key(label), np.nan) for label in distinct], float)[positions]
        if np.isnan(codes).any():
            index = np.argmax(np.isnan(codes))
            problem = f"{shown(distinct[positions[index]])} was not seen in training, which had"
            raise self.error(batch.rows[index], name, f"{problem} {', '.join(map(shown, levels))}")
        return codes

    def _index(self, name: str) -> int:
        index = self.find(name)
        if index is None:
            raise InputError(self.missing([name])[0])
        return index


@contextmanager
def open_table(path: str | Path, names: Collection[str]) -> Iterator[Table]:
    """`names` are the columns that the caller may ask for; they show which row is the header."""
    source = "standard input" if str(path) == "-" else str(path)
    with ExitStack() as stack:
        try:
            raw: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb", 0))
            stream = io.BufferedReader(raw)
            stack.callback(stream.detach)  # or it would close standard input
            contents = _contents(source, stream, names, stack)
        except OSError as error:
            raise InputError(f"{source}: cannot be read: {error.strerror or error}") from error
        yield Table(source, contents, names)


def _contents(source: str, stream: Any, names: Collection[str], stack: ExitStack) -> Contents:
    start = stream.peek(5)
    if start.startswith(b"PAR1\x15"):
        from asymcli.tables.parquet import read_parquet as read
    elif start.startswith(b"PK\x03\x04"):
        from asymcli.tables.workbook import read_workbook as read
    else:
        text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
        stack.callback(text.detach)
        return read_delimited(source, text, names)
    if not stream.seekable():  # both formats keep their index at the end
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        stream = copy
    return read(source, stream, names)
