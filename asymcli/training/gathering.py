"""Get a run's labels and test sets from its pricer or its file."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Points
from asymcli.core.errors import InputError, suggestion
from asymcli.fitting.adaptive.pace import CHEAP_SECONDS, first_labels
from asymcli.fitting.coordinates import spread
from asymcli.fitting.tails.contradictions import check_lines
from asymcli.labels.dataset import Dataset
from asymcli.labels.declared.bounds import check_bounds
from asymcli.labels.declared.scaling import confirmed_range
from asymcli.labels.declared.shapes import check_shapes
from asymcli.labels.declared.slopes import check_slopes
from asymcli.labels.file.prices import where
from asymcli.labels.file.read import DataSettings, read_labels
from asymcli.labels.file.split import subsample
from asymcli.labels.labelling import Labeller, Tally
from asymcli.labels.repeats import measured_noise
from asymcli.pricers.results import Prices
from asymcli.runs import Run
from asymcli.runs.splits import Splits
from asymcli.structure import Structure
from asymcli.system.parallel import Workers
from asymcli.system.progress import log, shown_by, silent
from asymcli.training.budget import most_labels
from asymcli.training.earlier import Inheritance, inheritance
from asymcli.training.probing import from_labels, probe, with_found
from asymcli.training.spreading import FEWEST_PER_SPAN, even_labels, tail_spans, topped_up
from asymcli.validation.greeks import check_measurable
from asymcli.validation.probes import TestPlan, edge_count, faces_and_corners

_FAILED = "The pricer failed at"
_SCALING_SHARE = 0.25  # of the tightest limit


def labeller_for(config: Config, workers: Workers, cache: Path | None) -> Labeller | None:
    box = config.box()
    if not (config.pricer and box):
        return None
    return Labeller(config.pricer, box, workers, cache, Tally(box=box), config.reference_pricer())


def gather(
    config: Config, labeller: Labeller | None, earlier: Run | None = None, first: int | None = None
) -> Splits:
    """Of an adaptive run, only the first round's labels. With `first`, so many, and no probing."""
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
        if labeller.pricer.opaque:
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
