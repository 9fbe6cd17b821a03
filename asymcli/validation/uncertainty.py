"""How far a GP's band can be trusted."""

from typing import Any

import numpy as np

from asymcli.core.box import Column
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import points_at, taken_by
from asymcli.validation.scores import Scores

BAND_ROWS = (300, 1_000)  # fewer for a larger GP, whose std costs the square of its labels for each row
WORST_BAND_ROWS = 100
BAND_WIDTH = 1.96  # standard deviations each side of a 95% band


def band(surrogate: Surrogate, test: Scores) -> tuple[dict[str, Any] | None, dict[str, Column]]:
    """How often the 95% band holds the reference, on a sample and on the worst 1%; and the sample."""
    if not surrogate.has_std:
        return None, {}
    sample = min(len(test.order), int(np.clip(1e11 / surrogate.function.core.width**2, *BAND_ROWS)))
    worst = test.worst_rows("price", int(np.clip(len(test.order) // 100, 1, WORST_BAND_ROWS)))
    rows = np.concatenate([np.arange(sample), worst])
    std = surrogate.std(taken_by(surrogate, points_at(test.labels, test.order[rows])), outside="extrapolate")
    spread = std if test.labels.std is None else np.hypot(std, test.labels.std[test.order[rows]])
    errors = test.errors("price", rows)
    covered = np.abs(errors) <= BAND_WIDTH * spread
    metrics = {
        "points": sample,
        "coverage": covered[:sample].mean(),
        "worst_points": len(worst),
        "worst_coverage": covered[sample:].mean(),
        "mean_std": std[:sample].mean(),
    }
    return metrics, {"band/std": spread[:sample], "band/error": errors[:sample]}
