"""A graph as LLVM assembly that takes `lanes` points at a time. The model's numbers are data, not code.

The function is `void run(double *numbers, void *points, double *work)`. With one lane, `points` holds one
point's inputs, and the outputs come first in `work`. With more, it holds a count of at least `lanes`, then
the address of each input's column, then those of the outputs'.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from asymcli.exports import elementary
from asymcli.exports.graph import Graph
from asymcli.exports.program import Program

# V is the vector of numbers, B of conditions and I of integers. `contract` allows fused multiply-adds.
_INSTRUCTIONS = {
    **{op: f"f{op} contract {{V}} {{0}}, {{1}}" for op in ("add", "sub", "mul")},
    "div": "fdiv {V} {0}, {1}",
    "sqrt": "call {V} @llvm.sqrt.v{lanes}f64({V} {0})",
    "less": "fcmp olt {V} {0}, {1}",
    "less_equal": "fcmp ole {V} {0}, {1}",
    "equal": "fcmp oeq {V} {0}, {1}",
    "and": "and {B} {0}, {1}",
    "or": "or {B} {0}, {1}",
    "not": "xor {B} {0}, splat (i1 true)",
    "where": "select {B} {0}, {V} {1}, {V} {2}",
}
_ON_BITS = {
    "power_of_two": ["shl {I} {0}, splat (i64 52)"],
    "exponent": [
        "lshr {I} {0}, splat (i64 52)",
        f"or {{I}} {{0}}, splat (i64 {np.float64(elementary.WHOLE).view(np.int64)})",
    ],
}


class Assembly(Program):
    def __init__(self, graph: Graph, lanes: int, tile: int) -> None:
        super().__init__()
        self.lanes, self.tile = lanes, tile
        self._vector = f"<{lanes} x double>"
        self._types = {"V": self._vector, "B": f"<{lanes} x i1>", "I": f"<{lanes} x i64>", "lanes": lanes}
        self._names = (f"%v{count}" for count in itertools.count())
        self._block = self._index = ""
        with self._function("void @product(ptr %numbers, ptr %work, ptr %target, i64 %rows, i64 %columns)"):
            self._define_product()
        with self._function("void @run(ptr noalias %numbers, ptr %points, ptr noalias %work)"):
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
            for place, value in enumerate(self.walk(graph), len(graph.inputs)):
                self.lines.append(f"store {self._vector} {value}, ptr {self._column(place)}, align 8")

    def _define_product(self) -> None:
        """`tile` rows at once, so that each load feeds several sums and no sum waits for its last term."""
        with self._counting("%rows", self.tile) as (row, _):
            start = self._offset("double", "%numbers", self._set(f"mul i64 {row}, %columns"))
            sums = [next(self._names) for _ in range(self.tile)]
            with self._counting("%columns", 1, sums) as (self._index, totals):
                x = self.load(0, 1)
                for place, total in enumerate(sums):
                    weight = self._repeated(self._at("double", start, place, self.tile))
                    totals.append(self.apply("add", total, self.apply("mul", weight, x)))
            self._index = row
            for place, total in enumerate(totals):
                self.store(total, place, 1, "%target")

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
    def _counting(self, end: object, step: int, sums: list[str] | None = None) -> Iterator[tuple[str, list]]:
        """Yields the count, and a list for the next values of `sums`, which start at zero."""
        before, (body, after, count) = self._block, itertools.islice(self._names, 3)
        self.lines.append(f"br label {body}")
        self._begin(body)
        top, totals = len(self.lines), list[str]()
        yield count, totals
        following = self._set(f"add nuw nsw i64 {count}, {step}")
        self.lines[top:top] = [f"{count} = phi i64 [0, {before}], [{following}, {self._block}]"] + [
            f"{name} = phi {self._vector} [zeroinitializer, {before}], [{total}, {self._block}]"
            for name, total in zip(sums or [], totals, strict=True)
        ]
        self.lines.append(
            f"br i1 {self._set(f'icmp slt i64 {following}, {end}')}, label {body}, label {after}"
        )
        self._begin(after)

    def _set(self, instruction: str) -> str:
        name = next(self._names)
        self.lines.append(f"{name} = {instruction}")
        return name

    def _offset(self, kind: str, base: str, count: object) -> str:
        return self._set(f"getelementptr {kind}, ptr {base}, i64 {count}")

    def _at(self, kind: str, base: str, start: int, step: int) -> str:
        return self._offset(
            kind, self._offset(f"[{step} x {kind}]", base, self._index) if step else base, start
        )

    def _column(self, place: int) -> str:
        start = self._set(f"load ptr, ptr {self._offset('i64', '%points', 1 + place)}")
        address = self._offset("double", start, self._first)
        # There are more columns than a processor follows by itself. A hint past the end is harmless.
        for ahead in range(2 * self.lanes, 3 * self.lanes, 8):
            self.lines.append(
                f"call void @llvm.prefetch.p0(ptr {self._offset('double', address, ahead)}, i32 0, i32 3, i32 1)"
            )
        return address

    def _repeated(self, address: str) -> str:
        one = self._set(f"load <1 x double>, ptr {address}")
        return self._set(
            f"shufflevector <1 x double> {one}, <1 x double> poison, <{self.lanes} x i32> splat (i32 0)"
        )

    def read(self, place: int) -> str:
        address = self._offset("double", "%points", place) if self.lanes == 1 else self._column(place)
        return self._set(f"load {self._vector}, ptr {address}, align 8")

    def number(self, start: int, step: int = 0) -> str:
        return self._repeated(self._at("double", "%numbers", start, step))

    def load(self, start: int, step: int = 0) -> str:
        return self._set(f"load {self._vector}, ptr {self._at(self._vector, '%work', start, step)}, align 8")

    def store(self, value: str, start: int, step: int = 0, base: str = "%work") -> None:
        self.lines.append(
            f"store {self._vector} {value}, ptr {self._at(self._vector, base, start, step)}, align 8"
        )

    def apply(self, op: str, *args: str) -> str:
        if op not in _ON_BITS:
            return self._set(_INSTRUCTIONS[op].format(*args, **self._types))
        (value,) = args
        for instruction in ["bitcast {V} {0} to {I}", *_ON_BITS[op], "bitcast {I} {0} to {V}"]:
            value = self._set(instruction.format(value, **self._types))
        return value

    @contextmanager
    def loop(self, rows: int) -> Iterator[None]:
        with self._counting(rows, 1) as (self._index, _):
            yield

    @contextmanager
    def only_if(self, condition: str) -> Iterator[None]:
        anywhere = self._set(
            f"call i1 @llvm.vector.reduce.or.v{self.lanes}i1(<{self.lanes} x i1> {condition})"
        )
        body, after = itertools.islice(self._names, 2)
        self.lines.append(f"br i1 {anywhere}, label {body}, label {after}")
        self._begin(body)
        yield
        self.lines.append(f"br label {after}")
        self._begin(after)

    def product(self, matrix: int, source: int, target: int, rows: int, columns: int) -> None:
        addresses = [self._offset("double", "%numbers", matrix)]
        addresses += [self._offset(self._vector, "%work", place) for place in (source, target)]
        self.lines.append(f"call void @product(ptr {', ptr '.join(addresses)}, i64 {rows}, i64 {columns})")
