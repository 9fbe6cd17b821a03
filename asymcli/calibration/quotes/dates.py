"""Dates as vendors write them. Day and month are never guessed."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta

from dateutil import parser

from asymcli.calibration.settings import DateOrder

_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_TIME = re.compile(r"(T|,? +(at +|@ +)?)\d\d?:\d\d.*")
_EXCEL_EPOCH, _UNIX_EPOCH = date(1899, 12, 30), date(1970, 1, 1)


def without_time(text: str) -> str:
    return _TIME.sub("", text)


def order_shown(texts: Iterable[str]) -> DateOrder | None:
    """The order of day and month, if some date can only be read one way. Dots follow the day."""
    for match in filter(None, (_NUMERIC.fullmatch(without_time(text)) for text in texts)):
        if int(match[3]) > 12:
            return "month-first"
        if int(match[1]) > 12 or match[2] == ".":
            return "day-first"
    return None


def day_of(text: str, order: DateOrder | None) -> int:
    """As `date.toordinal` counts. The `ValueError` says what is wrong."""
    if match := _NUMERIC.fullmatch(text):
        first, second, year = int(match[1]), int(match[3]), match[4]
        if order is None and first != second:
            raise ValueError(
                "could have the day or the month first. Add dates=day-first or dates=month-first"
            )
        day, month = (first, second) if order == "day-first" else (second, first)
        text = f"{year if len(year) == 4 else parser.parserinfo().convertyear(int(year))}-{month:02}-{day:02}"
        try:
            return date.fromisoformat(text).toordinal()
        except ValueError:
            raise ValueError(f"is not a {order} date") from None
    try:
        if re.fullmatch(r"[\d.]+(e\+?\d+)?", text) and not re.fullmatch(r"\d{4}\.\d+\.\d+", text):
            return _counted(float(text)).toordinal()
        # What the text leaves out comes from the default, so two defaults show whether it is whole.
        one, other = (
            parser.parse(text[:60], default=datetime(n + 2000, n, n), ignoretz=True) for n in (1, 3)
        )
    except (ValueError, OverflowError):
        raise ValueError("is not a date. Write it as 2025-12-19") from None
    if one != other:
        raise ValueError("lacks its day or its year. Write it as 2025-12-19")
    return one.toordinal()


def _counted(number: float) -> date:
    """20251219, a spreadsheet's count of days, or Unix time in any unit from seconds to nanoseconds."""
    if 20_000 < number < 80_000:
        return _EXCEL_EPOCH + timedelta(int(number))
    if number < 1e8:
        return date.fromisoformat(f"{number:.0f}")
    while number > 1e11:
        number /= 1000
    return _UNIX_EPOCH + timedelta(seconds=number)
