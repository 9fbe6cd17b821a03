"""The runs in a folder, with their errors."""

from typing import Any

from asymcli.core.errors import InputError
from asymcli.runs import Run, all_runs
from asymcli.runs.lookup import PathLike, known_names
from asymcli.system.progress import log

_SHOWN = ("finished", "passed", "model", "loss", "samples", "price", "seconds")


def list_runs(runs_dir: PathLike | None = None) -> list[dict[str, Any]]:
    """In the order that they finished, and then those that did not."""
    return sorted(
        map(_describe, all_runs(runs_dir)), key=lambda row: (not row["finished"], row["finished"] or "")
    )


def _describe(run: Run) -> dict[str, Any]:
    try:
        metrics = run.metrics if run.finished else {}
        status = {True: "passed", False: "failed", None: "done"}[run.passed] if metrics else "unfinished"
    except InputError as error:
        log.warning("%s", error)
        metrics, status = {}, "unreadable"
    name = next(iter(known_names([run])), None)
    return {"run": run.id, "name": name, "path": str(run.path), "status": status} | {
        key: metrics.get(key) for key in _SHOWN
    }
