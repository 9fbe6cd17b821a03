"""The features and the form that suit a problem, from its declared structure and its labels."""

from dataclasses import replace

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.errors import InputError
from asymcli.core.names import Roles
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.pieces.discovery import blurred_extreme
from asymcli.fitting.pieces.payoff import find_payoff, is_worth_holding
from asymcli.fitting.resting import find_supports
from asymcli.labels.dataset import Dataset
from asymcli.maths.black import black
from asymcli.models.features import Features
from asymcli.models.forms.above_floor import AboveFloor
from asymcli.models.forms.base import Form
from asymcli.models.forms.catalog import FORMS
from asymcli.models.forms.exercise_premium import ExercisePremium
from asymcli.models.forms.implied_volatility import ImpliedVolatility
from asymcli.models.forms.plain import Plain
from asymcli.models.market import GROUPS, Market
from asymcli.models.model import Shape
from asymcli.structure import SIGN, Option, Schedule, Structure, intrinsic

# An input enters by its logarithm if the ratio of its range's ends is between these. One that starts at
# about zero is most often a rate or a weight, with nothing special there, unless it is a time to expiry.
_WIDE = (4.0, 400.0)
_WIDE_DEVIATIONS = 16.0  # the largest deviation of the log spot over the smallest, for groups to be worth it


def _ends(labels: Dataset, name: str) -> tuple[float, float]:
    values = labels.inputs.get(name, labels.fixed.get(name, np.nan))
    return float(np.min(values)), float(np.max(values))


def find_market(labels: Dataset, structure: Structure) -> Market | None:
    """A market, if the inputs are named as an option's and are of sizes that such names suggest."""
    point, roles = labels.fixed | labels.inputs, labels.roles
    if not roles.option or any(_ends(labels, name)[0] < 0 for name in roles.option):
        return None
    if any(np.abs(point[name] * point[roles.option[2]]).max() > 5.0 for name in roles.discounts):
        return None  # per cent, or days
    if structure.dynamics:
        return Market(structure.dynamics)
    has_vol = roles.vol and 0 < _ends(labels, roles.vol)[0] <= _ends(labels, roles.vol)[1] < 3
    return Market("black-scholes") if has_vol and not labels.noise.present else Market(None, 0.25)


def _groups(labels: Dataset, structure: Structure) -> str | None:
    """The key of the dimensionless `GROUPS` that suit an option's exact labels, if its box is wide."""
    is_american = structure.american and labels.roles.vol
    kind = f"american-{structure.american}" if is_american else str(structure.dynamics)
    if kind not in GROUPS or labels.noise.present:
        return None
    few = sample_of(labels)
    guide = Market("black-scholes" if is_american else kind).guide(point := few.fixed | few.inputs)
    with np.errstate(all="ignore"):  # a correlation in per cent, say, has none
        is_valid = all(np.isfinite(each).all() for each in GROUPS[kind](point, guide))
    return (
        kind
        if is_valid and np.max(guide["deviation"]) > _WIDE_DEVIATIONS * np.min(guide["deviation"])
        else None
    )


def _features(labels: Dataset, structure: Structure, market: Market | None, kind: str) -> Features:
    numeric = tuple(name for name in labels.inputs if name not in labels.categories)
    categories = {name: len(levels) for name, levels in labels.categories.items()}
    if kind == "log":
        positive = (name for name in numeric if name in labels.positive - labels.tied)
        return Features(numeric, dict.fromkeys(positive, 0.0), categories)
    if kind == "raw" or len(numeric) < 2:
        return Features(numeric, {}, categories)
    schedule = structure.schedule
    spans = [schedule.input] if schedule and not schedule.expiry else []
    shifts = {}
    for name in numeric:
        low, high = _ends(labels, name)
        is_span = name in spans and 0 <= _WIDE[0] * low < high
        # Inputs that move together do so along lines, which logarithms would bend.
        if is_span or (name not in labels.tied and low > 0 and _WIDE[0] < high / low < _WIDE[1]):
            shifts[name] = 0.02 * high  # so that a few rows near zero do not take half of the feature's range
    moneyness = market is not None and all(
        _ends(labels, n)[1] < 100 * _ends(labels, n)[0] for n in labels.roles.option[:2]
    )
    barrier = Roles.of(structure.scales_with).barrier
    has_barrier = moneyness and barrier is not None and _ends(labels, barrier)[0] > 0
    groups = _groups(labels, structure) if moneyness else None
    return Features(numeric, shifts, categories, moneyness, has_barrier, groups=groups)


def _with_symmetry(features: Features, labels: Dataset, structure: Structure) -> Features:
    """Inputs that may be swapped enter alike: all by the same logarithm, or none."""
    shifts, moments = dict(features.log_shifts), []
    for names in zip(*structure.exchangeable, strict=True):
        own = [shifts.pop(name) for name in names if name in shifts]
        shifts |= dict.fromkeys(names, max(own)) if len(own) == len(names) else {}
        features = replace(features, log_shifts=shifts)
        pooled = np.concatenate([features.entering(name, labels.inputs) for name in names])
        moments.append((float(pooled.mean()), spread(pooled)))
    return replace(features, exchangeable=structure.exchangeable, moments=tuple(moments))


def european_option(labels: Dataset, market: Market) -> Option | None:
    """The kind of option whose no-arbitrage bounds hold for every label, if there is just one."""
    guide = market.guide(labels.fixed | labels.inputs)
    asset, cash = guide["asset"], guide["cash"]
    slack = 1e-7 * np.max(asset) + (0.0 if labels.std is None else 5.0 * labels.std)
    found = [
        option
        for option, gain, cap in (("call", asset - cash, asset), ("put", cash - asset, cash))
        if np.all((labels.price >= np.maximum(gain, 0.0) - slack) & (labels.price <= cap + slack))
    ]
    return found[0] if len(found) == 1 else None  # type: ignore[return-value]


def _calibrated(market: Market, labels: Dataset, sign: float) -> Market:
    """The guide volatility at the level that best fits the labels, so that the network starts near zero."""
    labels = sample_of(labels, 512)
    guide = market.guide(labels.fixed | labels.inputs)
    levels = 2.0 ** np.linspace(-8, 4, 97)
    errors = [
        np.abs(
            black(guide["asset"], guide["cash"], guide["deviation"] * float(level), sign) - labels.price
        ).sum()
        for level in levels
    ]
    return Market(market.dynamics, market.level * float(levels[np.argmin(errors)]))


def choose_shape(model: str, labels: Dataset, structure: Structure, kind: str) -> Shape:
    """The shape of any model but the straight-tailed one, with that `kind` of features."""
    market, guided = find_market(labels, structure), kind != "raw"
    unused = {name: float(labels.inputs[name].mean()) for name in structure.unused if name in labels.inputs}
    used = {name: column for name, column in labels.inputs.items() if name not in unused}
    labels = replace(labels, inputs=used, fixed=labels.fixed | unused, derivatives={})
    features = _with_symmetry(_features(labels, structure, market, kind), labels, structure)
    features = replace(features, rounding=structure.rounding, unused=unused)
    point = features.canonical(labels.fixed | labels.inputs)
    labels = replace(labels, inputs={name: point[name] for name in used})
    supports = find_supports(labels) if model == "dnn" and guided else (None, None)
    form: Form = Plain(float(labels.price.mean()), spread(labels.price), supports)
    if model == "implied-vol":
        bounded = (option for option in SIGN if intrinsic(option, discounted=True) in structure.lower)
        option = market and (structure.european or next(bounded, None) or european_option(labels, market))
        if not market or not option:
            raise InputError(
                "model: implied-vol needs the price of a European call or put, with maturity in years and"
                " rates as decimals, and these labels do not keep to the bounds of just one of them;"
                " declare `structure: {european: call}` or `put`, or use another model"
            )
        form, market = ImpliedVolatility(SIGN[option]), _calibrated(market, labels, SIGN[option])
    elif model == "dnn" and structure.american and features.groups and structure.dynamics == "black-scholes":
        form = ExercisePremium(SIGN[structure.american])
    elif model == "dnn" and guided:
        offered = (kind.suited(structure, market, spread(labels.price)) for kind in FORMS.values())
        form = next(filter(None, offered), form)
    market = market if features.moneyness or not isinstance(form, Plain) else None
    is_open = model == "dnn" and guided and isinstance(form, Plain)
    if is_open and not structure.levels and (floor := supports[0]) and floor[1:] and not supports[1]:
        form, is_open = AboveFloor(floor, 0.5 * spread(labels.price)), False
    if guided and structure.has_pieces:
        payoffs = [find_payoff(labels, structure, each) for each in dict.fromkeys([(None, None), supports])]
        payoff = min(payoffs, key=lambda each: rms(each.price(each.terms(point, {}), 0.0) - labels.price))
        features = replace(features, pieces=payoff.pieces)
        form = payoff if is_open and is_worth_holding(payoff, labels) else form
    elif kind == "auto":
        maturity = labels.roles.maturity
        features = replace(features, pieces=blurred_extreme(labels, Schedule(maturity) if maturity else None))
    return Shape(features, form, market)
