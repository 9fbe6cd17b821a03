"""Boxes with no row in them. They are found once, so that no price has to search the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, islice

import numpy as np
from scipy.spatial import KDTree

from asymcli.core import capacity
from asymcli.core.box import Column, Points, take
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.grounds.grid import Levels, grid_levels
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import ENDLESS, Domain, Hole, where_category

_PROBES, _SURVEYED = 4096, 16_384
_ON_FACE = 0.05  # of the probes, at each end of each range
_FAR = 1.75  # times the distance within which 99% of rows have a neighbour
_WIDE, _WIDE_ON_GRID = 15.0, 3.0  # times the gaps beside it
_BESIDE = 16  # gaps
_MOST_IN_FILE = 48
_DEEPEST = 6  # probes, one of which must be in a hole if there is any
_FEWEST_MISSING = 2.5  # rows
_PAIRED_INPUTS, _JOINT_INPUTS, _SEPARATE_VALUES = 12, 6, 8


def holes_in(labels: Dataset, domain: Domain) -> list[Hole]:
    """The parts of the domain that a file's rows leave empty: all of them, or those of one category."""
    separate = [name for name, values in labels.categories.items() if 1 < len(values) <= _SEPARATE_VALUES]
    holes = [hole for pair in combinations(separate, 2) for hole in _unseen_pairs(labels, *pair)]
    parts: list[tuple[Hole, Dataset]] = [((), labels)]
    for name in separate:
        for code in range(len(labels.categories[name])):
            parts.append((where_category(name, code), labels.take(labels.inputs[name] == code)))
    for condition, rows in parts:
        grid, names = grid_levels(rows), [name for name in rows.numeric if np.ptp(rows.inputs[name])]
        for name in names:
            holes += [condition + gap for gap in _gaps(name, rows.inputs[name], grid.get(name))]
        views: list[tuple[str, ...]] = list(combinations(names, 2)) if len(names) <= _PAIRED_INPUTS else []
        views += [tuple(names)] if 2 < len(names) <= _JOINT_INPUTS else []
        probes = spread_over(rows, domain, _PROBES) if views else {}
        for view in views:
            clear = replace(domain, holes=tuple(holes)).clear(probes) if holes else slice(None)
            open_probes = take(probes, clear)
            boxes = _empty_boxes(rows, view, open_probes, grid, _MOST_IN_FILE - len(holes))
            holes += [condition + box for box in boxes]
    return holes


def _unseen_pairs(labels: Dataset, first: str, second: str) -> Iterator[Hole]:
    """Values of two categories that no row has together, though chance would have given it several."""
    counts = np.zeros((len(labels.categories[first]), len(labels.categories[second])))
    np.add.at(counts, (labels.inputs[first].astype(int), labels.inputs[second].astype(int)), 1.0)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(labels)
    for one, other in np.argwhere((counts == 0) & (expected > _FEWEST_MISSING)).tolist():
        yield where_category(first, one) + where_category(second, other)


def holes_around(failed: Points, priced: Points) -> tuple[Hole, ...]:
    """Boxes around the points at which the pricer failed, those farthest from any price first."""
    scales = np.array([np.ptp(np.append(priced[name], failed[name])) or 1.0 for name in failed])
    rows, points = (np.column_stack([each[name] for name in failed]) for each in (priced, failed))
    depths = KDTree(rows / scales).query(points / scales, p=np.inf)[0]
    order = np.argsort(-depths)
    boxes = boxes_around(take(failed, order), priced)
    return tuple(islice(boxes, capacity.HOLES))


def boxes_around(wanted: Points, rows: Points) -> Iterator[Hole]:
    """For each wanted point in turn that no earlier box holds, a box that reaches to the rows around it."""
    waiting, every = (np.column_stack([each[name] for name in wanted]) for each in (wanted, rows))
    scales = np.ptp(np.vstack([waiting, every]), axis=0)
    while len(waiting):
        low, high = _grown(waiting[0], every, np.where(scales > 0, scales, 1.0))
        covered = np.all((low < waiting) & (waiting < high), axis=1)
        if covered[0]:  # else it is a row itself
            yield _hole(tuple(wanted), low, high)
        waiting = waiting[1:][~covered[1:]]


def _gaps(name: str, column: Column, levels: Levels | None) -> Iterator[Hole]:
    """Stretches of one input that are far wider than the gaps on both sides."""
    values = np.unique(column)
    is_even = levels is not None and _are_chosen(levels)
    wide, beside = (_WIDE_ON_GRID, 1) if is_even else (_WIDE, _BESIDE)
    levels = levels or Levels(values, values)
    gaps = levels.gaps()
    for gap in np.flatnonzero(gaps > 0.02 * gaps.sum()):
        sides = [side for side in (gaps[max(gap - beside, 0) : gap], gaps[gap + 1 :][:beside]) if len(side)]
        # A grid often spreads out towards one end.
        if len(sides) >= (2 if is_even else 1) and gaps[gap] > wide * max(side.mean() for side in sides):
            yield levels.hole(name, int(gap))


def _are_chosen(levels: Levels) -> bool:
    """Levels that were drawn at random, as for whole surfaces, have gaps of any size side by side."""
    steps = np.abs(np.diff(np.log(levels.gaps())))
    return len(steps) < _BESIDE or bool(np.median(steps) < np.log(1.4))


def on_chords(rows: Dataset, count: int, rng: np.random.Generator, beyond: float) -> dict[str, Column]:
    """Points on lines through pairs of rows, up to `beyond` of a line's length past either."""
    (first, second), along = rng.integers(len(rows), size=(2, count)), rng.uniform(-beyond, 1 + beyond, count)
    points = take(rows.inputs, first)
    for name in rows.numeric:
        points[name] = points[name] + along * (rows.inputs[name][second] - points[name])
    return _on_levels(points, rows)


def spread_over(rows: Dataset, domain: Domain, count: int) -> dict[str, Column]:
    """Points of the domain: all over its box and on its faces, and on chords, for a narrow cloud."""
    rng = np.random.default_rng(0)
    chords = on_chords(rows, count, rng, 0.25)
    even = dict(chords)
    for name in rows.numeric:
        low, high = np.array(domain.allowed[name], float)
        even[name] = np.interp(rng.uniform(-_ON_FACE, 1 + _ON_FACE, count), [0, 1], [low, high])
    even = _on_levels(even, rows)
    probes = {name: np.append(chords[name], even[name]) for name in chords}
    inside = domain.contains(domain.fixed | probes)
    return take(probes, inside)


def _on_levels(points: dict[str, Column], rows: Dataset) -> dict[str, Column]:
    """What lies between a grid's levels is judged apart."""
    return points | {name: levels.nearest(points[name]) for name, levels in grid_levels(rows).items()}


def _empty_boxes(
    rows: Dataset, view: tuple[str, ...], probes: Points, grid: Mapping[str, Levels], most: int
) -> Iterator[Hole]:
    """Seen along the inputs in `view`, a box around each probe that is unusually far from any row."""
    scales = np.array([np.ptp(rows.inputs[name]) for name in view])

    def evenly(points: Points) -> Column:
        steps = {name: levels.of(points[name]) / len(levels.lows) for name, levels in grid.items()}
        return np.column_stack(
            [steps.get(name, points[name] / scale) for name, scale in zip(view, scales, strict=True)]
        )

    tree = KDTree(np.unique(evenly(sample_of(rows, _SURVEYED).inputs), axis=0))
    spacing = np.quantile(tree.query(tree.data[:: 1 + tree.n // 2048], 2)[0][:, -1], 0.99)
    depths = tree.query(evenly(probes))[0]
    if depths.max(initial=0.0) <= _FAR * spacing:
        return
    # Once there is a hole, follow its edge more closely.
    waiting = np.column_stack([probes[name] for name in view])[
        np.argsort(-depths)[: np.sum(depths > spacing)]
    ]
    every = np.column_stack([rows.inputs[name] for name in view])
    margins = np.array([1e-6 if name in grid else 0.5 * spacing for name in view]) * scales
    # A surface's many strikes and maturities are one draw of the other inputs.
    drawn = [place for place, name in enumerate(view) if name not in grid or not _are_chosen(grid[name])]
    draws = len(np.unique(tree.data[:, drawn], axis=0)) if drawn else tree.n
    boxes: list[Hole] = []
    surprise = 0.0
    # Were the inputs independent, the largest empty box would lack about this many rows by chance.
    chance = np.log(draws) + (2 * len(view) - 1) * np.log(np.log(draws + 16)) + _FEWEST_MISSING
    for tries in range(len(waiting)):
        if not len(waiting) or len(boxes) >= min(most, _MOST_IN_FILE // 3):
            break
        if tries >= _DEEPEST and surprise <= chance:
            return
        low, high = _grown(waiting[0], every, scales)
        covered = np.all((low < waiting) & (waiting < high), axis=1)
        waiting = waiting[1:][~covered[1:]]
        expected = draws * np.prod(np.mean((low < every) & (every < high), axis=0))
        if covered[0] and expected > _FEWEST_MISSING:
            boxes.append(_hole(view, *_drawn_in(low, high, every, margins)))
            surprise = max(surprise, float(expected))
    if surprise > chance:
        yield from boxes


def _grown(point: Column, rows: Column, scales: Column) -> tuple[Column, Column]:
    """The corners of a box around the point that holds no row, and cannot be widened on any side."""
    ends = np.array([[-np.inf], [np.inf]]).repeat(len(point), axis=1)
    inside = rows[np.argsort(np.abs((rows - point) / scales).max(axis=1))]
    while len(inside):
        # Move the face that loses the least share of its distance, which favours faces already moved.
        sides, offsets = (inside[0] > point).astype(int), np.abs(inside[0] - point)
        axis = np.argmax(offsets / np.minimum(np.abs(ends[sides, np.arange(len(point))] - point), scales))
        ends[sides[axis], axis] = inside[0, axis]
        inside = inside[(ends[0, axis] < inside[:, axis]) & (inside[:, axis] < ends[1, axis])]
    for axis in np.argsort(-(ends[1] - ends[0]) / scales):
        blocking = _facing(ends[0], ends[1], rows, axis)
        ends[:, axis] = (
            blocking[blocking <= point[axis]].max(initial=-np.inf),
            blocking[blocking > point[axis]].min(initial=np.inf),
        )
    return ends[0], ends[1]


def _facing(low: Column, high: Column, rows: Column, axis: int) -> Column:
    """Along one axis, the rows that lie within the box along all the others."""
    return rows[np.delete((low < rows) & (rows < high), axis, axis=1).all(axis=1), axis]


def _drawn_in(low: Column, high: Column, rows: Column, most: Column) -> tuple[Column, Column]:
    """Each face moved in by the room that the next few rows behind it take, as more rows would reach."""
    margins = np.zeros((2, len(low)))
    for axis in range(len(low)):
        facing = _facing(low, high, rows, axis)
        for side, behind in enumerate((low[axis] - facing, facing - high[axis])):
            margins[side, axis] = np.sort(behind[behind >= 0])[:5].max(initial=0.0)
    margins = np.minimum(margins + 1e-6 * most, most)
    return low + margins[0], high - margins[1]


def _hole(names: tuple[str, ...], low: Column, high: Column) -> Hole:
    ends = zip(names, np.maximum(low, -ENDLESS).tolist(), np.minimum(high, ENDLESS).tolist(), strict=True)
    return tuple(each for each in ends if each[1:] != (-ENDLESS, ENDLESS))
