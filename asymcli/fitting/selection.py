"""Model selection: fit what each estimator proposes, and keep the fit with the least held-out error."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.errors import FitError
from asymcli.core.metrics import Choice, Option
from asymcli.fitting.estimators.base import Estimator, Fitted, Task, on_common_labels
from asymcli.fitting.estimators.catalog import ESTIMATORS
from asymcli.fitting.least_squares.monitor import Stop
from asymcli.fitting.settings import ModelBlock, Recipe
from asymcli.models.domain import Domain
from asymcli.models.forms.blend import Blend
from asymcli.models.model import Model
from asymcli.structure import Structure

# A blend weighs each fit by RMSE⁻⁸, and leaves out any with under a tenth of the best one's weight. On 112
# files of 50 to 400 rows, powers of 4 and 8 were level, and stacking's worst file was a quarter worse.
_POWER, _SLIGHT = 8, 0.1


def select(task: Task, usual: Recipe, checkpoint: Path | None) -> tuple[Fitted, Choice]:
    """The best fit, or on a small file a blend of the best, and the record of all."""
    estimators: list[Estimator] = [
        resolve_name(f"asymcli.fitting.estimators.{name}")(model, place)
        for place, (name, model) in enumerate(ESTIMATORS.items())
    ]
    selection = _Selection(task, usual.deadline, checkpoint)
    if named := [each for each in estimators if each.is_named(usual)]:
        selection.add(named[0], usual)
        return selection.outcome(may_blend=False)
    for estimator in estimators:
        for recipe in estimator.candidates(task, usual, selection.fits):
            selection.add(estimator, recipe)
    for estimator in estimators:
        for pilot in selection.of(estimator)[:1]:
            for recipe in estimator.longer(task, usual, pilot.fitted.recipe):
                if selection.might_win(estimator):
                    selection.add(estimator, recipe, is_longer=True)
    return selection.outcome(may_blend=task.is_small_file(usual))


class _Tried(NamedTuple):
    estimator: Estimator
    fitted: Fitted
    score: float = np.inf  # its RMSE at the labels that all fits held out, once it has a rival

    @property
    def place(self) -> int:
        return self.estimator.place

    def option(self, note: str = "") -> Option:
        score = self.score if np.isfinite(self.score) else None
        return Option(name=self.estimator.describe(self.fitted.recipe), score=score, note=note)


@dataclass
class _Selection:
    """The fits so far, with the leader first and the rest in the order of their scores."""

    task: Task
    deadline: float | None
    checkpoint: Path | None  # the first candidate's; each later one has its own beside it
    tried: list[_Tried] = field(default_factory=list)
    fits: list[Fitted] = field(default_factory=list)  # those of `tried`, for the estimators to see
    passed_over: list[Option] = field(default_factory=list)

    def of(self, estimator: Estimator) -> list[_Tried]:
        return [each for each in self.tried if each.estimator is estimator]

    def might_win(self, estimator: Estimator) -> bool:
        """Whether the tolerance is yet to be met, and it would lead if its error fell by its `gain`."""
        own, leader = self.of(estimator)[0], self.tried[0]
        if leader.fitted.stopped == Stop.HELD_OUT:
            return False
        if own.place > leader.place:
            return own.fitted.beats(leader.fitted, estimator.gain)
        # A later estimator leads only if it is surely better, so by how much is taken at face value.
        return own is leader or not leader.fitted.beats(own.fitted, 1.0 / estimator.gain, surely=False)

    def add(self, estimator: Estimator, recipe: Recipe, *, is_longer: bool = False) -> None:
        """Fit a candidate, unless the time is up. One that fails is passed over."""
        if self.tried and self.deadline is not None and time.monotonic() > self.deadline:
            return
        try:
            fitted = estimator.fit(
                self.task, recipe, self._checkpoint(len(self.tried) + len(self.passed_over))
            )
        except (FitError, np.linalg.LinAlgError) as error:
            self.passed_over.append(Option(name=estimator.describe(recipe), score=None, note=str(error)))
            return
        # Under heavy noise a pilot often leads by chance, though more work is all but sure to be better.
        pilots = [each for each in self.of(estimator) if is_longer and not each.fitted.beats(fitted)]
        self.passed_over += [each.option("it was not clearly better than a longer fit") for each in pilots]
        kept = [each for each in self.tried if not any(each is pilot for pilot in pilots)]
        self.tried = _ranked([*kept, _Tried(estimator, fitted)])
        self.fits[:] = [each.fitted for each in self.tried]

    def outcome(self, *, may_blend: bool) -> tuple[Fitted, Choice]:
        for number in range(1, len(self.tried) + len(self.passed_over)):
            if path := self._checkpoint(number):
                path.unlink(missing_ok=True)
        if not self.tried:
            raise FitError(self.passed_over[0]["note"])
        tried = sorted(self.tried, key=lambda each: each.score) if may_blend else self.tried
        best, options = tried[0], [each.option() for each in tried]
        fitted, chosen = (
            replace(best.fitted, fold_recipe=best.estimator.for_folds(best.fitted)),
            options[0]["name"],
        )
        reason = "the least RMSE at held-out labels" if tried[1:] else "no other was worth trying"
        if any(each.score < best.score for each in tried):
            reason = "no larger model was clearly better at held-out labels"
        # Two recipes may give one fit, which counts once.
        near = {each.score: each for each in tried if each.score < best.score * _SLIGHT ** (-1 / _POWER)}
        if may_blend and len(near) > 1:
            fitted, chosen = (
                _blend(self.task, fitted, list(near.values())),
                f"a blend of the best {len(near)}",
            )
            reason = "their RMSEs at held-out labels are close"
        return fitted, Choice(
            subject="estimator", chosen=chosen, reason=reason, options=options + self.passed_over
        )

    def _checkpoint(self, number: int) -> Path | None:
        first = self.checkpoint
        return first.with_stem(f"{first.stem}-{number}") if first and number else first


def _ranked(tried: Sequence[_Tried]) -> list[_Tried]:
    """By their scores, but for the leader: the earliest estimator's fit that the best does not clearly beat.

    On a basket of 20 stocks with one path a label, a large network led by chance with 30 times the error.
    """
    if len(tried) == 1:
        return list(tried)
    with np.errstate(all="ignore"):
        scores = np.nan_to_num(
            list(map(rms, on_common_labels([each.fitted for each in tried]))), nan=np.inf, posinf=np.inf
        )
        best, *others = (
            tried[at]._replace(score=float(scores[at])) for at in np.argsort(scores, kind="stable")
        )
        level = (each for each in others if each.place < best.place and not best.fitted.beats(each.fitted))
        leader = min([best, *level], key=lambda each: each.place)
    return sorted([best, *others], key=lambda each: each is not leader)


def _blend(task: Task, best: Fitted, near: Sequence[_Tried]) -> Fitted:
    """Their weighted mean. A few rows cannot tell close rivals apart, and their errors differ."""
    weights = (near[0].score / np.array([each.score for each in near])) ** _POWER
    weights, shape = weights / weights.sum(), best.model.shape
    others = (each.fitted.model for each in near[1:])
    bare = tuple(Model("", each.shape, each.core, Structure(), Domain({}, {})) for each in others)
    shape = replace(shape, form=Blend(shape.form, bare, tuple(weights.tolist())))
    model = task.model(ModelBlock(type="blend", clip=task.asked.model.clip), shape, best.model.core)
    errors = weights @ np.array([each.fitted.errors for each in near])
    recipe = replace(task.asked, loss=best.recipe.loss)
    return replace(best, model=model, recipe=recipe, held_out=lambda: errors, rivals=())
