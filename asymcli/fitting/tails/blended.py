"""The limits and the lines of straight tails with many inputs, where the labels reach both lines."""

from functools import partial

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.fitting.settings import Asymptotic
from asymcli.fitting.tails.lines import candidates, for_each_category, sparse_fit, stated_lines
from asymcli.labels.dataset import Dataset
from asymcli.models.forms.blended_lines import BlendedLines
from asymcli.models.tails import Line, line_value
from asymcli.structure import Structure, Term

_CLOSED = 1e-5  # of the prices' spread: a gap to the line that sets no floor
_FEWEST = 16


def blended_form(
    labels: Dataset, structure: Structure, settings: Asymptotic, axis: str, inner: Dataset
) -> tuple[BlendedLines, tuple[float, float]] | None:
    """The form and its limits; None if the labels do not reach a line on each side. `inner` are the box's."""
    scale = float(inner.price.std()) or 1.0
    given = None if settings.limits == "auto" else settings.limits
    stated = stated_lines(structure, settings, axis, given or (0.0, 0.0))
    free, found = [], []
    for start, outward in zip(stated, (-1.0, 1.0), strict=True):
        rest: Line | None = ()
        if not start or settings.type == "asymptotic-trainable":
            estimate = partial(
                _outermost_line, axis=axis, outward=outward, start=start, floor=_CLOSED * scale
            )
            rest = for_each_category(labels, estimate)
        if rest is None:
            return None
        free.append(rest)
        found.append(_limit(labels, start + rest, axis, outward, _CLOSED * scale))
    limits = given or (found[0], found[1])
    if not limits[0] < limits[1]:
        return None

    is_logarithmic = limits[0] > 0.0
    middle = np.clip(np.median(inner.inputs[axis]), *limits)
    low, high, middle = np.log([*limits, middle]) if is_logarithmic else (*limits, middle)
    odds = float(np.clip((high - middle + 1e-9) / (middle - low + 1e-9), 0.1, 10.0) ** 6)
    lower_units, lower_parameters = _as_parameters(free[0], labels, scale)
    upper_units, upper_parameters = _as_parameters(free[1], labels, scale)
    form = BlendedLines(
        axis=axis,
        limits=(float(low), float(high)),
        logarithmic=is_logarithmic,
        odds=odds,
        scale=scale,
        lower=stated[0],
        upper=stated[1],
        free=(lower_units, upper_units),
        parameters=(*lower_parameters, *upper_parameters),
    )
    return form, limits


def _limit(labels: Dataset, line: Line, axis: str, outward: float, floor: float) -> float:
    """The value of the axis past which the labels are on the line; NaN if too few of them are, or all."""
    distances = outward * labels.inputs[axis]
    apart = np.abs(labels.price - line_value(line, labels.fixed | labels.inputs)) > floor
    beyond = distances[distances > distances[apart].max(initial=-np.inf)]
    if not _FEWEST <= len(beyond) < len(labels):
        return np.nan
    # Some way further out, as a corner that no label is in may close later.
    return outward * float(np.quantile(beyond, 0.4))


def _as_parameters(line: Line, labels: Dataset, scale: float) -> tuple[Line, list[float]]:
    """Each product at the prices' own size, and its multiple: an optimiser then sees numbers near one."""
    units, parameters = [], []
    for (coefficient,), *factors in line:
        size = rms(line_value((tuple(factors),), labels.fixed | labels.inputs) * np.ones(len(labels))) / scale
        units.append(((Term(1.0 / size),), *factors))
        parameters.append(coefficient.weight * size)
    return tuple(units), parameters


def _outermost_line(labels: Dataset, axis: str, outward: float, start: Line, floor: float) -> Line | None:
    """What `start` lacks to pass through the outermost labels: as many of them as lie on one line."""
    order, products = np.argsort(-outward * labels.inputs[axis]), list(candidates(labels, axis))
    count = min(len(labels) // 4, 2048)
    while count >= _FEWEST:
        tail = labels.take(order[:count])
        point = tail.fixed | tail.inputs
        columns = np.array([line_value((product,), point) * np.ones(count) for product in products]).T
        found, misfit = sparse_fit(
            columns / (0.1 * floor), (tail.price - line_value(start, point)) / (0.1 * floor), [0, 1]
        )
        if misfit < 2.0 and 3 * len(found) <= count:
            return tuple(((Term(coefficient),), *products[place]) for place, coefficient in found.items())
        count = 2 * count // 3
    return None
