"""Bounds that exact labels rest on though nobody declared them: an exercise value, a floor or a cap.

The price has a kink where it leaves such a bound, along a curve that no level describes. A form that knows
the bound makes that kink itself.
"""

from contextlib import suppress
from itertools import combinations

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from asymcli.fitting.coordinates import sample_of, spread
from asymcli.labels.dataset import Dataset
from asymcli.models.forms.base import Supports
from asymcli.structure import Formula, Term, evaluate

_FEWEST_RESTING = 8  # labels at distinct points
_SHORTEST = 0.05  # of an axis: a smooth price stays within 1e-5 of a tangent over about a hundredth
_MOST_PAIRED = 12  # inputs, among whose pairs an exercise value is sought


def find_supports(labels: Dataset) -> Supports:
    """An exercise value, and the lowest or the highest price if several labels have exactly it.

    Zero is left out, as an option far out of the money reaches it smoothly, by underflow.
    """
    if labels.noise.present:
        return None, None

    def plateau(price: float) -> Formula | None:
        is_common = _FEWEST_RESTING <= np.count_nonzero(labels.price == price) < 0.75 * len(labels)
        return (Term(price),) if price and is_common else None

    floor = _exercise_value(sample_of(labels, 4096)) or plateau(float(labels.price.min()))
    return floor, plateau(float(labels.price.max()))


def _exercise_value(labels: Dataset) -> Formula | None:
    """A sloping line in one input, or in the gap between two, on which labels rest.

    No label lies below it, so it is an edge of their lower convex hull. A grid's prices dip a little under
    it, so the line is fitted robustly (Theil–Sen) to the labels near that edge.
    """
    from scipy.stats import theilslopes

    names, price, size = labels.numeric, labels.price, spread(labels.price)
    axes: list[Formula] = [(Term(1.0, name),) for name in names]
    axes += [(Term(1.0, one), Term(-1.0, other)) for one, other in combinations(names, 2)]
    best, most = None, _FEWEST_RESTING
    for axis in axes if len(names) <= _MOST_PAIRED else ():
        x = evaluate(axis, labels.inputs)
        plane = np.column_stack([(x - x.mean()) / spread(x), price / size])
        with suppress(QhullError):
            edges = ConvexHull(plane).equations
            for edge in edges[(edges[:, 1] < -0.01) & (np.abs(edges[:, 0]) > 0.01)]:
                near = np.flatnonzero(np.abs(plane @ edge[:2] + edge[2]) < 1e-3)[:256]
                if len(np.unique(x[near])) > most and np.ptp(x[near]) > _SHORTEST * np.ptp(x):
                    slope, level = map(float, theilslopes(price[near], x[near], method="joint")[:2])
                    on = np.unique(x[near][np.abs(level + slope * x - price)[near] < 1e-5 * size])
                    if len(on) > most and np.ptp(on) > _SHORTEST * np.ptp(x):
                        terms = (Term(slope * weight, name) for weight, name, _ in axis)
                        best, most = (Term(level), *terms), len(on)
    return best
