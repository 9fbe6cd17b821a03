import contextlib
import csv
import datetime
import decimal
import gzip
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
from asymcli.tables.names import parse_columns
from asymcli.tables.read import open_table

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
NAMES = ("spot", "long_vol")
VALUES = {"spot": [1250.5, 90.0], "long_vol": [0.07, -0.3]}


def read(content, names=NAMES, headers=None):
    """The named columns and the row numbers of a table on standard input."""
    raw = content.encode() if isinstance(content, str) else content
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(raw) if isinstance(raw, bytes) else raw))
        with open_table("-", names, headers) as table:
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


def edited(content, *replacements):
    source, saved = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    parts = {name: source.read(name) for name in source.namelist()}
    for old, new in replacements:
        assert any(old in part for part in parts.values())
        parts = {name: part.replace(old, new) for name, part in parts.items()}
    with zipfile.ZipFile(saved, "w") as copy:
        for name, part in parts.items():
            copy.writestr(name, part)
    return saved.getvalue()


def formulas(stored, *settings):
    """A workbook whose row 3 has a formula for long_vol. It asks to be calculated when it is opened."""
    content = workbook(A=[NAMES, [1, 2], [3, "=B2-2"]])
    return edited(content, (b"<f>B2-2</f><v />", b"<f>B2-2</f><v>%s</v>" % stored), *settings)


def parquet(**columns):
    saved = io.BytesIO()
    pq.write_table(pa.table(columns), saved)
    return saved.getvalue()


SAVED = {
    "clean": ("spot,long_vol\n1250.5,0.07\n90,-0.3\n", [2, 3]),
    "windows": ("\ufeffspot,long_vol\r\n1250.5,0.07\r\n90,-0.3", [2, 3]),
    "plain CSV on Windows": (
        "desk;spot;long_vol\r\nZürich;1\xa0250,5;7%\r\n€;90;-0,3".encode("cp1252"),
        [2, 3],
    ),
    "unicode text": ("spot\tlong_vol\r\n1250.5\t0.07\r\n90\t−0.3\r\n".encode("utf-16"), [2, 3]),
    "wrapped names": ('"a\nb",spot,"Long\nvol"\n,1250.5,0.07\n,90,-0.3\n', [2, 3]),
    "numbers in a title": ("1,2,3\nspot,a,b,c,d,e,long_vol\n1250.5,,,,,,0.07\n90,,,,,,-0.3\n", [3, 4]),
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
    "float32": (parquet(spot=np.float32([1250.5, 90]), long_vol=np.float32([0.07, -0.3])), [1, 2]),
    "float16": (parquet(spot=[1250.5, 90], long_vol=np.float16([0.07, -0.3])), [1, 2]),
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
    "not all in one known encoding": "spot,long_vol\n1,2\n".encode("utf-16")[:-1],
    "not text, Parquet or xlsx": gzip.compress(b"spot,long_vol\n1,2\n"),
    "an .xls workbook.*Save it as": bytes.fromhex("d0cf11e0a1b11ae1") + bytes(504),
    "the table is empty": "\n\n",
    "a line has more than": "x" * 2_000_000,
    "row 2, column 'spot': the cell is empty": parquet(spot=[1.0, None], long_vol=[1, 2]),
    "row 1, column 'spot': 'nan' is not a finite": parquet(spot=np.float16([np.nan]), long_vol=[1]),
    "Parquet file is truncated": parquet(spot=[1.0], long_vol=[1])[:-9],
    "row 3, column 'spot': '2.125' could mean": workbook(A=[NAMES, ["1.250,5", 1], [2.125, 1]]),
    "row 3, column 'spot': its formula was never calculated": workbook(A=[NAMES, [1, 2], ["=A2", "=B2"]]),
    "row 3, column 'long_vol': its formula was never calculated": formulas(b"0"),
    "'long_vol': its formula was never": formulas(b"0", (b'fullCalcOnLoad="1"', b'calcOnSave="0"')),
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
    content = edited(workbook(A=[NAMES, [1, 2], [3, 4]]), (b'"A1:B3"', b'"A1:B2"'))
    assert read(content)[0]["spot"] == [1, 3]


def test_formulas_that_were_calculated_give_their_values():
    assert read(formulas(b"0", (b'fullCalcOnLoad="1"', b"")))[0]["long_vol"] == [2, 0]
    assert read(formulas(b"0.5"))[0]["long_vol"] == [2, 0.5]
    assert read(formulas(b"0"), ("spot",))[0] == {"spot": [1, 3]}
    empty_text = edited(workbook(A=[NAMES, [1, 2], ['=""']]), (b'<c r="A3">', b'<c r="A3" t="str">'))
    assert read(empty_text)[1] == [2]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (datetime.date(2024, 1, 2), "a date"),
        (datetime.datetime(2024, 1, 2, 3), "a date"),
        ("21-Jun-24", "a date"),
        ("21.6.2024", "a date"),
        (20240621, "a date"),
        (datetime.timedelta(days=365), "a duration"),
        ("6M", "a duration"),
        (datetime.time(12), "a time"),
        (True, "a flag"),
    ],
)
def test_what_is_not_a_number_is_named_in_every_format(value, kind):
    for content in (f"maturity\n{value}\n", parquet(maturity=[value]), workbook(A=[["maturity"], [value]])):
        with pytest.raises(InputError, match=f"column 'maturity': .* {kind}. (Give|Write)"):
            read(content, ("maturity",))


def test_an_accent_far_down_a_windows_file_is_kept(tmp_path):
    (tmp_path / "a.csv").write_bytes(("desk,x\n" + "Bern,1\n" * 100_000 + "Zürich,1\n").encode("cp1252"))
    with open_table(tmp_path / "a.csv", ["desk"]) as table:
        assert [table.labels(batch, "desk")[0] for batch in table] == [["Bern", "Zürich"]]


def test_a_column_can_be_chosen_by_its_header():
    content = "Title,a,b\nspot,Under=lying,Vol\n1,2,3\n"
    chosen = parse_columns(["spot=under=lying", " long_vol = Vol"])
    assert read(content, headers=chosen)[0] == {"spot": [2], "long_vol": [3]}
    for texts, message in (
        (["spot"], "expected INPUT=HEADER"),
        (["spot=a", "spot=b"], "'spot' is given twice"),
        (["sport=Vol"], "no input 'sport'; did you mean 'spot'"),
        (["long_vol=vols"], "has no column 'vols'"),
    ):
        with pytest.raises(InputError, match=message):
            read(content, headers=parse_columns(texts))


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
