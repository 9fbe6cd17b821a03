"""What every estimator is given, and what it gives back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from asymcli import threads
from asymcli.core.accuracy import rms
from asymcli.core.box import Column
from asymcli.core.metrics import Choice
from asymcli.core.noise import Noise
from asymcli.fitting.least_squares.monitor import Progress, Stop
from asymcli.fitting.settings import Asymptotic, Dnn, ImpliedVol, ModelBlock, Recipe
from asymcli.fitting.shaping import choose_shape
from asymcli.fitting.tails import asymptotic
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.base import Core
from asymcli.models.domain import Domain
from asymcli.models.model import Model, Shape
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Structure

# Fewer held-out errors cannot rank fits, and more rows make a GP and a search slow beside one network.
_SMALL_FILE = (16, 512)


@dataclass(frozen=True)
class Task:
    """What is to be fitted. The labels have derivatives only if the loss sees them."""

    labels: Dataset
    structure: Structure
    domain: Domain
    asked: Recipe  # as the config has it, with each `auto`
    is_file: bool = False
    shapes: dict[tuple[str, str], Shape] = field(default_factory=dict)  # those found so far

    def is_small_file(self, usual: Recipe) -> bool:
        """Whether it is a few rows of prices alone, for which the config leaves the model and its fit open.

        So few rows do not show a network whether what it has yet to fit is noise or fine structure, so
        several kinds of model are cross-validated.
        """
        labels, asked, (fewest, most) = self.labels, self.asked, _SMALL_FILE
        is_open = asked.model.type == asked.optimizer.type == "auto" and asked.leaves_open("features")
        is_plain = isinstance(usual.model, Dnn | ImpliedVol) and usual.loss.measure != "vol"
        if not (self.is_file and is_open and is_plain) or labels.derivatives or len(labels) > most:
            return False
        return len(labels if labels.groups is None else np.unique(labels.groups)) >= fewest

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

    def beats(self, other: "Fitted", gain: float = 1.0, *, surely: bool = True) -> bool:
        """Whether its own error over `gain` is less than the other's, by more than noise could explain.

        Let e and f be their held-out errors, and a and b the RMSEs that they would have without the labels'
        noise. The noise cancels both in mean(e² − f²) = a² − b² and in mean((e − f)²) ≈ a² + b² (Grubbs,
        1948). So a < gain · b if mean(e² − f²) < mean((e − f)²) · (gain² − 1) / (gain² + 1). Noise gives the
        left side a variance of 4 · mean(e · f · (e − f)²) / n, so `surely` takes two standard errors.
        """
        e, f = on_common_labels([self, other])
        if not (np.isfinite(e).all() and np.isfinite(f).all()):
            return bool(np.isfinite(e).all())
        apart, is_noisy = (e - f) ** 2, self.noise.present or other.noise.present
        margin = (surely and is_noisy) * 4.0 * np.sqrt(max(np.mean(e * f * apart), 0.0) / len(e))
        return bool(np.mean(e**2 - f**2) + margin < apart.mean() * (gain**2 - 1.0) / (gain**2 + 1.0))


def on_common_labels(fits: Sequence[Fitted]) -> np.ndarray:
    """A row for each fit: its errors at the labels that all of them held out."""
    errors = np.array([each.errors for each in fits])
    return errors[:, ~np.isnan(errors).any(axis=0)]


@dataclass(frozen=True)
class Estimator:
    """One way to fit. To add one, subclass this and list it in `catalog.py`.

    To compete under `auto` it proposes `candidates`. If those are only short pilots, it also has `longer`
    fits, which are made while they might win. `usual` is the recipe with its form and loss settled.
    """

    model: str = ""  # as `catalog.py` has it
    place: int = 0  # there
    gain = 1.0  # about by how much its longer fits lower a pilot's own error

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

    def candidates(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        """`fits` are those so far, with the leader first, and are up to date at each proposal."""
        return iter(())

    def longer(self, task: Task, usual: Recipe, pilot: Recipe) -> Iterator[Recipe]:
        """Ever longer fits that go further than its best candidate."""
        return iter(())
