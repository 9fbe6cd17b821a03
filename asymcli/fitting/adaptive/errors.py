"""A model's errors in each quantity that a tolerance limits, against labels or against another model."""

from collections.abc import Collection

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Column, Points
from asymcli.core.quantity import Quantity
from asymcli.fitting.coordinates import spread
from asymcli.fitting.least_squares.in_vol import vol_errors
from asymcli.labels.dataset import Dataset
from asymcli.maths.implied import has_vol
from asymcli.models.market import Market
from asymcli.models.model import Model
from asymcli.serving.volatility import inverted_vol, option_sign

Errors = dict[str, Column]
"""Absolute, by quantity. A point at which one has no value is left out."""

_NUDGE = 1e-7  # of the prices' spread
_LEAST_WEIGHT = 1e-3  # of the largest


def predictions(model: Model, points: Points, quantities: Collection[str]) -> Dataset:
    greeks = [Quantity.named(name) for name in quantities]
    first, second = ([each.inputs[0] for each in greeks if each.order == order] for order in (1, 2))
    fixed, zeros = model.domain.fixed, np.zeros(len(next(iter(points.values()))))
    with np.errstate(all="ignore"):
        values = model.greeks({**fixed, **points}, first, second)
    return Dataset(
        dict(points),
        values["price"] + zeros,
        {name: values[Quantity(name).name] + zeros for name in first},
        {name: values[Quantity(name, name).name] + zeros for name in second},
        fixed=fixed,
    )


def errors_at(model: Model, labels: Dataset, quantities: Collection[str]) -> Errors:
    """In those of the quantities that the labels have."""
    if not len(labels):
        return {}
    truth = labels.columns()
    known = [name for name in quantities if name in truth]
    fitted = predictions(model, labels.inputs, known).columns()
    errors = {name: fitted[name] - truth[name] for name in known}
    if "vol" in quantities and (sign := option_sign(model)):
        errors["vol"] = vol_errors(labels, fitted["price"], sign)
    return {name: np.abs(kept) for name, each in errors.items() if len(kept := each[~np.isnan(each)])}


def stakes(model: Model, points: Points, tolerance: Tolerance) -> Column:
    """How much a unit of error in price matters at each point: more where it is much vol."""
    price, limits = predictions(model, points, ()).price, tolerance.by_quantity()
    if "vol" not in limits or not (sign := option_sign(model)):
        return np.ones(len(price))
    at, step = {**model.domain.fixed, **points}, _NUDGE * spread(price)
    guide, vol = Market(None).guide(at), inverted_vol(price, at, sign)
    counts = has_vol(guide["asset"], guide["cash"], vol * guide["deviation"])
    of_vol = np.nan_to_num(np.where(counts, inverted_vol(price + step, at, sign) - vol, 0.0)) / step
    of_price = 1.0 / min(limits["price"].values()) if "price" in limits else 0.0
    weights = np.maximum(of_vol / min(limits["vol"].values()), of_price)
    return np.maximum(weights / (weights.max() or 1.0), _LEAST_WEIGHT)
