"""CSV and its relatives, a block at a time.

Arrow reads each block in which a line is a row of the header's width. The `csv` module reads the others,
where a row's number and its fault have to be known.
"""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from asymcli.core.errors import InputError
from asymcli.tables.cells import ROWS_SEARCHED, Batch, Contents, check_above, is_blank, likeliest_header

BLOCK_CHARACTERS = 2_000_000
LINE_CHARACTERS = 1_000_000

# A header of one name fits them all and gets the first, which leaves its decimal commas whole.
_SEPARATORS = "\t,;|"


def read_delimited(source: str, stream: TextIO, names: Collection[str], captions: bool) -> Contents:
    """Find the separator and the header that match the most `names`, and stream the rows below."""
    lines = _lines(source, stream)
    top = list(islice(lines, ROWS_SEARCHED))
    try:
        split = {each: _top_records(top, each) for each in _SEPARATORS}
    except csv.Error as error:
        raise InputError(f"{source}: {error}") from error
    best = {each: likeliest_header(records, names) for each, (records, _) in split.items()}
    separator = max(best, key=lambda each: (best[each].matches, best[each].width))
    (records, ends), position = split[separator], best[separator].position
    check_above(source, records, best[separator], names, captions)
    body = _Body(source, separator, len(records[position]), position + 2, captions)
    batches = body.batches("".join(top[ends[position] :]), stream, lines)
    return Contents(records[position], batches, separator, records[:position])


def _top_records(top: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line after each. A name may hold a line break; a title's quote may never close."""
    records, ends, line = [], [], 0
    while line < len(top):
        reader = csv.reader(top[line:], delimiter=separator, skipinitialspace=True, strict=True)
        try:
            records.append(next(reader))
            line += reader.line_num
        except csv.Error:
            records.append(next(_records([top[line].rstrip("\n")], separator)))
            line += 1
        ends.append(line)
    return records, ends


def _lines(source: str, stream: TextIO) -> Iterator[str]:
    while line := _decoded(source, stream.readline, LINE_CHARACTERS):
        if len(line) == LINE_CHARACTERS:
            raise InputError(f"{source}: a line has more than {LINE_CHARACTERS:,} characters")
        yield line


def _decoded(source: str, read: Callable[[int], str], size: int) -> str:
    try:
        return read(size)
    except UnicodeError as error:
        raise InputError(
            f"{source}: its text is not all in one known encoding. Save it as 'CSV UTF-8'"
        ) from error


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


class _Body:
    def __init__(self, source: str, separator: str, width: int, row: int, captions: bool) -> None:
        self.source, self.separator, self.width, self.captions = source, separator, width, captions
        self.row = row  # the next to be read

    def batches(self, start: str, stream: TextIO, lines: Iterator[str]) -> Iterator[Batch]:
        while block := start + _decoded(self.source, stream.read, BLOCK_CHARACTERS) + next(lines, ""):
            start = ""
            batch = self._regular(block)
            yield self._irregular(block, lines) if batch is None else batch

    def _regular(self, block: str) -> Batch | None:
        content = block.encode()
        last_line = block[block.rfind("\n", 0, -1) + 1 :]
        if '"' in block and (' "' in block or last_line.count('"') % 2):
            return None  # a quote after a space, which Arrow would keep, or one that closes in the next block
        names = [str(index) for index in range(self.width)]
        try:
            table = pa.csv.read_csv(
                pa.BufferReader(content),
                pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content) + 1),
                pa.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != content.count(b"\n", 0, -1) + 1:
            return None
        batch = Batch([column.combine_chunks() for column in table.columns], self.row + np.arange(len(table)))
        self.row += len(table)
        return _without_blank_rows(batch)

    def _irregular(self, block: str, lines: Iterator[str]) -> Batch:
        own = io.StringIO(block)
        records, rows = [], []
        try:
            # A quoted cell may run on past the block, and then takes the lines that it needs.
            for record in _records(chain(iter(own.readline, ""), lines), self.separator):
                if not is_blank(record):
                    if self.captions and len(record) != self.width and _is_caption(record):
                        record = [" ".join(filter(None, record))] + [""] * (self.width - 1)
                    self._check(record)
                    records.append(record)
                    rows.append(self.row)
                self.row += 1
                if own.tell() == len(block):
                    break
        except csv.Error as error:
            raise InputError(f"{self.source}, row {self.row}: a quote is not closed, or {error}") from error
        return Batch.of_text(records, rows)

    def _check(self, record: list[str]) -> None:
        place, whole = f"{self.source}, row {self.row}", "".join(record)
        if "\n" in whole:
            inner = (line for cell in record for line in cell.split("\n")[1:] if line)
            if any(line.count(self.separator) >= self.width - 1 for line in inner):
                raise InputError(f"{place}: a quote is not closed, so a cell would swallow the rows below")
        if len(record) != self.width:
            commas = self.separator == "," and len(record) > self.width
            hint = ". A comma inside a number or text needs quotes around the cell" if commas else ""
            raise InputError(f"{place}: {len(record)} cells where the header has {self.width}{hint}")


def _is_caption(record: list[str]) -> bool:
    """One text, or a label and its value: `Expiry,2025-06-20`, or `June 20, 2025` without its quotes."""
    cells = list(filter(None, record))
    return len(cells) == 1 or (len(cells) == 2 and any(map(str.isalpha, cells[0])))


def _without_blank_rows(batch: Batch) -> Batch:
    filled = np.zeros(len(batch), bool)
    for column in batch.columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            return batch
    return batch.only(filled)
