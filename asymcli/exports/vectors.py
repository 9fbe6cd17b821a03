"""Test vectors: the model's results by NumPy, with which its graph must agree before a file is written."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from asymcli import threads
from asymcli.compiler.machine_code import BatchKernel
from asymcli.core.box import take
from asymcli.core.errors import AsymcliError
from asymcli.core.names import Quantity
from asymcli.exports.contents import IN_DOMAIN, Contents, Output
from asymcli.maths.dual import Value
from asymcli.models.model import Model
from asymcli.structure import Level

Columns = dict[str, np.ndarray]

_TOUCHES = 16  # points on each barrier, level and date


def _touches(model: Model, point: Columns) -> Iterator[tuple[str, Value]]:
    """Each input and value that puts the points exactly where the price may jump."""
    structure = model.structure
    barrier = [Level("spot", 1.0, "barrier")] * bool(structure.knock_out)
    for level in (*barrier, *structure.levels):
        for name in (level.input, *level.underlyings):
            if name in model.domain.trained:
                yield name, level.crossing(name, point)
                break
    if (schedule := structure.schedule) and schedule.input in model.domain.trained:
        yield from ((schedule.input, date) for date in (schedule.expiry, *schedule.dates))


def _at_other_spots(model: Model, point: Columns, count: int) -> tuple[Columns, Value]:
    """`count` of the points, each scaled to another spot, and the ratio by which each was scaled."""
    if not model.anchor:
        return point, 1.0
    trained = model.domain.fixed[model.anchor]
    spots = np.clip(trained * np.geomspace(0.4, 4.0, count), *model.domain.anchor_range or (0.0, math.inf))
    moved = {name: np.resize(column, count) for name, column in point.items()}
    moved |= {name: moved[name] * (spots / trained) for name in model.structure.scales_with}
    return moved | {model.anchor: spots}, spots / trained


def points_for(contents: Contents, tested: Columns) -> Columns:
    """The test vectors' inputs: `tested`, some at other spots, some on each jump, and a few out of range."""
    model, count = contents.models[contents.price.of], len(next(iter(tested.values())))
    point = {name: column * np.ones(count) for name, column in (tested | model.domain.fixed).items()}
    parts = [point, _at_other_spots(model, point, _TOUCHES)[0]] if model.anchor else [point]
    for each in contents.models.values():
        moved, ratio = _at_other_spots(each, point, 16 * _TOUCHES)
        for name, value in _touches(each, moved):
            touching = moved | {name: np.broadcast_to(value, moved[name].shape)}
            # First those that a compiler would move by rescaling with a reciprocal: about one in seven.
            rows = np.argsort(touching[name] / ratio == touching[name] * (1.0 / ratio), kind="stable")
            parts.append(take(touching, rows[each.in_domain(touching)[rows]][:_TOUCHES]))
    for name in list(dict.fromkeys(filter(None, [model.domain.axis, *model.domain.trained])))[: count // 4]:
        low, high = model.domain.trained[name]
        parts.append(take(point, slice(1)) | {name: np.array([high + 0.1 * (high - low)])})
    kinds = dict.fromkeys(contents.inputs, np.float64) | dict.fromkeys(model.domain.categories, np.int64)
    return {name: np.concatenate([part[name] for part in parts]).astype(kinds[name]) for name in kinds}


def _size(values: np.ndarray) -> float:
    return float(np.nan_to_num(np.abs(values)).max())


def _by_numpy(contents: Contents, points: Columns) -> Columns:
    """The outputs, each model's price, and `in_domain`."""
    results: Columns = {}
    inside = np.ones(len(points[contents.inputs[0]]), bool)
    for of, model in contents.models.items():
        point = model.domain.fixed | {name: column.astype(float) for name, column in points.items()}
        wanted = [each.quantity for each in contents.outputs if each.of == of]
        with np.errstate(all="ignore"):
            inside &= model.in_domain(point)
            own = model.greeks(point, [each.inputs[0] for each in wanted if each.order == 1])
            for each in wanted:
                if each.order == 2:
                    own[each.name] = model.greeks(point, (), each.inputs, cross=True)[each.name]
        results |= {Output(of, each).name: own[each.name] for each in (Quantity(), *wanted)}
    shown = inside | (not contents.blank_outside)
    return {name: np.where(shown, values, np.nan) for name, values in results.items()} | {IN_DOMAIN: inside}


def by_machine_code(contents: Contents, points: Columns) -> Columns:
    """Each output of the exported graph at these points, as compiled here."""
    kernel = BatchKernel(contents.graph())
    inputs = [points[name].astype(float) for name in contents.inputs]
    results = {name: np.empty_like(inputs[0]) for name in kernel.outputs}
    kernel.fill(inputs, list(results.values()))
    return results


def checked(contents: Contents, points: Columns, actual: Mapping[str, np.ndarray]) -> Columns:
    """NumPy's results at the points. It is an error if the `actual` ones differ by more than rounding."""
    rows = min(model.core_rows for model in contents.models.values())
    blocks = threads.blocks(len(actual[IN_DOMAIN]), rows)
    parts = [_by_numpy(contents, take(points, block)) for block in blocks]
    expected = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    tolerances = {}
    for each in contents.outputs:
        model, price = contents.models[each.of], expected[Output(each.of, Quantity()).name]
        widths = {name: high - low for name, (low, high) in model.domain.trained.items()}
        widths |= {name: abs(value) for name, value in model.domain.fixed.items()}
        # A Greek's scale is its own size, or what moves the price by its scale across the input's range.
        across = math.prod(widths[name] for name in each.quantity.inputs)
        scale = max(_size(expected[each.name]), _size(price) / across)
        is_gp = model.type in ("gpr", "black-gpr", "blend")  # whose large weights cancel
        tolerances[each.name] = scale * (1e-8 if is_gp else 1e-10)
    for name, values in actual.items():
        close = np.isclose(values, expected[name], rtol=0.0, atol=tolerances.get(name, 0.0), equal_nan=True)
        if not close.all():
            found = f"{values[close.argmin()]} against {expected[name][close.argmin()]}"
            raise AsymcliError(
                f"the exported {name} differs from the surrogate's, {found}; nothing was written"
            )
    return {name: expected[name] for name in actual}
