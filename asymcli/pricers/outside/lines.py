"""A guess at prices that have not come back yet, good enough to say where probing will look next.

Probing zooms in on a kink or a jump in a dozen steps, each of which would cost an external pricer a
request. Along a line that is priced, essentially non-oscillatory interpolation with subcell resolution
(Harten, 1989) keeps a break sharp and says where it is. Probing then takes all its steps on the guess,
and the points of those steps go into one request.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import ndtri

from asymcli.core.box import Box, Column, Points, row_hashes

_FEWEST, _AROUND = 6, 24  # prices that make a line, and that show its noise at one place
_LONG = 0.1  # of an input's range: a new line of this length is a survey, and a shorter one a check
_DENSER = 3  # times the survey's points. At 33, a condor's four strikes are too close to tell apart
_STANDS_OUT = 4.0  # times the third differences on either side of a cell, for it to hold a break
_SECTIONS, _EXACT = 24, 1e-9  # a cell with a jump is cut into so many, down to this share of the range
_PARTS = (0.1, 0.2, 1, 2, 4, 10, 12, 20, 52, 100, 252, 360, 365, 1000, 10_000)  # of a unit, in round numbers


class Line(NamedTuple):
    """The prices of points that differ in one input alone."""

    point: Column  # one of them
    x: Column  # that input's values, in order
    y: Column


class Lines:
    """Guesses prices by interpolating along the lines of points that have been priced.

    `known` has shape (points, sampled inputs), and `prices` has shape (points,).
    """

    def __init__(self, box: Box, known: np.ndarray, prices: Column, *, is_noisy: bool = False) -> None:
        self.box, self._is_noisy = box, is_noisy
        self.more = [known[:0]]  # points that would make the next guess sharper
        self._spans = np.ptp(list(box.sampled.values()), axis=1)
        self._lines = [list(_lines_along(axis, known, prices)) for axis in range(len(self._spans))]
        # It keeps a guess from showing that the price is flat, or that two inputs may be swapped.
        size = np.ptp(prices) if len(prices) else 1.0
        self._slopes = 1e-3 * size / np.arange(2.0, len(self._spans) + 2.0) / self._spans

    def __call__(self, points: Points) -> Column:
        rows = np.column_stack([points[name] for name in self.box.sampled])
        moving = np.flatnonzero(np.ptp(rows, axis=0))
        axes = moving if len(moving) == 1 else range(rows.shape[1])
        guesses, is_off = np.transpose([self._guess(row, axes) for row in rows])
        if len(moving) == 1 and is_off.any() and np.ptp(rows[:, axes[0]]) > _LONG * self._spans[axes[0]]:
            ordered = rows[np.argsort(rows[:, axes[0]])]
            self.more += [ordered[:-1] + k / _DENSER * np.diff(ordered, axis=0) for k in range(1, _DENSER)]
        return guesses

    def _guess(self, row: Column, axes: Iterable[int]) -> tuple[float, bool]:
        """From the nearest line that passes the point; and whether the point is off it."""
        passing = [
            (np.linalg.norm(np.delete((row - line.point) / self._spans, axis)), axis, line)
            for axis in axes
            for line in self._lines[axis]
            if line.x[0] < row[axis] < line.x[-1] or (row[axis] in line.x)
        ]
        if not passing:
            return self._slopes @ row, True
        distance, axis, line = min(passing, key=lambda each: each[0])
        others = [*np.delete(row, axis), *self.box.fixed.values()]
        price, jump = _interpolated(line, row[axis], others)
        if self._is_noisy:  # a guess without noise would make the noise of real prices look like breaks
            noise = _noise_near(line, row[axis])
            price += noise * normal_at(row_hashes(list(row[:, None])))[0]
            is_clear = jump and np.ptp(line.y[np.searchsorted(line.x, jump)]) > 2.0 * _STANDS_OUT * noise
            jump = jump if is_clear else None
        if jump and not distance and jump[1] - jump[0] > _EXACT * self._spans[axis]:
            self.more.append(np.tile(row, (_SECTIONS - 1, 1)))
            self.more[-1][:, axis] = np.linspace(*jump, _SECTIONS + 1)[1:-1]
        return price + np.delete(self._slopes * (row - line.point), axis).sum(), bool(distance)


def _lines_along(axis: int, known: np.ndarray, prices: Column) -> Iterator[Line]:
    _, groups, counts = np.unique(np.delete(known, axis, 1), axis=0, return_inverse=True, return_counts=True)
    for rows in (np.flatnonzero(groups.ravel() == group) for group in np.flatnonzero(counts >= _FEWEST)):
        x, first = np.unique(known[rows, axis], return_index=True)
        yield Line(known[rows[0]], x, prices[rows[first]])


def _interpolated(line: Line, at: float, others: Sequence[float]) -> tuple[float, tuple[float, float] | None]:
    """The price `at` a place, and its cell if it jumps there: at the roundest multiple of 1 or `others`."""
    x, cell = line.x, max(int(np.searchsorted(line.x, at)), 1)
    low, high = x[cell - 1], x[cell]
    # Neighbours about a cell apart, as much closer ones would extrapolate their rounding.
    left, right, gap = [cell - 1], [cell], 0.4 * (high - low)
    for _ in range(3):
        left += np.flatnonzero(x < x[left[-1]] - gap)[-1:].tolist()
        right += np.flatnonzero(x > x[right[-1]] + gap)[:1].tolist()
    nodes, own = left[::-1] + right, len(left) - 1
    u, v, place = (x[nodes] - low) / (high - low), line.y[nodes], (at - low) / (high - low)
    if len(nodes) < 4:
        return float(np.interp(place, u, v)), None
    thirds = np.abs(_third_differences(u, v))
    across = range(max(own - 2, 0), min(own + 1, len(thirds)))
    beside = [thirds[k] for k in (own - 3, own + 1) if 0 <= k < len(thirds)]
    # At a line's end, a price that leaves expiry as a square root would pass for a break.
    if len(beside) < 2 or min(thirds[across[0]], thirds[across[-1]]) <= _STANDS_OUT * max(beside):
        best = min(across, key=lambda k: thirds[k])
        return _through(u[best : best + 4], v[best : best + 4])(place), None
    before = _through(u[: own + 1][-3:], v[: own + 1][-3:])
    after = _through(u[own + 1 :][:3], v[own + 1 :][:3])
    if (apart := before - after)(0.0) * apart(1.0) < 0.0:  # a kink, where the two sides cross
        return (before if apart(place) * apart(0.0) > 0.0 else after)(place), None
    grids = sorted(product([1.0, *filter(None, others)], _PARTS), key=lambda grid: -abs(grid[0]) / grid[1])
    rounds = (round(0.5 * (low + high) / unit * parts) / parts * unit for unit, parts in grids)
    jump = next((each for each in rounds if low <= each <= high), 0.5 * (low + high))
    return (before if at < jump or at == low else after)(place), (low, high)


def normal_at(hashes: np.ndarray) -> Column:
    """A standard normal number for each point, which is the same whenever it is asked for."""
    return ndtri(((hashes >> np.uint64(44)) + 0.5) / 2.0**20)


def _noise_near(line: Line, at: float) -> float:
    """A standard deviation, from the median of nearby second differences, which for noise is 1.65 of one."""
    nearest = np.sort(np.argsort(np.abs(line.x - at))[:_AROUND])
    return float(np.median(np.abs(np.diff(line.y[nearest], 2))) / 1.65) if len(nearest) > 2 else 0.0


def _third_differences(x: Column, y: Column) -> Column:
    """The divided difference of each four neighbours."""
    for order in (1, 2, 3):
        y = np.diff(y) / (x[order:] - x[:-order])
    return y


def _through(x: Column, y: Column) -> Polynomial:
    return Polynomial(np.linalg.solve(np.vander(x, increasing=True), y))
