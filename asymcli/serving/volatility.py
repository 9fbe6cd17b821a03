"""The Black volatility of a European option's surrogate."""

import math

import numpy as np

from asymcli.core.box import Column
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value
from asymcli.models.domain import ROUNDING
from asymcli.models.forms.implied_volatility import ImpliedVolatility
from asymcli.models.market import Market
from asymcli.models.model import Model
from asymcli.structure import SIGN

IMPLIED_VOL = "implied_vol"


def option_sign(model: Model) -> float | None:
    """1 for a European call, −1 for a put, and None for any other price."""
    if model.structure.european:
        return SIGN[model.structure.european]
    return model.shape.form.sign if isinstance(model.shape.form, ImpliedVolatility) else None


def _per_year(deviation: Value, point: Point) -> Value:
    return ops.where(point["maturity"] > 0.0, deviation / ops.sqrt(point["maturity"]), math.nan)


def learned_vol(model: Model, point: Point) -> Value | None:
    """The vol that the core itself gives, if the price is just Black's formula at it; else None.

    It is known even far from the money, where a price has too few digits to invert.
    """
    form = model.shape.form
    changed = model.tails or model.caps or any(model.floors) or model.structure.knock_out
    if not isinstance(form, ImpliedVolatility) or changed:
        return None
    features, terms = model.shape.prepare(model.rescaled(point)[0])
    return _per_year(form.deviation(terms, model.core.value(ops.stack(features))), point)


def inverted_vol(price: Column, point: Point, sign: float) -> Column:
    """Black's vol of each price. It is NaN where a price has no time value, or breaks a bound."""
    from asymcli.maths.implied import implied_deviation  # late, as SciPy is slow to import

    with np.errstate(all="ignore"):
        guide = Market(None).guide(point)
        asset, cash = guide["asset"], guide["cash"]
        has_time_value = price * (1.0 - ROUNDING) > np.maximum(sign * (asset - cash), 0.0)
        return _per_year(np.where(has_time_value, implied_deviation(price, asset, cash, sign), np.nan), point)
