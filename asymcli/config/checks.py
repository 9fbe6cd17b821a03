"""Mistakes that lie between blocks. Each check is made if the blocks that it needs could be read."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from asymcli.config.blocks import Draft
from asymcli.config.inputs import box_of
from asymcli.config.schema import DEFAULT_SAMPLES, Config
from asymcli.core import capacity
from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Box, tied
from asymcli.core.errors import InputError, suggestion
from asymcli.core.names import Quantity, greek_names
from asymcli.fitting.checks import recipe_problems
from asymcli.fitting.settings import Asymptotic
from asymcli.labels.file.read import file_problems
from asymcli.pricers.checks import box_problems
from asymcli.structure import Structure
from asymcli.validation.violations import has_checks

_OUTPUTS = ("price", "std", "in_domain")

Check = Callable[[Draft], list[str]]


def for_training(draft: Draft) -> list[str]:
    """The mistakes that would stop `train`, as "key: cause" lines."""
    config = draft.config
    problems = [*_run_name(config.name), *_label_source(draft), *_names(draft), *_inputs(draft)]
    problems += file_problems(config.data) if config.data else []
    problems += _too_many_cells("samples", config.samples, len(box_of(config.inputs).sampled))
    problems += [*_sweep_keys(config), *for_testing(draft)]
    if isinstance(config.model, Asymptotic) and config.history().bands:
        cause = "reaches past the history that `sampling` keeps to; use auto"
        problems.append(f"model: {config.model.type} {cause}")
    varying, names = _varying(draft), _all_names(draft)
    problems += config.structure.unknown_inputs(names) if names else ()
    if not (config.pricer or config.data) or not draft.sound("structure"):
        return problems
    declared = _declared(config)
    structure = config.structure.added_to(declared, names)
    problems += config.structure.contradictions(declared, names)
    problems += _must_vary(structure, names, varying)
    if varying and "model" not in draft.unread:
        samples = config.samples or (DEFAULT_SAMPLES if config.pricer else None)
        categories = config.data.categories if config.data else ()
        samples = samples if draft.sound("samples") else None
        problems += recipe_problems(config.recipe(), [*varying, *categories], names, samples, structure)
    if varying and config.tolerance:
        problems += tolerance_problems(config.tolerance, structure.greek_inputs(varying), structure)
    return problems


def tolerance_problems(
    tolerance: Tolerance | None, greek_inputs: Sequence[str], structure: Structure
) -> list[str]:
    """The limits that could never be measured, as "key: cause" lines."""
    if tolerance is None:
        return []
    problems, greeks = [], greek_names(greek_inputs)
    for greek, limits in tolerance.greeks.items():
        key = f"tolerance.greeks.{greek}"
        if greek not in greeks:
            problems.append(f"{key}: the surrogate has no such Greek; {suggestion(greek, greeks)}")
        elif not limits.by_statistic():
            problems.append(f"{key}: sets no limit; give mean, rmse, p99 or max")
    if tolerance.vol and not structure.european:
        problems.append("tolerance.vol: needs a European call or put; declare it with `structure.european`")
    if tolerance.violations is not None and not has_checks(structure, greek_inputs):
        problems.append(
            "tolerance.violations: there is nothing to check; declare bounds, increasing, decreasing "
            "or convex under `structure`"
        )
    return problems


def for_pricing(draft: Draft) -> list[str]:
    """The mistakes that would stop `price`. An input may be missing, as the table may have its column."""
    config = draft.config
    if not draft.given("pricer"):
        return ["pricer: missing; only a pricer can price new points"]
    declared = (config.pricer and config.pricer.inputs()) or config.inputs
    unknown = [name for name in config.inputs if name not in declared]
    problems = [f"inputs.{n}: not an input of the pricer; {suggestion(n, declared)}" for n in unknown]
    return [*problems, *_names(draft)]


def for_testing(draft: Draft) -> list[str]:
    """The mistakes in the `test` block, which are all that matter in the config of a stored run."""
    config = draft.config
    if config.data:
        unused = [key for key in ("samples", "inputs", "args") if getattr(config.test, key)]
        return [f"test.{key}: needs a pricer to price new points; a file has data.test" for key in unused]
    box, varying = config.box(), _varying(draft)
    if not (config.pricer and box and varying):
        return []
    problems = _not_sampled("test.inputs", config.test.inputs, varying)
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


def for_outputs(draft: Draft, check: Check) -> Iterator[str]:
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
    """Every input's name, faulty ones too, so that one mistake does not cause others."""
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
    problems = _not_sampled("pricer.per_call", config.pricer.per_call, _varying(draft))
    if config.pricer.labels_per_call() > capacity.LABELS_PER_CALL:
        problems.append(f"pricer.per_call: one call may give {capacity.LABELS_PER_CALL:,} labels at most")
    faulty = tuple(f"inputs.{name}: missing" for name in _written_inputs(draft)) or "inputs."
    found = box_problems(config.pricer, box_of(config.inputs))
    return problems + [line for line in found if not line.startswith(faulty)]


def _not_sampled(key: str, names: Iterable[str], varying: list[str]) -> list[str]:
    return [f"{key}.{n}: not a sampled input; {suggestion(n, varying)}" for n in names if n not in varying]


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
