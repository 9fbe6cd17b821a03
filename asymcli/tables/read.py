"""One way to read a table, whether CSV, Parquet, xlsx or standard input."""

import io
import shutil
import sys
import tempfile
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import chardet
import numpy as np
import pyarrow as pa

from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.core.names import Roles
from asymcli.tables.cells import BATCH_CELLS, UNCALCULATED, Batch, Contents, as_text, shown, why_unread
from asymcli.tables.delimited import read_delimited
from asymcli.tables.names import name_key
from asymcli.tables.numbers import DATE_ADVICE, BadCell, NumberColumn, decimal_marks

COLUMNS = 16_384
SAMPLED_BYTES = 16_000_000

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")


class Table:
    """A header, and rows that can be gone through once. Every error names the file, row and column."""

    def __init__(
        self,
        source: str,
        contents: Contents,
        names: Collection[str],
        columns: Mapping[str, str],
        key: str = "",
    ) -> None:
        if len(contents.header) > COLUMNS:
            raise InputError(f"{source}: {len(contents.header):,} columns; the limit is {COLUMNS:,}")
        self.source, self.header, self.title = source, contents.header, contents.title
        self.separator, self._contents, self._names = contents.separator, contents, set(names)
        self._numbers: dict[int, NumberColumn] = {}
        self._by_key: dict[str, list[int]] = {}
        for index, typed in enumerate(self.header):
            self._by_key.setdefault(name_key(typed), []).append(index)
        self._chosen = {name: self._choose(name, header, key) for name, header in columns.items()}

    def __iter__(self) -> Iterator[Batch]:
        return filter(len, self._contents.batches)

    def whole(self, things: str, most: int) -> list[Batch]:
        """All the rows, each of which is one of the `things`."""
        batches, count = [], 0
        for batch in self:
            batches.append(batch)
            if (count := count + len(batch)) > most:
                raise InputError(f"{self.source}: more than {most:,} {things}, which is the limit")
        if not count:
            raise InputError(f"{self.source}: there are no {things} below the header")
        return batches

    def find(self, name: str) -> int | None:
        """The column of that name, whatever its case and spacing, unless it is spelled as another name."""
        if name in self._chosen:
            return self._chosen[name]
        found = [
            index
            for index in self._by_key.get(name_key(name), [])
            if (typed := self.header[index].strip()) == name or typed not in self._names
        ]
        if len(found) > 1:
            columns = " and ".join(f"{index + 1} ({shown(self.header[index])})" for index in found[:5])
            raise InputError(f"{self.source}: columns {columns} could each be '{name}'. Keep one")
        return found[0] if found else None

    def find_any(self, names: Iterable[str], otherwise: Any = None) -> Any:
        """The column of the first of these names that has one."""
        return next((index for name in names if (index := self.find(name)) is not None), otherwise)

    def missing(self, names: Collection[str]) -> list[str]:
        """A message for each name that is nearly a column's, and one for the other names that have none."""
        spare = [shown(typed)[1:-1] for typed in self.header if typed.strip() not in {"", *self._names}]
        hints = {name: suggestion(name, spare) for name in names if self.find(name) is None}
        messages = {f"'{name}'": hint for name, hint in hints.items() if hint.startswith("did you")}
        if others := [f"'{name}'" for name in hints if f"'{name}'" not in messages]:
            messages[" or ".join(others)] = self.listing()
        return [f"{self.source} has no column {named}; {hint}" for named, hint in messages.items()]

    def listing(self) -> str:
        return f"its columns are {', '.join(map(shown, self.header[:20]))}{', …' * (len(self.header) > 20)}"

    def require(self, names: Collection[str]) -> None:
        if messages := self.missing(names):
            raise InputError("\n".join(messages))

    def error(self, row: int, name: str | int, problem: str) -> InputError:
        typed = self.header[self._index(name)].strip()
        return InputError(f"{self.source}, row {row}, column {shown(typed)}: {problem}")

    def numbers(self, batch: Batch, name: str | int) -> Column:
        """Finite float64 values, from a column given by its name or position."""
        index, separator = self._index(name), self.separator

        def marks_nearby() -> set[str]:
            # Only a text file's columns were all written under one convention.
            return {mark for cells in batch.columns if separator for mark in decimal_marks(cells[:1000])}

        column = self._numbers.setdefault(index, NumberColumn(separator))
        try:
            values = column.read(batch.columns[index], marks_nearby)
        except BadCell as bad:
            raise self.error(batch.rows[bad.index], name, bad.problem) from None
        if isinstance(name, str) and Roles.of([name]).maturity and _are_dates(values):
            raise self.error(batch.rows[0], name, f"{values[0]:.0f} is a date. {DATE_ADVICE}")
        return values

    def labels(self, batch: Batch, name: str | int) -> tuple[list[str], np.ndarray]:
        """The distinct cells as trimmed text, none empty, and each row's position among them."""
        encoded: pa.DictionaryArray = as_text(batch.columns[self._index(name)]).dictionary_encode()
        distinct = [unicodedata.normalize("NFC", cell).strip() for cell in encoded.dictionary.to_pylist()]
        positions = encoded.indices.to_numpy()
        for bad in ("", UNCALCULATED):
            if bad in distinct:
                raise self.error(
                    batch.rows[positions == distinct.index(bad)][0], name, why_unread(bad, "text")
                )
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

    def _index(self, name: str | int) -> int:
        if isinstance(name, int):
            return name
        index = self.find(name)
        if index is None:
            raise InputError(self.missing([name])[0])
        return index

    def _choose(self, name: str, header: str, key: str) -> int:
        option = f"{key}.{name}" if key else f"--column {name}={header}"
        if name not in self._names:
            raise InputError(f"{option}: there is no input '{name}'; {suggestion(name, sorted(self._names))}")
        alike = self._by_key.get(name_key(header), [])
        found = [index for index in alike if self.header[index].strip() == header] or alike
        if not found:
            hint = suggestion(header, [shown(typed)[1:-1] for typed in self.header[:100]])
            raise InputError(f"{option}: {self.source} has no column {shown(header)}; {hint}")
        if len(found) > 1:
            raise InputError(f"{option}: {self.source} has {len(found)} columns of that name. Keep one")
        return found[0]


def _are_dates(values: Column) -> bool:
    """Whether all are whole numbers such as 20240621."""
    if not len(values) or not 19000101 <= values.min() <= values.max() <= 21991231:
        return False
    month, day = np.divmod(values % 10_000, 100)
    return bool(np.isin(month, range(1, 13)).all() and np.isin(day, range(1, 32)).all())


@contextmanager
def open_table(
    path: str | Path,
    names: Collection[str],
    columns: Mapping[str, str] | None = None,
    *,
    captions: bool = False,
    key: str = "",
) -> Iterator[Table]:
    """`names` are the columns that the caller may ask for; they show which row is the header.

    `columns` gives the header of any name that the file calls something else. Errors name it as `--column`,
    or by the config's `key`.
    With `captions`, a short line of text between the rows is a row that has only its first cell.
    """
    source, columns = "standard input" if str(path) == "-" else str(path), columns or {}
    with ExitStack() as stack:
        try:
            raw: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
            stream = io.BufferedReader(raw, SAMPLED_BYTES + 1)
            stack.callback(stream.detach)  # or it would close standard input
            contents = _contents(source, stream, [columns.get(name, name) for name in names], stack, captions)
        except OSError as error:
            raise InputError(f"{source}: cannot be read: {error.strerror or error}") from error
        yield Table(source, contents, names, columns, key)


def frame_table(frame: Any, names: Collection[str], columns: Mapping[str, str]) -> Table:
    """A DataFrame or a mapping of columns, read as a file is. Its first row is 1."""
    try:
        whole = pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"expected a file's path, a DataFrame or a mapping of columns: {error}") from error
    batch = Batch([column.combine_chunks() for column in whole.columns], 1 + np.arange(len(whole)))
    return Table("the frame", Contents(whole.column_names, iter([batch])), names, columns)


def _contents(source: str, stream: Any, names: Collection[str], stack: ExitStack, captions: bool) -> Contents:
    start = stream.peek()
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source}: an .xls workbook, or one with a password. Save it as plain .xlsx or CSV")
    if not start.startswith((b"PAR1\x15", b"PK\x03\x04")):
        encoding = chardet.detect(start, max_bytes=SAMPLED_BYTES, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{source}: not text, Parquet or xlsx. If it is compressed, unpack it")
        text = io.TextIOWrapper(stream, encoding)
        stack.callback(text.detach)
        return read_delimited(source, text, names, captions)
    if not stream.seekable():  # both formats keep their index at the end
        copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(stream, copy)
        stream = copy
    if start.startswith(b"PAR1"):
        return _read_parquet(source, stream)
    from asymcli.tables.workbook import read_workbook

    return read_workbook(source, stream, names, captions)


def _read_parquet(source: str, stream: BinaryIO) -> Contents:
    import pyarrow.parquet as pq  # only a Parquet file pays for this import

    def damaged(error: Exception) -> InputError:
        return InputError(f"{source}: the Parquet file is truncated or damaged ({str(error).strip()})")

    def batches() -> Iterator[Batch]:
        first = 1
        try:
            for block in file.iter_batches(BATCH_CELLS // max(len(header), 1) + 1, use_threads=False):
                block.validate(full=True)
                yield Batch(block.columns, first + np.arange(len(block)))
                first += len(block)
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from error
        if first - 1 != file.metadata.num_rows:
            raise damaged(ValueError(f"it holds {first - 1:,} of its {file.metadata.num_rows:,} rows"))

    try:
        # Without a buffer size, each column of a row group is read whole.
        file = pq.ParquetFile(stream, buffer_size=2**18, pre_buffer=False, page_checksum_verification=True)
        header = file.schema_arrow.names
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(error) from error
    return Contents(header, batches())
