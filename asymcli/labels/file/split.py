"""Holding out rows of a file so that nothing about them is known to the fit."""

from dataclasses import replace

import numpy as np

from asymcli.core.box import row_hashes
from asymcli.core.errors import InputError
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset

HELD_OUT_SHARE = 0.15
HELD_OUT_ROWS = 20_000  # more would sharpen no statistic


def fingerprints(labels: Dataset, names: list[str]) -> np.ndarray:
    """A 64-bit hash of each row's inputs, to 12 digits. A collision only keeps two rows together."""
    bits = (labels.inputs[name].view(np.uint64) for name in names)
    rounded = [((each + np.uint64(2**11)) & ~np.uint64(2**12 - 1)).view(np.float64) for each in bits]
    return np.broadcast_to(row_hashes(rounded), len(labels))


def first_equal(codes: np.ndarray) -> np.ndarray:
    """For each element, the position of the first that equals it."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first[inverse]


def with_groups(labels: Dataset) -> Dataset:
    """Give one code to rows that equal inputs or the user's groups link, however indirectly."""
    groups = first_equal(fingerprints(labels, list(labels.inputs)))
    if labels.groups is not None:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        links = coo_array((np.ones(len(labels)), (groups, first_equal(labels.groups))), (len(labels),) * 2)
        groups = connected_components(links, directed=False)[1][groups]
    return replace(labels, groups=groups.astype(np.int64))


def hold_out(source: str, labels: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """Split a file's rows into training and test rows, keeping each group on one side."""
    assert labels.groups is not None
    train, test = labels.split(min(HELD_OUT_SHARE, HELD_OUT_ROWS / len(labels)), seed)
    if not len(test):
        raise InputError(
            f"{source}: too few distinct rows or groups ({len(np.unique(labels.groups))}) to hold any "
            "out for testing. Add rows, or name a file of test prices in data.test"
        )
    return train, test


def subsample(labels: Dataset, samples: int, seed: int) -> Dataset:
    """Random rows, among them one of each category's every value: the surrogate will accept them all."""
    order = generator(Stream.FILE_ROWS, seed).permutation(len(labels))
    needed = np.zeros(len(labels), bool)
    for name in labels.categories:
        needed[np.unique(labels.inputs[name][order], return_index=True)[1]] = True
    if needed.sum() > samples:
        raise InputError(f"samples: {samples:,} rows cannot hold every value of the categories; take more")
    return labels.take(np.sort(order[np.argsort(~needed, kind="stable")[:samples]]))
