"""The adaptive loop: fit, check the fit on new labels, and either label more or go to the verdict."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial import KDTree

from asymcli.config.schema import Config
from asymcli.core.accuracy import MARGIN, STATISTICS, Tolerance
from asymcli.core.box import take
from asymcli.core.errors import FitError, StaleLabels
from asymcli.core.metrics import RoundRecord
from asymcli.core.streams import Stream, generator
from asymcli.fitting import fit
from asymcli.fitting.adaptive import schedule
from asymcli.fitting.estimators.base import Fitted
from asymcli.fitting.least_squares.monitor import Stop
from asymcli.fitting.settings import Recipe, Starts
from asymcli.fitting.support import ranges
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.labels.sampling import from_unit
from asymcli.runs import Run
from asymcli.runs.loop_state import ROUNDS, LoopState
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.system import progress
from asymcli.training.assessment import search_first
from asymcli.training.gathering import counted, with_test_points
from asymcli.training.judging import Judged, judge, timed_fit
from asymcli.training.labels import asked_derivatives, is_within, room_for_labels
from asymcli.training.rounds import Round
from asymcli.training.support import as_served
from asymcli.validation import misses, search
from asymcli.validation.probes import TestPlan

_CAUTION = (1 / MARGIN, 4.0)  # the least and the most by which a miss raises every later forecast
_WORST_SHARE = 0.25  # of the labels: the most that one miss adds to them
_RECHECKED = 4  # labels of an earlier run, in each round


@dataclass(frozen=True)
class Miss:
    """A search or a verdict found the model `ratio` times over its limit, and `points` are the worst."""

    state: LoopState
    ratio: float
    points: Dataset


@dataclass(frozen=True)
class Loop:
    """An adaptive run of one output."""

    run: Run
    config: Config
    labeller: Labeller
    starts: Starts  # from an earlier run

    def learn(self, splits: Splits) -> Judged:
        """Run rounds until a verdict passes or no more labels can help."""
        folder = self.run.path / ROUNDS
        outcome: LoopState | Judged = LoopState.latest(folder) or LoopState(splits)
        while isinstance(outcome, LoopState):
            # Each round starts from the files, as a resumed one would, and so is the same to the last bit.
            outcome = self.round(outcome.stored(folder))
        return outcome

    def round(self, state: LoopState) -> LoopState | Judged:
        """Fit, and check the fit on a few new labels. Then give the verdict, or else label more."""
        splits, before, regime = state.splits, state.before, self._regime(state)
        result, fitted = self._fit(state, regime)
        labels, models = splits.train, (result.model, *result.rivals)
        room = partial(
            room_for_labels, self.config, self.labeller, fit_seconds=fitted.fit_seconds - state.fit_seconds
        )
        new = Round(self.config, self.labeller, splits, models, before, regime, room(fitted))
        state, ratio = self._forecast(replace(fitted, models=models), new, result)
        taken = len(state.splits.train) - len(labels)

        if reason := self._reason_to_stop(state, ratio, new.most):
            result = replace(result, stopped=reason, recipe=self._common(result.recipe, state))
            outcome = self._verdict(state, labels, result, may_go_on=reason == Stop.MET)
            if isinstance(outcome, Judged):
                return outcome
            state, ratio = self._learnt_from(outcome, ratio), outcome.ratio / MARGIN

        self._recheck_reused(state, result)
        size = schedule.next_size(labels, regime, ratio, self._most, state.splits.reused)
        started, count = time.perf_counter(), max(min(size - len(state.splits.train), room(state)), 0)
        return self._with(state, new.rest(count, taken), started)

    @property
    def _most(self) -> int:
        assert self.config.samples
        return self.config.samples

    @property
    def _tolerance(self) -> Tolerance:
        return self.config.tolerance or Tolerance()

    def _regime(self, state: LoopState) -> schedule.Regime:
        cost = self.labeller.seconds_per_call() / self.labeller.pricer.labels_per_call()
        has_left = bool(state.rounds) and not state.rounds[-1]["searched"]
        return schedule.regime_of(state.splits.train, cost, state.expected_ratio(), has_left=has_left)

    def _fit(self, state: LoopState, regime: schedule.Regime) -> tuple[Fitted, LoopState]:
        config, labels, structure = self.config, state.splits.train, self.config.full_structure()
        asked = replace(config.recipe(), starts=self.starts)
        settled = fit.settle_model_and_loss(asked, labels, structure, ranges.domain_of(labels, config.box()))
        recipe = schedule.of_round(
            asked,
            settled,
            labels,
            regime,
            state.models,
            any_form=not structure.european,
            expected_ratio=state.expected_ratio() if len(labels) < self._most else None,
        )
        try:
            return timed_fit(config, state, labels, recipe, state.checkpoint(self.run.path / ROUNDS))
        except (FitError, np.linalg.LinAlgError) as error:
            if not state.models:
                raise
            progress.log.info("This round's fit failed (%s), so it starts afresh.", error)
            return timed_fit(config, state, labels, replace(settled, starts=(), seed=settled.seed + 1), None)

    def _forecast(self, state: LoopState, new: Round, result: Fitted) -> tuple[LoopState, float]:
        """With the labels that checked the model, and how many times its limits they show it to be off."""
        started, size = time.perf_counter(), len(state.splits.train)
        checks, estimate = new.checked()
        ratio = state.caution * estimate.ratio(self._tolerance) if new.most else math.inf
        known = ratio if math.isfinite(ratio) else None
        progress.log.info(
            f"{size:,} labels" + ("" if known is None else f": {known:.2g} times the tolerance")
        )
        record = record_of(result, size, known)
        return self._with(replace(state, rounds=[*state.rounds, record]), checks, started), ratio

    def _reason_to_stop(self, state: LoopState, ratio: float, room: int) -> Stop | None:
        sizes = [each["labels"] for each in state.rounds]
        if not room:
            return Stop.FULL if sizes[-1] >= self._most else Stop.SPENT
        if ratio <= 1.0:
            return Stop.MET
        if sizes[-2:] == [sizes[-1]] * 2:  # the pricer failed at every new point
            return Stop.STALLED
        # A built-in pricer has no jump to stall on, and its fit grows with its labels.
        may_stall = self.labeller.pricer.opaque and not state.splits.train.noise.present
        ratios = [each["shortfall"] or math.inf for each in state.rounds]
        return Stop.STALLED if may_stall and schedule.is_stalled(sizes, ratios) else None

    def _common(self, last: Recipe, state: LoopState) -> Recipe:
        types, is_searched = (
            {each["model"] for each in state.rounds},
            any(each["searched"] for each in state.rounds),
        )
        return schedule.in_common(self.config.recipe(), last, types, is_searched=is_searched)

    def _plan(self, state: LoopState) -> TestPlan:
        plan = self.config.test_plan()
        return plan.retried(state.misses + 1, state.first_test) if state.first_test else plan

    def _verdict(
        self, state: LoopState, labels: Dataset, result: Fitted, *, may_go_on: bool
    ) -> Judged | Miss:
        """The search comes first, so that a miss which it finds spends none of the test points."""
        config, labeller, plan, started = self.config, self.labeller, self._plan(state), time.perf_counter()
        model = as_served(result.model, state.splits, labeller, result.recipe, self._tolerance)
        may_go_on = may_go_on and len(labels) < self._most
        early = search_first(model, state.splits, labeller, config, plan, result, may_go_on)
        seconds = state.validate_seconds + time.perf_counter() - started
        state = replace(state, splits=early.splits, validate_seconds=seconds)
        if early.is_missed:
            progress.log.info("The search found an error near its limit or over it, so the run goes on.")
            return Miss(state, early.ratio, self._worst(early.surrogate, list(early.judged)))
        judged = judge(
            self.run, config, state, result, model, labeller, plan, {"search": early.found}, early.calls
        )
        is_spent = config.budget and not room_for_labels(config, labeller, judged.state, 0.0)
        if judged.validation.metrics["passed"] or not may_go_on or is_spent or _is_futile(judged):
            return judged
        return self._retried(judged)

    def _retried(self, judged: Judged) -> Miss:
        """The verdict's points have been seen, so the next verdict gets new ones."""
        validation, state, started = judged.validation, judged.state, time.perf_counter()
        missed = [line for line in validation.metrics["verdict"] if not line["passed"]]
        progress.log.info("The verdict missed %s, so the run goes on.", missed[0]["name"])
        state = replace(state, misses=state.misses + 1, first_test=state.first_test or len(state.splits.test))
        self.labeller.tally.seen.append(state.splits.test)
        splits = with_test_points(state.splits, self.labeller, self.config, self._plan(state))
        state = self._with(replace(state, splits=splits), splits.train.take(slice(0)), started)
        sets = [scores.labels for scores in (validation.refined or validation.sets).values()]
        inside = [each.take(is_within(each.inputs, self.labeller.box)) for each in sets]
        return Miss(state, max(map(misses.excess, missed)), self._worst(judged.surrogate, inside))

    def _worst(self, surrogate: Surrogate, sets: list[Dataset]) -> Dataset:
        """The points with errors of at least a third of the largest, the worst first."""
        sets = [each.take(np.isfinite(each.price)) for each in sets if len(each)]
        ratios = np.concatenate(
            [search.excess(surrogate, each, self._tolerance, STATISTICS) for each in sets]
        )
        order = np.argsort(-ratios, kind="stable")
        return sets[0].joined(*sets[1:]).take(order[ratios[order] >= ratios.max() / 3]).distinct()

    def _learnt_from(self, miss: Miss, forecast: float) -> LoopState:
        """With labels at the worst points, and with every later forecast raised by as much as it was off."""
        state, started, box = miss.state, time.perf_counter(), self.labeller.box
        labels = state.splits.train
        state = replace(
            state, caution=state.caution * float(np.clip(miss.ratio / max(forecast, 1e-9), *_CAUTION))
        )
        count = min(int(_WORST_SHARE * len(labels)), self._most - len(labels))
        count = min(count, room_for_labels(self.config, self.labeller, state, 0.0))
        new = miss.points.take(~np.isin(miss.points.hashes(labels.inputs), labels.hashes())).take(
            slice(count)
        )
        points = take({name: new.inputs[name] for name in box.sampled}, slice(None))
        if labels.noise.present and len(new):
            # One noisy label mends nothing, so each point gets a cloud of them, a tenth of the ranges wide.
            unit = box.to_unit(points)[:, np.arange(count) % len(new)]
            unit += 0.1 * generator(Stream.CANDIDATES, self.config.seed, len(labels), 1).normal(
                size=unit.shape
            )
            points = from_unit(unit.clip(0.0, 1.0), box)
        if len(new) and not self._are_labels(new, labels):
            new = self.labeller.training_at(points, asked_derivatives(self.config, self.labeller))
        return self._with(state, new, started)

    def _are_labels(self, prices: Dataset, labels: Dataset) -> bool:
        """Whether a verdict's prices are all that training labels at their points would be."""
        is_alike = (
            prices.derivatives.keys() >= labels.derivatives.keys()
            and prices.others.keys() >= labels.others.keys()
        )
        is_alike = is_alike and (prices.std is None, prices.groups is None) == (
            labels.std is None,
            labels.groups is None,
        )
        return is_alike and not labels.noise.present and not self.labeller.reference_pricer

    def _recheck_reused(self, state: LoopState, result: Fitted) -> None:
        """Price again the earlier run's labels that lie nearest to this round's largest errors.

        A change to one node of a curve can slip through a first check, and then shows as such errors.
        """
        labels, box = state.splits.train, self.labeller.box
        if not (state.splits.reused and self.labeller.pricer.opaque) or labels.noise.present:
            return
        errors = np.abs(result.model.price(labels.fixed | labels.inputs) - labels.price)
        first = box.to_unit(take(labels.inputs, slice(state.rounds[0]["labels"]))).T
        nearest = KDTree(first).query(box.to_unit(take(labels.inputs, np.argsort(-errors)[:_RECHECKED])).T)[1]
        if not self.labeller.confirms(labels.take(np.unique(nearest))):
            raise StaleLabels("the function no longer gives the labels of the earlier run")

    def _with(self, state: LoopState, labels: Dataset, started: float) -> LoopState:
        splits = state.splits
        splits = replace(
            splits,
            train=splits.train.joined(labels) if len(labels) else splits.train,
            label_seconds=splits.label_seconds + time.perf_counter() - started,
        )
        return replace(state, splits=counted(splits, self.labeller))


def record_of(result: Fitted, labels: int, ratio: float | None) -> RoundRecord:
    """A round's fit to so many labels, with its forecast error over its limit."""
    is_searched, choices = result.recipe.optimizer.type == "search", list(result.choices)
    return RoundRecord(
        labels=labels, model=result.model.type, searched=is_searched, shortfall=ratio, choices=choices
    )


def _is_futile(judged: Judged) -> bool:
    """Labels do little for an error outside the domain, one that they all share, or one never measured."""
    metrics = judged.validation.metrics
    if any(line["where"].startswith("not measured") for line in metrics["verdict"]):
        return True
    return (
        bool(judged.state.splits.train.noise.shared or metrics["outside_domain"]) and judged.state.misses > 0
    )
