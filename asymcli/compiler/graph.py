"""The graph that every emitter reads. A node is a column of `rows` values for each point.

| `op` | `data` | its value |
| --- | --- | --- |
| `input` | a name | that input |
| `constant` | an array of `rows` numbers | the same for each point |
| `matmul` | a matrix | the matrix times its argument |
| `stack` | | its arguments, of one row each |
| `row` | an index | that row of its argument |

The other operations work row by row, and repeat an argument of one row: `add sub mul div exp log sqrt tanh
floor where`, and those in `CONDITIONS`.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from asymcli.maths.black import normal_cdf

CONDITIONS = frozenset(["less", "less_equal", "equal", "and", "or", "not"])

_IN_NUMPY: dict[str, Callable[..., Any]] = {
    **{op: getattr(np, f"logical_{op}") for op in ("and", "or", "not")},
    **{"sub": np.subtract, "mul": np.multiply, "div": np.divide, "ndtr": normal_cdf},
}


@dataclass(frozen=True, eq=False)
class Node:
    """One operation on other nodes, as in the table above. Nodes are compared by identity."""

    op: str
    args: tuple["Node", ...] = ()
    rows: int = 1
    data: Any = None
    serial: int = field(default_factory=itertools.count().__next__)  # above those of its arguments


def ancestry(nodes: Iterable[Node]) -> list[Node]:
    """The nodes and all that they need, each after its arguments."""
    seen, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += node.args
    return sorted(seen, key=lambda node: node.serial)


def descendants(
    nodes: Iterable[Node], is_source: Callable[[Node], bool], stops: Collection[str] = ()
) -> set[Node]:
    """The sources, and all that depends on one other than through the operations in `stops`.

    Each of `nodes` must come after its arguments.
    """
    found: set[Node] = set()
    for node in nodes:
        if is_source(node) or not (node.op in stops or found.isdisjoint(node.args)):
            found.add(node)
    return found


@np.errstate(all="ignore")
def evaluate(nodes: Iterable[Node], inputs: Mapping[Any, Any]) -> dict[Node, Any]:
    """Each node's value by NumPy, which broadcasts to (rows, points). Each must come after its arguments."""
    values: dict[Node, Any] = {}
    for node in nodes:
        args = [values[arg] for arg in node.args]
        match node.op:
            case "input":
                values[node] = inputs[node.data]
            case "constant":
                values[node] = node.data[:, None] if node.rows > 1 else node.data
            case "matmul":
                values[node] = node.data @ args[0]
            case "stack":
                values[node] = np.vstack(np.broadcast_arrays(*args))
            case "row":
                values[node] = args[0][node.data]
            case op:
                values[node] = (_IN_NUMPY.get(op) or getattr(np, op))(*args)
    return values


@dataclass(frozen=True)
class Graph:
    """The names of a function's inputs, in order, and the node of each output."""

    inputs: tuple[str, ...]
    outputs: dict[str, Node]

    @property
    def nodes(self) -> list[Node]:
        return ancestry(self.outputs.values())

    def rebuilt(self, replace: Callable[[Node], Node]) -> "Graph":
        """The graph with `replace` applied to each node, after its arguments have been replaced."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            new[node] = replace(Node(node.op, tuple(new[arg] for arg in node.args), node.rows, node.data))
        return Graph(self.inputs, {name: new[node] for name, node in self.outputs.items()})

    def with_exact(self, replace: Callable[[Node], Node]) -> "Graph":
        """With `replace` applied to each operation that is plain arithmetic on the inputs.

        IEEE 754 fixes every bit of those, so a point that NumPy puts on a barrier is on it in any
        language, unless a compiler fuses or reorders them.
        """
        inexact: set[Node] = set()

        def marked(node: Node) -> Node:
            if node.op in ("exp", "log", "tanh", "matmul") or not inexact.isdisjoint(node.args):
                inexact.add(node)
                return node
            return replace(node)

        return self.rebuilt(marked)

    def merged(self) -> "Graph":
        """The graph with common subexpressions merged, so that nothing is computed twice."""
        first: dict[tuple, Node] = {}

        def earliest(node: Node) -> Node:
            data = node.data.tobytes() if isinstance(node.data, np.ndarray) else node.data
            return first.setdefault((node.op, node.args, data), node)

        return self.rebuilt(earliest)

    def rolled(self, ops: Collection[str], fewest: int) -> "Graph":
        """The graph with `fewest` or more single rows that take one of `ops` at one depth made one loop."""
        depths: dict[Node, int] = {}
        groups: dict[tuple[int, bool, str], list[Node]] = defaultdict(list)
        for node in self.nodes:
            may_roll = node.op in ops and node.rows == 1
            depths[node] = max((depths[arg] for arg in node.args), default=0) + may_roll
            groups[depths[node], not may_roll, node.op * may_roll].append(node)
        new: dict[Node, Node] = {}
        for (_, _, op), nodes in sorted(groups.items()):
            if op and len(nodes) >= fewest:
                stack = Node("stack", tuple(new[node.args[0]] for node in nodes), len(nodes))
                whole = Node(op, (stack,), len(nodes))
                new |= {node: Node("row", (whole,), data=row) for row, node in enumerate(nodes)}
                continue
            for node in nodes:
                new[node] = Node(node.op, tuple(new[arg] for arg in node.args), node.rows, node.data)
        return Graph(self.inputs, {name: new[node] for name, node in self.outputs.items()})

    def expanded(self, formulas: Mapping[str, Callable[..., Node]]) -> "Graph":
        """The graph with each operation that `formulas` names written out in simpler ones."""
        return self.rebuilt(lambda node: formulas[node.op](*node.args) if node.op in formulas else node)
