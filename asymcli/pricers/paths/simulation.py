"""A traced payoff compiled into a Monte Carlo estimate of its price and derivatives.

What all of a row's paths share, such as a discount factor, is computed once for the row, in NumPy. The rest
is machine code. Its reverse pass stops at those shared values, and NumPy takes their mean adjoints on.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asymcli.compiler.graph import CONDITIONS, Graph, Node, ancestry, descendants, evaluate
from asymcli.compiler.long_source import SummingAssembly
from asymcli.compiler.machine_code import compiled, vector_width
from asymcli.compiler.tracing import Traced, number
from asymcli.core.box import Column, Points, take
from asymcli.maths import ops
from asymcli.maths.black import normal_cdf
from asymcli.maths.dual import Value
from asymcli.pricers.engine import Prices
from asymcli.pricers.numerics import sobol
from asymcli.pricers.paths import sampler
from asymcli.pricers.paths.adjoint import jump_terms, may_be_undefined, pull_back
from asymcli.pricers.paths.arrays import is_draw
from asymcli.pricers.paths.payoff import Draw, Payoff

_VECTORS = 2  # side by side; four ran at best a quarter faster, and took two to four times as long to compile
_CELLS = 2**22  # values that NumPy holds at once
_ROUNDING = 1e-12  # by which a time may precede the one before it
_STEPWISE = CONDITIONS | {"floor"}  # operations whose derivative is zero between their jumps


def _extreme(choose: Callable[[Value, Value], Traced], *args: Node) -> Node:
    """A constant goes second, where it needs no test for NaN."""
    a, b = sorted(args, key=lambda arg: arg.op == "constant")
    return choose(Traced(a), float(b.data[0]) if b.op == "constant" else Traced(b)).node


_FORMULAS: dict[str, Callable[..., Node]] = {
    "maximum": partial(_extreme, ops.maximum),
    "minimum": partial(_extreme, ops.minimum),
    "ndtr": lambda x: normal_cdf(Traced(x)).node,
}


def _variable(*name: object) -> Traced:
    return Traced(Node("input", data=name))


def _bridges(draws: Sequence[Draw]) -> tuple[sobol.Integers, NDArray[np.intp]]:
    """The sampler's plan, and for each row the first, middle and last draw of the span that it splits.

    Every motion's end comes first, then every midpoint, and so on, as Sobol's first dimensions are its
    best. One more uniform comes last, for the choice among jumps.
    """
    motions: dict[int, list[int]] = {}
    for index, draw in enumerate(draws):
        motions.setdefault(draw.motion, []).append(index)
    queues = [[(index, -1, index) for index in motions.pop(-1, [])]]
    for steps in motions.values():
        spans = [(steps[a], steps[b], steps[c - 1]) for a, b, c in sobol.bisections(len(steps))]
        queues.insert(-1, [(steps[0], -1, steps[-1]), *spans])
    spans = [span for turn in itertools.zip_longest(*queues) for span in turn if span]
    plan = [(first, middle, draws[first].kind == "uniform") for first, middle, _ in spans]
    return np.array([*plan, (len(draws), -1, True)], np.int32), np.array([*spans, (0, -1, -1)])


class Simulation:
    """One output of a payoff, with its derivatives in some inputs."""

    def __init__(self, payoff: Payoff, output: str, derivatives: tuple[str, ...]) -> None:
        result, draws = payoff.result(output), payoff.draws
        nodes = ancestry([result])
        random = descendants(nodes, is_draw)
        active = descendants(nodes, lambda node: node.op == "input" and node.data in derivatives, _STEPWISE)
        unsafe, continuous = may_be_undefined(nodes), descendants(nodes, is_draw, _STEPWISE)
        comparisons = [
            node
            for node in nodes
            if derivatives and node.op in ("less", "less_equal") and not continuous.isdisjoint(node.args)
        ]
        sharpness = [_variable("sharpness", k) for k in range(len(comparisons))]
        margins, seeds = list[Node](), dict[Node, Value]()
        if comparisons:
            margins, seeds = jump_terms(nodes, comparisons, sharpness, Traced(Node("input", data=len(draws))))
        seeds[result] = seeds.get(result, 0.0) + 1.0
        on_paths = pull_back([node for node in nodes if node in random], seeds, active, unsafe)
        means = {node: _variable("mean", k) for k, node in enumerate(on_paths, 1)}
        slopes = pull_back([node for node in nodes if node not in random], means, active, unsafe)
        by_name = {node.data: number(slope) for node, slope in slopes.items()}
        self._slopes = {name: by_name.get(name) or number(0.0) for name in derivatives}
        self._after = ancestry(self._slopes.values())

        self._shared = self._compile([result, *map(number, on_paths.values()), *margins], sharpness)
        self._lengths = [payoff.nodes[row] for row in payoff.lengths]
        self._before = ancestry([*self._shared, *self._lengths])
        self._plan, self._spans = _bridges(draws)
        self._points = sobol.sobol_points(len(self._plan))

    def _compile(self, sums: list[Node], sharpness: list[Traced]) -> list[Node]:
        """Make the code for these sums over paths, and return the shared values that it reads."""
        graph = Graph((), {str(place): node for place, node in enumerate(sums)})
        nodes, given = graph.nodes, {each.node: each.node for each in sharpness}
        random, shared = descendants(nodes, is_draw), dict[Node, Node]()
        names, new = [node.data for node in given], dict(given)

        def read(node: Node) -> Node:
            if node not in new and node.op != "constant":
                names.append(("shared", len(shared)))
                shared[node] = value = Node("input", data=names[-1])
                new[node] = (Traced(value) > 0.0).node if node.op in CONDITIONS else value
            return new.get(node, node)

        for node in nodes:
            if node in random:
                new[node] = Node(node.op, tuple(map(read, node.args)), data=node.data)
        outputs = {name: read(node) for name, node in graph.outputs.items()}
        graph = Graph(tuple(names), outputs).expanded(_FORMULAS)
        assembly = SummingAssembly(graph, _VECTORS * vector_width(), sampler.STRIDE)
        self._owner, address = compiled(assembly.text)
        self._numbers = np.array(assembly.numbers)
        self._code = sampler.Code(address, assembly.lanes, len(sums), len(sharpness), assembly.work)
        return list(shared)

    def run(self, points: Points, seeds: NDArray[np.uint64], paths: int, least_copies: int) -> Prices:
        """Each row's estimate from its own seed. A row whose times decrease is NaN."""
        copies, blocks = sobol.batches(paths, least_copies)
        rows = max(_CELLS // (len(self._before) + len(self._after) + 4 * len(self._plan) + 1), 1)
        table = np.empty((2 + len(self._slopes), len(seeds)))
        for start in range(0, len(seeds), rows):
            part = slice(start, start + rows)
            self._fill(table[:, part], take(points, part), seeds[part], copies, blocks)
        return Prices(table[0], dict(zip(self._slopes, table[2:], strict=True)), table[1])

    def goes_back(self, points: Points) -> Any:
        """The rows at which a Brownian motion is asked for at a time before the last, or before zero."""
        lengths = _table(evaluate(self._before, points), self._lengths, len(next(iter(points.values()))))
        return (lengths < -_ROUNDING).any(axis=1)

    @np.errstate(all="ignore")
    def _fill(
        self, table: Column, points: Points, seeds: NDArray[np.uint64], copies: int, blocks: int
    ) -> None:
        values = evaluate(self._before, points)
        lengths = _table(values, self._lengths, len(seeds))
        # Draws that do not belong to a span lie outside it, so one running sum serves every motion.
        clock = np.cumsum(np.pad(np.maximum(lengths, 0.0), ((0, 0), (1, 1))), axis=1)
        first, middle, last = (clock[:, places] for places in (self._spans + np.array([0, 0, 1])).T)
        share = np.clip(np.nan_to_num((middle - first) / (last - first)), 0.0, 1.0)
        turns = np.sqrt(np.stack([share, 1.0 - share], axis=-1)).astype(np.float32, order="C")
        means, errors = sampler.simulate(
            self._code,
            self._numbers.copy(),
            _table(values, self._shared, len(seeds)),
            self._plan,
            turns,
            self._points,
            np.array(seeds),
            copies,
            blocks,
            _width(self._code.jumps, copies * blocks * sobol.LANES),
        )
        values = evaluate(self._after, {**points, **{("mean", k): mean for k, mean in enumerate(means.T)}})
        table[:2] = means[:, 0], errors
        table[2:] = _table(values, list(self._slopes.values()), len(seeds)).T
        table[:, (lengths < -_ROUNDING).any(axis=1)] = np.nan


def _table(values: dict[Node, Column], nodes: Sequence[Node], rows: int) -> Column:
    table = np.empty((len(nodes), rows))
    for place, node in enumerate(nodes):
        table[place] = values[node]
    return np.ascontiguousarray(table.T)


def _width(jumps: int, paths: int) -> float:
    """A triangle's half-width h, in standard deviations of its margin.

    A derivative's relative bias is about h²/12, or under 0.1% at h = 0.1. With a comparison at each of n
    dates, the price turns within one step's move, which is 1/√n of a standard deviation. Past 65,536 paths h
    falls as paths^(−1/5), which keeps the bias under the noise.
    """
    return min(0.1, 0.3 / math.sqrt(max(jumps, 1))) * min(1.0, (2**16 / paths) ** 0.2)


simulation = lru_cache(maxsize=32)(Simulation)
