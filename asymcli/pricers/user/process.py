"""Worker processes for the user's function, which may crash, hang, print or not be thread-safe."""

import hashlib
import mmap
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from asymcli.core.box import Column, Points, describe_row
from asymcli.core.errors import InputError, PricerError
from asymcli.core.names import column_name, greek_names, vectors_among
from asymcli.pricers.base import Parameter
from asymcli.pricers.black_box import ONE_THREAD
from asymcli.pricers.user.sources import Sources, is_library
from asymcli.system.files import sha256
from asymcli.system.progress import log

_POLL_SECONDS = 0.05


class Reply(NamedTuple):
    columns: dict[str, Column]  # by output; empty if no call gave any
    causes: dict[int, str]  # why each of these rows has no result
    seconds: float
    died: bool  # in the call of those rows, and the other rows' results with it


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
        sources = self.sources
        hashes = {path: hashlib.sha256(content).hexdigest() for path, content in sources.files.items()}
        settings = [self.args, self.vectorized, self.autograd, self.outputs]
        return [sources.entry, hashes, sources.libraries, self.name, *settings]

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
        self.late_imports: dict[str, str] = {}  # hashes of the user's modules that `sources` lacks
        self._program = program
        self.title = f"{Path(program.sources.entry).name}:{program.name}"
        self._scratch = scratch = Path(tempfile.mkdtemp(prefix="asymcli-"))
        # The worker notes here which row it is on, which is all that is left if it dies or hangs.
        with (scratch / "row").open("w+b", buffering=0) as file:
            file.write(bytes(8))
            self._row = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        self._process = process = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-B",
                "-u",
                str(Path(__file__).with_name("worker.py")),
                str(scratch),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=ONE_THREAD | dict(os.environ),
            start_new_session=True,
        )
        self.stop = weakref.finalize(self, _stop, process, scratch)
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(process.stdout, self._replies), daemon=True).start()

        setup = {
            "name": program.name,
            "args": program.args,
            "autograd": program.autograd,
            "outputs": program.outputs or ("price",),
        }
        status, cause = self._ask(vars(program.sources) | setup, timeout=None)
        if status != "done":
            self.stop()
            if status == "missing":
                raise InputError(f"pricer.function: {program.sources.entry} {cause}")
            raise PricerError(f"loading the pricer {self.title} failed: it {cause}")
        self.parameters = {name: Parameter(*facts) for name, facts in cause.items()}
        self.takes_seed = "seed" in self.parameters and "seed" not in program.args

    def price(self, points: Points, ends: list[int], arrays: set[str], settings: Mapping[str, Any]) -> Reply:
        """Call the function once for the rows up to each of `ends`, with the inputs in `arrays` as such."""
        quantities = ["price", "std", *greek_names(points, [1])]
        known = {each: each for each in quantities if not self._program.outputs}
        for place, output in enumerate(self._program.outputs):
            known |= {column_name(output, each): f"{output}/{each}" if place else each for each in quantities}
        if self._program.outputs[:1] == ("price",):  # its own `std` and derivatives need no prefix
            known |= {each: each for each in quantities}
        vectors = vectors_among(self.parameters.keys() - self._program.args.keys(), points)
        request = dict(points), known, ends, arrays, vectors, dict(settings)
        status, reply = self._ask(request, self._program.timeout)
        if status != "done":
            self.stop()
            if status == "unsuited":
                raise InputError(f"pricer.function: {self.title} {reply}")
            first = max(self._row[0], 0)
            rows = range(first, next(end for end in ends if end > first))
            if status == "wrong":
                raise PricerError(self.failure(reply, {name: c[rows] for name, c in points.items()}))
            return Reply({}, dict.fromkeys(rows, reply), 0.0, died=True)
        columns, causes, seconds, imported, dropped = reply
        if dropped - self._program.dropped and not self._program.outputs:
            self._program.dropped |= dropped
            log.info(
                "%s also returns %s; to fit more than the price, list `outputs`.",
                self.title,
                ", ".join(sorted(dropped)),
            )
        for path in map(Path, set(imported) - self._program.sources.files.keys()):
            if not is_library(path) and not path.is_relative_to(self._scratch) and path.is_file():
                self.late_imports[str(path)] = sha256(path)
        return Reply(columns, causes, seconds, died=False)

    def failure(self, cause: str, points: Points) -> str:
        inputs = describe_row(points, 0)
        if len(next(iter(points.values()))) > 1:
            spans = (f"{name} in [{column.min():.6g}, {column.max():.6g}]" for name, column in points.items())
            inputs = f"a batch with {', '.join(spans)}; its first row is {inputs}"
        return f"the pricer {self.title} {cause}\nInputs: {inputs}"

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
                how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
                return "failed", f"ended its process ({how})"
            if self._row[0] != row:
                row, since = self._row[0], time.monotonic()
            elif timeout and time.monotonic() - since > timeout:
                return "failed", f"timed out: no answer within pricer.timeout, {timeout:g} s"


def _forward(pipe: IO[bytes], replies: "queue.SimpleQueue[Any]") -> None:
    with pipe, suppress(EOFError, pickle.UnpicklingError):
        while True:
            replies.put(pickle.load(pipe))


def _stop(process: "subprocess.Popen[bytes]", scratch: Path) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # and any program that the function started
    process.kill()
    process.wait()
    with suppress(BrokenPipeError):
        assert process.stdin is not None
        process.stdin.close()
    shutil.rmtree(scratch, ignore_errors=True)
