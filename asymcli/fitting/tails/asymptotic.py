"""What an asymptotic model adds to a fit: its limits and its lines."""

from dataclasses import replace
from typing import Any

import numpy as np

from asymcli.core.box import Box
from asymcli.core.errors import InputError
from asymcli.fitting.checks import default_axis
from asymcli.fitting.settings import Asymptotic, ModelBlock
from asymcli.fitting.shaping import choose_shape
from asymcli.fitting.tails.blended import blended_form
from asymcli.fitting.tails.exponential import exponential_tails
from asymcli.fitting.tails.straight import find_limits, straight_form
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure


def open_axis(model: ModelBlock, box: Box) -> str | None:
    """The axis along which labels from beyond the box would serve the model, if there is one."""
    if not isinstance(model, Asymptotic) or model.tails == "exponential":
        return None
    axis = str(model.axis or default_axis(list(box.sampled)))
    low, high = box.sampled[axis]
    is_wider = (
        model.limits != "auto"
        and model.tails == "straight"
        and (model.limits[0] < low or model.limits[1] > high)
    )
    return axis if model.limits == "auto" or is_wider else None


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
        # Labels from the tails span decades.
        shape = replace(
            shape, features=replace(shape.features, log_shifts=shape.features.log_shifts | {axis: 0.0})
        )
    if settings.tails != "straight":
        return shape, between
    found = len(labels.inputs) > 1 and blended_form(labels, structure, settings, axis, inner)
    form = found[0] if found else straight_form(labels, structure, settings, axis, limits)
    return replace(
        shape, form=form
    ), labels if keep_all or settings.type == "asymptotic-trainable" else between


def with_tails(model: Model, labels: Dataset, settings: Asymptotic) -> Model:
    """The domain has an axis, and reaches no further along it until its tails are validated."""
    axis, limits = str(settings.axis), _limits(labels, settings)
    if settings.tails != "straight":
        values = np.append(labels.inputs[axis], model.domain.trained[axis])
        low, high = float(values.min()), float(values.max())
        within = (low, high) if settings.limits == "auto" else (max(limits[0], low), min(limits[1], high))
        tails = exponential_tails(
            model.fitted, _within(labels, axis, limits), model.structure, settings, axis, within
        )
        model = replace(model, tails=tails)
    return replace(model, domain=replace(model.domain, axis=axis))
