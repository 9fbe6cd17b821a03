"""Test points where a fit is at its worst and uniform ones seldom fall: at levels, dates and tails."""

from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

import numpy as np

from asymcli.core.accuracy import MARGIN, Tolerance
from asymcli.core.box import Box, Column, take
from asymcli.core.errors import PricerError
from asymcli.core.names import Quantity
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.labels.sampling import from_unit, landmarks
from asymcli.labels.tails import rungs
from asymcli.models.domain import Domain
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import shown_by, silent
from asymcli.validation.evidence import taken_by
from asymcli.validation.probes import TestPlan, dates_in
from asymcli.validation.scores import score

_CROWDED = 0.95  # the share of these points that are not spread evenly
_BESIDE = 1e-9  # of the range: how far from a date the closest points on either side lie
_AT_DATES = 4  # one point in so many is at a date or beside it
_FEWEST = 16  # points for each level and date
_AFFORDABLE = 96  # in all, unless more are asked for: a verdict may cost a slow pricer 600 calls

_SHORT_OF_A_MISS = 0.7  # of the way from the range to the nearest miss
_UNASKED = 0.01  # of the prices' standard deviation: the error allowed where no limit is set


def landmark_labels(surrogate: Surrogate, labeller: Labeller, plan: TestPlan, count: int) -> Dataset | None:
    """Fresh prices inside the domain, crowded at the levels and dates, if there are any."""
    box = plan.box
    levels, schedule = landmarks(box, surrogate.structure)
    if not (levels or schedule):
        return None
    dates = dates_in(box, schedule)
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


def tail_count(test_samples: int) -> int:
    """How many points each rung of a tail gets."""
    return int(np.clip(test_samples // 100, 4, 64))


def reach(
    surrogate: Surrogate, labeller: Labeller, tolerance: Tolerance, spread: float, count: int, seed: int
) -> tuple[float, float]:
    """How far each tail may be served: out to where the pricer fails, or an error nears its limit."""
    axis = str(surrogate.axis)
    allowed = {name: MARGIN * min(limits.values()) for name, limits in tolerance.by_quantity().items()}
    greeks = [name for name in surrogate.ranges if Quantity(name).name in allowed]

    def misses(near: float, far: float, *stream: int) -> Column:
        """The values of the axis at which points of this stretch are wrong, or have no price."""
        points = _points(labeller.box, axis, near, far, count, generator(Stream.TAIL_SURVEY, seed, *stream))
        try:
            with shown_by(silent):
                prices = labeller.prices(labeller.box.filled(points), greeks)
        except PricerError:
            return np.array([near])
        labels = Dataset(points, prices.price, prices.derivatives, std=prices.std, fixed=labeller.box.fixed)
        scores = score(surrogate, labels, {Quantity(name).name: count for name in greeks}, 0)
        loosest = _UNASKED * spread + 4.0 * scores.noise.get("price", 0.0)
        wrong = ~np.isfinite(scores.reference["price"] + scores.surrogate["price"])
        for quantity, most in ({"price": loosest} | allowed).items():
            if quantity in scores.reference:
                wrong |= np.abs(scores.surrogate[quantity] - scores.reference[quantity]) > most
        return points[axis][scores.order[wrong]]

    def end(edges: Column) -> float:
        for rung, (near, far) in enumerate(pairwise(edges)):
            if len(distances := misses(near, far, rung) - edges[0]):
                short = edges[0] + _SHORT_OF_A_MISS * distances[np.argmin(np.abs(distances))]
                # A few points may have stepped over nearer misses, so what is left of the rung gets its own.
                is_on_rung = (short - near) * (far - near) > 0
                return float(near if is_on_rung and len(misses(near, short, rung, 1)) else short)
        return float(edges[-1])

    lower, upper = rungs(labeller, axis)
    return end(lower), end(upper)


def tail_labels(domain: Domain, labeller: Labeller, plan: TestPlan, count: int) -> Dataset | None:
    """Fresh prices on every rung of the tails that are served, as far as the pricer gives any."""
    if domain.axis is None:
        return None
    low, high = domain.allowed[domain.axis]
    parts = []
    for edges in rungs(labeller, domain.axis):
        served = np.clip(edges, -np.inf if low is None else low, np.inf if high is None else high)
        with shown_by(silent), suppress(PricerError):
            for rung, (near, far) in enumerate(pairwise(served)):
                if near != far:
                    rng = generator(Stream.TAIL_TEST, plan.seed, plan.stream, rung)
                    points = _points(labeller.box, domain.axis, near, far, count, rng)
                    prices = labeller.prices(labeller.box.filled(points), plan.greeks)
                    parts.append(labeller.dataset(points, prices, plan.greeks))
    return parts[0].joined(*parts[1:]) if parts else None


def _points(
    box: Box, axis: str, near: float, far: float, count: int, rng: np.random.Generator
) -> dict[str, Column]:
    """Points along the axis up to its far end, half of them at the ends of the other inputs' ranges."""
    points = {name: rng.uniform(low, high, count) for name, (low, high) in box.sampled.items()}
    for name, column in points.items():
        column[::2] = rng.choice(box.sampled[name], len(column[::2]))
    shares = np.append((np.arange(count - 1) + rng.random(count - 1)) / (count - 1), 1.0)
    return points | {axis: np.clip(near + shares * (far - near), min(near, far), max(near, far))}
