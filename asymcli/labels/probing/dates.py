"""The dates at which the price itself jumps or kinks, and the side that each belongs to."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from asymcli.labels.probing.exact import roundest, switch
from asymcli.labels.probing.line import FINEST, SLIGHT, Line
from asymcli.labels.probing.patterns import moved, recurs
from asymcli.structure import Schedule


class Date(NamedTuple):
    """Its round value, and the last float below the break and the first above it."""

    below: float
    above: float
    value: float

    def eve(self, expiry: float) -> float:
        """The last moment before its event."""
        return self.below if expiry else self.above


def dates_on(line: Line, nodes: int, known: list[Date]) -> Iterator[Date]:
    (low, high), finest = line.prober.box.sampled[line.name], FINEST * line.prober.span(line.name)
    for found in line.breaks(nodes, [(date.below, date.above) for date in known]):
        if found.blur > finest:
            continue
        # A date stays put as the other inputs move. An exercise boundary or one path's jump does not.
        beside = replace(line, anchor=moved(line, 0.02))
        if found.is_jump:
            if (date := date_near(line, found.place)) and not _is_slight(beside, date):
                yield date
            continue
        # A price leaves a date as the root of the wait, which looks like a kink beside it.
        ends = (low, high, *(each.value for each in known))
        if all(abs(found.place - end) > 8 * finest for end in ends) and recurs(line, found, beside):
            yield Date(*[roundest(found.place, 0.1 * finest)] * 3)


def date_near(line: Line, place: float) -> Date | None:
    sides = switch(line, place)
    return Date(*sides) if sides and not _is_slight(line, Date(*sides)) else None


def _is_slight(line: Line, date: Date) -> bool:
    """Too small to matter, or like the next step of a function that rounds time to whole days."""
    prober = line.prober
    jump = np.ptp(line.prices([date.below, date.above]))
    if jump <= SLIGHT * prober.scale + 3.0 * prober.noise:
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
    """Most dates decide the side. Any other moves by a rounding error, to keep the pricer's own side."""
    pending = [date.eve(schedule.expiry) for date in dates]
    passed = [date.above if schedule.expiry else date.below for date in dates]
    values = np.array([date.value for date in dates])
    before = bool(np.sum(values == pending) > np.sum(values == passed))
    ordered = sorted(pending if before else passed, reverse=bool(schedule.expiry))
    return replace(schedule, dates=tuple(ordered), before=before)
