"""Where a file's rows do not decide the price: two fits agree at the rows, and part company there.

Test rows lie where the training rows do, so they show little of a corner, a thin tail or the space between
two rays of strikes.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np

from asymcli.core.box import Column, Points, take
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.grounds.holes import boxes_around, on_chords, spread_over
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain, Hole, where_category

Gap = Callable[[Points], Column]
"""How far the two fits are apart at some points."""

_MOST_HOLES = 96
_PROBES = 8192
_SHARE_OF_LIMIT = {"mean": 10.0, "rmse": 7.0, "p99": 1.5, "max": 0.4}


def allowed_gap(limits: dict[str, float]) -> float:
    """The widest at any one point, for limits by statistic."""
    return min(_SHARE_OF_LIMIT[statistic] * limit for statistic, limit in limits.items())


def usual_gap(gap: Gap, test: Dataset) -> float:
    """A gap that test rows have too may be the second fit's own error, and casts no doubt."""
    return float(np.quantile(gap(sample_of(test, _PROBES).inputs), 0.98))


def doubtful_holes(gap: Gap, allowed: float, rows: Dataset, domain: Domain) -> list[Hole]:
    """Boxes with no row in them, around the points of the domain with the widest gaps above `allowed`."""
    probes = spread_over(rows, domain, _PROBES)
    gaps = gap(probes)
    worst_first = np.argsort(-gaps)[: np.count_nonzero(gaps > allowed)]
    doubtful = Dataset(probes, gaps).take(worst_first)
    kinds = sorted({_kind(doubtful.inputs, rows, row) for row in range(len(doubtful))})
    holes: list[Hole] = []
    for kind in kinds:
        boxes = boxes_around(_of_kind(doubtful, kind), _of_kind(rows, kind))
        holes += [kind + box for box in islice(boxes, max(_MOST_HOLES // len(kinds), 1))]
    return holes[:_MOST_HOLES]


def _kind(points: Points, rows: Dataset, row: int) -> Hole:
    """One point's value of each category."""
    return sum((where_category(name, float(points[name][row])) for name in rows.categories), ())


def _of_kind(rows: Dataset, kind: Hole) -> Points:
    """The numeric inputs of the rows that have one value of each category."""
    chosen, inputs = np.ones(len(rows), bool), dict(rows.inputs)
    for name, low, high in kind:
        codes = inputs.pop(name)
        chosen &= (low < codes) & (codes < high)
    return take(inputs, chosen)


def errors_left(gap: Gap, usual: float, rows: Dataset, domain: Domain) -> Column:
    """At fresh points between the rows that are still served, what one of the two fits must be off by."""
    probes = on_chords(rows, _PROBES // 2, np.random.default_rng(1), 0.0)
    inside = domain.contains(domain.fixed | probes)
    return 0.5 * np.maximum(gap(probes) - usual, 0.0)[inside]
