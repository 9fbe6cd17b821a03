"""From what a user types to a run: an id, a unique prefix, a folder or `latest`."""

import os
from pathlib import Path

from asymcli.core.errors import InputError, suggestion
from asymcli.runs.run import ENVIRONMENT, METRICS, MODEL, Run

PathLike = str | os.PathLike[str]


def runs_folder(runs_dir: PathLike | None = None) -> Path:
    folder = Path(runs_dir or os.environ.get("ASYMCLI_RUNS") or "runs").expanduser().resolve()
    if folder.is_file():
        raise InputError(f"{folder}: runs are kept in a folder, and this is a file")
    return folder


def label_cache(runs_dir: PathLike | None = None) -> Path:
    return runs_folder(runs_dir) / ".cache"


def all_runs(runs_dir: PathLike | None = None) -> list[Run]:
    """Finished or not, by id."""
    paths = sorted(runs_folder(runs_dir).glob("[!.]*"))
    return [Run(path) for path in paths if _is_run(path)]


def find_run(name: PathLike | Run, runs_dir: PathLike | None = None) -> Run:
    """A finished run, in a format that we can read."""
    run = _latest(runs_dir, finished=True) if name == "latest" else _named(name, runs_dir)
    if not run.finished:
        raise InputError(f"run {run.id} has not finished; if it was stopped, `{resume_command(run)}` goes on")
    _ = run.metrics
    return run


def find_unfinished(name: PathLike | Run, runs_dir: PathLike | None = None) -> Run:
    run = _latest(runs_dir, finished=False) if name == "latest" else _named(name, runs_dir)
    if run.finished:
        raise InputError(f"run {run.id} has already finished, so there is nothing to resume")
    return run


def resume_command(run: Run) -> str:
    import shlex

    name = run.id if run.path.parent == runs_folder() else str(run.path)
    return f"asymcli train --resume {shlex.quote(name)}"


def _is_run(path: Path) -> bool:
    return (path / ENVIRONMENT).is_file() or ((path / METRICS).is_file() and (path / MODEL).is_file())


def _latest(runs_dir: PathLike | None, *, finished: bool) -> Run:
    runs = [run for run in all_runs(runs_dir) if run.finished == finished]
    if not runs:
        raise InputError(f"there is no {'' if finished else 'un'}finished run in {runs_folder(runs_dir)}")
    # By the recorded time, which a copy keeps. An unreadable run may be the newest, so it is an error.
    return max(runs, key=lambda run: run.metrics["finished"] if finished else run.environment["started"])


def _named(name: PathLike | Run, runs_dir: PathLike | None) -> Run:
    if isinstance(name, Run):
        return name
    text, folder = os.fspath(name), runs_folder(runs_dir)
    if not text:
        raise InputError("the run's name is empty; give an id, a folder or 'latest'")
    for path in (Path(text).expanduser(), folder / text):
        if _is_run(path):
            return Run(path.resolve())
    runs = all_runs(folder)
    matches = [run for run in runs if run.id.startswith(text)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        some = ", ".join(run.id for run in matches[:5]) + (", …" if len(matches) > 5 else "")
        raise InputError(f"'{text}' is the start of {len(matches)} runs' ids: {some}")
    if Path(text).exists():
        raise InputError(f"{text}: not the folder of a run")
    hint = suggestion(text, ["latest", *(run.id for run in runs)])
    raise InputError(
        f"there is no run '{text}' in {folder}; {hint if len(hint) < 200 else 'see `asymcli runs`'}"
    )
