"""Score a surrogate against the evidence, and judge it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from asymcli.core.accuracy import Tolerance, rms
from asymcli.core.box import Box
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.sampling import from_unit
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.descriptions import band, drawn_rows, exceedance, sobol_indices, speed
from asymcli.validation.evidence import Evidence, points_at, taken_by
from asymcli.validation.greeks import affordable_rows, score_with_greeks
from asymcli.validation.landmarks import around
from asymcli.validation.own_error import own_error
from asymcli.validation.probes import draws, may_miss
from asymcli.validation.scores import OUTSIDE, REGIONS, Scores, score
from asymcli.validation.seen import averages_over, seen_prices
from asymcli.validation.slices import slices
from asymcli.validation.verdict import caveats, tolerance_problems, verdict
from asymcli.validation.violations import violations

__all__ = ["Evidence", "Validation", "tolerance_problems", "validate"]

WORST_POINTS, WORST_EDGES = 10, 5
DRAWN_LABELS = 600


@dataclass(frozen=True)
class Validation:
    metrics: dict[str, Any]  # strict JSON: None stands for a value that is not finite
    arrays: dict[str, np.ndarray]  # what the report draws
    sets: dict[str, Scores]
    refined: dict[str, Scores]  # of a simulation: `test` and `worst` points, with their noise averaged down


# An extrapolated price may overflow. That is a finding to report, not a fault.
@np.errstate(all="ignore")
def validate(surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance | None, seed: int) -> Validation:
    tolerance = tolerance or Tolerance()
    sets = score_with_greeks(surrogate, evidence, tolerance, seed)
    test = sets["test"]
    train = None if evidence.train is None else _score_training(surrogate, evidence.train, seed)
    overall = _summary(test, WORST_POINTS)
    band_metrics, arrays = band(surrogate, test)
    sensitivity = sobol_indices(surrogate)
    slice_metrics, slice_arrays = slices(surrogate, evidence, list(sensitivity or ()))
    near_metrics, near_arrays = around(surrogate, sets.values())
    broken = violations(surrogate, list(sets.values()), evidence.scales(surrogate))
    drawn = dict(sets)
    # Last, as the checks above see more prices.
    if tolerance.by_quantity() and (seen := seen_prices(surrogate, evidence, seed)):
        sets["seen"] = seen
    own = own_error(surrogate, evidence, sets, tolerance)
    count = (evidence.cross_validation or {}).get("draws") or draws(test.labels)
    metrics = strict(
        {
            "passed": None,
            **overall,
            "in_sample": None if train is None else train.summary()["price"],
            "not_finite": sum(int((~np.isfinite(s.surrogate["price"])).sum()) for s in sets.values()),
            "details": {
                quantity: _details(test, quantity)
                for quantity in ("price", *["vol"] * bool(overall["vol"]), *overall["greeks"])
            },
            "regions": {REGIONS[code]: test.summary(code) for code in np.unique(test.region)},
            **{
                key: _summary(sets[key], WORST_EDGES) if key in sets else None
                for key in ("edges", "tails", "landmarks", "search")
            },
            "seen": _seen(sets["seen"], evidence, tolerance) if "seen" in sets else None,
            "cross_validation": evidence.cross_validation,
            "may_miss": may_miss(count, evidence.attempt),
            "served_share": served_share(surrogate, None if evidence.labeller else evidence.test),
            "around": near_metrics,
            "between_levels": dict(evidence.between_levels),
            "tested": evidence.tested,
            "noise": own.metrics,
            "violations": broken,
            "band": band_metrics,
            "speed": speed(surrogate, evidence),
            "slices": slice_metrics,
            "sensitivity": sensitivity,
        }
    )
    metrics["verdict"] = lines = verdict(metrics, tolerance)
    metrics["passed"] = all(line["passed"] for line in lines) if lines else None
    metrics["caveats"] = list(dict.fromkeys(caveats(surrogate, evidence, metrics)))

    arrays |= slice_arrays | near_arrays
    for prefix, scores in drawn.items():
        arrays |= drawn_rows(scores, prefix) | exceedance(scores, prefix)
    if train is not None and len(surrogate.inputs) == 1:
        shown = train.labels.take(train.order[:DRAWN_LABELS])
        arrays["train/x"] = shown.inputs[surrogate.inputs[0]]
        arrays |= {f"train/{quantity}": column for quantity, column in shown.columns().items()}
    return Validation(metrics, arrays, sets, own.sets)


def served_share(surrogate: Surrogate, rows: Dataset | None) -> float:
    """The share of a file's test `rows` that is inside the domain or, without any, of the training box."""
    if rows:
        points = points_at(rows, np.arange(len(rows)))
    else:
        box = Box(surrogate.ranges, bands=surrogate.function.domain.bands)
        points = from_unit(generator(Stream.SERVED_SHARE).random((len(box.sampled), 8192)), box)
    return float(surrogate.in_domain(taken_by(surrogate, points)).mean())


def _seen(scores: Scores, evidence: Evidence, tolerance: Tolerance) -> dict[str, Any]:
    assert evidence.labeller
    return _summary(scores, WORST_EDGES) | averages_over(evidence.labeller.box, scores, tolerance)


def _score_training(surrogate: Surrogate, train: Dataset, seed: int) -> Scores:
    most = affordable_rows(surrogate, 1)
    if len(train) > most:
        train = train.take(np.random.default_rng(seed).choice(len(train), most, replace=False))
    return score(surrogate, train, {}, seed)


def _summary(scores: Scores, worst: int) -> dict[str, Any]:
    outside = int(np.sum(scores.region == OUTSIDE))
    return scores.summary() | {"outside_domain": outside, "worst": scores.worst("price", worst)}


def _details(test: Scores, quantity: str) -> dict[str, Any]:
    known = test.known(quantity)
    return {
        "points": len(known),
        "skipped": len(test.reference[quantity]) - len(known),
        "bias": test.errors(quantity, known).mean(),
        "size": rms(test.reference[quantity][known]),
        "source": "labels"
        if quantity in ("vol", *test.labels.columns()) and quantity not in test.bumps
        else "differences",
        "bump": test.bumps.get(quantity),
        "worst": test.worst(quantity, 1)[0],
    }


def strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
