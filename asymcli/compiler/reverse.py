"""Reverse mode: dual numbers trace a function's linear part, and that part is then run backwards.

So every derivative is still stated once, where `Dual` finds it, and only linear operations need a rule here.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from asymcli.compiler.graph import Node, ancestry, descendants
from asymcli.compiler.tracing import Traced, number, variable
from asymcli.maths import ops
from asymcli.maths.dual import Dual, Point, Value, split

Branches = tuple[tuple[Node, bool], ...]
"""Conditions, each with the truth that it must have."""


class _Adjoint(NamedTuple):
    """Part of the result's derivative in a node, or in one of its rows.

    It counts only on its branches. Zeroing it as late as can be keeps out a NaN from a branch not taken.
    """

    value: Value
    branches: Branches
    row: int | None = None


def _zero_unless(value: Value, branches: Branches) -> Value:
    for node, truth in branches:
        value = ops.where(Traced(node), *((value, 0.0) if truth else (0.0, value)))
    return value


def _total(node: Node, shares: Sequence[_Adjoint]) -> _Adjoint:
    common = tuple(each for each in shares[0].branches if all(each in share.branches for share in shares))
    parts: dict[int | None, Value] = defaultdict(float)
    for value, branches, row in shares:
        parts[row] += _zero_unless(value, tuple(each for each in branches if each not in common))
    whole = parts.pop(None, 0.0)
    return _Adjoint(whole + ops.stack([parts[row] for row in range(node.rows)]) if parts else whole, common)


def _passed_back(node: Node, total: _Adjoint, linear: set[Node]) -> Iterator[tuple[Node, _Adjoint]]:
    for place, arg in enumerate(node.args):
        if arg not in linear:
            continue
        value, branches, _ = total
        if node.op == "row":
            yield arg, _Adjoint(value, branches, node.data)
            continue
        if node.op == "mul":
            value = value * Traced(node.args[1 - place])
        elif node.op == "matmul":
            value = node.data.T @ value
        elif node.op == "stack":
            value = value[place, :]
        elif node.op == "where" and node.args[0].rows == 1:
            branches = (*branches, (node.args[0], place == 1))
        elif node.op == "where":
            value = _zero_unless(value, ((node.args[0], place == 1),))
        elif node.op != "add":
            raise TypeError(f"'{node.op}' is not linear")
        yield arg, _Adjoint(ops.column_sums(value) if value.node.rows > arg.rows else value, branches)


def gradient(
    function: Callable[[Point], Value], point: Point, names: Sequence[str]
) -> tuple[Value, dict[str, Value]]:
    """`function(point)` and its derivative in each of `names`, for a point of traced values."""
    steps = {name: variable(None) for name in names}
    seeded = {name: Dual(point[name], {"step": step}, 1) for name, step in steps.items()}
    value, change = split(function({**point, **seeded}), 1)
    result = number(change.get("step", 0.0))
    nodes = ancestry([result])
    linear = descendants(nodes, {step.node for step in steps.values()}.__contains__)
    shares = defaultdict(list, {result: [_Adjoint(Traced(number(1.0)), ())]})
    for node in reversed(nodes):
        if node in linear and node.args:
            for arg, share in _passed_back(node, _total(node, shares[node]), linear):
                shares[arg].append(share)
    totals = {name: _total(step.node, shares[step.node]) for name, step in steps.items() if shares[step.node]}
    return value, {name: _zero_unless(*totals[name][:2]) if name in totals else 0.0 for name in names}
