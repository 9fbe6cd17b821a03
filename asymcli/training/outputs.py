"""Several outputs from the same calls. Each is a whole run of its own, in `outputs/<name>/`.

They share their labels, test points and budget. The run around them holds all their models in one file,
and passes only if each of them does.
"""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from asymcli.config.schema import Config
from asymcli.core.accuracy import Tolerance
from asymcli.core.metrics import Facts, Metrics
from asymcli.fitting.settings import Starts
from asymcli.labels.labelling import Labeller
from asymcli.models.saving import read_model, write_models
from asymcli.runs import Evaluation, Run, writing
from asymcli.runs import run as files
from asymcli.runs.loop_state import ROUNDS, LoopState
from asymcli.runs.splits import Splits
from asymcli.system.files import sha256
from asymcli.system.progress import log
from asymcli.training.gathering import gather
from asymcli.training.judging import Judged, conclude, write_config
from asymcli.training.labels import is_within
from asymcli.training.loop import Loop
from asymcli.training.one_fit import in_one_fit
from asymcli.training.probing import with_found
from asymcli.validation.search import excess

_SHARED = ("splits", "misses", "first_test", "fit_seconds", "validate_seconds")  # fields of a `LoopState`


def train_outputs(
    run: Run, config: Config, splits: Splits, labeller: Labeller | None, starts: Mapping[str, Starts]
) -> None:
    """Fit and judge every output, and finish the run."""
    parts = {name: begin_output(run, config, name) for name in config.outputs}
    configs = {name: config.of_output(name) for name in parts}
    views = {name: labeller and labeller.of_output(name) for name in parts}
    loops = {
        name: Loop(parts[name], configs[name], view, starts.get(name, ()))
        for name, view in views.items()
        if view and configs[name].method == "adaptive"
    }
    judged, splits = _learn_together(loops, splits)
    for name in (name for name in parts if name not in judged):
        log.info("Output %s", name)
        own = configs[name].model_copy(update={"budget": config.budget and config.budget / len(parts)})
        labels = splits.of_output(name) if labeller or name == config.outputs[0] else gather(own, None)
        if not labeller:  # each column of a file shows its own levels
            own = with_found(own, labels.probing)
        judged[name] = in_one_fit(parts[name], own, labels, views[name], starts.get(name, ()))
        splits = judged[name].state.splits if labeller else splits
    conclude_outputs(run, config, splits, {name: judged[name] for name in parts}, labeller)


def begin_output(run: Run, config: Config, name: str) -> Run:
    """The folder of one output."""
    part = run.output(name)
    part.path.mkdir(parents=True, exist_ok=True)
    write_config(part.path / files.REQUESTED, config.of_output(name))
    shutil.copy(run.path / files.ENVIRONMENT, part.path)
    return part


def _learn_together(loops: Mapping[str, Loop], splits: Splits) -> tuple[dict[str, Judged], Splits]:
    """The next round always goes to the output that is furthest from its limit."""
    states = {
        name: LoopState.latest(loop.run.path / ROUNDS) or LoopState(splits) for name, loop in loops.items()
    }
    shared = max(states.values(), key=lambda state: state.splits.pricer_calls, default=LoopState(splits))
    judged: dict[str, Judged] = {}

    def current(name: str) -> LoopState:
        state = replace(states[name], **{key: getattr(shared, key) for key in _SHARED})
        return replace(state, splits=state.splits.of_output(name))

    while waiting := [name for name in loops if name not in judged]:
        name = max(waiting, key=lambda name: (not states[name].rounds, current(name).expected_ratio()))
        log.info("Output %s", name)
        outcome = loops[name].round(current(name).stored(loops[name].run.path / ROUNDS, anew=True))
        states[name] = shared = outcome if isinstance(outcome, LoopState) else outcome.state
        judged = {
            key: each for key, each in judged.items() if not _is_refuted(loops[key], each, current(key))
        }
        if isinstance(outcome, Judged):
            judged[name] = outcome
    return judged, shared.splits


def _is_refuted(loop: Loop, judged: Judged, state: LoopState) -> bool:
    """Whether a price that another output has asked for since breaks this one's pass."""
    splits, tolerance = state.splits, loop.config.tolerance or Tolerance()
    if not judged.validation.metrics["passed"] or splits.train.noise.present or splits.test.noise.present:
        return False
    seen = splits.train.joined(*filter(None, [splits.seen]))
    seen = seen.take(
        is_within(seen.inputs, loop.config.test_plan().box) & judged.surrogate.in_domain(seen.inputs)
    )
    return bool(np.max(excess(judged.surrogate, seen.prices_only(), tolerance, ["max"]), initial=0.0) > 1.0)


def conclude_outputs(
    run: Run, config: Config, splits: Splits, judged: Mapping[str, Judged], labeller: Labeller | None
) -> None:
    """Finish each output's own run, and then the one around them."""
    for name, each in judged.items():
        own = with_found(config.of_output(name), None if labeller else each.state.splits.probing)
        conclude(run.output(name), own, each, labeller and labeller.of_output(name))
        shutil.rmtree(run.output(name).path / ROUNDS, ignore_errors=True)
    parts = {name: run.output(name) for name in judged}
    for name in (files.HISTORY, files.VALIDATION):  # a sweep draws the first output
        shutil.copy(parts[config.outputs[0]].path / name, run.path)
    passed = _passed(parts)
    write_models(
        run.model_path,
        {name: replace(read_model(part.model_path), passed=passed) for name, part in parts.items()},
    )
    facts: Facts = {}
    if config.pricer and labeller:
        first_test = next((each.state.first_test for each in judged.values() if each.state.first_test), None)
        changes = {
            "pricer": config.pricer.model_copy(
                update={"cost": splits.pricer_seconds} if config.pricer.opaque else {}
            ),
            "test": config.test.model_copy(update={"samples": first_test or len(splits.test)}),
        }
        config = config.model_copy(update=changes)
        shutil.rmtree(run.path / files.LABELS, ignore_errors=True)
        splits.of_output(config.outputs[0]).save(run.path / files.LABELS)
        facts = {"samples": len(splits.train), "pricer_calls": splits.pricer_calls + labeller.tally.calls}
    write_config(run.path / files.CONFIG, config)
    publish_outputs(run, run.path, parts, facts)


def _passed(parts: Mapping[str, Evaluation]) -> bool | None:
    verdicts = [part.passed for part in parts.values() if part.passed is not None]
    return all(verdicts) if verdicts else None


def publish_outputs(run: Run, folder: Path, parts: Mapping[str, Evaluation], facts: Facts) -> None:
    """Write the metrics and the report of all outputs in `folder`. The errors at the top are the first's."""
    from asymcli.report.run_report import write_outputs_report

    outputs = {name: part.metrics for name, part in parts.items()}
    lines = [
        line | {"name": f"outputs.{name}.{line['name']}"}
        for name, each in outputs.items()
        for line in each["verdict"]
    ]
    metrics: Metrics = {
        **next(iter(outputs.values())),
        "run": run.id,
        "path": str(folder),
        "finished": writing.now(),
        "passed": _passed(parts),
        "verdict": lines,
        "may_miss": max(each["may_miss"] for each in outputs.values()),
        "served_share": min(each["served_share"] for each in outputs.values()),
        "diagnosis": next(filter(None, (each["diagnosis"] for each in outputs.values())), None),
        "model_sha256": sha256(run.model_path),
        **facts,
        "outputs": outputs,
    }
    with writing.metrics_last(folder) as scratch:
        writing.write_record(scratch / files.METRICS, metrics)
        write_outputs_report(scratch, metrics, parts)
