"""Label, fit, validate on unseen points, and write a run folder."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asymcli import threads
from asymcli.config.load import load_config, load_stored
from asymcli.config.schema import Config
from asymcli.config.sources import Source
from asymcli.config.yaml_text import dump_yaml
from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import AsymcliError, FitError, InputError
from asymcli.fitting.fit import fit
from asymcli.fitting.grounds.grid import grid_levels
from asymcli.fitting.settings import Recipe
from asymcli.labels.labelling import Labeller
from asymcli.models.saving import write_model
from asymcli.pricers.base import Pricer
from asymcli.runs import Run, label_cache, lookup, runs_folder, writing
from asymcli.runs import run as files
from asymcli.runs.environment import describe_environment
from asymcli.runs.material import Material
from asymcli.serving.surrogate import Surrogate
from asymcli.system.files import changed_files, write_atomically
from asymcli.system.parallel import Workers
from asymcli.system.progress import log
from asymcli.workflows.assessment import assess, publish
from asymcli.workflows.gathering import gather, labeller_for
from asymcli.workflows.grounding import grounded, limitations
from asymcli.workflows.probing import with_found


def train(
    config: Source | None = None,
    overrides: Sequence[str] = (),
    *,
    runs_dir: lookup.PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    resume: lookup.PathLike | Run | None = None,
) -> Run:
    """Train from a config (a file, a bundled name or a mapping), or `resume` a run that was stopped.

    A missed tolerance is no error: see the result's `passed`.
    """
    workers = Workers(jobs, scheduler)
    if resume is not None:
        if config is not None or overrides:
            raise InputError("a resumed run keeps its own config: give neither a config nor overrides")
        run = lookup.find_unfinished(resume, runs_dir)
        settings = load_stored(run.path / files.REQUESTED)
        cache = cache and run.environment["cache"]
    elif config is None:
        raise InputError("give a config to train from, or a run to resume; `asymcli init` lists some configs")
    else:
        settings = load_config(config, overrides)
        folder = runs_folder(runs_dir) / writing.new_id(settings.subject(), settings.name)
        run = _begin(folder, settings, settings.source_hashes(), cache)
    labeller = labeller_for(settings, workers, label_cache(runs_dir) if cache else None)
    try:
        with writing.sole_writer(run), threads.limited(jobs):
            if resume is not None:
                _check_resumable(run, labeller)
            if not (run.path / files.LABELS).exists():
                gather(settings, labeller).save(run.path / files.LABELS)
            _finish(run, settings, Material.load(run.path / files.LABELS), labeller)
    except BaseException as error:
        if resume is None and _is_worthless(run, error):
            shutil.rmtree(run.path, ignore_errors=True)
        elif not isinstance(error, InputError | FitError) and not run.finished:
            error.add_note(f"To go on from here: {lookup.resume_command(run)}")
        raise
    return run


def complete(config: Config, material: Material, folder: Path, cache: Path | None = None) -> Run:
    """Make `folder` a finished run from labels already gathered, going on from whatever it holds."""
    run = Run(folder) if folder.exists() else _begin(folder, config, material.hashes, cache is not None)
    with writing.sole_writer(run):
        if not run.finished:
            writing.clear_leftovers(run)
            if not (folder / files.LABELS).exists():
                material.save(folder / files.LABELS)
            _finish(run, config, material, labeller_for(config, Workers(jobs=1), cache))
    return run


def _begin(folder: Path, config: Config, hashes: dict[str, str], cache: bool) -> Run:
    with writing.whole_folder(folder) as scratch:
        for name in (files.REQUESTED, files.CONFIG):
            _write_config(scratch / name, config)
        facts = {"name": config.name, "started": writing.now(), "cache": cache, "hashes": hashes}
        writing.write_record(scratch / files.ENVIRONMENT, facts | describe_environment())
    return Run(folder)


def _is_worthless(run: Run, error: BaseException) -> bool:
    """Whether resuming would only fail again, or start over: labels that were paid for are in the cache."""
    needed = files.MODEL if isinstance(error, InputError | FitError) else files.LABELS
    return isinstance(error, AsymcliError) and not (run.path / needed).exists()


def _write_config(path: Path, config: Config) -> None:
    write_atomically(path, dump_yaml(config.model_copy(update={"sweep": {}}).as_data()))


def _check_resumable(run: Run, labeller: Labeller | None) -> None:
    lookup.find_unfinished(run)  # again, now that no one else can finish it
    writing.clear_leftovers(run)
    if changed := changed_files(run.environment["hashes"]):
        # Stored rows are all that a run needs of a data file, but validation calls a pricer again.
        if labeller or not (run.path / files.LABELS).exists():
            raise InputError(f"run {run.id} cannot go on: {changed}; restore it, or train anew")
        log.warning("%s; going on with the rows that the run stored", changed)
    if (
        labeller
        and (run.path / files.LABELS).exists()
        and not labeller.confirms(Material.load(run.path / files.LABELS).train)
    ):
        raise InputError(
            f"run {run.id} cannot go on: the function no longer gives the labels that it stored, so something"
            " that it reads has changed; restore that, or train anew"
        )


def _fit_and_save(
    run: Run, config: Config, material: Material, labeller: Labeller | None
) -> tuple[dict[str, Any], float]:
    """What the run records of the fit, and its seconds. A GP's factor, gigabytes, is freed on return."""
    started, checkpoint = time.perf_counter(), run.path / files.CHECKPOINT
    recipe = config.recipe()
    if not labeller and grid_levels(material.train):  # rows on its levels cannot show that a fit may stop
        recipe = replace(recipe, tolerance=None)
    result = fit(material.train, config.box(), config.full_structure(), recipe, checkpoint)
    model, between_levels = grounded(
        result.surrogate.function, material, labeller, result.recipe, config.tolerance or Tolerance()
    )
    # A resumed fit's history counts the time before the checkpoint too.
    seconds = max([time.perf_counter() - started, *(row["seconds"] for row in result.history)])
    _write_config(run.path / files.CONFIG, _resolved(config, result.recipe, material))
    writing.write_history(run, result.history)
    # With a tolerance it has not passed until it is validated.
    write_model(run.model_path, replace(model, passed=False if config.tolerance else None))
    chosen = {"model": result.recipe.model.type, "loss": result.recipe.loss.type, "stopped": result.stopped}
    return chosen | {
        "label_noise": asdict(result.noise if result.noise.present else material.train.noise),
        "between_levels": between_levels,
    }, seconds


def _finish(run: Run, config: Config, material: Material, labeller: Labeller | None) -> None:
    config = with_found(config, material.probing)
    facts, fit_seconds = _fit_and_save(run, config, material, labeller)
    # What is validated is the file that users will load.
    surrogate = Surrogate.load(run.model_path)
    known = {
        "training_seconds": _label_cost(config.pricer, material) + fit_seconds,
        "between_levels": facts["between_levels"],
    }
    validation, seconds = assess(surrogate, material, labeller, config.tolerance, config.test_plan(), known)
    write_model(run.model_path, replace(surrogate.function, passed=validation.metrics["passed"]))
    facts |= {
        "subject": config.subject(),
        "samples": len(material.train),
        "pricer_calls": material.pricer_calls + (labeller.tally.calls if labeller else 0),
        "probing": material.probing,
        "tested_on": material.tested_on,
        "notes": [*config.history().notes, *material.notes, *limitations(surrogate.function)],
        "seconds": {"label": material.label_seconds, "fit": fit_seconds, "validate": seconds},
    }
    publish(run, run.path, validation, facts)


def _label_cost(pricer: Pricer | None, material: Material) -> float:
    """Seconds for the payback. A cached label was paid for too, and an exact one costs what a price does."""
    exact = pricer is not None and not pricer.noise_dimensions()
    return max(material.label_seconds, (material.pricer_seconds or 0.0) * len(material.train) * exact)


def _resolved(config: Config, recipe: Recipe, material: Material) -> Config:
    """The config with each `auto` replaced by what it became."""
    chosen: dict[str, object] = {"model": recipe.model, "loss": recipe.loss, "optimizer": recipe.optimizer}
    if config.pricer:
        chosen["test"] = config.test.model_copy(update={"samples": len(material.test)})
        if (
            not material.train.inputs.keys() <= material.train.derivatives.keys()
            and recipe.loss.type == "dml"
        ):
            # The function gave some derivatives of its own; `dml` would bump it for the rest.
            chosen["loss"] = config.loss
    return config.model_copy(update=chosen)
