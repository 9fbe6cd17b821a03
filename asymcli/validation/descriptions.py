"""What the report shows and no verdict rests on: rows, speed, Sobol indices, a GP's band and slices."""

import math
import timeit
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from asymcli.core.box import Box, Column, tied
from asymcli.core.errors import AsymcliError
from asymcli.core.names import greek_names
from asymcli.labels.sampling import landmarks
from asymcli.pricers.checks import box_problems
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import log
from asymcli.validation.evidence import Evidence, Span, inputs_at, points_at, taken_by
from asymcli.validation.probes import dates_in
from asymcli.validation.scores import Scores, points_of, statistics

DRAWN_ROWS, DRAWN_WORST, QUANTILES = 4_000, 20, 200  # of each set, for the figures
BATCH_CELLS = 2**16  # rows × the core's width: one block of work, so it has one core as the pricer did
_WORK = 2**25  # prices times the core's width: about a tenth of a second for a small network
_FEWEST, _MOST = 9, 12  # powers of two. 512 points give an index to about 0.03, and 4,096 to 0.01
_INDEPENDENT = 0.9  # the share of the box that must be served for its inputs to count as independent
BAND_ROWS = (300, 1_000)  # fewer for a larger GP, whose std costs the square of its labels for each row
WORST_BAND_ROWS = 100
BAND_WIDTH = 1.96  # standard deviations each side of a 95% band

MOST_SLICES = 9
CURVE_POINTS, SLICE_POINTS = 401, 41  # for a model of one input, and for each of many
BEYOND = 0.5  # how far past each end of the training range a curve runs, in widths of that range
CANDIDATE_ROWS = 5_000  # of a file, for its most central row
NEAR, DRAWN_NEAR = 0.05, 1000  # of a range, around a level or a date; and the points there to draw

Centre = dict[str, float]


def drawn_rows(scores: Scores, prefix: str) -> dict[str, Column]:
    """One set's arrays for the figures: a random sample with the worst rows, and the tail of all its errors.

    Rows have their inputs, region and price error, and for a model of one input the Greeks' errors too.
    """
    rows = np.union1d(np.arange(min(len(scores.order), DRAWN_ROWS)), scores.worst_rows("price", DRAWN_WORST))
    arrays = {f"input/{name}": column[scores.order[rows]] for name, column in scores.labels.inputs.items()}
    arrays["region"] = scores.region[rows]
    for quantity in scores.reference if len(scores.labels.inputs) == 1 else ["price"]:
        reached = rows[rows < len(scores.reference[quantity])]
        missing = np.full(len(rows) - len(reached), np.nan)
        arrays[f"reference/{quantity}"] = np.append(scores.reference[quantity][reached], missing)
        arrays[f"error/{quantity}"] = np.append(scores.errors(quantity, reached), missing)
    descending = -np.sort(-np.abs(scores.surrogate["price"] - scores.reference["price"]))
    total = len(descending)
    ranks = np.unique(np.append(np.geomspace(1, total, QUANTILES), np.linspace(1, total, QUANTILES)).round())
    arrays |= {"exceedance/error": descending[ranks.astype(int) - 1], "exceedance/share": ranks / total}
    return {f"{prefix}/{key}": column for key, column in arrays.items()}


def _quickest(call: Callable[[], Any]) -> float:
    return min(timeit.repeat(call, number=1, repeat=7))


def speed(surrogate: Surrogate, evidence: Evidence) -> dict[str, float | None]:
    """The time of a price on one core with the domain guard on, and when training has paid for itself."""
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
    from scipy.stats import qmc  # slow to import, and every config's checks load this module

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


def slices(
    surrogate: Surrogate, evidence: Evidence, ranked: list[str]
) -> tuple[dict[str, Any], dict[str, Column]]:
    """Which slices were taken and through what point, and their arrays. The first `ranked` inputs get one."""
    ordered = dict.fromkeys([surrogate.axis, *ranked, *surrogate.ranges])
    telling = [name for name in ordered if name in surrogate.ranges]
    names = [name for name in surrogate.ranges if name in telling[:MOST_SLICES]]
    names.sort(key=lambda name: name != surrogate.axis)
    rescaled = evidence.rescaled(surrogate)
    alone = len(names) == len(evidence.test.inputs) == 1 and not rescaled
    count = CURVE_POINTS if alone else SLICE_POINTS
    # The slices together ask the pricer for a small share of as many points as the test set has.
    share = 16 if evidence.is_slow else 4
    asked = int(np.clip(len(evidence.test) // (share * max(len(names), 1)), 3, count))
    centre, described = _centre(surrogate, evidence)
    spans = evidence.spans(surrogate)
    drawn, priced = {}, {}
    for name in names:
        span = surrogate.ranges[name] if name in rescaled else spans[name]
        if name in tied(surrogate.function.domain.bands):
            span = _across_cloud(surrogate, centre, name)
        ends = _widened(surrogate, evidence, name, span) if alone or name == surrogate.axis else span
        drawn[name] = np.linspace(*ends, CURVE_POINTS if name == surrogate.axis else count)
        priced[name] = np.linspace(*_priceable(evidence, centre, name, span, ends), asked)
    derivatives = [name for name in names if alone and name in evidence.test.derivatives]
    truth = _reference_columns(evidence, centre, priced, derivatives)

    arrays: dict[str, Column] = {}
    for index, name in enumerate(names):
        x = np.union1d(drawn[name], priced[name]) if truth else drawn[name]
        columns = {"x": x} | _surrogate_columns(surrogate, _line(centre, name, x), name, alone)
        for quantity, values in truth.items():
            columns[f"reference/{quantity}"] = np.full(len(x), np.nan)
            columns[f"reference/{quantity}"][np.searchsorted(x, priced[name])] = values[index]
        arrays |= {f"slice/{name}/{key}": column for key, column in columns.items()}
    return {"inputs": names, "through": described, "one_input": alone}, arrays


def _centre(surrogate: Surrogate, evidence: Evidence) -> tuple[Centre, dict[str, Any]]:
    """The middle of the training box. For a file that may be far from any row, so its most central row."""
    if evidence.labeller:
        middle = evidence.labeller.box.middle()
        return surrogate.fixed | middle, dict(middle)
    rows = (evidence.train or evidence.test).thinned(CANDIDATE_ROWS)
    distance = np.zeros(len(rows))
    for name, (low, high) in surrogate.ranges.items():
        distance += ((rows.inputs[name] - np.median(rows.inputs[name])) / (high - low)) ** 2
    row = int(distance.argmin())
    return {name: float(column[row]) for name, column in rows.inputs.items()}, inputs_at(rows, row)


def _line(centre: Centre, name: str, x: Column) -> dict[str, Column]:
    return {other: np.full(len(x), value) for other, value in centre.items()} | {name: x}


def _across_cloud(surrogate: Surrogate, centre: Centre, name: str) -> Span:
    """The span over which the input may move alone from the centre, inside the cloud."""
    x = np.union1d(np.linspace(*surrogate.ranges[name], CURVE_POINTS), centre[name])
    inside = x[surrogate.in_domain(taken_by(surrogate, _line(centre, name, x)))]
    return inside.min(initial=centre[name]), inside.max(initial=centre[name])


def _widened(surrogate: Surrogate, evidence: Evidence, name: str, span: Span) -> Span:
    """The span carried past the training range, but not to where the input has no meaning."""
    low, high = surrogate.ranges[name]
    start, end = min(span[0], low - BEYOND * (high - low)), max(span[1], high + BEYOND * (high - low))
    if evidence.labeller and (inputs := evidence.labeller.pricer.inputs()):
        return max(start, inputs[name].low), min(end, inputs[name].high)
    return (max(start, 0.0) if span[0] >= 0 else start), end


def _priceable(evidence: Evidence, centre: Centre, name: str, span: Span, drawn: Span) -> Span:
    """As much of `drawn` as the pricer accepts. A user's function is only called where the config says."""
    pricer = evidence.labeller and evidence.labeller.pricer
    if not pricer or pricer.inputs() is None:
        return span
    others = {other: value for other, value in centre.items() if other != name}
    choices = (drawn, (span[0], drawn[1]), (drawn[0], span[1]))
    return next((ends for ends in choices if not box_problems(pricer, Box({name: ends}, others))), span)


def _reference_columns(
    evidence: Evidence, centre: Centre, priced: dict[str, Column], derivatives: list[str]
) -> dict[str, Column]:
    """By quantity, a row for each slice. A figure is not worth a run, so a pricer's failure gives none."""
    if evidence.labeller is None:
        return {}
    lines = [_line(centre, name, x) for name, x in priced.items()]
    points = {name: np.concatenate([line[name] for line in lines]) for name in centre}
    try:
        truth = evidence.labeller.prices(points, derivatives)
    except AsymcliError as error:
        log.warning("The report's curves have no reference prices: %s", error)
        return {}
    columns = {name: truth.columns()[name] for name in ("price", *greek_names(derivatives, [1]))}
    return {quantity: column.reshape(len(lines), -1) for quantity, column in columns.items()}


def _surrogate_columns(
    surrogate: Surrogate, line: dict[str, Column], name: str, alone: bool
) -> dict[str, Column]:
    points = taken_by(surrogate, line)
    if alone:
        greeks = surrogate.greeks(points, order=2, outside="extrapolate")
        values = {quantity: greeks[quantity] for quantity in greek_names([name], range(3))}
    else:
        values = {"price": surrogate.price(points, outside="extrapolate")}
    if name == surrogate.axis:
        values |= surrogate.components(points)
    if surrogate.has_std:
        values["std"] = surrogate.std(points, outside="extrapolate")
    columns = {f"surrogate/{key}": column for key, column in values.items()}
    return columns | {"in_domain": surrogate.in_domain(points)}


def around(surrogate: Surrogate, sets: Collection[Scores]) -> tuple[list[dict[str, Any]], dict[str, Column]]:
    """For each level and date, the price errors of the points near it: their statistics, and some to draw."""
    box = Box(dict(surrogate.ranges), dict(surrogate.fixed))
    levels, schedule = landmarks(box, surrogate.structure)
    if not (levels or schedule):
        return [], {}
    point = surrogate.function.rescaled(surrogate.fixed | points_of((each, slice(None)) for each in sets))[0]
    errors = np.concatenate([scores.surrogate["price"] - scores.reference["price"] for scores in sets])
    rows: list[dict[str, Any]] = []
    arrays: dict[str, Column] = {}

    def add(kind: str, axis: str, at: float | str, gap: Column, *moving: str | None) -> None:
        within = NEAR * max(np.ptp(box.ranges()[name]) for name in moving if name)
        offset = np.broadcast_to(gap, len(errors))
        if len(near := np.flatnonzero(np.abs(offset) <= within)):
            drawn = np.append(near[:DRAWN_NEAR], near[np.argmax(np.abs(errors[near]))])
            arrays[f"around/{len(rows)}/offset"] = offset[drawn]
            arrays[f"around/{len(rows)}/error"] = errors[drawn]
            heading = {"kind": kind, "input": axis, "at": at, "within": within, "points": len(near)}
            rows.append(heading | {"price": statistics(errors[near])})

    for level in levels:
        kind = "barrier" if level.barrier else "level"
        add(kind, level.axis, level.written(), level.gap(point), *level.underlyings, level.input)
    for date in sorted(dates_in(box, schedule)):
        assert schedule
        add("date", schedule.input, date, point[schedule.input] - date, schedule.input)
    return rows, arrays
