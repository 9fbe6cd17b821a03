"""Set runs side by side: their configs, and their errors on the same unseen points."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from asymcli.comparison import Candidate, Comparison, compared
from asymcli.core import capacity
from asymcli.core.errors import InputError
from asymcli.runs import Run, find_run, label_cache
from asymcli.runs.lookup import PathLike
from asymcli.serving.table import Columns, as_mapping
from asymcli.system.parallel import Workers


def compare(
    *runs: PathLike | Run | Sequence[PathLike | Run],
    data: PathLike | None = None,
    columns: Columns = (),
    samples: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    runs_dir: PathLike | None = None,
) -> Comparison:
    """Score two or more runs inside the domain that they share, on points that none of them trained on.

    The points are the table `data`, else new ones if every run has its pricer, else stored test rows.
    No run is changed.
    """
    given: list[Any] = [run for each in runs for run in (each if isinstance(each, list | tuple) else [each])]
    if len(given) < 2:
        raise InputError("give two or more runs to compare; `asymcli runs` lists them")
    if not (0 < (1 if samples is None else samples) <= capacity.SAMPLES and seed >= 0):
        raise InputError(f"--samples must be from 1 to {capacity.SAMPLES:,}, and --seed at least 0")
    candidates, table = [Candidate.of(find_run(run, runs_dir)) for run in given], Path(data) if data else None
    cache = label_cache(runs_dir)
    return compared(candidates, table, as_mapping(columns), samples, seed, Workers(jobs), cache)
