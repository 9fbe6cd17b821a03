"""The files of a run, and how they are read."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from asymcli.core.errors import InputError
from asymcli.core.metrics import Metrics
from asymcli.system.files import sha256

if TYPE_CHECKING:
    from asymcli.serving.surrogate import Surrogate

FORMAT = 3

REQUESTED = "requested.yaml"
CONFIG = "config.yaml"
ENVIRONMENT = "environment.json"
LABELS = "labels"
CHECKPOINT = "checkpoint.safetensors"
MODEL = "model.safetensors"
HISTORY = "history.csv"
VALIDATION = "validation.safetensors"
REPORT = "report.html"
METRICS = "metrics.json"  # put in place last: a folder that has it is finished
EVALS = "evals"
OUTPUTS = "outputs"  # of a run with several, each of which is a run of its own


def id_start(name: str) -> str:
    """A name as it stands in an id, which is a folder's name and is typed in a shell.

    >>> id_start("SPX_v1.2"), id_start("../EUR/USD 3m")
    ('SPX_v1.2', 'EUR-USD-3m')
    """
    return re.sub(r"[^\w.-]+", "-", name).strip(".-")


def read_record(path: Path, *needed: str) -> dict[str, Any]:
    """One of a run's JSON files, which must hold the `needed` keys and be of a format that we know."""
    damaged = InputError(f"{path}: the file is truncated, damaged or not written by asymcli")
    try:
        record = json.loads(path.read_bytes())
        newer = record["format"] > FORMAT
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise damaged from error
    if newer:
        raise InputError(
            f"{path}: written in format {record['format']} by a newer asymcli; "
            f"this version reads format {FORMAT}, so upgrade it"
        )
    if any(key not in record for key in needed):
        raise damaged
    return record


@dataclass(frozen=True, init=False)
class Evaluation:
    """A folder that holds one validation of a surrogate: `metrics.json` and `report.html`."""

    path: Path

    def __init__(self, path: str | os.PathLike[str]) -> None:
        object.__setattr__(self, "path", Path(path))

    @property
    def finished(self) -> bool:
        return (self.path / METRICS).is_file()

    @cached_property
    def metrics(self) -> Metrics:
        """The content of `metrics.json`, with `path` true even if the folder has moved."""
        stored = read_record(self.path / METRICS, "passed", "price", "finished")
        return cast(Metrics, stored | {"path": str(self.path)})

    @property
    def passed(self) -> bool | None:
        """Whether the tolerance was met; None if there was none."""
        return self.metrics["passed"]

    @property
    def report_path(self) -> Path:
        return self.path / REPORT


class Run(Evaluation):
    """A trained surrogate with its config, labels and validation. Its id is its folder's name."""

    @property
    def id(self) -> str:
        is_output = self.path.parent.name == OUTPUTS and (self.path.parents[1] / REQUESTED).is_file()
        return "/".join(self.path.parts[-3 if is_output else -1 :])

    @cached_property
    def metrics(self) -> Metrics:
        return super().metrics | {"run": self.id}

    @cached_property
    def environment(self) -> dict[str, Any]:
        return read_record(self.path / ENVIRONMENT, "started", "hashes", "cache")

    @property
    def name(self) -> str | None:
        """The `name` in its config, if there is one."""
        return self.environment.get("name") if (self.path / ENVIRONMENT).is_file() else None

    @property
    def model_path(self) -> Path:
        return self.path / MODEL

    def output(self, name: str) -> "Run":
        """The run of one of the config's `outputs`."""
        return Run(self.path / OUTPUTS / name)

    def miss(self) -> str | None:
        """A sentence if it missed its tolerance, in training or in a later evaluation inside its domain."""
        if self.passed is False:
            return f"run {self.id} missed its tolerance"
        for path in sorted((self.path / EVALS).glob(f"*/{METRICS}")) if self.passed else ():
            later = cast(Metrics, read_record(path, "passed", "verdict"))
            # Format 1 has no `refutes`. There it is a miss of the run's own limits with no point outside.
            is_miss = later["passed"] is False and not later["outside_domain"]
            if later.get("refutes", is_miss and _limits(later) == _limits(self.metrics)):
                return f"run {self.id} missed its tolerance in evaluation {path.parent.name}"
        return None

    def surrogate(self, *, force: bool = False) -> "Surrogate":
        """The validated surrogate. One that missed its tolerance needs `force`."""
        from asymcli.serving.surrogate import Surrogate

        surrogate = Surrogate.load(self.model_path)
        if self.finished and sha256(self.model_path) != self.metrics.get("model_sha256"):
            raise InputError(f"{self.model_path}: this is not the model that the run validated")
        if self.finished and not force and (miss := self.miss()):
            raise refusal(miss)
        return surrogate


def _limits(metrics: Metrics) -> list[tuple[str, float]]:
    return [(line["name"], line["limit"]) for line in metrics["verdict"]]


def refusal(miss: str) -> InputError:
    """The error for using a run that missed its tolerance."""
    return InputError(f"{miss}; to use it all the same, give --force, or force=True in Python")
