"""How many labels each round takes, and how it fits them. None of it follows the clock.

A round searches among small networks while labels are few and dear, then fits an ensemble of deep ones, and
turns to a large network once that wins. Cheap or noisy labels get one small network.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.fitting.estimators.small_network import layers_of
from asymcli.fitting.settings import (
    AutoOptimizer,
    Dnn,
    ImpliedVol,
    LevenbergMarquardt,
    ModelBlock,
    NetworkModel,
    Recipe,
    Search,
    Soap,
    Starts,
    WarmStart,
)
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.cores.gated import GatedEnsemble
from asymcli.models.cores.network import Network
from asymcli.models.model import Model

Regime = Literal["few", "many", "cheap", "noisy"]

_FIRST_PER_INPUT = 8  # calls
FEWEST_NOISY = 256  # two fits to fewer noisy labels may agree only because both are flat
_TELLING, _MANY = 250, 1500  # residuals: enough to tell how many a run needs, and too many for a search
_FEWEST_CHECKS = 16  # new labels, where the model is least sure, whose largest error forecasts the max
CHEAP_SECONDS = 5e-4  # for a call: ten thousand then take less time than a search among networks
_REMNANT = 0.15  # of the labels: fewer than that are not left for a round of their own
# The labels grow by ratio^(1 / root), between two bounds: in small steps while each call counts.
_GROWTH = {
    "few": (8.0, 1.06, 1.4),
    "many": (6.0, 1.08, 1.3),
    "cheap": (2.5, 1.6, 3.0),
    "noisy": (1.0, 2.0, 4.0),
}
# A run has stalled if, from 600 labels on, five times as many gain under 1.3 and leave it five times over.
_STALL_LABELS, _STALL_GROWTH, _STALL_GAIN, _STALL_RATIO = 600, 5.0, 1.3, 5.0

_QUICK_STEPS, _LAST_STEPS = 32, 96  # a round that the next goes on from gained nothing from more than 32
_ROUND_GROWTH = 0.15  # of a large network's work: each round goes on from the last
# On an American put with dividends and a Bermudan swaption, both on grids, this ensemble took half the labels
# of one network of four layers. The put needed the depth and the weights, and the swaption the members.
_MEMBERS, _DEPTH = 4, 5


def first_labels(labeller: Labeller) -> int:
    """Eight calls for each input, or as many as cost no more than a small fit: a round on fewer is wasted."""
    shared = labeller.pricer.labels_per_call()
    seconds, most = (2.0, 16_384) if labeller.pricer.noise_dimensions() else (0.1, 256)
    affordable = int(min(seconds / labeller.seconds_per_call(), most / shared))
    return shared * max(_FIRST_PER_INPUT * (len(labeller.box.sampled) + 1), affordable)


def regime_of(labels: Dataset, seconds_per_label: float, expected_ratio: float, *, has_left: bool) -> Regime:
    """What there is to save: calls while labels are few, and our own time if they are many or cheap.

    A run that `has_left` its search among small networks does not take it up again.
    """
    if labels.noise.present:
        return "noisy"
    if seconds_per_label < CHEAP_SECONDS:
        return "cheap"
    # Errors fall with a little more than the square of the labels, once there are enough to tell.
    needed = labels.residuals * (max(expected_ratio, 1.0) ** 0.42 if expected_ratio < np.inf else 1.0)
    return "many" if labels.residuals > _TELLING and (has_left or needed > _MANY) else "few"


def checks(labels: Dataset, tolerance: Tolerance, labels_per_call: int) -> tuple[int, int]:
    """How many calls check a model where it is least sure, and how many evenly. Noisy ones show nothing."""
    limits = {name for each in tolerance.by_quantity().values() for name in each}
    if labels.noise.present:
        return 0, 0
    calls = len(labels) // labels_per_call
    hardest, typical = int(np.clip(calls // 16, _FEWEST_CHECKS, 128)), int(np.clip(calls // 10, 24, 1000))
    return hardest * ("max" in limits), typical * bool(limits - {"max"})


def even_share(labels: Dataset, tolerance: Tolerance) -> float:
    """Of a round's labels. The least sure points are mostly on faces, which an average hardly sees."""
    return 0.0 if tolerance.limits_max() and not labels.noise.present else 0.5


def next_size(labels: Dataset, regime: Regime, ratio: float, most: int, reused: int = 0) -> int:
    """How many labels the next fit should have.

    After an earlier run the error may be large in only a small new part, so the new labels at most double.
    """
    root, least, greatest = _GROWTH[regime]
    size = int(np.ceil(len(labels) * np.clip(ratio ** (1.0 / root), least, greatest)))
    if reused and regime != "noisy":
        size = min(size, 2 * len(labels) - reused + _FEWEST_CHECKS)
    return most if size * (1.0 + _REMNANT) > most else size


def is_stalled(sizes: Sequence[int], ratios: Sequence[float]) -> bool:
    """Whether many times the labels have left the error where it was, and far from its limit."""
    earlier = [each for size, each in zip(sizes, ratios, strict=True) if _STALL_GROWTH * size <= sizes[-1]]
    if sizes[-1] < _STALL_LABELS or not earlier or not np.isfinite(earlier[-1]):
        return False
    recent = min(ratios[-2:])
    return recent > _STALL_RATIO and _STALL_GAIN * recent > max(earlier[-2:])


def starts_from(*models: Model) -> Starts:
    """Those of the models that a fit can go on from."""
    members = (member for model in models for member in model.members)
    return tuple(
        (each.shape, each.core) for each in members if isinstance(each.core, Network | GatedEnsemble)
    )


def of_round(
    asked: Recipe,
    settled: Recipe,
    labels: Dataset,
    regime: Regime,
    before: Sequence[Model],
    *,
    any_form: bool,
    expected_ratio: float | None = None,
) -> Recipe:
    """`asked` has an earlier run's `starts`, and `before` are the last round's models.

    A round that may have a successor is given the `expected_ratio` of its error to its limit. Its fit is
    short, as the next goes on from it. New labels judge each fit, so none holds labels out to stop by.
    """
    is_short, may_grow = expected_ratio is not None, settled.may_grow()
    model, optimizer = settled.model, settled.optimizer
    recipe = replace(settled, tolerance=None, starts=starts_from(before[0]) if before else asked.starts)
    if before and isinstance(before[0].core, GatedEnsemble) and may_grow:
        model, optimizer = model.model_copy(update={"hidden": before[0].core.hidden}), Soap()
    if optimizer.type == "soap":
        return replace(recipe, model=model, optimizer=optimizer, growth=_ROUND_GROWTH if is_short else 1.0)

    is_open = asked.leaves_open() and isinstance(model, Dnn | ImpliedVol)
    if is_open and (regime == "few" or asked.optimizer.type == "search"):
        any_form = any_form and asked.model.type == "auto" and settled.loss.measure != "vol"
        optimizer = asked.optimizer if asked.optimizer.type == "search" else Search(generations=1)
        return replace(recipe, optimizer=optimizer, warm_start=WarmStart(starts_from(*before), any_form))

    if regime == "noisy" and not asked.starts:
        recipe = replace(recipe, starts=())  # the last fit's noise would stay in the next
    if is_open and regime == "many" and before:
        model = _ensemble(model, before[0].members[0], labels)
        optimizer = LevenbergMarquardt(steps=_LAST_STEPS)
    is_ours = isinstance(asked.model, NetworkModel) and not asked.model.hidden
    is_ours = is_ours and asked.optimizer in (AutoOptimizer(), LevenbergMarquardt())
    if is_short and is_ours and regime in ("cheap", "many"):
        optimizer = LevenbergMarquardt(steps=_QUICK_STEPS)
    share = 1.0 if expected_ratio is None else _ROUND_GROWTH * (expected_ratio > 1.0)
    return replace(recipe, model=model, optimizer=optimizer, growth=share * may_grow)


def _ensemble(usual: ModelBlock, last: Model, labels: Dataset) -> ModelBlock:
    """Deep networks on the features that won the search, whose small ones gain little from many labels.

    For n residuals each has min(n / 2, 1000 · (n / 3000)^0.4, 1600) weights.
    """
    assert isinstance(last.core, Network)
    shifts, residuals = last.shape.features.log_shifts, labels.residuals
    weights = min(residuals / 2, 1000 * (residuals / 3000) ** 0.4, 1600)
    hidden = layers_of("tanh", _DEPTH, last.core.weights[0].shape[1], weights, options=0)
    features = "log" if shifts and not any(shifts.values()) else usual.features
    kind = usual if last.type == "implied-vol" else Dnn(clip=usual.clip)
    return kind.model_copy(update={"features": features, "hidden": hidden, "members": _MEMBERS})


def continued(asked: Recipe, last: Recipe, model: Model) -> Recipe:
    """A fit that stopped at its tolerance too soon goes on to its end, and may still grow."""
    recipe = replace(last, tolerance=None, starts=starts_from(model), growth=asked.may_grow() or None)
    if asked.may_grow() and last.optimizer.type == "soap":
        return replace(recipe, model=last.model.model_copy(update={"members": 1}), optimizer=Soap())
    return recipe


def in_common(asked: Recipe, last: Recipe, types: set[str], *, is_searched: bool) -> Recipe:
    """What `auto` became in every round, so that training from it repeats them all."""
    model, optimizer = asked.model, asked.optimizer
    if len(types) == 1 and not is_searched:
        if model.type == "auto" and isinstance(last.model, Dnn | ImpliedVol):
            model = type(last.model)(**model.model_dump(exclude={"type"}))
        if optimizer.type == "auto" and isinstance(last.optimizer, LevenbergMarquardt):
            optimizer = LevenbergMarquardt()
    return replace(asked, model=model, loss=last.loss, optimizer=optimizer)
