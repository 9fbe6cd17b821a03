"""Inputs that take only some levels. Rows held out at random say nothing of what lies between them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from asymcli.core.accuracy import error_statistics
from asymcli.core.box import Column
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Hole
from asymcli.models.model import Model

_SAME = 0.004  # of the range: closer values are one level
_NARROW = 0.1  # of the range: the most that the levels themselves may take up
_FINE = 0.02  # of the range: a grid with no wider gap is as good as any scatter of rows
_ROWS_PER_LEVEL = 3
_FOLDS = 4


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
    labels: Dataset, name: str, levels: Levels, refit: Callable[[Dataset], Model], limits: Mapping[str, float]
) -> dict[int, Column]:
    """For every other inner level whose gaps can meet the limits, the errors to expect in those gaps.

    A fit without the level must bridge both gaps at once. Its error is scaled to the middle of the wider one
    alone as it would be for a kink, which gains least from a narrower gap: a half, if the two are equal.
    """
    count, index, gaps = len(levels.lows), levels.of(labels.inputs[name]), levels.gaps()
    errors: dict[int, Column] = {}

    def hold_out(held: list[int]) -> None:
        model = refit(labels.take(~np.isin(index, held)))
        for level in held:
            rows, beside = labels.take(index == level), gaps[level - 1 : level + 1]
            missed = model.price(rows.fixed | rows.inputs) - rows.price
            errors[level] = missed * beside.sum() / (4.0 * beside.min())

    odd = list(range(1, count - 1, 2))
    for held in filter(None, (odd, [count - 2] if count % 2 == 0 and count > 2 else [])):
        hold_out(held)
    # Half of a few levels are too few to fit on, so those that miss get a fit with more of the others.
    missing = sorted(set(odd) - _within_limits(errors, limits).keys()) if len(odd) > 1 else []
    for fold in range(min(len(missing), _FOLDS)):
        hold_out(missing[fold::_FOLDS])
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
