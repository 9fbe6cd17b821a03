"""The error around each level and date. Uniform points all but miss them, and a fit is at its worst there."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from asymcli.core.box import Box, Column, Points, take
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.labels.sampling import from_unit, landmarks
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Schedule
from asymcli.validation.evidence import points_at, taken_by
from asymcli.validation.probes import TestPlan
from asymcli.validation.scores import Scores, statistics

_NEAR = 0.05  # of an input's range
_CROWDED = 0.95
_BESIDE = 1e-9  # of the range: how far from a date the closest points on either side lie
_AT_DATES = 4  # one point in so many is at a date or beside it
_FEWEST = 16  # points for each level and date
_AFFORDABLE = 96  # in all, unless more are asked for: a verdict may cost a slow pricer 600 calls
_DRAWN = 1000


def landmark_labels(surrogate: Surrogate, labeller: Labeller, plan: TestPlan, count: int) -> Dataset | None:
    """Fresh prices inside the domain, crowded at the levels and dates, if there are any."""
    box = plan.box
    levels, schedule = landmarks(box, surrogate.structure)
    if not (levels or schedule):
        return None
    dates = _dates(schedule, box)
    shape = len(box.sampled), max(count, min(_FEWEST * (len(levels) + len(dates)), _AFFORDABLE))
    unit = generator(Stream.LANDMARKS, plan.seed, plan.stream).random(shape)
    columns = from_unit(unit, box, surrogate.structure, _CROWDED)
    if schedule and dates:
        (low, high), times = box.sampled[schedule.input], columns[schedule.input][::_AT_DATES]
        beside = np.add.outer(dates, _BESIDE * (high - low) * np.array([-1.0, 0.0, 1.0]))
        times[:] = np.resize(beside.clip(low, high), len(times))
    inside = surrogate.in_domain(taken_by(surrogate, box.filled(columns)))
    if not inside.any():
        return None
    columns, tester = take(columns, inside), replace(labeller, box=box)
    return tester.dataset(columns, tester.prices(box.filled(columns), plan.greeks), plan.greeks)


def around(surrogate: Surrogate, sets: Collection[Scores]) -> tuple[list[dict[str, Any]], dict[str, Column]]:
    """For each level and date, the price errors of the points near it: their statistics, and some to draw."""
    if not any(landmarks(_trained(surrogate), surrogate.structure)):
        return [], {}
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


def _trained(surrogate: Surrogate) -> Box:
    return Box(dict(surrogate.ranges), dict(surrogate.fixed))


def _dates(schedule: Schedule | None, box: Box) -> list[float]:
    if schedule is None or schedule.input not in box.sampled:
        return []
    low, high = box.sampled[schedule.input]
    return [date for date in schedule.dates if low <= date <= high]


def _offsets(surrogate: Surrogate, points: Points) -> Iterator[tuple[str, str, float | str, Column, float]]:
    """Each one's kind, input and value, how far each point is from it, and the range that it moves in."""
    box = _trained(surrogate)
    levels, schedule = landmarks(box, surrogate.structure)
    point = surrogate.function.rescaled({**surrogate.fixed, **points})[0]
    for level in levels:
        span = max(np.ptp(box.ranges()[name]) for name in (*level.underlyings, level.input) if name)
        offset = np.broadcast_to(level.gap(point), len(next(iter(points.values()))))
        yield "barrier" if level.barrier else "level", level.axis, level.written(), offset, span
    for date in sorted(_dates(schedule, box)):
        assert schedule
        yield "date", schedule.input, date, point[schedule.input] - date, np.ptp(box.sampled[schedule.input])
