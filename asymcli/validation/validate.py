"""Score a surrogate against the evidence, and judge it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from asymcli.core.accuracy import Tolerance, rms
from asymcli.core.box import Box, Column
from asymcli.core.metrics import Details, ScoredSet, Validated
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.sampling import from_unit
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.descriptions import around, band, drawn_rows, slices, sobol_indices, speed
from asymcli.validation.evidence import Evidence, points_at, taken_by
from asymcli.validation.greeks import affordable_rows, score_with_greeks
from asymcli.validation.own_error import own_error
from asymcli.validation.probes import draws, may_miss
from asymcli.validation.scores import OUTSIDE, REGIONS, Scores, score, statistics
from asymcli.validation.verdict import caveats, verdict
from asymcli.validation.violations import violations

WORST_POINTS, WORST_EDGES = 10, 5
DRAWN_LABELS = 600

_NODES, _NEIGHBOURS = 4096, 3  # see `_averages_over`


@dataclass(frozen=True)
class Validation:
    """What a validation found."""

    metrics: Validated
    arrays: dict[str, np.ndarray]  # what the report draws
    sets: dict[str, Scores]
    refined: dict[str, Scores]  # of a simulation: `test` and `worst` points, with their noise averaged down


# An extrapolated price may overflow. That is a finding to report, not a fault.
@np.errstate(all="ignore")
def validate(surrogate: Surrogate, evidence: Evidence, tolerance: Tolerance | None, seed: int) -> Validation:
    """Score the surrogate on every set of the evidence, and judge it against the tolerance."""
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
    if tolerance.by_quantity() and (seen := _seen_prices(surrogate, evidence, seed)):
        sets["seen"] = seen
    own = own_error(surrogate, evidence, sets, tolerance)
    count = (evidence.cross_validation and evidence.cross_validation.get("draws")) or draws(test.labels)
    quantities = "price", *["vol"] * bool(overall["vol"]), *overall["greeks"]
    scored = {key: _summary(each, WORST_EDGES) for key, each in sets.items() if each is not test}
    if evidence.labeller and "seen" in sets:
        scored["seen"] |= _averages_over(evidence.labeller.box, sets["seen"], tolerance)
    metrics: Validated = {
        "passed": None,
        "verdict": [],
        "caveats": [],
        **overall,
        "in_sample": None if train is None else train.summary()["price"],
        "not_finite": sum(int((~np.isfinite(s.surrogate["price"])).sum()) for s in sets.values()),
        "details": {quantity: _details(test, quantity) for quantity in quantities},
        "regions": {REGIONS[code]: test.summary(code) for code in np.unique(test.region)},
        "edges": scored.get("edges"),
        "tails": scored.get("tails"),
        "landmarks": scored.get("landmarks"),
        "search": scored.get("search"),
        "seen": scored.get("seen"),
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
    metrics = strict(metrics)
    metrics["verdict"] = lines = verdict(metrics, tolerance)
    metrics["passed"] = all(line["passed"] for line in lines) if lines else None
    metrics["caveats"] = list(dict.fromkeys(caveats(surrogate, evidence, metrics)))

    arrays |= slice_arrays | near_arrays
    for prefix, scores in drawn.items():
        arrays |= drawn_rows(scores, prefix)
    if train is not None and len(surrogate.inputs) == 1:
        shown = train.labels.take(train.order[:DRAWN_LABELS])
        arrays["train/x"] = shown.inputs[surrogate.inputs[0]]
        arrays |= {f"train/{quantity}": column for quantity, column in shown.columns().items()}
    return Validation(metrics, arrays, sets, own.sets)


def served_share(surrogate: Surrogate, rows: Dataset | None) -> float:
    """The share of a file's test `rows` that is inside the domain or, without any, of the training box."""
    if rows:
        points = points_at(rows)
    else:
        box = Box(surrogate.ranges, bands=surrogate.function.domain.bands)
        points = from_unit(generator(Stream.SERVED_SHARE).random((len(box.sampled), 8192)), box)
    return float(surrogate.in_domain(taken_by(surrogate, points)).mean())


def _score_training(surrogate: Surrogate, train: Dataset, seed: int) -> Scores:
    most = affordable_rows(surrogate, 1)
    if len(train) > most:
        train = train.take(generator(Stream.SCORED_ROWS, seed, 1).choice(len(train), most, replace=False))
    return score(surrogate, train, {}, seed)


def _summary(scores: Scores, worst: int) -> ScoredSet:
    outside = int(np.sum(scores.region == OUTSIDE))
    return {**scores.summary(), "outside_domain": outside, "worst": scores.worst("price", worst)}


def _details(test: Scores, quantity: str) -> Details:
    known = test.known(quantity)
    is_given = quantity in ("vol", *test.labels.columns()) and quantity not in test.bumps
    return {
        "points": len(known),
        "skipped": len(test.reference[quantity]) - len(known),
        "bias": test.errors(quantity, known).mean(),
        "size": rms(test.reference[quantity][known]),
        "source": "labels" if is_given else "differences",
        "bump": test.bumps.get(quantity),
        "worst": test.worst(quantity, 1)[0],
    }


def strict(value: Any) -> Any:
    """The value as strict JSON, with None for each number that is not finite."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def _seen_prices(surrogate: Surrogate, evidence: Evidence, seed: int) -> Scores | None:
    """Every other price that the run has seen inside the domain and the test box, labels included.

    A simulation's are left to the search, which repeats them.
    """
    labeller, parts = evidence.labeller, [evidence.train, evidence.seen]
    if not (labeller and evidence.train) or evidence.test.noise.present or evidence.train.noise.present:
        return None
    first, *others = (each.prices_only() for each in (*parts, *labeller.tally.seen) if each)
    seen = first.joined(*others).distinct()
    points = points_at(seen)
    kept = surrogate.in_domain(taken_by(surrogate, points))
    for name, (start, end) in surrogate.ranges.items():
        low, high = labeller.box.sampled[name]
        kept &= ((points[name] >= low) | (low <= start)) & ((points[name] <= high) | (high >= end))
    return score(surrogate, seen.take(kept), {}, seed) if kept.any() else None


def _averages_over(box: Box, scores: Scores, tolerance: Tolerance) -> Any:
    """By quantity, the least that these errors suggest for the box's averages, and their own `max`.

    Labels crowd where the price is hard, so their plain average would be far too high. Instead each of
    4,096 even points takes the smallest error among its three nearest prices.
    """
    found, limits = {}, tolerance.by_quantity()
    for quantity in scores.reference.keys() & {"price", "vol"}:
        if not len(rows := scores.known(quantity)):
            continue
        errors = np.abs(scores.errors(quantity, rows))
        plain = statistics(errors)
        found[quantity] = dict.fromkeys(plain, None) | {"max": plain["max"]}
        if any(plain[name] > limit for name, limit in limits.get(quantity, {}).items() if name != "max"):
            spread = _spread(box, scores.labels.take(scores.order[rows]), errors)
            found[quantity] = statistics(spread) | {"max": plain["max"]}
    return found


def _spread(box: Box, labels: Dataset, errors: Column) -> Column:
    rows = np.arange(0, len(labels), 1 + len(labels) // (4 * _NODES))
    nodes = generator(Stream.SUPPORT).random((_NODES, len(box.sampled)))
    tree = KDTree(box.to_unit(points_at(labels, rows)).T)
    return errors[rows][tree.query(nodes, [*range(1, min(_NEIGHBOURS, len(rows)) + 1)])[1]].min(axis=1)
