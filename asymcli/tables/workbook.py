"""The one sheet of an xlsx workbook that holds the table. Cells give their stored value, not their look."""

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

import openpyxl

from asymcli.core.errors import InputError
from asymcli.tables.cells import BATCH_CELLS, Batch, Contents, is_blank, shown
from asymcli.tables.header import ROWS_SEARCHED, check_above, likeliest_header

UNPACKED_BYTES = 2_000_000_000


def read_workbook(source: str, stream: BinaryIO, names: Collection[str]) -> Contents:
    with _reading(source):
        if sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()) > UNPACKED_BYTES:
            raise InputError(f"{source}: unpacks to over {UNPACKED_BYTES:,} bytes. Save it as CSV or Parquet")
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        tops = {sheet.title: list(islice(_records(sheet), ROWS_SEARCHED)) for sheet in sheets}
        headers = {title: likeliest_header(top, names) for title, top in tops.items()}
        title = max(headers, key=lambda title: (headers[title].matches, headers[title].width))
    best = headers[title]
    rivals = [shown(other) for other, header in headers.items() if header.matches == best.matches > 0]
    if len(rivals) > 1:
        raise InputError(f"{source}: the sheets {', '.join(rivals)} each hold the table. Hide all but one")
    check_above(source, tops[title], best, names)
    width = max(map(len, tops[title][best.position :]))
    header = _padded(tops[title][best.position], width)
    return Contents(header, _batches(source, stream, book[title], best.position + 2, width))


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile, zlib and the XML parser raise
        raise InputError(f"{source}: not an xlsx workbook, or a damaged one ({error})") from error


def _records(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state too small a range, and openpyxl would stop there
    for values in sheet.iter_rows(values_only=True):
        record = ["" if value is None else str(value) for value in values]
        while record and not record[-1]:
            record.pop()
        yield record


def _padded(record: list[str], width: int) -> list[str]:
    return record + [""] * (width - len(record))


def _batches(source: str, stream: BinaryIO, sheet: Any, first_row: int, width: int) -> Iterator[Batch]:
    numbered = islice(enumerate(_records(sheet), 1), first_row - 1, None)
    blank: set[int] = set()
    while True:
        with _reading(source):
            block = dict(islice(numbered, BATCH_CELLS // width + 1))
        if not block:
            break
        blank.update(row for row, record in block.items() if is_blank(record))
        filled = {row: _padded(record, width) for row, record in block.items() if row not in blank}
        for row, record in filled.items():
            if len(record) > width:
                raise InputError(f"{source}, row {row}: {shown(record[-1])} lies beyond the table's columns")
        yield Batch.of_text(list(filled.values()), list(filled))
    if blank:
        _check_no_formulas(source, stream, sheet.title, blank)


def _check_no_formulas(source: str, stream: BinaryIO, title: str, blank: set[int]) -> None:
    """A formula that no spreadsheet has calculated has no value, so a row of them looks blank."""
    with _reading(source):
        formulas = openpyxl.load_workbook(stream, read_only=True)[title]
        for row, record in enumerate(islice(_records(formulas), max(blank)), 1):
            if row in blank and not is_blank(record):
                raise InputError(
                    f"{source}, row {row}: its formulas have no values. "
                    "Calculate and save the workbook in a spreadsheet, or delete the row"
                )
