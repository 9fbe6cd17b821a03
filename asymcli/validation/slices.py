"""The surrogate and the reference along one input at a time, for the report's figures."""

from typing import Any

import numpy as np

from asymcli.core.box import Box, Column, tied
from asymcli.core.errors import AsymcliError
from asymcli.core.names import greek_names
from asymcli.pricers.checks import box_problems
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import log
from asymcli.validation.evidence import Evidence, Span, inputs_at, taken_by

MOST_SLICES = 9
CURVE_POINTS, SLICE_POINTS = 401, 41  # for a model of one input, and for each of many
BEYOND = 0.5  # how far past each end of the training range a curve runs, in widths of that range
CANDIDATE_ROWS = 5_000  # of a file, for its most central row

Centre = dict[str, float]


def slices(
    surrogate: Surrogate, evidence: Evidence, ranked: list[str]
) -> tuple[dict[str, Any], dict[str, Column]]:
    """Which slices were taken and through what point, and their arrays. The first `ranked` inputs get one."""
    telling = [
        name
        for name in dict.fromkeys([surrogate.axis, *ranked, *surrogate.ranges])
        if name in surrogate.ranges
    ]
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
    rows = evidence.train or evidence.test
    rows = rows.take(slice(None, None, len(rows) // CANDIDATE_ROWS + 1))
    distance = np.zeros(len(rows))
    for name, (low, high) in surrogate.ranges.items():
        distance += ((rows.inputs[name] - np.median(rows.inputs[name])) / (high - low)) ** 2
    row = int(distance.argmin())
    return {name: float(column[row]) for name, column in rows.inputs.items()}, inputs_at(rows, row)


def _line(centre: Centre, name: str, x: Column) -> dict[str, Column]:
    return {other: np.full(len(x), value) for other, value in centre.items()} | {name: x}


def _across_cloud(surrogate: Surrogate, centre: Centre, name: str) -> Span:
    """As far as the input may move alone."""
    x = np.union1d(np.linspace(*surrogate.ranges[name], CURVE_POINTS), centre[name])
    inside = x[surrogate.in_domain(taken_by(surrogate, _line(centre, name, x)))]
    return inside.min(initial=centre[name]), inside.max(initial=centre[name])


def _widened(surrogate: Surrogate, evidence: Evidence, name: str, span: Span) -> Span:
    """Past the training range, but not to where the input has no meaning."""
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
