"""Training with a pricer that answers only a few requests, each of which may take days.

The usual loop calls its pricer dozens of times in turn. Here each step fits each output to every answer so
far, and then rehearses all that would come next on guessed prices: probing, new labels and perhaps the
verdict. The points that the rehearsals ask for make one request. Guesses only ever choose points, and
suggest levels and dates. Every label, and all of a verdict's evidence, is a price that came back.
"""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from asymcli.config.schema import Config
from asymcli.core.accuracy import MARGIN, Tolerance
from asymcli.core.box import Box, Column, Points, point_hashes
from asymcli.core.errors import InputError, PricerError
from asymcli.core.metrics import Probing
from asymcli.core.names import Quantity, Roles
from asymcli.fitting.least_squares.monitor import Stop
from asymcli.fitting.settings import Starts
from asymcli.fitting.tails.asymptotic import open_axis
from asymcli.labels.dataset import Dataset
from asymcli.labels.declarations import confirmed_range
from asymcli.labels.labelling import Labeller, Tally
from asymcli.labels.repeats import second_call
from asymcli.pricers.base import Prices
from asymcli.pricers.outside.exchange import REQUESTS, Exchange
from asymcli.pricers.outside.external import External
from asymcli.pricers.outside.lines import Lines, normal_at
from asymcli.runs import Run, writing
from asymcli.runs.loop_state import ROUNDS, LoopState
from asymcli.runs.run import read_record
from asymcli.runs.splits import Splits
from asymcli.system import progress
from asymcli.system.parallel import Workers
from asymcli.training.gathering import blended, counted, gather, with_test_points
from asymcli.training.judging import Judged, conclude
from asymcli.training.labels import asked_derivatives, even_labels
from asymcli.training.outputs import begin_output, conclude_outputs
from asymcli.training.probing import probe, with_found
from asymcli.training.rehearsal import Candidate, OutputLoop, RequestLabeller
from asymcli.validation.probes import TestPlan

STEPS = "steps"  # a run's folder with what each request was for, until it finishes

_FIRST_PER_INPUT = 48  # calls: enough for the first model to know where it is unsure
_THOROUGH = 1600  # `samples` at which probing takes its finest lines
_REPEATS = 16  # labels that the first request prices twice, to show noise
_GROWTH = {False: (1.25, 2.0), True: (2.0, 4.0)}  # of the labels in one request: exact ones, and noisy ones
_HOPEFUL = 3.0  # the forecast error ratio up to which the verdict's points are worth asking for
_DRIFT = 0.5  # of the tightest limit: a price that moves further is not only saved with fewer digits
_CHECKS = 96  # labels that the last request takes where the model is least sure, only as evidence
_FACTS = ("fitted", "is_for_verdict", "probing", "misses", "first_test")


@dataclass(frozen=True)
class Step:
    """The state of a run when it made a request, saved so that the run can resume with the answer."""

    candidates: dict[str, Candidate] = field(default_factory=dict)  # by output
    labels: Dataset | None = None  # the points of all that were chosen after the first even ones
    fitted: int = 0  # how many of those the candidates had
    is_for_verdict: bool = False
    probing: Probing | None = None  # as the candidates had it
    misses: int = 0  # as a `LoopState` has these two
    first_test: int | None = None

    def with_labels(self, new: Dataset | None) -> "Step":
        if not new:
            return self
        points = Dataset(new.inputs, np.zeros(len(new)))
        if not self.labels:
            return replace(self, labels=points)
        is_new = ~np.isin(points.hashes(self.labels.inputs), self.labels.hashes())
        return replace(self, labels=self.labels.joined(points.take(is_new)))

    def save(self, folder: Path, config: Config) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        with writing.whole_folder(folder) as scratch:
            for place, candidate in enumerate(self.candidates.values()):
                candidate.save(scratch / str(place), config)
            if self.labels:
                self.labels.save(scratch / "labels.safetensors")
            facts = {name: getattr(self, name) for name in _FACTS}
            writing.write_record(scratch / "facts.json", facts | {"outputs": list(self.candidates)})

    @classmethod
    def load(cls, folder: Path) -> "Step":
        facts, labels = read_record(folder / "facts.json", "outputs"), folder / "labels.safetensors"
        candidates = {
            name: Candidate.load(folder / str(place)) for place, name in enumerate(facts["outputs"])
        }
        return cls(
            candidates, Dataset.load(labels) if labels.exists() else None, *(facts[name] for name in _FACTS)
        )


def train_by_request(
    run: Run, config: Config, prices: Path | None, earlier: Run | None, starts: Starts
) -> None:
    """Take in the answer in `prices`, and then finish the run or raise `Waiting`."""
    pricer = cast(External, config.pricer)
    if open_axis(config.model, cast(Box, config.box())):
        raise InputError("model: an asymptotic model's tails take more requests than an external pricer has")
    if pricer.rounds < 2 and config.tolerance:
        raise InputError(
            "pricer.rounds: a verdict needs at least 2, as its points depend on the fitted model"
        )
    exchange = Exchange(run.path / REQUESTS, pricer.rounds, pricer.outputs)
    if prices:
        answer = exchange.receive(prices, keep_failures=pricer.on_failure == "skip")
        if pricer.on_failure == "stop" and answer.failed.any():
            raise PricerError(
                f"{answer.error(int(answer.failed.argmax()), 'has no price')}, and pricer.on_failure is stop."
                f" The other prices are kept, and the {answer.failed.sum():,} without one stay pending"
            )
    exchange.wait()
    config = _with_bumps(config)
    labeller = _request_labeller(config, exchange)
    config, judged = _Requests(run, config, labeller, earlier, starts).answered()
    labeller.tally.calls = 0  # the exchange has counted them
    note = f"The pricer was sent {len(exchange.requests)} of at most {pricer.rounds} requests."
    for name, each in judged.items():
        splits = each.state.splits
        splits = replace(splits, pricer_calls=exchange.calls, notes=[*splits.notes, note])
        judged[name] = replace(each, state=replace(each.state, splits=splits))
    if config.outputs:
        conclude_outputs(run, config, splits, judged, labeller)
    else:
        conclude(run, config, judged["price"], labeller)
    for folder in (STEPS, ROUNDS):
        shutil.rmtree(run.path / folder, ignore_errors=True)


def _with_bumps(config: Config) -> Config:
    """Greeks with a limit are judged at a desk's 1%, as trying smaller bumps would take requests."""
    tolerance, box = config.tolerance or Tolerance(), cast(Box, config.box())
    greeks = (greek for name in config.outputs or ["price"] for greek in tolerance.of_output(name).greeks)
    bumps = {
        name: "1%"
        if name == Roles.of(box.ranges()).spot or name in box.fixed
        else 0.01 * float(np.ptp(box.sampled[name]))
        for greek in greeks
        for name in Quantity.named(greek).inputs
    }
    test = config.test.model_copy(update={"bump": bumps | config.test.bump})
    return config.model_copy(update={"test": test})


def _price(labeller: Labeller, points: Points) -> Column:
    return labeller.prices(points).price


def _request_labeller(config: Config, exchange: Exchange) -> RequestLabeller:
    """A labeller on the exchange. Its cost is declared, as it cannot be measured."""
    pricer, box = cast(External, config.pricer), cast(Box, config.box())
    cost = {"cost": pricer.cost or 1.0}
    pricer = pricer.model_copy(update=cost).through(exchange)
    reference = config.model_copy(update={"pricer": pricer}).reference_pricer()
    reference = reference and reference.model_copy(update=cost)
    return RequestLabeller(
        pricer, box, Workers(jobs=1), tally=Tally(box=box), reference_pricer=reference, remembers=False
    )


@dataclass(frozen=True)
class _Requests:
    run: Run
    config: Config
    labeller: RequestLabeller
    earlier: Run | None
    starts: Starts

    def answered(self) -> tuple[Config, dict[str, Judged]]:
        """One step, once every request is answered: the verdicts, or `Waiting` for the next request."""
        exchange = self.labeller.exchange
        step = Step.load(self.run.path / STEPS / str(len(exchange.requests))) if exchange.requests else Step()
        first = self._first(step)
        step, judged = self._checked(first, step) if step.candidates else (step, {})
        if not judged:
            wanted = exchange.wanted
            step = replace(step, probing=self._probed(first), is_for_verdict=False)
            # Labels that are not adaptive are fitted once, when probing has nothing more to ask.
            if self.config.method == "adaptive" or exchange.wanted == wanted or exchange.left < 2:
                step = self._planned(first, step)
            self._send(step, first)
            judged = self._judged(first, step)  # nothing was wanted, or no request is left
        return with_found(self.config, step.probing), judged

    def _loops(self, step: Step) -> dict[str, OutputLoop]:
        config = with_found(self.config, step.probing)
        if not config.outputs:
            return {"price": OutputLoop(self.run, config, self.labeller, self.starts)}
        return {
            name: OutputLoop(
                begin_output(self.run, config, name),
                config.of_output(name),
                replace(self.labeller, output=name),
                self.starts if name == config.outputs[0] else (),
            )
            for name in config.outputs
        }

    def _send(self, step: Step, first: Splits | None) -> None:
        exchange = self.labeller.exchange
        if not (exchange.left and exchange.wanted):
            return
        if first and not first.train.noise.present:
            limits = (self.config.tolerance or Tolerance()).of_output(exchange.outputs[0]).by_statistic()
            exchange.want_again(_DRIFT * min(limits.values(), default=0.01 * np.ptp(first.train.price)))
        step.save(self.run.path / STEPS / str(len(exchange.requests) + 1), self.config)
        exchange.send()

    def _first(self, step: Step) -> Splits:
        """The even labels and the test points. Checks that depend on their prices join the next request."""
        config, exchange, shared = self.config, self.labeller.exchange, self.labeller.pricer.labels_per_call()
        count = cast(int, config.samples)
        if config.method == "adaptive":
            skipped = 2 ** max(5 - exchange.rounds, 0)  # what fewer requests than usual would have added
            count = min(_FIRST_PER_INPUT * (len(self.labeller.box.sampled) + 1) * shared * skipped, count)
        labeller = replace(self.labeller, tally=Tally(box=self.labeller.box))
        try:
            with progress.shown_by(progress.silent):
                return self._with_noise(gather(config, labeller, self.earlier, first=count), labeller)
        except PricerError:
            if not (exchange.wanted and exchange.left):
                raise
        # No price has come back yet. The labels are wanted by now, and the rest joins them.
        with labeller.rehearsing(lambda points, output: normal_at(point_hashes(points))) as labeller:
            few = even_labels(config, labeller, min(count, _REPEATS * shared), ())
            splits = Splits(few.take(np.arange(count) % len(few)), few, "")
            self._with_noise(with_test_points(splits, labeller, config, config.test_plan()), labeller)
        self._probed(None)
        self._send(step, None)
        raise AssertionError("a request was due")

    def _with_noise(self, splits: Splits, labeller: Labeller) -> Splits:
        """The splits with their noise, from a few labels that the first request prices twice.

        The usual check picks its points by their prices, so its answers would come a request later.
        """
        box, shared = labeller.box, labeller.pricer.labels_per_call()
        for name in reversed(self.labeller.exchange.outputs):
            own, splits = labeller.of_output(name), splits.of_output(name)
            few = even_labels(self.config, own, min(cast(int, self.config.samples), _REPEATS * shared), ())
            few, train = few.take(slice(None, None, shared)), splits.train
            noise = second_call(partial(_price, own), few, box, self.config.full_structure())
            if noise.present and not train.noise.present and not self.labeller.exchange.guess:
                train = replace(train, noise=noise, std=own.prices(box.filled(train.inputs)).std)
                splits = replace(splits, train=train, test=replace(splits.test, noise=noise))
        return splits

    def _probed(self, first: Splits | None) -> Probing | None:
        """The levels and dates as far as they can be told. More is asked only if a fit can still use it."""
        box, exchange, config = self.labeller.box, self.labeller.exchange, self.config
        priced, none = exchange.priced(self.labeller.external.args), np.empty(0)
        known = np.column_stack([priced.get(name, none) for name in box.sampled])
        lines = {}
        for name in exchange.outputs:
            is_noisy = bool(first and first.train.of_output(name).noise.present)
            lines[name] = Lines(box, known, priced.get(name, none), is_noisy=is_noisy)
        samples = _THOROUGH if config.method == "adaptive" else min(cast(int, config.samples), _THOROUGH)
        config = config.with_method("sobol").model_copy(update={"samples": samples})
        # A plain labeller, as its failures are not kept.
        labeller = Labeller(self.labeller.pricer, box, Workers(jobs=1), remembers=False)
        with exchange.guessing(lambda points, name: lines[name](points)), exchange.closed(exchange.left < 2):
            before = exchange.guesses
            try:
                with progress.shown_by(progress.silent):
                    probing = probe(config, blended(labeller))
            except InputError:
                if exchange.guesses == before:  # else it may be a guess that contradicts the config
                    raise
                probing = None
            more = np.vstack([rows for each in lines.values() for rows in each.more])
            points = box.filled(dict(zip(box.sampled, more.T, strict=True)))
            exchange.want(self.labeller.external.numbers(points, box), self.labeller.external.args)
        return probing

    def _state(self, first: Splits, step: Step) -> LoopState:
        """The loop's state from the answers: the candidates' labels, test points and other prices."""
        labeller, exchange = self.labeller, self.labeller.exchange
        splits = replace(first, probing=step.probing)
        with exchange.closed(), progress.shown_by(progress.silent):
            if labels := self._labels(step, slice(step.fitted)):
                splits = replace(splits, train=first.train.joined(labels))
            if step.misses and step.is_for_verdict:
                splits = with_test_points(splits, labeller, self.config, self._plan(step))
        priced = exchange.priced(labeller.external.args)
        prices = Prices.of_named({name: priced[name] for name in exchange.outputs}, self.config.outputs)
        labeller.tally.record(priced, prices, labeller.output_name)
        splits = counted(splits, labeller)
        if splits.seen and (step.is_for_verdict or not step.misses):  # else a verdict has used them
            held_out = splits.test.joined(*filter(None, [splits.edges])).hashes(splits.seen.inputs)
            splits = replace(splits, seen=splits.seen.take(~np.isin(splits.seen.hashes(), held_out)))
        return LoopState(splits, misses=step.misses, first_test=step.first_test)

    def _plan(self, step: Step) -> TestPlan:
        plan = with_found(self.config, step.probing).test_plan()
        return plan.retried(step.misses + 1, step.first_test) if step.first_test else plan

    def _labels(self, step: Step, rows: slice) -> Dataset | None:
        points = step.labels and step.labels.take(rows)
        return points and self.labeller.training_at(
            points.inputs, asked_derivatives(self.config, self.labeller)
        )

    def _checked(self, first: Splits, step: Step) -> tuple[Step, dict[str, Judged]]:
        """Measure the candidates on the prices that came back, and judge them unless those show a miss."""
        exchange, state, loops = self.labeller.exchange, self._state(first, step), self._loops(step)
        with exchange.closed(), progress.shown_by(progress.silent):
            new = self._labels(step, slice(step.fitted, None))
        if new:
            measured = {
                name: loops[name].measured(state, each, new) for name, each in step.candidates.items()
            }
            step = replace(step, candidates=measured)
        ratios = [each.rounds[-1]["shortfall"] or 0.0 for each in step.candidates.values() if each.rounds]
        may_go_on = bool(exchange.left and new)
        if not step.is_for_verdict or (may_go_on and max(ratios, default=0.0) > MARGIN):
            return step, {}
        judged = self._judged(first, step)
        noises = {name: each.validation.metrics["noise"] or {} for name, each in judged.items()}
        if undecided := [name for name, noise in noises.items() if noise.get("undecided")]:
            # A simulation's worst points are known only now, and more prices there may settle it.
            for name in undecided:
                loops[name].rehearsed(state, step.candidates[name], self._plan(step), self.config)
            self._send(step, first)
        if not may_go_on or all(each.validation.metrics["passed"] is not False for each in judged.values()):
            return step, judged
        progress.log.info("The verdict missed, so the run goes on.")
        return replace(step, misses=step.misses + 1, first_test=step.first_test or len(state.splits.test)), {}

    def _judged(self, first: Splits, step: Step) -> dict[str, Judged]:
        state = self._state(first, step)
        return {name: loop.judged(state, step.candidates[name]) for name, loop in self._loops(step).items()}

    def _planned(self, first: Splits, step: Step) -> Step:
        """Fit every output, and rehearse the next labels and perhaps the verdict on those fits."""
        loops, before = self._loops(step), step.candidates
        step = self._fitted(first, self._with_worst_seen(first, step), before)
        if self.labeller.exchange.left <= 2:  # or the verdict would count a price that is known to be missed
            more = self._with_worst_seen(first, step)
            step = step if more.labels is step.labels else self._fitted(first, more, before)
        state, now = self._state(first, step), step.candidates
        needs = {name: loop.need(state, before.get(name), now[name]) for name, loop in loops.items()}
        size, is_noisy = len(state.splits.train), state.splits.train.noise.present
        limits_max = any((loop.config.tolerance or Tolerance()).limits_max() for loop in loops.values())
        # A simulation's largest error takes one request to find, and another to price again.
        left = self.labeller.exchange.left - (is_noisy and limits_max)
        room = (cast(int, self.config.samples) - size) * any(loop.is_adaptive for loop in loops.values())
        # The output furthest from its limit chooses the labels, which grow equally in each request left.
        furthest = max(needs, key=lambda name: needs[name])
        growth = np.clip(needs[furthest][1] ** (1.0 / max(left - 1, 1)), *_GROWTH[is_noisy])
        count = (
            int((growth - 1.0) * size) if left > 1 else _CHECKS * (left > 0 and limits_max and not is_noisy)
        )
        if count := min(count, room):
            new = loops[furthest].chosen(state, before.get(furthest), now[furthest], count)
            step = step.with_labels(new)
        is_early = self._wants_scaling(first, next(iter(now.values())))
        if left > 1 and (is_early or (room and needs[furthest][0] > _HOPEFUL)):
            return step
        stopped = Stop.FULL if not room else Stop.MET if left > 1 else Stop.ASKED_ALL
        for name, loop in loops.items():
            fit = replace(now[name].fit, stopped=stopped) if loop.is_adaptive else now[name].fit
            now[name] = loop.rehearsed(state, replace(now[name], fit=fit), self._plan(step), self.config)
        return replace(step, candidates=now, is_for_verdict=True)

    def _wants_scaling(self, first: Splits, candidate: Candidate) -> bool:
        """Want the prices at other spots that confirm a declared scaling for the next model."""
        exchange, structure = self.labeller.exchange, self.config.full_structure()
        if not structure.scales_with or len(exchange.requests) > 1:
            return False
        with (
            self.labeller.rehearsing(lambda points, output: candidate.model.price(dict(points))) as labeller,
            suppress(InputError),
        ):
            confirmed_range(labeller, first.train, structure, np.inf)
        return True

    def _fitted(self, first: Splits, step: Step, before: Mapping[str, Candidate]) -> Step:
        step = replace(step, fitted=len(step.labels or ()))
        state = self._state(first, step)
        fits = {name: loop.fitted(state, before.get(name)) for name, loop in self._loops(step).items()}
        return replace(step, candidates=fits)

    def _with_worst_seen(self, first: Splits, step: Step) -> Step:
        """Add the worst points seen to the labels; none if labels need derivatives, bumps or shared calls."""
        plan = self._plan(step)
        is_bumped = asked_derivatives(self.config, self.labeller) or plan.greeks or self.config.test.bump
        if is_bumped or self.labeller.pricer.per_call:
            return step
        state, loops = self._state(first, replace(step, fitted=len(step.labels or ()))), self._loops(step)
        size = len(state.splits.train)
        most = max(min(size // 4, cast(int, self.config.samples) - size), 0) // len(loops)
        for name, candidate in step.candidates.items():
            step = step.with_labels(loops[name].worst_seen(state, candidate.model, most))
        return step
