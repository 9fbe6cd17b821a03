"""Regions with no row in them, as a few boxes and half-planes, so that no price has to search the rows.

A region is empty only if an unbroken cloud like the file's would have had many rows there. So the thin tails
and the correlations of an ordinary cloud make no holes.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from asymcli.core import capacity
from asymcli.core.box import Column, Points, take
from asymcli.core.streams import Stream, generator
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.support.grid import Levels, grid_levels
from asymcli.labels.dataset import Dataset
from asymcli.maths.regression import standardised
from asymcli.models.domain import ENDLESS, Balls, Constraint, Domain, HalfPlane, Hole, Side, where_category

_CLOUD = 16_384  # points
_WIDE, _WIDE_ON_GRID, _BESIDE = 15.0, 3.0, 16  # a gap is so many times as wide as so many gaps beside it
_MOST_IN_VIEW, _TRIES = 8, 6  # boxes in one set of inputs; the deepest points, among which any hole has one
_FEWEST_MISSING = 2.5  # rows: chance leaves a place that expects fewer empty more than one time in twelve
_PAIRED_INPUTS, _JOINT_INPUTS, _SEPARATE_VALUES = 12, 6, 8  # beyond these there are too many views to try


def cloud_like(rows: Dataset) -> dict[str, Column]:
    """Points with the rows' marginals and rank correlations (a Gaussian copula), and with no holes."""
    rng, rows = generator(Stream.SUPPORT), sample_of(rows)
    scores = ndtri(np.array([rankdata(rows.inputs[name]) for name in rows.numeric]) / (len(rows) + 1))
    scores = standardised(scores.T).T
    variances, axes = np.linalg.eigh(scores @ scores.T / len(rows))
    shares = ndtr(axes * np.sqrt(variances.clip(0.0)) @ rng.standard_normal((len(scores), _CLOUD)))
    points = take(rows.inputs, rng.integers(len(rows), size=_CLOUD))
    for name, share in zip(rows.numeric, shares, strict=True):
        points[name] = np.sort(rows.inputs[name])[np.minimum(share * len(rows), len(rows) - 1).astype(int)]
    return points


def empty_regions(labels: Dataset, domain: Domain) -> list[Constraint]:
    """The parts of the domain that a file's rows leave empty: all of them, or those of one category."""
    separate = [name for name, values in labels.categories.items() if 1 < len(values) <= _SEPARATE_VALUES]
    found: list[Constraint] = [
        hole for two in combinations(separate, 2) for hole in _unseen_pairs(labels, *two)
    ]
    parts: list[tuple[tuple[Side, ...], Dataset]] = [((), labels)]
    for name in separate:
        for code in range(len(labels.categories[name])):
            parts.append((where_category(name, code), labels.take(labels.inputs[name] == code)))
    for condition, rows in parts:
        grid, names = grid_levels(rows), [name for name in rows.numeric if np.ptp(rows.inputs[name])]
        for name in names:
            gaps = (Hole(condition + gap.sides) for gap in _gaps(name, rows.inputs[name], grid.get(name)))
            found += [gap for gap in gaps if not condition or _is_new(gap, found, domain)]
        views: list[tuple[str, ...]] = list(combinations(names, 2)) if len(names) <= _PAIRED_INPUTS else []
        views += [tuple(names)] if 2 < len(names) <= _JOINT_INPUTS else []
        cloud = cloud_like(rows) if views else {}
        for inputs in views:
            # A surface's many strikes and maturities are one draw of the other inputs.
            drawn = [name for name in inputs if name not in grid or not _are_chosen(grid[name])]
            view = _View(inputs, rows, len(np.unique(rows.hashes(drawn or inputs))))
            if len(inputs) == 2 and not condition:
                found += view.half_planes(served(cloud, domain.constrained(*found)))
            boxes = view.boxes(served(cloud, domain.constrained(*found)))
            found += [Hole(condition + box.sides) for box in boxes]
    return found


def served(points: Points, domain: Domain) -> dict[str, Column]:
    """The points that lie inside the domain."""
    return take(points, domain.contains({**domain.fixed, **points}))


def _is_new(gap: Hole, found: list[Constraint], domain: Domain) -> bool:
    """Whether the middle of one category's gap is not left out for all categories already."""
    name, low, high = gap.sides[-1]
    whole = (each for each in found if isinstance(each, Hole) and [side[0] for side in each.sides] == [name])
    return all(each.contains({name: 0.5 * (low + high)}, domain) for each in whole)


@dataclass(frozen=True)
class _View:
    """The rows, seen along some of their inputs."""

    names: tuple[str, ...]
    rows: Dataset
    draws: int  # how many of the rows are distinct and independent there

    def _columns(self, points: Points) -> np.ndarray:
        return np.column_stack([points[name] for name in self.names])

    def _chance(self, faces: int) -> float:
        """How many rows the largest empty region with so many faces may lack by chance.

        Among n even points that is about ln n + (faces − 1) · ln ln n (Deheuvels, 1983, for boxes).
        """
        return float(np.log(self.draws) + (faces - 1) * np.log(np.log(self.draws + 16)) + _FEWEST_MISSING)

    def half_planes(self, cloud: Points) -> Iterator[HalfPlane]:
        """The edges of the rows' convex hull that have far more room beyond them than chance leaves."""
        every, points = self._columns(self.rows.inputs), self._columns(cloud)
        try:
            edges = ConvexHull(every / np.ptp(every, axis=0)).equations
        except QhullError:  # the rows lie on a line, which the domain's cloud already follows
            return
        edges = edges[np.abs(edges[:, :2]).min(axis=1) > 1e-6]  # the ranges cut along the axes
        normals = edges[:, :2] / np.ptp(every, axis=0)
        # Rows fall short of a true edge by about the room that the first few behind it take.
        limits = [np.unique(np.round(every @ normal, 9))[-6:] for normal in normals]
        limits = [each[-1] + min(np.ptp(each), 0.02) for each in limits]
        beyond = points @ normals.T > limits
        for _ in range(_MOST_IN_VIEW // 2 * bool(len(edges))):
            best = int(np.argmax(lacking := beyond.sum(axis=0) * self.draws / _CLOUD))
            if lacking[best] <= self._chance(3):
                return
            (a, b), beyond = normals[best].tolist(), beyond[~beyond[:, best]]
            yield HalfPlane(self.names[0], -np.sign(a).item(), -b / a, self.names[1], float(limits[best] / a))

    def boxes(self, cloud: Points) -> list[Hole]:
        """Around the cloud's points that are farthest from any row, if one box lacks more than chance."""
        every, points = self._columns(self.rows.inputs), self._columns(cloud)
        scales = np.ptp(every, axis=0)
        tree = KDTree(np.unique(self._columns(sample_of(self.rows).inputs) / scales, axis=0))
        spacing = np.quantile(tree.query(tree.data[:: 1 + tree.n // 2048], 2)[0][:, -1], 0.99)
        depths = tree.query(points[:4096] / scales)[0]
        waiting = points[np.argsort(-depths)[: np.sum(depths > spacing)]]
        boxes: list[Hole] = []
        surprise, chance = 0.0, self._chance(2 * len(self.names))
        for tries in range(4 * _MOST_IN_VIEW):
            if not len(waiting) or len(boxes) >= _MOST_IN_VIEW or (tries >= _TRIES and surprise <= chance):
                break
            low, high = _grown(waiting[0], every, scales)
            waiting = waiting[1:][~_within(waiting[1:], low, high)]
            low, high = _drawn_in(low, high, every, 0.5 * spacing * scales)
            lacking = (inside := _within(points, low, high)).sum() * self.draws / _CLOUD
            if lacking > _FEWEST_MISSING:
                boxes.append(hole_of(self.names, low, high))
                points, surprise = points[~inside], max(surprise, lacking)
        return boxes if surprise > chance else []


def _within(points: np.ndarray, low: Column, high: Column) -> np.ndarray:
    return np.asarray(np.all((low < points) & (points < high), axis=1))


def _unseen_pairs(labels: Dataset, first: str, second: str) -> Iterator[Hole]:
    """Values of two categories that no row has together, though chance would have given it several."""
    counts = np.zeros((len(labels.categories[first]), len(labels.categories[second])))
    np.add.at(counts, (labels.inputs[first].astype(int), labels.inputs[second].astype(int)), 1.0)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(labels)
    for one, other in np.argwhere((counts == 0) & (expected > _FEWEST_MISSING)).tolist():
        yield Hole(where_category(first, one) + where_category(second, other))


def holes_around(failed: Points, priced: Points) -> list[Constraint]:
    """Boxes over every point at which the pricer failed, and over all that is nearer to those than to prices.

    Each box reaches to the prices around it, the deepest first. Failures that would take too many get balls.
    """
    names = tuple(failed)
    rows, points = (np.column_stack([each[name] for name in names]) for each in (priced, failed))
    every = np.vstack([points, rows])
    lows, scales = every.min(axis=0), np.where(np.ptp(every, axis=0) > 0, np.ptp(every, axis=0), 1.0)
    unit = generator(Stream.SUPPORT).uniform(-0.1, 1.1, (_CLOUD, len(names))).clip(0.0, 1.0)
    between = lows + scales * unit
    suspected = between[KDTree(every / scales).query(between / scales)[1] < len(points)]
    depths = KDTree(rows / scales).query(points / scales, p=np.inf)[0]
    order = np.argsort(-depths)[: np.count_nonzero(depths)]  # the rest were priced at another try
    waiting = np.vstack([points[order], suspected])
    boxes = list(islice(_boxes_over(waiting, rows, scales), capacity.HOLES))
    for low, high in boxes:
        order = order[~_within(points[order], low, high)]
    holes: list[Constraint] = [hole_of(names, low, high) for low, high in boxes]
    if len(order):
        centres, radii = (points[order] - lows) / scales, np.maximum(0.9 * depths[order], 1e-6)
        weights = np.column_stack([-2.0 * centres, np.ones(len(order)), (centres**2).sum(axis=1) - radii**2])
        holes.append(Balls(names, tuple(lows.tolist()), tuple(scales.tolist()), weights))
    return holes


def _boxes_over(waiting: np.ndarray, rows: np.ndarray, scales: Column) -> Iterator[tuple[Column, Column]]:
    """For each point in turn that no earlier box holds, a box that reaches to the rows around it."""
    while len(waiting):
        low, high = _grown(waiting[0], rows, scales)
        covered = _within(waiting, low, high)
        if covered[0]:  # else it is a row itself
            yield low, high
        waiting = waiting[1:][~covered[1:]]


def _gaps(name: str, column: Column, levels: Levels | None) -> Iterator[Hole]:
    """Stretches of one input that are far wider than the gaps on both sides."""
    values = np.unique(column)
    is_even = levels is not None and _are_chosen(levels)
    wide, beside = (_WIDE_ON_GRID, 1) if is_even else (_WIDE, _BESIDE)
    levels = levels or Levels(values, values)
    gaps = levels.gaps()
    wider = np.flatnonzero(gaps > 0.02 * gaps.sum())
    if not is_even:  # in a thin tail the k-th gap from the end is about 1/k of the first
        gaps = gaps * np.minimum(np.minimum(ranks := np.arange(1, len(gaps) + 1), ranks[::-1]), 2 * _BESIDE)
    for gap in wider:
        sides = [side for side in (gaps[max(gap - beside, 0) : gap], gaps[gap + 1 :][:beside]) if len(side)]
        # A grid often spreads out towards one end.
        if len(sides) >= (2 if is_even else 1) and gaps[gap] > wide * max(side.mean() for side in sides):
            yield levels.hole(name, int(gap))


def _are_chosen(levels: Levels) -> bool:
    """Whether the levels form a grid. Random ones, as of whole surfaces, have gaps of any size."""
    steps = np.abs(np.diff(np.log(levels.gaps())))
    return len(steps) < _BESIDE or bool(np.median(steps) < np.log(1.4))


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
        ends[0, axis] = blocking[blocking <= point[axis]].max(initial=-np.inf)
        ends[1, axis] = blocking[blocking > point[axis]].min(initial=np.inf)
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


def hole_of(names: tuple[str, ...], low: Column, high: Column) -> Hole:
    """The box between two corners, less the sides that are open at both ends."""
    ends = zip(names, np.maximum(low, -ENDLESS).tolist(), np.minimum(high, ENDLESS).tolist(), strict=True)
    return Hole(tuple(each for each in ends if each[1:] != (-ENDLESS, ENDLESS)))
