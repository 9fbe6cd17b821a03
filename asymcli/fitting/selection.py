"""Model selection: fit what each estimator proposes, and keep the fit with the least held-out error."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.errors import FitError
from asymcli.core.metrics import Choice, Option
from asymcli.fitting.estimators.base import (
    Estimator,
    Fitted,
    Task,
    is_level_with,
    on_common_labels,
)
from asymcli.fitting.estimators.catalog import ESTIMATORS
from asymcli.fitting.settings import ModelBlock, Recipe
from asymcli.models.domain import Domain
from asymcli.models.forms.blend import Blend
from asymcli.models.model import Model
from asymcli.structure import Structure

_BLENDED = 3.0  # times the best score; see `_blend`


def _proposals(task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[tuple[Estimator, Recipe, bool]]:
    """Each candidate, and whether it is of the second round."""
    estimators = [kind() for kind in ESTIMATORS]
    if named := [each for each in estimators if each.is_named(usual)]:
        yield named[0], usual, False
        return
    for estimator in estimators:
        yield from ((estimator, recipe, False) for recipe in estimator.first_round(task, usual, fits))
    for estimator in estimators:
        yield from ((estimator, recipe, True) for recipe in estimator.second_round(task, usual, fits))


def _is_clearly_better(one: Fitted, other: Fitted) -> bool:
    """By two standard errors of the difference between their mean squares."""
    own, theirs = on_common_labels([one, other])
    with np.errstate(all="ignore"):
        gaps = theirs**2 - own**2
        return not gaps.mean() <= 2.0 * gaps.std() / np.sqrt(len(gaps))


class _Tried(NamedTuple):
    estimator: Estimator
    fitted: Fitted
    score: float | None = None


def _ranked(tried: Sequence[_Tried]) -> list[_Tried]:
    """The best first, by each one's handicap times its RMSE at the labels that all of them held out."""
    if len(tried) == 1:
        return list(tried)
    with np.errstate(all="ignore"):
        sizes = map(rms, on_common_labels([each.fitted for each in tried]))
        scores = [each.fitted.handicap * size for each, size in zip(tried, sizes, strict=True)]
    order = np.argsort(scores, kind="stable")
    return [tried[at]._replace(score=scores[at] if np.isfinite(scores[at]) else None) for at in order]


def _simplest(ranked: Sequence[_Tried]) -> _Tried:
    """The earliest estimator's fit among those that noisy labels cannot tell from the best.

    On a basket of 20 stocks with one path a label, a large network led by chance with 30 times the error.
    """
    best, *others = ranked
    level = (each for each in others if is_level_with(each.fitted, best.fitted))
    ties = [each for each in level if not _is_clearly_better(best.fitted, each.fitted)]
    return min([best, *ties], key=lambda each: ESTIMATORS.index(type(each.estimator)))


def select(task: Task, usual: Recipe, checkpoint: Path | None) -> tuple[Fitted, Choice]:
    """The best fit, or a blend of the best, and the record of all.

    A candidate that fails is passed over, unless all of them do.

    Each later candidate has its own checkpoint beside the first's, until the choice is made.
    """
    fits: list[Fitted] = []
    tried: list[_Tried] = []
    passed_over: list[Option] = []
    others: list[Path] = []
    for place, (estimator, recipe, is_longer) in enumerate(_proposals(task, usual, fits)):
        if fits and usual.deadline is not None and time.monotonic() > usual.deadline:
            break
        if checkpoint and place:
            others.append(checkpoint.with_stem(f"{checkpoint.stem}-{place}"))
        try:
            fitted = estimator.fit(task, recipe, others[-1] if others else checkpoint)
        except (FitError, np.linalg.LinAlgError) as error:
            passed_over.append(Option(name=estimator.describe(recipe), score=None, note=str(error)))
        else:
            tried = _ranked([*tried, _Tried(estimator, fitted)])
            # Under heavy noise a pilot often leads by chance, though more work is all but sure to be better.
            for each in [each for each in tried if is_longer and each.estimator is estimator]:
                if each.fitted is not fitted and not _is_clearly_better(each.fitted, fitted):
                    tried = [kept for kept in tried if kept is not each]
                    name = estimator.describe(each.fitted.recipe)
                    passed_over.append(
                        Option(
                            name=name, score=each.score, note="it was not clearly better than a longer fit"
                        )
                    )
            fits[:] = [each.fitted for each in tried]
    for path in others:
        path.unlink(missing_ok=True)
    if not tried:
        raise FitError(passed_over[0]["note"])
    least = tried[0]
    if not task.is_small_file and any(each.noise.present for each in fits):
        simplest = _simplest(tried)
        tried = sorted(tried, key=lambda each: each is not simplest)
    options = [
        Option(name=each.estimator.describe(each.fitted.recipe), score=each.score, note="") for each in tried
    ]
    reason = (
        "the least RMSE at held-out labels" if tried[0].score is not None else "no other was worth trying"
    )
    reason = reason if tried[0] is least else "no larger model was clearly better at held-out labels"
    best = replace(tried[0].fitted, fold_recipe=tried[0].estimator.for_folds(tried[0].fitted))
    near = [
        each
        for each in tried
        if task.is_small_file and (each.score or np.inf) < _BLENDED * (tried[0].score or 0.0)
    ]
    near = list({each.score: each for each in near[::-1]}.values())[::-1]  # two recipes may give one fit
    if near[1:]:
        best, reason = (
            _blend(task, best, near),
            f"their RMSEs at held-out labels are within {_BLENDED:g} times",
        )
    chosen = f"a blend of the best {len(near)}" if near[1:] else options[0]["name"]
    return best, Choice(subject="estimator", chosen=chosen, reason=reason, options=options + passed_over)


def _blend(task: Task, best: Fitted, near: Sequence[_Tried]) -> Fitted:
    """Their mean, each weighed by the inverse of its score.

    A few rows cannot tell close rivals apart, and their errors differ. On 87 files of 50 to 300 rows this
    was a tenth to a fifth better than the best alone at the median, and its worst was half as bad.
    """
    weights = 1.0 / np.array([each.score for each in near])
    weights, shape = weights / weights.sum(), best.model.shape
    others = (each.fitted.model for each in near[1:])
    bare = tuple(Model("", each.shape, each.core, Structure(), Domain({}, {})) for each in others)
    shape = replace(shape, form=Blend(shape.form, bare, tuple(weights.tolist())))
    model = task.model(ModelBlock(type="blend", clip=task.asked.model.clip), shape, best.model.core)
    errors = weights @ np.array([each.fitted.errors for each in near])
    return replace(
        best,
        model=model,
        recipe=replace(task.asked, loss=best.recipe.loss),
        held_out=lambda: errors,
        rivals=(),
    )
