"""Mistakes that lie between blocks. Each check is made if the blocks that it needs could be read."""

from collections.abc import Iterator

from asymcli.config.blocks import Draft
from asymcli.config.inputs import box_of
from asymcli.config.schema import DEFAULT_SAMPLES, Config
from asymcli.core import capacity
from asymcli.core.box import Box, tied
from asymcli.core.errors import InputError, suggestion
from asymcli.core.names import Quantity
from asymcli.fitting.checks import recipe_problems
from asymcli.fitting.settings import Asymptotic
from asymcli.labels.file.read import file_problems
from asymcli.pricers.checks import box_problems
from asymcli.structure import Structure
from asymcli.validation.validate import tolerance_problems

_OUTPUTS = ("price", "std", "in_domain")


def for_training(draft: Draft) -> list[str]:
    config = draft.config
    problems = [*_run_name(config.name), *_label_source(draft), *_names(draft), *_inputs(draft)]
    problems += file_problems(config.data) if config.data else []
    problems += [*_size(config), *_sweep_keys(config), *for_testing(draft)]
    if isinstance(config.model, Asymptotic) and config.history().bands:
        problems.append(
            f"model: {config.model.type} reaches past the history that `sampling` keeps to; use auto"
        )
    varying, structure = _varying(draft), _structure(draft)
    if names := _all_names(draft):
        problems += config.structure.unknown_inputs(names)
    if structure is None:
        return problems
    problems += config.structure.contradictions(_declared(config), names)
    problems += _must_vary(structure, names, varying)
    if varying and "model" not in draft.unread:
        samples = config.samples or (DEFAULT_SAMPLES if config.pricer else None)
        categories = config.data.categories if config.data else ()
        samples = samples if draft.sound("samples") else None
        problems += recipe_problems(config.recipe(), [*varying, *categories], names, samples, structure)
    if varying and config.tolerance:
        problems += tolerance_problems(config.tolerance, structure.greek_inputs(varying), structure)
    return problems


def for_pricing(draft: Draft) -> list[str]:
    """An input that is missing, or a range, is no mistake here: the table of points may have the column."""
    config = draft.config
    if not draft.given("pricer"):
        return ["pricer: missing; only a pricer can price new points"]
    declared = (config.pricer and config.pricer.inputs()) or config.inputs
    unknown = [
        f"inputs.{n}: not an input of the pricer; {suggestion(n, declared)}"
        for n in config.inputs
        if n not in declared
    ]
    return [*unknown, *_names(draft)]


def for_testing(draft: Draft) -> list[str]:
    config = draft.config
    if config.data:
        unused = [key for key in ("samples", "inputs", "args") if getattr(config.test, key)]
        return [f"test.{key}: needs a pricer to price new points; a file has data.test" for key in unused]
    box, varying = config.box(), _varying(draft)
    if not (config.pricer and box and varying):
        return []
    problems = [
        f"test.inputs.{name}: not a sampled input; {suggestion(name, varying)}"
        for name in config.test.inputs
        if name not in varying
    ]
    problems += [
        f"test.inputs.{name}: its test points follow the history, so it takes no range of its own"
        for name in config.test.inputs
        if name in tied(box.bands)
    ]
    try:
        config.reference_pricer()
    except InputError as error:
        problems.append(f"test.args: {error}")
    ranges = {name: ends for name, ends in box_of(config.test.inputs).ranges().items() if name in varying}
    if ranges:
        already = box_problems(config.pricer, box)
        found = box_problems(config.pricer, Box(box.sampled | ranges, box.fixed))
        problems += [f"test.{line}" for line in found if line not in already and "missing" not in line]
    return problems + list(_too_many_cells("test.samples", config.test.samples, len(varying)))


def _must_vary(structure: Structure, names: list[str], varying: list[str]) -> Iterator[str]:
    listed = {
        "exchangeable": [name for group in structure.exchangeable for name in group],
        "rounding": [each.input for each in structure.rounding],
    }
    for key, inputs in listed.items():
        for name in inputs:
            if name in names and name not in varying:
                yield f"structure.{key}: {name} is fixed; list only inputs that vary"
    if varying and set(varying) <= set(structure.unused):
        yield "structure.unused: that is every input that varies, so there is nothing to fit"


def _run_name(name: str | None) -> Iterator[str]:
    if name is None:
        return
    if name == "latest":
        yield "name: 'latest' already means the newest run of all; choose another"
    elif not (name[:1].isalnum() and name.isprintable()):
        yield f"name: expected one line that begins with a letter or digit, not {name!r:.60}"
    elif len(name.encode()) > capacity.NAME_BYTES:
        yield f"name: is too long to start a folder's name; the limit is {capacity.NAME_BYTES} bytes"


def _label_source(draft: Draft) -> Iterator[str]:
    if draft.given("data"):
        for key in filter(draft.given, ("pricer", "inputs", "sampling")):
            yield f"{key}: has no place beside `data`, which takes the labels from a file"
    elif not draft.given("pricer"):
        yield "pricer: missing; a config needs `pricer` and `inputs`, or `data`"
    elif not draft.given("inputs"):
        yield "inputs: missing; give each input a number, or [low, high] to sample it"
    elif draft.sound("inputs") and not _varying(draft):
        yield "inputs: none is sampled; give at least one a range, as in [0.5, 1.5]"


def _written_inputs(draft: Draft) -> dict[str, object]:
    written = draft.content.get("inputs")
    return written if isinstance(written, dict) else {}


def _all_names(draft: Draft) -> list[str]:
    """Faulty inputs too, so that one mistake does not cause others."""
    if {"pricer", "data"} & draft.unread:
        return []
    return list(dict.fromkeys([*draft.config.input_names(), *_written_inputs(draft)]))


def _varying(draft: Draft) -> list[str]:
    if data := draft.config.data:
        return data.numeric_inputs()
    return [name for name, value in _written_inputs(draft).items() if not isinstance(value, int | float)]


def _names(draft: Draft) -> Iterator[str]:
    data = draft.config.data
    names = [*data.inputs, *data.categories] if data else list(_written_inputs(draft))
    known = set(names)
    for name in names:
        of = Quantity.named(name).inputs
        if name in _OUTPUTS or (of and known.issuperset(of)):
            key = "data.inputs" if data else f"inputs.{name}"
            yield f"{key}: '{name}' is the name of an output; rename it"
        elif not name.strip():
            yield "inputs: an input's name is empty"


def _inputs(draft: Draft) -> list[str]:
    config = draft.config
    if not config.pricer:
        return []
    varying = _varying(draft)
    shared = [
        f"pricer.per_call.{name}: not a sampled input; {suggestion(name, varying)}"
        for name in config.pricer.per_call
        if name not in varying
    ]
    if config.pricer.labels_per_call() > capacity.LABELS_PER_CALL:
        shared.append(f"pricer.per_call: one call may give {capacity.LABELS_PER_CALL:,} labels at most")
    faulty = tuple(f"inputs.{name}: missing" for name in _written_inputs(draft)) or "inputs."
    return shared + [
        line for line in box_problems(config.pricer, box_of(config.inputs)) if not line.startswith(faulty)
    ]


def _size(config: Config) -> Iterator[str]:
    return _too_many_cells("samples", config.samples, len(box_of(config.inputs).sampled))


def _too_many_cells(key: str, samples: int | None, inputs: int) -> Iterator[str]:
    most = capacity.LABEL_CELLS // (2 * inputs + 1)
    if samples and samples > most:
        yield f"{key}: {samples:,} labels of {inputs} inputs would not fit in memory; the limit is {most:,}"


def _sweep_keys(config: Config) -> Iterator[str]:
    valid = [key for key in Config.model_fields if key != "sweep"]
    for key in config.sweep:
        if (block := key.partition(".")[0]) not in valid:
            yield f"sweep.{key}: not a key of the config; {suggestion(block, valid)}"


def _declared(config: Config) -> Structure:
    box = config.box()
    if not (config.pricer and box):
        return Structure()
    # A faulty or missing input stands at 1, which is enough to tell what kind of price this is.
    stand_ins = {name: 1.0 for name in config.pricer.inputs() or {} if name not in box.ranges()}
    return config.pricer.structure(Box(box.sampled, box.fixed | stand_ins))


def _structure(draft: Draft) -> Structure | None:
    config = draft.config
    if not (config.pricer or config.data) or not draft.sound("structure"):
        return None
    return config.structure.added_to(_declared(config), _all_names(draft))
