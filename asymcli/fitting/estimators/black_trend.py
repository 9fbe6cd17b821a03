"""A Gaussian process around a fitted option, for small files.

Many prices are near one Black option whose log forward, log strike and log vol are linear in the logarithms
of the inputs. That takes a dozen weights, which a few noisy rows can determine, and it leaves a process only
what is not like an option, such as a ripple.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asymcli import threads
from asymcli.core.errors import FitError, InputError
from asymcli.fitting.coordinates import Coordinates, spread
from asymcli.fitting.estimators.base import Estimator, Fitted, Task, errors_at
from asymcli.fitting.estimators.gaussian_process import Kriging
from asymcli.fitting.estimators.search import Candidate, Schedule
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.settings import Gpr, ModelBlock, Recipe
from asymcli.models.cores.activations import BLACK
from asymcli.models.cores.corrected import Corrected
from asymcli.models.cores.gaussian_process import GaussianProcess
from asymcli.models.forms.plain import Plain
from asymcli.structure import Structure

_STARTS, _STEPS = 6, 32  # so small a network has local minima, and a fit takes milliseconds
_PRIOR = 0.3  # the precision of each weight


def _is_suited(task: Task) -> bool:
    return not (task.structure.has_pieces or task.structure.exchangeable or task.labels.derivatives)


def _process(task: Task, prices: np.ndarray, seed: int) -> Fitted:
    """The likeliest GP of those prices, with no bounds."""
    settings = Gpr(clip=False, features="raw", kernel="auto", mean="constant")
    own = replace(task, labels=replace(task.labels, price=prices), structure=Structure(), shapes={})
    return Kriging().fit(own, Recipe(settings, seed=seed), None)


def _around_option(task: Task, recipe: Recipe, variance: float) -> Fitted:
    """`variance` is that of a label's error, as a share of the prices'."""
    labels, shape = task.labels, task.shape("gpr", "log")
    coordinates = Coordinates.of(shape, labels, may_rotate=False)
    problem = Problem(shape, coordinates, (BLACK.rows,), "softplus-black", False, Backend())
    schedule = Schedule(max(_PRIOR * variance, 1e-2), _PRIOR * variance, _STEPS)
    starts = (0.6 * problem.start(_STARTS * recipe.seed + place) for place in range(_STARTS))
    best = min(
        (Candidate(problem, theta).fitted(labels, schedule, None) for theta in starts),
        key=lambda each: each.loss,
    )
    if best.leverage is None:
        raise FitError("no option fitted the labels; use model: auto")
    trend, leverage = problem.model(best.theta), best.leverage
    rest = _process(task, -errors_at(trend, labels), recipe.seed)
    form, of_rest, process = shape.form, rest.model.shape.form, rest.model.core
    assert isinstance(form, Plain) and isinstance(of_rest, Plain) and isinstance(process, GaussianProcess)
    logged = np.zeros_like(coordinates.centre)
    logged[: len(labels.numeric), 0] = [name in shape.features.log_shifts for name in labels.numeric]
    core = Corrected(logged, problem.finished(best.theta)[1], process, of_rest.scale / form.scale)
    whole = replace(rest.model.shape, form=Plain(form.shift + of_rest.shift, form.scale))
    model = task.model(recipe.model, whole, core)
    # The trend saw every label, and so is nearer to each by its leverage.
    return replace(rest, model=model, recipe=recipe, held_out=lambda: rest.errors / (1.0 - leverage))


class BlackTrend(Estimator):
    """The best for a few rows of an option's price, with noise or with something else on top."""

    def describe(self, recipe: Recipe) -> str:
        return "Gaussian process around a Black option"

    def fit(self, task: Task, recipe: Recipe, checkpoint: Path | None) -> Fitted:
        if not _is_suited(task):
            raise InputError(
                "model: black-gpr fits prices alone, with no levels, dates or exchangeable inputs"
            )
        prices = task.labels.price
        variance = (_process(task, prices, recipe.seed).rmse / spread(prices)) ** 2
        with threads.serial_blas, np.errstate(all="ignore"):
            return _around_option(task, recipe, variance)

    def candidates(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        if task.is_small_file(usual) and _is_suited(task):
            yield replace(usual, model=ModelBlock(type=self.model, clip=usual.model.clip))
