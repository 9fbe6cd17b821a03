"""What validation would find, forecast from a few new labels and from how far the model last moved.

The largest error at the few points where a network is least sure is close to its largest anywhere. Where
labels cannot show an error, as they are noisy or lack a Greek, the last model's distance from this one does.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from asymcli.core.accuracy import MARGIN, Tolerance, cautious_estimate, error_statistics
from asymcli.core.box import Column, Points
from asymcli.core.names import Quantity
from asymcli.fitting.coordinates import spread
from asymcli.fitting.least_squares.weighting import vol_errors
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
    """The model's prices at the points, with those of its Greeks that are among the `quantities`."""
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
    """The model's absolute errors at the labels, in those of the quantities that the labels have."""
    if not len(labels):
        return {}
    truth = labels.columns()
    known = [name for name in quantities if name in truth]
    fitted = predictions(model, labels.inputs, known).columns()
    errors = {name: fitted[name] - truth[name] for name in known}
    if "vol" in quantities and (sign := option_sign(model)):
        errors["vol"] = vol_errors(labels, fitted["price"], sign)
    return {name: np.abs(kept) for name, each in errors.items() if len(kept := each[~np.isnan(each)])}


def weights_of(model: Model, points: Points, tolerance: Tolerance) -> Column:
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


_BLIND = 1.3  # on the hardest points' largest error, if they were chosen by a poor guide
_EXACT_MOVE, _NOISY_MOVE = 0.6, 1.3  # a model's error over its last move: with noise, errors fall slowly


@dataclass(frozen=True)
class ErrorEstimate:
    """A round's evidence of its model's errors, from which it forecasts the verdict."""

    hardest: Errors = field(default_factory=dict)  # at new labels where the model is least sure
    typical: Errors = field(default_factory=dict)  # at new labels spread evenly
    fitted: Errors = field(default_factory=dict)  # at its own labels
    moved: Errors = field(default_factory=dict)  # from the last model, faces and corners included
    moved_inside: Errors = field(default_factory=dict)
    is_noisy: bool = False
    is_aimed: bool = True  # whether `hardest` was chosen by a good guide, such as a network's variance

    def ratio(self, tolerance: Tolerance) -> float:
        """The largest ratio of a forecast to its limit. Infinite if one has no evidence, or there is none."""
        limits = tolerance.by_quantity()
        return max(
            (self._forecast(q, name) / limit for q, each in limits.items() for name, limit in each.items()),
            default=np.inf,
        )

    def _forecast(self, quantity: str, statistic: str) -> float:
        found = []
        if statistic != "max" and quantity in self.typical:
            found.append(cautious_estimate(self.typical[quantity], statistic))
        elif quantity in self.hardest:
            found.append((1.0 if self.is_aimed else _BLIND) * self.hardest[quantity].max() / MARGIN)
            found += [each[quantity].max() for each in (self.typical, self.fitted) if quantity in each]
        moved = self.moved if statistic == "max" else self.moved_inside
        # The price's variance does not find a Greek's largest error.
        if not found or (statistic == "max" and Quantity.named(quantity).order):
            share = _NOISY_MOVE if self.is_noisy else _EXACT_MOVE
            found.append(
                share * error_statistics(moved[quantity])[statistic] if quantity in moved else np.inf
            )
        return float(max(found))
