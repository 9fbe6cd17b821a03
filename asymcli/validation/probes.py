"""The points that a verdict asks a pricer for: how many random ones, and those on the box's surface."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from asymcli.core.box import Box, Points
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.structure import Schedule
from asymcli.validation.differences import Bump

MOST_EDGES = 2_048  # points on faces and corners
# Streams of test points, so that no two purposes share any. Each later retry takes the next.
OF_TRAINING, OF_EVAL, OF_COMPARE, OF_FIRST_RETRY = range(4)
SIGNIFICANCE = 0.05
FOR_ONE_PER_CENT = math.ceil(math.log(SIGNIFICANCE) / math.log(0.99))  # 299 points


class TestPlan(NamedTuple):
    """The unseen points to ask a pricer for."""

    box: Box
    samples: int | None
    greeks: list[str]  # the inputs whose derivatives come with them
    seed: int
    stream: int = OF_TRAINING
    # Without `samples`: how long the pricer may take over them, and how few they may be all the same.
    seconds: float = 30.0
    fewest: int = 32
    bumps: Mapping[str, Bump] = {}

    def retried(self, attempt: int, first: int) -> "TestPlan":
        """New points for a later verdict: as many more than the `first` had as leave `may_miss` the same."""
        samples = math.ceil(first * math.log(SIGNIFICANCE / attempt) / math.log(SIGNIFICANCE))
        return self._replace(samples=samples, stream=OF_FIRST_RETRY + attempt - 2)


def draws(test: Dataset) -> int:
    """How many of the test points are independent draws."""
    return len(test) if test.groups is None else len(np.unique(test.groups))


def may_miss(count: int, attempt: int = 1) -> float:
    """At 95% confidence, the largest share of the box that so many random points could all have missed.

    It solves (1 − share)ⁿ = 0.05 / k for a run's k-th verdict, by Bonferroni's correction for its k tries.

    >>> round(may_miss(299), 5), round(may_miss(369, attempt=2), 5)
    (0.00997, 0.00995)
    """
    return float(1.0 - (SIGNIFICANCE / attempt) ** (1.0 / count))


def dates_in(box: Box, schedule: Schedule | None) -> list[float]:
    """The dates that lie within the box."""
    if schedule is None or schedule.input not in box.sampled:
        return []
    low, high = box.sampled[schedule.input]
    return [date for date in schedule.dates if low <= date <= high]


def edge_count(test_samples: int) -> int:
    """How many faces and corners go with a test set: they add about a fifth to its cost."""
    return min(max(test_samples // 5, 8), MOST_EDGES)


def faces_and_corners(box: Box, count: int, seed: int, stream: int = OF_TRAINING) -> Points:
    """Up to `count` points, with a column for every input.

    Corners come first: all of them if they are no more than half of `count`, else a random choice.
    The rest go round the faces in turn. A box with one sampled input has only its two ends.
    """
    rng = generator(Stream.EDGES, seed, stream)
    size = len(box.sampled)
    if 2**size <= max(count // 2, 2):
        unit = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
    else:
        drawn = rng.integers(2, size=(count // 2, size))
        drawn[1:2] = 1 - drawn[:1]  # opposite corners reach both ends of every range
        unit = np.unique(drawn, axis=0)
    if size > 1:
        turn = np.arange(count - len(unit))
        faces = rng.random((len(turn), size))
        faces[turn, turn // 2 % size] = turn % 2
        unit = np.vstack([unit, faces])
    # Unlike low + u·(high − low), this gives each end exactly.
    sampled = {
        name: np.clip(low * (1.0 - u) + high * u, low, high)
        for (name, (low, high)), u in zip(box.sampled.items(), unit.T, strict=True)
    }
    sampled = box.following(sampled, dict(zip(box.sampled, unit.T, strict=True)))
    return sampled | {name: np.full(len(unit), float(value)) for name, value in box.fixed.items()}
