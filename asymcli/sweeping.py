"""A sweep's cells: every combination of the varied keys and seeds, and fitting each here or on a cluster."""

import functools
import itertools
import json
import math
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from asymcli import threads
from asymcli.config.load import load_config, mistakes
from asymcli.config.schema import Config
from asymcli.config.sources import Source, read_source
from asymcli.config.yaml_text import parse_yaml
from asymcli.core import capacity
from asymcli.core.errors import AsymcliError, InputError, WorkerDied
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Adam, Dnn, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.read import read_labels
from asymcli.runs import Run, writing
from asymcli.runs.splits import Splits
from asymcli.structure import Structure
from asymcli.system import progress
from asymcli.system.parallel import Workers, as_finished
from asymcli.training.pipeline import complete

Grid = dict[str, list[Any]]
Vary = Sequence[str] | Mapping[str, Sequence[Any]]

_STUDY_SEEDS = 3
_STUDY_HALVINGS = 4
_STUDY_FEWEST_SAMPLES = 16

# A Dask worker may have several threads, but torch and matplotlib keep state for the whole process.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Plan:
    """A cell to be. It has a config, or else the reason why its values do not go together."""

    settings: dict[str, str]
    seed: int
    config: Config | None
    problem: str | None = None


def plan_cells(
    source: Source, overrides: Sequence[str] = (), vary: Vary = (), seeds: int | None = None
) -> tuple[Config, list[Plan]]:
    """The config that the cells vary, and the cells. A value that suits no cell is an error."""
    overrides = [overrides] if isinstance(overrides, str) else list(overrides)
    base = load_config(source, overrides)
    overridden = {override.partition("=")[0].strip() for override in overrides}
    grid = _grid(base, overridden | ({"seed"} if seeds else set()), vary)
    if not grid and not base.sweep:
        grid, seeds = {"samples": _study_sizes(base)}, seeds or _STUDY_SEEDS
    count = math.prod(map(len, grid.values())) * (seeds or 1)
    if count > capacity.SWEEP_CELLS:
        raise InputError(f"the sweep has {count:,} cells, and the most is {capacity.SWEEP_CELLS:,}")
    grid["seed"] = grid.pop("seed", []) or [base.seed + step for step in range(seeds or 1)]

    content = read_source(source)
    combinations = itertools.product(*grid.values())
    plans = [_plan(content, overrides, dict(zip(grid, values, strict=True))) for values in combinations]
    if problems := _hopeless_values(plans):
        raise mistakes("the sweep", problems)
    return base, plans


def _grid(base: Config, overridden: set[str], vary: Vary) -> Grid:
    if isinstance(vary, Mapping):
        pairs = [(key, list(values)) for key, values in read_source(vary).items()]
    else:
        pairs = [_parse(text) for text in ([vary] if isinstance(vary, str) else vary)]
    # An override pins a key that the config's own grid would vary.
    pairs = pairs or [(key, values) for key, values in base.sweep.items() if key not in overridden]
    grid: Grid = {}
    for key, values in pairs:
        if key in grid or key in overridden:
            raise InputError(f"--vary {key}: this key is already set, by an override, --seeds or --vary")
        if not values or len(set(map(_shown, values))) < len(values):
            raise InputError(f"{key}: a varied key needs one or more values, each given once")
        grid[key] = values
    return grid


def _parse(text: str) -> tuple[str, list[Any]]:
    key, equals, values = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"--vary '{text}': expected KEY=A,B, as in samples=1024,4096")
    return key, parse_yaml(f"[{values}]", f"--vary {key}")


def _study_sizes(base: Config) -> list[int]:
    """The config's own sample size, and its halvings."""
    largest = base.samples or capacity.SAMPLES
    if base.data:
        largest = min(largest, len(read_labels(base.data, base.test_seed()).train))
    smaller = [largest >> halvings for halvings in range(_STUDY_HALVINGS, 0, -1)]
    return [*(size for size in smaller if size >= _STUDY_FEWEST_SAMPLES), largest]


def _plan(content: Mapping[str, Any], overrides: Sequence[str], values: dict[str, Any]) -> Plan:
    settings = {key: _shown(value) for key, value in values.items() if key != "seed"}
    # A block is set before its keys, and a type last, so that it drops the settings that do not apply.
    keys = sorted(values, key=lambda key: (key.count("."), key.endswith(".type")))
    changes = [f"{key}={json.dumps(values[key], ensure_ascii=False)}" for key in keys]
    try:
        config = load_config(content, [*overrides, *changes])
    except InputError as error:
        return Plan(settings, values["seed"], None, str(error).removeprefix("the config").lstrip(": "))
    return Plan(settings, config.seed, config)


def _hopeless_values(plans: Sequence[Plan]) -> list[str]:
    def values(plan: Plan) -> set[tuple[str, str]]:
        return {*plan.settings.items(), ("seed", str(plan.seed))}

    workable = {value for plan in plans if plan.config for value in values(plan)}
    return list(dict.fromkeys(plan.problem for plan in plans if plan.problem and values(plan) - workable))


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).replace('"', "")


@dataclass(frozen=True)
class Task:
    config: Config
    labels: Path  # a saved Splits
    folder: Path  # the run's


@dataclass(frozen=True)
class Outcome:
    folder: Path
    error: str | None = None
    files: dict[Path, bytes] = field(default_factory=dict)  # a run made on another machine


def run_tasks(tasks: Sequence[Task], workers: Workers, cache: Path | None) -> Iterator[Outcome]:
    """An outcome for every task. One that kills its process takes no other with it."""
    waiting = iter(tasks)
    while True:
        under_way: dict[Path, Task] = {}
        try:
            noted = (under_way.setdefault(task.folder, task) for task in waiting)
            for outcome in _run(noted, len(tasks), workers, cache):
                del under_way[outcome.folder]
                yield outcome
            return
        except WorkerDied:
            for task in list(under_way.values()):
                yield _run_alone(task, workers, cache)


def _run_alone(task: Task, workers: Workers, cache: Path | None) -> Outcome:
    try:
        (outcome,) = _run(iter([task]), 2, workers, cache)  # as one of two, to get a process of its own
    except WorkerDied as error:
        return Outcome(task.folder, str(error))
    return outcome


def _run(tasks: Iterator[Task], count: int, workers: Workers, cache: Path | None) -> Iterator[Outcome]:
    if workers.scheduler:
        parcels = ((task.config, Splits.load(task.labels), task.folder) for task in tasks)
        return map(_unpack, as_finished(_complete_elsewhere, parcels, workers))
    processes = min(workers.count(), count)
    work = functools.partial(_complete_here, cache, workers.count() // processes)
    return as_finished(work, tasks, Workers(processes), processes=True)


def _complete_here(cache: Path | None, thread_count: int, task: Task) -> Outcome:
    with threads.limited(thread_count):
        return Outcome(task.folder, _complete(task.config, Splits.load(task.labels), task.folder, cache))


def _complete_elsewhere(parcel: tuple[Config, Splits, Path]) -> Outcome:
    config, splits, home = parcel
    with _one_at_a_time, threads.limited(1), tempfile.TemporaryDirectory(prefix="asymcli-") as scratch:
        folder = Path(scratch) / home.name
        if error := _complete(config, splits, folder, None):
            return Outcome(home, error)
        paths = (path for path in folder.rglob("[!.]*") if path.is_file())
        return Outcome(home, files={path.relative_to(folder): path.read_bytes() for path in paths})


def _complete(config: Config, splits: Splits, folder: Path, cache: Path | None) -> str | None:
    """Why the run could not be finished, if it could not."""
    try:
        with progress.shown_by(progress.silent):
            if config.optimizer.type == "adam":
                _warm_up_adam()
            complete(config, splits, folder, cache)
    except Exception as error:  # whatever it is, the other cells go on
        return str(error) if isinstance(error, AsymcliError) else f"{type(error).__name__}: {error}"
    return None


@functools.cache
def _warm_up_adam() -> None:
    """Loading torch takes seconds, which would be charged to the first fit of each process."""
    x = np.linspace(0, 1, 32)
    fit(Dataset({"x": x}, x), None, Structure(), Recipe(Dnn(hidden=(2,)), optimizer=Adam(epochs=1)))


def _unpack(outcome: Outcome) -> Outcome:
    """Put a run from another machine in place, over what a stopped local attempt may have left."""
    if outcome.files:
        run = Run(outcome.folder)
        run.path.mkdir(exist_ok=True)
        with writing.sole_writer(run), writing.metrics_last(run.path) as scratch:
            for name, content in () if run.finished else outcome.files.items():
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).write_bytes(content)
    return Outcome(outcome.folder, outcome.error)
