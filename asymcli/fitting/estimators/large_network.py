"""Networks of tens of thousands of weights, for prices that a small one cannot fit.

The work is sized in updates, from a fixed estimate of their cost and never by the clock, so a fit repeats.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.fitting.checks import gated_weights
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.estimators.base import Estimator, Fitted, Task, errors_at
from asymcli.fitting.least_squares.monitor import Monitor, Stop
from asymcli.fitting.settings import NetworkModel, Recipe, Soap, Starts
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import differentiate
from asymcli.models.cores.gated import GatedEnsemble
from asymcli.models.model import Model

_HIDDEN = (64, 64, 64)  # gated blocks; `benchmarks/many_inputs.py` sets them beside a tuned wide MLP
_WORK = 50.0  # seconds of one core by `_seconds`, which a busy machine took up to twice
_OF_BUDGET = {"file": 1.0, "pricer": 0.5}  # on two cores, with time left for trials, labels and validation
_PILOT_UPDATES = 1000  # a few seconds, which show whether the whole work could win
_FINEST = 5e-4  # of the prices' spread: no large network's error was smaller there
_EPOCHS = (8, 100, 300)  # the fewest, those at which members are a better use of work, and the most


def batch_size(labels: int) -> int:
    """2 · √labels, from 256 to 2,048: below that the optimiser's own work is most of an update."""
    return min(int(np.clip(np.sqrt(labels) / 32, 4, 32)) * 64, labels)


def _seconds(labels: Dataset, hidden: Sequence[int]) -> float:
    """What one member's update took on one core of 2025. The optimiser costs as much as four rows a unit."""
    rows = batch_size(len(labels)) * (2.2 if labels.derivatives else 1.0) + 4 * hidden[0]
    return 1.1e-10 * gated_weights(len(labels.inputs), hidden) * rows


def _recipe(usual: Recipe, hidden: Sequence[int], members: int, updates: int) -> Recipe:
    changes = {"hidden": tuple(hidden), "activation": "gated", "members": members}
    return replace(usual, model=usual.model.model_copy(update=changes), optimizer=Soap(updates=updates))


def sized(task: Task, usual: Recipe, share: float = 1.0) -> Recipe:
    """The recipe that takes that share of the usual work, or of what the budget pays for.

    Two members share the work, or more once each has seen every label a hundred times: from there on what
    is left is mostly variance, which averaging lowers and further updates do not.
    """
    model = usual.model
    assert isinstance(model, NetworkModel)
    labels = task.labels
    hidden, epoch = model.hidden or _HIDDEN, len(labels) / batch_size(len(labels))
    fewest, enough, most = (epoch * each for each in _EPOCHS)
    if usual.budget:
        total = usual.budget * _OF_BUDGET["file" if task.is_file else "pricer"] / _seconds(labels, hidden)
    else:
        total = max(_WORK / _seconds(labels, hidden), 2 * fewest)
    total, most = share * total, share**0.5 * max(most, 2 * _PILOT_UPDATES)
    members = 2 * int(np.clip(round(total / (2 * enough)), 1, 4 if usual.budget else 2))
    members = model.members if model.members > 1 else members
    return _recipe(usual, hidden, members, max(int(min(total / members, most)), 100))


def _held_out_share(labels: Dataset) -> float:
    return min(0.1 if len(labels) < 5000 else 0.05, 8192 / len(labels)) if len(labels) >= 200 else 0.0


def _nearest(cold: Model, starts: Starts, labels: Dataset) -> Model:
    """The cold start, or an earlier fit of the same size if that is nearer the labels."""
    new, models, few = cold.core, [cold], sample_of(labels, 2048)
    assert isinstance(new, GatedEnsemble)
    for shape, old in starts:
        if not isinstance(old, GatedEnsemble) or shape.features.numeric != cold.shape.features.numeric:
            continue
        if (old.hidden, len(old.centre)) == (new.hidden, len(new.centre)):
            members = (*old.members, *new.members[len(old.members) :])[: len(new.members)]
            features = replace(cold.shape.features, log_shifts=shape.features.log_shifts)
            own = replace(cold.shape, features=features)
            models.append(replace(cold, shape=own, core=replace(old, members=members)))
    return min(models, key=lambda model: rms(errors_at(model, few)))


def _recalibrated(model: Model, labels: Dataset) -> GatedEnsemble:
    """The core n becomes a + b · n, by one Gauss–Newton step on the prices alone.

    Adam-like steps scale down rare large errors, so under skewed noise they settle nearer the median than
    the mean. On a tranche of 32 paths a label, that bias was nine tenths of the error.
    """
    core, labels = model.core, sample_of(labels, 65_536)
    assert isinstance(core, GatedEnsemble)
    features, terms = model.shape.prepare(labels.fixed | labels.inputs)
    n = model.core_at(ops.stack(features, labels.price))
    price, slopes = differentiate(lambda at: model.shape.form.price(terms, at["n"]), {"n": n}, ["n"])
    shift, stretch = np.linalg.lstsq((slopes["n"] * np.stack([n**0, n])).T, labels.price - price)[0]
    unit = core.unit * (1.0 + float(stretch))
    return replace(core, unit=unit, members=tuple(each.shifted(shift / unit) for each in core.members))


def _has_labels_for_it(labels: Dataset) -> bool:
    """Whether a small network may be short of weights rather than of labels.

    It has about a thousand, which suffice for very many labels of a few inputs, and for few of many inputs.
    """
    if len(labels.inputs) <= 5:
        return len(labels) > 32_768
    return len(labels) >= 256 and labels.residuals > (2000 if len(labels.inputs) <= 12 else 512)


def _leaves_error(best: Fitted, labels: Dataset) -> bool:
    """Whether the held-out error is short of the tolerance, and is neither tiny nor just the noise."""
    if best.stopped == Stop.HELD_OUT or best.rmse < _FINEST * spread(labels.price):
        return False
    # Only in a few inputs do neighbouring errors let a fit tell noise from what it has missed.
    noise = labels.noise.rmse or (best.noise.rmse if len(labels.inputs) <= 5 else None)
    squares = best.errors[~np.isnan(best.errors)] ** 2
    return not noise or abs(squares.mean() - noise**2) > 2.0 * squares.std() / np.sqrt(len(squares))


class LargeNetwork(Estimator):
    """The best where many inputs matter, or where there are very many noisy labels."""

    gain = 2.0

    def is_named(self, recipe: Recipe) -> bool:
        return isinstance(recipe.optimizer, Soap)

    def describe(self, recipe: Recipe) -> str:
        model = recipe.model
        assert isinstance(model, NetworkModel) and isinstance(recipe.optimizer, Soap)
        networks = "large network" if model.members == 1 else f"{model.members} large networks"
        size = "×".join(map(str, model.hidden or ()))
        prior = "" if model.regularisation == "auto" else f", {model.regularisation} regularisation"
        return f"{networks} {size}, {recipe.optimizer.updates} updates{prior}"

    def fit(self, task: Task, recipe: Recipe, checkpoint: Path | None) -> Fitted:
        from asymcli.fitting.least_squares import soap  # imports torch

        settings = recipe.model
        assert isinstance(settings, NetworkModel) and isinstance(recipe.optimizer, Soap)
        if updates := recipe.optimizer.updates:
            recipe = _recipe(recipe, settings.hidden or _HIDDEN, settings.members, updates)
        else:
            recipe = sized(task, recipe, 1.0 if recipe.growth is None else recipe.growth)
        settings = recipe.model
        assert isinstance(settings, NetworkModel) and settings.hidden
        shape, labels = task.prepared(recipe)
        share = _held_out_share(labels)
        train, held_out = labels.split(share, recipe.seed)
        cold = soap.cold_start(shape, train, settings.hidden, settings.members, recipe.seed)
        first = _nearest(Model("", shape, cold, task.structure, task.domain), recipe.starts, train)
        shape, start = first.shape, first.core
        assert isinstance(start, GatedEnsemble)

        def model_of(theta: np.ndarray) -> Model:
            return replace(first, core=soap.with_parameters(start, theta))

        monitor = Monitor(model_of, held_out, recipe.tolerance, checkpoint)
        stopped = soap.minimise(shape, train, monitor, start, recipe, batch_size(len(train)))
        model = task.model(settings, shape, _recalibrated(model_of(monitor.best()), train))
        return Fitted(
            model,
            recipe,
            monitor.history,
            stopped,
            labels.noise,
            lambda: task.held_out_errors(model, share, recipe.seed),
        )

    def for_folds(self, fitted: Fitted) -> Recipe:
        """One member with half the updates, whose error is larger by about a quarter."""
        recipe, core = fitted.recipe, fitted.model.core
        assert isinstance(core, GatedEnsemble) and isinstance(recipe.optimizer, Soap)
        updates = recipe.optimizer.updates or 0
        return _recipe(recipe, core.hidden, 1, max(updates // 2, min(updates, _PILOT_UPDATES)))

    def candidates(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        """Pilots of some seconds: one for each regularisation if the size of the noise is not known, and a
        wider one if the usual has fewer units than there are inputs."""
        labels = task.labels
        if not (usual.may_grow() and _has_labels_for_it(labels)) or (
            fits and not _leaves_error(fits[0], labels)
        ):
            return
        updates = max(_PILOT_UPDATES, len(labels) // batch_size(len(labels)))
        is_known = labels.noise.absent or labels.noise.rmse is not None
        for regularisation in ("auto",) if is_known else ("light", "strong"):
            model = usual.model.model_copy(update={"regularisation": regularisation})
            yield _recipe(replace(usual, model=model), _HIDDEN, 1, updates)
        pilot = next((each for each in fits if isinstance(each.model.core, GatedEnsemble)), None)
        may_win = (
            pilot
            and fits[0].stopped != Stop.HELD_OUT
            and (pilot is fits[0] or pilot.beats(fits[0], self.gain))
        )
        if pilot and may_win and len(labels.inputs) > _HIDDEN[0]:
            width = min(16 * math.ceil(len(labels.inputs) / 16), 160)
            yield _recipe(pilot.recipe, (width, width), 1, updates // 2)

    def longer(self, task: Task, usual: Recipe, pilot: Recipe) -> Iterator[Recipe]:
        """With all of the work. With a tolerance, a fifth of it is tried first."""
        for share in (0.2, 1.0) if usual.tolerance else (1.0,):
            yield sized(task, pilot, share * usual.may_grow())
