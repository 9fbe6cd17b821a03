"""Set runs side by side: their configs, and their errors on the same unseen points."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.comparison import Entrant, Incomparable, differences, fair, on_fresh_points, on_stored_rows
from asymcli.core import capacity
from asymcli.core.accuracy import rms
from asymcli.core.errors import InputError
from asymcli.core.names import greek_names
from asymcli.core.wording import number
from asymcli.labels.dataset import Dataset
from asymcli.runs import Run, find_run, label_cache
from asymcli.runs.lookup import PathLike
from asymcli.serving.table import Columns, as_mapping
from asymcli.system.parallel import Workers
from asymcli.validation.scores import score, statistics
from asymcli.validation.validate import strict
from asymcli.workflows.evaluate import on_file

_FEW_POINTS = 30
_NO_ERRORS: dict[str, Any] = {"price": None, "vol": None, "greeks": {}, "from_first": None}


@dataclass(frozen=True)
class Comparison:
    runs: list[dict[str, Any]]  # in the order given, each with its record and its errors
    differences: dict[str, list[Any]]  # by dotted key, each run's value
    points: int  # 0 if their errors cannot be compared; a note then says why
    tested_on: str | None
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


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
    entrants = [Entrant.of(find_run(run, runs_dir)) for run in given]
    notes = [f"{miss[0].upper()}{miss[1:]}." for each in entrants if (miss := each.run.miss())]
    lack = next(filter(None, map(_lack_of_pricer, entrants)), None)
    if (data or lack) and (samples or seed):
        raise InputError("a file's rows are scored as they are: --samples and --seed do not apply")
    try:
        if data:
            sets, tested_on = _on_table(entrants, Path(data), columns), f"rows of {Path(data).name}"
        elif lack:
            sets, tested_on = on_stored_rows(entrants)
            notes.append(f"{lack}, so all are scored against the prices stored with the {tested_on}.")
        else:
            sets, more = on_fresh_points(entrants, samples, seed, Workers(jobs), label_cache(runs_dir))
            sets, tested_on, notes = fair(entrants, sets), "fresh points", notes + more
    except Incomparable as reason:
        notes.append(f"Their errors cannot be compared: {reason}.")
        return Comparison(
            [_record(each.run) | _NO_ERRORS for each in entrants], differences(entrants), 0, None, notes
        )
    rows = [
        _record(each.run) | errors for each, errors in zip(entrants, _errors(entrants, sets), strict=True)
    ]
    return Comparison(
        strict(rows), differences(entrants), len(sets[0]), tested_on, notes + list(_doubts(entrants, sets))
    )


def _lack_of_pricer(entrant: Entrant) -> str | None:
    if entrant.config.pricer is None:
        return f"Run {entrant.run.id} has no pricer"
    try:
        entrant.config.pricer.source_hashes()
    except InputError as error:
        return f"The pricer of {entrant.run.id} is gone ({error})"
    return None


def _on_table(entrants: Sequence[Entrant], path: Path, columns: Columns) -> list[Dataset]:
    read = [
        on_file(path, as_mapping(columns), each.surrogate, each.config.data, each.splits) for each in entrants
    ]
    # A run may have its own range of sound prices, and so leave out other rows.
    rows = [np.asarray(each.test.rows) for each in read]
    shared = reduce(np.intersect1d, rows)
    return fair(
        entrants, [each.test.take(np.isin(own, shared)) for each, own in zip(read, rows, strict=True)]
    )


def _record(run: Run) -> dict[str, Any]:
    kept = ("run", "path", "passed", "model", "samples", "pricer_calls")
    return {key: run.metrics.get(key) for key in kept} | {"name": run.name}


def _errors(entrants: Sequence[Entrant], sets: Sequence[Dataset]) -> Iterator[dict[str, Any]]:
    """`from_first` is how far each run's prices are from the first run's."""
    first = None
    for entrant, labels in zip(entrants, sets, strict=True):
        sloped = [name for name in entrant.surrogate.greek_inputs if name in labels.derivatives]
        scores = score(entrant.surrogate, labels, dict.fromkeys(greek_names(sloped, [1]), len(labels)), 0)
        prices, summary = scores.surrogate["price"], scores.summary()
        first = prices if first is None else first
        yield {key: summary[key] for key in ("price", "vol", "greeks")} | {
            "from_first": statistics(prices - first)
        }


def _doubts(entrants: Sequence[Entrant], sets: Sequence[Dataset]) -> Iterator[str]:
    if len(sets[0]) < _FEW_POINTS:
        yield f"Only {len(sets[0])} points are fair to all the runs, which is too few to rank them."
    if noise := max(0.0 if labels.std is None else rms(labels.std) for labels in sets):
        yield f"The reference prices have a noise of {number(noise)}, which is part of every error."
    elif any(
        each.splits.train.noise.present and (not each.config.pricer or each.config.pricer.opaque)
        for each in entrants
    ):
        yield "The reference prices are noisy, and that is part of every error."
