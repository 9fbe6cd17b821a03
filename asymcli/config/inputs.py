"""The `inputs` block: a number fixes an input, `[low, high]` samples it, and a mapping makes a vector."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from asymcli.core import capacity
from asymcli.core.box import Box
from asymcli.core.names import element_names


def _number_or_range(value: Any) -> Any:
    is_range = isinstance(value, list | tuple) and len(value) == 2
    numbers = value if is_range else [value]
    if not all(isinstance(number, Real) and not isinstance(number, bool) for number in numbers):
        raise ValueError(f"expected a number or [low, high], not {value!r:.60}")
    # The cap leaves room to square a range's width.
    if not all(abs(number) < 1e150 for number in numbers):
        raise ValueError(f"expected finite numbers below 1e150, not {value!r:.60}")
    if is_range and value[0] > value[1]:
        raise ValueError(f"the range is reversed: write [{value[1]:g}, {value[0]:g}]")
    if is_range and math.isclose(value[0], value[1], rel_tol=1e-12):
        raise ValueError(f"the range has no width: to fix the input, write {value[0]:g}")
    return value


Extent = Annotated[float | tuple[float, float], BeforeValidator(_number_or_range)]
Inputs = Annotated[dict[str, Extent], Field(max_length=capacity.INPUTS)]


VECTOR_KEYS = ("size", "range")


def with_elements(inputs: Any, key: str) -> tuple[Any, list[str]]:
    """The block at `key` with each `{size, range}` replaced by its elements, and what is wrong with any.

    An element that is also written on its own, such as `spot_2`, takes that range or value.
    """
    if not isinstance(inputs, dict):
        return inputs, []
    expanded, problems = {}, []
    for name, value in inputs.items():
        if not isinstance(value, dict):
            expanded[name] = value
            continue
        try:
            expanded |= {each: inputs.get(each, value["range"]) for each in _elements(name, value)}
        except ValueError as error:
            problems.append(f"{key}.{name}: {error}")
            expanded[name] = [0.0, 1.0]  # a stand-in, so that one mistake does not cause others
    return expanded, problems


def _elements(name: str, vector: dict[str, Any]) -> list[str]:
    if vector.keys() != set(VECTOR_KEYS):
        raise ValueError(
            f"expected a number, [low, high], or a vector {{size: 3, range: [low, high]}}, not {vector!r:.60}"
        )
    size = vector["size"]
    if type(size) is not int or not 1 <= size <= capacity.INPUTS:
        raise ValueError(f"a vector's size is a whole number from 1 to {capacity.INPUTS}, not {size!r:.60}")
    _number_or_range(vector["range"])
    return element_names(name, size)


def box_of(inputs: Mapping[str, float | tuple[float, float]]) -> Box:
    """The box of an `inputs` block: its ranges are sampled and its numbers fixed."""
    return Box(
        sampled={name: value for name, value in inputs.items() if isinstance(value, tuple)},
        fixed={name: value for name, value in inputs.items() if not isinstance(value, tuple)},
    )
