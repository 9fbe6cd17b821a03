"""Numbers as people write them: `0,25`, `20%`, `1 250.5`, `(0.3)`. What could mean two numbers is refused."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from asymcli.core.box import Column
from asymcli.tables.cells import as_floats, as_text, joined_bytes, shown, why_unread

_SPACERS = " '’\u00a0\u202f"
_OTHER = {".": ",", ",": "."}
_WORD = {".": "point", ",": "comma"}
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}%?$"  # 1,250: a thousand and more, or one and a quarter

DATE_ADVICE = "Give the years until then, as (date − today) / 365"
_LOOKALIKES = (
    (r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*|.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d.*",
     f"a date. {DATE_ADVICE}, or format the cell as a number"),
    (r"-?[\d.,]+ ?([mun]?s|[dwmy]|(day|week|month|year)s?\b.*)|P\d+[DWMY].*",
     "a duration. Give it in years, as days / 365"),
    (r"\d+:\d\d(:\d\d.*)?( ?[ap]m)?", "a time. Give it in years, or format the cell as a number"),
    (r"true|false", "a flag. Write 1 or 0 if that is meant"),
)  # fmt: skip


class BadCell(Exception):
    """A cell that is not a number, by its index in the batch. `Table` adds its file, row and column."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def _valid(text: pa.Array, mark: str) -> np.ndarray:
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER[mark]}{_SPACERS}]\d{{3}})+([{mark}]\d*)?%?"
    return _matches(text, rf"^[-+]?({grouped}|(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+|%)?)$")


def _tidy(text: pa.Array) -> pa.Array:
    """Without padding, and with one spelling of the minus and per cent signs."""
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    content = joined_bytes(text)
    if b"(" in content:
        text = pc.replace_substring_regex(text, r"^\((.*)\)$", r"-\1")
    return pc.replace_substring_regex(text, r"\pZ%$", "%") if b"%" in content else text


def are_numbers(text: pa.Array) -> np.ndarray:
    """Which cells are numbers under either decimal mark."""
    text = _tidy(text)
    return _valid(text, ".") | _valid(text, ",")


def decimal_marks(text: pa.Array) -> list[str]:
    """The marks that some cells can only be read with, the commoner first."""
    text = _tidy(text)
    point, comma = _valid(text, "."), _valid(text, ",")
    counts = {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
    return sorted((mark for mark in counts if counts[mark]), key=lambda mark: -counts[mark])


class NumberColumn:
    """Reads one column, batch after batch, and holds it to the decimal mark that it first shows."""

    def __init__(self, separator: str | None) -> None:
        self.usual_mark = "," if separator == ";" else "."
        self.holds_floats = separator is None  # a workbook's 2.125 may stand among text such as 1.250,5
        self.mark: str | None = None
        self.groups_thousands = False

    def read(self, cells: pa.Array, marks_nearby: Callable[[], set[str]]) -> Column:
        if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
            values = as_floats(cells)
        else:
            values = self._parse(as_text(cells), marks_nearby)
        if not np.isfinite(values).all():
            index = int(np.argmin(np.isfinite(values)))
            raise _not_a_number(as_text(cells), index, "a finite number")
        return values

    def _parse(self, text: pa.Array, marks_nearby: Callable[[], set[str]]) -> Column:
        content = joined_bytes(text)
        if self.mark is None and (b"." in content or b"," in content):
            self.mark = next(iter(decimal_marks(text)), None) or self._infer_mark(text, marks_nearby)
        mark = self.mark or "."
        if _OTHER[mark].encode() not in content:
            try:
                return _to_floats(text, mark)
            except pa.ArrowInvalid:
                pass
        tidy = _tidy(text)
        self._check(text, tidy, mark)
        digits = pc.replace_substring_regex(tidy, f"[+{_OTHER[mark]}{_SPACERS}]", "")
        return _to_floats(pc.replace_substring(digits, "%", "e-2"), mark)  # rounds once, as 0.07 does

    def _infer_mark(self, text: pa.Array, marks_nearby: Callable[[], set[str]]) -> str | None:
        """For a column whose own cells could all be read either way."""
        tidy = _tidy(text)
        doubtful = np.flatnonzero(_matches(tidy, _EITHER_WAY))
        if not len(doubtful):
            return None
        written, nearby = "," if "," in tidy[doubtful[0]].as_py() else ".", marks_nearby()
        if written == self.usual_mark and (written in nearby or (written == "." and not nearby)):
            return written
        if nearby in ({written}, {self.usual_mark}):
            return nearby.pop()
        raise _ambiguous(tidy, doubtful[0])

    def _check(self, text: pa.Array, tidy: pa.Array, mark: str) -> None:
        valid, other = _valid(tidy, mark), _OTHER[mark]
        if not valid.all():
            index = int(np.argmin(valid))
            if not _valid(tidy, other)[index]:
                raise _not_a_number(text, index, "a number")
            problem = f"has a decimal {_WORD[other]}, but the column's other numbers have a {_WORD[mark]}"
            raise BadCell(index, f"{shown(text[index].as_py())} {problem}")
        # Among 1.2 and 1.3, a lone 1,250 may be a slip. Beside 1,250.5 or 950 it is not.
        grouped, either_way = _matches(tidy, f"[{other}]"), _matches(tidy, _EITHER_WAY)
        self.groups_thousands |= bool((grouped & ~either_way).any())
        may_slip = not self.groups_thousands and mark.encode() in joined_bytes(tidy)
        if (grouped & either_way).any() and (may_slip or (self.holds_floats and mark == ",")):
            raise _ambiguous(tidy, int(np.argmax(grouped & either_way)))


def _to_floats(text: pa.Array, mark: str) -> Column:
    return (text if mark == "." else pc.replace_substring(text, ",", ".")).cast(pa.float64()).to_numpy()


def _not_a_number(text: pa.Array, index: int, wanted: str) -> BadCell:
    cell = text[index].as_py().strip()
    kinds = (f" but {kind}" for pattern, kind in _LOOKALIKES if re.fullmatch(pattern, cell[:60], re.I))
    return BadCell(index, why_unread(cell, wanted + next(kinds, "")))


def _ambiguous(text: pa.Array, index: int) -> BadCell:
    cell = text[index].as_py()
    whole, fraction = cell.replace(",", "").replace(".", ""), cell.replace(",", ".")
    return BadCell(
        index,
        f"{shown(cell)} could mean {whole} or {fraction}. Save the column with no thousands separator, "
        "and with other than three decimals",
    )
