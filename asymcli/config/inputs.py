"""The `inputs` block: a number fixes an input and `[low, high]` samples it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from asymcli.core import capacity
from asymcli.core.box import Box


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


def box_of(inputs: Mapping[str, float | tuple[float, float]]) -> Box:
    return Box(
        sampled={name: value for name, value in inputs.items() if isinstance(value, tuple)},
        fixed={name: value for name, value in inputs.items() if not isinstance(value, tuple)},
    )
