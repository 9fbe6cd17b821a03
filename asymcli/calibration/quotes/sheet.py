"""A whole table of quotes: its cells, which may have no value, and what its title and captions say."""

import re
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from asymcli.calibration.quotes.dates import CLOCK
from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.structure import SIGN
from asymcli.tables.cells import Batch, as_text, shown
from asymcli.tables.numbers import are_numbers
from asymcli.tables.read import Table

_NO_VALUE = r"(?i)^(|[-–—.]+|nan?|nat|#?n/a.*|n\.a\.|null|none)$"
_NUMBER = r"\d{1,3}(?:,\d{3})+\.\d+|\d+(?:\.\d+)?"
_SPOT_NAME = r"(?i)\b(?:last|spot|underlying)(?: price)?"
_SPOT = re.compile(rf"{_SPOT_NAME}[\s:=]+({_NUMBER})(?=\s|$)")
_NAME_LAST_AND_CHANGE = re.compile(rf"[^\t]*[A-Za-z][^\t]*\t({_NUMBER})\t[-+]?[\d.]+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"\b(?:\d\d?[- ]?{_MONTH}[- ]?(?:\d\d)?\d\d|{_MONTH} \d\d?,?\s\d{{4}}"
    r"|\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[/.]\d\d?[/.](?:\d\d)?\d\d)(?!\d)",
    re.IGNORECASE,
)
_DAYS_LEFT = re.compile(r"\((\d+) ?(?:d|days?|dte)?\)", re.IGNORECASE)
_EXPIRY = re.compile(r"\b(exp\b|expir|matur)", re.IGNORECASE)
_SIDE = re.compile(r"\b(call|put)s?\b", re.IGNORECASE)


Caption = tuple[int, str]
"""A line of text above some quotes, and the index of the first row below it."""


class Sheet:
    """A table read whole. Among quotes, rows that are captions, or that repeat the header, have no values."""

    def __init__(self, table: Table, things: str = "quotes") -> None:
        self.table, self.source = table, table.source
        self.names = [" ".join(name.split()) for name in table.header]
        self._batches = table.whole(things, capacity.QUOTE_ROWS)
        self.rows = np.concatenate([batch.rows for batch in self._batches])
        self._title = ["\t".join(cell.strip()[:200] for cell in row).strip() for row in table.title]
        self._captions: list[Caption] = []
        starts = np.cumsum([0, *map(len, self._batches)])
        self._blank = [
            self._not_quotes(batch, start) if things == "quotes" else False
            for batch, start in zip(self._batches, starts, strict=False)
        ]

    def error(self, index: int, column: int, problem: str) -> InputError:
        return self.table.error(self.rows[index], column, problem)

    def text(self, column: int) -> pa.Array:
        return pa.concat_arrays(self._texts(column))

    def distinct(self, column: int) -> tuple[list[str], np.ndarray]:
        """The column's different texts, and each row's position among them."""
        encoded = self.text(column).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def each(self, column: int, read: Callable[[str], float]) -> Column:
        """What `read` makes of each cell, or NaN. Its `ValueError` says what is wrong with one."""
        texts, places = self.distinct(column)
        values = np.full(len(texts), np.nan)
        for place, text in enumerate(texts):
            try:
                values[place] = read(text) if text else np.nan
            except ValueError as error:
                raise self.error(int(np.argmax(places == place)), column, f"{shown(text)} {error}") from None
        return values[places]

    def numbers(self, column: int, suffix: str = "") -> Column:
        """NaN where there is none. A header such as `Rate (%)` gives the unit. A `suffix` is cut off."""
        parts = []
        for batch, text in zip(self._batches, self._texts(column), strict=True):
            filled = pc.not_equal(text, "").to_numpy(zero_copy_only=False)
            parts.append(np.full(len(batch), np.nan))
            if suffix and pc.match_substring_regex(text, suffix).true_count:
                cells = list(batch.columns)
                cells[column] = pc.replace_substring_regex(text, suffix, "")
                batch = Batch(cells, batch.rows)
            if filled.any():
                by_header = self._headed_percent(column) and not pc.match_substring(text, "%").true_count
                parts[-1][filled] = self.table.numbers(batch.only(filled), column) / (100 if by_header else 1)
        return np.concatenate(parts)

    def in_percent(self, column: int) -> bool:
        """Whether the header or the cells say so."""
        return self._headed_percent(column) or bool(pc.match_substring(self.text(column), "%").true_count)

    def spot(self) -> float:
        """The spot that the title gives, beside its label or below it, or NaN."""
        for line, below in zip(self._title, [*self._title[1:], ""], strict=False):
            stacked = zip(line.split("\t"), below.split("\t"), strict=False)
            labelled = (_SPOT.fullmatch(f"{label} {value}") for label, value in stacked)
            found = (_SPOT.search(line), _NAME_LAST_AND_CHANGE.fullmatch(line), *labelled)
            if match := next(filter(None, found), None):
                return float(match[1].replace(",", ""))
        return np.nan

    def title_date(self) -> str | None:
        """The title's one date that is not an expiry, with the time of day that follows it."""
        captions = {text for _, text in self.expiry_captions}
        lines = [line for line in self._title if line not in captions]
        found = {match[0]: line[match.end() :] for line in lines for match in DATE.finditer(line)}
        if len(found) != 1:
            return None
        ((day, rest),) = found.items()
        clock = CLOCK.search(rest)
        return " ".join([*day.split(), clock[0].strip()] if clock else day.split())

    @cached_property
    def expiry_captions(self) -> list[Caption]:
        """The captions that give a date. The first section's is a line of the title."""
        below = [(row, text) for row, text in self._captions if DATE.search(text) and row < len(self.rows)]
        dated = list(filter(DATE.search, self._title))
        first = [line for line in dated if _EXPIRY.search(line) or _DAYS_LEFT.search(line)]
        return [(0, line) for line in first or dated[-1:] * bool(below)] + below

    def section_expiries(self, day_of: Callable[[str], float]) -> Column:
        """For each row, `day_of` the date in the caption above it, or NaN."""

        def expiry(text: str) -> float:
            dates = DATE.findall(_EXPIRY.split(text, maxsplit=1)[-1]) or DATE.findall(text)
            try:
                return day_of(" ".join(dates[0].split()))
            except ValueError as error:
                raise InputError(f"{self.source}: the caption's {shown(dates[0])} {error}") from None

        return self._down(self.expiry_captions, expiry)

    def section_days(self) -> Column:
        """For each row, the days to expiry that its caption gives in brackets, or NaN."""
        return self._down(self.expiry_captions, lambda text: float([*_DAYS_LEFT.findall(text), "nan"][0]))

    def section_signs(self) -> Column:
        """1 under a caption that speaks of calls alone, −1 under one of puts, and otherwise 0."""
        captions = [*((0, line) for line in self._title), *self._captions]
        sided = [(start, text) for start, text in captions if len({*_SIDE.findall(text.lower())}) == 1]
        return np.nan_to_num(self._down(sided, lambda text: SIGN[_SIDE.findall(text.lower())[0]]))

    def _down(self, captions: list[Caption], read: Callable[[str], float]) -> Column:
        """What `read` makes of the caption above each row, or NaN."""
        starts, values = np.array([(0, np.nan), *((start, read(text)) for start, text in captions)]).T
        return values[np.searchsorted(starts, np.arange(len(self.rows)), "right") - 1]

    def _headed_percent(self, column: int) -> bool:
        return bool(re.search(r"(?<![\d.])%|pct|percent", self.names[column], re.IGNORECASE))

    def _texts(self, column: int) -> list[pa.Array]:
        texts = [pc.utf8_trim_whitespace(as_text(batch.columns[column])) for batch in self._batches]
        return [
            pc.if_else(pc.or_(pc.match_substring_regex(text, _NO_VALUE), blank), "", text)
            for text, blank in zip(texts, self._blank, strict=True)
        ]

    def _not_quotes(self, batch: Batch, start: int) -> pa.Array:
        """Which rows repeat the header or are captions. The captions' text is kept."""
        texts = [pc.utf8_trim_whitespace(as_text(cells)) for cells in batch.columns]
        filled = sum(pc.binary_length(text).to_numpy() > 0 for text in texts)
        headers = (pc.equal(text, name.strip()) for text, name in zip(texts, self.table.header, strict=True))
        blank = np.all([each.to_numpy(zero_copy_only=False) for each in headers], axis=0)
        # A caption has one cell, or two: a label and its value, or a text above each side.
        short = np.flatnonzero(np.less_equal(filled, min(2, len(texts) - 1)))
        cells = [text.take(short) for text in texts]
        has_number = np.any([are_numbers(each) for each in cells], axis=0)
        blank[short] |= ~has_number | (np.take(filled, short) < 2)
        rows = zip(short[~has_number], *(each.filter(~has_number).to_pylist() for each in cells), strict=True)
        self._captions += [(start + index + 1, " ".join(filter(None, row))[:200]) for index, *row in rows]
        return pa.array(blank)
