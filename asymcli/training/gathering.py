"""Get a run's labels and test sets from its pricer, its file or an earlier run."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asymcli import __version__
from asymcli.config.load import load_stored
from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Box, Points
from asymcli.core.errors import InputError, suggestion
from asymcli.core.metrics import Probing
from asymcli.fitting.adaptive.schedule import CHEAP_SECONDS, first_labels
from asymcli.fitting.coordinates import spread
from asymcli.fitting.tails.lines import check_lines
from asymcli.labels.dataset import Dataset
from asymcli.labels.declarations import check_bounds, check_shapes, check_slopes, confirmed_range
from asymcli.labels.file.prices import where
from asymcli.labels.file.read import DataSettings, read_labels
from asymcli.labels.file.split import subsample
from asymcli.labels.labelling import Labeller, Tally
from asymcli.labels.repeats import measured_noise
from asymcli.pricers.engine import Prices
from asymcli.runs import Run
from asymcli.runs.run import CONFIG, LABELS, REQUESTED
from asymcli.runs.splits import Splits
from asymcli.structure import Structure
from asymcli.system.parallel import Workers
from asymcli.system.progress import log, shown_by, silent
from asymcli.training.labels import (
    FEWEST_PER_SPAN,
    asked_derivatives,
    even_labels,
    is_within,
    most_labels,
    tail_spans,
    topped_up,
)
from asymcli.training.probing import from_labels, probe, with_found
from asymcli.validation.greeks import check_measurable
from asymcli.validation.probes import TestPlan, edge_count, faces_and_corners

_NO_PART_IN_PRICES = {"cost", "rounds", "batch", "timeout", "retries", "on_failure"}
_WIDER = 1.25  # a range that grows by more may hold other levels or dates

_FAILED = "The pricer failed at"
_SCALING_SHARE = 0.25  # of the tightest limit


@dataclass(frozen=True)
class Inheritance:
    """What a run takes over from an earlier one."""

    labels: Dataset
    covered: Box
    probing: Probing | None  # what the earlier run found, if there is no call to look again

    def count_in(self, labels: Dataset) -> int:
        return int(np.isin(self.labels.hashes(labels.inputs), labels.hashes()).sum())


def inheritance(earlier: Run, config: Config, labeller: Labeller) -> Inheritance | None:
    """The earlier run's labels and structure, if this run's pricer would give them again."""
    before, stored = load_stored(earlier.path / CONFIG), Splits.load(earlier.path / LABELS)
    covered, labels = before.box(), stored.train
    if not (reason := _difference(earlier, before, config, labeller, labels)):
        labels = labels.take(is_within(labels.inputs, labeller.box))
        if len(labels) < 2:
            reason = "they lie outside this box"
        elif not labeller.confirms(labels):
            reason = "the function no longer gives them"
    if reason or not covered:
        log.info("The labels of run %s are not used, as %s; only its weights are.", earlier.id, reason)
        return None
    if stored.failed and (failed := stored.failed.take(is_within(stored.failed.inputs, labeller.box))):
        labeller.tally.failed.append(failed)  # or the domain would cover them again
        labeller.tally.cause = f"failed there in run {earlier.id}"
    is_alike = load_stored(earlier.path / REQUESTED).structure == config.structure
    is_known = stored.probing and is_alike and not _may_hold_more(before, covered, labeller.box)
    return Inheritance(
        labels, covered, stored.probing | {"calls": 0} if stored.probing and is_known else None
    )


def _difference(earlier: Run, before: Config, config: Config, labeller: Labeller, labels: Dataset) -> str:
    """Why the earlier labels may not be this pricer's, if the settings show it."""
    pricer, box, covered = labeller.pricer, labeller.box, before.box()
    if not (before.pricer and covered):
        return "they came from a file"
    if before.pricer.model_dump(exclude=_NO_PART_IN_PRICES) != pricer.model_dump(exclude=_NO_PART_IN_PRICES):
        return "the pricer or its settings differ"
    if before.outputs != config.outputs:
        return "the outputs differ"
    if sorted(earlier.environment["hashes"].values()) != sorted(config.source_hashes().values()):
        return "the pricer's files have changed"
    if not pricer.opaque and earlier.environment["versions"]["asymcli"] != __version__:
        return "another version of the pricer made them"
    if covered.fixed != box.fixed or covered.sampled.keys() != box.sampled.keys():
        return "the fixed inputs differ"
    return (
        "" if labels.derivatives.keys() >= {*asked_derivatives(config, labeller)} else "they lack derivatives"
    )


def _may_hold_more(before: Config, covered: Box, box: Box) -> bool:
    """Dates recur, so any more of their input may hold another."""
    for name, (low, high) in box.sampled.items():
        start, end = covered.sampled[name]
        growth = (max(high, end) - min(low, start)) / (end - start)
        if growth > (1.0 if (before.structure.dates or {}).get(name) else _WIDER):
            return True
    return False


def labeller_for(config: Config, workers: Workers, cache: Path | None) -> Labeller | None:
    """The config's pricer with its cache and workers; None for a file."""
    box = config.box()
    if not (config.pricer and box):
        return None
    return Labeller(config.pricer, box, workers, cache, Tally(box=box), config.reference_pricer())


def gather(
    config: Config, labeller: Labeller | None, earlier: Run | None = None, first: int | None = None
) -> Splits:
    """A run's labels and test sets. An adaptive run gets only its first round's labels.

    With `first` it gets so many, and nothing is probed.
    """
    started, hashes = time.perf_counter(), config.source_hashes()
    if labeller:
        splits = _from_pricer(
            config, labeller, inheritance(earlier, config, labeller) if earlier else None, first
        )
    else:
        assert config.data
        structure = config.full_structure()
        tolerance = (config.tolerance or Tolerance()).of_output(next(iter(config.outputs), "price"))
        splits = _from_file(config.data, config.samples, config.seed, config.test_seed(), tolerance.greeks)
        splits = replace(splits, probing=from_labels(config, splits.train))
        check_bounds(splits.train, structure, Structure(), is_exact=False)
        check_shapes(splits.train, structure, Structure())
        check_lines(splits.train, structure, Structure(), config.model)
    return replace(splits, hashes=hashes, label_seconds=time.perf_counter() - started)


def _from_pricer(
    config: Config, labeller: Labeller, inherited: Inheritance | None, count: int | None
) -> Splits:
    most = most_labels(config, labeller)
    probing = inherited.probing if inherited else None
    if is_probed := count is None:
        _check_limits(config, labeller)
        probing = probing or probe(config.model_copy(update={"samples": most}), blended(labeller))
    requested, config = config, with_found(config, probing)
    spans = tail_spans(config, labeller, most)
    if count is None and config.method == "adaptive":
        count = min(max(first_labels(labeller), FEWEST_PER_SPAN * len(spans)), most)
    count = count or most
    if inherited:
        train = topped_up(config, labeller, inherited.labels, inherited.covered, count, spans)
    else:
        train = even_labels(config, labeller, count, spans)
    if labeller.pricer.opaque and (not inherited or train.noise.state == "unknown"):
        train = _with_noise(train, labeller, config)
    if is_probed:
        probing = from_labels(requested, train, probing)
    anchor_range = _checked(train, labeller, config, is_new=not inherited)
    return replace(
        counted(with_test_points(Splits(train, train, ""), labeller, config, config.test_plan()), labeller),
        anchor_range=anchor_range,
        probing=probing,
        tail_spans=spans,
        reused=inherited.count_in(train) if inherited else 0,
    )


@dataclass(frozen=True)
class _Blended(Labeller):
    """A weighted sum of all outputs has every level and date of theirs, so that one probe serves them all."""

    weights: tuple[float, ...] = ()

    def prices(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        prices = super().prices(points, derivatives)
        parts = zip(self.weights, (prices, *prices.others.values()), strict=False)
        return Prices(np.sum([weight * each.price for weight, each in parts], axis=0))


def blended(labeller: Labeller) -> Labeller:
    """A labeller whose price is a weighted sum of all the pricer's outputs, for probing."""
    if len(labeller.pricer.outputs) < 2:
        return labeller
    few = labeller.training(8, "sobol", 0, ())
    # Unequal weights, lest two outputs' kinks cancel.
    weights = [
        (1 + place) ** -0.5 / spread(each.price) for place, each in enumerate((few, *few.others.values()))
    ]
    return _Blended(**vars(labeller), weights=tuple(weights))


def _with_noise(labels: Dataset, labeller: Labeller, config: Config, *, keeps_std: bool = False) -> Dataset:
    """With the noise that a second call shows in each output."""
    for name in (*labels.others, labels.output):
        labels = labels.of_output(name)
        noise = measured_noise(labeller.of_output(name), labels, config.full_structure())
        # Errors that all labels share say nothing of how to weigh one against another.
        labels = replace(labels, noise=noise, std=None if noise.shared and not keeps_std else labels.std)
    return labels


def _check_limits(config: Config, labeller: Labeller) -> None:
    """Before labels are paid for."""
    varying = config.full_structure().greek_inputs(labeller.box.sampled)
    for name in config.test.bump.keys() - set(varying):
        raise InputError(f"test.bump.{name}: the surrogate has no Greek in it; {suggestion(name, varying)}")
    for name in config.outputs or ["price"]:
        tolerance = (config.tolerance or Tolerance()).of_output(name)
        if labeller.pricer.opaque and any(
            greek.startswith("d2_") or config.test.bump for greek in tolerance.greeks
        ):
            reference = labeller.of_output(name).reference
            few = reference.training(16, "sobol", config.seed, ())
            few = replace(few, noise=measured_noise(reference, few, config.full_structure()))
            with shown_by(silent):
                check_measurable(reference, few, config.test_plan(), tolerance)


def _checked(
    train: Dataset, labeller: Labeller, config: Config, *, is_new: bool
) -> tuple[float, float] | None:
    """Refuse labels that contradict what is declared, and say how far a declared scaling holds."""
    structure, proven = config.full_structure(), labeller.pricer.structure(labeller.box)
    check_bounds(train, structure, proven, is_exact=not train.noise.present and not train.noise.shared)
    check_shapes(train, structure, proven)
    check_lines(train, structure, proven, config.model)
    if labeller.pricer.opaque and is_new:
        check_slopes(labeller, train)
    if structure.scales_with == proven.scales_with:
        return None
    limits = (config.tolerance or Tolerance()).by_statistic().values()
    allowed = _SCALING_SHARE * min(limits, default=0.004 * spread(train.price))
    return confirmed_range(labeller, train, structure, allowed)


def with_test_points(splits: Splits, labeller: Labeller, config: Config, plan: TestPlan) -> Splits:
    """With new random points, faces and corners, priced by the reference."""
    train, tester, seconds = (
        splits.train,
        replace(labeller.reference, box=plan.box),
        labeller.seconds_per_price(),
    )
    # An adaptive run saves calls of an exact function, so its verdict takes only as many as it needs.
    is_dear = labeller.pricer.opaque and labeller.seconds_per_call() >= CHEAP_SECONDS
    spare = 0.0 if is_dear and config.method == "adaptive" and not train.noise.present else plan.seconds
    samples = plan.samples or labeller.default_test_samples(len(train), spare, plan.fewest)
    before = labeller.tally.calls
    test = tester.testing(samples, plan.seed, plan.greeks, plan.stream)
    if not plan.samples and len(test) < min(plan.fewest, samples):  # the pricer failed at some
        test = tester.testing(int(1.1 * samples**2 / len(test)), plan.seed, plan.greeks, plan.stream)
    count = edge_count(min(samples, 2 * samples // labeller.pricer.labels_per_call()))
    points = faces_and_corners(plan.box, count, plan.seed, plan.stream)
    edges = tester.dataset(
        {name: points[name] for name in plan.box.sampled}, tester.prices(points, plan.greeks), plan.greeks
    )
    if labeller.pricer.opaque:
        if labeller.reference_pricer:
            test = _with_noise(test, tester, config, keeps_std=True)
        else:
            others = {
                name: replace(each, noise=train.of_output(name).noise) for name, each in test.others.items()
            }
            test = replace(test, noise=train.noise, others=others)
    calls = labeller.tally.calls - before
    return replace(
        splits, test=test, edges=edges, tested_on="unseen points", pricer_seconds=seconds, test_calls=calls
    )


def counted(splits: Splits, labeller: Labeller) -> Splits:
    """With the calls, prices and failures of the labeller's tally, which starts again."""
    tally = labeller.tally
    parts = [each.prices_only() for each in (splits.seen, *tally.seen) if each]
    outputs = [splits.of_output(name) for name in (splits.train.output, *splits.train.others)]
    is_exact = any(not (each.train.noise.present or each.test.noise.present) for each in outputs)
    seen = (
        parts[0].joined(*parts[1:]).distinct().of_output(splits.train.output) if parts and is_exact else None
    )
    splits = replace(splits, seen=seen, pricer_calls=splits.pricer_calls + tally.calls)
    failures, tally.calls, tally.failed, tally.seen = list(filter(None, tally.failed)), 0, [], []
    if not failures:
        return splits
    failed = failures[0].joined(*failures[1:], *filter(None, [splits.failed])).distinct()
    every = failed.joined(splits.priced())
    note = f"{_FAILED} {len(failed):,} of {len(every):,} points, which are left out: it {tally.cause}."
    notes = [each for each in splits.notes if not each.startswith(_FAILED)]
    return replace(splits, failed=failed, notes=[*notes, note + where(every, np.isnan(every.price))])


def _from_file(
    data: DataSettings, samples: int | None, seed: int, test_seed: int, limited: Collection[str]
) -> Splits:
    labels = read_labels(data, test_seed)
    train, notes = labels.train, list(labels.notes)
    for greek in limited:
        if greek not in labels.test.columns():
            raise InputError(f"tolerance.greeks.{greek}: the test rows have no column to measure it against")
    if samples and samples < len(train):
        train = subsample(train, samples, seed)
    elif samples and samples > len(train):
        notes.append(f"samples is {samples:,}, but the file has {len(train):,} rows to fit on")
    for note in notes:
        log.info("%s", note)
    tested_on = "held-out rows" if labels.held_out else f"rows of {Path(str(data.test)).name}"
    return Splits(train, labels.test, tested_on, notes=notes)
