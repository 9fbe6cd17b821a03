"""Pricing a point again with other paths, which is how a simulation's noise is measured."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from asymcli.core.box import Box, Column, Points, take
from asymcli.core.noise import Noise
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.pricers.engine import Prices
from asymcli.structure import Structure

_NUDGE = 1e-12  # of the way to the box's centre
_CLEAR = 1e-3  # of an input's range: a point this near a level or a date is not moved along that input
# Labels that are priced again: to tell whether there is noise, and then to size it (to 9% if it is even).
_TO_FIND, _TO_SIZE = 8, 64


@dataclass
class Replicates:
    """Independent prices of the same points: their running means, and those means' standard errors."""

    labeller: Labeller
    points: Points
    derivatives: Sequence[str]
    structure: Structure
    number: int = 0  # of the next repeat. Two sets with other numbers have other paths

    def __post_init__(self) -> None:
        self.counts = np.zeros(len(next(iter(self.points.values()))), int)
        self._sums: dict[str, Column] = defaultdict(partial(np.zeros, len(self.counts)))
        self._squares: dict[str, Column] = defaultdict(partial(np.zeros, len(self.counts)))

    def add(self, repeats: int, rows: np.ndarray | slice = slice(None)) -> "Replicates":
        """Price those rows so many more times."""
        numbers, self.number = range(self.number, self.number + repeats), self.number + repeats
        moved = nudged(take(self.points, rows), self.labeller.box, numbers, self.structure)
        columns = replace(self.labeller.prices(moved, self.derivatives), others={}).columns()
        return self.include({name: each.reshape(repeats, -1) for name, each in columns.items()}, rows)

    def include(self, draws: dict[str, Column], rows: np.ndarray | slice = slice(None)) -> "Replicates":
        """`draws` has, by quantity, a row for each repeat and a column for each of those rows."""
        self.counts[rows] += np.isfinite(draws["price"]).sum(axis=0)
        for name in draws.keys() - {"std"}:
            self._sums[name][rows] += np.nansum(draws[name], axis=0)
            self._squares[name][rows] += np.nansum(draws[name] ** 2, axis=0)
        return self

    @np.errstate(all="ignore")
    def standard_errors(self) -> dict[str, Column]:
        """By quantity: √((Σy² − (Σy)²/n) / (n · (n − 1))). NaN at a point with fewer than two prices."""
        n = self.counts
        return {
            name: np.sqrt(np.maximum(self._squares[name] - sums**2 / n, 0.0) / (n * (n - 1)))
            for name, sums in self._sums.items()
        }

    @np.errstate(all="ignore")
    def mean(self) -> Prices:
        means = {name: sums / self.counts for name, sums in self._sums.items()}
        return Prices.of(means | {"std": np.nan_to_num(self.standard_errors()["price"])})


def nudged(points: Points, box: Box, repeats: range, structure: Structure) -> dict[str, Column]:
    """All the points, once for each repeat, moved too little to matter to a price.

    A seed follows from the point, whether we or the pricer draw it, so each repeat has its own paths.
    """
    count = len(next(iter(points.values())))
    shares = np.repeat(_NUDGE * (np.array(repeats) + 1.0), count)
    tiled = {name: np.tile(column, len(repeats)) for name, column in points.items()}
    for name, (low, high) in box.sampled.items():
        is_clear = _is_clear(tiled, name, structure, _CLEAR * (high - low))
        # Not towards the very centre, where a point would stay as it is.
        tiled[name] = tiled[name] + is_clear * shares * (low + 0.47 * (high - low) - tiled[name])
    return tiled


def _is_clear(points: Points, name: str, structure: Structure, margin: float) -> np.ndarray | bool:
    """Beside a date, or on a level, the least move may cross a jump."""
    places = [each for level in structure.levels if (each := level.crossing(name, points)) is not None]
    if (schedule := structure.schedule) and schedule.input == name:
        places += [schedule.expiry, *schedule.dates]
    return np.all([np.abs(points[name] - place) > margin for place in places], axis=0)


def second_call(price: Callable[[Points], Column], labels: Dataset, box: Box, structure: Structure) -> Noise:
    """The noise that shows when these labels are priced again."""
    changes = price(nudged(box.filled(labels.inputs), box, range(1), structure)) - labels.price
    return Noise.measured(np.nan_to_num(changes), labels.std, float(np.abs(labels.price).max()))


def measured_noise(labeller: Labeller, labels: Dataset, structure: Structure) -> Noise:
    """A function's noise, from a second call at labels spread from its smallest price to its largest."""
    order = np.argsort(labels.price if labels.std is None else labels.std)

    def again(count: int, lowest: int) -> Noise:
        few = labels.take(order[np.unique(np.linspace(lowest, len(labels) - 1, count).astype(int))])
        return second_call(lambda points: labeller.uncached(points).price, few, labeller.box, structure)

    noise = again(_TO_FIND, len(labels) // 4)  # the smallest prices may have no paying path
    if not noise.present:
        return noise
    return again(_TO_SIZE, 0) if labels.std is None else replace(noise, rmse=Noise.declared(labels.std).rmse)
