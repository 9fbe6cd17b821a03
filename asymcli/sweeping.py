"""A sweep's cells: plan each combination of the varied keys and seeds, and train it here or on a cluster."""

import functools
import itertools
import json
import logging
import math
import secrets
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asymcli import threads
from asymcli.config.load import load_config, mistakes
from asymcli.config.schema import Config
from asymcli.config.sources import Source, read_source
from asymcli.config.yaml_text import parse_yaml
from asymcli.core import capacity
from asymcli.core.errors import AsymcliError, InputError, PricerError, WorkerDied
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Adam, Dnn, Recipe
from asymcli.labels.cache import digest
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.read import read_labels
from asymcli.labels.labelling import Labeller
from asymcli.pricers.base import Pricer
from asymcli.report.sweep_results import Cell, Sweep
from asymcli.runs import Run, label_cache, writing
from asymcli.runs.run import LABELS
from asymcli.runs.splits import Splits
from asymcli.structure import Structure
from asymcli.system import progress
from asymcli.system.files import own_source
from asymcli.system.parallel import Workers, as_finished
from asymcli.training.gathering import gather, labeller_for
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
    """A cell before it is trained. It has a config, or else the reason why its values do not go together."""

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


def sweep_problems(config: Source, overrides: Sequence[str] = ()) -> list[str]:
    """Why cells of the config's own grid could not run. A value that suits no cell is an error."""
    with each_message_once():
        plans = plan_cells(config, overrides)[1]
    return list(dict.fromkeys(plan.problem for plan in plans if plan.problem))


@contextmanager
def each_message_once() -> Iterator[None]:
    """Drop repeated log messages, as cells have most of theirs in common."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    progress.log.addFilter(is_new)
    try:
        yield
    finally:
        progress.log.removeFilter(is_new)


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


class _Task(NamedTuple):
    config: Config
    labels: Path  # a saved Splits
    folder: Path  # the run's


class _Outcome(NamedTuple):
    folder: Path
    error: str | None = None
    files: dict[Path, bytes] | None = None  # a run made on another machine


def run_cells(base: Config, plans: Sequence[Plan], runs: Path, workers: Workers, cache: bool) -> Sweep:
    """Train the cells that the folder `runs` lacks, on shared labels and one test set."""
    if workers.scheduler:
        from asymcli.system.cluster import connect

        connect(workers.scheduler).close()
    runs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sweep-", dir=runs) as scratch:
        # With no cache the cells still share labels, but with no other command.
        labels = label_cache(runs) if cache else Path(scratch) / "cache"
        configs = _on_one_test_set(base, plans, labels)
        names = _run_names(configs, runs, salt="" if cache else secrets.token_hex())
        folders = {runs / name: each for name, each in zip(names, configs, strict=True) if each}
        errors = _finish_runs(folders, workers, labels, Path(scratch))
    cells = []
    for plan, name in zip(plans, names, strict=True):
        error = plan.problem or errors.get(runs / name)
        cells.append(Cell(plan.settings, plan.seed, None if error else Run(runs / name), error))
    return Sweep(runs / f"sweep-{writing.slug(base.subject())}-{digest(names)[:12]}", base.subject(), cells)


def _on_one_test_set(base: Config, plans: Sequence[Plan], cache: Path) -> list[Config | None]:
    shared = {"seed": base.test_seed(), "samples": base.test.samples or _test_samples(base, plans, cache)}
    pricers: dict[str, Pricer] = {}

    def prepared(config: Config) -> Config:
        unset = {key: value for key, value in shared.items() if getattr(config.test, key) is None}
        changes: dict[str, Any] = {"test": config.test.model_copy(update=unset), "sweep": {}, "name": None}
        if config.pricer:
            # Every cell gets the user's files as they are now, wherever and whenever it runs.
            key = config.pricer.model_dump_json()
            changes["pricer"] = pricers[key] = pricers.get(key) or config.pricer.portable()
        # Cells are compared on equal labels, unless they ask for adaptive ones by name.
        method = config.model_copy(update={"tolerance": None}).method
        return config.with_method(method).model_copy(update=changes)

    return [plan.config and prepared(plan.config) for plan in plans]


def _test_samples(base: Config, plans: Sequence[Plan], cache: Path) -> int | None:
    """The default for the first pricer that works. One that does not will fail its own cells."""
    for config in (base, *(plan.config for plan in plans)):
        if config and config.pricer and (box := config.box()) and base.samples:
            with suppress(InputError, PricerError):
                return Labeller(config.pricer, box, cache=cache).default_test_samples(base.samples)
    return None


def _run_names(configs: Sequence[Config | None], runs: Path, salt: str) -> list[str]:
    """A run's name is a hash of all that decides its result, so any later sweep that needs it finds it."""
    hashes: dict[str, Any] = {}

    def name(config: Config) -> str:
        origin = config.model_dump_json(include={"pricer", "data"})
        if origin not in hashes:
            pricer = config.pricer
            hashes[origin] = pricer.engine(None).identity() if pricer else config.source_hashes()
        for generation in itertools.count():
            key = digest([config.as_data(), hashes[origin], own_source("."), salt, generation])
            run = runs / f"{writing.slug(config.subject())}-cell-{key[:12]}"
            labeller = (run / LABELS).exists() and labeller_for(config, Workers(jobs=1), None)
            # What a function reads may have changed, though none of its files has.
            if not labeller or labeller.confirms(Dataset.load(run / LABELS / "train.safetensors")):
                break
        return run.name

    return [name(config) if config else "" for config in configs]


def _finish_runs(
    folders: dict[Path, Config], workers: Workers, cache: Path, scratch: Path
) -> dict[Path, str]:
    """Label here, where the cache is, and then fit on the workers. Returns why each failed run failed."""
    missing = [(folder, config) for folder, config in folders.items() if not Run(folder).finished]
    if len(missing) < len(folders):
        progress.log.info(f"{len(folders) - len(missing)} of {len(folders)} cells are finished already")
    # Labels with derivatives serve the cells that need none, and the longest fits should start first.
    missing.sort(key=lambda pair: (pair[1].loss.type != "dml", -(pair[1].samples or 0)))
    errors, tasks, pricer = {}, [], None
    for folder, config in missing:
        # A copy owns the worker processes of the user's function, which end when the next takes its place.
        pricer = pricer if pricer == config.pricer else config.pricer and config.pricer.model_copy()
        try:
            labeller = labeller_for(config.model_copy(update={"pricer": pricer}), workers, cache)
            gather(config, labeller).save(scratch / folder.name)
            tasks.append(_Task(config, scratch / folder.name, folder))
        except (InputError, PricerError) as error:
            errors[folder] = str(error)
    if tasks:
        with progress.task("Training cells", len(tasks)) as advance:
            for outcome in _run_tasks(tasks, workers, cache):
                if outcome.error:
                    errors[outcome.folder] = outcome.error
                advance(1, f"{len(errors)} failed" if errors else "")
    return errors


def _run_tasks(tasks: Sequence[_Task], workers: Workers, cache: Path | None) -> Iterator[_Outcome]:
    """An outcome for every task. One that kills its process takes no other with it."""
    waiting = iter(tasks)
    while True:
        under_way: dict[Path, _Task] = {}
        try:
            noted = (under_way.setdefault(task.folder, task) for task in waiting)
            for outcome in _run(noted, len(tasks), workers, cache):
                del under_way[outcome.folder]
                yield outcome
            return
        except WorkerDied:
            for task in list(under_way.values()):
                try:
                    yield from _run(iter([task]), 2, workers, cache)  # as one of two, it gets its own process
                except WorkerDied as error:
                    yield _Outcome(task.folder, str(error))


def _run(tasks: Iterator[_Task], count: int, workers: Workers, cache: Path | None) -> Iterator[_Outcome]:
    if workers.scheduler:
        parcels = ((task.config, Splits.load(task.labels), task.folder) for task in tasks)
        return map(_unpack, as_finished(_complete_elsewhere, parcels, workers))
    processes = min(workers.count(), count)
    work = functools.partial(_complete_here, cache, workers.count() // processes)
    return as_finished(work, tasks, Workers(processes), processes=True)


def _complete_here(cache: Path | None, thread_count: int, task: _Task) -> _Outcome:
    with threads.limited(thread_count):
        return _Outcome(task.folder, _complete(task.config, Splits.load(task.labels), task.folder, cache))


def _complete_elsewhere(parcel: tuple[Config, Splits, Path]) -> _Outcome:
    config, splits, home = parcel
    with _one_at_a_time, threads.limited(1), tempfile.TemporaryDirectory(prefix="asymcli-") as scratch:
        folder = Path(scratch) / home.name
        if error := _complete(config, splits, folder, None):
            return _Outcome(home, error)
        paths = (path for path in folder.rglob("[!.]*") if path.is_file())
        return _Outcome(home, files={path.relative_to(folder): path.read_bytes() for path in paths})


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


def _unpack(outcome: _Outcome) -> _Outcome:
    """Put a run from another machine in place, over what a stopped local attempt may have left."""
    if outcome.files:
        run = Run(outcome.folder)
        run.path.mkdir(exist_ok=True)
        with writing.sole_writer(run), writing.metrics_last(run.path) as scratch:
            for name, content in () if run.finished else outcome.files.items():
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).write_bytes(content)
    return outcome
