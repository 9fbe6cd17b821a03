"""A graph as LLVM assembly that takes `lanes` points at a time. The model's numbers are data, not code.

The function is `void run(double *numbers, void *points, double *work)`. With one lane, `points` holds one
point's inputs, and the outputs come first in `work`. With more, it holds a count of at least `lanes`, then
the address of each input's column, then those of the outputs'.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from asymcli.compiler import elementary
from asymcli.compiler.graph import Graph, Node
from asymcli.compiler.program import Program

_RUN = "void @run(ptr noalias %numbers, ptr noalias %points, ptr noalias %work)"
_PRODUCT = "internal void @product(ptr %numbers, ptr %work, ptr %target, i64 %rows, i64 %columns)"
# V is the type of numbers, B of conditions and I of their bits. `contract` allows fused multiply-adds.
_INSTRUCTIONS = {
    **{op: f"f{op} contract {{V}} {{0}}, {{1}}" for op in ("add", "sub", "mul")},
    "accumulate": "fadd contract reassoc {V} {0}, {1}",
    "unfused_mul": "fmul {V} {0}, {1}",
    "div": "fdiv {V} {0}, {1}",
    **{op: f"call {{V}} @llvm.{op}({{V}} {{0}})" for op in ("sqrt", "floor")},
    "less": "fcmp olt {V} {0}, {1}",
    "less_equal": "fcmp ole {V} {0}, {1}",
    "equal": "fcmp oeq {V} {0}, {1}",
    "and": "and {B} {0}, {1}",
    "or": "or {B} {0}, {1}",
    "not": "icmp eq {B} {0}, zeroinitializer",
    "where": "select {B} {0}, {V} {1}, {V} {2}",
}
_ON_BITS: dict[str, list[tuple[str, int]]] = {
    "power_of_two": [("shl", 52)],
    "exponent": [("lshr", 52), ("or", int(np.float64(elementary.WHOLE).view(np.int64)))],
}

# From so many, logarithms and the like share a loop: that halves the time to compile 100 inputs.
_ROLLED = 8


def _unfused(node: Node) -> Node:
    return Node("unfused_mul", node.args, node.rows) if node.op == "mul" else node


class Assembly(Program):
    """A graph's LLVM `text`, with the `numbers` that it reads and the vectors of `work` that it needs."""

    def __init__(self, graph: Graph, lanes: int, tile: int) -> None:
        super().__init__()
        self.lanes, self.tile = lanes, tile
        kinds = {"V": "double", "B": "i1", "I": "i64"}
        self._types = {key: f"<{lanes} x {kind}>" if lanes > 1 else kind for key, kind in kinds.items()}
        self._vector = self._types["V"]
        self._names = (f"%v{count}" for count in itertools.count())
        self._block = self._index = ""
        with self._function(_PRODUCT):
            (self._define_product if lanes > 1 else self._define_product_at_a_point)()
        with self._function(_RUN):
            graph = graph.with_exact(_unfused).rolled(elementary.FORMULAS, _ROLLED)
            self._define_run(graph.expanded(elementary.FORMULAS))
        self.text = "\n".join(self.lines)

    def _define_run(self, graph: Graph) -> None:
        if self.lanes == 1:
            self.work = len(graph.outputs)
            for place, value in enumerate(self.walk(graph)):
                self.store(value, place)
            return
        count = self._set("load i64, ptr %points")
        last = self._set(f"sub i64 {count}, {self.lanes}")
        with self._counting(count, self.lanes) as (first, _):
            # The last vector overlaps the one before it, so that none is part empty.
            self._first = self._set(f"call i64 @llvm.smin.i64(i64 {first}, i64 {last})")
            for place in range(len(graph.inputs) + len(graph.outputs)):
                self._prefetch(place)
            for place, value in enumerate(self.walk(graph), len(graph.inputs)):
                self._store(value, self._column(place))

    def _define_product(self) -> None:
        """`tile` rows at once, so that each load feeds several sums and no sum waits for its last term."""
        with self._counting("%rows", self.tile) as (row, _):
            start = self._offset("double", "%numbers", self._set(f"mul i64 {row}, %columns"))
            sums = [next(self._names) for _ in range(self.tile)]
            with self._counting("%columns", 1, sums) as (self._index, totals):
                x = self.load(0, by_row=True)
                for place, total in enumerate(sums):
                    weight = self._repeated(self._at("double", start, place, self.tile))
                    totals.append(self.apply("add", total, self.apply("mul", weight, x)))
            self._index = row
            for place, total in enumerate(totals):
                self._store(total, self._at(self._vector, "%target", place, 1))

    def _define_product_at_a_point(self) -> None:
        """One point has no vector of its own, so a tile's rows make one."""
        with self._counting("%rows", self.tile) as (row, _):
            start = self._offset("double", "%numbers", self._set(f"mul i64 {row}, %columns"))
            total, kind = next(self._names), f"<{self.tile} x double>"
            with self._counting("%columns", 1, [total], kind) as (self._index, totals):
                x = self._repeated(self._at("double", "%work", 0, 1), self.tile)
                weights = self._set(f"load {kind}, ptr {self._at('double', start, 0, self.tile)}, align 8")
                term = self._set(f"fmul contract {kind} {weights}, {x}")
                totals.append(self._set(f"fadd contract {kind} {total}, {term}"))
            target = self._offset("double", "%target", row)
            self.lines.append(f"store {kind} {totals[0]}, ptr {target}, align 8")

    @contextmanager
    def _function(self, signature: str) -> Iterator[None]:
        self.lines.append(f"define {signature} nounwind {{")
        self._begin(next(self._names))
        yield
        self.lines += ["ret void", "}"]

    def _begin(self, block: str) -> None:
        self._block = block
        self.lines.append(f"{block[1:]}:")

    @contextmanager
    def _counting(
        self, end: object, step: int, sums: list[str] | None = None, kind: str = ""
    ) -> Iterator[tuple[str, list]]:
        """Yields the count, and a list for the next values of `sums`, which start at zero."""
        before, (body, after, count) = self._block, itertools.islice(self._names, 3)
        self.lines.append(f"br label {body}")
        self._begin(body)
        top, totals = len(self.lines), list[str]()
        yield count, totals
        following = self._set(f"add nuw nsw i64 {count}, {step}")
        self.lines[top:top] = [f"{count} = phi i64 [0, {before}], [{following}, {self._block}]"] + [
            f"{name} = phi {kind or self._vector} [zeroinitializer, {before}], [{total}, {self._block}]"
            for name, total in zip(sums or [], totals, strict=True)
        ]
        more = self._set(f"icmp slt i64 {following}, {end}")
        self.lines.append(f"br i1 {more}, label {body}, label {after}")
        self._begin(after)

    def _set(self, instruction: str) -> str:
        name = next(self._names)
        self.lines.append(f"{name} = {instruction}")
        return name

    def _offset(self, kind: str, base: str, count: object) -> str:
        return self._set(f"getelementptr {kind}, ptr {base}, i64 {count}")

    def _at(self, kind: str, base: str, start: int, step: int) -> str:
        if step:
            base = self._offset(f"[{step} x {kind}]", base, self._index)
        return self._offset(kind, base, start)

    def _load(self, address: str) -> str:
        return self._set(f"load {self._vector}, ptr {address}, align 8")

    def _store(self, value: str, address: str) -> None:
        self.lines.append(f"store {self._vector} {value}, ptr {address}, align 8")

    def _column(self, place: int) -> str:
        start = self._set(f"load ptr, ptr {self._offset('i64', '%points', 1 + place)}")
        return self._offset("double", start, self._first)

    def _prefetch(self, place: int) -> None:
        """There are more columns than a processor follows by itself. A hint past the end is harmless."""
        address = self._column(place)
        for ahead in range(2 * self.lanes, 3 * self.lanes, 8):
            later = self._offset("double", address, ahead)
            self.lines.append(f"call void @llvm.prefetch.p0(ptr {later}, i32 0, i32 3, i32 1)")

    def _repeated(self, address: str, count: int = 0) -> str:
        """The number at the address, in each lane or `count` times."""
        if (count := count or self.lanes) == 1:
            return self._load(address)
        one, firsts = self._set(f"load <1 x double>, ptr {address}"), f"<{count} x i32> zeroinitializer"
        return self._set(f"shufflevector <1 x double> {one}, <1 x double> poison, {firsts}")

    def read(self, place: int) -> str:
        return self._load(
            self._offset("double", "%points", place) if self.lanes == 1 else self._column(place)
        )

    def number(self, start: int, by_row: bool = False) -> str:
        return self._repeated(self._at("double", "%numbers", start, int(by_row)))

    def load(self, start: int, by_row: bool = False) -> str:
        return self._load(self._at(self._vector, "%work", start, int(by_row)))

    def store(self, value: str, start: int, by_row: bool = False) -> None:
        self._store(value, self._at(self._vector, "%work", start, int(by_row)))

    def apply(self, op: str, *args: str) -> str:
        if op not in _ON_BITS:
            return self._set(_INSTRUCTIONS[op].format(*args, **self._types))
        integers = self._types["I"]
        bits = self._set(f"bitcast {self._vector} {args[0]} to {integers}")
        for instruction, operand in _ON_BITS[op]:
            each = f"splat (i64 {operand})" if self.lanes > 1 else operand
            bits = self._set(f"{instruction} {integers} {bits}, {each}")
        return self._set(f"bitcast {integers} {bits} to {self._vector}")

    @contextmanager
    def loop(self, rows: int) -> Iterator[None]:
        with self._counting(rows, 1) as (self._index, _):
            yield

    def product(self, matrix: int, source: int, target: int, rows: int, columns: int) -> None:
        addresses = [self._offset("double", "%numbers", matrix)]
        addresses += [self._offset(self._vector, "%work", place) for place in (source, target)]
        self.lines.append(f"call void @product(ptr {', ptr '.join(addresses)}, i64 {rows}, i64 {columns})")
