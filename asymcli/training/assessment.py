"""The end of both `train` and `eval`: gather a verdict's evidence, validate, and store the result."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asymcli.config.schema import Config
from asymcli.core.accuracy import MARGIN, Tolerance
from asymcli.core.metrics import Facts
from asymcli.core.streams import Stream, generator
from asymcli.fitting.estimators.base import Fitted
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.model import Model
from asymcli.runs import Run, writing
from asymcli.runs.run import METRICS, VALIDATION
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.system.files import sha256
from asymcli.system.progress import shown_by, silent, task
from asymcli.system.tensors import write_tensors
from asymcli.training.gathering import counted
from asymcli.training.labels import is_within
from asymcli.validation.evidence import Evidence, Findings, repeat_calls
from asymcli.validation.extremes import landmark_labels, tail_count, tail_labels
from asymcli.validation.own_error import SLOW_REPEATS
from asymcli.validation.probes import FOR_ONE_PER_CENT, TestPlan, draws, edge_count
from asymcli.validation.search import Search
from asymcli.validation.validate import Validation, validate

_LANDMARKS, _FIGURES = 96, 32  # the most calls that a slow pricer's levels and dates, and the report, take
_MOST_SEARCHED, _MOST_IF_NOISY = 2000, 500  # points
_LAST_CLIMB = 0.15  # of the search: kept for a climb from the test points, if the rest came before them


def _search_size(surrogate: Surrogate, splits: Splits) -> int:
    """The search's points: what a verdict's other checks leave of as many calls as it has test points."""
    noise = splits.test.noise.present
    others = len(splits.edges or ()) + _FIGURES + _LANDMARKS * surrogate.structure.has_pieces
    others += SLOW_REPEATS * (noise and splits.test.std is None)
    left = max(draws(splits.test), FOR_ONE_PER_CENT) - others
    left //= 1 + len(splits.train.others)  # each output's search is evidence for all
    return int(np.clip(left, 64, _MOST_IF_NOISY if noise else _MOST_SEARCHED))


def _searcher(
    surrogate: Surrogate,
    splits: Splits,
    labeller: Labeller,
    tolerance: Tolerance,
    plan: TestPlan,
    rivals: Sequence[Model] = (),
) -> Search:
    repeats, noise = 1, splits.test.noise
    if noise.present and noise.rmse and tolerance.max:
        # Enough for a standard error of half the limit, or the climb would follow the noise.
        calls = repeat_calls(labeller.seconds_per_reference(), len(splits.test))
        affordable = max(calls // (2 * _search_size(surrogate, splits)), 1)
        repeats = int(min(np.ceil((2.0 * noise.rmse / tolerance.max) ** 2), affordable))
    rng = generator(Stream.SEARCH, plan.seed, plan.stream, len(splits.train))
    reference = replace(labeller.reference, box=plan.box)
    return Search(surrogate, reference, tolerance, plan.greeks, rng, repeats, rivals)


@dataclass(frozen=True)
class EarlySearch:
    """What the search for the worst point found before any test point was looked at."""

    surrogate: Surrogate
    splits: Splits  # with the search's calls and prices
    found: Dataset | None = None
    calls: int = 0
    judged: tuple[Dataset, ...] = ()  # every price that counts, the labels included
    ratio: float = 0.0  # of their largest error to what is allowed

    @property
    def is_missed(self) -> bool:
        return self.ratio > 1.0


def search_first(
    model: Model,
    splits: Splits,
    labeller: Labeller,
    config: Config,
    plan: TestPlan,
    result: Fitted,
    may_go_on: bool,
) -> EarlySearch:
    """Most of the search, without a look at the test points, which so stay fresh if it finds a miss.

    That is only of use to a run that `may_go_on`. A simulation's miss takes the verdict's repeats to show.
    """
    splits = counted(splits, labeller)
    tolerance, surrogate = config.tolerance or Tolerance(), Surrogate(model)
    if not (may_go_on and tolerance.limits_max()) or splits.test.noise.present or plan.box != labeller.box:
        return EarlySearch(surrogate, splits)
    search = _searcher(surrogate, splits, labeller, tolerance, plan, result.rivals)
    count = int((1.0 - _LAST_CLIMB) * _search_size(surrogate, splits))
    known = [splits.train, *filter(None, [splits.seen])]
    with task("Searching for the worst point", None), shown_by(silent):
        found = search.run(known, count, stop_above=MARGIN)
    counting = filter(None, (found, *(() if splits.train.noise.present else known)))
    inside = [each.take(is_within(each.inputs, plan.box)) for each in counting]
    judged = tuple(filter(None, inside))
    ratio = max((search.excess(each).max() for each in judged), default=0.0) / MARGIN
    after = counted(splits, labeller)
    calls = after.pricer_calls - splits.pricer_calls
    return EarlySearch(surrogate, after, found, calls, judged, float(ratio))


def assess(
    surrogate: Surrogate,
    splits: Splits,
    labeller: Labeller | None,
    tolerance: Tolerance | None,
    plan: TestPlan,
    known: Findings,
    rivals: Sequence[Model] = (),
) -> tuple[Validation, float]:
    """The validation, and its seconds."""
    started, tolerance = time.perf_counter(), tolerance or Tolerance()
    evidence = Evidence(splits.test, splits.edges, splits.train, None, splits.pricer_seconds, **known)
    with task("Validating", None):
        if labeller:
            reference, count = labeller.reference, len(splits.test)
            evidence = replace(
                evidence,
                labeller=replace(reference, box=plan.box),
                call_seconds=labeller.seconds_per_reference(),
                seen=splits.seen,
                bumps=plan.bumps,
                tails=tail_labels(surrogate.function.domain, reference, plan, tail_count(count)),
                landmarks=landmark_labels(surrogate, reference, plan, edge_count(count)),
            )
            if tolerance.limits_max():
                search = _searcher(surrogate, splits, labeller, tolerance, plan, rivals)
                evidence = replace(evidence, search=_searched(search, splits, evidence))
        validation = validate(surrogate, evidence, tolerance, plan.seed)
    return validation, time.perf_counter() - started


def _searched(search: Search, splits: Splits, evidence: Evidence) -> Dataset | None:
    known = [splits.train, *filter(None, [splits.seen]), *evidence.sets().values()]
    count = _search_size(search.surrogate, splits)
    with shown_by(silent):
        if not evidence.search:
            return search.run(known, count)
        if not search.labeller.answers_at_once:
            return evidence.search
        more = replace(search, generations=2).run(known, int(_LAST_CLIMB * count), has_suspects=False)
    return evidence.search.joined(*filter(None, [more]))


def publish(run: Run, folder: Path, validation: Validation, facts: Facts) -> None:
    """Write the report and the metrics in `folder`, which is the run's own or one of its evaluations."""
    from asymcli.report.run_report import write_report

    heading = {"run": run.id, "path": str(folder), "finished": writing.now()}
    ending = {"model_sha256": sha256(run.model_path)}
    with task("Writing the report", None), writing.metrics_last(folder) as scratch:
        write_tensors(scratch / VALIDATION, validation.arrays)
        writing.write_record(scratch / METRICS, {**heading, **validation.metrics, **facts, **ending})
        write_report(scratch, run.path)
