"""The surrogate and the reference along one input at a time, for the report's figures."""

from typing import Any

import numpy as np

from asymcli.box import Box, Column
from asymcli.errors import AsymcliError
from asymcli.models.surrogate import Surrogate
from asymcli.pricers.base import Prices
from asymcli.pricers.checks import box_problems
from asymcli.progress import log
from asymcli.validation.evidence import Evidence, inputs_at, points_at, taken_by

MOST_SLICES = 9
CURVE_POINTS, SLICE_POINTS = 401, 41  # for a model of one input, and for each of many
BEYOND = 0.5  # how far past each end of the training range a curve runs, in widths of that range

Span = tuple[float, float]


def slices(surrogate: Surrogate, evidence: Evidence) -> tuple[dict[str, Any], dict[str, Column]]:
    """Which slices were taken and through what point, and their arrays."""
    names = sorted(surrogate.ranges, key=lambda name: name != surrogate.axis)[:MOST_SLICES]
    alone = len(surrogate.inputs) == 1
    count = CURVE_POINTS if alone else SLICE_POINTS
    centre, described = _centre(evidence)
    spans = evidence.spans(surrogate)
    arrays = {}
    for name in names:
        drawn = (
            _widened(surrogate, evidence, name, spans[name])
            if alone or name == surrogate.axis
            else spans[name]
        )
        x = np.linspace(*drawn, count)
        columns = {}
        if evidence.reference is not None:
            # The slices together ask the pricer for at most a quarter as many points as the test set has.
            asked = int(np.clip(len(evidence.test) // (4 * len(names)), 3, count))
            at = np.linspace(*_priceable(evidence, centre, name, spans[name], drawn), asked)
            x = np.union1d(x, at)
            derivatives = [name] if alone and name in evidence.test.derivatives else []
            try:
                truth = evidence.reference(_line(centre, name, at), derivatives)
                columns = _spread(truth, np.searchsorted(x, at), len(x))
            except AsymcliError as error:
                log.warning("The report's slice along %s has no reference prices: %s", name, error)
        columns |= _surrogate_columns(surrogate, taken_by(surrogate, _line(centre, name, x)), name, alone)
        arrays |= {f"slice/{name}/{key}": column for key, column in (columns | {"x": x}).items()}
    return {"inputs": names, "through": described}, arrays


def _centre(evidence: Evidence) -> tuple[dict[str, float], dict[str, Any]]:
    """The middle of the test box; for a file, whose middle may be far from any row, its most central row."""
    test, tested = evidence.test, evidence.tested()
    if evidence.reference is not None:
        centre = {name: (low + high) / 2 for name, (low, high) in tested.items()}
        return centre, {name: centre[name] for name in test.inputs}
    distance = np.zeros(len(test))
    for name in tested.keys() & test.inputs.keys():
        distance += (
            (test.inputs[name] - np.median(test.inputs[name])) / (np.ptp(test.inputs[name]) or 1.0)
        ) ** 2
    row = int(distance.argmin())
    return {name: float(c[0]) for name, c in points_at(test, np.array([row])).items()}, inputs_at(test, row)


def _line(centre: dict[str, float], name: str, x: Column) -> dict[str, Column]:
    return {other: np.full(len(x), value) for other, value in centre.items()} | {name: x}


def _widened(surrogate: Surrogate, evidence: Evidence, name: str, span: Span) -> Span:
    """Past the training range, but not to where the input has no meaning."""
    low, high = surrogate.ranges[name]
    start, end = min(span[0], low - BEYOND * (high - low)), max(span[1], high + BEYOND * (high - low))
    if evidence.pricer is not None and (inputs := evidence.pricer.inputs()):
        return max(start, inputs[name].low), min(end, inputs[name].high)
    return (max(start, 0.0) if span[0] >= 0 else start), end


def _priceable(evidence: Evidence, centre: dict[str, float], name: str, span: Span, drawn: Span) -> Span:
    """As much of `drawn` as the pricer accepts. A user's function is only called where the config says."""
    pricer = evidence.pricer
    if pricer is None or pricer.inputs() is None:
        return span
    others = {other: value for other, value in centre.items() if other != name}
    choices = (drawn, (span[0], drawn[1]), (drawn[0], span[1]))
    return next((ends for ends in choices if not box_problems(pricer, Box({name: ends}, others))), span)


def _spread(truth: Prices, positions: np.ndarray, length: int) -> dict[str, Column]:
    columns = {}
    for quantity, values in (
        {"price": truth.price} | {f"d_{n}": d for n, d in truth.derivatives.items()}
    ).items():
        columns[f"reference/{quantity}"] = np.full(length, np.nan)
        columns[f"reference/{quantity}"][positions] = values
    return columns


def _surrogate_columns(
    surrogate: Surrogate, points: dict[str, Column], name: str, alone: bool
) -> dict[str, Column]:
    if alone:
        greeks = surrogate.greeks(points, order=2, outside="extrapolate")
        values = {quantity: greeks[quantity] for quantity in ("price", f"d_{name}", f"d2_{name}")}
    else:
        values = {"price": surrogate.price(points, outside="extrapolate")}
    if name == surrogate.axis:
        values |= surrogate.components(points)
    if surrogate.has_std:
        values["std"] = surrogate.std(points, outside="extrapolate")
    return {f"surrogate/{key}": column for key, column in values.items()} | {
        "in_domain": surrogate.in_domain(points)
    }
