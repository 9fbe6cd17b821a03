"""What an asymptotic model adds to a fit: its limits, its lines, and a domain that reaches along them."""

from dataclasses import replace
from typing import Any

import numpy as np

from asymcli.core.errors import InputError
from asymcli.fitting.bounding import opened
from asymcli.fitting.checks import default_axis
from asymcli.fitting.settings import Asymptotic
from asymcli.fitting.tails.exponential import exponential_tails
from asymcli.fitting.tails.straight import find_limits, slope_doubts, straight_form
from asymcli.labels.dataset import Dataset
from asymcli.models.domain import Domain
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure


def settled(settings: Asymptotic, labels: Dataset, structure: Structure, domain: Domain) -> Asymptotic:
    """The settings with no `auto` left."""
    axis = settings.axis or default_axis(list(labels.inputs))
    if axis not in domain.trained:
        raise InputError(f"model.axis: '{axis}' is a category, and an axis must be a number")
    changes: dict[str, Any] = {"axis": axis}
    if settings.asymptotes == "auto":
        changes["asymptotes"] = "pricer" if axis in structure.asymptotes else "least-squares"
    settings = settings.model_copy(update=changes)
    may_be_straight = len(labels.inputs) == 1 and settings.tails != "exponential"
    limits = None if settings.limits == "auto" else settings.limits
    if may_be_straight and not limits:
        limits = find_limits(labels, structure, settings, axis)
    if settings.tails == "straight" and not limits:
        raise InputError(
            f"model.tails: the labels do not become straight at both ends of {axis};"
            " give model.limits, or use exponential tails"
        )
    tails = "straight" if may_be_straight and limits else "exponential"
    return settings.model_copy(update={"limits": limits or domain.trained[axis], "tails": tails})


def _axis_and_limits(settings: Asymptotic) -> tuple[str, tuple[float, float]]:
    assert settings.axis is not None and settings.limits != "auto"
    return settings.axis, settings.limits


def _between_limits(labels: Dataset, settings: Asymptotic) -> Dataset:
    axis, (low, high) = _axis_and_limits(settings)
    between = (labels.inputs[axis] >= low) & (labels.inputs[axis] <= high)
    if np.count_nonzero(between) < 2:
        raise InputError(f"model.limits: fewer than two labels have {axis} in [{low:g}, {high:g}]")
    return labels if between.all() else labels.take(between)


def prepared(
    shape: Shape, labels: Dataset, structure: Structure, settings: Asymptotic, *, keep_all: bool
) -> tuple[Shape, Dataset]:
    """The shape to fit, and the labels that can move it; for straight tails, all of them if `keep_all`."""
    between = _between_limits(labels, settings)
    if settings.tails == "exponential":
        return shape, between
    shape = replace(shape, form=straight_form(labels, structure, settings, *_axis_and_limits(settings)))
    return shape, labels if keep_all or settings.type == "asymptotic-trainable" else between


def with_tails(model: Model, labels: Dataset, settings: Asymptotic) -> Model:
    axis, limits = _axis_and_limits(settings)
    low, high = model.domain.trained[axis]
    if settings.tails == "exponential":
        between, within = _between_limits(labels, settings), (max(limits[0], low), min(limits[1], high))
        tails, doubts = exponential_tails(model.fitted, between, model.structure, settings, axis, within)
        model = replace(model, tails=tails)
    else:
        lower, upper = slope_doubts(labels, settings, axis, limits)
        # No label supports the stretch between the range and a limit beyond it.
        doubts = [lower if limits[0] >= low else np.inf, upper if limits[1] <= high else np.inf]
    return replace(model, domain=opened(model.domain, axis, doubts, labels))
