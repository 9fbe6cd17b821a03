"""Named streams of random numbers, so that no two purposes share any, whatever the seeds."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """A stream's number is part of how a run repeats: add new ones at the end."""

    TRAINING = 0
    TESTING = 1
    TIMING = 2
    EDGES = 3
    LANDMARKS = 4
    TAIL_SURVEY = 5
    TAIL_TEST = 6
    SEARCH = 7
    CANDIDATES = 8
    SHUFFLE = 9
    FOLDS = 10
    SUPPORT = 11
    SERVED_SHARE = 12
    WEIGHTS = 13
    MINIBATCHES = 14
    SUBSAMPLE = 15  # some of many rows, where all would only take longer
    HELD_OUT = 16
    FILE_ROWS = 17
    SCORED_ROWS = 18
    LIKELIHOOD_ROWS = 19
    PROBING = 20
    EXCHANGE = 21
    UNLABELLED = 22
    ARCHITECTURES = 23
    HASHING = 24
    PAYOFF_CHECK = 25
    STARTS = 26
    BOOK_LABELS = 27
    BOOK_CHECK = 28
    JITTER = 29


def generator(stream: Stream, seed: int = 0, *keys: int) -> np.random.Generator:
    """An independent generator for each stream, seed and further `keys`, such as a round's number."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, *keys)))
