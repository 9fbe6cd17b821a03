"""Get a run's labels and test sets from its pricer or its file."""

import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import InputError
from asymcli.fitting.coordinates import spread
from asymcli.fitting.settings import ModelBlock, Recipe
from asymcli.fitting.tails.asymptotic import open_axis
from asymcli.fitting.tails.contradictions import check_lines
from asymcli.labels.dataset import Dataset
from asymcli.labels.declared.bounds import check_bounds
from asymcli.labels.declared.scaling import confirmed_range
from asymcli.labels.declared.slopes import check_slopes
from asymcli.labels.file.prices import where
from asymcli.labels.file.read import DataSettings, read_labels
from asymcli.labels.file.split import subsample
from asymcli.labels.labelling import Labeller
from asymcli.labels.repeats import with_measured_noise
from asymcli.labels.sampling import Sampling
from asymcli.labels.tails import curved_rungs, points_on
from asymcli.runs.material import Material
from asymcli.structure import Structure
from asymcli.system.parallel import Workers
from asymcli.system.progress import log
from asymcli.validation.probes import TestPlan, edge_count, faces_and_corners
from asymcli.workflows.probing import probe, with_found

_TAIL_SHARE, _FEWEST_FOR_TAILS = 0.4, 32  # of the labels; labels in all for each rung
_SCALING_SHARE = 0.25  # of the tightest limit


def labeller_for(config: Config, workers: Workers, cache: Path | None) -> Labeller | None:
    box = config.box()
    return Labeller(config.pricer, box, workers, cache) if config.pricer and box else None


def gather(config: Config, labeller: Labeller | None) -> Material:
    started, hashes = time.perf_counter(), config.source_hashes()
    probing = probe(config, labeller) if labeller else None
    config = with_found(config, probing)
    structure, tolerance = config.full_structure(), config.tolerance or Tolerance()
    if labeller and config.samples:
        train = _training_labels(labeller, config.recipe(), config.samples, config.method, structure)
        train, anchor_range = _checked(train, labeller, structure, config.model, tolerance)
        material = replace(with_test_points(train, labeller, config.test_plan()), anchor_range=anchor_range)
        calls, labeller.tally.calls = labeller.tally.calls, 0
    else:
        assert config.data
        material, calls = (
            _from_file(config.data, config.samples, config.seed, config.test_seed(), tolerance.greeks),
            0,
        )
        check_bounds(material.train, structure, Structure(), is_exact=False)
        check_lines(material.train, structure, Structure(), config.model)
    return replace(
        material,
        hashes=hashes,
        label_seconds=time.perf_counter() - started,
        pricer_calls=calls,
        probing=probing,
    )


def _training_labels(
    labeller: Labeller, recipe: Recipe, samples: int, sampling: Sampling, structure: Structure
) -> Dataset:
    with_slopes = recipe.fits_derivatives(at_hand=labeller.pricer.cheap_derivatives())
    derivatives = list(labeller.box.sampled) if with_slopes else []
    axis = open_axis(recipe.model, labeller.box)
    spans = curved_rungs(labeller, axis) if axis else []
    if not axis or not spans or samples < _FEWEST_FOR_TAILS * len(spans):
        return labeller.training(samples, sampling, recipe.seed, derivatives, structure)
    beyond = labeller.training_at(
        points_on(spans, labeller.box, axis, int(_TAIL_SHARE * samples), recipe.seed), derivatives
    )
    labels = labeller.training(samples - len(beyond), sampling, recipe.seed, derivatives, structure).joined(
        beyond
    )
    return labels.take(np.random.default_rng(recipe.seed).permutation(len(labels)))


def _checked(
    train: Dataset, labeller: Labeller, structure: Structure, model: ModelBlock, tolerance: Tolerance
) -> tuple[Dataset, tuple[float, float] | None]:
    """The labels with their noise measured, if they bear out what is declared; and how far scaling holds."""
    pricer, anchor_range = labeller.pricer, None
    if pricer.opaque:
        train = with_measured_noise(labeller, train)
    proven = pricer.structure(labeller.box)
    check_bounds(train, structure, proven, is_exact=not train.noise.present and not train.noise.shared)
    check_lines(train, structure, proven, model)
    if pricer.opaque:
        check_slopes(labeller, train)
    if structure.scales_with != proven.scales_with:
        allowed = _SCALING_SHARE * min(tolerance.by_statistic().values(), default=0.004 * spread(train.price))
        anchor_range = confirmed_range(labeller, train, structure, allowed)
    return train, anchor_range


def with_test_points(train: Dataset, labeller: Labeller, plan: TestPlan) -> Material:
    samples = plan.samples or labeller.default_test_samples(len(train))
    tester = replace(labeller, box=plan.box)
    test = tester.testing(samples, plan.seed, plan.greeks, plan.stream)
    points = faces_and_corners(
        plan.box, edge_count(min(samples, 2 * samples // labeller.pricer.labels_per_call())), plan.seed
    )
    edges = tester.dataset(
        {name: points[name] for name in plan.box.sampled}, tester.prices(points, plan.greeks), plan.greeks
    )
    material = Material(train, test, "unseen points", edges, pricer_seconds=labeller.seconds_per_price())
    if not labeller.tally.failed:
        return material
    failed = labeller.tally.failed[0].joined(*labeller.tally.failed[1:])
    every = failed.joined(train, test, edges)
    note = f"The pricer failed at {len(failed):,} of {len(every):,} points, which are left out"
    return replace(
        material,
        failed=failed,
        notes=[f"{note}: it {labeller.tally.cause}.{where(every, np.isnan(every.price))}"],
    )


def _from_file(
    data: DataSettings, samples: int | None, seed: int, test_seed: int, limited: Collection[str]
) -> Material:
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
    return Material(train, labels.test, tested_on, notes=notes)
