"""The error around each level and date. Uniform points all but miss them, and a fit is at its worst there."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.labels.dataset import Dataset
from asymcli.labels.density import from_unit, landmarks
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Schedule
from asymcli.validation.evidence import Evidence, points_at
from asymcli.validation.probes import edge_count
from asymcli.validation.scores import OUTSIDE, Scores, score, statistics

_WORST, _DRAWN = 5, 1000
_NEAR = 0.05  # of an input's range
_CROWDED = 0.95
_BESIDE = 1e-9  # of the range: how far from a date the closest points on either side lie
_AT_DATES = 4  # one point in so many is at a date or beside it


def landmark_errors(
    surrogate: Surrogate, evidence: Evidence, sets: list[Scores], seed: int
) -> tuple[dict[str, Any] | None, dict[str, Column]]:
    """The metrics, and what the report draws. `sets` are the test points, and the faces and corners."""
    own = _crowded(surrogate, evidence, seed)
    rows, arrays = _around(surrogate, [own, *sets] if own else sets)
    if not rows:
        return None, {}
    summary = own.summary() | {"worst": own.worst("price", _WORST)} if own else {"points": 0}
    return summary | {"around": rows}, arrays


def _crowded(surrogate: Surrogate, evidence: Evidence, seed: int) -> Scores | None:
    """Fresh points, crowded at the levels and dates, where the domain and the reference have a price."""
    test = evidence.test
    box = Box({name: evidence.tested[name] for name in test.inputs if name in evidence.tested}, test.fixed)
    levels, schedule = landmarks(box, surrogate.structure)
    if evidence.reference is None or not (levels or schedule):
        return None
    rng = np.random.default_rng([seed, 13])
    dates = _dates(schedule, box)
    count = max(edge_count(len(test)), 16 * (len(levels) + len(dates)))
    columns = from_unit(rng.random((len(box.sampled), count)), box, surrogate.structure, _CROWDED)
    if schedule and dates:
        low, high = box.sampled[schedule.input]
        times = np.add.outer(dates, _BESIDE * (high - low) * np.array([-1.0, 0.0, 1.0])).clip(low, high)
        columns[schedule.input][::_AT_DATES] = np.resize(times, len(range(0, count, _AT_DATES)))
    labels = Dataset(columns, np.zeros(count), fixed=test.fixed)
    labels = labels.take(
        np.sort((found := score(surrogate, labels, {}, seed)).order[found.region != OUTSIDE])
    )
    if not len(labels):
        return None
    prices = evidence.reference(box.filled(labels.inputs), ())
    labels = Dataset(labels.inputs, prices.price, std=prices.std, fixed=test.fixed)
    return score(surrogate, labels.take(np.isfinite(labels.price)), {}, seed)


def _around(surrogate: Surrogate, sets: list[Scores]) -> tuple[list[dict[str, Any]], dict[str, Column]]:
    """For each level and date, the price errors of the points near it: their statistics, and some to draw."""
    parts = [points_at(scores.labels, scores.order) for scores in sets]
    points = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    errors = np.concatenate([scores.surrogate["price"] - scores.reference["price"] for scores in sets])
    rows: list[dict[str, Any]] = []
    arrays: dict[str, Column] = {}
    for kind, name, value, offset, span in _offsets(surrogate, points):
        near = np.flatnonzero(np.abs(offset) <= _NEAR * span)
        if len(near):
            drawn = np.append(near[:_DRAWN], near[np.argmax(np.abs(errors[near]))])
            arrays |= {
                f"around/{len(rows)}/offset": offset[drawn],
                f"around/{len(rows)}/error": errors[drawn],
            }
            heading = {"kind": kind, "input": name, "at": value, "within": _NEAR * span, "points": len(near)}
            rows.append(heading | {"price": statistics(errors[near])})
    return rows, arrays


def _dates(schedule: Schedule | None, box: Box) -> list[float]:
    if schedule is None or schedule.input not in box.sampled:
        return []
    low, high = box.sampled[schedule.input]
    return [date for date in schedule.dates if low <= date <= high]


def _offsets(surrogate: Surrogate, points: Points) -> Iterator[tuple[str, str, float | str, Column, float]]:
    """Each one's kind, input and value, how far each point is from it, and the range that it moves in."""
    box = Box(dict(surrogate.ranges), dict(surrogate.fixed))
    levels, schedule = landmarks(box, surrogate.structure)
    point = surrogate.function.rescaled({**surrogate.fixed, **points})[0]
    for level in levels:
        span = max(np.ptp(box.ranges()[name]) for name in (level.axis, level.input) if name)
        offset = np.broadcast_to(point[level.axis] - level.value(point), len(next(iter(points.values()))))
        yield "barrier" if level.barrier else "level", level.axis, level.written(), offset, span
    for date in sorted(_dates(schedule, box)):
        assert schedule
        yield "date", schedule.input, date, point[schedule.input] - date, np.ptp(box.sampled[schedule.input])
