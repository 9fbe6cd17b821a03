"""A limit that a simulation's noise may have broken, tried again on a few points with many repeats."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Column, Points
from asymcli.core.quantity import Quantity
from asymcli.labels.labelling import Labeller
from asymcli.labels.repeats import nudged, repeated
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import shown_by, silent, task
from asymcli.validation.evidence import points_at
from asymcli.validation.net_errors import at_least, at_most
from asymcli.validation.scores import Scores, judged_rows, statistics
from asymcli.validation.vol import with_vol

_POINTS, _FEWEST_POINTS = 128, 16
_SECONDS, _MOST_CALLS = 60.0, 2**19  # of repeats, unless the test set itself took a quarter as much
_FIRST_REPEATS = 4


class _Limit(NamedTuple):
    quantity: str
    statistic: str
    value: float


@dataclass
class _Sample:
    """Some points, the surrogate's values there, and every repeat of the reference so far."""

    surrogate: Surrogate
    points: Points
    values: dict[str, Column]
    draws: dict[str, Column]  # by quantity, a row for each repeat

    def add(self, draws: Mapping[str, Column]) -> None:
        self.draws = {name: np.vstack([*self.draws.get(name, ()), new]) for name, new in draws.items()}

    def errors(self, quantity: str, rows: np.ndarray) -> tuple[Column, Column]:
        """The errors against the mean of the repeats, and that mean's standard errors, where it has any."""
        means = {name: np.nanmean(draws, axis=0) for name, draws in self.draws.items()}
        raised = {
            name: means[name] + np.nanstd(draws, axis=0, ddof=1) / np.sqrt(len(draws))
            for name, draws in self.draws.items()
        }
        mean = with_vol(self.surrogate, self.points, means, as_reference=True)[quantity][rows]
        std = np.abs(with_vol(self.surrogate, self.points, raised)[quantity][rows] - mean)
        known = np.isfinite(mean + std)
        return (self.values[quantity][rows] - mean)[known], std[known]


def from_repeats(
    surrogate: Surrogate,
    labeller: Labeller,
    sets: Mapping[str, Scores],
    tolerance: Tolerance,
    seconds_per_price: float | None,
) -> dict[str, Any]:
    """Double the repeats until each limit that seems missed is met, or is missed beyond doubt."""
    doubtful = _seemingly_missed(sets, tolerance)
    if not doubtful:
        return {"own": {}}
    affordable = _SECONDS / (seconds_per_price or _SECONDS)
    budget = min(max(affordable, 4 * len(sets["test"].order)), _MOST_CALLS)
    points, groups = _chosen(sets, doubtful, int(np.clip(budget // 64, _FEWEST_POINTS, _POINTS)))
    size = len(next(iter(points.values())))
    derivatives = sorted({name for limit in doubtful for name in Quantity.named(limit.quantity).inputs})
    at = nudged(points, labeller.box, range(1), surrogate.structure)
    sample = _Sample(surrogate, at, with_vol(surrogate, at, surrogate.greeks(at, outside="extrapolate")), {})

    own: dict[str, dict[str, float]] = {limit.quantity: {} for limit in doubtful}
    done = 0
    with task("Repeating the simulation", None), shown_by(silent):
        while doubtful and (not done or 2 * done * size <= budget):
            more = range(done, 2 * done or _FIRST_REPEATS)
            sample.add(repeated(labeller, points, derivatives, more, surrogate.structure))
            done = more.stop
            for limit in list(doubtful):
                least, most = _bounds(sample, limit, groups[limit])
                own[limit.quantity][limit.statistic] = most
                if not least <= limit.value < most:
                    doubtful.remove(limit)
    undecided = [f"{limit.quantity}.{limit.statistic}" for limit in doubtful]
    return {"own": own, "points": size, "repeats": done, "undecided": undecided}


def _seemingly_missed(sets: Mapping[str, Scores], tolerance: Tolerance) -> list[_Limit]:
    missed = []
    for quantity, limits in tolerance.by_quantity().items():
        if quantity not in ("vol", *sets["test"].labels.columns()):
            continue
        for statistic, value in limits.items():
            parts = judged_rows(sets, quantity, statistic).values()
            if any(statistics(scores.errors(quantity, rows))[statistic] > value for scores, rows in parts):
                missed.append(_Limit(quantity, statistic, value))
    return missed


def _chosen(
    sets: Mapping[str, Scores], limits: list[_Limit], count: int
) -> tuple[Points, dict[_Limit, list[np.ndarray]]]:
    """The points to repeat and, for each limit, the groups of them on which it must hold."""
    places: dict[tuple[str, int], int] = {}  # from a set and its row, to that row's place among the points
    groups: dict[_Limit, list[np.ndarray]] = {limit: [] for limit in limits}
    for limit in limits:
        for (key, _), (scores, rows) in judged_rows(sets, limit.quantity, limit.statistic).items():
            taken = rows[:count]
            if limit.statistic == "max":
                worst = scores.worst_rows(limit.quantity, count // 4)
                taken = np.union1d(taken, worst) if key == "test" else worst
            groups[limit].append(np.array([places.setdefault((key, row), len(places)) for row in taken]))
    parts = [points_at(sets[key].labels, sets[key].order[[row]]) for key, row in places]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, groups


def _bounds(sample: _Sample, limit: _Limit, groups: list[np.ndarray]) -> tuple[float, float]:
    """What the statistic is confidently between, in the worst of the groups; NaN if none can say."""
    measured = [each for rows in groups if len((each := sample.errors(limit.quantity, rows))[0])]
    if not measured:
        return np.nan, np.nan
    least = np.max([at_least(*each)[limit.statistic] for each in measured])
    return float(least), float(np.max([at_most(*each)[limit.statistic] for each in measured]))
