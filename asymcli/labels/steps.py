"""The step at which a function's finite differences mean something.

A smooth function takes the usual small one. A tree or a grid is rough at that scale, and one that rounds a
maturity to days is flat there: its step is one day exactly, as any other catches an uneven number of them.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.maths.differences import Stencil
from asymcli.pricers.results import Prices
from asymcli.pricers.user.calls import with_seeds
from asymcli.pricers.user.differences import RELATIVE_STEP

_PROBES = 4
_LONGER = (10.0, 100.0, 400.0)  # times the usual step
_AGREED = 2e-3
_HALVINGS = 24


def suited_step(price: Callable[[Points], Prices], points: Points, name: str, box: Box) -> float | None:
    """None if the usual step will do, or the function gives this derivative itself."""
    probes = dict(with_seeds({key: np.array(column[:_PROBES]) for key, column in points.items()}))
    own, size = price(probes), max(float(np.abs(probes[name]).min()), 0.01)
    if name in own.derivatives:
        return None
    low: Any
    high: Any
    low, high = box.sampled.get(name, (np.inf, -np.inf))
    if not low <= probes[name].min() <= probes[name].max() <= high:
        # With no range, only a little way towards zero is known to be valid.
        low, high = probes[name] - size * (probes[name] > 0), probes[name] + size * (probes[name] <= 0)
    usual = RELATIVE_STEP * float(np.min(high - low))

    def slopes(step: float) -> Column:
        stencil = Stencil(probes, {name: step}, {name: (low, high)})
        moved = price({key: rows[1:].ravel() for key, rows in stencil.points.items()}).price
        return np.nan_to_num(stencil.derivative(np.vstack([own.price, moved.reshape(2, -1)]), name))

    found = {step: slopes(step) for step in (usual, _LONGER[1] * usual)}
    scale = np.abs(found[_LONGER[1] * usual]).max()

    def gap(step: float, longer: float) -> float:
        found.update({each: slopes(each) for each in (step, longer) if each not in found})
        return float(np.sort(np.abs(found[step] - found[longer]))[-2:][0])  # one probe may be at a kink

    if scale and gap(*found) <= _AGREED * scale:
        return None
    steps = [usual, *(factor * usual for factor in _LONGER)]
    gaps = [gap(*pair) for pair in pairwise(steps)]
    scale, flat = np.abs(found[steps[-1]]).max(), (found[usual] == 0) & (found[steps[-1]] != 0)
    if flat.any():
        row = int(np.argmax(flat * np.abs(found[steps[-1]])))
        reach = steps[-1] * (
            1.0 if probes[name][row] + 2 * steps[-1] <= np.broadcast_to(high, len(flat))[row] else -1.0
        )
        stair = _stair(price, {key: column[row : row + 1] for key, column in probes.items()}, name, reach)
        return stair if gap(stair, 2 * stair) <= 10 * _AGREED * scale else steps[-1]
    return None if gaps[0] <= _AGREED * scale else steps[int(np.argmin(gaps)) + 1]


def _stair(price: Callable[[Points], Prices], point: Points, name: str, reach: float) -> float:
    """The distance between the next two places, within `reach` of each other, at which the price changes."""
    edges = [float(point[name][0])]
    for _ in range(2):
        near, far = edges[-1], edges[-1] + reach
        level = price({**point, name: np.array([near])}).price[0]
        for _ in range(_HALVINGS):
            middle = 0.5 * (near + far)
            near, far = (
                (middle, far)
                if price({**point, name: np.array([middle])}).price[0] == level
                else (near, middle)
            )
        edges.append(far)
    return abs(edges[2] - edges[1])
