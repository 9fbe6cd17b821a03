"""The one sheet of an xlsx workbook that holds the table. Cells give their stored value, not their look."""

import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, BinaryIO
from xml.etree import ElementTree

import openpyxl

from asymcli.core.errors import InputError
from asymcli.tables.cells import (
    BATCH_CELLS,
    ROWS_SEARCHED,
    UNCALCULATED,
    Batch,
    Contents,
    check_above,
    is_blank,
    likeliest_header,
    shown,
)

UNPACKED_BYTES = 2_000_000_000


def read_workbook(source: str, stream: BinaryIO, names: Collection[str], captions: bool) -> Contents:
    """Find the visible sheet whose header matches the most `names`, and stream the rows below it."""
    with _reading(source):
        book = _Book(source, stream)
        tops = {title: list(islice(book.records(title), ROWS_SEARCHED)) for title in book.titles}
        headers = {title: likeliest_header(top, names) for title, top in tops.items()}
        title = max(headers, key=lambda title: (headers[title].matches, headers[title].width))
    best = headers[title]
    rivals = [shown(other) for other, header in headers.items() if header.matches == best.matches > 0]
    if len(rivals) > 1:
        raise InputError(f"{source}: the sheets {', '.join(rivals)} each hold the table. Hide all but one")
    check_above(source, tops[title], best, names, captions)
    width = max(map(len, tops[title][best.position :]))
    header = _padded(tops[title][best.position], width)
    batches = _batches(source, book.records(title), best.position + 2, width)
    return Contents(header, batches, title=tops[title][: best.position])


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile, zlib and the XML parser raise
        raise InputError(f"{source}: not an xlsx workbook, or a damaged one ({error})") from error


class _Book:
    """openpyxl gives either formulas or their stored values, so a sheet with formulas is read twice."""

    def __init__(self, source: str, stream: BinaryIO) -> None:
        archive = zipfile.ZipFile(stream)
        if sum(entry.file_size for entry in archive.infolist()) > UNPACKED_BYTES:
            raise InputError(f"{source}: unpacks to over {UNPACKED_BYTES:,} bytes. Save it as CSV or Parquet")
        self._typed = openpyxl.load_workbook(stream, read_only=True)
        self._stored: Callable[[], Any] = cache(
            lambda: openpyxl.load_workbook(stream, read_only=True, data_only=True)
        )
        self._awaits_calculation = _awaits_calculation(archive)
        self.titles = [sheet.title for sheet in self._typed.worksheets if sheet.sheet_state == "visible"]

    def records(self, title: str) -> Iterator[list[str]]:
        stored = enumerate(_rows(self._stored, title))
        for row, cells in enumerate(_rows(lambda: self._typed, title)):
            values = [cell.value for cell in cells]
            if formulas := [index for index, cell in enumerate(cells) if cell.data_type == "f"]:
                results = next(results for number, results in stored if number == row)
                for index in formulas:
                    values[index] = self._result(results[index])
            record = ["" if value is None else str(value) for value in values]
            while record and not record[-1]:
                record.pop()
            yield record

    def _result(self, cell: Any) -> Any:
        absent = cell.value is None and cell.data_type != "str"  # "str" marks a result that is empty text
        return UNCALCULATED if absent or (self._awaits_calculation and cell.value == 0) else cell.value


def _awaits_calculation(archive: zipfile.ZipFile) -> bool:
    """Libraries such as XlsxWriter store 0 for each formula, and leave the rest to a spreadsheet."""
    # openpyxl reports fullCalcOnLoad as true where the file does not have it.
    parts = (name for name in archive.namelist() if name.endswith("workbook.xml"))
    settings = (each for name in parts for each in ElementTree.XML(archive.read(name)).iterfind("{*}calcPr"))
    return any(
        each.get("fullCalcOnLoad") in ("1", "true") or each.get("calcOnSave") in ("0", "false")
        for each in settings
    )


def _rows(book: Callable[[], Any], title: str) -> Iterator[tuple[Any, ...]]:
    sheet = book()[title]
    sheet.reset_dimensions()  # some programs state too small a range, and openpyxl would stop there
    yield from sheet.iter_rows()


def _padded(record: list[str], width: int) -> list[str]:
    return record + [""] * (width - len(record))


def _batches(source: str, records: Iterator[list[str]], first_row: int, width: int) -> Iterator[Batch]:
    numbered = islice(enumerate(records, 1), first_row - 1, None)
    while True:
        with _reading(source):
            block = dict(islice(numbered, BATCH_CELLS // width + 1))
        if not block:
            break
        filled = {row: _padded(record, width) for row, record in block.items() if not is_blank(record)}
        for row, record in filled.items():
            if len(record) > width:
                raise InputError(f"{source}, row {row}: {shown(record[-1])} lies beyond the table's columns")
        yield Batch.of_text(list(filled.values()), list(filled))
