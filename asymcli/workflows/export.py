"""Write a run's surrogate as C, a workbook or ONNX, with test vectors beside it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from asymcli import __version__
from asymcli.core.errors import InputError, suggestion
from asymcli.core.names import Quantity
from asymcli.exports.contents import IN_DOMAIN, Contents, Output
from asymcli.exports.vectors import Columns, by_machine_code, checked, points_for
from asymcli.runs import Run, find_run
from asymcli.runs.lookup import PathLike
from asymcli.runs.run import LABELS
from asymcli.runs.splits import Splits
from asymcli.serving.surrogate import Surrogate
from asymcli.system.files import atomic
from asymcli.tables.write import numbers_column, write_table

Written = tuple[dict[Path, bytes], Columns]
"""The files' contents, and the test vectors."""

_VECTORS = 128  # of the run's test points go among the test vectors
_EXAMPLES = 3  # the rows that a workbook starts with


def export(
    run: PathLike | Run,
    output: PathLike,
    *,
    outputs: str | Sequence[str] | None = None,
    force: bool = False,
    outside: Literal["blank", "extrapolate"] = "blank",
    runs_dir: PathLike | None = None,
) -> Path:
    """Write `output` in the format of its suffix, and `<stem>.vectors.csv` beside it.

    `outputs` limits it to some of the price and Greeks. A run that missed its tolerance needs `force`.
    """
    path, found = Path(output).expanduser(), find_run(run, runs_dir)
    if outside not in ("blank", "extrapolate"):
        raise InputError(f"outside={outside!r}: a file cannot raise an error; use blank or extrapolate")
    if (files_of := _FORMATS.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: the file's name must end in one of {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    surrogate = found.surrogate(force=force)
    chosen = _chosen(surrogate, outputs)
    models = {of: model for of, model in surrogate.functions.items() if any(each.of == of for each in chosen)}
    greek_inputs = (name for of in models for name in surrogate[of or "price"].greek_inputs)
    contents = Contents(
        models,
        inputs=tuple(dict.fromkeys([*surrogate.inputs, *greek_inputs])),
        outputs=chosen,
        blank_outside=outside == "blank",
        description=_description(found, surrogate, outside),
    )
    tested = dict(Splits.load(found.path / LABELS).test.take(slice(_VECTORS)).inputs)
    files, vectors = files_of(path, contents, points_for(contents, tested))
    columns = {n: numbers_column(c) if c.dtype == float else pa.array(c) for n, c in vectors.items()}
    with ExitStack() as placing:
        for target, content in files.items():
            placing.enter_context(atomic(target.resolve())).write_bytes(content)
        write_table(path.with_suffix(".vectors.csv"), [pa.record_batch(columns)])
    return path


def _chosen(surrogate: Surrogate, outputs: str | Sequence[str] | None) -> tuple[Output, ...]:
    usual: list[Output] = []
    known: dict[str, Output] = {}
    for of, model in surrogate.functions.items():
        inputs = surrogate[of or "price"].greek_inputs
        spots = [name for name in inputs if name in (model.domain.roles.spot, model.anchor)]
        own = Quantity(), *map(Quantity, inputs), *(Quantity(name, name) for name in spots)
        usual += [Output(of, quantity) for quantity in own]
        for order in range(3):
            every = (Output(of, Quantity(*names)) for names in product(inputs, repeat=order))
            known |= {output.name: output for output in every}
    if outputs is None:
        return tuple(usual)
    names = [name.strip() for name in (outputs.split(",") if isinstance(outputs, str) else outputs)]
    # `in_domain` is always there.
    names = [name for name in dict.fromkeys(names) if name and name != IN_DOMAIN]
    for name in names or [""]:
        if name not in known:
            hint = suggestion(name, [each for each in known if "__" not in each])
            raise InputError(f"outputs: the surrogate has no output '{name}'; {hint}")
    return tuple(known[name] for name in names)


def _description(run: Run, surrogate: Surrogate, outside: str) -> dict[str, Any]:
    parts = {
        name: {
            "model": surrogate[name].model,
            "price_error": run.metrics["outputs"][name]["price"],
            "domain": surrogate[name].domain_text(),
        }
        for name in surrogate.outputs
        if name in (run.metrics.get("outputs") or ())
    }
    return {
        "asymcli": __version__,
        "run": run.id,
        "model": surrogate.model,
        "model_sha256": run.metrics["model_sha256"],
        "passed": run.passed,
        "price_error": run.metrics["price"],
        "domain": surrogate.domain_text(),
        "fixed": {
            name: value for name, value in surrogate.fixed.items() if name != surrogate.function.anchor
        },
        "categories": surrogate.categories,  # a category's code is its place in the list
        "outside": outside,
    } | ({"outputs": parts} if parts else {})


# Each format's library is slow to import, so only the one in use is.
def _c(path: Path, contents: Contents, points: Columns) -> Written:
    from asymcli.exports.c_source import c_files

    source, header = c_files(contents, path.stem)
    beside = path.with_suffix(".h")
    # Nobody named this file, and a pricing library may well have a heston.h of its own.
    if beside.is_file() and not beside.read_bytes().startswith(header.partition("\n")[0].encode()):
        raise InputError(
            f"{beside}: asymcli did not write this header, and would replace it; use another name"
        )
    results = checked(contents, points, by_machine_code(contents, points))
    return {path: source.encode(), beside: header.encode()}, points | results


def _xlsx(path: Path, contents: Contents, points: Columns) -> Written:
    from asymcli.exports.workbook import workbook_file

    categories = contents.categories
    typed = points | {name: np.array(levels)[points[name]] for name, levels in categories.items()}
    examples = zip(*(column[:_EXAMPLES].tolist() for column in typed.values()), strict=True)
    book = workbook_file(contents, examples)
    return {path: book}, typed | checked(contents, points, by_machine_code(contents, points))


def _onnx(path: Path, contents: Contents, points: Columns) -> Written:
    from onnxruntime import InferenceSession

    from asymcli.exports.onnx_graph import onnx_file

    content = onnx_file(contents)
    session = InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    results = dict(zip(names, session.run(names, points), strict=True))
    return {path: content}, points | checked(contents, points, results)


_FORMATS: dict[str, Callable[[Path, Contents, Columns], Written]] = {".c": _c, ".xlsx": _xlsx, ".onnx": _onnx}
