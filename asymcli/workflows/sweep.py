"""A grid of runs on shared labels and one test set, and their comparison."""

import logging
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from asymcli.config.schema import Config
from asymcli.config.sources import Source
from asymcli.core.errors import InputError, PricerError
from asymcli.labels.cache import digest
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.pricers.base import Pricer
from asymcli.report.sweep_results import Cell, Sweep
from asymcli.runs import Run, label_cache, lookup, runs_folder, writing
from asymcli.runs.run import LABELS
from asymcli.sweeping import Plan, Task, Vary, plan_cells, run_tasks
from asymcli.system import progress
from asymcli.system.files import own_source
from asymcli.system.parallel import Workers
from asymcli.training.gathering import gather, labeller_for


def sweep(
    config: Source,
    overrides: Sequence[str] = (),
    *,
    vary: Vary = (),
    seeds: int | None = None,
    runs_dir: lookup.PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Sweep:
    """Train every combination of `vary` (key: values, or "key=a,b") for each seed, unless it is done already.

    A failed cell or a missed tolerance is no error: see the result's `failed` and `passed`.
    """
    workers, runs = Workers(jobs, scheduler), runs_folder(runs_dir)
    with _each_message_once():
        base, plans = plan_cells(config, overrides, vary, seeds)
        if scheduler:
            from asymcli.system.cluster import connect

            connect(scheduler).close()
        runs.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".sweep-", dir=runs) as scratch:
            # With no cache the cells still share labels, but with no other command.
            labels = label_cache(runs_dir) if cache else Path(scratch) / "cache"
            configs = _on_one_test_set(base, plans, labels)
            names = _run_names(configs, runs, salt="" if cache else secrets.token_hex())
            folders = {runs / name: each for name, each in zip(names, configs, strict=True) if each}
            errors = _finish_runs(folders, workers, labels, Path(scratch))

    cells = []
    for plan, name in zip(plans, names, strict=True):
        error = plan.problem or errors.get(runs / name)
        cells.append(Cell(plan.settings, plan.seed, None if error else Run(runs / name), error))
    result = Sweep(runs / f"sweep-{writing.slug(base.subject())}-{digest(names)[:12]}", base.subject(), cells)
    with progress.task("Writing the report", None):
        from asymcli.report.sweep_report import write_sweep_report

        write_sweep_report(result)
    return result


def sweep_problems(config: Source, overrides: Sequence[str] = ()) -> list[str]:
    """Why cells of the config's own grid could not run. A value that suits no cell is an error."""
    with _each_message_once():
        plans = plan_cells(config, overrides)[1]
    return list(dict.fromkeys(plan.problem for plan in plans if plan.problem))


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
        return config.with_method(config.model_copy(update={"tolerance": None}).method).model_copy(
            update=changes
        )

    return [plan.config and prepared(plan.config) for plan in plans]


def _test_samples(base: Config, plans: Sequence[Plan], cache: Path) -> int | None:
    """The default for the first pricer that works. One that does not will fail its own cells."""
    for config in (base, *(plan.config for plan in plans)):
        if config and config.pricer and (box := config.box()) and base.samples:
            with suppress(InputError, PricerError):
                return Labeller(config.pricer, box, cache=cache).default_test_samples(base.samples)
    return None


def _run_names(configs: Sequence[Config | None], runs: Path, salt: str) -> list[str]:
    """A run is named by all that decides it, so that any sweep that needs it finds it."""
    hashes: dict[str, Any] = {}

    def name(config: Config) -> str:
        origin = config.model_dump_json(include={"pricer", "data"})
        if origin not in hashes:
            pricer = config.pricer
            hashes[origin] = pricer.engine(None).identity() if pricer else config.source_hashes()
        for generation in count():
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
            gather(config, labeller_for(config.model_copy(update={"pricer": pricer}), workers, cache)).save(
                scratch / folder.name
            )
            tasks.append(Task(config, scratch / folder.name, folder))
        except (InputError, PricerError) as error:
            errors[folder] = str(error)
    if tasks:
        with progress.task("Training cells", len(tasks)) as advance:
            for outcome in run_tasks(tasks, workers, cache):
                if outcome.error:
                    errors[outcome.folder] = outcome.error
                advance(1, f"{len(errors)} failed" if errors else "")
    return errors


@contextmanager
def _each_message_once() -> Iterator[None]:
    """Cells have most of their messages in common."""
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
