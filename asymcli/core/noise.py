"""Whether labels are noisy, and how much.

Their source may say so. A function is asked again. Only a file that states nothing is judged by a fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Column

_PATTERN, _NEIGHBOURS = 0.25, 1024  # a correlation, which so many pairs measure to 0.03


def has_pattern(places: np.ndarray, errors: Column) -> bool:
    """Whether the errors at neighbouring places, of shape (labels, inputs), agree in sign. Noise does not.

    With n labels the correlation's standard error is 1/√n, so too few cannot rule a pattern out.
    """
    from scipy.spatial import KDTree

    if len(errors) < _PATTERN**-2:
        return True
    signs, asked = np.sign(errors), np.arange(0, len(errors), 1 + len(errors) // _NEIGHBOURS)
    nearest = KDTree(places).query(places[asked], 2)[1][:, 1]
    return bool(np.mean(signs[asked] * signs[nearest]) - np.mean(signs) ** 2 >= _PATTERN)


@dataclass(frozen=True)
class Noise:
    """Whether labels are noisy, the evidence for that, and the size of the noise if it is known."""

    state: Literal["absent", "present", "unknown"] = "unknown"
    reason: str = "nothing shows any"
    rmse: float | None = None  # of one label
    shared: bool = False  # every label has the same paths, so no fit can average their error away

    @property
    def present(self) -> bool:
        return self.state == "present"

    @property
    def absent(self) -> bool:
        return self.state == "absent"

    @classmethod
    def declared(cls, std: Column | None, *, simulated: bool | None = None) -> "Noise":
        """From what the labels' source says. `simulated` is None if it may simulate without saying so."""
        if std is not None and std.any():
            return cls("present", "the labels have standard errors", rms(std))
        if simulated:
            return cls("present", "the pricer simulates")
        return cls() if simulated is None and std is None else cls("absent", "the pricer is exact", 0.0)

    @classmethod
    def measured(cls, changes: Column, std: Column | None, price_scale: float) -> "Noise":
        """From how far some labels moved when they were priced again."""
        rmse, stated = rms(changes) / 2**0.5, 0.0 if std is None else rms(std)
        if rmse < 0.05 * stated:
            return cls("absent", "all labels share one set of paths", stated, shared=True)
        if rmse > 1e-8 * price_scale:
            return cls("present", "a second call gives another price", rmse)
        return cls("absent", "a second call gives the same price", 0.0)

    @classmethod
    def in_trial(cls, errors: Sequence[float], price_scale: float, *, is_patterned: bool) -> "Noise":
        """From a short fit's RMSEs. On exact labels they go on falling, or its errors have a pattern."""
        if not is_patterned and errors[-1] > max(0.95 * errors[len(errors) // 2], 1e-6 * price_scale):
            return cls("present", "a small network already leaves nothing that it can fit", errors[-1])
        return cls()

    @classmethod
    def in_fit(cls, losses: Sequence[float], held_out: Sequence[float], training_rmse: float) -> "Noise":
        """From a fit's history. Exact labels creep too, but it gets much closer to them than to others."""
        creeps = len(held_out) >= 6 and all(
            min(errors[-4:]) > share * min(errors[:-4]) for errors, share in ((losses, 0.9), (held_out, 0.98))
        )
        if creeps and held_out[-1] < 1.3 * training_rmse:
            return cls(
                "present", "the loss only creeps, at an error that held-out labels share", held_out[-1]
            )
        return cls()
