"""A check of `structure.scales_with` on a user's function.

A surrogate trained at one spot takes any spot on the strength of it, and no test point lies at another.
"""

import numpy as np

from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.labels.labelling import Labeller
from asymcli.structure import Structure

_POINTS = 6
_FACTOR = 2.0
_ALLOWED = 0.01  # of the price's size, for a grid or a tree that does not move with the inputs


def check_scaling(labeller: Labeller, structure: Structure) -> None:
    rng = np.random.default_rng(0)
    points = {name: rng.uniform(low, high, _POINTS) for name, (low, high) in labeller.box.ranges().items()}

    def price_at(factor: float) -> Column:
        moved = points | {name: factor * points[name] for name in structure.scales_with}
        return labeller.prices(moved).price / factor**structure.degree

    base, scaled = price_at(1.0), price_at(_FACTOR)
    gap, allowed = np.linalg.norm(scaled - base), _ALLOWED * np.linalg.norm(base)
    # A simulation moves by its own noise however little its inputs do.
    if gap > allowed and gap > allowed + 6 * np.linalg.norm(price_at(1 + 1e-9) - base):
        row = int(np.argmax(np.abs(scaled - base)))
        at = ", ".join(f"{name}={column[row]:.6g}" for name, column in points.items())
        growth = _FACTOR**structure.degree
        raise InputError(
            f"structure.scales_with: the function does not scale so: from {at}, doubling "
            f"{' and '.join(structure.scales_with)} gives "
            f"{growth * scaled[row]:.6g}, not {growth * base[row]:.6g}"
        )
