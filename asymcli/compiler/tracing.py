"""An array that records what is done to it, so that the code that predicts draws its own graph."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from asymcli.compiler.graph import CONDITIONS, Node
from asymcli.maths.dual import Dual, Value


def number(value: Value) -> Node:
    """The node of a traced value, a float or a constant column. A condition counts as 1 or 0."""
    if isinstance(value, Traced):
        return _where(value, 1.0, 0.0).node if value.node.op in CONDITIONS else value.node
    column = np.asarray(value, dtype=float)
    if column.size > 1 and column.shape[1:] != (1,):
        raise TypeError(f"a constant must be a number or a column, and this one has shape {column.shape}")
    return Node("constant", rows=column.size, data=column.ravel())


def condition(value: Value) -> Node:
    """The node of a value's truth. A number is true where it is above zero."""
    if isinstance(value, Traced) and value.node.op in CONDITIONS:
        return value.node
    return (Traced(number(value)) > 0.0).node


def apply(op: str, *args: Node) -> "Traced":
    """An operation that works row by row."""
    rows = {arg.rows for arg in args} - {1}
    if len(rows) > 1:
        raise TypeError(f"arrays of {sorted(rows)} rows do not broadcast")
    return Traced(Node(op, args, max(rows, default=1)))


def _is(node: Node, value: float | None) -> bool:
    return node.op == "constant" and node.rows == 1 and node.data[0] == value


def _operator(op: str, neutral: float | None = None, *, swapped: bool = False) -> Callable[..., Any]:
    def method(self: "Traced", other: Value) -> Value:
        if isinstance(other, Dual):
            return NotImplemented
        a, b = (number(other), number(self)) if swapped else (number(self), number(other))
        if _is(b, neutral):
            return Traced(a)
        return Traced(b) if op in ("add", "mul") and _is(a, neutral) else apply(op, a, b)

    return method


def _logical(op: str, neutral: bool) -> Callable[..., Any]:
    return lambda self, other: self if other is neutral else apply(op, condition(self), condition(other))


class Traced:
    """Stands for an array with a column for each point, or for one row of it."""

    __array_ufunc__ = None  # makes `ndarray * Traced` call our reflected operator

    def __init__(self, node: Node) -> None:
        self.node, self.shape = node, (node.rows, None)

    __add__ = __radd__ = _operator("add", 0.0)
    __mul__ = __rmul__ = _operator("mul", 1.0)
    __sub__, __rsub__ = _operator("sub", 0.0), _operator("sub", 0.0, swapped=True)
    __truediv__, __rtruediv__ = _operator("div", 1.0), _operator("div", 1.0, swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __eq__ = _operator("equal")
    __and__ = __rand__ = _logical("and", True)
    __or__ = __ror__ = _logical("or", False)

    def __ne__(self, other: Value) -> Value:
        return ~(self == other)

    def __invert__(self) -> "Traced":
        return apply("not", condition(self))

    def __neg__(self) -> "Traced":
        return self * -1.0

    def __abs__(self) -> "Traced":
        return _where(self < 0.0, -self, self)

    def __pow__(self, power: int) -> Value:
        return math.prod([self] * power) if power >= 0 else 1.0 / self**-power

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth of its own: branch with ops.where")

    def __rmatmul__(self, matrix: np.ndarray) -> "Traced":
        matrix = np.atleast_2d(np.asarray(matrix, dtype=float))
        if matrix.shape[1] != self.node.rows:
            raise TypeError(f"a matrix of shape {matrix.shape} cannot multiply {self.node.rows} rows")
        if self.node.rows == 1:
            return self * matrix
        return Traced(Node("matmul", (number(self),), len(matrix), matrix))

    def __getitem__(self, index: Any) -> "Traced":
        chosen = index[0] if isinstance(index, tuple) else index
        node = number(self)
        if chosen is None:
            return self
        if isinstance(chosen, slice):
            return _stack([self[row] for row in range(node.rows)[chosen]])
        row = range(node.rows)[chosen]
        if node.op == "stack":
            return Traced(node.args[row])
        return self if node.rows == 1 else Traced(Node("row", (node,), data=row))

    def __array_namespace__(self) -> SimpleNamespace:
        return _NAMESPACE


def variable(name: str | None) -> Traced:
    """A new input of a graph, with one row."""
    return Traced(Node("input", data=name))


def _where(chosen: Value, a: Value, b: Value) -> Traced:
    return apply("where", condition(chosen), number(a), number(b))


def _stack(rows: Sequence[Value]) -> Traced:
    nodes = tuple(map(number, rows))
    return Traced(nodes[0] if len(nodes) == 1 else Node("stack", nodes, len(nodes)))


def _function(op: str, x: Value) -> Traced:
    return apply(op, number(x))


# As much of the array API as `maths.ops` calls.
_NAMESPACE = SimpleNamespace(
    **{op: partial(_function, op) for op in ("exp", "log", "sqrt", "tanh", "floor")},
    where=_where,
    stack=_stack,
    sum=lambda x, axis: np.ones(x.node.rows) @ x,
    zeros_like=lambda x, dtype=None: Traced(number(0.0)),
    float64=float,
)
