"""Write a run's surrogate as one ONNX file that has been checked against it, with test vectors beside it."""

import math
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime
import pyarrow as pa

from asymcli import __version__
from asymcli.core.errors import AsymcliError, InputError
from asymcli.core.quantity import Quantity
from asymcli.exports.onnx_graph import input_names, onnx_model
from asymcli.runs import Run, find_run
from asymcli.runs.lookup import PathLike
from asymcli.runs.material import Material
from asymcli.runs.run import LABELS
from asymcli.serving.surrogate import Surrogate
from asymcli.system.files import atomic
from asymcli.tables.write import numbers_column, write_table

_VECTORS = 128


def export(
    run: PathLike | Run,
    output: PathLike,
    *,
    force: bool = False,
    outside: Literal["blank", "extrapolate"] = "blank",
    runs_dir: PathLike | None = None,
) -> Path:
    """Write `output`, and `<stem>.vectors.csv` beside it. A run that missed its tolerance needs `force`."""
    path, found = Path(output).expanduser(), find_run(run, runs_dir)
    if outside not in ("blank", "extrapolate"):
        raise InputError(f"outside={outside!r}: a graph cannot raise an error; use blank or extrapolate")
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path}: the file's name must end in .onnx")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    surrogate = found.surrogate(force=force)
    description = _description(found, surrogate, outside)
    content = onnx_model(surrogate, description, blank_outside=outside == "blank").SerializeToString()
    points = _test_points(
        surrogate, dict(Material.load(found.path / LABELS).test.take(slice(_VECTORS)).inputs)
    )
    results = _checked(content, surrogate, points, outside)
    with atomic(path.resolve()) as scratch:
        scratch.write_bytes(content)
        columns = {
            n: numbers_column(c) if c.dtype == float else pa.array(c) for n, c in (points | results).items()
        }
        write_table(path.with_suffix(".vectors.csv"), [pa.record_batch(columns)])
    return path


def _description(run: Run, surrogate: Surrogate, outside: str) -> dict[str, Any]:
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
    }


def _test_points(surrogate: Surrogate, tested: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Points of the run's test set: some at another spot, and the last few pushed out of their range."""
    count = len(next(iter(tested.values())))
    points = {name: (tested | surrogate.fixed)[name] * np.ones(count) for name in input_names(surrogate)}
    pushed = [name for name in (surrogate.axis, *surrogate.ranges) if name][: count // 4]
    for row, name in enumerate(pushed, 1):
        low, high = surrogate.ranges[name]
        points[name][-row] = high + 0.1 * (high - low)
    if surrogate.function.anchor:
        for name in surrogate.structure.scales_with:
            points[name][1::2] *= 4.0
    return points | {name: points[name].astype(np.int64) for name in surrogate.categories}


def _checked(
    content: bytes, surrogate: Surrogate, points: dict[str, np.ndarray], outside: Any
) -> dict[str, np.ndarray]:
    """The Python surrogate's results at the points, if ONNX Runtime gives the same."""
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    named = points | {name: np.array(levels)[points[name]] for name, levels in surrogate.categories.items()}
    expected = surrogate.greeks(named, order=2, outside=outside) | {"in_domain": surrogate.in_domain(named)}
    widths = {name: high - low for name, (low, high) in surrogate.ranges.items()}
    widths |= {name: abs(value) for name, value in surrogate.fixed.items()}

    def size(values: np.ndarray) -> float:
        return float(np.nan_to_num(np.abs(values)).max())

    for name, actual in zip(names, session.run(names, points), strict=True):
        # A Greek's scale is its own size, or what moves the price by its scale across the input's range.
        span = math.prod(widths[each] for each in Quantity.named(name).inputs)
        scale = max(size(expected[name]), size(expected["price"]) / span)
        tolerance = 0.0 if name == "in_domain" else (1e-8 if surrogate.has_std else 1e-10) * scale
        if not np.allclose(actual, expected[name], rtol=0.0, atol=tolerance, equal_nan=True):
            gap = size(actual.astype(float) - expected[name])
            raise AsymcliError(
                f"the ONNX graph's {name} differs from the surrogate's by {gap:.2g}; nothing was written"
            )
    return {name: expected[name] for name in names}
