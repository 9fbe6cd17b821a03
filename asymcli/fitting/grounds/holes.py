"""Boxes with no row in them. They are found once, so that no price has to search the rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from asymcli.core import capacity
from asymcli.core.box import Column, Points
from asymcli.core.errors import PricerError
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.grounds.grid import Levels, grid_levels
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import ENDLESS, Domain, Hole

_PROBES, _SURVEYED = 4096, 16_384
_FAR = 1.75  # times the distance within which 99% of rows have a neighbour
_WIDE, _WIDE_ON_GRID = 15.0, 3.0  # times the gaps beside it
_BESIDE = 16  # gaps
_MOST_IN_FILE = 48
_FEWEST_MISSING = 2.5  # rows
_PAIRED_INPUTS, _JOINT_INPUTS, _SEPARATE_VALUES = 12, 6, 8


def holes_in(labels: Dataset, domain: Domain) -> tuple[Hole, ...]:
    """The parts of the domain that a file's rows leave empty: all of them, or those of one category."""
    holes: list[Hole] = []
    parts: list[tuple[Hole, Dataset]] = [((), labels)]
    for name, values in labels.categories.items():
        for code in range(len(values)) if 1 < len(values) <= _SEPARATE_VALUES else ():
            parts.append((((name, code - 0.5, code + 0.5),), labels.take(labels.inputs[name] == code)))
    for condition, rows in parts:
        grid, names = grid_levels(rows), [name for name in rows.numeric if np.ptp(rows.inputs[name])]
        holes += [
            condition + hole for name in names for hole in _gaps(name, rows.inputs[name], grid.get(name))
        ]
        views: list[tuple[str, ...]] = list(combinations(names, 2)) if len(names) <= _PAIRED_INPUTS else []
        views += [tuple(names)] if 2 < len(names) <= _JOINT_INPUTS else []
        probes = _probes(rows, domain, grid) if views else {}
        for view in views:
            clear = replace(domain, holes=tuple(holes)).clear(probes) if holes else slice(None)
            open_probes = {name: column[clear] for name, column in probes.items()}
            holes += [
                condition + hole
                for hole in _empty_boxes(rows, view, open_probes, grid, _MOST_IN_FILE - len(holes))
            ]
    return tuple(holes)


def holes_around(failed: Points, priced: Points) -> tuple[Hole, ...]:
    """Boxes that hold every point at which the pricer failed, and reach to those at which it did not."""
    scales = np.array([np.ptp(np.append(priced[name], failed[name])) or 1.0 for name in failed])
    rows, points = (np.column_stack([each[name] for name in failed]) for each in (priced, failed))
    depths = KDTree(rows / scales).query(points / scales, p=np.inf)[0]
    waiting = points[np.argsort(-depths)[: np.count_nonzero(depths)]]
    holes: list[Hole] = []
    while len(waiting):
        if len(holes) == capacity.HOLES:
            raise PricerError(
                f"the pricer fails in more than {capacity.HOLES} separate places; raise pricer.retries"
            )
        low, high = _grown(waiting[0], rows, scales)
        waiting = waiting[~((low < waiting) & (waiting < high)).all(axis=1)]
        holes.append(_hole(tuple(failed), low, high))
    return tuple(holes)


def _gaps(name: str, column: Column, levels: Levels | None) -> Iterator[Hole]:
    """Stretches of one input that are far wider than the gaps on both sides."""
    values = np.unique(column)
    wide, beside = (_WIDE_ON_GRID, 1) if levels else (_WIDE, _BESIDE)
    levels = levels or Levels(values, values)
    gaps = levels.gaps()
    for gap in np.flatnonzero(gaps > 0.02 * gaps.sum()):
        sides = [side for side in (gaps[max(gap - beside, 0) : gap], gaps[gap + 1 :][:beside]) if len(side)]
        # A grid often spreads out towards one end.
        if len(sides) >= (2 if beside == 1 else 1) and gaps[gap] > wide * max(side.mean() for side in sides):
            yield levels.hole(name, int(gap))


def _probes(rows: Dataset, domain: Domain, grid: Mapping[str, Levels]) -> dict[str, Column]:
    """Points of the domain: even over its box, and on lines through pairs of rows, for a narrow cloud."""
    rng = np.random.default_rng(0)
    (first, second), along = rng.integers(len(rows), size=(2, _PROBES)), rng.uniform(-0.25, 1.25, _PROBES)
    probes = {}
    for name, column in rows.inputs.items():
        if name in rows.categories:
            probes[name] = np.tile(column[first], 2)
            continue
        mixed = column[first] + along * (column[second] - column[first])
        probes[name] = np.append(mixed, rng.uniform(column.min(), column.max(), _PROBES))
        if levels := grid.get(name):
            probes[name] = levels.lows[levels.of(probes[name])]
    inside = domain.contains(domain.fixed | probes)
    return {name: column[inside] for name, column in probes.items()}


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
    boxes: list[Hole] = []
    surprise = 0.0
    while len(waiting) and len(boxes) < min(most, _MOST_IN_FILE // 3):
        low, high = _grown(waiting[0], every, scales)
        covered = np.all((low < waiting) & (waiting < high), axis=1)
        waiting = waiting[1:][~covered[1:]]
        expected = tree.n * np.prod(np.mean((low < every) & (every < high), axis=0))
        if covered[0] and expected > _FEWEST_MISSING:
            boxes.append(_hole(view, *_drawn_in(low, high, every, margins)))
            surprise = max(surprise, expected)
    # Were the inputs independent, the largest empty box would lack about this many rows by chance.
    if surprise > np.log(tree.n) + (2 * len(view) - 1) * np.log(np.log(tree.n + 16)) + _FEWEST_MISSING:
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
