"""All that a report shows, read back from a run's files."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.box import Column
from asymcli.runs import run as files
from asymcli.serving.surrogate import Surrogate
from asymcli.system.tensors import Arrays, read_tensors


@dataclass(frozen=True)
class Stored:
    metrics: dict[str, Any]
    arrays: Arrays
    surrogate: Surrogate
    history: dict[str, Column]  # NaN for an empty cell
    config: str
    environment: dict[str, Any]

    @classmethod
    def read(cls, folder: Path, run_folder: Path) -> "Stored":
        with (run_folder / files.HISTORY).open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
        columns = ("step", "seconds", "loss", "validation_rmse")
        return cls(
            metrics=files.read_record(folder / files.METRICS),
            arrays=read_tensors(folder / files.VALIDATION)[0],
            surrogate=Surrogate.load(run_folder / files.MODEL),
            history={name: np.array([float(row[name] or "nan") for row in rows]) for name in columns},
            config=(run_folder / files.CONFIG).read_text(encoding="utf-8"),
            environment=files.read_record(run_folder / files.ENVIRONMENT),
        )

    def under(self, prefix: str) -> Arrays:
        """The arrays whose names start with `prefix/`, by the rest of the name."""
        start = prefix + "/"
        return {
            name.removeprefix(start): array for name, array in self.arrays.items() if name.startswith(start)
        }
