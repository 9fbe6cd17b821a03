"""The prices that probing asks for, each paid for once and within a budget."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.repeats import second_call
from asymcli.labels.sampling import from_unit
from asymcli.pricers.user.calls import SEED
from asymcli.structure import Rounding, Structure

Anchor = Mapping[str, float]
"""A value for each sampled input."""

_BASES = 4  # a simulation has no noise where it is knocked out, so one point would not do


class NoPrice(Exception):
    """The calls are spent, or the function skipped a point."""


class Prober:
    """A pricer on a box. No point leaves the box, where the function may not be valid."""

    def __init__(self, price: Callable[[Points], Column], box: Box, most_calls: int) -> None:
        self._price, self.box, self.most_calls = price, box, most_calls
        self.is_spent, self.calls = False, 0
        self.rounding: dict[str, Rounding] = {}  # values that round alike cost one call
        self._known: dict[tuple[float, ...], float] = {}

    @property
    def scale(self) -> float:
        """The range of the prices so far."""
        return float(np.ptp([price for price in self._known.values() if not np.isnan(price)]))

    @property
    def is_noisy(self) -> bool:
        """Whether noise could pass for the least roughness that counts as a break."""
        return self.noise > 1e-4 * self.scale

    def span(self, name: str) -> float:
        """The width of an input's range."""
        low, high = self.box.sampled[name]
        return high - low

    def at_share(self, name: str, share: float) -> float:
        """An input's value at that share of the way through its range."""
        low, high = self.box.sampled[name]
        return low * (1.0 - share) + high * share

    def anchors(self, unit: np.ndarray) -> list[Anchor]:
        """Points of the domain, from the columns of an array of shape (inputs, points) in the unit cube."""
        columns = from_unit(unit, self.box)
        return [dict(zip(columns, row, strict=True)) for row in np.array([*columns.values()]).T.tolist()]

    @cached_property
    def bases(self) -> list[Anchor]:
        """A few points well inside the domain."""
        return self.anchors(generator(Stream.PROBING).uniform(0.1, 0.9, (len(self.box.sampled), _BASES)))

    @cached_property
    def noise(self) -> float:
        """A price's standard deviation, at the bases."""
        columns = {name: np.array([base[name] for base in self.bases]) for name in self.box.sampled}
        labels = Dataset(columns, self.prices(self.bases))

        def price(points: Points) -> Column:
            return self.prices({name: points[name][row] for name in columns} for row in range(len(labels)))

        return second_call(price, labels, self.box, Structure()).rmse or 0.0

    def prices(self, points: Iterable[Anchor], *, same_paths: bool = False) -> Column:
        """With `same_paths`, a simulation that takes a seed gets one seed for all of these points."""
        same_paths = same_paths and self.is_noisy
        ranges = self.box.sampled
        rows = [[min(max(float(p[name]), low), high) for name, (low, high) in ranges.items()] for p in points]
        keys = [(same_paths, *map(self._as_rounded, ranges, row)) for row in rows]
        if new := {key: row for key, row in zip(keys, rows, strict=True) if key not in self._known}:
            if self.calls + len(new) > self.most_calls:
                self.is_spent = True
                raise NoPrice
            columns = self.box.filled(dict(zip(ranges, np.array([*new.values()]).T, strict=True)))
            seeds = {SEED: np.ones(len(new))} if same_paths else {}
            self._known |= zip(new, self._price(columns | seeds), strict=True)
            self.calls += len(new)
        prices = np.array([self._known[key] for key in keys])
        if np.isnan(prices).any():
            raise NoPrice
        return prices

    def _as_rounded(self, name: str, x: float) -> float:
        rounding = self.rounding.get(name)
        return rounding.middle(rounding.steps(x)) if rounding else x
