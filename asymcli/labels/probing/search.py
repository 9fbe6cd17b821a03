"""Which lines to price: for the time input, then its dates, then the levels just before each date."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from asymcli.core import capacity
from asymcli.core.roles import Roles
from asymcli.labels.probing.dates import Date, date_near, dates_on, with_dates
from asymcli.labels.probing.levels import is_barrier, levels_on
from asymcli.labels.probing.line import Line
from asymcli.labels.probing.patterns import moved, recurs
from asymcli.labels.probing.prober import Prober
from asymcli.structure import Level, Schedule

FEWEST_NODES = 9
_SURVEY = 66  # nodes, for all the lines along inputs that are not known to matter
_NEAR_ZERO = 0.1  # of its high end: an input that starts below this may be a time
# A box that comes this close to expiry, as a share of its time, gains from a level that is this wide there.
_LAST_DAYS, _BLUNTEST = 0.022, 1 / 14
_GOLDEN = 0.618  # steps of this keep inputs with the same range apart


@dataclass
class Search:
    """Each step adds to what is known, so that it is kept if the calls run out."""

    prober: Prober
    nodes: int  # on a line, before any is refined
    schedule: Schedule | None
    levels: list[Level]
    dates: list[Date] = field(default_factory=list)

    def find_time(self) -> None:
        """It is the input that blurs another's break, or failing that the one along which the price jumps."""
        sampled = self.prober.box.sampled
        times = [name for name in self._axes if 0 <= sampled[name][0] < _NEAR_ZERO * sampled[name][1]]
        times.sort(key=lambda name: sampled[name][0] / sampled[name][1])
        for end in (0, 1) if times else ():
            anchor = self._anchor(high=bool(end)) | {name: sampled[name][end] for name in times}
            lines = [line for axis in self._axes for line in self._lines(axis, anchor, *times)]
            breaks = [(line, found) for line in lines for found in line.breaks(self._survey_nodes)]
            for name, (line, found) in product(times, breaks):
                is_level = name == line.name or abs(anchor[name] - found.place) < 2.0 * found.blur
                later = replace(line, anchor=moved(line, 0.4, *anchor.keys() - {name}))
                if not is_level and not recurs(line, found, later):
                    self.schedule = Schedule(name, expiry=end * sampled[name][1])
                    return
            for line, found in breaks:
                if line.name in times and found.is_jump and date_near(line, found.place):
                    self.schedule = Schedule(line.name)
                    return

    def find_dates(self) -> None:
        for line in self._time_lines():
            known = -1
            while known < (known := len(self.dates)) < capacity.DATES:  # a pass finds only the largest few
                self.dates.extend(dates_on(line, self.nodes, self.dates))

    def take_dates(self, *, settle: bool) -> None:
        """The declared ones. To `settle` is to move each onto the pricer's own jump, if one is that close."""
        self.dates = [Date(value, value, value) for value in (self.schedule.dates if self.schedule else ())]
        for place, date in enumerate(self.dates if settle else ()):
            found = (date_near(line, date.value) for line in self._time_lines())
            self.dates[place] = next(filter(None, found), date)

    def find_direction(self) -> None:
        """Levels are sharp before a date, and blurred after it."""
        if self.schedule and self.dates and self._axes:
            below, above = (
                len(list(Line(self.prober, self._anchor(time), self._axes[0]).breaks(self.nodes)))
                for time in self.dates[0][:2]
            )
            if below != above:
                end = self.prober.box.sampled[self.schedule.input][1]
                self.schedule = replace(self.schedule, expiry=end if below > above else 0.0)

    def find_levels(self) -> None:
        expiry = self.schedule.expiry if self.schedule else 0.0
        eves = sorted((date.eve(expiry) for date in self.dates), reverse=bool(expiry))
        # A date's eve comes first: it shows a level exactly, and a box that stops short of expiry does not.
        for time, axis in product((*eves[:1], expiry, *eves[1:]), self._axes):
            is_likely = axis in (self._axes[0], *(level.axis for level in self.levels))
            if is_likely or time == expiry or not self.levels:
                for line in self._lines(axis, self._anchor(time)):
                    nodes = self.nodes if is_likely else self._survey_nodes
                    if time == expiry and self._is_last_days(line):
                        line, nodes = replace(line, bluntest=_BLUNTEST), 2 * nodes
                    is_sharp = line.anchor.get(str(self._time)) == time
                    self.levels.extend(levels_on(line, nodes, self._time, self.levels, is_sharp=is_sharp))

    def find_barriers(self) -> None:
        """A level that is still sharp a good while before expiry."""
        anchor = self._anchor()
        if (schedule := self.found_schedule()) and schedule.input in anchor:
            start = self.prober.at_share(schedule.input, 0.0 if schedule.expiry else 1.0)
            anchor = self._anchor(0.7 * schedule.expiry + 0.3 * (*schedule.dates, start)[0])
        if vol := Roles.of(anchor).vol:
            anchor[vol] = self.prober.at_share(vol, 0.5)
        point = self.prober.box.fixed | anchor
        for place, level in enumerate(self.levels):
            seen = [each for name in anchor if (each := level.along(name))]
            if any(is_barrier(Line(self.prober, anchor, each.axis), each.value(point)) for each in seen):
                self.levels[place] = replace(level, barrier=True)

    def found_schedule(self) -> Schedule | None:
        return self.schedule and with_dates(self.schedule, self.dates[: capacity.DATES])

    @property
    def _time(self) -> str | None:
        return self.schedule.input if self.schedule else None

    @property
    def _axes(self) -> list[str]:
        """The inputs that may have levels, the likeliest first."""
        sampled, roles = self.prober.box.sampled, Roles.of(self.prober.box.sampled)
        names = dict.fromkeys([*(level.axis for level in self.levels), roles.underlying, *sampled])
        unlikely = (self._time, roles.rate, roles.dividend, roles.vol)
        return [name for name in names if name in sampled and name not in unlikely]

    @property
    def _survey_nodes(self) -> int:
        return min(self.nodes, max(_SURVEY // len(self._axes), FEWEST_NODES))

    def _anchor(self, time: float | None = None, *, high: bool = False) -> dict[str, float]:
        """Low in the box, where a volatility is small, and as near to `time` as the box allows."""
        anchor, vol = {}, Roles.of(self.prober.box.sampled).vol
        for place, (name, ends) in enumerate(self.prober.box.sampled.items()):
            share = 0.0 if name == vol else 0.12 + 0.1 * (_GOLDEN * place % 1.0)
            anchor[name] = self.prober.at_share(name, 1.0 - share if high and name != vol else share)
            if time is not None and name == self._time:
                anchor[name] = float(np.clip(time, *ends))
        return anchor

    def _is_last_days(self, line: Line) -> bool:
        if self.schedule is None or self.schedule.input not in line.anchor:
            return False
        return bool(
            0
            < self.schedule.until(self.schedule.expiry, line.anchor)
            < _LAST_DAYS * self.prober.span(self.schedule.input)
        )

    def _peers(self, axis: str) -> list[str]:
        """What may be another underlying: the inputs with no role whose ranges overlap the axis's."""
        sampled = self.prober.box.sampled
        others = [name for name in self._axes if name != axis and name not in Roles.of(sampled)]
        return [
            name
            for name in others
            if sampled[name][0] < sampled[axis][1] and sampled[axis][0] < sampled[name][1]
        ]

    def _lines(self, axis: str, anchor: dict[str, float], *kept: str) -> list[Line]:
        """The worst of several underlyings shows its levels only while the others are high."""
        high = {name: self._anchor(high=True)[name] for name in self._peers(axis) if name not in kept}
        return [Line(self.prober, each, axis) for each in [anchor, *[anchor | high] * bool(high)]]

    def _time_lines(self) -> list[Line]:
        """A date shows only on some side of a level, so the first axis goes to each of its ends."""
        prober, first = self.prober, self._axes[:1]
        shares = [(1.0, 0.2), (0.0, 0.8), (0.53, 0.45)] + [(0.95, 0.9)] * any(map(self._peers, first))
        anchors = [
            {name: prober.at_share(name, own if name in first else other) for name in prober.box.sampled}
            for own, other in shares
        ]
        return [Line(prober, anchor, str(self._time)) for anchor in anchors if self._time in anchor]
