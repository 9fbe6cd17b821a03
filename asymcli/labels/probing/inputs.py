"""What a pricer does with its inputs: which it rounds, which it ignores, and which it treats alike."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from math import isclose, remainder

import numpy as np
from numpy.typing import ArrayLike

from asymcli.core.box import Column, Points, tied
from asymcli.core.streams import Stream, generator
from asymcli.labels.exchangeable import Groups, candidate_groups, try_swaps
from asymcli.labels.probing.lines import roundest
from asymcli.labels.probing.prober import Anchor, Prober
from asymcli.pricers.engine import Prices
from asymcli.structure import Rounding

_TINY = 1e-5  # of a range: a pricer that rounds more finely than this might as well not round
_IN_CLOUD = 2e-3  # of a range: a tenth of the thinnest band
_GROWTH = 3.0  # of a step, until the price moves
_HALVINGS, _PRECISION = 15, 2e-4  # so many place two edges within that share of a step
_INSIDE = 1e-3  # of a step: a point this far from an edge is surely on its own side
_SLACKS = (1e-12, 1e-11, 1e-10, 1e-9, 1e-8, 1e-7, 1e-6)  # tried in turn, from rounding up
_CONFIRMING = 48  # points. They miss an input that matters on a tenth of the domain once in 150 times


def _along(prober: Prober, base: Anchor, name: str, values: Iterable[float]) -> Column:
    return prober.prices([{**base, name: value} for value in values], same_paths=True)


def _are_same(one: float, other: float) -> bool:
    """But for rounding: a curve's unused pillar still moves a grid's price in its last digits."""
    return isclose(one, other, rel_tol=1e-11)


def _is_flat(prober: Prober, base: Anchor, name: str, start: float, end: float) -> bool:
    return _are_same(*_along(prober, base, name, [start, end]))


def flat_inputs(prober: Prober) -> list[str]:
    """The inputs in which a tiny move never changes the price. Each of the others costs one call."""
    flat = list(prober.box.sampled)
    for base in prober.bases:
        moved = ({**base, name: base[name] + _TINY * prober.span(name)} for name in flat)
        own, *others = prober.prices([base, *moved], same_paths=True)
        flat = [name for name, price in zip(flat, others, strict=True) if _are_same(price, own)]
    return flat


def rounding_of(prober: Prober, name: str) -> Rounding | None:
    """How a flat input is rounded, if the price is a staircase in it with the same edges everywhere."""
    low, high = prober.box.sampled[name]
    moving = [b for b in prober.bases if not _is_flat(prober, b, name, b[name], _far_end(prober, b, name))]
    # The first may lie where the price is constant, as it is past a barrier.
    stairs = ((each, found) for each in moving[:2] if (found := _two_edges(prober, each, name)))
    base, edges = next(stairs, ({}, None))
    if not edges:
        return None
    width = abs(edges[1] - edges[0])
    # A round number of steps in a unit, a round step, or what puts an edge on a whole or half step.
    halves = round(2.0 * edges[0] / width) or 1
    tried = (
        roundest(1.0 / width, _PRECISION / width),
        1.0 / roundest(width, _PRECISION * width),
        roundest(0.5 * halves / (edges[0] or 1.0), 2.0 * _PRECISION / width / abs(halves)),
    )
    fitting = [
        n for n in tried if abs(remainder(n * edges[0], 0.5)) <= _INSIDE and abs(n * width - 1) < _INSIDE
    ]
    if not fitting:
        return None
    per_unit = min(fitting, key=lambda each: min(len(repr(each)), len(repr(1.0 / each))))
    halves = round(2.0 * per_unit * edges[0])
    rounding = Rounding(name, per_unit, "nearest" if halves % 2 else "down")

    def ends(base: Anchor, reach: float) -> Column:
        """Those of the step that holds a point, but `reach` steps further out."""
        middle = rounding.middle(rounding.steps(base[name]))
        return np.clip(middle + np.array([-1.0, 1.0]) * (0.5 + reach) / per_unit, low, high)

    def has_edge(point: Anchor) -> bool:
        across = max(zip(ends(point, -_INSIDE), ends(point, _INSIDE), strict=True), key=np.ptp)
        return not _is_flat(prober, point, name, *across)

    # A digital on fixed paths is a staircase too, but its edges move with the other inputs.
    others = [each for each in moving if each is not base]
    others += [{**each, name: base[name]} for each in others]  # for those that are past a barrier
    is_flat = all(_is_flat(prober, each, name, *ends(each, -_INSIDE)) for each in moving)
    is_rounded = is_flat and len(list(islice(filter(has_edge, others), 2))) == 2
    return _with_edges(prober, base, rounding, halves / 2) if is_rounded else None


def _far_end(prober: Prober, base: Anchor, name: str) -> float:
    return max(prober.box.sampled[name], key=lambda end: abs(end - base[name]))


def _two_edges(prober: Prober, base: Anchor, name: str) -> tuple[float, float] | None:
    """The next two places at which the price changes. None if it is the price that is rounded, or nothing."""
    far = _far_end(prober, base, name)
    prices = prober.prices(prober.bases)
    digits = next((n for n in range(8) if np.allclose(prices.round(n), prices, 1e-14, 0)), np.inf)
    edges, near, step = [], base[name], np.copysign(_TINY * prober.span(name), far - base[name])
    for _ in range(2):
        while _is_flat(prober, base, name, near, near + step):
            if abs(step) > abs(far - near):
                return None
            step *= _GROWTH
        beyond = near + step
        is_one_cent = np.ptp(_along(prober, base, name, [near, beyond])) < (_GROWTH + 0.5) / 10.0**digits
        if is_one_cent or not _is_flat(prober, base, name, beyond, beyond + 1e-3 * step):
            return None
        for _ in range(_HALVINGS):
            middle = 0.5 * (near + beyond)
            near, beyond = (middle, beyond) if _is_flat(prober, base, name, near, middle) else (near, middle)
        edges.append(near := beyond)
    return edges[0], edges[1]


def _with_edges(prober: Prober, base: Anchor, rounding: Rounding, edge: float) -> Rounding:
    """With the side of a point exactly on an edge, as half a year is 182.5 days. `edge` is in steps."""
    name, per_unit = rounding.input, rounding.per_unit
    (low, high), is_flat = prober.box.sampled[name], partial(_is_flat, prober, base, name)

    def goes_up(edge: float, shift: float = 0.0) -> bool:
        return is_flat((edge + shift) / per_unit, (edge + 0.25) / per_unit)

    nearby = sorted((edge + steps for steps in range(-8, 9)), key=lambda each: abs(each - edge))
    exact = [n for n in nearby if n / per_unit * per_unit == n and low < n / per_unit < high] or [edge]
    if rounding.to == "nearest":
        # Ties to even go up from an odd number of steps, and down from an even one.
        up = [goes_up(next((each for each in exact if int(each) % 2 == odd), edge)) for odd in (0, 1)]
        return replace(rounding, ties="up" if all(up) else "even" if any(up) else "down")
    is_down = goes_up(exact[0])
    slack = 0.0
    for each in _SLACKS:
        if goes_up(exact[0], (-0.5 if is_down else 0.5) * each) != is_down:
            break
        slack = each
    return replace(rounding, to="down" if is_down else "up", slack=slack)


def unused_among(prober: Prober, names: Collection[str]) -> list[str]:
    """The inputs that change no price as they go from one end of their range to the other.

    Half of the points are corners, where an input that matters only in a small region most likely does.
    """
    rng = generator(Stream.PROBING, 0, 1)
    unit = rng.random((len(prober.box.sampled), _CONFIRMING))
    unit[:, ::2] = unit[:, ::2].round()
    # In a cloud an input can move alone only a little, and only from well inside the bands.
    box, followers = prober.box, {band.input for band in prober.box.bands}
    is_follower = np.array([name in followers for name in box.sampled])
    unit[is_follower] = 0.25 + 0.5 * unit[is_follower]

    def reach(point: Anchor, name: str) -> ArrayLike:
        moved = point[name] + _IN_CLOUD * prober.span(name) * np.array([-1.0, 1.0])
        return moved.clip(*box.sampled[name]) if name in tied(box.bands) else box.sampled[name]

    unused = list(names)
    for point in prober.anchors(unit):
        ends = {name: rng.permutation(reach(point, name)) for name in unused}
        first, second = ({**point, **{name: ends[name][end] for name in unused}} for end in (0, 1))
        rounding = 1e-11 * prober.scale
        if unused and np.ptp(prober.prices([first, second], same_paths=True)) > rounding:
            unused = [name for name in unused if np.ptp(_along(prober, first, name, ends[name])) <= rounding]
    return unused


def exchangeable_in(prober: Prober, left_out: Collection[str]) -> Iterator[Groups]:
    """The likely groupings of inputs with equal ranges that the pricer does treat alike, largest first."""

    def price(points: Points) -> Prices:
        rows = zip(*(points[name] for name in prober.box.sampled), strict=True)
        return Prices(prober.prices(dict(zip(prober.box.sampled, row, strict=True)) for row in rows))

    ranges = {name: ends for name, ends in prober.box.sampled.items() if name not in left_out}
    return (each for each in candidate_groups(ranges) if try_swaps(price, prober.box, each).is_symmetric)
