import contextlib
import csv
import datetime
import decimal
import io
import os
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asymcli.core.errors import InputError
from asymcli.tables import delimited
from asymcli.tables.read import open_table

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
NAMES = ("spot", "long_vol")
VALUES = {"spot": [1250.5, 90.0], "long_vol": [0.07, -0.3]}


def read(content, names=NAMES):
    """The named columns and the row numbers of a table on standard input."""
    raw = content.encode() if isinstance(content, str) else content
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw) if isinstance(raw, bytes) else raw))
        with open_table("-", names) as table:
            table.require(names)
            columns, rows = {name: [] for name in names}, []
            for batch in table:
                rows += batch.rows.tolist()
                for name in names:
                    columns[name] += table.numbers(batch, name).tolist()
    return columns, rows


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def parquet(**columns):
    saved = io.BytesIO()
    pq.write_table(pa.table(columns), saved)
    return saved.getvalue()


SAVED = {
    "clean": ("spot,long_vol\n1250.5,0.07\n90,-0.3\n", [2, 3]),
    "windows": ("\ufeffspot,long_vol\r\n1250.5,0.07\r\n90,-0.3", [2, 3]),
    "old mac": ("spot,long_vol\r1250.5,0.07\r90,-0.3\r", [2, 3]),
    "german": ("spot;long_vol\n1.250,5;0,07\n90;-0,3\n", [2, 3]),
    "french": ("spot;long_vol\n1\u202f250,5;7\u00a0%\n90;−30 %\n", [2, 3]),
    "swiss": ("spot;long_vol\n1'250.5;0.07\n90;-0.3\n", [2, 3]),
    "tabs": ("spot\tlong_vol\n1250,5\t7e-2\n+90\t-,3\n", [2, 3]),
    "formatted": ('spot,long_vol\n"1,250.50",7%\n90.00,(30%)\n', [2, 3]),
    "title": ('sep=,\n"Spot prices, 2024\n\nspot,long_vol\n1250.5,0.07\n90,-0.3\n', [5, 6]),
    "blank rows": ("spot,long_vol\n\n1250.5,0.07\n,\n90,-0.3\n\n", [3, 5]),
    "rows of spaces": ("spot,long_vol\n  \n1250.5,0.07\n,,,\n90,-0.3\n", [3, 5]),
    "names": (", Long Vol ,note,SPOT,\n0,0.07,a,1250.5,\n1,-0.3,b,90,\n", [2, 3]),
    "padded": ('spot, long_vol\n 1250.5 , "0.07"\n90, "-0.3"\n', [2, 3]),
    "quotes": ('spot,note,long_vol\n1250.5,"two\nlines",0.07\n90,5" disk,-0.3\n', [2, 3]),
    "xlsx": (
        workbook(Notes=[["spot"]], Data=[["Title"], ["Spot", "long vol"], [1250.5, 0.07], [], [90, "-30%"]]),
        [3, 5],
    ),
    "parquet": (parquet(spot=[decimal.Decimal("1250.5"), 90], long_vol=[0.07, -0.3], x=[[1], []]), [1, 2]),
}


@pytest.mark.parametrize("form", SAVED)
def test_tables_as_people_save_them(form):
    content, rows = SAVED[form]
    assert read(content) == (VALUES, rows)


@pytest.mark.parametrize("form", ["clean", "xlsx", "parquet"])
def test_from_a_pipe(form):
    content = SAVED[form][0]
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(content.encode() if isinstance(content, str) else content)
    assert read(os.fdopen(reading, "rb"))[0] == VALUES


@pytest.mark.parametrize(
    ("content", "spots"),
    [
        ("spot,long_vol\n1.250,1\n", [1.25]),
        ('spot,long_vol\n"1,250",0.2\n950,0.2\n', [1250, 950]),
        ("spot;long_vol\n1,250;0,2\n", [1.25]),
        ("spot;long_vol\n1.250;0,2\n", [1250]),
        ("spot;long_vol\n1.250;0.2\n", [1.25]),
    ],
)
def test_three_digits_after_a_mark_are_settled_by_the_rest_of_the_file(content, spots):
    assert read(content)[0]["spot"] == spots


MISTAKES = {
    "row 3, column 'Long Vol': the cell is empty": "spot,Long Vol\n1,2\n3,\n",
    "row 2, column 'spot': 'n/a' is not a number": "spot,long_vol\nn/a,2\n",
    "row 2, column 'spot': 'inf' is not a finite": "spot,long_vol\ninf,2\n",
    "row 2, column 'spot': '1e999' is not a finite": "spot,long_vol\n1e999,2\n",
    "row 2, column 'spot': '1,250' could mean 1250 or 1.250": "spot;long_vol\n1,250;2\n",
    "row 2, column 'spot': '1.250' could mean": "spot\tlong_vol\n1.250\t0,2\n",
    "row 3, column 'spot': '1,250' could mean": 'spot,long_vol\n1.2,1\n"1,250",1\n',
    "row 4, column 'spot': '0.3' has a decimal point": "spot;long_vol\n0,1;1\n0,2;1\n0.3;1\n",
    "row 3: 3 cells where the header has 2. A comma": "spot,long_vol\n1,2\n1,0,2\n",
    "row 2: 2 cells where the header has 3": "spot,long_vol,note\n1,2\n",
    "row 2: a quote is not closed": 'spot,long_vol,note\n1,2,"a\n3,4,b\n5,6,c"\n',
    "row 1: there are numbers above the header": "1,2\nspot,long_vol\n3,4\n",
    "columns 1 .'spot'. and 3 .'Spot'. could each be 'spot'": "spot,long_vol,Spot\n1,2,3\n",
    "no column 'long_vol'; did you mean 'longvol'": "spot,longvol\n1,2\n",
    "no column 'spot' or 'long_vol'; its columns are 'a', 'b'$": "Title\na,b\n1,2\n",
    "row 3: not UTF-8": b"spot,long_vol,note\n1,2,a\n1,2,caf\xe9\n",
    "not UTF-8": "spot,long_vol\n1,2\n".encode("utf-16"),
    "the table is empty": "\n\n",
    "a line has more than": "x" * 2_000_000,
    "row 2, column 'spot': the cell is empty": parquet(spot=[1.0, None], long_vol=[1, 2]),
    "row 1, column 'spot': 'true' is not a number": parquet(spot=[True], long_vol=[1]),
    "Parquet file is truncated": parquet(spot=[1.0], long_vol=[1])[:-9],
    "row 2, column 'spot': '2024-01-02": workbook(A=[NAMES, [datetime.date(2024, 1, 2), 1]]),
    "row 3, column 'spot': '2.125' could mean": workbook(A=[NAMES, ["1.250,5", 1], [2.125, 1]]),
    "row 3: its formulas have no values": workbook(A=[NAMES, [1, 2], ["=A2", "=B2"]]),
    "sheets 'A', 'B' each hold the table": workbook(A=[NAMES, [1, 2]], B=[NAMES, [3, 4]]),
    "a damaged one": workbook(A=[NAMES])[:-30],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_name_the_file_row_and_column(message):
    with pytest.raises(InputError, match=f"^standard input.*{message}"):
        read(MISTAKES[message])


def test_names_that_differ_only_in_case_are_told_apart():
    assert read("t,T\n1,2\n", ("T", "t"))[0] == {"T": [2], "t": [1]}


def test_one_column_keeps_its_decimal_commas():
    assert read("x\n0,5\n", ("x",))[0] == {"x": [0.5]}


def test_a_sheet_that_understates_its_size_is_read_whole():
    source, edited = zipfile.ZipFile(io.BytesIO(workbook(A=[NAMES, [1, 2], [3, 4]]))), io.BytesIO()
    assert b'"A1:B3"' in source.read("xl/worksheets/sheet1.xml")
    with zipfile.ZipFile(edited, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'"A1:B3"', b'"A1:B2"'))
    assert read(edited.getvalue())[0]["spot"] == [1, 3]


def test_the_decimal_mark_holds_from_block_to_block(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 50)
    rows = "spot;long_vol\n" + "0,5;1\n" * 200 + "1,250;1\n" * 200
    assert read(rows)[0]["spot"][-1] == 1.25
    with pytest.raises(InputError, match="row 402, column 'spot'"):
        read(rows + "0.5;1\n" * 50)


floats = st.floats(allow_nan=False, allow_infinity=False)
notes = st.text("ab \"',;\t=é", max_size=5) | st.just("two\nlines")


@seeded
@given(
    st.lists(st.none() | st.tuples(floats, notes, floats), max_size=12),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 200),
)
def test_what_the_csv_module_writes_reads_back_in_blocks_of_any_size(rows, separator, mark, end, block):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=end)
    writer.writerow(["spot", "note", "long_vol"])
    for row in rows:
        spot, note, vol = row or (0, "", 0)
        cells = [f"{spot:.16e}".replace(".", mark), note, f"{vol:.16e}".replace(".", mark)]
        writer.writerow(cells if row else [])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        patch.setattr(delimited, "ROWS_SEARCHED", 1)
        columns, numbers = read(text.getvalue())
    filled = {number: row for number, row in enumerate(rows, 2) if row}
    assert numbers == list(filled)
    assert columns == {"spot": [r[0] for r in filled.values()], "long_vol": [r[2] for r in filled.values()]}


PIECES = [*(bytes([b]) for b in b',;\t\n\r" .%-+e(1)0\0\xff'), b"250", b"nan", b"spot", b"\xef\xbb\xbf"]


@settings(seeded, max_examples=500)
@given(
    st.sampled_from([b"", b"spot\n", b"spot,x\n", b"x;spot\n"]),
    st.lists(st.sampled_from(PIECES), max_size=10),
)
def test_any_text_gives_finite_numbers_or_our_error(header, pieces):
    with contextlib.suppress(InputError):
        assert np.isfinite(read(header + b"".join(pieces), ("spot",))[0]["spot"]).all()


@seeded
@given(st.sampled_from(["xlsx", "parquet"]), st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_file_gives_finite_numbers_or_our_error(form, place, byte):
    content = bytearray(SAVED[form][0])
    content[int(place * len(content))] = byte
    with contextlib.suppress(InputError):
        assert np.isfinite(read(bytes(content))[0]["spot"]).all()
