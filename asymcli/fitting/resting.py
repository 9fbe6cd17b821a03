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

_ON = 1e-8  # of the prices' spread: a smaller gap is rounding
_FEWEST_RESTING = 8  # labels at distinct points
_SHORTEST = 0.05  # of an axis: a smooth price stays within 1e-5 of a tangent over about a hundredth
_MOST_PAIRED = 12  # inputs, among whose pairs an exercise value is sought


def find_supports(labels: Dataset) -> Supports:
    """A floor, which is an exercise value or else the lowest price, and a cap, which is the highest."""
    if labels.noise.present:
        return None, None
    few, low, high = sample_of(labels, 4096), float(labels.price.min()), float(labels.price.max())
    is_zero = abs(low) <= _ON * spread(few.price)  # which is mostly reached by underflow
    floors = [_exercise_value(few), None if is_zero else (Term(low),)]
    floor = next((each for each in floors if each and _rests_on(few, each)), None)
    return floor, (Term(high),) if _rests_on(few, (Term(high),)) else None


def _rests_on(labels: Dataset, bound: Formula) -> bool:
    """Whether the price comes down to the bound, neither by a jump nor ever more slowly, and then stays.

    A price that only tends to it, as a European option's does, has gaps of every order of magnitude.
    """
    gaps = np.abs(labels.price - evaluate(bound, labels.inputs)) / spread(labels.price)
    on, creeping, near = np.histogram(gaps, [0.0, _ON, 1e-4, 0.1])[0]
    return bool(_FEWEST_RESTING <= on < 0.75 * len(labels) and creeping < on and near)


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
        with suppress(QhullError), np.errstate(invalid="ignore"):  # in the slope's unused interval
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
