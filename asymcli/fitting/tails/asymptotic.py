"""What an asymptotic model adds to a fit: its limits and its lines."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Box
from asymcli.core.errors import InputError
from asymcli.fitting.checks import default_axis
from asymcli.fitting.settings import Asymptotic, ModelBlock
from asymcli.fitting.shaping import choose_shape
from asymcli.fitting.tails.lines import (
    candidates,
    exponential_tails,
    for_each_category,
    sparse_line,
    stated_lines,
)
from asymcli.fitting.tails.straight import find_limits, straight_form
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain
from asymcli.models.forms.blended_lines import BlendedLines
from asymcli.models.model import Model, Shape
from asymcli.models.tails import Line, line_value
from asymcli.structure import Structure, Term

_CLOSED = 1e-5  # of the prices' spread: a gap to the line that sets no floor
_FEWEST = 16  # labels on a line


def blended_form(
    labels: Dataset, structure: Structure, settings: Asymptotic, axis: str, inner: Dataset
) -> tuple[BlendedLines, tuple[float, float]] | None:
    """The form and its limits; None if the labels do not reach a line on each side. `inner` are the box's."""
    floor = _CLOSED * (scale := float(inner.price.std()) or 1.0)
    given = None if settings.limits == "auto" else settings.limits
    stated = stated_lines(structure, settings, axis, given or (0.0, 0.0))
    free, found = [], []
    for start, outward in zip(stated, (-1.0, 1.0), strict=True):
        rest: Line | None = ()
        if not start or settings.type == "asymptotic-trainable":
            estimate = partial(_outermost_line, axis=axis, outward=outward, start=start, floor=floor)
            rest = for_each_category(labels, estimate)
        if rest is None:
            return None
        free.append(rest)
        found.append(_limit(labels, start + rest, axis, outward, floor))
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
    apart = np.abs(labels.price - line_value(line, labels.point)) > floor
    beyond = distances[distances > distances[apart].max(initial=-np.inf)]
    if not _FEWEST <= len(beyond) < len(labels):
        return np.nan
    # Some way further out, as a corner that no label is in may close later.
    return outward * float(np.quantile(beyond, 0.4))


def _as_parameters(line: Line, labels: Dataset, scale: float) -> tuple[Line, list[float]]:
    """Each product at the prices' own size, and its multiple: an optimiser then sees numbers near one."""
    units, parameters = [], []
    for (coefficient,), *factors in line:
        size = rms(line_value((tuple(factors),), labels.point) * np.ones(len(labels))) / scale
        units.append(((Term(1.0 / size),), *factors))
        parameters.append(coefficient.weight * size)
    return tuple(units), parameters


def _outermost_line(labels: Dataset, axis: str, outward: float, start: Line, floor: float) -> Line | None:
    """What `start` lacks to pass through the outermost labels: as many of them as lie on one line."""
    order, products = np.argsort(-outward * labels.inputs[axis]), list(candidates(labels, axis))
    count = min(len(labels) // 4, 2048)
    while count >= _FEWEST:
        tail = labels.take(order[:count])
        values = np.array([line_value((product,), tail.point) * np.ones(count) for product in products])
        wanted = tail.price - line_value(start, tail.point)
        line, misfit = sparse_line(products, values / (0.1 * floor), wanted / (0.1 * floor), [0, 1])
        if misfit < 2.0 and 3 * len(line) <= count:
            return line
        count = 2 * count // 3
    return None


def open_axis(model: ModelBlock, box: Box) -> str | None:
    """The axis along which labels from beyond the box would serve the model, if there is one."""
    if not isinstance(model, Asymptotic) or model.tails == "exponential":
        return None
    axis = str(model.axis or default_axis(list(box.sampled)))
    low, high = box.sampled[axis]
    if model.limits == "auto":
        return axis
    return axis if model.tails == "straight" and (model.limits[0] < low or model.limits[1] > high) else None


def settled(settings: Asymptotic, labels: Dataset, structure: Structure, domain: Domain) -> Asymptotic:
    """The settings with no `auto` left, but for tails that only labels beyond the box can settle."""
    axis = settings.axis or default_axis(list(labels.inputs))
    if axis not in domain.trained:
        raise InputError(f"model.axis: '{axis}' is a category, and an axis must be a number")
    changes: dict[str, Any] = {"axis": axis}
    if settings.asymptotes == "auto":
        changes["asymptotes"] = "pricer" if axis in structure.asymptotes else "least-squares"
    settings = settings.model_copy(update=changes)
    limits = None if settings.limits == "auto" else settings.limits
    if settings.tails == "exponential" or (settings.tails == "auto" and limits and len(labels.inputs) > 1):
        return settings.model_copy(update={"limits": limits or domain.trained[axis], "tails": "exponential"})
    if len(labels.inputs) == 1:
        limits = limits or find_limits(labels, structure, settings, axis)
    else:
        found = blended_form(labels, structure, settings, axis, _within(labels, axis, domain.trained[axis]))
        limits = found[1] if found else None
    if settings.tails == "straight" and not limits:
        raise InputError(
            f"model.tails: the labels do not become straight at both ends of {axis};"
            " give model.limits, or use exponential tails"
        )
    return settings.model_copy(update={"limits": limits, "tails": "straight"}) if limits else settings


def _limits(labels: Dataset, settings: Asymptotic) -> tuple[float, float]:
    values = labels.inputs[str(settings.axis)]
    return (float(values.min()), float(values.max())) if settings.limits == "auto" else settings.limits


def _within(labels: Dataset, axis: str, limits: tuple[float, float]) -> Dataset:
    between = (labels.inputs[axis] >= limits[0]) & (labels.inputs[axis] <= limits[1])
    if np.count_nonzero(between) < 2:
        raise InputError(f"model.limits: fewer than two labels have {axis} in [{limits[0]:g}, {limits[1]:g}]")
    return labels if between.all() else labels.take(between)


def prepared(
    labels: Dataset, structure: Structure, domain: Domain, settings: Asymptotic, *, keep_all: bool
) -> tuple[Shape, Dataset]:
    """The shape to fit, and the labels that can move it; for straight tails, all of them if `keep_all`."""
    axis, limits = str(settings.axis), _limits(labels, settings)
    between, inner = _within(labels, axis, limits), _within(labels, axis, domain.trained[axis])
    shape = choose_shape(settings.type, inner, structure, settings.features)
    if len(inner) < len(labels) and limits[0] > 0.0 and settings.features == "auto":
        shifts = shape.features.log_shifts | {axis: 0.0}  # labels from the tails span decades
        shape = replace(shape, features=replace(shape.features, log_shifts=shifts))
    if settings.tails != "straight":
        return shape, between
    found = len(labels.inputs) > 1 and blended_form(labels, structure, settings, axis, inner)
    form = found[0] if found else straight_form(labels, structure, settings, axis, limits)
    keep_all = keep_all or settings.type == "asymptotic-trainable"
    return replace(shape, form=form), labels if keep_all else between


def with_tails(model: Model, labels: Dataset, settings: Asymptotic) -> Model:
    """The model with its tails. Its domain reaches no further along the axis until they are validated."""
    axis, limits = str(settings.axis), _limits(labels, settings)
    if settings.tails != "straight":
        values = np.append(labels.inputs[axis], model.domain.trained[axis])
        low, high = float(values.min()), float(values.max())
        within = (low, high) if settings.limits == "auto" else (max(limits[0], low), min(limits[1], high))
        tails = exponential_tails(model, _within(labels, axis, limits), settings, within)
        model = replace(model, tails=tails)
    return replace(model, domain=replace(model.domain, axis=axis))
