"""CSV and its relatives, a block at a time.

Arrow reads each block in which a line is a row of the header's width. The `csv` module reads the others,
where a row's number and its fault have to be known.
"""

import csv
import io
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from asymcli.core.errors import InputError
from asymcli.tables.cells import Batch, Contents, is_blank
from asymcli.tables.header import ROWS_SEARCHED, check_above, likeliest_header

BLOCK_CHARACTERS = 2_000_000
LINE_CHARACTERS = 1_000_000

# A header of one name fits them all and gets the first, which leaves its decimal commas whole.
_SEPARATORS = "\t,;|"


def read_delimited(source: str, stream: TextIO, names: Collection[str]) -> Contents:
    """`stream` keeps bytes that are not UTF-8 as surrogates, so that the error can name their row."""
    lines = _lines(source, stream)
    top = list(islice(lines, ROWS_SEARCHED))
    _encode(source, "".join(top), 1)
    if top and "\0" in top[0]:
        raise InputError(f"{source}: not UTF-8 text, Parquet or xlsx. Save it as 'CSV UTF-8'")
    try:
        split = {each: [next(_records([line.rstrip("\n")], each)) for line in top] for each in _SEPARATORS}
    except csv.Error as error:
        raise InputError(f"{source}: {error}") from error
    best = {each: likeliest_header(records, names) for each, records in split.items()}
    separator = max(best, key=lambda each: (best[each].matches, best[each].width))
    check_above(source, split[separator], best[separator], names)
    position = best[separator].position
    header = split[separator][position]
    body = _Body(source, separator, len(header), position + 2)
    return Contents(header, body.batches("".join(top[position + 1 :]), stream, lines), separator)


def _lines(source: str, stream: TextIO) -> Iterator[str]:
    while line := stream.readline(LINE_CHARACTERS):
        if len(line) == LINE_CHARACTERS:
            raise InputError(f"{source}: a line has more than {LINE_CHARACTERS:,} characters")
        yield line


def _records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _encode(source: str, text: str, first_row: int) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        row = first_row + text.count("\n", 0, error.start)
        raise InputError(f"{source}, row {row}: not UTF-8 text. Save the file as 'CSV UTF-8'") from error


class _Body:
    def __init__(self, source: str, separator: str, width: int, row: int) -> None:
        self.source, self.separator, self.width = source, separator, width
        self.row = row  # the next to be read

    def batches(self, start: str, stream: TextIO, lines: Iterator[str]) -> Iterator[Batch]:
        while block := start + stream.read(BLOCK_CHARACTERS) + next(lines, ""):
            start = ""
            batch = self._regular(block)
            yield self._irregular(block, lines) if batch is None else batch

    def _regular(self, block: str) -> Batch | None:
        content = _encode(self.source, block, self.row)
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
        _encode(self.source, whole, self.row)
        if "\n" in whole:
            inner = (line for cell in record for line in cell.split("\n")[1:] if line)
            if any(line.count(self.separator) >= self.width - 1 for line in inner):
                raise InputError(f"{place}: a quote is not closed, so a cell would swallow the rows below")
        if len(record) != self.width:
            commas = self.separator == "," and len(record) > self.width
            hint = ". A comma inside a number or text needs quotes around the cell" if commas else ""
            raise InputError(f"{place}: {len(record)} cells where the header has {self.width}{hint}")


def _without_blank_rows(batch: Batch) -> Batch:
    filled = np.zeros(len(batch), bool)
    for column in batch.columns:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(column)).to_numpy() > 0
        if filled.all():
            return batch
    return Batch([column.filter(filled) for column in batch.columns], batch.rows[filled])
