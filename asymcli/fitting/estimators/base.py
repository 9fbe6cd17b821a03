"""What every estimator is given, and what it gives back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from asymcli import threads
from asymcli.core.accuracy import rms
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.core.metrics import Choice
from asymcli.core.noise import Noise
from asymcli.core.streams import Stream, generator
from asymcli.fitting.least_squares.monitor import Progress, Stop
from asymcli.fitting.settings import Asymptotic, ModelBlock, Recipe
from asymcli.fitting.shaping import choose_shape
from asymcli.fitting.tails import asymptotic
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.base import Core
from asymcli.models.domain import Domain
from asymcli.models.model import Model, Shape
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Structure

FOLDS = 8  # five to ten is usual: fewer leave out too much, and more only cost fits
_SMALL_FILE = 512  # rows: up to here, a fit for each fold costs no more than one fit of a large file


@dataclass(frozen=True)
class Task:
    """What is to be fitted. The labels have derivatives only if the loss sees them."""

    labels: Dataset
    structure: Structure
    domain: Domain
    asked: Recipe  # as the config has it, with each `auto`
    is_file: bool = False
    shapes: dict[tuple[str, str], Shape] = field(default_factory=dict)  # those found so far

    @cached_property
    def is_small_file(self) -> bool:
        """Whether it is a few rows of prices alone, for which the config leaves the model and its fit open.

        So few rows do not show a network whether what it has yet to fit is noise or fine structure, so
        several kinds of model are cross-validated.
        """
        labels, asked = self.labels, self.asked
        is_open = asked.model.type == asked.optimizer.type == "auto" and asked.leaves_open("features")
        groups = len(labels) if labels.groups is None else len(np.unique(labels.groups))
        is_small = groups >= 2 * FOLDS and len(labels) <= _SMALL_FILE and not labels.derivatives
        return self.is_file and is_open and is_small

    def shape(self, model: str, features: str) -> Shape:
        if (model, features) not in self.shapes:
            self.shapes[model, features] = choose_shape(model, self.labels, self.structure, features)
        return self.shapes[model, features]

    def prepared(self, recipe: Recipe) -> tuple[Shape, Dataset]:
        """The shape of the recipe's model, and the labels that its core can move."""
        if isinstance(settings := recipe.model, Asymptotic):
            keep_all = recipe.optimizer.type == "adam"  # the paper's loss averages over the tails too
            return asymptotic.prepared(self.labels, self.structure, self.domain, settings, keep_all=keep_all)
        return self.shape(settings.type, settings.features), self.labels

    def model(self, settings: ModelBlock, shape: Shape, core: Core) -> Model:
        """A fitted core with its tails and the bounds that its form does not keep by itself."""
        model = Model(settings.type, shape, core, self.structure, self.domain)
        if isinstance(settings, Asymptotic):
            model = asymptotic.with_tails(model, self.labels, settings)
        if not settings.clip:
            return model
        floors, caps = (
            tuple(bound for bound in bounds if bound not in shape.form.guarantees())
            for bounds in (self.structure.lower, self.structure.upper)
        )
        return replace(model, floors=floors, caps=caps)

    def held_out_errors(self, model: Model, share: float, seed: int) -> Column:
        """The model's error at each label that `Dataset.split` holds out, and NaN at the others."""
        errors = np.full(len(self.labels), np.nan)
        held = replace(self.labels, rows=np.arange(len(errors))).split(share, seed)[1]
        errors[held.rows] = errors_at(model, held)
        return errors


def folds(labels: Dataset, count: int) -> np.ndarray:
    """For each label, which of `count` parts it is in. A group stays whole."""
    groups = np.arange(len(labels)) if labels.groups is None else labels.groups
    known, places = np.unique(groups, return_inverse=True)
    if len(known) < count:
        raise InputError(f"model.members: {count} networks need as many labels, and there are {len(known)}")
    return generator(Stream.FOLDS, 0, 1).permutation(len(known))[places] % count


def errors_at(model: Model, labels: Dataset) -> Column:
    """Its price less each label's, and infinite where it has none."""
    parts = (labels.take(block) for block in threads.blocks(len(labels), 16384))
    with np.errstate(all="ignore"):
        errors = np.concatenate([[], *(model.price(part.fixed | part.inputs) - part.price for part in parts)])
    return np.where(np.isnan(errors), np.inf, errors)


@dataclass(frozen=True)
class Fitted:
    """A model, and how it came about."""

    model: Model
    recipe: Recipe  # with no `auto` left; fitting from it gives the same model
    history: list[Progress]
    stopped: Stop
    noise: Noise
    # Gives each label's error as if the fit had not seen it, or NaN where that is not known.
    held_out: Callable[[], Column] = lambda: np.empty(0)
    rivals: tuple[Model, ...] = ()  # other fits that are nearly as good, and err differently
    handicap: float = 1.0  # multiplies its errors in a comparison, if they are biased low
    choices: tuple[Choice, ...] = ()
    fold_recipe: Recipe | None = None  # a cheaper one that is nearly as good, for cross-validation

    @cached_property
    def surrogate(self) -> Surrogate:
        return Surrogate(self.model)

    @cached_property
    def errors(self) -> Column:
        """Those of `held_out`, found once."""
        return self.held_out()

    @property
    def rmse(self) -> float:
        """At held-out labels, with their noise."""
        known = self.errors[~np.isnan(self.errors)]
        return rms(known) if len(known) else np.inf

    def is_within(self, factor: float, best: "Fitted") -> bool:
        """Whether its own error, beneath the labels' noise, is at most `factor` times the best fit's.

        The noise cancels both in the gap between their mean squares, which is a² − b² for own errors a and b,
        and in the mean square of their difference, which is about a² + b².
        """
        own, other = on_common_labels([self, best])
        with np.errstate(all="ignore"):
            gap, apart = np.mean(own**2 - other**2), np.mean((own - other) ** 2)
        return bool(gap <= apart * (factor**2 - 1.0) / (factor**2 + 1.0) < np.inf)


def is_level_with(one: Fitted, best: Fitted) -> bool:
    """Whether their held-out RMSEs are within 5%, as those of any two fair fits are under heavy noise."""
    with np.errstate(all="ignore"):
        own, other = map(rms, on_common_labels([one, best]))
    return own < 1.05 * other


def on_common_labels(fits: Sequence[Fitted]) -> np.ndarray:
    """A row for each fit: its errors at the labels that all of them held out."""
    errors = np.array([each.errors for each in fits])
    return errors[:, ~np.isnan(errors).any(axis=0)]


class Estimator:
    """One way to fit. To add one, subclass this and list it in `catalog.py`.

    To compete under `auto` it proposes recipes: in the first round those that are cheap, and in the second,
    dearer ones that the first has shown to be promising. Both are given `usual`, the recipe with its form and
    loss settled, and `fits`, those so far with the best first, which is up to date at each proposal.
    """

    model = ""  # the `model` by which a config asks for it, if it has one of its own

    def is_named(self, recipe: Recipe) -> bool:
        """Whether the recipe asks for this estimator, which then has no rival."""
        return recipe.model.type == self.model

    def fit(self, task: Task, recipe: Recipe, checkpoint: Path | None) -> Fitted:
        """It goes on from `checkpoint` if that file exists, and may raise a `FitError`."""
        raise NotImplementedError

    def describe(self, recipe: Recipe) -> str:
        """A few words for a candidate, in the record of choices."""
        return recipe.model.type

    def for_folds(self, fitted: Fitted) -> Recipe:
        """A recipe that gives nearly as good a model from most of the same labels, as cheaply as it can."""
        return fitted.recipe

    def first_round(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        return iter(())

    def second_round(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        return iter(())
