"""The best of many small networks, for a few exact labels.

Fitted to the same few labels, small networks differ a hundredfold in their errors elsewhere, and their
leave-one-out errors tell which are the good ones. In each generation the last one's leaders are fitted
again and meet newcomers.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asymcli import threads
from asymcli.core import capacity
from asymcli.core.accuracy import rms
from asymcli.core.box import Column
from asymcli.core.errors import FitError
from asymcli.core.streams import Stream, generator
from asymcli.fitting.coordinates import Coordinates, scattered
from asymcli.fitting.estimators.base import Estimator, Fitted, Task, errors_at
from asymcli.fitting.estimators.small_network import layers_of
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.batches import ROUNDING, SelectedResiduals, Selection
from asymcli.fitting.least_squares.jacobian import Curvature
from asymcli.fitting.least_squares.levenberg_marquardt import Descent
from asymcli.fitting.least_squares.monitor import Progress, Stop
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.violations import find_violations
from asymcli.fitting.least_squares.warm_start import carried_over, has_room
from asymcli.fitting.least_squares.weighting import Survey
from asymcli.fitting.settings import Dnn, ImpliedVol, Recipe, Search, WarmStart
from asymcli.fitting.shaping import choose_shape
from asymcli.labels.dataset import Dataset
from asymcli.models.cores.activations import Activation
from asymcli.models.cores.network import Network
from asymcli.models.forms.implied_volatility import ImpliedVolatility
from asymcli.models.model import Shape
from asymcli.structure import Structure
from asymcli.system import progress

_UNLABELLED = 2048  # points at which a candidate must have prices of the labels' size
MOST_RESIDUALS = 2 * capacity.SEARCH_LABELS  # every value, and as many derivatives as there is room for

_SURVEY_EVERY = 16  # steps
_VIOLATIONS = 64  # of a declared shape, in a batch: few beside the labels, so that they cost little
_SETTLING = 0.15  # of the steps, at the last decay
_FIRST_DAMPING = 100.0  # times the first decay


class Schedule(NamedTuple):
    """A fit's steps, and a weight decay that falls over them, beside the sum of the squared errors.

    Set by the evidence it would vanish at once, as such a network can all but pass through its labels.
    """

    first_decay: float
    last_decay: float
    steps: int


@dataclass(frozen=True)
class Candidate:
    """One network of the search. Its errors are shares of the prices' standard deviation."""

    problem: Problem
    theta: np.ndarray
    loss: float = np.inf
    left_out: np.ndarray | None = None  # its error at each label, were that left out
    leverage: np.ndarray | None = None  # of each label

    @property
    def error(self) -> float:
        """The mean size of those."""
        return (
            np.inf
            if self.left_out is None
            else float(np.nan_to_num(np.abs(self.left_out).mean(), nan=np.inf))
        )

    def errors(self, labels: Dataset) -> np.ndarray:
        return np.abs(self.problem.residuals(self.theta, self.problem.rows(labels)))

    def fitted(self, labels: Dataset, schedule: Schedule, slope_weight: float | None) -> "Candidate":
        """With an infinite loss and error if its exponentials overflow."""
        try:
            return self._descended(labels, schedule, slope_weight)
        except np.linalg.LinAlgError:
            return Candidate(self.problem, self.theta)

    def _descended(self, labels: Dataset, schedule: Schedule, slope_weight: float | None) -> "Candidate":
        problem, rng = self.problem, generator(Stream.SUBSAMPLE)
        every = Selection.evenly(len(labels), problem.directions, MOST_RESIDUALS, rng)
        first, last = np.maximum(schedule[:2], ROUNDING**2) / len(labels)
        descent = Descent(self.theta, np.zeros(problem.size), damping=_FIRST_DAMPING * first, slack=0.0)
        for step in range(schedule.steps):
            if step % _SURVEY_EVERY == 0:
                survey = Survey.of(problem, labels, descent.theta, every, slope_weight, is_fitted=step > 0)
                violations = None
                if step:
                    violations = find_violations(
                        problem, labels, descent.theta, survey.variance, _VIOLATIONS, rng
                    )
                batch = SelectedResiduals(problem, labels, survey.pool, violations)
            decay = first * (last / first) ** min(step / ((1.0 - _SETTLING) * schedule.steps), 1.0)
            descent.step(batch, np.full(problem.size, decay), problem.stiffness())
        return replace(self, theta=descent.theta)._scored(labels, batch, survey.pool.weight[: len(labels)])

    def _scored(self, labels: Dataset, batch: SelectedResiduals, weights: np.ndarray) -> "Candidate":
        """To first order a label's residual, were it left out, grows by 1 / (1 − its leverage)."""
        problem, theta = self.problem, self.theta
        axes, gram, _, loss = batch.normal_equations(theta, "float64")
        ridge = loss / len(labels) * problem.size / (theta @ theta) + 1e-17 * np.trace(gram)
        curvature = Curvature.of(axes, gram, np.full(problem.size, ridge), 1e-12)
        if curvature is None or not np.isfinite(ridge):
            return Candidate(problem, theta)
        residuals, jacobian = problem.linearise(theta, problem.rows(labels), np.sqrt(weights))
        leverage = np.sum(curvature.whitened(jacobian.dense(axes.layers, "float64")) ** 2, axis=0)
        leverage = np.minimum(leverage, 1.0 - 1e-6)
        left_out = residuals * np.sqrt(len(labels)) / (1.0 - leverage)
        return replace(self, loss=loss, left_out=left_out, leverage=leverage)


# Activations and depths. Which suits a price cannot be told beforehand, and a mixed field does best.
OF_OPTIONS: tuple[tuple[Activation, int], ...] = (
    ("product-black", 2),
    ("product-black", 3),
    ("softplus-black", 2),
    ("softplus-black", 3),
)
PLAIN: tuple[tuple[Activation, int], ...] = (("softplus", 3), ("tanh", 3))

_OPTIONS = (1, 2, 2, 3)  # Black units are drawn from these: most products are near one to three options
_WEIGHTS_PER_OPTION = 240  # for each so many there may be one more
_MOST_WEIGHTS = 1100  # a step costs their cube, and a generation takes hundreds of steps
_SMALLEST = 0.35  # of the most weights
_SHALLOW, _DEEPER = 220, 2  # each doubling of the residuals beyond these adds a layer, up to so many
_GAIN = 0.6  # of the usual first weights: exponentials of larger ones start far out


def most_weights(residuals: int) -> float:
    """Few enough that a network cannot fit its labels without finding their structure."""
    return float(min(0.7 * residuals, 4.0 * residuals**0.75, _MOST_WEIGHTS))


def newcomer(kind: Problem, residuals: int, rng: np.random.Generator) -> Candidate:
    """A random network with the features, form and activation of `kind`, and at least its depth."""
    depth = len(kind.hidden) + int(np.clip(np.log2(residuals / _SHALLOW) + rng.random(), 0, _DEEPER))
    weights = most_weights(residuals) * rng.uniform(_SMALLEST, 1.0)
    options = int(rng.choice(_OPTIONS) + rng.integers(1 + int(weights) // _WEIGHTS_PER_OPTION))
    hidden = layers_of(kind.activation, depth, len(kind.coordinates.matrix), weights, options)
    problem = replace(kind, hidden=hidden)
    return Candidate(problem, _GAIN * problem.start(int(rng.integers(2**31))))


_LEADERS = 3  # the fewest whose disagreement survives one of them being wild
# Successive halving (Jamieson and Talwalkar, 2016): all newcomers get a short heat, and a third go on.
_NEWCOMERS, _FEWEST_NEWCOMERS, _PER_FINALIST = 12, 3, 3
_HEAT_STEPS, _STEPS, _LARGE_STEPS = 24, 48, 80
_LARGE = 5e7  # operations in a step: beyond this there are fewer candidates, and they take more steps
_FIRST_DECAY, _HEAT_DECAY, _LAST_DECAY = 1e-2, 1e-5, 1e-7  # see `Schedule`
_PER_SQUARED_ERROR = 0.01  # the last decay, once the leaders show what error to expect
_REHEAT = 3000.0  # times that, where a leader starts again
_ASTRAY = 1e3  # a leader that is so far from a new label has nothing to go on from
_WILD = 3.0  # times the labels' range
# Its held-out errors are too low by about this much. Without it, the worst of 112 small files had 2.4 times a
# GP's error, and with it 1.15.
_OPTIMISM = 1.5


@dataclass(frozen=True)
class Generation:
    """One round of the search: the last leaders are fitted again and meet newcomers."""

    shape: Shape  # that of the recipe's own model
    labels: Dataset
    unlabelled: Dataset  # other points of the domain, each with the labels' mean for a price
    structure: Structure
    recipe: Recipe
    warm_start: WarmStart
    rng: np.random.Generator
    history: list[Progress]  # gains a row for each fit, with the best loss so far

    def leaders(self) -> list[Candidate]:
        """The best first. Each is of another kind, so that they do not err alike."""
        with progress.task("Searching", None), threads.serial_blas, np.errstate(all="ignore"):
            ranked = sorted(self._candidates(), key=lambda each: (not self._is_tame(each), each.error))
        kinds: dict[tuple[str, int], Candidate] = {}
        for each in ranked:
            kinds.setdefault((each.problem.activation, len(each.problem.hidden)), each)
        return list(kinds.values())[:_LEADERS]

    def _candidates(self) -> list[Candidate]:
        earlier = [each for each in self._earlier() if each.errors(self.labels).max() < _ASTRAY]
        error = min((each.errors(self.labels).mean() for each in earlier), default=np.inf)
        last = min(_PER_SQUARED_ERROR * error**2, _LAST_DECAY)
        warm, heat = Schedule(_REHEAT * last, last, _STEPS), Schedule(_FIRST_DECAY, _HEAT_DECAY, _HEAT_STEPS)
        final = Schedule(_HEAT_DECAY, last, _STEPS if self._share == 1 else _LARGE_STEPS)
        if self.warm_start.is_closed and (refitted := self._ranked(earlier, final)):
            return refitted
        earlier = self._ranked(earlier, warm)
        heated = self._ranked(self._newcomers(), heat)
        finalists = self._ranked(heated[: math.ceil(len(heated) / _PER_FINALIST)], final)
        return (earlier + finalists) or heated

    @cached_property
    def _logs(self) -> list[Shape]:
        """With logarithms for features. The first is for Black units, and the last has the recipe's form."""
        types = dict.fromkeys(["dnn"] * self.warm_start.any_form + [self.recipe.model.type])
        return [choose_shape(each, self.labels, self.structure, "log") for each in types]

    @cached_property
    def _residuals(self) -> int:
        return min(self.labels.residuals, MOST_RESIDUALS)

    @cached_property
    def _share(self) -> float:
        """Of the usual numbers of candidates."""
        weights = most_weights(self._residuals)
        return min(_LARGE / ((self._residuals + weights) * weights**2), 1.0)

    def _problem(self, shape: Shape, hidden: Sequence[int], activation: str) -> Problem:
        coordinates = Coordinates.of(shape, self.labels, may_rotate=False)
        is_in_vol = self.recipe.loss.measure == "vol"
        return Problem(shape, coordinates, hidden, activation, False, Backend(), self.structure, is_in_vol)

    def _earlier(self) -> Iterator[Candidate]:
        """A leader keeps its shape. Another run's network gets a new one, as its own may be out of date."""
        moves = [(shape, shape, network) for shape, network in self.warm_start.leaders]
        starts = () if moves else self.recipe.starts
        moves += [(new, *start) for start in starts for new in (*self._logs, self.shape)]
        for new, shape, network in moves:
            if not isinstance(network, Network):
                continue
            if has_room(problem := self._problem(new, network.hidden, network.activation), shape, network):
                yield Candidate(problem, carried_over(problem, self.labels, shape, network, seed=0))

    def _newcomers(self) -> Iterator[Candidate]:
        kinds = [(self._logs[0], *each) for each in OF_OPTIONS * 2]
        kinds += [(self._logs[-1], *PLAIN[0]), *((self.shape, *each) for each in PLAIN)]
        count = max(round(_NEWCOMERS * self._share), _FEWEST_NEWCOMERS)
        for place in np.resize(self.rng.permutation(len(kinds)), count):
            shape, activation, depth = kinds[place]
            yield newcomer(self._problem(shape, (1,) * depth, activation), self._residuals, self.rng)

    def _ranked(self, candidates: Iterable[Candidate], schedule: Schedule) -> list[Candidate]:
        """Fitted, the best first. Once there is a fit, none starts past the deadline."""
        fitted = []
        for candidate in candidates:
            if self.history and time.monotonic() > (self.recipe.deadline or math.inf):
                break
            started = time.perf_counter()
            candidate = candidate.fitted(self.labels, schedule, self.recipe.slope_weight)
            if np.isfinite(candidate.error):
                fitted.append(candidate)
                self._record(candidate.loss, schedule.steps, time.perf_counter() - started)
        return sorted(fitted, key=lambda each: each.error)

    def _is_tame(self, candidate: Candidate) -> bool:
        """Whether its prices away from the labels are of their size. Exponentials may be of any."""
        reach = _WILD * np.ptp(self.labels.price) / candidate.problem.coordinates.price_scale
        return bool(candidate.errors(self.unlabelled).max(initial=0.0) <= max(reach, 1.0))

    def _record(self, loss: float, steps: int, seconds: float) -> None:
        if self.history:
            last = self.history[-1]
            steps, seconds, loss = last["step"] + steps, last["seconds"] + seconds, min(loss, last["loss"])
        self.history.append(Progress(step=steps, seconds=seconds, loss=loss, validation_rmse=None))


def _unlabelled(task: Task) -> Dataset:
    """Points all around the labels, each with their mean for a price."""
    labels, structure = task.labels, task.structure
    points = scattered(labels, _UNLABELLED, generator(Stream.UNLABELLED))
    points |= {
        name: points[name].clip(*np.array(task.domain.allowed[name], float)) for name in labels.numeric
    }
    every = Dataset(points, np.full(_UNLABELLED, labels.price.mean()), fixed=labels.fixed)
    return every.take(~structure.knocked_out(labels.fixed | points)) if structure.knock_out else every


class NetworkSearch(Estimator):
    """Often ten times better than one fit to the same few exact labels, in some seconds."""

    def is_named(self, recipe: Recipe) -> bool:
        return isinstance(recipe.optimizer, Search)

    def describe(self, recipe: Recipe) -> str:
        return "search among small networks"

    def fit(self, task: Task, recipe: Recipe, checkpoint: Path | None) -> Fitted:
        assert isinstance(recipe.optimizer, Search)
        (shape, labels), unlabelled, warm_start = task.prepared(recipe), _unlabelled(task), recipe.warm_start
        history: list[Progress] = []
        leaders: list[Candidate] = []
        for number in range(recipe.optimizer.generations):
            rng = generator(Stream.ARCHITECTURES, recipe.seed, len(labels), number)
            generation = Generation(
                shape, labels, unlabelled, task.structure, recipe, warm_start, rng, history
            )
            if not (leaders := generation.leaders() or leaders):  # past the deadline it fits none
                raise FitError(
                    "no network of the search had a finite error; use optimizer: levenberg-marquardt"
                )
            warm_start = warm_start._replace(
                leaders=tuple(each.problem.finished(each.theta) for each in leaders)
            )
        forms = {True: ImpliedVol(clip=recipe.model.clip), False: Dnn(clip=recipe.model.clip)}
        best, *rivals = (
            task.model(forms[isinstance(own.form, ImpliedVolatility)], own, network)
            for own, network in warm_start.leaders
        )

        def held_out() -> Column:
            """The best of many leave-one-out scores is biased low, so a rival must bear it out.

            Each error is at least their gap between the labels, away from the faces of the box.
            """
            assert leaders[0].left_out is not None
            ends = {name: np.array(pair, float) for name, pair in task.domain.allowed.items()}
            inner = np.all([~np.isin(unlabelled.inputs[name], ends[name]) for name in labels.numeric], axis=0)
            own, *others = (errors_at(model, unlabelled.take(inner)) for model in (best, *rivals))
            gap = min((rms(each - own) for each in others), default=np.inf) if inner.any() else 0.0
            left_out = leaders[0].left_out * leaders[0].problem.coordinates.price_scale
            return _OPTIMISM * np.copysign(np.hypot(left_out, gap), left_out)

        return Fitted(best, recipe, history, Stop.SEARCHED, labels.noise, held_out, tuple(rivals))

    def for_folds(self, fitted: Fitted) -> Recipe:
        """The winner alone, under a decay that makes it let go of the labels that are left out."""
        assert isinstance(fitted.model.core, Network)
        warm_start = WarmStart(((fitted.model.shape, fitted.model.core),), is_closed=True)
        return replace(fitted.recipe, optimizer=Search(generations=1), warm_start=warm_start)

    def candidates(self, task: Task, usual: Recipe, fits: Sequence[Fitted]) -> Iterator[Recipe]:
        if task.is_small_file(usual) and not task.labels.noise.present:
            yield replace(usual, optimizer=Search())
