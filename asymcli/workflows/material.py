"""All that a run needs from the pricer or the file: training labels and test sets."""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from asymcli.box import Box
from asymcli.config.checks import greek_inputs
from asymcli.config.schema import Config
from asymcli.errors import InputError
from asymcli.labels import labelling
from asymcli.labels.dataset import Dataset
from asymcli.labels.from_file import read_labels
from asymcli.parallel import Workers
from asymcli.pricers.python import PythonPricer
from asymcli.progress import log
from asymcli.runs.run import read_record
from asymcli.runs.writing import whole_folder, write_record
from asymcli.validation.probes import edge_count, faces_and_corners
from asymcli.workflows.provenance import source_hashes
from asymcli.workflows.scaling import check_scaling

_DATASETS = ("train", "test", "edges")
_FACTS = ("tested_on", "notes", "hashes", "pricer_seconds", "label_seconds")


@dataclass(frozen=True)
class Material:
    train: Dataset
    test: Dataset
    tested_on: str  # what the test points are, in words
    edges: Dataset | None = None
    notes: list[str] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    pricer_seconds: float | None = None  # for one price; None if the test prices come from a file
    label_seconds: float = 0.0

    def save(self, folder: Path) -> None:
        with whole_folder(folder) as scratch:
            for name in _DATASETS:
                if (dataset := getattr(self, name)) is not None:
                    dataset.save(scratch / f"{name}.safetensors")
            write_record(scratch / "facts.json", {name: getattr(self, name) for name in _FACTS})

    @classmethod
    def load(cls, folder: Path) -> "Material":
        facts = read_record(folder / "facts.json", *_FACTS)
        train, test, edges = (folder / f"{name}.safetensors" for name in _DATASETS)
        return cls(
            train=Dataset.load(train),
            test=Dataset.load(test),
            edges=Dataset.load(edges) if edges.exists() else None,
            **{name: facts[name] for name in _FACTS},
        )


def gather(config: Config, workers: Workers, cache: Path | None) -> Material:
    started, hashes = time.perf_counter(), source_hashes(config)
    pricer, box = config.pricer, config.box()
    if pricer and box and config.samples:
        if config.structure.scales_with and isinstance(pricer, PythonPricer):
            check_scaling(pricer, box, config.full_structure(), workers, cache)
        derivatives = list(box.sampled) if _fits_derivatives(config) else []
        train = labelling.training_labels(
            pricer, box, config.samples, config.sampling, config.seed, derivatives, workers, cache
        )
        material = with_test_points(train, config, config.test_seed(), 0, workers, cache)
    else:
        material = _from_file(config)
    return replace(material, hashes=hashes, label_seconds=time.perf_counter() - started)


def with_test_points(
    train: Dataset, config: Config, seed: int, stream: int, workers: Workers, cache: Path | None
) -> Material:
    pricer, box, test_box = config.pricer, config.box(), config.test_box()
    assert pricer and box and test_box
    samples = config.test.samples or labelling.default_test_samples(pricer, box, len(train), cache)
    greeks = _tested_greeks(config, box)
    test = labelling.test_labels(pricer, test_box, samples, seed, greeks, workers, cache, stream=stream)
    points = faces_and_corners(test_box, edge_count(samples), seed)
    prices = labelling.prices_at(pricer, points, greeks, workers, cache, box=test_box)
    sampled = {name: points[name] for name in box.sampled}
    edges = Dataset(sampled, prices.price, prices.derivatives, std=prices.std, fixed=box.fixed)
    speed = labelling.seconds_per_price(pricer, box, cache)
    return Material(train, test, "unseen points", edges, pricer_seconds=speed)


def _fits_derivatives(config: Config) -> bool:
    if config.loss.type != "auto":
        return config.loss.type == "dml"
    return config.model.type != "gpr" and config.pricer is not None and config.pricer.cheap_derivatives()


def _tested_greeks(config: Config, box: Box) -> list[str]:
    """All of them; but a user's function, whose own come with each price, is bumped only when asked."""
    names = greek_inputs(list(box.sampled), config.full_structure())
    if not isinstance(config.pricer, PythonPricer) or config.loss.type == "dml":
        return names
    limited = config.tolerance.greeks if config.tolerance else {}
    return [name for name in names if f"d_{name}" in limited or f"d2_{name}" in limited]


def _check_measurable(config: Config, test: Dataset) -> None:
    """A table can test only the Greeks that it has columns for."""
    held = [f"d_{name}" for name in test.derivatives] + [f"d2_{name}" for name in test.second_derivatives]
    for greek in config.tolerance.greeks if config.tolerance else ():
        if greek not in held:
            raise InputError(f"tolerance.greeks.{greek}: the test rows have no column to measure it against")


def _subsample(labels: Dataset, samples: int, seed: int) -> Dataset:
    """Random rows, among them one of each category's every value: the surrogate will accept them all."""
    order = np.random.default_rng(seed).permutation(len(labels))
    needed = np.zeros(len(labels), bool)
    for name in labels.categories:
        needed[np.unique(labels.inputs[name][order], return_index=True)[1]] = True
    if needed.sum() > samples:
        raise InputError(f"samples: {samples:,} rows cannot hold every value of the categories; take more")
    return labels.take(np.sort(order[np.argsort(~needed, kind="stable")[:samples]]))


def _from_file(config: Config) -> Material:
    assert config.data
    labels = read_labels(config.data, config.test_seed())
    train, notes = labels.train, list(labels.notes)
    _check_measurable(config, labels.test)
    if config.samples and config.samples < len(train):
        train = _subsample(train, config.samples, config.seed)
    elif config.samples and config.samples > len(train):
        notes.append(f"samples is {config.samples:,}, but the file has {len(train):,} rows to fit on")
    for note in notes:
        log.info("%s", note)
    tested_on = "held-out rows" if labels.held_out else f"rows of {Path(str(config.data.test)).name}"
    return Material(train, labels.test, tested_on, notes=notes)
