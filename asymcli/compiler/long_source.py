"""A long graph of single numbers, such as a simulated path, as LLVM assembly that sums its outputs.

The function is `void run(double *numbers, float *points, double *work)`, and takes `lanes` points. The
graph's `inputs` are the same for all points, and come first in `numbers`. An input whose name is a number k
differs among them, and starts at `points[k · stride]`. Output k is added to the k-th vector of `work`.
"""

from collections import defaultdict
from collections.abc import Sequence

from asymcli.compiler import elementary
from asymcli.compiler.graph import CONDITIONS, Graph, Node
from asymcli.compiler.llvm_source import Assembly

# Operations in one function. LLVM's time grows faster than a function's length, so a long graph is cut up.
_PART = 512
_PARAMETERS = "ptr noalias %numbers, ptr noalias %points, ptr noalias %work"


class SummingAssembly(Assembly):
    """Assembly that adds each output to a running sum, as a Monte Carlo mean needs."""

    def __init__(self, graph: Graph, lanes: int, stride: int) -> None:
        self._stride, self._parts = stride, list[str]()
        self._graph = graph.expanded(elementary.FORMULAS).merged()
        super().__init__(Graph((), {}), lanes, tile=1)  # none of its rearrangements suits a long graph
        self.text = "\n".join([self.text, *self._parts])

    def _define_run(self, _: Graph) -> None:
        """A value that a later part needs waits in `work`, in a place that is used again once it is free."""
        graph = self._graph
        self.numbers += [0.0] * len(graph.inputs)
        self._shared = {name: place for place, name in enumerate(graph.inputs)}
        self.work = len(graph.outputs)
        nodes = [node for node in graph.nodes if node.args]
        last_part = {arg: count // _PART for count, node in enumerate(nodes) for arg in node.args}
        sums: dict[Node, list[int]] = defaultdict(list)
        for place, node in enumerate(graph.outputs.values()):
            sums[node].append(place)
            if not node.args:
                self._add(self._fetch(node), [place])
        free: list[int] = []
        freed_after: dict[int, list[int]] = defaultdict(list)
        for part, start in enumerate(range(0, len(nodes), _PART)):
            self.lines.append(f"call void @part{part}(ptr %numbers, ptr %points, ptr %work)")
            caller, self.lines = self.lines, self._parts
            with self._function(f"internal void @part{part}({_PARAMETERS})"):
                values: dict[Node, str] = {}
                for node in nodes[start : start + _PART]:
                    values |= {arg: self._fetch(arg) for arg in node.args if arg not in values}
                    values[node] = self.apply(node.op, *(values[arg] for arg in node.args))
                    self._add(values[node], sums.get(node, ()))
                    if last_part.get(node, part) > part:
                        self._places[node] = place = free.pop() if free else self.work
                        self.work = max(self.work, place + 1)
                        freed_after[last_part[node]].append(place)
                        self._keep(node, values[node])
            free += freed_after.pop(part, ())
            self.lines = caller

    def _add(self, value: str, places: Sequence[int]) -> None:
        for place in places:
            self.store(self.apply("add", self.load(place), value), place)

    def _keep(self, node: Node, value: str) -> None:
        if node.op in CONDITIONS:
            address = self._at(self._vector, "%work", self._places[node], 0)
            self.lines.append(f"store {self._types['B']} {value}, ptr {address}")
        else:
            self.store(value, self._places[node])

    def _fetch(self, node: Node) -> str:
        if node.op == "constant":
            return self.constant(node.data[0])
        if node.op in CONDITIONS:
            address = self._at(self._vector, "%work", self._places[node], 0)
            return self._set(f"load {self._types['B']}, ptr {address}")
        if node.op != "input":
            return self.load(self._places[node])
        if node.data in self._shared:
            return self.number(self._shared[node.data])
        singles = f"<{self.lanes} x float>"
        address = self._offset("float", "%points", node.data * self._stride)
        value = self._set(f"load {singles}, ptr {address}, align 4")
        return self._set(f"fpext {singles} {value} to {self._vector}")
