"""A config and its overrides, completed by its history and outputs, with every mistake reported at once."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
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
from asymcli.core.names import Quantity
from asymcli.labels.history.cloud import bands_of, range_of
from asymcli.labels.history.read import Found, History, Like, read_history, usable_rows
from asymcli.pricers.base import ANY_OTHER, Input, Pricer
from asymcli.system.files import sha256
from asymcli.system.parallel import Workers
from asymcli.system.progress import log

# Of a budget, for labels whose paths the pricer chooses. The fit gains more from the rest.
_PLANNED_SHARE = 0.25


def with_history(draft: Draft) -> Draft:
    """An input that has a column follows it, unless `inputs` fixes it; a range there is a limit to it."""
    config = draft.config
    like, pricer = config.sampling, config.pricer
    if not (isinstance(like, Like) and pricer and draft.sound("pricer", "inputs", "sampling")):
        return draft
    history, given = _read(like, pricer, config.inputs), box_of(config.inputs).sampled
    limits = {name: given[name] for name in history.columns if name in given}
    try:
        columns, notes = usable_rows(history, limits)
    except InputError as error:
        raise InputError(f"{like.file}: {error}") from None

    inputs, moving, declared = dict(config.inputs), {}, pricer.inputs() or {}
    for name in history.columns:
        if np.ptp(column := columns[name]) <= 1e-9 * np.abs(column).max():
            inputs.setdefault(name, float(column[0]))
            notes.append(
                f"{name} never moves, so it " + ("keeps its range" if name in given else "is fixed there")
            )
            continue
        (low, high), valid = (
            range_of(name, column, limits.get(name), like.margin_of(name)),
            declared.get(name, Input()),
        )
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
    summary = f"the domain follows its {len(history.rows):,} rows in {', '.join(moving)}"
    notes = [f"{like.file.name}: {note}" for note in (summary, *notes)]
    log.info("%s", notes[0])
    for note in notes[1:]:
        log.warning("%s", note)
    found = Found(
        sha256=sha256(like.file),
        notes=tuple(notes),
        bands=tuple(bands_of(tied, {name: like.margin_of(name) for name in tied})) if tied else (),
    )
    blocks = {"inputs": inputs, "sampling": like.model_copy(update={"found": found})}
    return Draft(draft.content | {"inputs": inputs}, draft.blocks | blocks, draft.faults)


def _read(like: Like, pricer: Pricer, inputs: Mapping[str, Any]) -> History:
    """A function that takes any keyword gets every column of numbers, unless the config names some."""
    parameters, fixed = pricer.parameters(), box_of(inputs).fixed
    settled = {*fixed, *getattr(pricer, "args", ()), "seed", ANY_OTHER}
    declared = list(
        pricer.inputs() or (n for n, each in parameters.items() if each.kind not in ("str", "bool"))
    )
    is_open = ANY_OTHER in parameters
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


def with_outputs(draft: Draft) -> Draft:
    """The pricer, or the file, then gives those outputs."""
    config, blocks = draft.config, dict(draft.blocks)
    if config.outputs == ("price",):
        del blocks["outputs"]
    elif config.outputs and config.pricer:
        blocks["pricer"] = config.pricer.model_copy(update={"outputs": config.outputs})
    elif config.outputs and config.data:
        blocks["data"] = config.data.of_output(config.outputs[0], is_first=True)
    return replace(draft, blocks=blocks)


def output_problems(draft: Draft, check: Callable[[Draft], list[str]]) -> Iterator[str]:
    """What is wrong with the outputs' names, and what `check` finds in the config of any one of them."""
    config, names = draft.config, draft.config.outputs
    for name in config.tolerance.outputs if config.tolerance and draft.sound("outputs") else ():
        if name not in (names or ["price"]):
            yield f"tolerance.outputs.{name}: not one of the outputs; {suggestion(name, names or ['price'])}"
    if names and config.pricer and not config.pricer.names_outputs:
        yield f"outputs: the {config.pricer.type} pricer gives only a price"
    written = draft.content.get("data")
    if names and isinstance(written, dict) and written.get("price", names[0]) != names[0]:
        yield "data.price: has no place beside `outputs`, which names the columns"
    for name in names:
        if name in config.input_names():
            yield f"outputs: '{name}' is also an input"
        elif not name.isidentifier() or Quantity.named(name).order or name in ("std", "in_domain", "id"):
            yield f"outputs: '{name}' must be a plain name of letters, digits and _, and no Greek's"
        elif [each.lower() for each in names].count(name.lower()) > 1:
            yield f"outputs: '{name}' is listed twice"
        else:
            own = {key: value for key, value in config.of_output(name) if key in draft.blocks}
            yield from check(replace(draft, blocks=own))


def load_config(
    source: Source, overrides: Sequence[str] = (), *, for_pricing: bool = False, jobs: int | None = None
) -> Config:
    """A config to train from on `jobs` cores; or, `for_pricing`, one that may leave inputs to a table."""
    name = "the config" if isinstance(source, Mapping) else source
    check = checks.for_pricing if for_pricing else checks.for_training
    config = _load(source, overrides, check, name, with_history)
    return _with_samples(config if for_pricing else _planned(config, jobs))


def load_stored(path: Path, overrides: Sequence[str] = ()) -> Config:
    """A run's own config, which needs neither the files nor the device that it names."""
    return _with_samples(_load(path, overrides, checks.for_testing, "the command" if overrides else path))


def _planned(config: Config, jobs: int | None) -> Config:
    """With the pricer's own choice of labels and paths."""
    if not (config.pricer and (box := config.box())):
        return config
    seconds = config.budget and _PLANNED_SHARE * config.budget * Workers(jobs).count()
    pricer, samples = config.pricer.planned(box, config.samples, seconds, grows=config.method == "adaptive")
    return config.model_copy(update={"pricer": pricer, "samples": samples})


def _with_samples(config: Config) -> Config:
    is_open = config.pricer and not config.samples
    return config.model_copy(update={"samples": DEFAULT_SAMPLES}) if is_open else config


def _load(
    source: Source,
    overrides: Sequence[str],
    check: Callable[[Draft], list[str]],
    name: object,
    completed: Callable[[Draft], Draft] = lambda draft: draft,
) -> Config:
    content, problems = overridden(source, overrides)
    if "trades" in content:
        command = "exposure" if "paths" in content else "risk"
        raise InputError(f"{name}: this describes a book, which `asymcli {command}` takes")
    for block, key in ((content, "inputs"), (content.get("test"), "test.inputs")):
        if isinstance(block, dict) and "inputs" in block:
            block["inputs"], wrong = with_elements(block["inputs"], key)
            problems += wrong
    draft = with_outputs(read_blocks(content))
    try:
        draft = completed(draft)
    except InputError as error:
        raise mistakes(name, [*problems, *draft.problems, str(error)]) from None
    if problems := list(
        dict.fromkeys([*problems, *draft.problems, *check(draft), *output_problems(draft, check)])
    ):
        raise mistakes(name, problems)
    config = draft.config
    if not config.outputs and config.tolerance and config.tolerance.outputs:
        return config.model_copy(update={"tolerance": config.tolerance.of_output("price")})
    return config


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
    if len(problems) == 1:
        return InputError(f"{source}: {problems[0]}")
    lines = [*problems[:50], f"and {len(problems) - 50} more"] if len(problems) > 50 else problems
    return InputError(f"{source} has {len(problems)} mistakes:" + "".join(f"\n  - {line}" for line in lines))
