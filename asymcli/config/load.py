"""Load a config with its overrides, and report every mistake at once."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.config import checks
from asymcli.config.blocks import Draft, read_blocks
from asymcli.config.inputs import box_of, with_elements
from asymcli.config.overrides import apply_override
from asymcli.config.schema import DEFAULT_SAMPLES, Config
from asymcli.config.sources import Source, read_source
from asymcli.core.errors import InputError, suggestion
from asymcli.core.wording import first_few
from asymcli.labels.history.cloud import bands_of, range_of
from asymcli.labels.history.read import Found, History, Like, read_history, usable_rows
from asymcli.pricers.base import ANY_OTHER, Input, Pricer
from asymcli.system.files import sha256
from asymcli.system.parallel import Workers
from asymcli.system.progress import log

# Of a budget, for labels whose paths the pricer chooses. The fit gains more from the rest.
_PLANNED_SHARE = 0.25


def load_config(
    source: Source, overrides: Sequence[str] = (), *, for_pricing: bool = False, jobs: int | None = None
) -> Config:
    """A config to train from on `jobs` cores; or, `for_pricing`, one that may leave inputs to a table."""
    name = "the config" if isinstance(source, Mapping) else source
    draft, problems = _drafted(source, overrides, name)
    try:
        _follow_history(draft)
    except InputError as error:
        raise mistakes(name, [*problems, str(error)]) from None
    config = _checked(draft, problems, checks.for_pricing if for_pricing else checks.for_training, name)
    if not for_pricing and config.pricer and (box := config.box()):  # the pricer may choose labels and paths
        seconds = config.budget and _PLANNED_SHARE * config.budget * Workers(jobs).count()
        grows = config.method == "adaptive"
        pricer, samples = config.pricer.planned(box, config.samples, seconds, grows=grows)
        config = config.model_copy(update={"pricer": pricer, "samples": samples})
    return _with_samples(config)


def load_stored(path: Path, overrides: Sequence[str] = ()) -> Config:
    """A run's own config, which needs neither the files nor the device that it names."""
    name = "the command" if overrides else path
    return _with_samples(_checked(*_drafted(path, overrides, name), checks.for_testing, name))


def overridden(source: Source, overrides: Sequence[str]) -> tuple[dict[Any, Any], list[str]]:
    """The content with the overrides applied, and what is wrong with any of them."""
    content, problems = read_source(source), []
    for override in [overrides] if isinstance(overrides, str) else overrides:
        try:
            apply_override(content, override)
        except InputError as error:
            problems.append(str(error))
    return content, problems


def mistakes(source: object, problems: Sequence[str]) -> InputError:
    """One error that lists the `problems` of a config, up to fifty of them."""
    if len(problems) == 1:
        return InputError(f"{source}: {problems[0]}")
    lines = [*problems[:50], f"and {len(problems) - 50} more"] if len(problems) > 50 else problems
    return InputError(f"{source} has {len(problems)} mistakes:" + "".join(f"\n  - {line}" for line in lines))


def _drafted(source: Source, overrides: Sequence[str], name: object) -> tuple[Draft, list[str]]:
    """Each block read on its own, and the mistakes so far. The pricer or the file learns its `outputs`."""
    content, problems = overridden(source, overrides)
    if "trades" in content:
        command = "exposure" if "paths" in content else "risk"
        raise InputError(f"{name}: this describes a book, which `asymcli {command}` takes")
    for block, key in ((content, "inputs"), (content.get("test"), "test.inputs")):
        if isinstance(block, dict) and "inputs" in block:
            block["inputs"], wrong = with_elements(block["inputs"], key)
            problems += wrong
    draft = read_blocks(content)
    config = draft.config
    if config.outputs == ("price",):
        del draft.blocks["outputs"]
    elif config.outputs and config.pricer:
        draft.blocks["pricer"] = config.pricer.model_copy(update={"outputs": config.outputs})
    elif config.outputs and config.data:
        draft.blocks["data"] = config.data.of_output(config.outputs[0], is_first=True)
    return draft, problems + draft.problems


def _checked(draft: Draft, problems: list[str], check: checks.Check, name: object) -> Config:
    if problems := [*problems, *check(draft), *checks.for_outputs(draft, check)]:
        raise mistakes(name, list(dict.fromkeys(problems)))
    config = draft.config
    if not config.outputs and config.tolerance and config.tolerance.outputs:
        return config.model_copy(update={"tolerance": config.tolerance.of_output("price")})
    return config


def _with_samples(config: Config) -> Config:
    is_open = config.pricer and not config.samples
    return config.model_copy(update={"samples": DEFAULT_SAMPLES}) if is_open else config


def _follow_history(draft: Draft) -> None:
    """With `sampling: like`, set the ranges and bands from the history file.

    An input that has a column follows it, unless `inputs` fixes it. A range in `inputs` limits it.
    """
    config = draft.config
    like, pricer = config.sampling, config.pricer
    if not (isinstance(like, Like) and pricer and draft.sound("pricer", "inputs", "sampling")):
        return
    history, given = _read_history(like, pricer, config.inputs), box_of(config.inputs).sampled
    limits = {name: given[name] for name in history.columns if name in given}
    try:
        columns, notes = usable_rows(history, limits)
    except InputError as error:
        raise InputError(f"{like.file}: {error}") from None

    inputs, moving, declared = dict(config.inputs), {}, pricer.inputs() or {}
    for name in history.columns:
        if np.ptp(column := columns[name]) <= 1e-9 * np.abs(column).max():
            inputs.setdefault(name, float(column[0]))
            fate = "keeps its range" if name in given else "is fixed there"
            notes.append(f"{name} never moves, so it {fate}")
            continue
        low, high = range_of(name, column, limits.get(name), like.margin_of(name))
        valid = declared.get(name, Input())
        if column.min() < valid.low or column.max() > valid.high:
            raise InputError(
                f"{like.file}: {name} runs from {column.min():g} to {column.max():g}, and the pricer takes"
                f" [{valid.low:g}, {valid.high:g}]; for a file in other units, set `sampling.scale`"
            )
        inputs[name], moving[name] = (max(low, valid.low), min(high, valid.high)), column
    if not moving:
        raise InputError(f"{like.file}: none of its inputs ever moves")
    # One call prices many values of these, whatever the others are.
    tied = {name: moving[name] for name in sorted(moving) if name not in pricer.per_call}
    summary = f"the domain follows its {len(history.rows):,} rows in {first_few(list(moving), 12)}"
    notes = [f"{like.file.name}: {note}" for note in (summary, *notes)]
    log.info("%s", notes[0])
    for note in notes[1:]:
        log.warning("%s", note)
    bands = bands_of(tied, {name: like.margin_of(name) for name in tied}) if tied else ()
    found = Found(sha256=sha256(like.file), notes=tuple(notes), bands=tuple(bands))
    draft.content["inputs"] = draft.blocks["inputs"] = inputs
    draft.blocks["sampling"] = like.model_copy(update={"found": found})


def _read_history(like: Like, pricer: Pricer, inputs: Mapping[str, Any]) -> History:
    """The columns of the pricer's inputs. A function with `**kwargs` gets every numeric one by default."""
    parameters, fixed = pricer.parameters(), box_of(inputs).fixed
    settled = {*fixed, *getattr(pricer, "args", ()), "seed", ANY_OTHER}
    numeric = [name for name, each in parameters.items() if each.kind not in ("str", "bool")]
    declared, is_open = list(pricer.inputs() or numeric), ANY_OTHER in parameters
    _check_names("columns", like.columns, like.columns if is_open else declared)
    wanted = [name for name in dict.fromkeys([*inputs, *declared, *like.columns]) if name not in settled]
    required = [name for name in declared if parameters[name].required and name not in inputs]
    needed = [name for name in wanted if name in required or name in like.columns]
    history = read_history(like, wanted, needed, settled if is_open and not like.columns else None)
    if any(name in inputs and name not in parameters for name in history.columns):
        history = history._replace(columns={n: c for n, c in history.columns.items() if n in wanted})
    _check_names("scale", like.scale if isinstance(like.scale, dict) else (), [*history.columns, *fixed])
    _check_names("margin", like.margin if isinstance(like.margin, dict) else (), history.columns)
    return history


def _check_names(key: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"sampling.{key}.{name}: not an input with a column; {suggestion(name, known)}")
