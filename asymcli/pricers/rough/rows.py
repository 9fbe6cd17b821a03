"""Work that rows share."""

import numpy as np

from asymcli.core.box import Column


def distinct(*keys: Column) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct combination of the keys, and each row's index among those."""
    order = np.lexsort(keys[::-1])
    table, new = np.stack(keys)[:, order], np.ones(len(order), bool)
    new[1:] = (table[:, 1:] != table[:, :-1]).any(axis=0)
    which = np.empty_like(order)
    which[order] = np.cumsum(new) - 1
    return order[new], which


def alike(*keys: Column) -> list[np.ndarray]:
    """The rows of each combination of the keys."""
    _, which = distinct(*keys)
    return np.split(np.argsort(which, kind="stable"), np.cumsum(np.bincount(which)))[:-1]
