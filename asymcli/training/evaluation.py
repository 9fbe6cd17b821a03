"""Validate a finished run again, on fresh points, on a table of prices or on its stored test rows."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.config.checks import tolerance_problems
from asymcli.config.load import load_stored, mistakes
from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import InputError
from asymcli.core.metrics import Facts
from asymcli.core.noise import Noise
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.read import DataSettings, read_test_file
from asymcli.labels.labelling import Labeller
from asymcli.models.domain import Balls, Domain, Hole
from asymcli.runs import Evaluation, Run, writing
from asymcli.runs.run import CONFIG, LABELS
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.serving.table import refuse_strays
from asymcli.system.files import changed_files, sha256
from asymcli.system.progress import log
from asymcli.tables.read import open_table
from asymcli.training.assessment import assess, publish
from asymcli.training.diagnosis import diagnosis
from asymcli.training.gathering import counted, with_test_points
from asymcli.validation.evidence import Findings
from asymcli.validation.probes import TestPlan
from asymcli.validation.verdict import refutes


def evaluate_output(
    run: Run,
    config: Config,
    labeller: Labeller | None,
    plan: TestPlan,
    data: Path | None,
    columns: Mapping[str, str],
) -> Evaluation:
    """Score a run of one output on `data`, else on new points, else on its stored rows; save the result."""
    surrogate, stored, trained = run.surrogate(force=True), Splits.load(run.path / LABELS), run.metrics
    if problems := tolerance_problems(config.tolerance, surrogate.greek_inputs, surrogate.structure):
        raise mistakes(f"run {run.id}", problems)
    known, started = Findings(training_seconds=trained["speed"]["training_seconds"]), time.perf_counter()
    if data:
        splits = on_file(data, columns, surrogate, config.data, stored, *config.outputs)
    elif labeller:
        labeller.tally.calls = 0
        splits = _on_fresh_points(run, config, labeller, stored, plan, surrogate.function.domain)
    else:
        splits = stored
        known["between_levels"] = trained.get("between_levels", {})
        known["cross_validation"] = trained.get("cross_validation")
        log.info("With no pricer, this run is scored on its %s; --data gives new ones.", stored.tested_on)
    label_seconds = time.perf_counter() - started

    validation, seconds = assess(surrogate, splits, labeller, config.tolerance, plan, known)
    own_tolerance = load_stored(run.path / CONFIG).tolerance or Tolerance()
    # Where noise is measured but not stated, only the verdict's repeats can tell it from error.
    is_judged = not (labeller and splits.test.noise.present and splits.test.std is None)
    noise = Noise(**trained["label_noise"]) if "label_noise" in trained else stored.train.noise
    is_searched = trained.get("searched", False)
    facts: Facts = {
        "subject": trained["subject"],
        "model": trained["model"],
        "loss": trained["loss"],
        "samples": trained["samples"],
        "stopped": trained["stopped"],
        "diagnosis": diagnosis(
            config, stored.train, noise, surrogate, validation, labeller, is_searched=is_searched
        ),
        "tested_on": splits.tested_on,
        "notes": splits.notes,
        "seed": plan.seed,
        "pricer_calls": splits.pricer_calls + labeller.tally.calls if labeller else 0,
        "refutes": refutes(validation.sets, own_tolerance)
        and (is_judged or validation.metrics["passed"] is False),
        "hashes": splits.hashes,
        "seconds": {"label": label_seconds, "fit": 0.0, "validate": seconds},
    }
    with writing.next_evaluation(run) as evaluation:
        publish(run, evaluation.path, validation, facts | {"evaluation": int(evaluation.path.name)})
    return evaluation


def on_file(
    path: Path,
    columns: Mapping[str, str],
    surrogate: Surrogate,
    settings: DataSettings | None,
    stored: Splits,
    output: str | None = None,
) -> Splits:
    """The run's training labels, with the table at `path` as their test set."""
    names = [*surrogate.accepted, settings.price if settings else output or "price"]
    headers = {name: header for name, header in columns.items() if name in names}
    with open_table(path, names, headers) as table:
        refuse_strays(table, names, surrogate.fixed, None, surrogate.function)
    test = read_test_file(
        path, surrogate.inputs, surrogate.fixed, surrogate.categories, settings, columns, output
    )
    hashes = {str(path.resolve()): sha256(path)}
    notes = []
    if settings and stored.hashes.get(str(settings.file)) in hashes.values():
        notes.append(f"{path.name} is the file that the run was trained on, so its rows are not unseen")
    return Splits(stored.train, test, f"rows of {path.name}", notes=notes, hashes=hashes)


def _on_fresh_points(
    run: Run, config: Config, labeller: Labeller, stored: Splits, plan: TestPlan, domain: Domain
) -> Splits:
    changed = changed_files(run.environment["hashes"])
    try:
        hashes = labeller.pricer.source_hashes()
    except InputError as error:
        raise InputError(
            f"{error}; without its pricer, a run can be scored on a table with --data"
        ) from error
    notes = [f"{changed}: these errors are against the pricer as it is now"] if changed else []
    earlier = Splits(stored.train, stored.test, "", seen=stored.seen)
    fresh = counted(with_test_points(earlier, labeller, config, plan), labeller)
    holes = Domain({}, {}, constraints=(*domain.of_kind(Hole), *domain.of_kind(Balls)))

    def served(labels: Dataset) -> Dataset:
        return labels.take(np.broadcast_to(holes.contains(labels.inputs), len(labels)))

    sets: dict[str, Any] = {"test": served(fresh.test), "edges": fresh.edges and served(fresh.edges)}
    return replace(fresh, tested_on="fresh points", notes=fresh.notes + notes, hashes=hashes, **sets)
