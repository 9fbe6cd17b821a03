"""The dates at which the price itself jumps or kinks, and the side that each belongs to."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.labels.probing.levels import explained
from asymcli.labels.probing.lines import SLIGHT, Line, roundest, switch
from asymcli.structure import Level, Schedule

_STANDARD_ERRORS = 3.0  # of one price. A jump must pass this on several pairs of prices to count


class Date(NamedTuple):
    """A jump in time: the last float below it, the first above it, and its round value."""

    below: float
    above: float
    value: float

    def eve(self, expiry: float) -> float:
        """The last moment before its event."""
        return self.below if expiry else self.above


def dates_on(line: Line, nodes: int, known: list[Date], moving: list[Level]) -> Iterator[Date | Level]:
    """The new dates on a line along time. One that moves with another input comes as a barrier."""
    (low, high), finest = line.prober.box.sampled[line.name], line.finest
    places = [level.crossing(line.name, line.at(low)) for level in moving]
    gaps = [(place - finest, place + finest) for place in places if place is not None]
    for found in line.breaks(nodes, [*gaps, *((date.below, date.above) for date in known)]):
        if found.blur > finest:
            continue
        # A date stays put as the other inputs move. An exercise boundary or one path's jump does not.
        beside = line.moved(0.02, *line.others())
        if found.is_jump:
            if not (date := date_near(line, found.place)):
                continue
            if not _is_slight(beside, date):
                yield date
            elif level := explained(
                line, found._replace(place=date.below), 1e-9 * finest, may_be_fixed=False
            ):
                yield replace(level, barrier=True)
            continue
        # A price leaves a date as the root of the wait, which looks like a kink beside it.
        ends = (low, high, *(each.value for each in known))
        if all(abs(found.place - end) > 8 * finest for end in ends) and line.recurs(found, beside):
            yield Date(*[roundest(found.place, 0.1 * finest)] * 3)


def regular_dates(lines: list[Line], known: list[Date]) -> Iterator[Date]:
    """The dates that continue the shortest gap between two known ones. Each costs a few calls, not fifty."""
    values = sorted(date.value for date in known)
    if len(values) < 2:
        return
    (low, high), period = lines[0].prober.box.sampled[lines[0].name], min(np.diff(values))
    steps = np.arange(np.ceil((low - values[0]) / period), (high - values[0]) / period)
    for place in (min(date.below for date in known) + period * steps)[: capacity.DATES]:
        if min(abs(place - value) for value in values) > 0.25 * period:
            yield from islice(filter(None, (date_near(line, place, is_likely=True) for line in lines)), 1)


def dates_at_inputs(lines: list[Line], names: list[str]) -> Iterator[Level]:
    """The inputs, such as an ex-date, at which the price jumps as time passes them.

    Such a date may be in the box only in a corner, which no line along time need cross.
    """
    prober, time = lines[0].prober, lines[0].name
    for name in names:
        lows, highs = zip(*(prober.box.sampled[each] for each in (time, name)), strict=True)
        places = [max(lows) + share * (min(highs) - max(lows)) for share in (0.37, 0.71)]
        if max(lows) < min(highs) and any(
            all(_jumps(line.through({name: place}), place) for place in places) for line in lines
        ):
            yield Level(time, 1.0, name, barrier=True)


def date_near(line: Line, place: float, *, is_likely: bool = False) -> Date | None:
    """The date within the finest cell of a place, if the price jumps there by enough to matter."""
    sides = _jumps(line, place, line.finest) and switch(line, place, is_likely=is_likely)
    return Date(*sides) if sides and not _is_slight(line, Date(*sides)) else None


def _jumps(line: Line, place: float, reach: float | None = None) -> bool:
    """Whether the prices to either side differ by more than is slight, and than any noise there."""
    prober, reach = line.prober, reach or 1e-6 * line.finest

    def prices(*distances: float) -> Column:
        return prober.prices([line.at(place + reach * each) for each in distances], same_paths=True)

    jump = np.ptp(prices(-1.0, 1.0))
    if jump <= SLIGHT * prober.scale + _STANDARD_ERRORS * prober.noise:
        return False
    noise = (np.ptp(prices(side, 1.001 * side)) for side in (-1, 1))
    return not prober.is_noisy or bool(jump > 2.0 * sum(noise))


def _is_slight(line: Line, date: Date) -> bool:
    """Whether a jump is too small to matter, or only a step of a function that counts whole days."""
    prober = line.prober
    jump = np.ptp(line.prices([date.below, date.above]))
    if jump <= SLIGHT * prober.scale + _STANDARD_ERRORS * prober.noise:
        return True
    steps = []
    for end, outwards in ((date.below, -1.0), (date.above, 1.0)):
        distances = outwards * prober.span(line.name) * np.geomspace(1e-4, 0.1, 7)
        changes = (np.ptp(line.prices([end, end + distance])) for distance in distances)
        if next(changes):
            return False
        steps += [next(filter(None, changes), np.inf)]
    return bool(jump < 4.0 * min(steps) < np.inf)


def with_dates(schedule: Schedule, dates: list[Date]) -> Schedule:
    """The schedule with these dates, on the side that most have. The others move by a rounding error."""
    pending = [date.eve(schedule.expiry) for date in dates]
    passed = [date.above if schedule.expiry else date.below for date in dates]
    values = np.array([date.value for date in dates])
    before = bool(np.sum(values == pending) > np.sum(values == passed))
    ordered = sorted(pending if before else passed, reverse=bool(schedule.expiry))
    return replace(schedule, dates=tuple(ordered), before=before)
