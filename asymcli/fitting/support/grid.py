"""Inputs that take only some levels. Rows held out at random say nothing of what lies between them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from asymcli.core.accuracy import error_statistics, rms
from asymcli.core.box import Column, Points
from asymcli.fitting.coordinates import sample_of
from asymcli.labels.dataset import Dataset
from asymcli.maths.differences import at_zero
from asymcli.models.domain import Hole
from asymcli.models.model import Model

_SAME = 0.004  # of the range: closer values are one level
_NARROW = 0.1  # of the range: the most that the levels themselves may take up
_FINE = 0.02  # of the range: a grid with no wider gap is as good as any scatter of rows
_ROWS_PER_LEVEL = 3  # the fewest, on average
_ROWS, _NODES = 2048, 7  # of a level that is held out, and the levels of the polynomial through it
_FOLDS = 3  # refits, each without levels that are this far apart


class Levels(NamedTuple):
    """Each level's least and greatest value, which differ if the levels are a little blurred."""

    lows: Column
    highs: Column

    def of(self, values: Column) -> np.ndarray:
        return np.maximum(np.searchsorted(self.lows, values, "right") - 1, 0)

    def nearest(self, values: Column) -> Column:
        return self.lows[np.searchsorted(0.5 * (self.lows[1:] + self.highs[:-1]), values)]

    def gaps(self) -> Column:
        return self.lows[1:] - self.highs[:-1]

    def hole(self, name: str, gap: int) -> Hole:
        # Arithmetic such as 0.1 + 0.2 must still land on its level.
        slack = 1e-9 * (self.highs[-1] - self.lows[0])
        return Hole(((name, float(self.highs[gap] + slack), float(self.lows[gap + 1] - slack)),))


def grid_levels(labels: Dataset) -> dict[str, Levels]:
    """The inputs that take only some values, as on a grid, each with those levels."""
    found = {}
    for name in labels.numeric:
        values = np.unique(labels.inputs[name])
        width = values[-1] - values[0]
        starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > _SAME * width)
        levels = Levels(values[starts], values[np.append(starts[1:], len(values)) - 1])
        is_sharp = np.sum(levels.highs - levels.lows) < _NARROW * width
        if is_sharp and len(labels) >= _ROWS_PER_LEVEL * len(starts) and levels.gaps().max() > _FINE * width:
            found[name] = levels
    return found


def errors_between(
    model: Model,
    labels: Dataset,
    name: str,
    levels: Levels,
    values: Callable[[Model, Points], Column],
    refit: Callable[[Dataset], Model],
    limits: Mapping[str, float],
    on_levels: float,
) -> dict[int, Column]:
    """For each inner level whose two gaps can meet the limits, the errors in `values` to expect in them.

    A level is held out from a polynomial through the levels around it and, if that misses, from a new fit.
    Either must bridge both gaps at once, so its error is scaled to the middle of the wider one as it would
    be for a kink, which gains least from a narrower gap: a half, if the two are equal. Both are compared
    with the model on the level, which the test rows vouch for, and which has averaged any noise.
    """
    index, gaps, nodes = levels.of(labels.inputs[name]), levels.gaps(), 0.5 * (levels.lows + levels.highs)
    # One level that agrees may be chance, or may have shaped the model's form, so it takes two.
    inner = range(1, len(nodes) - 1) if len(nodes) > 3 else range(0)
    rows = {level: sample_of(labels.take(index == level), _ROWS) for level in inner}

    def at(level: int, x: float, fitted: Model = model) -> Column:
        return values(fitted, rows[level].inputs | {name: np.full(len(rows[level]), x)})

    def scaled(level: int, bridged: Column) -> Column:
        beside = gaps[level - 1 : level + 1]
        return beside.sum() / (4.0 * beside.min()) * np.abs(bridged - at(level, nodes[level]))

    def by_polynomial(level: int) -> Column:
        near = nodes[np.argsort(np.abs(nodes - nodes[level]))[:_NODES]]  # its own node comes first
        known = np.array([at(level, x) for x in near])
        bridged = at_zero(near[1:, None] - nodes[level], known[1:])
        # What the model itself does between the levels, beyond following that polynomial.
        middles = 0.5 * (nodes[level] + nodes[[level - 1, level + 1]])
        strays = [np.abs(at(level, x) - at_zero(near[:, None] - x, known)) for x in middles]
        return scaled(level, bridged) + np.maximum(*strays)

    errors = {level: np.nan_to_num(by_polynomial(level)) for level in inner}
    # With no limit, a polynomial's error stands only while it is of the size that is seen on the levels.
    missing = errors.keys() - _within_limits(errors, limits or {"rmse": 2.0 * on_levels}).keys()
    for fold in range(_FOLDS):
        if held := [level for level in missing if level % _FOLDS == fold]:
            without = refit(labels.take(~np.isin(index, held)))
            for level in held:
                refitted = np.nan_to_num(scaled(level, at(level, nodes[level], without)))
                errors[level] = min(errors[level], refitted, key=rms)
    return _within_limits(errors, limits)


def _within_limits(errors: dict[int, Column], limits: Mapping[str, float]) -> dict[int, Column]:
    """Without the worst levels, as many as it takes for the rest to meet the limits."""
    kept = sorted(errors, key=lambda level: np.abs(errors[level]).max())
    while kept:
        measured = error_statistics(np.concatenate([errors[level] for level in kept]))
        if all(measured[statistic] <= limit for statistic, limit in limits.items()):
            break
        kept.pop()
    return {level: errors[level] for level in kept}
