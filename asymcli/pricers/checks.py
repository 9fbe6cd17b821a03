"""Whether a pricer can price a box, or given rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from asymcli.core.box import Box, Points
from asymcli.core.errors import suggestion
from asymcli.pricers.base import Input, Pricer


def with_defaults(pricer: Pricer, box: Box) -> Box:
    """The box, with each input that it leaves out fixed at the pricer's default."""
    named, declared = box.ranges(), pricer.inputs() or {}
    defaults = {
        n: valid.default for n, valid in declared.items() if n not in named and valid.default is not None
    }
    return replace(box, fixed=box.fixed | defaults)


def box_problems(pricer: Pricer, box: Box) -> list[str]:
    """Every reason why the pricer cannot price the whole box, as "inputs.name: cause" lines."""
    box, declared = with_defaults(pricer, box), pricer.inputs()
    problems = [] if declared is None else input_problems(pricer.type, declared, box)
    return problems or pricer.problems(box)


def input_problems(pricer_name: str, declared: Mapping[str, Input], box: Box) -> list[str]:
    """The inputs that are missing, unknown or out of range."""
    ranges = box.ranges()
    problems = [
        f"inputs.{n}: missing; the {pricer_name} pricer needs it" for n in declared if n not in ranges
    ]
    for name, ends in ranges.items():
        if name not in declared:
            problems.append(f"inputs.{name}: not an input of {pricer_name}; {suggestion(name, declared)}")
        elif outside := [end for end in ends if not declared[name].low <= end <= declared[name].high]:
            problems.append(f"inputs.{name}: {_out_of_range(declared[name], outside[0])}")
    return problems


def first_invalid_row(pricer: Pricer, points: Points) -> tuple[int, str] | None:
    """The index of the first row that the pricer cannot price, and why; `points` has every input."""
    count = len(next(iter(points.values())))
    found = None
    for name, valid in (pricer.inputs() or {}).items():
        column = points[name][:count]
        outside = np.flatnonzero(~((valid.low <= column) & (column <= valid.high)))
        if outside.size:
            count = int(outside[0])
            found = count, f"{name}: {_out_of_range(valid, column[count])}"
    return _first_joint_problem(pricer, points, 0, count) or found


def _out_of_range(valid: Input, value: float) -> str:
    side, end = ("least", valid.low) if value < valid.low else ("most", valid.high)
    return f"must be at {side} {end:g}, not {value:.15g}"


def _first_joint_problem(pricer: Pricer, points: Points, start: int, stop: int) -> tuple[int, str] | None:
    # Rows are valid if the box around them is, so only the halves that fail are searched.
    if start == stop:
        return None
    around = {n: (float(c[start:stop].min()), float(c[start:stop].max())) for n, c in points.items()}
    problems = pricer.problems(Box(around))
    if not problems:
        return None
    if stop - start == 1:
        return start, problems[0].removeprefix("inputs.")
    middle = (start + stop) // 2
    earlier = _first_joint_problem(pricer, points, start, middle)
    return earlier or _first_joint_problem(pricer, points, middle, stop)
