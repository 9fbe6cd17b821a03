"""The spot and the date, where the rows above the header state them."""

import re
from collections.abc import Sequence

_NUMBER = r"\d{1,3}(?:,\d{3})+\.\d+|\d+(?:\.\d+)?"
_SPOT = re.compile(rf"\b(?:last|spot|underlying)(?: price)?[\s:=]+({_NUMBER})(?=\s|$)", re.IGNORECASE)
_NAME_LAST_AND_CHANGE = re.compile(rf"[^\t]*[A-Za-z][^\t]*\t({_NUMBER})\t[-+]?[\d.]+")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\b(?:{_MONTH} \d\d?,? \d{{4}}|\d\d?[- ]{_MONTH}[- ]\d{{4}}"
    r"|\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})\b",
    re.IGNORECASE,
)


def _lines(title: Sequence[Sequence[str]]) -> list[str]:
    return ["\t".join(cell.strip()[:200] for cell in row).strip() for row in title]


def spot_in(title: Sequence[Sequence[str]]) -> float | None:
    for line in _lines(title):
        if match := _SPOT.search(line) or _NAME_LAST_AND_CHANGE.fullmatch(line):
            return float(match[1].replace(",", ""))
    return None


def date_in(title: Sequence[Sequence[str]]) -> str | None:
    """The one date that is not an expiry."""
    lines = [line for line in _lines(title) if not re.search(r"\b(expir|matur)", line, re.IGNORECASE)]
    dates = {text for line in lines for text in _DATE.findall(line)}
    return dates.pop() if len(dates) == 1 else None
