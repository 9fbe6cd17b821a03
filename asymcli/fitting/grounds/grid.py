"""Inputs that take only some levels. Rows held out at random say nothing of what lies between them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from asymcli.core.accuracy import error_statistics
from asymcli.core.box import Column
from asymcli.fitting.coordinates import sample_of
from asymcli.labels.dataset import Dataset
from asymcli.maths.differences import at_zero
from asymcli.models.domain import Hole
from asymcli.models.model import Model

_SAME = 0.004  # of the range: closer values are one level
_NARROW = 0.1  # of the range: the most that the levels themselves may take up
_FINE = 0.02  # of the range: a grid with no wider gap is as good as any scatter of rows
_ROWS_PER_LEVEL = 3
_ROWS, _NODES, _FOLDS = 2048, 7, 3


class Levels(NamedTuple):
    """Each level's least and greatest value, which differ if the levels are a little blurred."""

    lows: Column
    highs: Column

    def of(self, values: Column) -> np.ndarray:
        return np.maximum(np.searchsorted(self.lows, values, "right") - 1, 0)

    def gaps(self) -> Column:
        return self.lows[1:] - self.highs[:-1]

    def hole(self, name: str, gap: int) -> Hole:
        # Arithmetic such as 0.1 + 0.2 must still land on its level.
        slack = 1e-9 * (self.highs[-1] - self.lows[0])
        return ((name, float(self.highs[gap] + slack), float(self.lows[gap + 1] - slack)),)


def grid_levels(labels: Dataset) -> dict[str, Levels]:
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
    refit: Callable[[Dataset], Model],
    limits: Mapping[str, float],
) -> dict[int, Column]:
    """For each inner level whose two gaps can meet the limits, the model's errors to expect in them.

    A level is held out from a polynomial through the levels around it and, if that misses, from a new fit.
    Either must bridge both gaps at once, so its error is scaled to the middle of the wider one as it would
    be for a kink, which gains least from a narrower gap: a half, if the two are equal.
    """
    index, gaps, nodes = levels.of(labels.inputs[name]), levels.gaps(), 0.5 * (levels.lows + levels.highs)
    rows = {level: sample_of(labels.take(index == level), _ROWS) for level in range(1, len(nodes) - 1)}
    shares = {level: sum(beside := gaps[level - 1 : level + 1]) / (4.0 * min(beside)) for level in rows}

    def by_polynomial(level: int) -> Column:
        own, near = rows[level], np.argsort(np.abs(nodes - nodes[level]))[:_NODES]

        def price_at(x: float) -> Column:
            return model.price(own.fixed | own.inputs | {name: np.full(len(own), x)})

        values = np.array([price_at(x) for x in nodes[near]])
        missed = at_zero(nodes[near[1:], None] - own.inputs[name], values[1:]) - own.price
        # What the model itself does between the levels, beyond following that polynomial.
        middles = 0.5 * (nodes[level] + nodes[[level - 1, level + 1]])
        strays = [np.abs(price_at(x) - at_zero(nodes[near, None] - x, values)) for x in middles]
        return shares[level] * np.abs(missed) + np.maximum(*strays)

    errors = {level: by_polynomial(level) for level in rows}
    missing = sorted(errors.keys() - _within_limits(errors, limits).keys())
    for held in filter(
        None, ([level for level in missing if level % _FOLDS == fold] for fold in range(_FOLDS))
    ):
        without = refit(labels.take(~np.isin(index, held)))
        for level in held:
            own = rows[level]
            errors[level] = shares[level] * np.abs(without.price(own.fixed | own.inputs) - own.price)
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
