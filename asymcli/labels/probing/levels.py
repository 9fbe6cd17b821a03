"""What a break on a line stands for: a number, an input or a multiple of one, and perhaps a barrier."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from asymcli.core.roles import Roles
from asymcli.labels.probing.exact import roundest, switch
from asymcli.labels.probing.line import FINEST, SLIGHT, Line
from asymcli.labels.probing.patterns import moved, pattern, recurs
from asymcli.labels.probing.template import Break
from asymcli.structure import Level


def levels_on(
    line: Line, nodes: int, time: str | None, known: list[Level], *, is_sharp: bool
) -> Iterator[Level]:
    """Those that a second line confirms. The `known` ones cost no calls if the line `is_sharp`."""
    finest, point = FINEST * line.prober.span(line.name), line.prober.box.fixed | dict(line.anchor)
    places = [each.value(point) for level in known if (each := level.along(line.name))]
    gaps = [(place - 2 * finest, place + 2 * finest) for place in places if is_sharp]
    for found in line.breaks(nodes, gaps):
        if not all(
            line.are_apart(found, Break(place, 0.0 if is_sharp else found.blur, True)) for place in places
        ):
            continue
        doubt = (0.3 if line.prober.is_noisy else 0.06) * max(found.blur, finest)
        face = min(line.prober.box.sampled[line.name], key=lambda end: abs(end - found.place))
        if abs(face - found.place) < 2.0 * found.blur:  # half of a blurred jump looks like a kink
            found, doubt = found._replace(place=face), 0.0
        elif found.is_jump and found.blur < finest:
            sides = switch(line, found.place)
            found, doubt = (found._replace(place=sides[0]), 1e-9 * finest) if sides else (found, finest)
        if level := _explained(line, found, doubt, time):
            yield _on_the_spot(level, line, doubt)


def _explained(line: Line, found: Break, doubt: float, time: str | None) -> Level | None:
    def follows(name: str) -> bool:
        anchor = moved(line, 0.3, *(line.anchor.keys() - {name}))
        return recurs(
            line, found, replace(line, anchor=anchor), found.place * anchor[name] / line.anchor[name]
        )

    others = {name: value for name, value in line.anchor.items() if name not in (line.name, time) and value}
    for name, value in others.items():
        if abs(found.place - value) < max(found.blur, doubt) and follows(name):
            return Level(line.name, 1.0, name)
    if recurs(line, found, replace(line, anchor=moved(line, 0.1, time))):
        return Level(line.name, roundest(found.place, doubt))
    for name, value in others.items():
        if follows(name):
            return Level(line.name, roundest(found.place / value, doubt / abs(value)), name)
    return None


def _on_the_spot(level: Level, line: Line, doubt: float) -> Level:
    """Where the strike meets the spot, it is the spot that moves."""
    box = line.prober.box
    spot = Roles.of(box.ranges()).spot
    if spot and level.input is None and abs(level.weight - box.fixed.get(spot, np.nan)) <= 10 * doubt:
        return Level(spot, 1.0, level.axis)
    return (spot and level.along(spot)) or level


def is_barrier(line: Line, place: float) -> bool:
    """Whether the price breaks there far more than just beside it."""
    prober = line.prober
    step = prober.span(line.name) / (128 if prober.is_noisy else 512)
    here, *beside = (np.linalg.norm(pattern(line, place + steps * step, step)) for steps in (0, -8, 8))
    return bool(here > 8.0 * max(beside) + 0.1 * SLIGHT * prober.scale)
