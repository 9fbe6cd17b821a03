"""Dates and times of day as vendors write them. Day and month are never guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo

from dateutil import parser, tz

from asymcli.calibration.settings import DateOrder

_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_TIME = re.compile(r"(T|,? +(at +|@ +)?)\d\d?:\d\d.*")
_COUNT = re.compile(r"\d+(\.\d*)?(e\+?\d+)?")
CLOCK = re.compile(
    r"(?<![\d:+-])(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?(?: ?([AaPp])[Mm]\b)?"
    r" ?((?:UTC|GMT)?[-+]\d\d(?::?\d\d)?|[A-Z][a-z]+/\w+|[A-Z]{1,4}\b)?"
)
DAY = 86_400  # seconds
_EXCEL_EPOCH, _UNIX_EPOCH = datetime(1899, 12, 30), datetime(1970, 1, 1, tzinfo=UTC)
# People write EST all year, so an abbreviation stands for its place.
_ZONES = {
    **dict.fromkeys(("Z", "GMT"), "UTC"),
    **dict.fromkeys(("ET", "EST", "EDT"), "America/New_York"),
    **dict.fromkeys(("CT", "CST", "CDT"), "America/Chicago"),
    **dict.fromkeys(("PT", "PST", "PDT"), "America/Los_Angeles"),
    **dict.fromkeys(("CET", "CEST"), "Europe/Berlin"),
}


def without_time(text: str) -> str:
    """The date of a timestamp."""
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
    """Read a date as `date.toordinal` counts it, or raise a `ValueError` that says what is wrong."""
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
        if _COUNT.fullmatch(text):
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


def time_of(text: str) -> tuple[int, tzinfo | None] | None:
    """The seconds since midnight that a time or timestamp shows, and its zone if it has one.

    >>> time_of("October 1, 2025 at 6:03 PM"), time_of("2025-10-01")
    ((64980, None), None)
    """
    if _COUNT.fullmatch(text):
        moment = _counted(float(text))
        return 3600 * moment.hour + 60 * moment.minute + moment.second, moment.tzinfo
    if not (match := CLOCK.search(text)):
        return None
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    if hour > 23 or minute > 59:
        raise ValueError("has no time of day. Write it as 16:00")
    if match[4]:
        hour = hour % 12 + 12 * (match[4] in "Pp")
    zone = None
    if name := match[5]:
        if name[-1].isdigit():
            zone = parser.parse(f"00:00{name.lstrip('UTCGM')}").tzinfo
        elif (zone := tz.gettz(_ZONES.get(name, name))) is None:
            raise ValueError(f"has an unknown time zone, {name}. Write an offset, as in 16:00+05:30")
    return 3600 * hour + 60 * minute + second, zone


def _counted(number: float) -> datetime:
    """20251219, a spreadsheet's count of days, or Unix time in any unit from seconds to nanoseconds."""
    if 20_000 < number < 80_000:
        return _EXCEL_EPOCH + timedelta(seconds=round(number * DAY))
    if number < 1e8:
        return datetime.fromisoformat(f"{number:.0f}")
    while number > 1e11:
        number /= 1000
    return _UNIX_EPOCH + timedelta(seconds=number)
