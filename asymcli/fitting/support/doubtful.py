"""Where a file's rows do not decide the price, and the few boxes that leave those places out.

A fit's largest error is in a corner, a thin tail or the gap between two rays of strikes, where it can be a
hundred times that at any row. No price can be asked for there, but fits to other rows and from other seeds
part company there too.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from asymcli.core.accuracy import MARGIN
from asymcli.core.box import Column, Points, take
from asymcli.core.streams import Stream, generator
from asymcli.fitting.support.empty import cloud_like, hole_of, served
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain, Hole

_Clusters = tuple[int, ...]  # those that share one box
Estimate = Callable[[Points], Column]
"""The error to expect at some points, as a multiple of what is allowed."""

MOST_LEFT_OUT = 0.025  # of points drawn like the rows, so that 97% of an evenly filled box is served
_THIN = 4.0  # so many times more may go, of a thin tail that has so many times fewer rows than its size
_MOST_BOXES, _CLUSTERED = 8, 2000  # the most that are left out, and the points that are clustered for them
_PROBES = 8192  # points of each kind, from which the search for the worst starts


def on_chords(rows: Dataset, count: int, rng: np.random.Generator) -> dict[str, Column]:
    """Points on lines between pairs of rows."""
    (first, second), along = rng.integers(len(rows), size=(2, count)), rng.random(count)
    points = take(rows.inputs, first)
    for name in rows.numeric:
        points[name] = points[name] + along * (rows.inputs[name][second] - points[name])
    return points


def worst_places(estimate: Estimate, rows: Dataset, domain: Domain, turn: int) -> tuple[Points, Column]:
    """Search the domain for the largest estimates, by a climb from many points. Returns all, with theirs."""
    rng, names = generator(Stream.SUPPORT, 1, turn), rows.numeric
    lows, highs = np.array([domain.allowed[name] for name in names], float).T[:, :, None]

    def scored(points: Points) -> tuple[dict[str, Column], Column]:
        inside = served(points, domain)
        return inside, estimate(inside) if len(inside[names[0]]) else np.empty(0)

    unit = rng.random((len(names), _PROBES))
    unit = np.where(rng.random(unit.shape) < np.resize([0.0, 0.3, 0.7], _PROBES), unit.round(), unit)
    chords = on_chords(rows, _PROBES, rng)
    in_box = chords | dict(zip(names, lows + (highs - lows) * unit, strict=True))
    own = take(rows.inputs, rng.permutation(len(rows))[:_PROBES])  # a coarse grid is served only there
    points, values = scored({name: np.concatenate([chords[name], in_box[name], own[name]]) for name in own})
    for _ in range(6):
        parents = take(points, np.resize(np.argsort(-values)[:256], _PROBES // 8))
        x = np.array([parents[name] for name in names])
        steps = rng.standard_normal(x.shape) * 10 ** rng.uniform(-3, -0.5, x.shape)
        x = np.clip(x + (highs - lows) * (steps * (rng.random(x.shape) < 0.7)), lows, highs)
        moved, more = scored(parents | dict(zip(names, x, strict=True)))
        points, values = {n: np.append(points[n], moved[n]) for n in points}, np.append(values, more)
    return points, values


def doubtful_holes(estimate: Estimate, rows: Dataset, domain: Domain) -> list[Hole]:
    """A few boxes that hold every place with an estimate over 1; none if they would leave out too much."""
    cloud = served(cloud_like(rows), domain)
    bad, holes = np.empty((0, len(rows.inputs))), list[Hole]()
    for turn in range(1, 5):  # each search may find places that the boxes so far have missed
        points, values = worst_places(estimate, rows, domain.constrained(*holes), turn)
        if values.max(initial=0.0) <= (1.0 + MARGIN) / 2:
            break
        bad = np.vstack([bad, np.column_stack([points[name][values > MARGIN] for name in rows.inputs])])
        holes = _cover(bad, rows, cloud)
        if not holes:
            break
    return holes


def _cover(bad: np.ndarray, rows: Dataset, cloud: Points) -> list[Hole]:
    """Boxes around clusters of the points. One more must save a thousandth of the cloud."""
    ordered = np.sort(np.column_stack([cloud[name] for name in rows.inputs]), axis=0)
    ranks = np.column_stack(list(map(np.searchsorted, ordered.T, bad.T))) / len(ordered)
    # By the logit of its rank, a point that is near a face is far from those that are not.
    places = np.log((ranks + 0.01) / (1.01 - ranks))
    some = places[:: 1 + len(places) // _CLUSTERED]
    tree = linkage(np.vstack([some, some[:1]]), "ward")

    numbers = fcluster(tree, 2 * _MOST_BOXES, "maxclust")[:-1]
    centres = np.array([some[numbers == number].mean(axis=0) for number in np.unique(numbers)])
    nearest = np.argmin((centres**2).sum(axis=1) - 2.0 * places @ centres.T, axis=1)
    corners = [np.quantile(bad[nearest == each], [0, 1], axis=0) for each in np.unique(nearest)]
    few = take(cloud, slice(4096))

    @cache
    def hole(clusters: _Clusters) -> Hole:
        return _around(np.vstack([corners[each] for each in clusters]), ordered, rows)

    def left_out(boxes: Sequence[_Clusters], points: Points) -> float:
        holes = list(map(hole, boxes))
        if not all(each.sides for each in holes):
            return 1.0
        return 1.0 - float(np.mean(Domain({}, {}).constrained(*holes).contains(points)))

    @cache
    def added(pair: tuple[_Clusters, _Clusters]) -> float:
        return left_out([pair[0] + pair[1]], few) - left_out(pair, few)

    # The pair whose joint box adds least is merged, again and again.
    covers: list[list[_Clusters]] = [list(zip(range(len(corners))))]
    while len(boxes := covers[-1]) > 1:
        pair = min(combinations(boxes, 2), key=added)
        covers.append([pair[0] + pair[1], *(each for each in boxes if each not in pair)])
    covers = [each for each in covers if len(each) <= _MOST_BOXES]
    best = min(covers, key=lambda each: left_out(each, cloud) + 0.001 * len(each))
    rng = generator(Stream.SUPPORT, 3)
    even = dict(few) | {
        name: rng.uniform(ordered[0, k], ordered[-1, k], len(few[name]))
        for k, name in enumerate(rows.inputs)
        if name in rows.numeric
    }
    share = left_out(best, cloud)
    is_few = share <= MOST_LEFT_OUT or share <= min(_THIN * MOST_LEFT_OUT, left_out(best, even) / _THIN)
    return list(map(hole, best)) if is_few else []


def _around(points: np.ndarray, ordered: np.ndarray, rows: Dataset) -> Hole:
    """Their bounding box, widened by a tenth to numbers of three digits, and open where that costs little."""
    low, high, ends = points.min(axis=0), points.max(axis=0), ordered[[0, -1]]
    grain = 10.0 ** np.floor(np.log10(np.maximum(np.ptp(ends, axis=0), 1e-300)) - 2.5)
    reach = 0.1 * (high - low)
    low, high = np.floor((low - reach) / grain - 0.5) * grain, np.ceil((high + reach) / grain + 0.5) * grain
    is_category = np.array([name in rows.categories for name in rows.inputs])
    low = np.where(is_category, points.min(axis=0) - 0.5, low)
    high = np.where(is_category, points.max(axis=0) + 0.5, high)
    shares = np.mean((low < ordered) & (ordered < high), axis=0)
    is_whole = np.where(is_category, np.ptp(points, axis=0) > 0, shares > 0.8)
    opens_low = is_whole | (~is_category & (np.mean(ordered <= low, axis=0) <= 0.1 * shares))
    opens_high = is_whole | (~is_category & (np.mean(ordered >= high, axis=0) <= 0.1 * shares))
    return hole_of(tuple(rows.inputs), np.where(opens_low, -np.inf, low), np.where(opens_high, np.inf, high))
