"""Get a run's labels and test sets from its pricer or its file."""

import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from asymcli.config.schema import Config
from asymcli.core.errors import InputError
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.read import DataSettings, read_labels
from asymcli.labels.file.split import subsample
from asymcli.labels.labelling import Labeller
from asymcli.runs.material import Material
from asymcli.system.parallel import Workers
from asymcli.system.progress import log
from asymcli.validation.probes import TestPlan, edge_count, faces_and_corners
from asymcli.workflows.scaling import check_scaling


def labeller_for(config: Config, workers: Workers, cache: Path | None) -> Labeller | None:
    box = config.box()
    return Labeller(config.pricer, box, workers, cache) if config.pricer and box else None


def gather(config: Config, labeller: Labeller | None) -> Material:
    started, hashes = time.perf_counter(), config.source_hashes()
    if labeller and config.samples:
        if config.structure.scales_with and labeller.pricer.opaque:
            check_scaling(labeller, config.full_structure())
        with_slopes = config.recipe().fits_derivatives(at_hand=labeller.pricer.cheap_derivatives())
        derivatives = list(labeller.box.sampled) if with_slopes else []
        train = labeller.training(config.samples, config.sampling, config.seed, derivatives)
        material = with_test_points(train, labeller, config.test_plan())
    else:
        assert config.data
        limited = config.tolerance.greeks if config.tolerance else ()
        material = _from_file(config.data, config.samples, config.seed, config.test_seed(), limited)
    return replace(material, hashes=hashes, label_seconds=time.perf_counter() - started)


def with_test_points(train: Dataset, labeller: Labeller, plan: TestPlan) -> Material:
    samples = plan.samples or labeller.default_test_samples(len(train))
    tester = replace(labeller, box=plan.box)
    test = tester.testing(samples, plan.seed, plan.greeks, plan.stream)
    points = faces_and_corners(plan.box, edge_count(samples), plan.seed)
    prices = tester.prices(points, plan.greeks)
    sampled = {name: points[name] for name in plan.box.sampled}
    edges = Dataset(sampled, prices.price, prices.derivatives, std=prices.std, fixed=plan.box.fixed)
    return Material(train, test, "unseen points", edges, pricer_seconds=labeller.seconds_per_price())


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
