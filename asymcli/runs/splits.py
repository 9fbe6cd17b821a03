"""The labels that a run stores: those for training, and the test sets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from asymcli.core.metrics import Probing
from asymcli.labels.dataset import Dataset
from asymcli.runs.run import read_record
from asymcli.runs.writing import whole_folder, write_record

_DATASETS = ("train", "test", "edges", "failed", "seen")
_FACTS = ("tested_on", "notes", "hashes", "pricer_seconds", "label_seconds")  # which every format has
_FACTS_SINCE = ("pricer_calls", "anchor_range", "probing", "tail_spans", "reused", "test_calls")


@dataclass(frozen=True)
class Splits:
    """A run's training labels, its test sets, and the record of how they were got."""

    train: Dataset
    test: Dataset
    tested_on: str  # what the test points are, in words
    edges: Dataset | None = None
    notes: list[str] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    pricer_seconds: float | None = None  # for one price; None if the test prices come from a file
    label_seconds: float = 0.0
    pricer_calls: int = 0
    failed: Dataset | None = None  # the points that the pricer could not price
    anchor_range: Sequence[float] | None = None  # where a declared scaling was confirmed
    probing: Probing | None = None
    tail_spans: Sequence[Sequence[float]] = ()  # beyond the box, where an asymptotic model needs labels
    reused: int = 0  # how many of the labels come from an earlier run
    seen: Dataset | None = None  # every other exact price that the run has had
    test_calls: int = 0  # those that the test points, faces and corners took

    def of_output(self, name: str) -> "Splits":
        """The same labels, with that output as their price."""
        sets = {key: each.of_output(name) for key in _DATASETS if (each := getattr(self, key))}
        return replace(self, **sets)

    def priced(self) -> Dataset:
        """Every point at which the pricer has given a price."""
        return self.train.joined(*filter(None, [self.test, self.edges, self.seen])).distinct()

    def save(self, folder: Path) -> None:
        with whole_folder(folder) as scratch:
            for name in _DATASETS:
                if (dataset := getattr(self, name)) is not None:
                    dataset.save(scratch / f"{name}.safetensors")
            write_record(scratch / "facts.json", {key: getattr(self, key) for key in _FACTS + _FACTS_SINCE})

    @classmethod
    def load(cls, folder: Path) -> "Splits":
        facts = read_record(folder / "facts.json", *_FACTS)
        paths = {name: folder / f"{name}.safetensors" for name in _DATASETS}
        sets: dict[str, Any] = {
            name: Dataset.load(path) for name, path in paths.items() if name in _DATASETS[:2] or path.exists()
        }
        return cls(**sets, **{name: facts[name] for name in _FACTS + _FACTS_SINCE if name in facts})
