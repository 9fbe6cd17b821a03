"""The few thousand rows that the report draws, whatever the size of the test set."""

import numpy as np

from asymcli.core.box import Column
from asymcli.validation.scores import Scores

DRAWN_ROWS, DRAWN_WORST = 4_000, 20
QUANTILES = 200


def drawn_rows(scores: Scores, prefix: str) -> dict[str, Column]:
    """A random sample and the worst rows: inputs, region and price error; for one input, its Greeks too."""
    rows = np.union1d(np.arange(min(len(scores.order), DRAWN_ROWS)), scores.worst_rows("price", DRAWN_WORST))
    arrays = {f"input/{name}": column[scores.order[rows]] for name, column in scores.labels.inputs.items()}
    arrays["region"] = scores.region[rows]
    for quantity in scores.reference if len(scores.labels.inputs) == 1 else ["price"]:
        reached = rows[rows < len(scores.reference[quantity])]
        missing = np.full(len(rows) - len(reached), np.nan)
        arrays[f"reference/{quantity}"] = np.append(scores.reference[quantity][reached], missing)
        arrays[f"error/{quantity}"] = np.append(scores.errors(quantity, reached), missing)
    return {f"{prefix}/{key}": column for key, column in arrays.items()}


def exceedance(scores: Scores, prefix: str) -> dict[str, Column]:
    """Over every row, absolute price errors and the share of rows whose error is at least as large."""
    descending = -np.sort(-np.abs(scores.surrogate["price"] - scores.reference["price"]))
    total = len(descending)
    ranks = np.unique(np.append(np.geomspace(1, total, QUANTILES), np.linspace(1, total, QUANTILES)).round())
    return {
        f"{prefix}/exceedance/error": descending[ranks.astype(int) - 1],
        f"{prefix}/exceedance/share": ranks / total,
    }
