"""The user's function, run once on traced arrays to give a graph, and in plain NumPy to confirm it."""

import hashlib
import inspect
import itertools
import linecache
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from asymcli.compiler.graph import Graph, Node, ancestry, descendants, evaluate
from asymcli.compiler.tracing import Traced, number
from asymcli.core import capacity
from asymcli.core.box import Column, Points
from asymcli.core.errors import InputError, suggestion
from asymcli.core.names import vectors_among
from asymcli.core.streams import Stream, generator
from asymcli.pricers.base import Parameter
from asymcli.pricers.paths.arrays import (
    NO_GRAPH,
    ListsStacked,
    PathArray,
    Untraceable,
    is_draw,
    on_paths,
    operations,
)
from asymcli.pricers.user.sources import Sources, is_library
from asymcli.pricers.user.worker import load_module

# The rough cost of an operation on one path, with its derivative. Any other takes 0.07.
_NANOSECONDS = {"input": 0.5, "exp": 0.5, "sqrt": 0.5, "log": 1, "less": 1, "less_equal": 1, "ndtr": 2}
_loading = threading.RLock()  # loading changes the working directory and the import path for a moment


class Draw(NamedTuple):
    """One random number of a path. A `step` is a standard normal that moves Brownian motion `motion`."""

    kind: Literal["normal", "uniform", "step"]
    motion: int = -1


class Random:
    """What a payoff takes its random numbers from. `source(index, kind)` gives one for each path."""

    def __init__(self, source: Callable[[int, str], Any], zero: Any) -> None:
        self._source, self._zero, self._motions = source, zero, itertools.count()
        self._draws: list[Draw] = []
        self._lengths: list[Any] = []

    def normal(self) -> Any:
        """A new standard normal draw."""
        return self._draw(Draw("normal"))

    def uniform(self) -> Any:
        """A new draw, uniform between 0 and 1."""
        return self._draw(Draw("uniform"))

    def brownian(self, times: Iterable[Any]) -> list[Any]:
        """A new Brownian motion's values at these times: `W(t) = W(s) + √(t − s) · normal` for each step."""
        if not isinstance(times, Iterable) or (isinstance(times, PathArray) and times.ndim == 1):
            raise Untraceable("random.brownian takes a list of times, as in random.brownian([maturity])[0]")
        step, level, values = Draw("step", next(self._motions)), self._zero, []
        for earlier, time in itertools.pairwise(itertools.chain([0.0], times)):
            length = time - earlier
            if isinstance(length, np.ndarray) or length:
                level = level + np.sqrt(np.maximum(length, 0.0)) * self._draw(step, length)
            values.append(level.copy())
        return values

    def _draw(self, draw: Draw, length: Any = 1.0) -> Any:
        if len(self._draws) >= capacity.PAYOFF_DRAWS:
            raise Untraceable(
                f"a path takes more than {capacity.PAYOFF_DRAWS:,} random numbers, which is the limit;"
                " take fewer steps"
            )
        self._draws.append(draw)
        self._lengths.append(length)
        return self._source(len(self._draws) - 1, draw.kind)


@dataclass(frozen=True)
class Payoff:
    """A traced payoff, as plain data that any machine can compile.

    `rows` lists each node's operation, its arguments' rows and its data. `outputs` holds the row of each
    result, and `lengths` that of each draw's length of time.
    """

    rows: tuple[tuple[str, tuple[int, ...], Any], ...]
    outputs: tuple[tuple[str, int], ...]
    draws: tuple[Draw, ...]
    lengths: tuple[int, ...]

    @classmethod
    def of(cls, outputs: Mapping[str, Node], draws: Iterable[Draw], lengths: Iterable[Node]) -> "Payoff":
        ends: dict[Any, Node] = {**outputs, **dict(enumerate(lengths))}
        graph = Graph((), ends).merged()
        rows = {node: row for row, node in enumerate(graph.nodes)}
        places = [rows[node] for node in graph.outputs.values()]
        listed = tuple(
            (n.op, tuple(rows[arg] for arg in n.args), float(n.data[0]) if n.op == "constant" else n.data)
            for n in rows
        )
        return cls(
            listed, tuple(zip(outputs, places, strict=False)), tuple(draws), tuple(places[len(outputs) :])
        )

    @cached_property
    def nodes(self) -> list[Node]:
        nodes: list[Node] = []
        for op, args, data in self.rows:
            arguments = tuple(nodes[row] for row in args)
            nodes.append(number(data) if op == "constant" else Node(op, arguments, data=data))
        return nodes

    @cached_property
    def digest(self) -> str:
        """A hash of the graph, which changes with any number that the function read, from any file."""
        return hashlib.sha256(repr(self).encode()).hexdigest()

    @cached_property
    def seconds_per_path(self) -> float:
        """Roughly, with derivatives, on one core with AVX-512. A model and no clock, so that runs repeat.

        The longest chain of operations counts twice, as each waits for the one before.
        """
        random, total, chains = descendants(self.nodes, is_draw), 2.0, dict[Node, float]()
        for node in filter(random.__contains__, self.nodes):
            total += (cost := _NANOSECONDS.get(node.op, 0.07))
            chains[node] = cost + max((chains.get(arg, 0.0) for arg in node.args), default=0.0)
        return 1e-9 * (total + max(chains.values(), default=0.0))

    def result(self, output: str) -> Node:
        """The node of the named output."""
        if output not in (rows := dict(self.outputs)):
            raise InputError(f"pricer.function: it returns no '{output}'; {suggestion(output, rows)}")
        return self.nodes[rows[output]]

    def __hash__(self) -> int:
        return hash(self.digest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Payoff, (self.rows, self.outputs, self.draws, self.lengths)  # nodes nest too deep to pickle


def in_numpy(
    function: Callable[..., Any], points: Points, source: Callable[[int, str], Column], **args: Any
) -> dict[str, Column]:
    """The function's outputs in plain NumPy, with one path for each row of `points`."""
    zero = np.zeros(len(next(iter(points.values()))))
    with np.errstate(all="ignore"):
        result = _call(function, {name: zero + points[name] for name in points}, Random(source, zero), args)
    return {name: zero + value for name, value in result.items()}


def trace(sources: Sources, name: str, args: Mapping[str, Any], points: Points) -> Payoff:
    """The graph of the function of that name, confirmed against NumPy at these points."""
    with loaded(sources, name) as (function, spaces):
        _check_signature(function, points, args)
        random = Random(lambda index, kind: on_paths(Traced(Node("input", data=index))), on_paths(0.0))
        inputs = {name: on_paths(Traced(Node("input", data=name))) for name in points}
        operations.set(itertools.count())
        with _numpy_replaced(spaces):
            outputs = {key: _node(key, value) for key, value in _call(function, inputs, random, args).items()}
        lengths = [_node("a time", length) for length in random._lengths]
        if descendants(ancestry(lengths), is_draw):
            raise Untraceable(
                "the times of random.brownian may depend on inputs, but not on draws;"
                " for a random time write np.sqrt(time) * random.normal()"
            )
        payoff = Payoff.of(outputs, random._draws, lengths)
        _confirm(payoff, function, args, points)
    return payoff


def parameters_of(sources: Sources, name: str, args: Collection[str]) -> dict[str, Parameter]:
    """The numbers that a trade may give the function."""
    with loaded(sources, name) as (function, _):
        declared: Iterable[Any] = inspect.signature(function).parameters.values()
    return {
        each.name: Parameter("float", is_required, None if is_required else each.default)
        for each in declared
        if each.name not in ("random", *args) and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if (is_required := each.default is each.empty) or isinstance(each.default, int | float)
    }


@contextmanager
def loaded(sources: Sources, name: str) -> Iterator[tuple[Callable[..., Any], list[dict[str, Any]]]]:
    """The function and the globals of the user's modules. What it raises becomes an error with its line."""
    with _loading, tempfile.TemporaryDirectory() as scratch, chdir("."), redirect_stdout(sys.stderr):
        import_path, modules = list(sys.path), dict(sys.modules)

        def own() -> dict[str, Any]:
            files = {key: inspect.getattr_static(each, "__file__", None) for key, each in sys.modules.items()}
            new = (key for key, file in files.items() if key not in modules and isinstance(file, str))
            return {key: sys.modules[key] for key in new if not is_library(Path(str(files[key])))}

        try:
            module = load_module(vars(sources), Path(scratch))
            if not callable(function := getattr(module, name, None)):
                file = Path(sources.entry).name
                raise InputError(f"pricer.function: {file} has no function named '{name}'")
            yield function, [vars(each) for each in (module, *own().values())]
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            raise InputError(f"pricer.function: {_explained(error)}") from None
        finally:
            sys.path[:] = import_path
            for key in own():  # so that the next trace reads them anew
                del sys.modules[key]


def _explained(error: BaseException) -> str:
    """The user's line, and what is wrong with it."""
    linecache.checkcache()
    frames = traceback.extract_tb(error.__traceback__)
    own = [each for each in frames if not (each.filename.startswith("<") or is_library(Path(each.filename)))]
    # NumPy reports a failed conversion with an error of its own.
    cause = next((each for each in (error, error.__cause__) if isinstance(each, Untraceable)), None)
    text = str(cause) if cause else f"{type(error).__name__}: {error}"
    if not cause and frames[-1].filename == inspect.getfile(Traced):  # a library looked inside the array
        text = f"this {NO_GRAPH}"
    return f"{Path(own[-1].filename).name}, line {own[-1].lineno}: `{own[-1].line}`: {text}" if own else text


@contextmanager
def _numpy_replaced(spaces: list[dict[str, Any]]) -> Iterator[None]:
    places = [(space, key) for space in spaces for key, value in space.items() if value is np]
    try:
        for space, key in places:
            space[key] = ListsStacked()
        yield
    finally:
        for space, key in places:
            space[key] = np


def _check_signature(function: Callable[..., Any], inputs: Collection[str], args: Collection[str]) -> None:
    declared = inspect.signature(function).parameters
    named = [
        name for name, each in declared.items() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    if "random" not in named:
        raise InputError("pricer.function: it needs a parameter named `random`, which gives it its draws")
    vectors = vectors_among(named, inputs)
    named.remove("random")
    if not any(each.kind is each.VAR_KEYWORD for each in declared.values()):
        taken = set(named).union(*vectors.values())
        for key, name in [*(("inputs", name) for name in inputs), *(("pricer.args", name) for name in args)]:
            if name not in taken:
                raise InputError(f"{key}.{name}: not a parameter of the payoff; {suggestion(name, named)}")
    for name in named:
        if name in args and (name in inputs or name in vectors):
            raise InputError(f"pricer.args.{name}: is also an input")
        if declared[name].default is inspect.Parameter.empty and name not in (*inputs, *vectors, *args):
            raise InputError(f"inputs.{name}: missing; the payoff needs it")


def _call(
    function: Callable[..., Any], inputs: dict[str, Any], random: Random, args: Mapping[str, Any]
) -> Mapping[str, Any]:
    for vector, names in vectors_among(inspect.signature(function).parameters, list(inputs)).items():
        inputs[vector] = [inputs.pop(name) for name in names]
    result = function(**args, **inputs, random=random)
    return result if isinstance(result, Mapping) else {"price": result}


def _node(name: str, value: Any) -> Node:
    if isinstance(value, np.ndarray) and value.shape in ((), (1,)):
        value = np.asarray(value).item()
    if not isinstance(value, Traced | int | float | np.number | np.bool_):
        found = f"an array of {len(value)} rows" if isinstance(value, np.ndarray) else type(value).__name__
        raise Untraceable(f"{name} must be one number for each path, not {found}")
    return number(value)


def _confirm(payoff: Payoff, function: Callable[..., Any], args: Mapping[str, Any], points: Points) -> None:
    """Refuse a graph that is not the function, as when that has random numbers or a memory of its own."""
    points = {name: np.resize(column, 64) for name, column in points.items()}
    rng = generator(Stream.PAYOFF_CHECK, 0, 1)
    draws = [rng.random(64) if draw.kind == "uniform" else rng.normal(size=64) for draw in payoff.draws]
    values = evaluate(payoff.nodes, {**points, **dict(enumerate(draws))})
    for name, wanted in in_numpy(function, points, lambda index, kind: draws[index].copy(), **args).items():
        size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.0)
        if not np.allclose(values[payoff.result(name)], wanted, 1e-8, 1e-8 * size, equal_nan=True):
            raise Untraceable(
                f"its {name} differs between two runs on the same draws; take every random number from"
                " `random`, keep nothing between calls, and let each path depend on its own values alone"
            )
