"""A fit, its verdict, and the record of both. An adaptive run makes another of each after a miss."""

import shutil
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from asymcli.config.schema import Config
from asymcli.config.yaml_text import dump_yaml
from asymcli.core.metrics import Choice, Facts, choice
from asymcli.core.wording import duration
from asymcli.fitting.estimators.base import Fitted
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Recipe
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.models.model import Model
from asymcli.models.saving import write_model
from asymcli.pricers.base import Pricer
from asymcli.runs import Run, writing
from asymcli.runs.loop_state import LoopState
from asymcli.runs.run import CONFIG, LABELS
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.system.files import write_atomically
from asymcli.training.assessment import assess, publish
from asymcli.training.diagnosis import diagnosis
from asymcli.training.gathering import counted
from asymcli.training.support import limitations, without_failures
from asymcli.validation.evidence import Findings
from asymcli.validation.probes import TestPlan
from asymcli.validation.validate import Validation, served_share

_BEFORE_THE_VERDICT = 0.9  # of a budget: the rest is for validation and the report
_LEAST_FOR_A_FIT = 0.2  # of a budget, even if it is spent: labels are of no use without a fit


@dataclass(frozen=True)
class Judged:
    """A fit with its verdict."""

    state: LoopState
    result: Fitted
    surrogate: Surrogate  # as it was saved
    validation: Validation
    calls: int  # of the pricer, for this verdict


def timed_fit(
    config: Config, state: LoopState, labels: Dataset, recipe: Recipe, checkpoint: Path | None
) -> tuple[Fitted, LoopState]:
    """Fit within what is left of the budget, and add the seconds to the state."""
    started = time.perf_counter()
    if config.budget:
        left = _BEFORE_THE_VERDICT * config.budget - sum(state.seconds.values())
        left = max(left, _LEAST_FOR_A_FIT * config.budget)
        recipe = replace(recipe, deadline=time.monotonic() + left)
    result = fit(labels, config.box(), config.full_structure(), recipe, checkpoint)
    # A resumed fit's history counts the time before the checkpoint too.
    seconds = max([time.perf_counter() - started, *(row["seconds"] for row in result.history)])
    return result, replace(state, fit_seconds=state.fit_seconds + seconds)


def judge(
    run: Run,
    config: Config,
    state: LoopState,
    result: Fitted,
    model: Model,
    labeller: Labeller | None,
    plan: TestPlan,
    known: Findings,
    search_calls: int = 0,
) -> Judged:
    """Save `model`, which is the fit as it will be served, and validate that file.

    The search among what is `known` took `search_calls`.
    """
    splits = counted(state.splits, labeller) if labeller else state.splits
    writing.write_history(run, result.history)
    # With a tolerance it has not passed until it is validated.
    model = replace(model, passed=False if config.tolerance else None)
    write_model(run.model_path, without_failures(model, splits))
    surrogate = Surrogate.load(run.model_path)
    cost = _label_cost(config.pricer, splits) + state.fit_seconds
    calls = splits.test_calls + search_calls
    known = known | {"training_seconds": cost, "attempt": state.misses + 1}
    validation, seconds = assess(surrogate, splits, labeller, config.tolerance, plan, known, result.rivals)
    after = counted(splits, labeller) if labeller else splits
    if after.failed:  # the verdict may have met more failures
        surrogate = Surrogate(without_failures(model, after))
        validation.metrics["served_share"] = served_share(surrogate, None)
    state = replace(state, splits=after, validate_seconds=state.validate_seconds + seconds)
    return Judged(state, result, surrogate, validation, calls + after.pricer_calls - splits.pricer_calls)


def conclude(run: Run, config: Config, judged: Judged, labeller: Labeller | None) -> None:
    """Write the model with its verdict, the config that repeats the run, the metrics and the report."""
    state, result, model = judged.state, judged.result, judged.surrogate.function
    splits, origin = state.splits, run.environment.get("from")
    write_model(run.model_path, replace(model, passed=judged.validation.metrics["passed"]))
    write_config(run.path / CONFIG, _resolved(config, result.recipe, state))
    if labeller or not (run.path / LABELS).exists():  # a pricer has given more prices since they were stored
        shutil.rmtree(run.path / LABELS, ignore_errors=True)
        splits.save(run.path / LABELS)
    searched = state.rounds[-1]["searched"] if state.rounds else result.recipe.optimizer.type == "search"
    found = diagnosis(
        config,
        splits.train,
        result.noise,
        judged.surrogate,
        judged.validation,
        labeller,
        is_searched=searched,
    )
    facts: Facts = {
        "diagnosis": found,
        "model": model.type,
        "loss": result.recipe.loss.type,
        "searched": searched,
        "choices": [*_run_choices(config, splits), *result.choices],
        "stopped": result.stopped,
        "label_noise": asdict(result.noise if result.noise.present else splits.train.noise),
        "subject": config.subject(),
        "samples": len(splits.train),
        "pricer_calls": splits.pricer_calls + (labeller.tally.calls if labeller else 0),
        "verdict_calls": judged.calls,
        "adaptive": {"rounds": state.rounds, "verdicts": state.misses + 1} if state.rounds else None,
        "from": {"run": Run(Path(origin)).id, "labels": splits.reused} if origin else None,
        "probing": splits.probing,
        "tested_on": splits.tested_on,
        "notes": [*config.history().notes, *splits.notes, *limitations(model), *_retries(state)],
        "seconds": state.seconds,
    }
    publish(run, run.path, judged.validation, facts)


def _run_choices(config: Config, splits: Splits) -> Iterator[Choice]:
    """What was decided before any fit."""
    if config.pricer and config.sampling == "auto":
        reason = "adaptive if the tolerance limits an error, and else even"
        yield choice("sampling", config.method, reason)
    if config.pricer and config.pricer.opaque and not config.pricer.cost:
        yield choice("cost of a call", duration(splits.pricer_seconds), "measured")
    noise = splits.train.noise
    yield choice("noise", noise.state, noise.reason)


def _retries(state: LoopState) -> list[str]:
    text = f"This is verdict number {state.misses + 1}: after a miss the run took new labels and test points."
    return [text] if state.misses else []


def _label_cost(pricer: Pricer | None, splits: Splits) -> float:
    """Seconds for the payback. A cached label was paid for too, and an exact one costs what a price does."""
    exact = pricer is not None and not pricer.noise_dimensions()
    return max(splits.label_seconds, (splits.pricer_seconds or 0.0) * len(splits.train) * exact)


def write_config(path: Path, config: Config) -> None:
    """Write a config as YAML, without its sweep."""
    write_atomically(path, dump_yaml(config.model_copy(update={"sweep": {}}).as_data()))


def _resolved(config: Config, recipe: Recipe, state: LoopState) -> Config:
    """The config with each `auto` replaced by what it became."""
    chosen: dict[str, object] = {"model": recipe.model, "loss": recipe.loss, "optimizer": recipe.optimizer}
    splits = state.splits
    if config.pricer:
        if config.pricer.opaque:
            chosen["pricer"] = config.pricer.model_copy(update={"cost": splits.pricer_seconds})
        config = config.with_method(config.method)
        chosen["test"] = config.test.model_copy(update={"samples": state.first_test or len(splits.test)})
        has_all_slopes = splits.train.inputs.keys() <= splits.train.derivatives.keys()
        if recipe.loss.type == "dml" and not has_all_slopes:
            # The function gave some derivatives of its own; `dml` would bump it for the rest.
            chosen["loss"] = config.loss
    return config.model_copy(update=chosen)
