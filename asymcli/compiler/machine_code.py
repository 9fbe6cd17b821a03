"""A graph compiled for this processor, and called from Python."""

import ctypes
import os
import struct
import threading
import warnings
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from asymcli import threads
from asymcli.compiler.graph import Graph, evaluate
from asymcli.compiler.llvm_source import Assembly
from asymcli.compiler.program import kind_of
from asymcli.core.box import take
from asymcli.core.errors import AsymcliError

_VECTORS = 4  # side by side, so that one's arithmetic fills the time that another waits for a result
_CACHE_LINE = 64
_DENIED = "executable memory is denied, as by systemd's MemoryDenyWriteExecute or SELinux"

# A child forked in the middle of a compilation would inherit LLVM's locks, held for ever.
_compiling = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


@cache
def processor() -> tuple[str, str]:
    """This processor's name and features, as LLVM spells them."""
    with _compiling:
        import llvmlite.binding as llvm  # late: it is large, and many commands compile nothing

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


@cache
def may_compile() -> bool:
    """Whether this process may run code that it makes. systemd and SELinux can forbid that."""
    processor()
    import llvmlite.binding as llvm

    try:
        llvm.check_jit_execution()
    except OSError:
        fate = "so surrogates run on NumPy: the same numbers, more slowly. An export to C needs none"
        warnings.warn(f"{_DENIED}, {fate}", RuntimeWarning, stacklevel=1)
        return False
    return True


def vector_width() -> int:
    """The float64 numbers in a register: AVX-512, AVX, and else SSE2 or NEON."""
    features = processor()[1].split(",")
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


@lru_cache(maxsize=256)
def _compiled(assembly: str, name: str, features: str, *, vectorise: bool) -> tuple[Any, int]:
    """The code's owner and its address. Models of one structure have one assembly, and share its code.

    Code for one point has no vectors of its own, so LLVM is asked to make them along a core's rows.
    """
    import llvmlite.binding as llvm

    machine = llvm.Target.from_default_triple().create_target_machine(name, features, opt=2, jit=True)
    module = llvm.parse_assembly(assembly)
    if vectorise:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
        passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine, engine.get_function_address("run")


def compiled(assembly: str, *, vectorise: bool = False) -> tuple[Any, int]:
    """The owner of the machine code, which must be kept, and the address of the assembly's `run`."""
    if not may_compile():
        raise AsymcliError(f"{_DENIED}, and this job needs it; allow it for this process")
    name, features = processor()
    with _compiling:
        return _compiled(assembly, name, features, vectorise=vectorise)


def _interpret(graph: Graph, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
    """Fill the outputs by NumPy alone, in blocks whose arrays take about 32 MB in all."""
    nodes, columns = graph.nodes, dict(zip(graph.inputs, inputs, strict=True))
    for block in threads.blocks(len(outputs[0]), max(2**22 // sum(node.rows for node in nodes), 1)):
        values = evaluate(nodes, take(columns, block))
        for output, node in zip(outputs, graph.outputs.values(), strict=True):
            output[block] = values[node]


class _Kernel:
    def __init__(self, graph: Graph, lanes: int, tile: int) -> None:
        assembly = Assembly(graph, lanes, tile)
        self.outputs = tuple(graph.outputs)
        self._interpreted = None if may_compile() else graph
        self._work = assembly.work * lanes
        self._numbers = np.array(assembly.numbers)
        self._numbers_at = ctypes.c_void_p(self._numbers.ctypes.data)
        self._address = 0
        if not self._interpreted:
            self._engine, self._address = compiled(assembly.text, vectorise=lanes == 1)


class PointKernel(_Kernel):
    """A graph's machine code for one point at a time, with the least delay."""

    def __init__(self, graph: Graph) -> None:
        # As many rows of a matrix at once as fill four registers, unless most would be padding.
        widest = max((node.rows for node in graph.nodes if kind_of(node) == "product"), default=2)
        tile = min(_VECTORS * vector_width(), 2 ** max(widest.bit_length() - 1, 1))
        super().__init__(graph, lanes=1, tile=tile)
        # Too brief to give up the interpreter, or to check arguments that are all pointers already.
        self._run = ctypes.PYFUNCTYPE(None)(self._address)
        self._pack = struct.Struct(f"{len(graph.inputs)}d").pack
        self._memory = ctypes.c_double * self._work

    def at(self, values: Iterable[float]) -> Any:
        """An array that begins with the outputs at these inputs, both in the graph's order."""
        memory = self._memory()
        if self._interpreted:
            results = np.ctypeslib.as_array(memory)[: len(self.outputs), None]
            _interpret(self._interpreted, [np.array([value], float) for value in values], list(results))
        else:
            self._run(self._numbers_at, self._pack(*values), memory)
        return memory


class BatchKernel(_Kernel):
    """A graph's machine code for columns of points, on the widest vectors. It releases the GIL."""

    def __init__(self, graph: Graph) -> None:
        self.lanes = _VECTORS * vector_width()
        # A tile's sums take half the registers: there are 32 with AVX-512, and at least 16 elsewhere.
        super().__init__(graph, self.lanes, tile=4 if vector_width() == 8 else 2)
        self._run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self._address)

    def fill(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        """Compute the outputs in place. All are contiguous float64 arrays of shape (points,)."""
        if self._interpreted:
            _interpret(self._interpreted, inputs, outputs)
            return
        count = len(outputs[0])
        if count < self.lanes:
            padded = np.zeros((len(inputs) + len(outputs), self.lanes))
            padded[: len(inputs), :count] = inputs
            self.fill(list(padded[: len(inputs)]), list(padded[len(inputs) :]))
            for output, values in zip(outputs, padded[len(inputs) :], strict=True):
                output[:] = values[:count]
            return
        addresses = [column.ctypes.data for column in (*inputs, *outputs)]
        work = np.empty(8 * self._work + _CACHE_LINE, np.uint8)
        aligned = -(-work.ctypes.data // _CACHE_LINE) * _CACHE_LINE
        self._run(self._numbers_at, struct.pack(f"q{len(addresses)}P", count, *addresses), aligned)
