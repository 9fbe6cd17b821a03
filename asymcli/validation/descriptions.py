"""What the report shows and no verdict rests on: a sample of rows, speed, Sobol indices and a GP's band."""

import math
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import qmc

from asymcli.core.box import Column
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import Evidence, points_at, taken_by
from asymcli.validation.scores import Scores

DRAWN_ROWS, DRAWN_WORST = 4_000, 20
QUANTILES = 200

BATCH_CELLS = 2**16  # rows × the core's width: one block of work, so it has one core as the pricer did
REPEATS = 7

_WORK = 2**25  # prices times the core's width: about a tenth of a second for a small network
_FEWEST, _MOST = 9, 12  # powers of two. 512 points give an index to about 0.03, and 4,096 to 0.01
_INDEPENDENT = 0.9  # the share of the box that must be served for its inputs to count as independent

BAND_ROWS = (300, 1_000)  # fewer for a larger GP, whose std costs the square of its labels for each row
WORST_BAND_ROWS = 100
BAND_WIDTH = 1.96  # standard deviations each side of a 95% band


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


def _quickest(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=REPEATS))


def speed(surrogate: Surrogate, evidence: Evidence) -> dict[str, float | None]:
    """Times are of one core, with the domain guard on."""
    count = int(np.clip(BATCH_CELLS // surrogate.function.core.width, 512, 4_096))
    labels = evidence.train or evidence.test
    points = taken_by(surrogate, points_at(labels, np.arange(count) % len(labels)))
    batch = {name: points[name] for name in surrogate.inputs}
    seconds = _quickest(lambda: surrogate.price(batch, outside="blank")) / count
    single = {name: column[0].item() for name, column in batch.items()}
    by_keyword = "outside" not in single and surrogate.in_domain(single)
    pricer, training = evidence.pricer_seconds, evidence.training_seconds
    saved = max((pricer or 0.0) - seconds, 0.0)
    return {
        "surrogate_seconds": seconds,
        "single_call_seconds": _quickest(lambda: surrogate.price(**single)) if by_keyword else None,
        "pricer_seconds": pricer,
        "speed_up": pricer / seconds if pricer else None,
        "training_seconds": training,
        "payback_prices": math.ceil(training / saved) if training and saved else None,
    }


def sobol_indices(surrogate: Surrogate) -> dict[str, dict[str, float]] | None:
    """For each input its `first`-order and `total` index, the largest total first.

    The inputs are uniform and independent over the training box. With A and B two samples of it, and Aᵢ
    equal to A but for input i, which comes from B (Saltelli and others, 2010, table 2):

        firstᵢ = mean(f(B) · (f(Aᵢ) − f(A))) / var f        totalᵢ = mean((f(Aᵢ) − f(A))²) / (2 var f)

    None for one input or a constant price, and where the domain is a cloud, as its inputs move together.
    """
    ends = surrogate.ranges | {name: (0, len(levels)) for name, levels in surrogate.categories.items()}
    if len(ends) < 2:
        return None
    power = np.clip(np.log2(_WORK / surrogate.function.core.width / (len(ends) + 2)), _FEWEST, _MOST)
    unit = qmc.Sobol(2 * len(ends), rng=0).random_base2(int(power)).T
    a, b = (
        {name: low + (high - low) * u for (name, (low, high)), u in zip(ends.items(), half, strict=True)}
        for half in np.split(unit, 2)
    )

    def price(points: dict[str, np.ndarray]) -> np.ndarray:
        return surrogate.price(taken_by(surrogate, points), outside="blank")

    at_a, at_b = price(a), price(b)
    both = np.concatenate([at_a, at_b])
    if np.isfinite(both).mean() < _INDEPENDENT or not (variance := np.nanvar(both)) > 0.0:
        return None
    indices = {}
    for name in ends:
        change = price(a | {name: b[name]}) - at_a
        total = float(np.nanmean(change**2) / (2.0 * variance))
        first = float(np.nanmean((at_b - np.nanmean(both)) * change) / variance)
        indices[name] = {"first": min(max(first, 0.0), total), "total": total}
    return dict(sorted(indices.items(), key=lambda item: -item[1]["total"]))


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
