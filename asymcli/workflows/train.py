"""Label, fit, validate on unseen points, and write a run folder."""

import shutil
from collections.abc import Sequence

from asymcli import threads
from asymcli.config.load import load_config, load_stored
from asymcli.config.sources import Source
from asymcli.core.errors import AsymcliError, FitError, InputError, StaleLabels, Waiting
from asymcli.labels.labelling import Labeller
from asymcli.pricers.outside.external import External
from asymcli.runs import Run, label_cache, lookup, runs_folder, writing
from asymcli.runs import run as files
from asymcli.runs.loop_state import ROUNDS
from asymcli.runs.splits import Splits
from asymcli.system.files import changed_files
from asymcli.system.parallel import Workers
from asymcli.system.progress import log
from asymcli.training.gathering import labeller_for
from asymcli.training.pipeline import begin, carry_out


def train(
    config: Source | None = None,
    overrides: Sequence[str] = (),
    *,
    runs_dir: lookup.PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
    resume: lookup.PathLike | Run | None = None,
    from_run: lookup.PathLike | Run | None = None,
    prices: lookup.PathLike | None = None,
) -> Run:
    """Train from a config (a file, a bundled name or a mapping), or `resume` a run that was stopped.

    `from_run` is a finished run whose labels and weights to start from.
    With an external pricer it raises `Waiting`, and `prices` is the file that answers the request.
    A missed tolerance is no error: see the result's `passed`.
    """
    workers = Workers(jobs, scheduler)
    if prices is not None and resume is None:
        raise InputError("--prices answers a run's request, so name that run with --resume")
    if resume is not None:
        if config is not None or overrides or from_run:
            raise InputError("a resumed run keeps its own config: give no config, overrides or --from")
        run = lookup.find_unfinished(resume, runs_dir)
        settings = load_stored(run.path / files.REQUESTED)
        cache = cache and run.environment["cache"]
        if prices is not None and not isinstance(settings.pricer, External):
            raise InputError(f"--prices: run {run.id} has no external pricer, so it has asked for none")
    elif config is None:
        raise InputError("give a config to train from, or a run to resume; `asymcli init` lists some configs")
    else:
        settings = load_config(config, overrides, jobs=jobs)
        folder = runs_folder(runs_dir) / writing.new_id(settings.subject(), settings.name)
        origin = None if from_run is None else str(lookup.find_run(from_run, runs_dir).path)
        run = begin(folder, settings, settings.source_hashes(), cache, origin)
    cached = label_cache(runs_dir) if cache else None
    labeller = None if isinstance(settings.pricer, External) else labeller_for(settings, workers, cached)
    try:
        with writing.sole_writer(run), threads.limited(jobs):
            if resume is not None:
                _check_resumable(run, labeller)
            try:
                carry_out(run, settings, labeller, prices)
            except StaleLabels:  # a change so local that the first checks missed it
                log.info("The function no longer gives the labels that were reused, so they are made anew.")
                for stale in (files.LABELS, ROUNDS, files.OUTPUTS):
                    shutil.rmtree(run.path / stale, ignore_errors=True)
                (run.path / files.CHECKPOINT).unlink(missing_ok=True)
                labeller = labeller and labeller_for(settings, workers, cached)  # which has seen no price
                carry_out(run, settings, labeller, reuses_labels=False)
    except Waiting as waiting:
        waiting.add_note(f"To go on with their prices: {lookup.resume_command(run)} --prices FILE")
        raise
    except BaseException as error:
        if resume is None and _is_worthless(run, error):
            shutil.rmtree(run.path, ignore_errors=True)
        elif not isinstance(error, InputError | FitError) and not run.finished:
            error.add_note(f"To go on from here: {lookup.resume_command(run)}")
        raise
    return run


def _is_worthless(run: Run, error: BaseException) -> bool:
    """Whether resuming would only fail again, or start over: labels that were paid for are in the cache."""
    needed = files.MODEL if isinstance(error, InputError | FitError) else files.LABELS
    return isinstance(error, AsymcliError) and not (run.path / needed).exists()


def _check_resumable(run: Run, labeller: Labeller | None) -> None:
    lookup.find_unfinished(run)  # again, now that no one else can finish it
    writing.clear_leftovers(run)
    labels = run.path / files.LABELS
    if changed := changed_files(run.environment["hashes"]):
        # Stored rows are all that a run needs of a data file, but validation calls a pricer again.
        if labeller or not labels.exists():
            raise InputError(f"run {run.id} cannot go on: {changed}; restore it, or train anew")
        log.warning("%s; going on with the rows that the run stored", changed)
    if labeller and labels.exists() and not labeller.confirms(Splits.load(labels).train):
        raise InputError(
            f"run {run.id} cannot go on: the function no longer gives the labels that it stored, so something"
            " that it reads has changed; restore that, or train anew"
        )
