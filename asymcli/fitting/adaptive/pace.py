"""How many labels each round takes, and of which kind. None of it follows the clock."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller

Regime = Literal["few", "many", "cheap", "noisy"]

_FIRST_PER_INPUT = 8  # calls
FEWEST_NOISY = 256  # two fits to fewer noisy labels may agree only because both are flat
_TELLING, _MANY = 250, 1500  # residuals: enough to tell how many a run needs, and too many for a search
_FEWEST_CHECKS = 16
CHEAP_SECONDS = 5e-4  # for a call: ten thousand then take less time than a search among networks
_REMNANT = 0.15  # of the labels: fewer than that are not left for a round of their own
# Growth is a root of the ratio, between two bounds.
_GROWTH = {
    "few": (8.0, 1.06, 1.4),
    "many": (6.0, 1.08, 1.3),
    "cheap": (2.5, 1.6, 3.0),
    "noisy": (1.0, 2.0, 4.0),
}
_STALL_LABELS, _STALL_GROWTH, _STALL_GAIN, _STALL_RATIO = 600, 5.0, 1.3, 5.0


def first_labels(labeller: Labeller) -> int:
    """Eight calls for each input, or as many as cost no more than a small fit: a round on fewer is wasted."""
    shared = labeller.pricer.labels_per_call()
    seconds, most = (2.0, 16_384) if labeller.pricer.noise_dimensions() else (0.1, 256)
    affordable = int(min(seconds / labeller.seconds_per_call(), most / shared))
    return shared * max(_FIRST_PER_INPUT * (len(labeller.box.sampled) + 1), affordable)


def regime_of(labels: Dataset, seconds_per_label: float, expected_ratio: float, *, has_left: bool) -> Regime:
    """What there is to save: calls while labels are few, and our own time if they are many or cheap.

    A run that `has_left` its search among small networks does not take it up again.
    """
    if labels.noise.present:
        return "noisy"
    if seconds_per_label < CHEAP_SECONDS:
        return "cheap"
    # Errors fall with a little more than the square of the labels, once there are enough to tell.
    needed = labels.residuals * (max(expected_ratio, 1.0) ** 0.42 if expected_ratio < np.inf else 1.0)
    return "many" if labels.residuals > _TELLING and (has_left or needed > _MANY) else "few"


def checks(labels: Dataset, tolerance: Tolerance, labels_per_call: int) -> tuple[int, int]:
    """How many calls check a model where it is least sure, and how many evenly. Noisy ones show nothing."""
    limits = {name for each in tolerance.by_quantity().values() for name in each}
    if labels.noise.present:
        return 0, 0
    calls = len(labels) // labels_per_call
    hardest, typical = int(np.clip(calls // 16, _FEWEST_CHECKS, 128)), int(np.clip(calls // 10, 24, 1000))
    return hardest * ("max" in limits), typical * bool(limits - {"max"})


def even_share(labels: Dataset, tolerance: Tolerance) -> float:
    """Of a round's labels. The least sure points are mostly on faces, which an average hardly sees."""
    return 0.0 if tolerance.limits_max() and not labels.noise.present else 0.5


def next_size(labels: Dataset, regime: Regime, ratio: float, most: int, reused: int = 0) -> int:
    """How many labels the next fit should have.

    After an earlier run the error may be large in only a small new part, so the new labels at most double.
    """
    root, least, greatest = _GROWTH[regime]
    size = int(np.ceil(len(labels) * np.clip(ratio ** (1.0 / root), least, greatest)))
    if reused and regime != "noisy":
        size = min(size, 2 * len(labels) - reused + _FEWEST_CHECKS)
    return most if size * (1.0 + _REMNANT) > most else size


def is_stalled(sizes: Sequence[int], ratios: Sequence[float]) -> bool:
    """Whether many times the labels have left the error where it was, and far from its limit."""
    earlier = [each for size, each in zip(sizes, ratios, strict=True) if _STALL_GROWTH * size <= sizes[-1]]
    if sizes[-1] < _STALL_LABELS or not earlier or not np.isfinite(earlier[-1]):
        return False
    recent = min(ratios[-2:])
    return recent > _STALL_RATIO and _STALL_GAIN * recent > max(earlier[-2:])
