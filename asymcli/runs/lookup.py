"""From what a user types to a run: an id, a folder, a name, a unique prefix or `latest`."""

import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from asymcli.core.errors import InputError, suggestion
from asymcli.core.wording import first_few
from asymcli.runs.run import ENVIRONMENT, METRICS, MODEL, Run, id_start
from asymcli.system.progress import log

PathLike = str | os.PathLike[str]

_LISTED = ("finished", "passed", "model", "loss", "samples", "price", "seconds")


def runs_folder(runs_dir: PathLike | None = None) -> Path:
    """Where runs are kept: `runs_dir`, else `$ASYMCLI_RUNS`, else `./runs`."""
    folder = Path(runs_dir or os.environ.get("ASYMCLI_RUNS") or "runs").expanduser().resolve()
    if folder.is_file():
        raise InputError(f"{folder}: runs are kept in a folder, and this is a file")
    return folder


def label_cache(runs_dir: PathLike | None = None) -> Path:
    """The folder of cached labels, beside the runs."""
    return runs_folder(runs_dir) / ".cache"


def all_runs(runs_dir: PathLike | None = None) -> list[Run]:
    """Every run in the folder, finished or not, in order of id."""
    paths = sorted(runs_folder(runs_dir).glob("[!.]*"))
    return [Run(path) for path in paths if _is_run(path)]


def list_runs(runs_dir: PathLike | None = None) -> list[dict[str, Any]]:
    """Each run's status and errors, in the order that they finished, with unfinished runs last."""
    rows = []
    for run in all_runs(runs_dir):
        try:
            metrics: Mapping[str, Any] = run.metrics if run.finished else {}
            status = {True: "passed", False: "failed", None: "done"}[run.passed] if metrics else "unfinished"
        except InputError as error:
            log.warning("%s", error)
            metrics, status = {}, "unreadable"
        name = next(iter(known_names([run])), None)
        row: dict[str, Any] = {"run": run.id, "name": name, "path": str(run.path), "status": status}
        rows.append(row | {key: metrics.get(key) for key in _LISTED})
    return sorted(rows, key=lambda row: (not row["finished"], row["finished"] or ""))


def known_names(runs: list[Run]) -> list[str]:
    """The names that the runs' configs gave them. A run that cannot be read is passed over."""
    names = set()
    for run in runs:
        with suppress(InputError):
            names.add(run.name)
    return sorted(filter(None, names))


def find_run(name: PathLike | Run, runs_dir: PathLike | None = None) -> Run:
    """The finished run that `name` means. It must be in a format that we can read."""
    run = _meant(name, runs_dir, finished=True)
    if not run.finished:
        raise InputError(f"run {run.id} has not finished; if it was stopped, `{resume_command(run)}` goes on")
    _ = run.metrics
    return run


def find_unfinished(name: PathLike | Run, runs_dir: PathLike | None = None) -> Run:
    """The stopped run that `name` means, to resume it."""
    run = _meant(name, runs_dir, finished=False)
    if run.finished:
        raise InputError(f"run {run.id} has already finished, so there is nothing to resume")
    return run


def resume_command(run: Run) -> str:
    """The shell command that resumes this run."""
    name = run.id if run.path.parent == runs_folder() else str(run.path)
    return f"asymcli train --resume {shlex.quote(name)}"


def _is_run(path: Path) -> bool:
    return (path / ENVIRONMENT).is_file() or ((path / METRICS).is_file() and (path / MODEL).is_file())


def _newest(runs: list[Run]) -> Run:
    # By the recorded time, which a copy keeps. An unreadable run may be the newest, so it is an error.
    return max(runs, key=lambda run: run.metrics["finished"] if run.finished else run.environment["started"])


def _meant(given: PathLike | Run, runs_dir: PathLike | None, *, finished: bool) -> Run:
    """Of the runs with this name, the newest whose state matches `finished`, else the newest of all."""
    if isinstance(given, Run):
        return given
    text, folder = os.fspath(given), runs_folder(runs_dir)
    if not text:
        raise InputError("the run's name is empty; give an id, a name, a folder or 'latest'")
    for path in (Path(text).expanduser(), folder / text) if given != "latest" else ():
        if _is_run(path):
            return Run(path.resolve())
    runs, start = all_runs(folder), f"{id_start(text)}-"
    alike = [run for run in runs if given == "latest" or (run.id.startswith(start) and run.name == text)]
    if wanted := [run for run in alike if run.finished == finished]:
        return _newest(wanted)
    if given == "latest":
        raise InputError(f"there is no {'' if finished else 'un'}finished run in {folder}")
    return _newest(alike) if alike else _by_prefix(text, runs, folder)


def _by_prefix(text: str, runs: list[Run], folder: Path) -> Run:
    """A prefix must reach past the name into the date, so that `spx` never finds `spx-autocall`."""
    begun = [run for run in runs if run.id.startswith(text)]
    matches = [run for run in begun if not run.name or len(text) > len(id_start(run.name)) + 1]
    if len(matches) == len(begun) == 1:
        return matches[0]
    if matches:
        some = first_few([run.id for run in begun])
        raise InputError(f"'{text}' is the start of {len(begun)} runs' ids: {some}")
    if Path(text).exists():
        raise InputError(f"{text}: not the folder of a run")
    hint = suggestion(text, ["latest", *known_names(begun or runs), *(run.id for run in runs if not begun)])
    raise InputError(
        f"there is no run '{text}' in {folder}; {hint if len(hint) < 200 else 'see `asymcli runs`'}"
    )
