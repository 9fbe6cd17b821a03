"""Differences on common paths: the check of a payoff's derivatives, and their stand-in where that fails."""

from collections.abc import Callable, Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from asymcli.core.accuracy import rms
from asymcli.core.box import Box, Column, Points, take
from asymcli.core.streams import Stream, generator
from asymcli.pricers.engine import Prices

_POINTS, _REPEATS = 32, 16
_STEP = 0.005  # of an input's range
_SECONDS = 1.0  # that the differences may take
_CLOSE = 0.02  # of a derivative's size: a smaller gap is taken to be the differences' own

Seeds = NDArray[np.uint64]


class Sample(Protocol):
    """A Monte Carlo estimator that can be called again on the same random numbers."""

    def __call__(self, points: Points, seeds: Seeds, paths: int, derivatives: Collection[str] = ()) -> Prices:
        """Estimates whose paths depend on the seeds alone."""


def scattered(box: Box, count: int) -> dict[str, Column]:
    """The same random points of a box each time, with a column for every input."""
    rng = generator(Stream.PAYOFF_CHECK)
    points = {name: rng.uniform(low, high, count) for name, (low, high) in box.ranges().items()}
    return box.following(points)


def central(
    price: Callable[[Points], Column], points: Points, middle: Column, name: str, step: float
) -> tuple[Column, Column]:
    """The central difference, and half the gap between the one-sided ones. One of those serves at an edge."""
    up, down = ((price({**points, name: points[name] + h}) - middle) / h for h in (step, -step))
    up, down = np.where(np.isnan(up), down, up), np.where(np.isnan(down), up, down)
    return 0.5 * (up + down), 0.5 * (up - down)


@np.errstate(all="ignore")
def inputs_to_bump(sample: Sample, points: Points, box: Box, seconds_per_path: float) -> dict[str, float]:
    """The inputs whose derivatives from the reverse pass are worse than differences, each with a step.

    Both are estimated 16 times at each of 32 points. At a point, z is their mean gap over what could explain
    it: its standard error, the differences' curvature, and 2% of the derivative's size. With no bias the mean
    of z² is at most 1.15, and over 3 is taken as bias; z² is capped at 16, so that no few points decide.

    A derivative is also worse if its noise is ten times that of differences, and more than its own size. That
    is so where a square root nears zero, and its variance is infinite.
    """
    rows = np.arange(_POINTS) * len(next(iter(points.values()))) // _POINTS
    points = take(points, np.repeat(rows, _REPEATS))
    seeds = np.arange(_POINTS * _REPEATS, dtype=np.uint64)
    paths = int(np.clip(_SECONDS / (seconds_per_path * len(seeds) * len(points)), 512, 4096))
    own, bumps = sample(points, seeds, paths, list(points)), {}
    priced = np.isfinite(own.price).reshape(_POINTS, _REPEATS).all(axis=1)
    for name in points if priced.any() else ():
        low, high = box.ranges().get(name, (0.0, 0.0))
        step = float(f"{_STEP * (high - low or max(np.abs(points[name]).max(), 0.1)):.2g}")
        found = central(lambda moved: sample(moved, seeds, paths).price, points, own.price, name, step)
        slope, bend, reverse = (each.reshape(_POINTS, -1)[priced] for each in (*found, own.derivatives[name]))
        size, gap = rms(slope.mean(axis=1)), reverse - slope
        rounding = 1e-9 * rms(own.price[np.isfinite(own.price)]) / step
        allowed = (
            gap.var(axis=1, ddof=1) / _REPEATS + bend.mean(axis=1) ** 2 + (_CLOSE * size + rounding) ** 2
        )
        is_biased = np.minimum(gap.mean(axis=1) ** 2 / (allowed + 1e-300), 16.0).mean() > 3.0
        noise = rms(reverse.std(axis=1))
        if is_biased or not noise <= max(10.0 * rms(slope.std(axis=1)), size + rounding):
            bumps[name] = step
    return bumps
