"""What an option's symbol says: its root, expiry, type and strike, and the exchange whose rules apply."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from asymcli.calibration.chain import Chain
from asymcli.calibration.quotes.sheet import Sheet
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.tables.cells import shown


class Exchange(NamedTuple):
    """When options expire: a time zone, and seconds after midnight there."""

    zone: str | None
    expiry: int


US = Exchange("America/New_York", 16 * 3600)
CRYPTO = Exchange("UTC", 8 * 3600)  # Deribit's contract specifications
UNKNOWN = Exchange(None, 16 * 3600)
# Cboe and Nasdaq settle these roots on the opening prices. SPXW, NDXP and RUTW settle at the close.
MORNING_ROOTS, US_OPEN = ("SPX", "NDX", "RUT", "DJX", "VIX", "VIXW"), 9 * 3600 + 1800
EUROPEAN_ROOTS = (*MORNING_ROOTS, "SPXW", "NDXP", "RUTW", "XSP", "XEO", "XND", "MRUT", "MXEA", "MXEF")

_STRIKE = r"(?P<strike>\d+([.D]\d+)?)"  # Deribit writes 0.625 as 0d625
_CRYPTO = r"(?P<root>[A-Z0-9]+[-_A-Z]*)-(?P<date>{})-" + _STRIKE + "-(?P<kind>[CP])(-[A-Z]+)?"
_BLOOMBERG = r"(?P<root>\w+){} (?P<date>\d\d?/\d\d?/\d\d) (?P<kind>[CP])" + _STRIKE + ".*"
_FORMS = (
    # OCC
    (r"(O:|\.)?(?P<root>[A-Z][A-Z0-9.]{0,5}) *(?P<date>\d{6})(?P<kind>[CP])" + _STRIKE, "%y%m%d", US),
    (_BLOOMBERG.format(" US"), "%m/%d/%y", US),
    (_BLOOMBERG.format(r"( \w\w)?"), "%m/%d/%y", UNKNOWN),
    (_CRYPTO.format(r"\d\d?[A-Z]{3}\d\d"), "%d%b%y", CRYPTO),
    (_CRYPTO.format(r"\d{6}"), "%y%m%d", CRYPTO),
    # Cboe's until 2019. The letter is the month: A to L for calls and M to X for puts.
    (r".*\((?P<root>[A-Z]+\d?)(?P<date>\d{4})(?P<month>[A-X])" + _STRIKE + r"(-\w+)?\)", "%y%d %m", US),
)  # fmt: skip
_strptime = lru_cache(1024)(datetime.strptime)
_PATTERNS = [(re.compile(pattern), date_format, exchange) for pattern, date_format, exchange in _FORMS]
# What a weekly, quarterly or afternoon series adds to the root of an index. C and CP are two companies.
_SERIES = re.compile(r"(?<=.{3})(W|P|Q|PM)$")


class Symbols(NamedTuple):
    """What each row's symbol says. A row without one has NaN, and an empty root."""

    root: np.ndarray
    expiry: Column  # as `date.toordinal` counts
    sign: Column
    strike: Column
    exchange: Exchange


def read_symbols(sheet: Sheet, columns: Sequence[int]) -> Symbols | None:
    """Read the first of the columns that mostly holds options' symbols, or return None."""
    for column in columns:
        texts, places = sheet.distinct(column)
        parsed = [_parse(text.upper()) for text in texts]
        if 2 * sum(map(bool, parsed)) > sum(map(bool, texts)):
            roots = np.array([each[0] if each else "" for each in parsed])[places]
            expiry, sign, strike = np.array([each[2:] if each else [np.nan] * 3 for each in parsed])[places].T
            return Symbols(roots, expiry, sign, strike, next(filter(None, parsed))[1])
    return None


def choose_root(chain: Chain, roots: np.ndarray, chosen: str | None) -> None:
    """Keep the `chosen` root, or else the standard contracts of the one underlying, such as SPX and SPXW."""
    names = sorted(set(roots[chain.used].tolist()) - {""})
    listed = ", ".join(map(shown, names[:5]))
    if chosen is not None:
        if chosen.upper() not in names:
            found = f"its roots are {listed}" if names else "it has no symbols, and no column of roots"
            raise InputError(f"{chain.source}: there is no root {shown(chosen)}; {found}")
        chain.drop("another root", (roots != chosen.upper()) & (roots != ""))
        return
    # After a merger, spin-off or special dividend, the OCC adds a digit to the root of the old contracts.
    plain = [name.replace(".", "") for name in names]
    adjusted = [name for name in names if name[-1].isdigit() and name[:-1] in plain]
    standard = [name for name in names if name not in adjusted]
    if any(standard[0] not in (name, _SERIES.sub("", name)) for name in standard):
        raise InputError(
            f"{chain.source}: the quotes are on {len(standard)} underlyings ({listed}). "
            f"Choose one, as in root={standard[0]}"
        )
    if adjusted:
        chain.drop("adjusted contract", np.isin(roots, adjusted))
        chain.notes.append(
            f"The root {adjusted[0]} is an adjusted contract with another deliverable, and is left out. "
            f"root={adjusted[0]} fits it alone."
        )


def _parse(text: str) -> tuple[str, Exchange, int, int, float] | None:
    for pattern, date_format, exchange in _PATTERNS:
        if match := pattern.fullmatch(text[:80]):
            date, kind, strike = match["date"], match.groupdict().get("kind"), match["strike"]
            if kind is None:
                is_put, month = divmod(ord(match["month"]) - ord("A"), 12)
                date, kind = f"{date} {month + 1}", "CP"[is_put]
            unit = 1000 if len(strike) == 8 and strike.isdecimal() else 1
            with suppress(ValueError):
                day, sign = _strptime(date, date_format).toordinal(), 1 if kind == "C" else -1
                return match["root"], exchange, day, sign, float(strike.replace("D", ".")) / unit
    return None
