"""Validate a run again, on fresh points or a file of prices."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.config.load import load_stored, mistakes
from asymcli.config.overrides import apply_override
from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.core.errors import InputError
from asymcli.core.noise import Noise
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.read import DataSettings, read_test_file
from asymcli.labels.labelling import Labeller
from asymcli.models.domain import Balls, Domain, Hole
from asymcli.runs import Evaluation, Run, find_run, writing
from asymcli.runs.lookup import PathLike
from asymcli.runs.run import CONFIG, LABELS
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.serving.table import Columns, as_mapping, refuse_strays
from asymcli.system.files import changed_files, sha256
from asymcli.system.parallel import Workers
from asymcli.system.progress import log
from asymcli.tables.read import open_table
from asymcli.training.assessment import assess, publish
from asymcli.training.diagnosis import diagnosis
from asymcli.training.gathering import counted, labeller_for, with_test_points
from asymcli.training.outputs import publish_outputs
from asymcli.validation.probes import OF_EVAL, TestPlan
from asymcli.validation.validate import tolerance_problems
from asymcli.validation.verdict import refutes


def evaluate(
    run: PathLike | Run,
    overrides: Sequence[str] = (),
    *,
    data: PathLike | None = None,
    columns: Columns = (),
    samples: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    runs_dir: PathLike | None = None,
) -> Evaluation:
    """Score a run on new points (the same ones for the same `seed`), or on the table `data`.

    The result is stored in the run's `evals/<n>/`; training's own verdict stays as it was.
    """
    run = find_run(run, runs_dir)
    options = [
        f"test.{key}={value}" for key, value in (("samples", samples), ("seed", seed)) if value is not None
    ]
    changes = [*overrides, *options]
    config = _config(run, changes)
    sampling = {key for change in changes for key in _test_keys(change)}
    if (data or config.data) and sampling:
        raise InputError("a file's rows are scored as they are: --samples, --seed and test.… do not apply")
    # No cache: these points will not come again.
    labeller = None if data else labeller_for(config, Workers(jobs), None)
    plan = config.test_plan()
    if labeller:
        plan = plan._replace(seed=plan.seed if "seed" in sampling else secrets.randbits(32), stream=OF_EVAL)
    scored = partial(_scored, plan=plan, data=Path(data) if data else None, columns=as_mapping(columns))
    if "outputs" not in run.metrics:
        return scored(run, config, labeller)
    parts = {
        name: scored(run.output(name), config.of_output(name), labeller and labeller.of_output(name))
        for name in config.outputs
    }
    with writing.next_evaluation(run) as evaluation:
        facts = {
            "evaluation": int(evaluation.path.name),
            "refutes": any(part.metrics["refutes"] for part in parts.values()),
            "pricer_calls": sum(part.metrics["pricer_calls"] for part in parts.values()),
        }
        publish_outputs(run, evaluation.path, parts, facts)
    return evaluation


def _scored(
    run: Run,
    config: Config,
    labeller: Labeller | None,
    plan: TestPlan,
    data: Path | None,
    columns: Mapping[str, str],
) -> Evaluation:
    """The evaluation of one output."""
    surrogate, stored, trained = run.surrogate(force=True), Splits.load(run.path / LABELS), run.metrics
    if problems := tolerance_problems(config.tolerance, surrogate.greek_inputs, surrogate.structure):
        raise mistakes(f"run {run.id}", problems)
    known, started = {"training_seconds": trained["speed"]["training_seconds"]}, time.perf_counter()
    if data:
        splits = on_file(data, columns, surrogate, config.data, stored, *config.outputs)
    elif labeller:
        labeller.tally.calls = 0
        splits = _on_fresh_points(run, config, labeller, stored, plan, surrogate.function.domain)
    else:
        splits = stored
        known |= {
            "between_levels": trained.get("between_levels", {}),
            "cross_validation": trained.get("cross_validation"),
        }
        log.info(
            "This run has no pricer, so it is scored again on its %s; --data gives new ones.",
            stored.tested_on,
        )
    label_seconds = time.perf_counter() - started

    validation, seconds = assess(surrogate, splits, labeller, config.tolerance, plan, known)
    own_tolerance = load_stored(run.path / CONFIG).tolerance or Tolerance()
    # Where noise is measured but not stated, only the verdict's repeats can tell it from error.
    is_judged = not (labeller and splits.test.noise.present and splits.test.std is None)
    noise = Noise(**trained["label_noise"]) if "label_noise" in trained else stored.train.noise
    is_searched = trained.get("searched", False)
    facts = {key: trained[key] for key in ("subject", "model", "loss", "samples", "stopped")} | {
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


def _test_keys(override: str) -> list[str]:
    """The keys of `test` that an override sets."""
    content: dict[str, dict[str, object]] = {}
    apply_override(content, override)
    return list(content.get("test") or ())


def _config(run: Run, overrides: Sequence[str]) -> Config:
    keys = [override.partition("=")[0].strip() for override in overrides]
    if fixed := [key for key in keys if key.partition(".")[0] not in ("tolerance", "test")]:
        raise InputError(
            f"{', '.join(fixed)}: eval changes only `tolerance` and `test`; the rest takes a new run"
        )
    return load_stored(run.path / CONFIG, overrides)


def on_file(
    path: Path,
    columns: Mapping[str, str],
    surrogate: Surrogate,
    settings: DataSettings | None,
    stored: Splits,
    output: str | None = None,
) -> Splits:
    names = [*surrogate.accepted, settings.price if settings else output or "price"]
    with open_table(
        path, names, {name: header for name, header in columns.items() if name in names}
    ) as table:
        refuse_strays(table, names, surrogate.fixed, None, surrogate.function)
    test = read_test_file(
        path, surrogate.inputs, surrogate.fixed, surrogate.categories, settings, columns, output
    )
    hashes = {str(path.resolve()): sha256(path)}
    seen = settings and stored.hashes.get(str(settings.file)) in hashes.values()
    notes = (
        [f"{path.name} is the file that the run was trained on, so its rows are not unseen"] if seen else []
    )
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
