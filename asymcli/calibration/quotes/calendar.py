"""When the quotes were made, and the years from then to each expiry and ex-dividend date.

A moment is a count of seconds, `date.toordinal() · 86,400` at midnight, on the exchange's own clock. Midnight
stands for a date that has no time of day, except in a timestamp of a crypto exchange, which never closes.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import cache, partial
from pathlib import Path

import numpy as np
from dateutil import tz

from asymcli.calibration.chain import UNITLESS, Dividends, first_known
from asymcli.calibration.quotes.dates import CLOCK, DAY, day_of, order_shown, time_of, without_time
from asymcli.calibration.quotes.layout import Fields, fields_of, words_of
from asymcli.calibration.quotes.sheet import DATE, Sheet
from asymcli.calibration.quotes.symbols import CRYPTO, UNKNOWN, US, US_OPEN, Exchange
from asymcli.calibration.settings import CalibrationSettings
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.tables.cells import shown
from asymcli.tables.read import frame_table, open_table

DAYS_A_YEAR = 365
LONGEST_YEARS = 30  # longer maturities are days, if all are whole numbers or above 1
_USUAL_YEARS = (0, 1, 2, 3, 4, 5, 7, 10, 15, 20, 25, 30)  # 6, 12 or 14 are as likely to be months or days
_ZONED = re.compile(r"^\d{10}|:\d\d(\.\d+)? ?(Z|UTC|GMT|[-+]\d)")  # Unix time, or a clock with its zone
TENOR = re.compile(r"(\d+(?:\.\d+)?) ?([dwmy])(?:(?:ay|eek|k|onth|o|ear|r)s?)?", re.IGNORECASE)
_YEARS = re.compile(r"[-+]?\d{0,4}([.,]\d*)?([eE]-\d+)?")
_YEARS_IN = {"d": 1 / DAYS_A_YEAR, "w": 7 / DAYS_A_YEAR, "m": 1 / 12, "y": 1.0}
_YEAR = DAYS_A_YEAR * DAY
_FRIDAY, _SATURDAY = 4, 5
_OTHER_EVENTS = re.compile(r"ex|div(idend)?|earnings|first|last|list(ed|ing)|issue|settle(ment)?|delivery")
_EX_DATES = ("ex_date", "exdate", "ex_dividend_date", "date", "days")
_AMOUNTS = ("amount", "dividend", "dividends")


class Calendar:
    """The dates of all the files of one chain, read in one order of day and month.

    `stamps` has the moment of each row of each sheet, or NaN. `now` is the one moment of the chain.
    """

    def __init__(
        self, sheets: Sequence[tuple[Sheet, Fields]], exchange: Exchange, settings: CalibrationSettings
    ) -> None:
        self._exchange, self._settings = exchange, settings
        self._zone = tz.gettz(exchange.zone) if exchange.zone else None  # or else the first that is named
        self.notes: list[str] = []
        self.unitless = False  # whether whole numbers of no stated unit were taken as years
        texts = [sheet.title_date() or "" for sheet, _ in sheets]
        for sheet, fields in sheets:
            columns = [fields[name][0] for name in ("expiry", "maturity", "date") if name in fields]
            texts += [text for column in columns for text in sheet.distinct(column)[0]]
            texts += [text for _, caption in sheet.expiry_captions for text in DATE.findall(caption)]
        self._order = settings.dates or order_shown(texts)
        self._day = cache(lambda text: day_of(text, self._order))
        self._unread: InputError | None = None  # a title's date, which matters only if nothing replaces it
        self.stamps = [self._stamps(sheet, fields) for sheet, fields in sheets]
        self.now, self.timed = self._now(sheets[0][0].source)
        self.timed |= exchange == CRYPTO and self.now > 0 and _has_timestamps(*sheets[0])

    def maturities(
        self, sheet: Sheet, fields: Fields, by_symbol: Column | None, morning: np.ndarray
    ) -> Column:
        """Each row's years to expiry. `morning` marks the options that settle on the opening prices."""
        if self._settings.expiry is not None:
            return self._until(sheet, np.full(len(sheet.rows), self._key("expiry")), morning)
        columns = [column for name in ("years", "maturity", "expiry") for column in fields.get(name, ())]
        for column in columns:
            texts = list(filter(None, sheet.distinct(column)[0]))
            if texts and _mostly(_YEARS, texts):
                return self._years(sheet, column, is_stated=column in fields.get("years", ()))
            if texts and _mostly(TENOR, texts):
                return sheet.each(column, _tenor)
        if np.isnan(self.now) or not (columns or by_symbol is not None):
            days = sheet.numbers(fields["days"][0]) if "days" in fields else sheet.section_days()
            if "days" in fields or np.isfinite(days).any():
                if (days % 1 > 0).any() or not (self.timed or self._settings.time):
                    return days / DAYS_A_YEAR
                if self.timed:
                    return self._until(sheet, (self.now // DAY + days) * DAY, morning)
                return (days * DAY + self._hours(morning) - self._clock("time")) / _YEAR
        expiry = np.full(len(sheet.rows), np.nan) if by_symbol is None else by_symbol * DAY
        if columns and np.isnan(expiry).any():
            expiry = first_known(_merged(sheet.each(columns[0], self._moment)), expiry)
        elif by_symbol is None:
            expiry = sheet.section_expiries(self._moment) if sheet.expiry_captions else self._named(sheet)
        return self._until(sheet, expiry, morning)

    def dividends(self) -> Dividends:
        """The key `dividends`. A share opens without its dividend on the ex-date."""
        if not (given := self._settings.dividends):
            return Dividends()
        if isinstance(given, str):
            with open_table(Path(given).expanduser(), [*_EX_DATES, *_AMOUNTS]) as table:
                sheet = Sheet(table, "dividends")
        else:
            rows = {"date": [str(day) for day, _ in given], "amount": [amount for _, amount in given]}
            sheet = Sheet(frame_table(rows, (), {}), "dividends")
            sheet.source = sheet.table.source = "dividends"
        when, size = sheet.table.find_any(_EX_DATES, 0), sheet.table.find_any(_AMOUNTS, 1)
        if when == size or size >= len(sheet.table.header) or DATE.match(sheet.names[when]):
            raise InputError(f"{sheet.source} needs columns 'ex_date' and 'amount'; {sheet.table.listing()}")
        if "days" in words_of(sheet.names[when]):
            times = sheet.numbers(when) / DAYS_A_YEAR
        else:
            order = self._settings.dates or order_shown(sheet.distinct(when)[0])
            days = sheet.each(when, lambda text: day_of(without_time(text), order or self._order))
            times = (days * DAY + US_OPEN * self.timed - self._known(sheet)) / _YEAR
            times[days <= self.now // DAY] = 0.0
        amounts = sheet.numbers(size, r"^[$€£]")
        if (bad := ~(amounts >= 0) & (times > 0)).any():
            raise sheet.error(int(np.argmax(bad)), size, "a dividend needs an amount of zero or more")
        if (bad := np.isnan(times) & (amounts > 0)).any():
            raise sheet.error(int(np.argmax(bad)), when, "a dividend needs an ex-date")
        if not (times > 0).any():
            raise InputError(f"{sheet.source}: no ex-date is after the quotes' date. List those to come")
        ahead = np.argsort(times)[np.sort(times) > 0]
        return Dividends(times[ahead], amounts[ahead])

    def _years(self, sheet: Sheet, column: int, is_stated: bool) -> Column:
        """Read a column of plain numbers as years, unless they could as well be days or months."""
        years, name = sheet.numbers(column), sheet.names[column]
        are_whole = not (years % 1 > 0).any()
        if (years > LONGEST_YEARS).any() and (np.nanmin(years) > 1 or are_whole):
            problem = f"is too many years. If these are days, add --column 'days={name}'"
            raise sheet.error(int(np.nanargmax(years)), column, f"{np.nanmax(years):g} {problem}")
        if are_whole and not is_stated:
            self.unitless = True
            if (odd := (years > 0) & ~np.isin(years, _USUAL_YEARS)).any():
                problem = f"{years[odd][0]:g} could be days, months or years. {UNITLESS}"
                raise sheet.error(int(odd.argmax()), column, problem)
        return years

    def _stamps(self, sheet: Sheet, fields: Fields) -> Column:
        if "date" in fields and not _are_times(sheet, fields["date"][0]):
            stamps = sheet.each(fields["date"][0], self._moment)
        else:
            stamps = np.full(len(sheet.rows), self._undated(sheet))
        days = first_known(stamps, self._key("date")) // DAY
        for column in fields.get("time", ())[:1]:
            if not _are_times(sheet, column):  # whole timestamps count if they are of the quotes' one date
                with suppress(InputError):
                    whole = sheet.each(column, self._moment)
                    stamps = whole if (whole // DAY == first_known(days, whole[0] // DAY)).all() else stamps
            elif last := int(np.nanmax(days, initial=0.0)):
                clock = sheet.each(column, partial(self._moment, day=last)) - last * DAY
                stamps = days * DAY + np.nan_to_num(clock)
        return stamps

    def _undated(self, sheet: Sheet) -> float:
        """The moment in the title, or in the one column of an unknown name that has one date throughout."""
        names = dict(enumerate(sheet.names))
        known = {column for columns in fields_of(names).values() for column in columns}
        found = [
            column
            for column in names.keys() - known
            if DATE.match(sheet.text(column)[0].as_py())
            and not any(map(_OTHER_EVENTS.fullmatch, words_of(names[column])))
            and len({*map(without_time, sheet.distinct(column)[0])} - {""}) == 1
        ]
        titled = self._titled(sheet)
        if len(found) != 1 or self._settings.date is not None:
            return titled
        moment, name = float(np.nanmax(sheet.each(found[0], self._moment))), shown(names[found[0]])
        if abs(titled // DAY - moment // DAY) > 0:
            day = date.fromordinal(int(moment // DAY))
            problem = f"the title has {sheet.title_date()}, and the column {name} {day}"
            self._unread = InputError(f"{sheet.source}: {problem}. Give the quotes' date with date=")
            return np.nan
        self.notes.append(f"The column {name} is taken as the quotes' date.")
        return float(np.fmax(titled, moment))

    def _titled(self, sheet: Sheet) -> float:
        """When the title says the file was saved or, if the market was shut then, its last close."""
        if not (text := sheet.title_date()):
            return np.nan
        try:
            moment = self._moment(text)
        except ValueError as error:
            self._unread = InputError(f"{sheet.source}: the title's {shown(text)} {error}")
            return np.nan
        if self._exchange == CRYPTO:
            return moment
        day, clock = divmod(int(moment), DAY)
        if self._exchange != US:
            clock = 0  # it may be the clock of the computer that saved the file
        elif 0 < clock < US_OPEN:
            day, clock = day - 1, US.expiry
        last = day - max(date.fromordinal(day).weekday() - _FRIDAY, 0)
        clock = US.expiry if clock and last < day else min(clock, US.expiry)
        if last != moment // DAY:
            self.notes.append(f"The market was shut on {text}, so the quotes are from its last close.")
        return float(last * DAY + clock)

    def _now(self, source: str) -> tuple[float, bool]:
        """The latest moment of the chosen date, or NaN, and whether it has a time of day."""
        stamps, now = np.concatenate(self.stamps), self._key("date")
        days = np.unique(stamps[np.isfinite(stamps)] // DAY).astype(int).tolist()
        self.is_panel = len(days) > 1
        if self.is_panel and now // DAY not in days:
            first, last = date.fromordinal(days[0]), date.fromordinal(days[-1])
            source += " with the other files" * (len(self.stamps) > 1)
            raise InputError(
                f"{source} has {len(days)} dates, from {first} to {last}. Choose, as in date={last}"
            )
        if np.isnan(now) and days:
            now = days[0] * DAY
        if np.isnan(now):
            return now, False
        if self._settings.time is not None:
            return self._key("time", int(now // DAY)), True
        if not now % DAY:
            now = stamps[stamps // DAY == now // DAY].max(initial=now)
        return now, bool(now % DAY)

    def _known(self, sheet: Sheet) -> float:
        if np.isnan(self.now):
            raise self._unread or InputError(
                f"{sheet.source}: the quotes' own date is not in the file. Add date=YYYY-MM-DD"
            )
        return self.now

    def _until(self, sheet: Sheet, expiry: Column, morning: np.ndarray) -> Column:
        now, (day, clock) = self._known(sheet), np.divmod(expiry, DAY)
        start = datetime.fromordinal(int(now // DAY)) + timedelta(seconds=now % DAY)
        # The close of an unknown exchange can be assumed on its own clock, but not in UTC.
        known = self._exchange != UNKNOWN or self._settings.expiry_time or (clock > 0).any()
        if not (self.timed and (known or start.replace(tzinfo=self._zone).utcoffset() != timedelta())):
            advice = " With expiry_time=, the time of day would count." * self.timed
            self.notes.append(f"Maturities are days from {start:%Y-%m-%d}, over {DAYS_A_YEAR}.{advice}")
            return (day - now // DAY) / DAYS_A_YEAR
        if self._exchange == US:  # until 2015, options that settled on a Friday bore the Saturday's date
            day = day - ((day - 1) % 7 == _SATURDAY)
        clock = np.where((clock > 0) & ~morning, clock, self._hours(morning))
        hours = " or ".join(f"{c // 3600:02.0f}:{c // 60 % 60:02.0f}" for c in np.unique(clock[day > 0])[:3])
        zone = f" ({self._exchange.zone})" if self._exchange.zone else ""
        self.notes.append(f"Maturities run from {start:%Y-%m-%d %H:%M} to {hours} on the last day{zone}.")
        return (day * DAY + clock - now) / _YEAR

    def _hours(self, morning: np.ndarray) -> Column:
        """When on its last day each option expires."""
        return np.where(morning, US_OPEN, first_known(self._clock("expiry_time"), self._exchange.expiry))

    def _named(self, sheet: Sheet) -> Column:
        """The expiry in the name of a file, where that holds one date after the quotes' own."""
        later = set()
        for text in re.findall(r"(?<!\d)20\d\d-?\d\d-?\d\d(?!\d)", Path(sheet.source).name):
            with suppress(ValueError):
                later |= {self._day(text)} if self._day(text) * DAY > self.now else set()
        if len(later) != 1:
            raise InputError(f"{sheet.table.missing(['maturity', 'expiry'])[0]}. Or add expiry=DATE")
        self.notes.append("The expiry is the date in the file's name.")
        return np.full(len(sheet.rows), float(later.pop() * DAY))

    def _moment(self, text: str, day: int | None = None) -> float:
        day = day or self._day(without_time(text))
        clock, zone = time_of(text) or (0, None)
        if zone and (clock or self._exchange == CRYPTO):
            self._zone = self._zone or zone
            moment = datetime.fromordinal(day).replace(tzinfo=zone) + timedelta(seconds=clock)
            moment = moment.astimezone(self._zone)
            day, clock = moment.toordinal(), 3600 * moment.hour + 60 * moment.minute + moment.second
        return float(day * DAY + clock)

    def _key(self, name: str, day: int | None = None) -> float:
        """The moment that a key gives, or NaN. With a `day`, it gives only the time."""
        if (value := getattr(self._settings, name)) is None:
            return np.nan
        text = str(value)
        try:
            if day and not CLOCK.fullmatch(text):
                raise ValueError("is not a time of day. Write it as 16:00, or with its zone as '21:00 UTC'")
            order = self._settings.dates or order_shown([text])
            return self._moment(text, day or day_of(without_time(text), order))
        except ValueError as error:
            raise InputError(f"{name}: {shown(text)} {error}") from None

    def _clock(self, name: str) -> float:
        """The seconds from midnight to the time that a key gives, on the quotes' day, or NaN."""
        day = int(self.now // DAY) if self.now > 0 else date.today().toordinal()
        return self._key(name, day) - day * DAY


def _has_timestamps(sheet: Sheet, fields: Fields) -> bool:
    """Whether the quotes' moment is written as a time, so that 00:00 is not just the padding of a date."""
    return any(
        _ZONED.search(text) or (":" in text and "time" in sheet.names[column].lower())
        for column in (*fields.get("date", ())[:1], *fields.get("time", ())[:1])
        for text in sheet.distinct(column)[0][:2]
    )


def _merged(values: Column) -> Column:
    """Merged cells, which give each value once at the top of its rows, filled downwards."""
    given = np.flatnonzero(np.isfinite(values))
    if len(np.unique(values[given])) < len(given) or not 0 < 2 * len(given) <= len(values):
        return values
    return values[np.maximum.accumulate(np.isfinite(values) * np.arange(len(values)))]


def _are_times(sheet: Sheet, column: int) -> bool:
    """Whether the column has times of day, with no dates."""
    return all(map(CLOCK.fullmatch, filter(None, sheet.distinct(column)[0])))


def _mostly(pattern: re.Pattern[str], texts: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(text)) for text in texts) > len(texts)


def _tenor(text: str) -> float:
    if not (match := TENOR.fullmatch(text)):
        raise ValueError("is not a tenor such as 2W, 6M or 1Y")
    return float(match[1]) * _YEARS_IN[match[2].lower()]
