"""Which lines to price: for the time input, then its dates, then the levels just before each date."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product

import numpy as np

from asymcli.core import capacity
from asymcli.core.names import Roles, is_market_parameter, named_alike, stem
from asymcli.labels.probing.dates import Date, date_near, dates_at_inputs, dates_on, regular_dates, with_dates
from asymcli.labels.probing.levels import (
    FEW_NODES,
    as_extreme,
    explained,
    is_barrier,
    new_breaks,
    on_the_spot,
    side_of,
)
from asymcli.labels.probing.lines import FINEST, Line
from asymcli.labels.probing.prober import Prober
from asymcli.maths.dual import Value
from asymcli.structure import Level, Schedule

# Along a line, before it is refined; starting with few saves 8% of the calls.
FEWEST_NODES, MOST_NODES = 9, 33
_SURVEY = 66  # nodes, for all the lines along inputs that are not known to matter
_NEAR_ZERO = 0.1  # of its high end: an input that starts below this may be a time
# A box that comes this close to expiry, as a share of its time, gains from a level that is this wide there.
_LAST_DAYS, _BLUNTEST = 0.022, 1 / 14
_GOLDEN = 0.618  # steps of this keep inputs with the same range apart
_FEW_STOCKS = 3  # of more, only the first gets lines of its own; their diagonal crosses any other's level


@dataclass
class Search:
    """The search for levels and dates. What each step finds is kept if the calls run out."""

    prober: Prober
    nodes: int  # on a line, before any is refined. The first date raises it to the most
    schedule: Schedule | None
    levels: list[Level]
    exchangeable: Sequence[Sequence[str]] = ()
    dates: list[Date] = field(default_factory=list)
    has_sharp_eve: bool = False  # some level has no blur at all just before a date

    def find_time(self) -> None:
        """Find the time input: the one that blurs another's break, or along which the price jumps."""
        sampled = self.prober.box.sampled
        times = [name for name in self._axes if 0 <= sampled[name][0] < _NEAR_ZERO * sampled[name][1]]
        times.sort(key=lambda name: sampled[name][0] / sampled[name][1])
        for end in (0, 1) if times else ():
            anchor = self._anchor(high=bool(end)) | {name: sampled[name][end] for name in times}
            lines = [line for axis in self._axes for line in self._lines(axis, anchor, *times)]
            breaks = [(line, found) for line in lines for found in line.breaks(self._survey_nodes)]
            for name, (line, found) in product(times, breaks):
                is_level = name == line.name or abs(anchor[name] - found.place) < 2.0 * found.blur
                if not is_level and not line.recurs(found, line.moved(0.4, name)):
                    self.schedule = Schedule(name, expiry=end * sampled[name][1])
                    return
            for line, found in breaks:
                if line.name in times and found.is_jump and date_near(line, found.place):
                    self.schedule = Schedule(line.name)
                    return

    def find_dates(self) -> None:
        """Find dates that are inputs, then the largest on each line, then any regular schedule."""
        lines = self._time_lines()
        if lines:
            self.levels += [each for each in dates_at_inputs(lines, self._axes) if not self._knows(each)]
        waiting = list(lines)
        while waiting and len(self.dates) < capacity.DATES:
            line, known = waiting.pop(0), len(self.dates)
            for found in dates_on(line, self.nodes, self.dates, self.levels):
                if isinstance(found, Level):
                    self.levels.append(found)
                elif all(abs(found.value - date.value) > line.finest for date in self.dates):
                    self.dates.append(found)
            if len(self.dates) > known:  # a pass finds only the largest few, so the line gets another
                self.dates.extend(regular_dates(lines, self.dates))
                waiting = [line, *waiting] if self.nodes == MOST_NODES else list(lines)
                self.nodes = MOST_NODES

    def take_dates(self, *, settle: bool) -> None:
        """Take the declared dates. To `settle` is to move each onto the pricer's own jump nearby."""
        self.dates = [Date(value, value, value) for value in (self.schedule.dates if self.schedule else ())]
        for place, date in enumerate(self.dates if settle else ()):
            found = (date_near(line, date.value) for line in self._time_lines())
            self.dates[place] = next(filter(None, found), date)

    def find_direction(self) -> None:
        """Find whether time counts up or down: levels are sharp before a date, and blurred after it."""
        if self.schedule and self.dates and self._axes:
            below, above = (
                len(list(Line(self.prober, self._anchor(time), self._axes[0]).breaks(self.nodes)))
                for time in self.dates[0][:2]
            )
            if below != above:
                end = self.prober.box.sampled[self.schedule.input][1]
                self.schedule = replace(self.schedule, expiry=end if below > above else 0.0)

    def find_levels(self) -> None:
        """Find levels on lines just before each date and nearest to expiry, where they are sharpest."""
        expiry = self.schedule.expiry if self.schedule else 0.0
        eves = sorted((date.eve(expiry) for date in self.dates), reverse=bool(expiry))
        # A date's eve comes first: it shows a level exactly, and a box that stops short of expiry does not.
        for time in (*eves[:1], expiry, *eves[1:]):
            for axis in (axis for axis in self._axes if axis in self._axes):  # a basket rules some out
                is_likely = axis in (self._axes[0], *(level.underlyings[0] for level in self.levels))
                if is_likely or time == expiry or (time in eves[:1] and not self.levels):
                    for line in self._level_lines(axis, self._anchor(time)):
                        nodes = self.nodes if is_likely else self._survey_nodes
                        if time == expiry and self._is_last_days(line):
                            line, nodes = replace(line, bluntest=_BLUNTEST), 2 * nodes
                        self._add_levels(line, nodes, is_sharp=line.anchor.get(str(self._time)) == time)
        # A down-and-out call is worth nothing near its barrier at expiry: that shows only with time left.
        if self.levels and self._time in self.prober.box.sampled and self._axes:
            for line in islice(self._level_lines(self._axes[0], self._early_anchor()), 1):
                self._add_levels(replace(line, bluntest=4 * FINEST), FEW_NODES, is_sharp=False)
        # Where two stocks change places a basket of them kinks, and its claims already do.
        baskets = [set(level.underlyings) for level in self.levels if level.kind in ("min", "max")]
        self.levels = [each for each in self.levels if not any({each.axis, each.input} <= b for b in baskets)]

    def _add_levels(self, line: Line, nodes: int, *, is_sharp: bool) -> None:
        line, peers = replace(line, on_ticks=True), [] if line.followers else self._peers(line.name)
        for found, margin in new_breaks(line, nodes, self.levels, is_sharp=is_sharp):
            # An exact jump with time still to run is a barrier, which must stay put as time passes too.
            # Otherwise a jump along a curve, as in the scorecard's call with a fee, passes for a level.
            is_watched = (
                found.is_jump and margin < 1e-6 * line.finest and found.blur < line.finest and not is_sharp
            )
            if not (level := explained(line, found, margin, None if is_watched else self._time, self.levels)):
                continue
            self.has_sharp_eve |= is_sharp and found.blur < line.finest
            if basket := self._extreme_of(line.name):
                level = level if level.kind or level.input in peers else self._on(basket, level)
            elif peers and not level.kind and level.input not in peers:
                level = as_extreme(line, found, level, peers) or level
            alike = (names for names in zip(*self.exchangeable, strict=True) if level.axis in names)
            twins = next(alike, [level.axis])
            for axis in twins if level.input not in twins else [level.axis]:
                if not self._knows(new := on_the_spot(replace(level, axis=axis), line, margin)):
                    self.levels.append(new)

    def find_barriers(self) -> None:
        """Mark as a barrier each level that is still sharp a good while before expiry."""
        for place, level in enumerate(self.levels):
            if not level.barrier and any(is_barrier(*each) for each in self._crossings(level)):
                self.levels[place] = replace(level, barrier=True)

    def find_sides(self) -> None:
        """Find the pricer's own side for a point exactly on each barrier."""
        for place, level in enumerate(self.levels):
            if level.barrier:
                sides = (side_of(line, at) * self._rises(level, line) for line, at in self._crossings(level))
                self.levels[place] = replace(level, side=next(filter(None, sides), 0.0))

    def found_schedule(self) -> Schedule | None:
        """The time input with the dates so far."""
        if self.schedule is None:
            return None
        schedule, dates = self.schedule, self.dates[: capacity.DATES]
        if rounding := self.prober.rounding.get(schedule.input):
            # A date is then a whole day: the last with the event to come if no time is left on that day.
            is_above = self.has_sharp_eve != bool(schedule.expiry)
            days = [rounding.rounded(date.above if is_above else date.below) for date in dates]
            days.sort(reverse=bool(schedule.expiry))
            return replace(schedule, dates=tuple(days), before=self.has_sharp_eve)
        return with_dates(schedule, dates)

    @property
    def _time(self) -> str | None:
        return self.schedule.input if self.schedule else None

    @property
    def _axes(self) -> list[str]:
        """The inputs that may have levels, the likeliest first. One stock stands for its like."""
        sampled, roles = self.prober.box.sampled, Roles.of(self.prober.box.sampled)
        names = dict.fromkeys([*(each.underlyings[0] for each in self.levels), roles.underlying, *sampled])
        spare = {self._time, *(name for group in self.exchangeable[1:] for name in group)}
        for members in {each.underlyings for each in self.levels if each.kind}:
            spare |= set(members[1:]).union(*named_alike(members, sampled))
        for name in sampled:
            numbered = [each for each in sampled if stem(each) and stem(each) == stem(name)]
            spare |= set(numbered[1:] if len(numbered) > _FEW_STOCKS else ())
        return [name for name in names if name in sampled.keys() - spare and not is_market_parameter(name)]

    @property
    def _survey_nodes(self) -> int:
        return min(self.nodes, max(_SURVEY // len(self._axes), FEWEST_NODES))

    def _knows(self, level: Level) -> bool:
        return any(replace(each, barrier=level.barrier, side=0.0) == level for each in self.levels)

    def _extreme_of(self, name: str) -> Level | None:
        """A known level along the worst or the best of some stocks, this one among them."""
        baskets = (each for each in self.levels if each.kind in ("min", "max") and name in each.underlyings)
        return next(baskets, None)

    @staticmethod
    def _on(basket: Level, level: Level) -> Level:
        """A member's level as the basket's."""
        weight = dict(basket.members)[level.axis] * level.weight
        return replace(basket, weight=weight, input=level.input, barrier=False, side=0.0)

    @staticmethod
    def _rises(level: Level, line: Line) -> float:
        """1 if the line crosses the level from below, else −1."""
        low, high = line.prober.box.sampled[line.name]
        return 1.0 if level.gap(line.at(high)) > level.gap(line.at(low)) else -1.0

    def _anchor(self, time: float | None = None, *, high: bool = False) -> dict[str, float]:
        """A point low in the box, where a volatility is small, and as near to `time` as the box allows."""
        anchor, vol = {}, Roles.of(self.prober.box.sampled).vol
        for place, (name, ends) in enumerate(self.prober.box.sampled.items()):
            share = 0.0 if name == vol else 0.12 + 0.1 * (_GOLDEN * place % 1.0)
            anchor[name] = self.prober.at_share(name, 1.0 - share if high and name != vol else share)
            if time is not None and name == self._time:
                anchor[name] = float(np.clip(time, *ends))
        return anchor

    def _early_anchor(self) -> dict[str, float]:
        """A point a good while before expiry and any date, when only a barrier is still sharp."""
        anchor = self._anchor()
        if (schedule := self.found_schedule()) and schedule.input in anchor:
            start = self.prober.at_share(schedule.input, 0.0 if schedule.expiry else 1.0)
            anchor = self._anchor(0.7 * schedule.expiry + 0.3 * (*schedule.dates, start)[0])
        if vol := Roles.of(anchor).vol:
            anchor[vol] = self.prober.at_share(vol, 0.5)
        return anchor

    def _is_last_days(self, line: Line) -> bool:
        if self.schedule is None or self.schedule.input not in line.anchor:
            return False
        wait = self.schedule.until(self.schedule.expiry, line.anchor)
        return bool(0 < wait < _LAST_DAYS * self.prober.span(self.schedule.input))

    def _peers(self, axis: str) -> list[str]:
        """What may be another underlying: inputs numbered as the axis is, or else overlapping its range."""
        sampled = self.prober.box.sampled
        if stem(axis):
            return [name for name in sampled if name != axis and stem(name) == stem(axis)]
        taken = {axis, self._time, *Roles.of(sampled), *(level.input for level in self.levels)}
        others = [name for name in sampled if name not in taken and not is_market_parameter(name)]
        low, high = sampled[axis]
        return [name for name in others if sampled[name][0] < high and low < sampled[name][1]]

    def _with_peers(self, axis: str, anchor: dict[str, float], *, high: bool) -> dict[str, float]:
        """With the peers near one end of their ranges, but each at its own distance from it."""
        shares = {name: 0.04 + 0.06 * (_GOLDEN * place % 1.0) for place, name in enumerate(self._peers(axis))}
        return anchor | {n: self.prober.at_share(n, 1.0 - u if high else u) for n, u in shares.items()}

    def _lines(self, axis: str, anchor: dict[str, float], *kept: str) -> list[Line]:
        """A worst-of shows its levels only while the other stocks are high, and a best-of while low."""
        high = self._with_peers(axis, anchor, high=True) | {name: anchor[name] for name in kept}
        return [Line(self.prober, each, axis) for each in [*[high] * (high != anchor), anchor]]

    def _level_lines(self, axis: str, anchor: dict[str, float]) -> Iterator[Line]:
        """The lines along an axis that may still show a new level, judged as each is taken."""
        for kind, line in zip(("min", "max"), self._lines(axis, anchor), strict=False):
            kinds = {level.kind for level in self.levels if axis in level.underlyings} - {None}
            if kind in kinds or not kinds:
                yield line
        # The level of a sum of several stocks is beyond the reach of any one, so they all move together.
        peers = self._peers(axis)
        is_first = all(list(anchor).index(axis) < list(anchor).index(name) for name in peers)
        if peers and is_first and not self._extreme_of(axis):
            slopes = {name: self.prober.span(name) / self.prober.span(axis) for name in peers}
            corner = {name: self.prober.at_share(name, 0.0) for name in (axis, *peers)}
            yield Line(self.prober, anchor | corner, axis, followers=slopes)

    def _crossings(self, level: Level) -> Iterator[tuple[Line, Value]]:
        """Lines that cross a level a good while before expiry, each with the place where it does."""
        prober, anchor = self.prober, self._early_anchor()
        names = [name for name in (*level.underlyings, level.input) if name in anchor]
        if level.kind:
            share = {"min": 0.95, "max": 0.05, "sum": 0.5}[level.kind]
            anchor |= {name: prober.at_share(name, share) for name in level.underlyings if name in anchor}
        anchors = [anchor]
        if self._time in level.underlyings:  # a date that moves is in the box only where both ranges reach
            ends = [prober.box.sampled[name] for name in names]
            inside = 0.5 * (max(low for low, _ in ends) + min(high for _, high in ends))
            anchors = [dict(line.anchor) | dict.fromkeys(names, inside) for line in self._time_lines()]
        for each, name in product(anchors, names[:1] if level.kind else names):
            line = Line(prober, each, name, on_ticks=name != self._time)
            yield line, level.crossing(name, prober.box.fixed | each)

    def _time_lines(self) -> list[Line]:
        """A date shows only on some side of a level, so the first axis goes to each of its ends."""
        prober, first = self.prober, self._axes[:1]
        stocks = [*first, *(name for axis in first if stem(axis) for name in self._peers(axis))]
        has_peers = any(not stem(axis) and self._peers(axis) for axis in first)
        shares = [(1.0, 0.2), (0.0, 0.8), (0.53, 0.45), *[(0.95, 0.9)] * has_peers]
        anchors = [
            {name: prober.at_share(name, own if name in stocks else other) for name in prober.box.sampled}
            for own, other in shares
        ]
        return [Line(prober, anchor, str(self._time)) for anchor in anchors if self._time in anchor]
