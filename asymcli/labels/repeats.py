"""Pricing a point again with other paths, which is how a simulation's noise is measured."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.core.noise import Noise
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.structure import Structure

_NUDGE = 1e-12  # of the way to the box's centre
_CLEAR = 1e-3  # of an input's range
_MEASURED = 8


def nudged(points: Points, box: Box, repeats: range, structure: Structure) -> dict[str, Column]:
    """All the points, once for each repeat, moved too little to matter to a price.

    A seed follows from the point, whether we or the pricer draw it, so each repeat has its own paths.
    """
    count = len(next(iter(points.values())))
    shares = np.repeat(_NUDGE * (np.array(repeats) + 1.0), count)
    tiled = {name: np.tile(column, len(repeats)) for name, column in points.items()}
    # Not the very centre, where a point would stay as it is.
    aims = {name: low + 0.47 * (high - low) for name, (low, high) in box.sampled.items()}
    for name, aim in aims.items():
        is_clear = _is_clear(tiled, name, structure, _CLEAR * np.ptp(box.sampled[name]))
        tiled[name] = tiled[name] + is_clear * shares * (aim - tiled[name])
    return tiled


def _is_clear(points: Points, name: str, structure: Structure, margin: float) -> np.ndarray | bool:
    """Beside a date, or on a level, the least move may cross a jump."""
    places = [each.value(points) for level in structure.levels if (each := level.along(name))]
    if (schedule := structure.schedule) and schedule.input == name:
        places += [schedule.expiry, *schedule.dates]
    return np.all([np.abs(points[name] - place) > margin for place in places], axis=0)


def repeated(
    labeller: Labeller, points: Points, derivatives: Sequence[str], repeats: range, structure: Structure
) -> dict[str, Column]:
    """By quantity, a row for each repeat and a column for each point."""
    prices = labeller.prices(nudged(points, labeller.box, repeats, structure), derivatives)
    return {name: column.reshape(len(repeats), -1) for name, column in prices.columns().items()}


def with_measured_noise(labeller: Labeller, labels: Dataset, structure: Structure) -> Dataset:
    """A function's labels, with what a second call at a few of them shows."""
    size = labels.price if labels.std is None else labels.std
    few = labels.take(np.argsort(size)[np.linspace(len(labels) // 4, len(labels) - 1, _MEASURED).astype(int)])
    again = labeller.uncached(
        nudged(labeller.box.filled(few.inputs), labeller.box, range(1), structure)
    ).price
    noise = Noise.measured(np.nan_to_num(again - few.price), few.std, float(np.abs(labels.price).max()))
    # Errors that all labels share say nothing of how to weigh one against another.
    return replace(labels, noise=noise, std=None if noise.shared else labels.std)
