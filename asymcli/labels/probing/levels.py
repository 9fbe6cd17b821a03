"""What a break on a line stands for: a level of an input, of a sum, or of the worst or best of several."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from asymcli.core.names import Roles, is_market_parameter, stem
from asymcli.labels.probing.lines import SLIGHT, Break, Line, roundest, switch
from asymcli.structure import BasketKind, Level

_MOVES = (0.3, 0.15, 0.07, -0.07, 0.03)  # of a range, to confirm that a level follows an input
_SHIFT = 0.08  # of a range, to measure an input's weight in a sum: less than most gaps between levels
_MOST_MEMBERS = 12  # whose weights are measured one by one, at some fifty calls each
FEW_NODES = 17  # on a line that only confirms or measures a break


def place_on(line: Line, level: Level) -> float | None:
    """Where a line meets a level, inside the box or not. None if it never does."""
    if not line.followers:
        return level.crossing(line.name, line.at(line.anchor[line.name]))
    low, high = line.prober.box.sampled[line.name]
    at_low, at_high = (level.gap(line.at(end)) for end in (low, high))
    return None if at_low == at_high else low + (high - low) * at_low / (at_low - at_high)


def new_breaks(
    line: Line, nodes: int, known: Sequence[Level], *, is_sharp: bool
) -> Iterator[tuple[Break, float]]:
    """The breaks that are no `known` level, each with the margin of error in its place."""
    places = [place for level in known if (place := place_on(line, level)) is not None]
    gaps = [(place - 2 * line.finest, place + 2 * line.finest) for place in places if is_sharp]
    for found in line.breaks(nodes, gaps):
        if all(line.are_apart(found, Break(x, 0.0 if is_sharp else found.blur, True)) for x in places):
            yield _placed(line, found)


def _placed(line: Line, found: Break) -> tuple[Break, float]:
    face = min(line.prober.box.sampled[line.name], key=lambda end: abs(end - found.place))
    if abs(face - found.place) < 2.0 * found.blur:  # a barrier on a face shows only half of its shape
        return found._replace(place=face), 0.0
    if found.is_jump and found.blur < line.finest:
        sides = switch(line, found.place)
        margin = 1e-9 * line.finest + 0.5 * line.tick  # between two ticks, it may belong to either
        return (found._replace(place=sides[0]), margin) if sides else (found, line.finest)
    return found, (0.3 if line.prober.is_noisy else 0.06) * max(found.blur, line.finest)


def explained(
    line: Line,
    found: Break,
    margin: float,
    time: str | None = None,
    known: Sequence[Level] = (),
    *,
    may_be_fixed: bool = True,
) -> Level | None:
    """The simplest level that other lines confirm: an input, a number, a multiple of an input, or a sum.

    A break that none of these explains, such as an exercise boundary or noise, is no level.
    """
    others = [name for name in line.others(time) if not is_market_parameter(name)]
    # A move must shift a break by well over its own width, for its staying put to mean anything.
    telling = max(_SHIFT, 3.0 * found.blur / line.prober.span(line.name))
    if not line.followers:
        for name in others:
            level = Level(line.name, 1.0, name)
            is_there = abs(found.place - line.anchor[name]) < max(found.blur, margin)
            if is_there and _follows(line, found, level, name):
                return level
        if may_be_fixed and line.recurs(found, line.moved(telling, *line.others(time))):
            return Level(line.name, roundest(found.place, margin))
    point = line.at(found.place)
    for basket in {level.axis: level for level in known if level.kind == "sum" and not level.input}.values():
        level = replace(basket, weight=roundest(basket.position(point), margin))
        if _follows(line, found, level, *level.underlyings):
            return level
    movers = [name for name in others if not line.recurs(found, line.moved(telling, name))]
    for name in (name for name in movers if line.anchor[name] and not line.followers):
        level = Level(line.name, roundest(found.place / point[name], margin / abs(point[name])), name)
        if _follows(line, found, level, name):
            return level
    return _as_sum(line, found, margin, [*line.followers, *movers])


def _follows(line: Line, found: Break, level: Level, *names: str) -> bool:
    """Whether the break is where the level says on two more lines, as one may meet another by chance."""
    low, high = line.prober.box.sampled[line.name]
    names = tuple(set(names) & line.anchor.keys() - {line.name})
    tried = []
    for share in _MOVES:
        other = line
        for place, name in enumerate(sorted(names)):  # each by its own share, or equal weights would cancel
            other = other.moved(share * (1.0 - 0.5 * place / len(names)), name)
        place_there = place_on(other, level)
        if place_there is not None and _is_inside(other, place_there) and low < place_there < high:
            tried.append((other, place_there))
    return len(tried) > 1 and all(line.recurs(found, *each) for each in tried[:2])


def _is_inside(line: Line, place: float) -> bool:
    point = line.at(place)
    return all(low <= point[name] <= high for name, (low, high) in line.prober.box.sampled.items())


def _as_sum(line: Line, found: Break, margin: float, names: Sequence[str]) -> Level | None:
    """The plane through the break, from how far it shifts along the line as each of these inputs moves."""
    if not names:
        return None
    point, members = line.at(found.place), [line.name, *names]
    equal = tuple((name, 1.0 / len(members)) for name in line.anchor if name in members)
    mean, spread = Level.of_basket("sum", equal, 0.0), margin if line.followers else margin / len(members)
    mean = replace(mean, weight=roundest(mean.position(point), spread))
    if _follows(line, found, mean, *names):  # measured weights would make a third 0.333
        return mean
    weights, margins = {line.name: 1.0}, {line.name: 0.0}
    for name in names if len(names) < _MOST_MEMBERS else ():
        shift = np.copysign(_SHIFT * line.prober.span(name), line.prober.at_share(name, 0.5) - point[name])
        other = line.through({name: line.anchor[name] + shift})
        nearest = min(other.breaks(FEW_NODES), key=lambda each: abs(each.place - found.place), default=None)
        if nearest is None:
            return None
        there, more = _placed(other, nearest)
        move = other.anchor[name] - line.anchor[name]
        weights[name], margins[name] = (found.place - there.place) / move, (margin + more) / abs(move)
        weights[line.name] -= weights[name] * line.followers.get(name, 0.0)
        margins[line.name] += margins[name] * abs(line.followers.get(name, 0.0))
    level = _plainest(weights, margins, point, margin)
    return level if level and _follows(line, found, level, *level.underlyings, level.input or "") else None


def _plainest(
    weights: dict[str, float], margins: dict[str, float], point: dict[str, float], margin: float
) -> Level | None:
    """A plane as a term sheet has it: a basket's weights add up to 1, and it may be struck at an input."""
    weights = {name: weights[name] for name in point if abs(weights.get(name, 0.0)) > margins.get(name, 0.0)}
    total = sum(weight for weight in weights.values() if weight > 0.0)
    if not total:
        return None
    unsure = sum(margins.values()) / total  # each weight is, as their total is
    members = {name: share for name, weight in weights.items() if (share := roundest(weight / total, unsure))}
    if not members:
        return None
    height, margin = sum(weight * point[name] for name, weight in members.items()), margin / total
    stocks = {stem(name) for name, weight in members.items() if weight > 0.0} - {None}
    strikes = [name for name, weight in members.items() if weight < 0.0 and stem(name) not in stocks]
    strike = strikes[-1] if strikes and len(members) > 2 and abs(height) <= 3.0 * margin else None
    weight = -members.pop(strike) if strike else roundest(height, margin)
    if len(members) == 1:
        return Level(next(iter(members)), weight)
    return Level.of_basket("sum", tuple(members.items()), weight, strike)


def as_extreme(line: Line, found: Break, level: Level, peers: Sequence[str]) -> Level | None:
    """A stock's level as that of the worst stock if its `peers` are high on this line, else of the best.

    A peer is a member if it hides the break from the far end of its range, and has such a break itself.
    """
    prober = line.prober
    is_high = line.anchor[peers[0]] > prober.at_share(peers[0], 0.5)
    kind: BasketKind = "min" if is_high else "max"
    weights = {line.name: 1.0}
    for name in peers:
        far = line.through({name: prober.at_share(name, 0.0 if is_high else 1.0)})
        here, hidden = line.patterns(found, far)
        if abs(here @ hidden) > 0.3 * (here @ here):
            continue
        own = line.through({line.name: prober.at_share(line.name, 0.95 if is_high else 0.05)})
        own = replace(own, name=name)
        if _is_inside(own, found.place) and line.recurs(found, own):
            weights[name] = 1.0
        elif level.input is None:  # its level is elsewhere, as it was fixed at another price
            breaks = new_breaks(own, 2 * FEW_NODES, (), is_sharp=False)
            places = [
                roundest(each.place, off) for each, off in breaks if line.recurs(found, own, each.place)
            ]
            if any(places[:1]):
                weights[name] = level.weight / places[0]
    members = tuple((name, weights[name]) for name in line.anchor if name in weights)
    return Level.of_basket(kind, members, level.weight, level.input) if len(members) > 1 else None


def on_the_spot(level: Level, line: Line, margin: float) -> Level:
    """The level written along the spot, if it is where the strike meets the spot."""
    box = line.prober.box
    spot = Roles.of(box.ranges()).spot
    if level.kind or not spot:
        return level
    if level.input is None and abs(level.weight - box.fixed.get(spot, np.nan)) <= 10 * margin:
        return Level(spot, 1.0, level.axis)
    return level.along(spot) or level


def is_barrier(line: Line, place: float) -> bool:
    """Whether the price breaks there far more than just beside it."""
    prober = line.prober
    step = max(prober.span(line.name) / (128 if prober.is_noisy else 512), line.tick)
    here, *beside = (np.linalg.norm(line.pattern(place + steps * step, step)) for steps in (0, -8, 8))
    return bool(here > 8.0 * max(beside) + 0.1 * SLIGHT * prober.scale)


def side_of(line: Line, place: float) -> float:
    """Whether the price exactly on a barrier is that just above it (1) or below (−1); 0 if it has no jump."""
    reach = line.tick or 1e-6 * line.finest
    if not (_is_inside(line, place - reach) and _is_inside(line, place + reach)):
        return 0.0
    below, on, above = line.prices([place - reach, place, place + reach])
    if abs(above - below) <= 1e-6 * line.prober.scale + 4.0 * line.prober.noise:
        return 0.0
    return 1.0 if abs(on - above) < abs(on - below) else -1.0
