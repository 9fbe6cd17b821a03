"""One output of an external pricer's run: its fit, and its next labels and verdict rehearsed on guesses."""

import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from asymcli.config.load import load_stored
from asymcli.config.schema import Config
from asymcli.core.accuracy import MARGIN, STATISTICS, error_statistics
from asymcli.core.box import Column, Points, point_hashes
from asymcli.core.metrics import RoundRecord
from asymcli.core.noise import Noise
from asymcli.fitting.adaptive.forecast import errors_at, predictions
from asymcli.fitting.estimators.base import Fitted
from asymcli.fitting.least_squares.monitor import Stop
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller, Tally
from asymcli.models.model import Model
from asymcli.models.saving import read_model, write_model
from asymcli.pricers.base import Prices
from asymcli.pricers.outside.exchange import Exchange, Guess
from asymcli.pricers.outside.external import External
from asymcli.pricers.outside.lines import normal_at
from asymcli.runs import writing
from asymcli.runs.loop_state import ROUNDS, LoopState
from asymcli.runs.run import CONFIG, MODEL, read_record
from asymcli.serving.surrogate import Surrogate
from asymcli.system import progress
from asymcli.training.assessment import assess
from asymcli.training.gathering import with_test_points
from asymcli.training.judging import Judged, judge, timed_fit, write_config
from asymcli.training.labels import is_within
from asymcli.training.loop import Loop, record_of
from asymcli.training.rounds import Round
from asymcli.training.support import as_served
from asymcli.validation.evidence import Findings
from asymcli.validation.probes import TestPlan
from asymcli.validation.search import excess

_POWER = {False: 3.0, True: 0.5}  # errors fall as labels^(−power): for exact labels, and noisy ones
# A model's error at the next request's prices, over its error at those in hand: 1 to 4.1 on three spreads.
_UNSEEN = 4.0
_STEP = 1e-3  # of an input's range: a file's prices may have few digits


@dataclass(frozen=True)
class RequestLabeller(Labeller):
    """A labeller for an external pricer. A price that is not back yet is missing, and is no failure."""

    answers_at_once = False
    may_be_empty: bool = False

    def prices(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        with self._real_failures():
            return super().prices(points, derivatives)

    def dataset(self, *args: Any, **options: Any) -> Dataset:
        with self._real_failures():
            return super().dataset(
                *args, **options | {"may_be_empty": True} if self.may_be_empty else options
            )

    def step(self, name: str, points: Points) -> float:
        """For finite differences. Finding the best one would take requests."""
        low, high = self.box.ranges()[name]
        return self.external.bump.get(name) or _STEP * (high - low or abs(low) or 1.0)

    @property
    def external(self) -> External:
        return cast(External, self.pricer)

    @property
    def exchange(self) -> Exchange:
        return self.external.engine(self.box).exchange

    @contextmanager
    def rehearsing(self, guess: Guess) -> Iterator["RequestLabeller"]:
        """A labeller whose guessed prices reach no tally of the run's."""
        with self.exchange.guessing(guess), progress.shown_by(progress.silent):
            yield replace(self, tally=Tally(box=self.box))

    @contextmanager
    def _real_failures(self) -> Iterator[None]:
        before = len(self.tally.failed)
        yield
        self.tally.failed[before:] = [
            real
            for each in self.tally.failed[before:]
            if (real := each.take(self.external.has_answered(self.box.filled(each.inputs), self.box)))
        ]


@dataclass(frozen=True)
class Candidate:
    """An output's model as it would be served, when a request was made."""

    fit: Fitted
    rounds: list[RoundRecord]
    fit_seconds: float
    search: Dataset | None = None  # only its points count: the exchange has their prices

    @property
    def model(self) -> Model:
        return self.fit.model

    def save(self, folder: Path, config: Config) -> None:
        folder.mkdir()
        for place, model in enumerate((self.model, *self.fit.rivals)):
            write_model(folder / f"{place}-{MODEL}", model)
        if self.search:
            self.search.save(folder / "search.safetensors")
        settled = {name: getattr(self.fit.recipe, name) for name in ("model", "loss", "optimizer")}
        write_config(folder / CONFIG, config.model_copy(update=settled))
        facts = {"history": self.fit.history, "stopped": self.fit.stopped, "noise": asdict(self.fit.noise)}
        facts["choices"] = self.fit.choices
        writing.write_record(
            folder / "facts.json", facts | {"rounds": self.rounds, "seconds": self.fit_seconds}
        )

    @classmethod
    def load(cls, folder: Path) -> "Candidate":
        facts, search = read_record(folder / "facts.json", "rounds"), folder / "search.safetensors"
        model, *rivals = map(read_model, sorted(folder.glob(f"*-{MODEL}")))
        recipe, noise = load_stored(folder / CONFIG).recipe(), Noise(**facts["noise"])
        stopped, choices = Stop(facts["stopped"]), tuple(facts["choices"])
        fit = Fitted(model, recipe, facts["history"], stopped, noise, rivals=tuple(rivals), choices=choices)
        return cls(fit, facts["rounds"], facts["seconds"], Dataset.load(search) if search.exists() else None)


@dataclass(frozen=True)
class OutputLoop(Loop):
    """The adaptive loop of one output, taken a step at a time between requests.

    Each method takes a `state` with what all outputs share: the splits, and the count of missed verdicts.
    """

    labeller: RequestLabeller

    @property
    def is_adaptive(self) -> bool:
        return self.config.method == "adaptive" and bool(self._tolerance.by_quantity())

    def fitted(self, state: LoopState, last: Candidate | None) -> Candidate:
        """Fit all the labels so far, starting from the `last` candidate."""
        own, labels = self._own(state, last), len(state.splits.train)
        if self.is_adaptive:
            shutil.rmtree(self.run.path / ROUNDS, ignore_errors=True)  # with any checkpoint of other labels
            own = own.stored(self.run.path / ROUNDS)
            # Each is made as if it had all its labels: any may be the last, and a request takes far longer.
            full = replace(self, config=self.config.model_copy(update={"samples": labels}))
            fit, own = full._fit(own, self._regime(own))
            own = replace(own, rounds=[*own.rounds, record_of(fit, labels, None)])
        else:
            recipe = replace(self.config.recipe(), starts=self.starts, tolerance=None)
            fit, own = timed_fit(self.config, own, own.splits.train, recipe, None)
        served = as_served(fit.model, own.splits, self.labeller, fit.recipe, self._tolerance)
        recipe = self._common(fit.recipe, own) if self.is_adaptive else fit.recipe
        return Candidate(replace(fit, model=served, recipe=recipe), own.rounds, own.fit_seconds)

    def measured(self, state: LoopState, last: Candidate, new: Dataset) -> Candidate:
        """The candidate with its error ratio: its error at the `new` and other prices over its limit."""
        splits = self._own(state, last).splits
        if not self.is_adaptive or splits.train.noise.present:
            return last
        ratio = self._ratio(last.model, new.of_output(self.labeller.output_name))
        if seen := self._inside(splits.seen):
            ratio = max(ratio, float(excess(last.fit.surrogate, seen, self._tolerance, ["max"]).max()))
        name = f" of {self.labeller.output}" if self.labeller.output else ""
        progress.log.info("%s", f"{len(splits.train):,} labels: {ratio:.2g} times the tolerance{name}")
        known = ratio if math.isfinite(ratio) else None
        return replace(last, rounds=[*last.rounds[:-1], last.rounds[-1] | {"shortfall": known}])

    def worst_seen(self, state: LoopState, model: Model, most: int) -> Dataset | None:
        """Up to `most` points of probes and searches that the model misses. They can become labels."""
        splits = self._own(state, None).splits
        if not (self.is_adaptive and (seen := self._inside(splits.seen))) or splits.train.noise.present:
            return None
        seen = seen.take(~np.isin(seen.hashes(splits.train.inputs), splits.train.hashes()))
        ratios = excess(Surrogate(model), seen, self._tolerance, STATISTICS) if seen else np.empty(0)
        order = np.argsort(-ratios, kind="stable")
        return seen.take(order[ratios[order] > MARGIN][:most])

    def need(self, state: LoopState, last: Candidate | None, now: Candidate) -> tuple[float, float]:
        """The forecast error ratio of the new model, and the factor on its labels that would bring a pass."""
        if not self.is_adaptive:
            return 0.0, 0.0
        splits = self._own(state, None).splits
        labels, forecast = splits.train, math.inf
        power, ratio = _POWER[labels.noise.present], last.rounds[-1]["shortfall"] if last else None
        if last and labels.noise.present:  # two fits differ by about the earlier one's error
            latest = predictions(now.model, splits.test.inputs, self._tolerance.by_quantity())
            ratio = self._ratio(last.model, latest)
        if last and ratio is not None:
            forecast = ratio * (last.rounds[-1]["labels"] / len(labels)) ** power
        if not labels.noise.present and (known := self._inside(labels.joined(*filter(None, [splits.seen])))):
            at_hand = self._ratio(now.model, known)
            forecast = float(np.clip(forecast, at_hand, _UNSEEN * at_hand))
        return forecast, (forecast / MARGIN) ** (1.0 / power)

    def chosen(self, state: LoopState, last: Candidate | None, now: Candidate, count: int) -> Dataset:
        """Add to the next request `count` labels where the model is least sure, and return their points."""
        splits, models = self._own(state, None).splits, (now.model, *now.fit.rivals)
        with self.labeller.rehearsing(_guess(now.model, splits.train.noise)) as labeller:
            # Noisy labels have the largest rounds, and so the most candidates.
            new = Round(self.config, labeller, splits, models, last.model if last else None, "noisy", count)
            return new.rest(count, 0)

    def rehearsed(self, state: LoopState, now: Candidate, plan: TestPlan, whole: Config) -> Candidate:
        """Add a verdict's points to the next request. The candidate gets those of its search."""
        splits = state.splits
        guess = _guess(now.model, self._own(state, None).splits.test.noise)
        with self.labeller.rehearsing(guess) as labeller:
            if state.misses:
                splits = with_test_points(splits, replace(labeller, output=None), whole, plan)
            splits = splits.of_output(labeller.output_name)
            if not splits.test.noise.present:
                # The search must not start from the test points: if it finds a miss, they are used again.
                edges = splits.edges and _as_predicted(now.model, splits.edges)
                splits = replace(splits, test=_as_predicted(now.model, splits.test), edges=edges)
            known, tolerance = Findings(search=self._searched(now, labeller)), self.config.tolerance
            validation, _ = assess(
                now.fit.surrogate, splits, labeller, tolerance, self._plan(state), known, now.fit.rivals
            )
        return replace(now, search=validation.sets["search"].labels if "search" in validation.sets else None)

    def judged(self, state: LoopState, now: Candidate) -> Judged:
        """The verdict on the prices that came back, and on no guess."""
        labeller, own = replace(self.labeller, may_be_empty=True), self._own(state, now)
        with labeller.exchange.closed():
            known, calls = Findings(search=self._searched(now, labeller)), len(now.search or ())
            return judge(
                self.run, self.config, own, now.fit, now.model, labeller, self._plan(own), known, calls
            )

    def _own(self, state: LoopState, last: Candidate | None) -> LoopState:
        own = replace(state, splits=state.splits.of_output(self.labeller.output_name))
        if last is None:
            return own
        return replace(
            own, models=(last.model, *last.fit.rivals), rounds=last.rounds, fit_seconds=last.fit_seconds
        )

    def _inside(self, labels: Dataset | None) -> Dataset | None:
        return labels and labels.take(is_within(labels.inputs, self.labeller.box))

    def _ratio(self, model: Model, labels: Dataset) -> float:
        """The largest ratio of a statistic of the model's errors at these labels to its limit."""
        limits = self._tolerance.by_quantity()
        errors = {quantity: each for quantity, each in errors_at(model, labels, limits).items() if len(each)}
        ratios = [
            error_statistics(errors[quantity])[name] / limit
            for quantity in limits.keys() & errors.keys()
            for name, limit in limits[quantity].items()
        ]
        return max(ratios, default=math.inf)

    def _searched(self, now: Candidate, labeller: Labeller) -> Dataset | None:
        """The search's points with their reference prices."""
        if not now.search:
            return None
        plan, points = self.config.test_plan(), now.search.inputs
        tester = replace(labeller.reference, box=plan.box)
        return tester.dataset(points, tester.prices(plan.box.filled(points), plan.greeks), plan.greeks)


def _guess(model: Model, noise: Noise) -> Guess:
    """The model's prices, as noisy as real ones, so that a rehearsal repeats them about as often."""
    size = (noise.rmse or 0.0) * noise.present

    @np.errstate(all="ignore")
    def guess(points: Points, output: str) -> Column:
        return np.nan_to_num(model.price(dict(points))) + size * normal_at(point_hashes(points))

    return guess


def _as_predicted(model: Model, labels: Dataset) -> Dataset:
    values = Prices.of(model.greeks(labels.fixed | labels.inputs, list(labels.derivatives)))
    slopes = {name: np.nan_to_num(slope + 0.0 * values.price) for name, slope in values.derivatives.items()}
    return replace(labels, price=values.price, derivatives=slopes)
