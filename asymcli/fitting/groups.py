"""Whether a box is wide enough for dimensionless groups to be worth their cost at each price."""

import numpy as np

from asymcli.labels.dataset import Dataset
from asymcli.models.market import Market
from asymcli.models.similarity import HESTON_INPUTS
from asymcli.structure import Structure

_WIDE = 16.0  # the ratio of the largest standard deviation of the log spot to the smallest


def find_groups(labels: Dataset, structure: Structure) -> str | None:
    """For an option's labels, a key of `GROUPS` if one suits them."""
    point = labels.fixed | labels.inputs
    if point.keys() >= set(HESTON_INPUTS):
        kind, dynamics = "rough-heston" if "hurst" in point else "heston", "heston"
        is_valid = (
            all(np.min(point[name]) >= 0.0 for name in HESTON_INPUTS[:-1])
            and np.abs(point["rho"]).max() <= 1.0
        )
    else:
        kind, dynamics = f"american-{structure.american}", "black-scholes"
        is_valid = bool(structure.american and labels.roles.vol)
    if not is_valid or labels.noise.present:
        return None
    deviation = Market(dynamics).guide(point)["deviation"]
    return kind if np.max(deviation) > _WIDE * np.min(deviation) else None
