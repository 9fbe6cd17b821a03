"""What an option's symbol says: its underlying, expiry, type and strike."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from asymcli.calibration.quotes.sheet import Sheet
from asymcli.core.box import Column

_STRIKE = r"(?P<strike>\d+(\.\d+)?)"
_CRYPTO = r"(?P<root>[A-Z]+)[-_A-Z]*-(?P<date>{})-" + _STRIKE + "-(?P<kind>[CP])"
_FORMS = (
    (r"(O:|\.)?(?P<root>[A-Z][A-Z0-9.]{0,5}) *(?P<date>\d{6})(?P<kind>[CP])" + _STRIKE, "%y%m%d"),  # OCC
    # Bloomberg
    (r"(?P<root>\w+)( \w\w)? (?P<date>\d\d?/\d\d?/\d\d) (?P<kind>[CP])" + _STRIKE + ".*", "%m/%d/%y"),
    (_CRYPTO.format(r"\d\d?[A-Z]{3}\d\d"), "%d%b%y"),  # Deribit
    (_CRYPTO.format(r"\d{6}"), "%y%m%d"),
    # CBOE's until 2019. The letter is the month: A to L for calls and M to X for puts.
    (r".*\((?P<root>[A-Z]+)(?P<date>\d{4})(?P<month>[A-X])" + _STRIKE + r"(-\w+)?\)", "%y%d %m"),
)  # fmt: skip
_PATTERNS = [(re.compile(pattern), date_format) for pattern, date_format in _FORMS]


class Symbols(NamedTuple):
    """NaN where a row has none."""

    expiry: Column  # as `date.toordinal` counts
    sign: Column
    strike: Column
    roots: set[str]
    crypto: bool


def read_symbols(sheet: Sheet, columns: Sequence[int]) -> Symbols | None:
    """From the first of the columns that mostly holds options' symbols."""
    for column in columns:
        texts, places = sheet.distinct(column)
        parsed = [_parse(text.upper()) for text in texts]
        roots = {each[0] for each in parsed if each}
        if 2 * sum(map(bool, parsed)) > sum(map(bool, texts)):
            expiry, sign, strike = np.array([each[1:] if each else [np.nan] * 3 for each in parsed])[places].T
            return Symbols(expiry, sign, strike, roots, any(text.endswith("-C") for text in texts))
    return None


def _parse(text: str) -> tuple[str, int, int, float] | None:
    for pattern, date_format in _PATTERNS:
        if match := pattern.fullmatch(text[:80]):
            date, kind, strike = match["date"], match.groupdict().get("kind"), match["strike"]
            if kind is None:
                is_put, month = divmod(ord(match["month"]) - ord("A"), 12)
                date, kind = f"{date} {month + 1}", "CP"[is_put]
            unit = 1000 if len(strike) == 8 and strike.isdecimal() else 1
            with suppress(ValueError):
                return match["root"], _day(date, date_format), 1 if kind == "C" else -1, float(strike) / unit
    return None


@lru_cache(maxsize=1024)
def _day(text: str, date_format: str) -> int:
    return datetime.strptime(text, date_format).toordinal()
