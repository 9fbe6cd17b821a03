"""Points on the surface of a box. Random points never land there, and a fit is at its worst there."""

from typing import NamedTuple

import numpy as np

from asymcli.core.box import Box, Points
from asymcli.labels.dataset import Dataset

MOST_EDGES = 2_048
# Streams of test points, so that no two purposes share any. Each later retry takes the next.
OF_TRAINING, OF_EVAL, OF_COMPARE, OF_FIRST_RETRY = range(4)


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

    def thrifty(self) -> "TestPlan":
        """For a run that counts its calls. 60 points that all pass show that 95% do, at 95% confidence."""
        return self._replace(seconds=5.0, fewest=60)


def may_miss(test: Dataset) -> float:
    """At 95% confidence, the largest share of the box that so many random points could all have missed."""
    draws = len(test) if test.groups is None else len(np.unique(test.groups))
    return float(1.0 - 0.05 ** (1.0 / draws))


def edge_count(test_samples: int) -> int:
    """How many faces and corners go with a test set: they add about a fifth to its cost."""
    return min(max(test_samples // 5, 8), MOST_EDGES)


def faces_and_corners(box: Box, count: int, seed: int | list[int]) -> Points:
    """Up to `count` points, with a column for every input.

    Corners come first: all of them if they are no more than half of `count`, else a random choice.
    The rest go round the faces in turn. A box with one sampled input has only its two ends.
    """
    rng = np.random.default_rng(seed)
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
