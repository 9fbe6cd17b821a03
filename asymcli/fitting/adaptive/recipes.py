"""How each round fits: a search while labels are few, then an ensemble, and at last a large network."""

from collections.abc import Sequence
from dataclasses import replace

from asymcli.fitting.adaptive.pace import Regime
from asymcli.fitting.estimators.small_network import layers_of
from asymcli.fitting.settings import (
    AutoOptimizer,
    Dnn,
    ImpliedVol,
    LevenbergMarquardt,
    Lineage,
    ModelBlock,
    NetworkModel,
    Recipe,
    Search,
    Soap,
    Starts,
)
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.gated import GatedEnsemble
from asymcli.models.cores.network import Network
from asymcli.models.model import Model

_QUICK_STEPS, _LAST_STEPS = 32, 96  # a round that the next goes on from gained nothing from more than 32
_ROUND_GROWTH = 0.15  # of a large network's work: each round goes on from the last
# On an American put with dividends and a Bermudan swaption, both on grids, this ensemble took half the labels
# of one network of four layers. The put needed the depth and the weights, and the swaption the members.
_MEMBERS, _DEPTH = 4, 5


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
) -> Recipe:
    """`asked` has an earlier run's `starts`, and `before` are the last round's models."""
    # New labels judge the fit, so it need hold none out to stop by.
    growth = settled.may_grow()  # which the choices below would otherwise rule out
    recipe = replace(settled, tolerance=None, starts=() if before else asked.starts, growth=growth)
    if before and isinstance(before[0].core, GatedEnsemble) and settled.may_grow():
        model = recipe.model.model_copy(update={"hidden": before[0].core.hidden})
        recipe = replace(recipe, model=model, optimizer=Soap())
    if recipe.optimizer.type == "soap":
        return replace(recipe, starts=starts_from(*before[:1]) or recipe.starts, growth=1.0)
    is_open = asked.leaves_open() and isinstance(settled.model, Dnn | ImpliedVol)
    if is_open and (regime == "few" or asked.optimizer.type == "search"):
        any_form = any_form and asked.model.type == "auto" and settled.loss.measure != "vol"
        optimizer = asked.optimizer if asked.optimizer.type == "search" else Search(generations=1)
        return replace(recipe, optimizer=optimizer, lineage=Lineage(starts_from(*before), any_form))
    if regime == "noisy" and not asked.starts:
        return recipe  # the last fit's noise would stay in the next
    if is_open and regime == "many" and before:
        model = _ensemble(recipe.model, before[0].members[0], labels)
        recipe = replace(recipe, model=model, optimizer=LevenbergMarquardt(steps=_LAST_STEPS))
    return replace(recipe, starts=starts_from(*before[:1]) or recipe.starts)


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


def hurried(recipe: Recipe, asked: Recipe, regime: Regime, expected_ratio: float) -> Recipe:
    """A fit that the next one will go on from need not be taken to its end."""
    if recipe.growth:
        is_needed = expected_ratio > 1.0 or recipe.optimizer.type == "soap"
        recipe = replace(recipe, growth=_ROUND_GROWTH * is_needed)
    is_ours = isinstance(asked.model, NetworkModel) and not asked.model.hidden
    is_ours = is_ours and asked.optimizer in (AutoOptimizer(), LevenbergMarquardt())
    if is_ours and regime in ("cheap", "many") and recipe.optimizer.type not in ("soap", "search"):
        return replace(recipe, optimizer=LevenbergMarquardt(steps=_QUICK_STEPS))
    return recipe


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
