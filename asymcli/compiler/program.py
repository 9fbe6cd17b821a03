"""A graph as ordered statements and loops over rows: all that machine code and C have in common.

A product with a matrix of balanced shape is made whole, in memory. A long side, such as a GP's centres,
streams through one loop, from the product that spreads into it to those that gather it, and takes no memory.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from asymcli.compiler.graph import Graph, Node

_LONG = 8  # times the matrix's other side


def kind_of(node: Node) -> str:
    """How a node is computed: "each" row by row, a "product", or a tall "spread" or wide "gather" one."""
    if node.op == "matmul":
        rows, columns = node.data.shape
        return "spread" if rows > _LONG * columns else "gather" if columns > _LONG * rows else "product"
    return node.op if node.op in ("input", "constant", "stack", "row") else "each"


def is_looped(node: Node) -> bool:
    """Whether the node is computed inside a loop, one row at a time."""
    return node.rows > 1 and kind_of(node) in ("each", "spread", "constant")


@dataclass
class Stage:
    """Statements, then products and loops, which leave their results in memory for later stages."""

    statements: list[Node] = field(default_factory=list)
    products: list[Node] = field(default_factory=list)
    loops: dict[int, list[Node]] = field(default_factory=lambda: defaultdict(list))  # by length


def schedule(graph: Graph) -> list[Stage]:
    """Put each node in the earliest stage at which its arguments are ready."""
    nodes = graph.nodes
    kept = {node.args[0] for node in nodes if kind_of(node) in ("product", "spread", "row")}
    ready: dict[Node, int] = {}
    stages: dict[int, Stage] = defaultdict(Stage)
    for node in nodes:
        kind = kind_of(node)
        streams = kind in ("each", "gather")
        place = max((ready[arg] + (is_looped(arg) and not streams) for arg in node.args), default=0)
        ready[node] = place + (kind in ("product", "gather"))
        if kind == "product":
            stages[place].products.append(node)
        elif kind == "gather":
            stages[place].loops[node.args[0].rows].append(node)
        elif not is_looped(node):
            stages[place].statements.append(node)
        elif node in kept:
            stages[place].loops[node.rows].append(node)
    return [stages[place] for place in sorted(stages)]


class Program(ABC):
    """Walks a graph, and leaves the wording of each statement to a language. A value is the text for it.

    A place in `numbers` or in work memory is `start`, plus the open loop's row if `by_row`.
    """

    tile = 1  # `product` makes its rows this many at a time

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.numbers: list[float] = []
        self.work = 0  # the rows of work memory
        self._inputs: Sequence[str] = ()
        self._starts: dict[bytes, int] = {}
        self._places: dict[Node, int] = {}
        self._scalars: dict[Node, str] = {}

    @abstractmethod
    def read(self, place: int) -> str: ...
    @abstractmethod
    def number(self, start: int, by_row: bool = False) -> str: ...
    @abstractmethod
    def load(self, start: int, by_row: bool = False) -> str: ...
    @abstractmethod
    def store(self, value: str, start: int, by_row: bool = False) -> None: ...
    @abstractmethod
    def apply(self, op: str, *args: str) -> str:
        """One of the graph's operations, or `accumulate`: an `add` whose order in a loop is free."""

    @abstractmethod
    def loop(self, rows: int) -> AbstractContextManager: ...
    @abstractmethod
    def product(self, matrix: int, source: int, target: int, rows: int, columns: int) -> None:
        """The matrix is listed a tile at a time, and each tile a column at a time."""

    def constant(self, value: float) -> str:
        return self.number(self._listed(np.array([value])))

    def _listed(self, array: np.ndarray) -> int:
        """Where the array starts in `numbers`."""
        start = self._starts.setdefault(array.tobytes(), len(self.numbers))
        if start == len(self.numbers):
            self.numbers += array.ravel().tolist()
        return start

    def walk(self, graph: Graph) -> list[str]:
        """Write the statements, and return the outputs' values."""
        self._inputs = graph.inputs
        for stage in schedule(graph):
            for node in stage.statements:
                self._statement(node)
            for node in stage.products:
                self._product(node)
            for rows, results in stage.loops.items():
                self._loop(rows, results)
        return [self._scalar(node) for node in graph.outputs.values()]

    def _reserve(self, node: Node) -> int:
        self._places[node] = self.work
        self.work += node.rows + -node.rows % self.tile
        return self._places[node]

    def _scalar(self, node: Node) -> str:
        """What is in memory is read at each use, so that it holds no register in between."""
        if node.op == "constant":
            return self.constant(node.data[0])
        if node.op == "input":
            return self.read(self._inputs.index(node.data))
        if node.op == "row":
            return self.load(self._places[node.args[0]] + node.data)
        return self._scalars[node] if node in self._scalars else self.load(self._places[node])

    def _statement(self, node: Node) -> None:
        kind = kind_of(node)
        if kind == "each":
            self._scalars[node] = self.apply(node.op, *map(self._scalar, node.args))
        elif kind == "stack":
            for place, arg in enumerate(node.args, self._reserve(node)):
                self.store(self._scalar(arg), place)

    def _product(self, node: Node) -> None:
        rows, columns = node.data.shape
        tiles = np.pad(node.data, ((0, -rows % self.tile), (0, 0))).reshape(-1, self.tile, columns)
        matrix = self._listed(tiles.transpose(0, 2, 1))
        self.product(matrix, self._places[node.args[0]], self._reserve(node), rows, columns)

    def _loop(self, rows: int, results: Sequence[Node]) -> None:
        """Rows that are not in memory are computed afresh in each loop that needs them."""
        values: dict[Node, str] = {}

        def value(node: Node) -> str:
            if node not in values:
                values[node] = self._row(node, [value(arg) for arg in self._needs(node)])
            return values[node]

        sums = [node for node in results if kind_of(node) == "gather"]
        for node in sums:
            for place in range(self._reserve(node), self._places[node] + node.rows):
                self.store(self.constant(0.0), place)
        with self.loop(rows):
            for node in results:
                if node not in sums:
                    self.store(value(node), self._reserve(node), by_row=True)
                    continue
                start, term = self._listed(node.data), value(node.args[0])
                for row in range(node.rows):
                    place = self._places[node] + row
                    share = self.apply("mul", self.number(start + row * rows, by_row=True), term)
                    self.store(self.apply("accumulate", self.load(place), share), place)

    def _needs(self, node: Node) -> Sequence[Node]:
        return node.args if is_looped(node) and node.op != "matmul" and node not in self._places else ()

    def _row(self, node: Node, args: Sequence[str]) -> str:
        if node.rows == 1:
            return self._scalar(node)
        if node in self._places:
            return self.load(self._places[node], by_row=True)
        if node.op == "constant":
            return self.number(self._listed(node.data), by_row=True)
        if node.op != "matmul":
            return self.apply(node.op, *args)
        start, source, columns = self._listed(node.data.T), self._places[node.args[0]], node.args[0].rows
        weights = (self.number(start + column * node.rows, by_row=True) for column in range(columns))
        terms = (self.apply("mul", weight, self.load(place)) for place, weight in enumerate(weights, source))
        return reduce(lambda total, term: self.apply("add", total, term), terms)
