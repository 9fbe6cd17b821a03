"""How each round fits: by a search while labels are few, and then on from the last round's network."""

from collections.abc import Sequence
from dataclasses import replace

from asymcli.fitting.adaptive.pace import Regime
from asymcli.fitting.search.designs import settings_of
from asymcli.fitting.settings import (
    AutoOptimizer,
    Dnn,
    ImpliedVol,
    LevenbergMarquardt,
    Lineage,
    NetworkModel,
    Recipe,
    Search,
    Starts,
)
from asymcli.models.cores.network import Network
from asymcli.models.model import Model
from asymcli.structure import Structure

_QUICK_STEPS = 32
_NEAR = 1.5  # an expected shortfall at which a round may well be the last
_DEEP = 3  # layers: a network with fewer gains little from many labels


def starts_from(*models: Model) -> Starts:
    return tuple((model.shape, model.core) for model in models if isinstance(model.core, Network))


def of_round(
    asked: Recipe, settled: Recipe, structure: Structure, regime: Regime, before: Sequence[Model]
) -> Recipe:
    """`asked` has an earlier run's `starts`, and `before` are the last round's models."""
    # New labels judge the fit, so it need hold none out to stop by.
    recipe = replace(settled, tolerance=None, starts=() if before else asked.starts)
    is_open = asked.leaves_open() and isinstance(settled.model, Dnn | ImpliedVol)
    if is_open and (regime == "few" or asked.optimizer.type == "search"):
        any_form = asked.model.type == "auto" and not structure.european and settled.loss.measure != "vol"
        optimizer = asked.optimizer if asked.optimizer.type == "search" else Search(generations=1)
        return replace(recipe, optimizer=optimizer, lineage=Lineage(starts_from(*before), any_form))
    if regime == "noisy" and not asked.starts:
        return recipe  # the last fit's noise would stay in the next
    deep = [each for each in before if isinstance(each.core, Network) and len(each.core.hidden) >= _DEEP]
    if is_open and regime == "many" and deep:
        return replace(recipe, model=settings_of(deep[0], recipe.model), starts=starts_from(deep[0]))
    return replace(recipe, starts=starts_from(*before[:1]) or recipe.starts)


def hurried(recipe: Recipe, regime: Regime, expected_shortfall: float) -> Recipe:
    """A fit that the next one will go on from need not be taken to its end."""
    is_ours = isinstance(recipe.model, NetworkModel) and not recipe.model.hidden
    is_ours = is_ours and recipe.optimizer in (AutoOptimizer(), LevenbergMarquardt())
    is_quick = regime == "cheap" or (regime == "many" and expected_shortfall > _NEAR)
    return (
        replace(recipe, optimizer=LevenbergMarquardt(steps=_QUICK_STEPS)) if is_ours and is_quick else recipe
    )


def in_common(asked: Recipe, last: Recipe, types: set[str], *, is_searched: bool) -> Recipe:
    """What `auto` became in every round, so that training from it repeats them all."""
    model, optimizer = asked.model, asked.optimizer
    if len(types) == 1 and not is_searched:
        if model.type == "auto" and isinstance(last.model, Dnn | ImpliedVol):
            model = type(last.model)(**model.model_dump(exclude={"type"}))
        if optimizer.type == "auto" and isinstance(last.optimizer, LevenbergMarquardt):
            optimizer = LevenbergMarquardt()
    return replace(asked, model=model, loss=last.loss, optimizer=optimizer)
