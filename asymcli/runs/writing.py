"""Writing a run so that a crash at any moment leaves it resumable or finished, and never in between."""

import csv
import io
import json
import os
import platform
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from asymcli import __version__
from asymcli.core.errors import InputError
from asymcli.runs.run import EVALS, FORMAT, HISTORY, METRICS, Evaluation, Run, id_start
from asymcli.system.files import write_atomically

_LIBRARIES = ("numpy", "scipy", "torch", "numba", "pyarrow", "safetensors", "pydantic")
_HISTORY_COLUMNS = ("step", "seconds", "loss", "validation_rmse")


def describe_environment() -> dict[str, Any]:
    """The versions and the machine, for `environment.json`."""
    versions = {"asymcli": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
        "machine": {
            "system": f"{platform.system()} {platform.release()}",
            "architecture": platform.machine(),
            "cores": os.cpu_count(),
        },
    }


def now() -> str:
    """The time in UTC, as text that sorts in order."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def slug(subject: str) -> str:
    """A short form of `subject` that is safe in a folder's name."""
    return re.sub(r"[^a-z0-9]+", "-", subject.lower())[:24].strip("-") or "run"


def new_id(subject: str, name: str | None = None) -> str:
    """A new run's id: its name or subject, the time, and four random characters."""
    start = id_start(name) if name else slug(subject)
    return f"{start}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write a JSON file that carries the format number."""
    write_atomically(path, json.dumps({"format": FORMAT, **record}, indent=2, allow_nan=False) + "\n")


def write_history(run: Run, history: Sequence[Mapping[str, Any]]) -> None:
    """Write the fit's progress as `history.csv`."""
    text = io.StringIO()
    writer = csv.DictWriter(text, _HISTORY_COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows(history)
    write_atomically(run.path / HISTORY, text.getvalue())


def read_history(folder: Path) -> dict[str, np.ndarray]:
    """The columns of a run's `history.csv`, with NaN for an empty cell."""
    rows = list(csv.DictReader((folder / HISTORY).read_text("utf-8").splitlines()))
    return {name: np.array([float(row[name] or "nan") for row in rows]) for name in _HISTORY_COLUMNS}


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    scratch = parent / f".{secrets.token_hex(6)}.partial"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` if the block succeeds. It replaces no full folder."""
    with _scratch_folder(path.parent) as scratch:
        yield scratch
        scratch.rename(path)


@contextmanager
def metrics_last(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose content then moves into `folder`, with `metrics.json` last."""
    with _scratch_folder(folder) as scratch:
        yield scratch
        for item in sorted(scratch.iterdir(), key=lambda item: item.name == METRICS):
            if item.is_dir():
                shutil.rmtree(folder / item.name, ignore_errors=True)
            item.replace(folder / item.name)


@contextmanager
def sole_writer(run: Run) -> Iterator[None]:
    """Hold the run's lock, which the system frees however the process ends."""
    lock = FileLock(run.path / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"run {run.id} is still being trained by another process") from None
    try:
        yield
    finally:
        lock.release()


def clear_leftovers(run: Run) -> None:
    """Remove the scratch files of a process that was killed. Only the sole writer may."""
    for path in run.path.glob(".*.*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def next_evaluation(run: Run) -> Iterator[Evaluation]:
    """Claim `evals/<n>/` for the first free n, and give it up if the block fails."""
    for number in count(1):
        path = run.path / EVALS / str(number)
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            break
        if not path.parent.is_dir():
            raise InputError(f"{path.parent}: evaluations are kept in a folder, and this is a file")
    try:
        yield Evaluation(path)
    except BaseException:
        shutil.rmtree(path, ignore_errors=True)
        raise
