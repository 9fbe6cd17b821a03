"""The order in which a processor computes a graph.

A product with a matrix of balanced shape is made whole, in memory. A long side, such as a GP's centres,
streams through one loop, from the product that spreads into it to those that gather it, and takes no memory.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from asymcli.exports.graph import Branches, Graph, Node, in_common

_LONG = 8  # times the matrix's other side


def kind_of(node: Node) -> str:
    if node.op == "matmul":
        rows, columns = node.data.shape
        return "spread" if rows > _LONG * columns else "gather" if columns > _LONG * rows else "product"
    return node.op if node.op in ("input", "constant", "stack", "row") else "each"


def is_looped(node: Node) -> bool:
    """Whether it comes to be a row at a time."""
    return node.rows > 1 and kind_of(node) in ("each", "spread", "constant")


@dataclass
class Block:
    """Products, and for each length of loop the nodes that it leaves in memory."""

    products: list[Node] = field(default_factory=list)
    loops: dict[int, list[Node]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class Stage:
    """Statements, then blocks, whose results later stages read. No output needs a block off its branches."""

    statements: list[Node] = field(default_factory=list)
    blocks: dict[Branches, Block] = field(default_factory=lambda: defaultdict(Block))


def _branches(graph: Graph, nodes: Sequence[Node]) -> dict[Node, Branches]:
    """For each node, those on which all its uses lie."""
    found: dict[Node, Branches] = dict.fromkeys(graph.outputs.values(), ())
    for node in reversed(nodes):
        for place, arg in enumerate(node.args):
            branches = found[node]
            if node.op == "where" and place and node.args[0].rows == 1:
                branches = (*branches, (node.args[0], place == 1))
            found[arg] = in_common([found[arg], branches]) if arg in found else branches
    return found


def schedule(graph: Graph) -> list[Stage]:
    nodes = graph.nodes
    kept = {node.args[0] for node in nodes if kind_of(node) in ("product", "spread", "row")}
    begun: dict[Node, int] = {}
    ready: dict[Node, int] = {}
    for node in nodes:
        streams = kind_of(node) in ("each", "gather")
        begun[node] = max((ready[arg] + (is_looped(arg) and not streams) for arg in node.args), default=0)
        ready[node] = begun[node] + (kind_of(node) in ("product", "gather"))
    stages = [Stage() for _ in range(max(ready.values()) + 1)]
    branches = _branches(graph, nodes)
    for node in nodes:
        stage, kind = stages[begun[node]], kind_of(node)
        known = tuple(branch for branch in branches[node] if ready[branch[0]] <= begun[node])
        if kind == "product":
            stage.blocks[known].products.append(node)
        elif kind == "gather":
            stage.blocks[known].loops[node.args[0].rows].append(node)
        elif not is_looped(node):
            stage.statements.append(node)
        elif node in kept:
            stage.blocks[known].loops[node.rows].append(node)
    return stages
