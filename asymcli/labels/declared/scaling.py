"""Whether a function scales as declared, and how far: a cap or a fixed fee shows only at another spot."""

from itertools import takewhile

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Column, describe_row
from asymcli.core.errors import InputError, PricerError
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.pricers.user.calls import with_seeds
from asymcli.structure import Structure

_FACTORS = (1.25, 2.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6)
_POINTS, _POINTS_ON_THE_WAY = 16, 3
_CONTRADICTED = 0.01  # of the prices' size: more than a grid or a tree that does not move with the inputs


def confirmed_range(
    labeller: Labeller, labels: Dataset, structure: Structure, allowed: float
) -> tuple[float, float] | None:
    """The anchor's values at which prices, scaled back, are within `allowed` of the trained ones."""
    ends = [
        end(column) for column in (labels.price, *labels.inputs.values()) for end in (np.argmax, np.argmin)
    ]
    rows = np.array(list(dict.fromkeys([*ends, *range(min(_POINTS, len(labels)))]))[:_POINTS])
    points = with_seeds(labeller.box.filled(labels.take(rows).inputs))

    def price_at(factor: float, count: int = _POINTS) -> Column:
        """Scaled back; NaN where the function fails, which only ends the range."""
        moved = {n: (factor if n in structure.scales_with else 1.0) * c[:count] for n, c in points.items()}
        try:
            return labeller.prices(moved).price / factor**structure.degree
        except PricerError:
            return np.full(len(rows[:count]), np.nan)

    base = price_at(1.0)
    # A simulation that takes no seed moves by its own noise however little its inputs do.
    noise = rms(np.nan_to_num(price_at(1.0 + 1e-12) - base)) if labels.noise.present else 0.0
    doubled = price_at(2.0)
    gaps = np.nan_to_num(doubled - base)
    if rms(gaps) > _CONTRADICTED * rms(base) + 3.0 * noise:
        row, growth = int(np.argmax(np.abs(gaps))), 2.0**structure.degree
        at, doubling = describe_row(labeller.box.filled(labels.inputs), rows[row]), structure.scales_with
        raise InputError(
            f"structure.scales_with: the function does not scale so: from {at}, doubling"
            f" {' and '.join(doubling)} gives {growth * doubled[row]:.6g}, not {growth * base[row]:.6g}"
        )
    if (anchor := structure.anchor(labels.inputs)) is None:
        return None

    def holds(factor: float, count: int) -> bool:
        return bool(np.abs(price_at(factor, count) - base[:count]).max() <= allowed + 5.0 * noise)

    def farthest(factors: list[float]) -> float:
        reached = list(takewhile(lambda factor: holds(factor, _POINTS_ON_THE_WAY), factors))
        return next((factor for factor in reversed(reached) if holds(factor, _POINTS)), 1.0)

    low, high = sorted(
        labels.fixed[anchor] * farthest([factor**power for factor in _FACTORS]) for power in (-1, 1)
    )
    return low, high
