"""What a payoff's graph shows of its price: its levels, its dates, and a floor at zero.

The graph proposes each, and a few simulations settle what it cannot, such as the side that holds on a date.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from asymcli.compiler.graph import CONDITIONS, Node, ancestry, descendants, evaluate
from asymcli.core import capacity
from asymcli.core.box import Box, Column, Points, take
from asymcli.core.names import Roles
from asymcli.pricers.engine import Prices
from asymcli.pricers.paths.arrays import is_draw
from asymcli.pricers.paths.differences import Sample, Seeds, scattered
from asymcli.pricers.paths.payoff import Payoff
from asymcli.structure import Level, Schedule, Structure

_MOST_DATES = 64  # more, as with daily fixings, are each too slight to give a piece of their own
_NUDGE = 1e-7  # so small that no path is likely to cross a jump within it
_MOST_WEIGHT = 20.0  # times the least in a sum; past it the terms are in unlike units, as a spot and a rate
_TRIES = 32  # points at which the price is tried


@np.errstate(all="ignore")
def read_structure(payoff: Payoff, box: Box, samplers: Mapping[str, Sample]) -> Structure:
    """The levels and dates of any output that has a sampler, and a floor at zero if all have one."""

    def sample(points: Points, seeds: Seeds, paths: int, derivatives: Collection[str] = ()) -> Prices:
        prices = [each(points, seeds, paths).price for each in samplers.values()]
        return Prices(np.sqrt(np.arange(1, len(prices) + 1)) @ prices)  # so that no two breaks cancel

    results = [payoff.result(output) for output in samplers]
    nodes = ancestry(results)
    random = descendants(nodes, is_draw)
    # A kink between two random values, as in a worst-of, lies at no level.
    breaks = [
        node
        for node in nodes
        if node.op in ("less", "less_equal")
        or (node.op in ("maximum", "minimum") and not random.issuperset(node.args))
    ]
    schedule = _time_input(payoff, box)
    today = _margins(nodes, breaks, box.fixed, None)
    expired = box.fixed | {schedule.input: schedule.expiry} if schedule else None
    at_expiry = _margins(nodes, breaks, expired, 0.0) if expired else []
    if schedule and schedule.input in box.sampled:
        schedule = _with_dates(schedule, [m for m in today if _inputs_of(m) == [schedule.input]], box, sample)
    found: dict[Level, Level | None] = {}
    for margin in [*at_expiry, *today][: 4 * capacity.LEVELS]:
        names = _inputs_of(margin)
        if not (schedule and schedule.input in names):
            roots, direction = _roots(margin, names, box)
            if (level := _level_through(roots)) and level not in found:
                found[level] = _confirmed(level, roots, direction, schedule, box, sample)
    levels = tuple(filter(None, found.values()))[: capacity.LEVELS]
    return Structure(
        lower=((),) if all(_lower_bound(ancestry([each]), box) >= 0.0 for each in results) else (),
        levels=levels,
        schedule=schedule if schedule and (levels or schedule.dates) else None,
    )


def _inputs_of(*nodes: Node) -> list[str]:
    return [node.data for node in ancestry(nodes) if node.op == "input"]


def _natural(name: str) -> tuple[int, str]:
    """Puts spot_2 before spot_10."""
    return len(name), name


def _values(node: Node, points: Points) -> Column:
    return evaluate(ancestry([node]), points)[node]


def _time_input(payoff: Payoff, box: Box) -> Schedule | None:
    """The input that measures time, and its value when no time is left."""
    lengths = [
        payoff.nodes[row] for row, d in zip(payoff.lengths, payoff.draws, strict=True) if d.motion == 0
    ]
    names = [name for name in _inputs_of(*lengths) if name in box.sampled]
    if len(names) != 1:
        maturity = Roles.of(box.ranges()).maturity
        return Schedule(maturity) if maturity and not names else None
    ends = np.array(box.sampled[names[0]])
    ends[1] = ends.mean()
    values = evaluate(ancestry(lengths), {**box.fixed, names[0]: ends})
    near, far = sum((values[node] for node in lengths), np.zeros(2))
    expiry = ends[0] + near * (ends[1] - ends[0]) / (near - far)
    return Schedule(names[0], expiry=_rounded(expiry) if far < near else 0.0)


def _margins(
    nodes: Sequence[Node], breaks: Sequence[Node], known: Mapping[str, float], draw: float | None
) -> list[Node]:
    """The distinct differences between the two sides of these nodes, once some inputs are known.

    Every draw is `draw`. If that is None, only what is known today is left: of a running minimum, its start.
    """
    made: dict[tuple, Node] = {}

    def constant(value: Any) -> Node:
        return made.setdefault((float(value),), Node("constant", data=np.array([float(value)])))

    def simplified(op: str, args: Sequence[Node]) -> Node:
        numbers = [arg.data[0] if arg.op == "constant" else None for arg in args]
        if None not in numbers:
            return constant(_values(Node(op, tuple(args)), {})[0])
        if op == "where" and numbers[0] is not None:
            return args[1 if numbers[0] else 2]
        if (op == "mul" and 0.0 in numbers) or (op == "sub" and args[0] is args[1]):
            return constant(0.0)
        for place in (0, 1) if op in ("add", "mul") else (1,) if op in ("sub", "div") else ():
            if numbers[place] == (op in ("mul", "div")):
                return args[1 - place]
        if op in ("maximum", "minimum") and (
            args[0] is args[1] or (args[0].op == op and args[1] in args[0].args)
        ):
            return args[0]
        return made.setdefault((op, *args), Node(op, tuple(args)))

    new: dict[Node, Node] = {}
    for node in nodes:
        args = [new[arg] for arg in node.args if arg in new]
        if node.op == "constant":
            new[node] = constant(node.data[0])
        elif node.op == "input":
            value = draw if is_draw(node) else known.get(node.data)
            if value is not None or not is_draw(node):
                new[node] = node if value is None else constant(value)
        elif len(args) == len(node.args):
            new[node] = simplified(node.op, args)
        elif args and node.op in ("maximum", "minimum") and args[0].op != "constant":
            new[node] = args[0]
    sides = ([new[arg] for arg in node.args] for node in breaks if all(arg in new for arg in node.args))
    return [
        node for node in dict.fromkeys(simplified("sub", pair) for pair in sides) if node.op != "constant"
    ]


def _bisect(margin: Node, low: dict[str, Column], high: dict[str, Column]) -> np.ndarray:
    """Close in, in place, from points where the margin is not positive and points where it is.

    The result tells the true roots from the margin's own jumps.
    """
    nodes = ancestry([margin])
    size = np.abs(_values(margin, high)) + np.abs(_values(margin, low))
    for _ in range(64):
        middle = {name: 0.5 * (low[name] + high[name]) for name in low}
        above = evaluate(nodes, middle)[margin] > 0.0
        for name, column in middle.items():
            low[name], high[name] = np.where(above, low[name], column), np.where(above, column, high[name])
    return _values(margin, high) - _values(margin, low) <= 1e-9 * size


def _roots(margin: Node, names: Sequence[str], box: Box) -> tuple[Points, Points]:
    """Points in or near the box at which the margin is zero, and a direction across each."""
    wider = {}
    for name in names:
        low, high = box.sampled[name]
        floor = 0.25 * low if low >= 0.0 else -math.inf
        wider[name] = max(1.5 * low - 0.5 * high, floor), 1.5 * high - 0.5 * low
    points = scattered(Box(wider), 4096)
    values = _values(margin, points)
    below, above = np.flatnonzero(values <= 0.0), np.flatnonzero(values > 0.0)
    count = 256 if len(below) and len(above) else 0
    low_end, high_end = take(points, np.resize(below, count)), take(points, np.resize(above, count))
    direction = {name: high_end[name] - low_end[name] for name in names}
    kept = _bisect(margin, low_end, high_end)
    return take(low_end, kept), take(direction, kept)


def _rounded(value: float) -> float:
    return float(f"{value:.11g}")


def _level_through(roots: Points) -> Level | None:
    """The first level that holds all these points: of one input, or of a minimum, maximum or sum."""
    names, roles = sorted(roots, key=_natural), Roles.of(roots)
    if len(roots[names[0]]) <= 2 * len(names):
        return None
    # A strike or a barrier is rarely numbered, as the members of a basket are.
    others = sorted(names, key=lambda name: (name == roles.spot, name[-1].isdigit(), -names.index(name)))
    for other in [None, *others[: len(names) > 1]]:
        members = [name for name in names if name != other]
        table = np.column_stack([roots[name] / (roots[other] if other else 1.0) for name in members])
        if not np.isfinite(table).all():
            continue
        tries: dict[Any, np.ndarray] = {"min": 1.0 / table.min(axis=0), "max": 1.0 / table.max(axis=0)}
        tries["sum"] = np.linalg.lstsq(table, np.ones(len(table)))[0]
        for kind, weights in tries.items():
            is_basket = kind != "sum" or np.abs(weights).max() <= _MOST_WEIGHT * np.abs(weights).min()
            if is_basket and np.allclose(getattr(np, kind)(table * weights, axis=1), 1.0, rtol=1e-9):
                unit = weights.sum() if kind == "sum" and (weights > 0.0).all() else weights.max()
                if len(members) == 1:
                    return Level(members[0], _rounded(1.0 / weights[0]), other)
                shares = [_rounded(weight / unit) for weight in weights]
                if kind == "sum" and np.allclose(shares, 1.0 / len(members)):
                    shares = [1.0 / len(members)] * len(members)
                basket = tuple(zip(members, shares, strict=True))
                return Level.of_basket(kind, basket, _rounded(1.0 / unit), other)
    return None


def _across(sample: Sample, box: Box, at: Points, step: Points) -> tuple[Column, Column]:
    """How far the price moves, on common paths, a step below and a step above these values of some inputs."""
    points = scattered(box, _TRIES) | {name: np.resize(column, _TRIES) for name, column in at.items()}
    seeds = np.arange(_TRIES, dtype=np.uint64)
    below, middle, above = (
        sample(points | {n: points[n] + k * np.resize(step[n], _TRIES) for n in step}, seeds, 512).price
        for k in (-1.0, 0.0, 1.0)
    )
    moves = np.array([below, above]) - middle
    down, up = np.where(np.abs(moves) > 1e-12 * np.abs(middle), moves, 0.0)
    return down, up


def _jumping_side(down: Column, up: Column) -> float:
    """1 if the price in the middle goes with that above, −1 if with that below, and 0 if there is no jump."""
    down, up = np.median(np.abs(down)), np.median(np.abs(up))
    return float(down > 1e3 * up) - float(up > 1e3 * down)


def _confirmed(
    level: Level, roots: Points, direction: Points, schedule: Schedule | None, box: Box, sample: Sample
) -> Level | None:
    """The level as simulations confirm it, or None.

    It is a barrier if the price jumps or kinks there at any time. It is dropped if the price is smooth there
    even at expiry, with no date on which it could matter, as at a node of a local volatility.
    """
    on_it = dict(roots)
    for name in level.underlyings:
        crossing: Any = level.crossing(name, on_it)
        on_it[name] = np.where(np.isclose(roots[name], crossing, rtol=1e-8), crossing, roots[name])
    step = {name: _NUDGE * column for name, column in direction.items()}
    upward = np.sign(level.gap({name: on_it[name] + step[name] for name in step}))
    step = {name: upward * column for name, column in step.items()}
    down, up = _across(sample, box, on_it, step)
    if (breaks := _breaks(down, up)).mean() >= 0.25:
        return replace(level, barrier=True, side=_jumping_side(down[breaks], up[breaks]))
    if not schedule or schedule.dates:
        return level if schedule else None
    last_moment = {schedule.input: np.array([schedule.expiry + schedule.sign * 1e-20])}
    beside = {name: on_it[name] + 0.5 * step[name] for name in step}  # on it, a digital pays half
    return level if _breaks(*_across(sample, box, beside | last_moment, step)).any() else None


def _breaks(down: Column, up: Column) -> np.ndarray:
    """Where the slopes on the two sides differ by over a fifth."""
    return np.abs(up + down) > 0.1 * (np.abs(up) + np.abs(down))


def _with_dates(schedule: Schedule, margins: Sequence[Node], box: Box, sample: Sample) -> Schedule:
    name, found = schedule.input, dict[float, float]()
    grid = np.linspace(schedule.expiry, box.sampled[name][schedule.sign > 0], 4 * _MOST_DATES)
    for margin in margins:
        above = _values(margin, {name: grid}) > 0.0
        if len(cells := np.flatnonzero(np.diff(above))):
            low, high = {name: grid[cells + above[cells]]}, {name: grid[cells + ~above[cells]]}
            kept = _bisect(margin, low, high)
            for date in low[name][kept].tolist():
                # The very number that the payoff compares with, so that a point on the date takes its side.
                is_root = _values(margin, {name: np.array([_rounded(date)])})[0] == 0.0
                if not np.isclose(date, grid[[0, -1]], rtol=0.0, atol=1e-9).any():
                    found.setdefault(_rounded(date), _rounded(date) if is_root else date)
        if len(found) > _MOST_DATES:
            return schedule
    if not (dates := sorted(found.values(), reverse=schedule.sign < 0)):
        return schedule
    step = np.array([1e-3 * _NUDGE * schedule.sign])
    down, up = np.nansum(np.abs(_across(sample, box, {name: np.array(dates)}, {name: step})), axis=1)
    return replace(schedule, dates=tuple(dates), before=bool(down > 1e3 * up))


def _lower_bound(nodes: Sequence[Node], box: Box) -> float:
    """A lower bound on the last node over the box and all paths, by interval arithmetic."""
    ends: dict[Node, tuple[float, float]] = {}
    ranges, everything = box.ranges(), (-math.inf, math.inf)
    for node in nodes:
        (a, b), (c, d) = ([everything] * 2 + [ends[arg] for arg in node.args])[-2:]
        if node.op == "div":
            c, d = (1.0 / d, 1.0 / c if c else math.inf) if c >= 0.0 and d > 0.0 else everything
        products = [x * y if x and y else 0.0 for x in (a, b) for y in (c, d)]
        match node.op:
            case "constant":
                ends[node] = (float(node.data[0]),) * 2
            case "input":
                ends[node] = ranges.get(node.data, everything)
            case "add" | "sub":
                ends[node] = (a + c, b + d) if node.op == "add" else (a - d, b - c)
            case "mul" | "div":
                ends[node] = min(products), max(products)
            case "maximum":
                ends[node] = max(a, c), max(b, d)
            case "minimum":
                ends[node] = min(a, c), min(b, d)
            case "where":
                ends[node] = min(a, c), max(b, d)
            case "exp" | "sqrt":
                ends[node] = 0.0, math.inf
            case op:
                ends[node] = (0.0, 1.0) if op == "ndtr" or op in CONDITIONS else everything
    return ends[nodes[-1]][0]
