"""Prices along one input, each paid for once and within a budget."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Box, Column, Points

Anchor = Mapping[str, float]
"""A value for each sampled input."""

_TWINS = 6
_TWIN_GAP = 1e-7  # of each range


class NoPrice(Exception):
    """The calls are spent, or the function skipped a point."""


class Prober:
    def __init__(self, price: Callable[[Points], Column], box: Box, most_calls: int) -> None:
        self._price, self.box, self.most_calls = price, box, most_calls
        self.is_spent = False
        self._known: dict[tuple[float, ...], float] = {}

    @property
    def calls(self) -> int:
        return len(self._known)

    @property
    def scale(self) -> float:
        """The range of the prices so far."""
        return float(np.ptp([price for price in self._known.values() if not np.isnan(price)]))

    @property
    def is_noisy(self) -> bool:
        return self.noise > 1e-4 * self.scale

    def span(self, name: str) -> float:
        low, high = self.box.sampled[name]
        return high - low

    def at_share(self, name: str, share: float) -> float:
        low, high = self.box.sampled[name]
        return low * (1.0 - share) + high * share

    def along(self, anchor: Anchor, name: str, values: Column | list[float]) -> Column:
        """No point leaves the box, where the function may not be valid."""
        return self._prices([{**anchor, name: value} for value in np.clip(values, *self.box.sampled[name])])

    @cached_property
    def noise(self) -> float:
        """A price's standard deviation, from pairs of points that are all but the same."""
        shares = np.random.default_rng(0).uniform(0.1, 0.9, (_TWINS, len(self.box.sampled)))
        rows = np.vstack([shares, shares + _TWIN_GAP])
        points = [
            {name: self.at_share(name, u) for name, u in zip(self.box.sampled, row, strict=True)}
            for row in rows
        ]
        return rms(np.subtract(*np.split(self._prices(points), 2))) / 2**0.5

    def _prices(self, points: list[dict[str, float]]) -> Column:
        rows = [tuple(float(point[name]) for name in self.box.sampled) for point in points]
        if new := [row for row in dict.fromkeys(rows) if row not in self._known]:
            if self.calls + len(new) > self.most_calls:
                self.is_spent = True
                raise NoPrice
            columns = dict(zip(self.box.sampled, np.array(new).T, strict=True))
            self._known |= zip(new, self._price(self.box.filled(columns)), strict=True)
        prices = np.array([self._known[row] for row in rows])
        if np.isnan(prices).any():
            raise NoPrice
        return prices
