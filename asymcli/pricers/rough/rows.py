"""Work that rows share."""

from collections.abc import Callable

import numpy as np

from asymcli.core.box import Column, Points
from asymcli.maths.differences import Stencil


def distinct(*keys: Column) -> tuple[np.ndarray, np.ndarray]:
    """One row for each combination of the keys, in their order, and which of those every row equals."""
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


def slopes(price: Callable[[Points], Column], stencil: Stencil) -> dict[str, Column]:
    """All the neighbours are priced in one call, so that they share what they can."""
    values = price({name: rows.ravel() for name, rows in stencil.points.items()})
    return stencil.slopes(values.reshape(stencil.points["spot"].shape))
