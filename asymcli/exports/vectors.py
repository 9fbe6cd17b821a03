"""Test vectors: the model's results by NumPy, with which its graph must agree before a file is written."""

import math
from collections.abc import Mapping

import numpy as np

from asymcli import threads
from asymcli.core.box import take
from asymcli.core.errors import AsymcliError
from asymcli.exports.contents import Contents
from asymcli.exports.machine_code import BatchKernel
from asymcli.exports.quantities import IN_DOMAIN
from asymcli.models.cores.gaussian_process import GaussianProcess

Columns = dict[str, np.ndarray]


def _size(values: np.ndarray) -> float:
    return float(np.nan_to_num(np.abs(values)).max())


def _by_numpy(contents: Contents, points: Columns) -> Columns:
    model = contents.model
    point = model.domain.fixed | {name: column.astype(float) for name, column in points.items()}
    first = [each.inputs[0] for each in contents.outputs if each.order == 1]
    with np.errstate(all="ignore"):
        inside, results = model.in_domain(point), model.greeks(point, first)
        for each in contents.outputs:
            if each.order == 2:
                results[each.name] = model.greeks(point, (), each.inputs, cross=True)[each.name]
    shown = inside | (not contents.blank_outside)
    return {name: np.where(shown, values, np.nan) for name, values in results.items()} | {IN_DOMAIN: inside}


def by_machine_code(contents: Contents, points: Columns) -> Columns:
    kernel = BatchKernel(contents.graph())
    inputs = [points[name].astype(float) for name in contents.inputs]
    results = {name: np.empty_like(inputs[0]) for name in kernel.outputs}
    kernel.fill(inputs, list(results.values()))
    return results


def checked(contents: Contents, points: Columns, actual: Mapping[str, np.ndarray]) -> Columns:
    """NumPy's results at the points, if they are the `actual` ones."""
    blocks = threads.blocks(len(actual[IN_DOMAIN]), contents.model.core_rows)
    parts = [_by_numpy(contents, take(points, block)) for block in blocks]
    expected = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    domain = contents.model.domain
    widths = {name: high - low for name, (low, high) in domain.trained.items()}
    widths |= {name: abs(value) for name, value in domain.fixed.items()}
    relative = 1e-8 if isinstance(contents.model.core, GaussianProcess) else 1e-10
    tolerances = {}
    for each in contents.outputs:
        # A Greek's scale is its own size, or what moves the price by its scale across the input's range.
        span = math.prod(widths[name] for name in each.inputs)
        tolerances[each.name] = relative * max(_size(expected[each.name]), _size(expected["price"]) / span)
    for name, values in actual.items():
        close = np.isclose(values, expected[name], rtol=0.0, atol=tolerances.get(name, 0.0), equal_nan=True)
        if not close.all():
            found = f"{values[close.argmin()]} against {expected[name][close.argmin()]}"
            raise AsymcliError(
                f"the exported {name} differs from the surrogate's, {found}; nothing was written"
            )
    return {name: expected[name] for name in actual}
