"""One generation of a search: the last one's leaders go on, grow, and meet newcomers.

Fitted to the same few labels, small networks differ a hundredfold in their errors elsewhere, and their
errors at labels left out tell which are the good ones.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from asymcli import threads
from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.warm_start import carried_over, has_room
from asymcli.fitting.search import designs
from asymcli.fitting.search.entrant import MOST_RESIDUALS, Course, Entrant
from asymcli.fitting.settings import Lineage, Recipe
from asymcli.fitting.shaping import choose_shape
from asymcli.labels.dataset import Dataset
from asymcli.models.model import Shape
from asymcli.structure import Structure
from asymcli.system import progress

_LEADERS = 3
_NEWCOMERS, _FEWEST_NEWCOMERS, _PER_FINALIST = 12, 3, 3
_HEAT_STEPS, _STEPS, _LARGE_STEPS = 24, 48, 80
_LARGE = 5e7  # operations in a step: beyond this there are fewer entrants, and they take more steps
_FIRST_DECAY, _HEAT_DECAY, _LAST_DECAY = 1e-2, 1e-5, 1e-7
_PER_SQUARED_ERROR = 0.01  # the last decay, once the leaders show what error to expect
_REHEAT = 3000.0  # times that, where a leader starts again
_ASTRAY = 1e3  # a leader that is so far from a new label has nothing to go on from
_WILD = 3.0  # times the labels' range


@dataclass(frozen=True)
class Generation:
    shape: Shape  # that of the recipe's own model
    labels: Dataset
    unlabelled: Dataset  # other points of the domain, each with the labels' mean for a price
    structure: Structure
    recipe: Recipe
    lineage: Lineage
    rng: np.random.Generator
    history: list[dict[str, Any]]  # gains a row for each fit, with the best loss so far

    def leaders(self) -> list[Entrant]:
        """The best first. Each is of another kind, so that they do not err alike."""
        with progress.task("Searching", None), threads.serial_blas, np.errstate(all="ignore"):
            ranked = sorted(self._entrants(), key=lambda each: (not self._is_tame(each), each.error))
        kinds: dict[tuple[str, int], Entrant] = {}
        for each in ranked:
            kinds.setdefault((each.problem.activation, len(each.problem.hidden)), each)
        return list(kinds.values())[:_LEADERS]

    def _entrants(self) -> list[Entrant]:
        earlier = [each for each in self._earlier() if each.errors(self.labels).max() < _ASTRAY]
        error = min((each.errors(self.labels).mean() for each in earlier), default=np.inf)
        last = min(_PER_SQUARED_ERROR * error**2, _LAST_DECAY)
        warm, heat = Course(_REHEAT * last, last, _STEPS), Course(_FIRST_DECAY, _HEAT_DECAY, _HEAT_STEPS)
        final = Course(_HEAT_DECAY, last, _STEPS if self._share == 1 else _LARGE_STEPS)
        earlier = self._ranked(earlier, warm)
        heated = self._ranked(self._newcomers(), heat)
        finalists = self._ranked(heated[: math.ceil(len(heated) / _PER_FINALIST)], final)
        grown = self._ranked(self._grown(earlier), warm)
        return (earlier + grown + finalists) or heated

    @cached_property
    def _logs(self) -> list[Shape]:
        """With logarithms for features. The first is for Black units, and the last has the recipe's form."""
        types = dict.fromkeys(["dnn"] * self.lineage.any_form + [self.recipe.model.type])
        return [choose_shape(each, self.labels, self.structure, "log") for each in types]

    @cached_property
    def _residuals(self) -> int:
        return min(self.labels.residuals, MOST_RESIDUALS)

    @cached_property
    def _share(self) -> float:
        """Of the usual numbers of entrants."""
        weights = designs.most_weights(self._residuals)
        return min(_LARGE / ((self._residuals + weights) * weights**2), 1.0)

    def _problem(self, shape: Shape, hidden: Sequence[int], activation: str) -> Problem:
        coordinates = Coordinates.of(shape, self.labels, may_rotate=False)
        is_in_vol = self.recipe.loss.measure == "vol"
        return Problem(shape, coordinates, hidden, activation, False, Backend(), self.structure, is_in_vol)

    def _earlier(self) -> Iterator[Entrant]:
        """A leader keeps its shape. Another run's network gets a new one, as its own may be out of date."""
        moves = [(shape, shape, network) for shape, network in self.lineage.leaders]
        starts = () if moves else self.recipe.starts
        moves += [(new, *start) for start in starts for new in (*self._logs, self.shape)]
        for new, shape, network in moves:
            if has_room(problem := self._problem(new, network.hidden, network.activation), shape, network):
                yield Entrant(problem, carried_over(problem, self.labels, shape, network, seed=0))

    def _grown(self, ranked: Sequence[Entrant]) -> Iterator[Entrant]:
        for parent in ranked[: max(round(_LEADERS * self._share**0.5), 1)]:
            if (child := designs.grown(parent, self.rng)).problem.size < self._residuals:
                yield child

    def _newcomers(self) -> Iterator[Entrant]:
        kinds = [(self._logs[0], *each) for each in designs.OF_OPTIONS * 2]
        kinds += [(self._logs[-1], *designs.PLAIN[0]), *((self.shape, *each) for each in designs.PLAIN)]
        count = max(round(_NEWCOMERS * self._share), _FEWEST_NEWCOMERS)
        for place in np.resize(self.rng.permutation(len(kinds)), count):
            shape, activation, depth = kinds[place]
            yield designs.newcomer(self._problem(shape, (1,) * depth, activation), self._residuals, self.rng)

    def _ranked(self, entrants: Iterable[Entrant], course: Course) -> list[Entrant]:
        """Fitted, the best first. Once there is a fit, none starts past the deadline."""
        fitted = []
        for entrant in entrants:
            if self.history and time.monotonic() > (self.recipe.deadline or math.inf):
                break
            started = time.perf_counter()
            entrant = entrant.fitted(self.labels, course, self.recipe.slope_weight)
            if np.isfinite(entrant.error):
                fitted.append(entrant)
                self._record(entrant.loss, course.steps, time.perf_counter() - started)
        return sorted(fitted, key=lambda each: each.error)

    def _is_tame(self, entrant: Entrant) -> bool:
        """Whether its prices away from the labels are of their size. Exponentials may be of any."""
        reach = _WILD * np.ptp(self.labels.price) / entrant.problem.coordinates.price_scale
        return bool(entrant.errors(self.unlabelled).max(initial=0.0) <= max(reach, 1.0))

    def _record(self, loss: float, steps: int, seconds: float) -> None:
        last = self.history[-1] if self.history else {"step": 0, "seconds": 0.0, "loss": loss}
        row = {"step": last["step"] + steps, "seconds": last["seconds"] + seconds}
        self.history.append(row | {"loss": min(loss, last["loss"]), "validation_rmse": None})
