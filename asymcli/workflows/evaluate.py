"""Validate a run again, on fresh points or a file of prices."""

import secrets
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from asymcli.config.load import load_stored
from asymcli.config.overrides import apply_override
from asymcli.core.errors import InputError
from asymcli.core.metrics import Facts
from asymcli.runs import Evaluation, Run, find_run, writing
from asymcli.runs.lookup import PathLike
from asymcli.runs.run import CONFIG
from asymcli.serving.table import Columns, as_mapping
from asymcli.system.parallel import Workers
from asymcli.training.evaluation import evaluate_output
from asymcli.training.gathering import labeller_for
from asymcli.training.outputs import publish_outputs
from asymcli.validation.probes import OF_EVAL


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
    options = {"test.samples": samples, "test.seed": seed}
    changes = [*overrides, *(f"{key}={value}" for key, value in options.items() if value is not None)]
    keys = [change.partition("=")[0].strip() for change in changes]
    if fixed := ", ".join(key for key in keys if key.partition(".")[0] not in ("tolerance", "test")):
        raise InputError(f"{fixed}: eval changes only `tolerance` and `test`; the rest takes a new run")
    config, table = load_stored(run.path / CONFIG, changes), Path(data) if data else None
    sampling = {key for change in changes for key in _test_keys(change)}
    if (data or config.data) and sampling:
        raise InputError("a file's rows are scored as they are: --samples, --seed and test.… do not apply")
    # No cache: these points will not come again.
    labeller = None if data else labeller_for(config, Workers(jobs), None)
    plan = config.test_plan()
    if labeller:
        plan = plan._replace(seed=plan.seed if "seed" in sampling else secrets.randbits(32), stream=OF_EVAL)
    scored = partial(evaluate_output, plan=plan, data=table, columns=as_mapping(columns))
    if "outputs" not in run.metrics:
        return scored(run, config, labeller)
    parts = {
        name: scored(run.output(name), config.of_output(name), labeller and labeller.of_output(name))
        for name in config.outputs
    }
    with writing.next_evaluation(run) as evaluation:
        facts: Facts = {
            "evaluation": int(evaluation.path.name),
            "refutes": any(part.metrics["refutes"] for part in parts.values()),
            "pricer_calls": sum(part.metrics["pricer_calls"] for part in parts.values()),
        }
        publish_outputs(run, evaluation.path, parts, facts)
    return evaluation


def _test_keys(override: str) -> list[str]:
    """The keys of `test` that an override sets."""
    content: dict[str, dict[str, object]] = {}
    apply_override(content, override)
    return list(content.get("test") or ())
