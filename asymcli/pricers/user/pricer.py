"""The user's Python function as a pricer. It runs in worker processes, as it may crash, hang or print."""

import mmap
import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from pydantic import Field, InstanceOf

from asymcli.core.box import Box, Points, describe_row, take
from asymcli.core.errors import InputError, PricerError
from asymcli.core.names import column_name, vectors_among
from asymcli.pricers.base import Parameter
from asymcli.pricers.black_box import ONE_THREAD, Called, exit_text, kill_group
from asymcli.pricers.engine import BATCHES, BLOCK_SECONDS, LARGEST_BLOCK, call_ends, next_multiple
from asymcli.pricers.user.calls import SEED, Attempt, CalledEngine, result_names
from asymcli.pricers.user.sources import FunctionName, Sources, is_library, read_sources, short_name
from asymcli.system.files import sha256
from asymcli.system.progress import log

_POLL_SECONDS = 0.05  # between checks that a worker is alive and within its timeout


@dataclass
class Program:
    """A function with the content of its files: all that another machine needs to call it."""

    sources: Sources
    name: str
    args: dict[str, Any]
    vectorized: bool
    timeout: float | None
    autograd: bool = False
    outputs: tuple[str, ...] = ()  # the results that are wanted, if not just a price
    dropped: set[str] = field(default_factory=set, compare=False, repr=False)  # the others, once reported
    _idle: list["Worker"] = field(default_factory=list, init=False, compare=False, repr=False)

    def identity(self) -> Any:
        """All that decides its results. The timeout does not, so raising it keeps the cached labels."""
        settings = [self.args, self.vectorized, self.autograd, self.outputs]
        return [self.sources.entry, self.sources.hashes(), self.sources.libraries, self.name, *settings]

    @contextmanager
    def worker(self) -> Iterator["Worker"]:
        """An idle worker, or a new one. One that died is never used again."""
        try:
            worker = self._idle.pop()
        except IndexError:
            worker = Worker(replace(self))
        try:
            yield worker
        except BaseException:
            worker.stop()
            raise
        if worker.stop.alive:
            self._idle.append(worker)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}


class Worker:
    """A process that has loaded the function. It ends with this object, or with this process."""

    def __init__(self, program: Program) -> None:
        self._late_imports: dict[str, str] = {}  # hashes of the user's modules that `sources` lacks
        self._program = program
        self.title = f"{Path(program.sources.entry).name}:{program.name}"
        self._scratch = scratch = Path(tempfile.mkdtemp(prefix="asymcli-"))
        # The worker notes here which row it is on, which is all that is left if it dies or hangs.
        with (scratch / "row").open("w+b", buffering=0) as file:
            file.write(bytes(8))
            self._row = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-B", "-u", Path(__file__).with_name("worker.py"), scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=ONE_THREAD | dict(os.environ),
            start_new_session=True,
        )
        self.stop = weakref.finalize(self, _stop, process, scratch)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(process.stdout, self._replies), daemon=True).start()

        setup = {key: getattr(program, key) for key in ("name", "args", "autograd", "outputs")}
        status, cause = self._ask(vars(program.sources) | setup, timeout=None)
        if status != "done":
            self.stop()
            if status == "missing":
                raise InputError(f"pricer.function: {program.sources.entry} {cause}")
            raise PricerError(f"loading the pricer {self.title} failed: it {cause}")
        self.parameters = {name: Parameter(*facts) for name, facts in cause.items()}

    def price(self, points: Points, per_call: Collection[str], settings: Mapping[str, Any]) -> Attempt:
        """Call the function for each row, for each run of rows that share a call, or once for them all."""
        program, inputs = self._program, dict(points)
        seeds = inputs.pop(SEED)
        arrays = set(per_call or (inputs if program.vectorized else ()))
        if is_seeded := "seed" in self.parameters and "seed" not in (*program.args, *inputs):
            inputs["seed"] = seeds.astype(np.int64)
        # A backward pass pays only on a whole batch, which then takes the seed of its first row.
        is_batch = program.vectorized and not per_call and (program.autograd or not is_seeded)
        ends = [len(seeds)] if is_batch else call_ends(inputs, per_call)
        known = {name: name for name in result_names(program.outputs, inputs)}
        if "price" in program.outputs:  # its `std` and derivatives need no prefix
            known |= {name: column_name("price", name) for name in result_names((), inputs)}
        vectors = vectors_among(self.parameters.keys() - program.args.keys(), inputs)
        status, reply = self._ask((inputs, known, ends, arrays, vectors, dict(settings)), program.timeout)
        if status == "done":
            columns, causes, seconds, imported, dropped = reply
            self._note(imported, dropped)
            calls = len(seeds) if is_batch else len(ends)
            return Attempt(
                self.title, inputs, columns, causes, calls, seconds, is_batch, files=self._late_imports
            )
        self.stop()
        if status == "bad call":
            raise InputError(f"pricer.function: {self.title} {reply}")
        call = int(np.searchsorted(ends, first := max(self._row[0], 0), "right"))
        if status == "bad result":
            where = _described(take(inputs, slice(first, ends[call])))
            raise PricerError(f"the pricer {self.title} {reply}\nInputs: {where}")
        causes, calls = dict.fromkeys(range(first, ends[call]), reply), len(seeds) if is_batch else call + 1
        return Attempt(self.title, inputs, {}, causes, calls, 0.0, is_batch, died=True)

    def _note(self, imported: list[str], dropped: set[str]) -> None:
        """Hash the user's modules that a call imported, and report once the results that nobody asked for."""
        if dropped - self._program.dropped and not self._program.outputs:
            self._program.dropped |= dropped
            names = ", ".join(sorted(dropped))
            log.info("%s also returns %s; to fit more than the price, list `outputs`.", self.title, names)
        for path in map(Path, set(imported) - self._program.sources.files.keys()):
            if not is_library(path) and not path.is_relative_to(self._scratch) and path.is_file():
                self._late_imports[str(path)] = sha256(path)

    def _ask(self, request: Any, timeout: float | None) -> tuple[str, Any]:
        assert self._process.stdin is not None
        self._row[0] = row = -1
        with suppress(BrokenPipeError):  # its death is noticed below
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
        since = time.monotonic()
        while True:
            with suppress(queue.Empty):
                return self._replies.get(timeout=_POLL_SECONDS)
            if (code := self._process.poll()) is not None:
                return "failed", f"ended its process ({exit_text(code)})"
            if self._row[0] != row:
                row, since = self._row[0], time.monotonic()
            elif timeout and time.monotonic() - since > timeout:
                return "failed", f"timed out: no answer within pricer.timeout, {timeout:g} s"


def _described(points: Points) -> str:
    """One call's inputs, in words."""
    if len(next(iter(points.values()))) == 1:
        return describe_row(points, 0)
    spans = (f"{name} in [{column.min():.6g}, {column.max():.6g}]" for name, column in points.items())
    return f"a batch with {', '.join(spans)}; its first row is {describe_row(points, 0)}"


def _forward(pipe: IO[bytes], replies: "queue.SimpleQueue[Any]") -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(pipe))


def _stop(process: "subprocess.Popen[bytes]", scratch: Path) -> None:
    kill_group(process)
    with suppress(BrokenPipeError):
        assert process.stdin is not None
        process.stdin.close()
    shutil.rmtree(scratch, ignore_errors=True)


# The fewest rows of a batch. Autograd keeps every step of every path, so its batches grow no larger.
_BATCH = 32

# By the id of their pricer, so that its worker processes start once and end with it.
_programs: dict[int, Program] = {}


@dataclass(frozen=True)
class FunctionEngine(CalledEngine):
    """Calls the user's function in worker processes."""

    program: Program = field(kw_only=True)

    @property
    def timing_batches(self) -> tuple[int, ...]:
        return BATCHES[:4] if self.program.vectorized and not self.program.autograd else BATCHES[:2]

    def identity(self) -> Any:
        return [self.program.identity(), self.pricer.bump, self.box.sampled, tuple(self.per_call)]

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        # The cost is unknown, so blocks start small and stay a small share of what is already paid for.
        size = min(start // 8, LARGEST_BLOCK)
        if self.program.vectorized:
            # Its results might depend on the batch, which therefore must not depend on the clock.
            return next_multiple(start, _BATCH if self.program.autograd else max(size, _BATCH))
        affordable = int(BLOCK_SECONDS / seconds_per_row) if seconds_per_row else 1
        return start + max(1, min(size, affordable))

    def attempt(self, points: Points) -> Attempt:
        with self.program.worker() as worker:
            return worker.price(points, self.per_call, self.settings)


class PythonPricer(Called):
    """Calls `function` with one keyword for each input, in worker processes."""

    type: Literal["python"] = "python"
    function: FunctionName
    vectorized: bool = False
    autograd: bool = False  # it takes torch tensors, and its derivatives come from autograd

    def parameters(self) -> dict[str, Parameter]:
        with self.program().worker() as worker:
            return worker.parameters

    def subject(self) -> str:
        return short_name(self.function)

    def engine(self, box: Box | None, steps: Mapping[str, float] | None = None) -> FunctionEngine:
        return FunctionEngine(self, box or Box({}), steps or {}, program=self.program())

    def problems(self, box: Box) -> list[str]:
        found = super().problems(box)
        if self.autograd and self.per_call:
            why = "as one backward pass would sum a call's derivatives"
            found.append(f"pricer.autograd: cannot go with per_call, {why}")
        return found

    def cheap_derivatives(self) -> bool:
        return self.autograd

    def source_hashes(self) -> dict[str, str]:
        return self._sources().hashes()

    def program(self) -> Program:
        """The function as its files are now."""
        name = self.function.rpartition(":")[2]
        current = Program(
            self._sources(), name, self.args, self.vectorized, self.timeout, self.autograd, self.outputs
        )
        if id(self) not in _programs:
            weakref.finalize(self, _programs.pop, id(self))
        if _programs.get(id(self)) != current:
            _programs[id(self)] = current
        return _programs[id(self)]

    def portable(self) -> "PythonPricer":
        return _Portable(**dict(self), sources=self._sources())

    def _sources(self) -> Sources:
        return read_sources(self.function.rpartition(":")[0], [Path(path) for path in self.depends_on])


class _Portable(PythonPricer):
    sources: InstanceOf[Sources] = Field(exclude=True, repr=False)

    def _sources(self) -> Sources:
        return self.sources
