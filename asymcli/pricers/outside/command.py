"""A program as a pricer: it is started for each batch, with a file of points and one to write prices to."""

import atexit
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from asymcli.core.box import Box, Column, Points, describe_row, take
from asymcli.core.errors import InputError, PricerError
from asymcli.core.settings import Count, Positive, Whole
from asymcli.pricers.black_box import ONE_THREAD
from asymcli.pricers.engine import BATCHES, LARGEST_BLOCK, Block, Prices, call_ends, next_multiple
from asymcli.pricers.outside.base import Outside
from asymcli.pricers.outside.files import Answer, read_prices, write_points
from asymcli.pricers.user.calls import SEED, with_seeds
from asymcli.pricers.user.differences import with_differences
from asymcli.system.files import sha256

_POINTS, _PRICES = "{points}", "{prices}"
_SMALLEST_BATCH = 32
_PAUSE = 0.25  # seconds, times the tries so far but one: a licence server may need a moment
_LAST_WORDS = 600  # bytes of a failed program's standard error


def _words(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError('expected a list such as [./pricer, "{points}", "{prices}"], as no shell is used')
    if isinstance(value, list) and any(isinstance(word, dict) for word in value):
        raise ValueError('put quotes around "{points}" and "{prices}", or YAML takes them for mappings')
    return (
        [str(word) if type(word) in (int, float) else word for word in value]
        if type(value) is list
        else value
    )


class Command(Outside):
    """Without `{points}` in `run` the points are its standard input, and without `{prices}` its output."""

    type: Literal["command"] = "command"
    run: Annotated[tuple[str, ...], BeforeValidator(_words), Field(min_length=1)]
    folder: str = Field(default_factory=os.getcwd)  # where it is started: a config's own, by default
    depends_on: tuple[str, ...] = ()
    batch: Count | None = None  # points for each start
    timeout: Positive | None = None  # seconds for one batch
    retries: Annotated[Whole, Field(ge=0, le=100)] = 2

    def program(self) -> str:
        """Its full path. A name with no folder is looked up on the PATH."""
        name = str(Path(self.run[0]).expanduser()) if self.run[0].startswith("~") else self.run[0]
        beside = Path(self.folder, name)
        if found := shutil.which(name if Path(name).name == name else beside):
            return str(Path(found).absolute())
        if not beside.is_file():
            raise InputError(f"pricer.run: there is no program {name!r}, in {self.folder} or on the PATH")
        advice = (
            f"write it as ./{name}"
            if os.access(beside, os.X_OK)
            else "make it executable, or name its interpreter"
        )
        raise InputError(f"pricer.run: {beside} cannot be run; {advice}")

    def subject(self) -> str:
        return Path(next(iter(self._named_files()), self.run[0])).stem

    def source_hashes(self) -> dict[str, str]:
        """Of the program, of the files that `run` names, and of those in `depends_on`."""
        paths = [Path(self.program()), *self._named_files()]
        for path in map(Path, self.depends_on):
            if not path.exists():
                raise InputError(f"pricer.depends_on: there is no {path}")
            paths += sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        return {str(path): _hash(path, (stat := path.stat()).st_size, stat.st_ctime_ns) for path in paths}

    def engine(self, box: Box | None, steps: Mapping[str, float] | None = None) -> "CommandEngine":
        return CommandEngine(self, box or Box({}), steps or {})

    def _named_files(self) -> list[Path]:
        """Such as the script after an interpreter, or the file in `--curves=today.csv`."""
        paths = (Path(self.folder, word.rpartition("=")[2]) for word in self.run[1:])
        return list(filter(os.path.isfile, paths))


@cache
def _hash(path: Path, *version: int) -> str:
    return sha256(path)


@dataclass(frozen=True)
class CommandEngine:
    pricer: Command
    box: Box
    steps: Mapping[str, float]
    settings: Mapping[str, Any] = field(default_factory=dict)
    timing_batches = BATCHES[1:4]  # one point would time little but the program's start

    @property
    def per_call(self) -> Collection[str]:
        return self.pricer.per_call

    def identity(self) -> Any:
        deciding = self.pricer.model_dump(
            mode="json", include={"run", "folder", "args", "seed", "bump", "per_call"}
        )
        return [deciding, self.pricer.source_hashes(), self.box.sampled]

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        """Batches grow with what is paid for, and not by the clock: a result might depend on its batch."""
        if size := self.pricer.batch:
            return (start // size + 1) * size
        return next_multiple(start, int(np.clip(start // 8, _SMALLEST_BATCH, LARGEST_BLOCK)))

    def with_settings(self, settings: Mapping[str, Any]) -> "CommandEngine":
        return replace(self, settings=settings)

    def run(self, start: int, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        caller, points = _Caller(self), with_seeds(points, self.per_call)
        own = caller.price(points)
        steps = {**self.steps, **self.pricer.bump}
        prices = with_differences(caller.price, points, own, derivatives, steps, self.box.sampled)
        return Block(
            start, prices, caller.seconds, tuple(own.derivatives), calls=caller.calls, cause=caller.cause
        )


@dataclass
class _Caller:
    """Prices one block of rows, and adds up what that took."""

    engine: CommandEngine
    calls: int = 0
    seconds: float = 0.0
    cause: str = ""  # of the first failure that was skipped

    def price(self, points: Points) -> Prices:
        """A batch that fails as a whole is halved, as any one of its points may be the cause."""
        pricer, count = self.engine.pricer, len(points[SEED])
        inputs = {name: column for name, column in points.items() if name != SEED}
        outputs = pricer.outputs or ("price",)
        columns = {name: np.full(count, np.nan) for name in outputs}
        waiting = [(np.arange(count), 1)] if count else []
        while waiting:
            rows, tries = waiting.pop()
            self.calls += len(call_ends(take(inputs, rows), pricer.per_call))
            answer = self._answer(pricer.numbers(take(points, rows), self.engine.box), inputs)
            if isinstance(answer, Answer):
                for name, column in answer.columns.items():
                    columns.setdefault(name, np.full(count, np.nan))[rows[answer.ids - 1]] = column
            elif len(rows) > 1:
                waiting += [(half, tries) for half in np.array_split(rows, 2)[::-1]]
                continue
            if not len(failed := rows[np.isnan(sum(column[rows] for column in columns.values()))]):
                continue
            cause = answer if isinstance(answer, str) else f"gave no {' or '.join(columns)}"
            for name in outputs:
                columns[name][failed] = np.nan
            if tries <= pricer.retries:
                time.sleep(0.0 if pricer.on_failure == "skip" else _PAUSE * (tries - 1))
                waiting.append((failed, tries + 1))
            elif pricer.on_failure == "skip":
                self.cause = self.cause or cause
            else:
                where, again = describe_row(inputs, failed[0]), f"\nIt was tried {tries} times." * (tries > 1)
                raise PricerError(f"the pricer {pricer.run[0]} {cause}\nInputs: {where}{again}")
        return Prices.of_named(columns, pricer.outputs)

    def _answer(self, rows: Points, inputs: Collection[str]) -> Answer | str:
        """The program's prices, or words that complete "the pricer ..." if it failed as a whole."""
        pricer, ids = self.engine.pricer, 1 + np.arange(len(next(iter(rows.values()))))
        with tempfile.TemporaryDirectory(prefix="asymcli-") as scratch:
            points, prices = Path(scratch, "points.csv"), Path(scratch, "prices.csv")
            write_points(points, ids, rows, [{**pricer.args, **self.engine.settings}] * len(ids))
            began = time.perf_counter()
            failure = _started(pricer, points, prices)
            self.seconds += time.perf_counter() - began
            if failure:
                return failure
            try:
                answer = read_prices(prices, inputs, pricer.outputs)
                answer.places(ids, rows)
            except InputError as error:  # no other try would mend its format
                problem = str(error).replace(str(prices), "its file")
                raise PricerError(
                    f"the pricer {pricer.run[0]} wrote prices that cannot be used: {problem}"
                ) from None
            return answer


def _started(pricer: Command, points: Path, prices: Path) -> str:
    """Run the program to its end. Says how it failed, if it did."""
    words = [word.replace(_POINTS, str(points)).replace(_PRICES, str(prices)) for word in pricer.run[1:]]
    reads, writes = (any(mark in word for word in pricer.run) for mark in (_POINTS, _PRICES))
    with (
        open(os.devnull if reads else points, "rb") as source,  # noqa: PTH123
        open(os.devnull if writes else prices, "wb") as target,  # noqa: PTH123
        tempfile.TemporaryFile() as log,
    ):
        try:
            process = subprocess.Popen(
                [pricer.program(), *words],
                stdin=source,
                stdout=log if writes else target,
                stderr=log,
                cwd=pricer.folder,
                env=ONE_THREAD | dict(os.environ),
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"pricer.run: {pricer.run[0]} cannot be started: {error.strerror}") from error
        # Ctrl-C reaches neither this thread nor the program, which would outlive us.
        stop = atexit.register(partial(_stop, process))
        try:
            code = process.wait(pricer.timeout)
        except subprocess.TimeoutExpired:
            return f"timed out: no answer within pricer.timeout, {pricer.timeout:g} s"
        finally:
            atexit.unregister(stop)
            stop()
        log.seek(max(log.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
        said = " ".join(log.read().decode(errors="replace").split())
    if code:
        failure = f"ended with {signal.strsignal(-code) if code < 0 else f'exit status {code}'}"
    elif not prices.is_file() or not prices.stat().st_size:
        failure = f"wrote nothing to {_PRICES if writes else 'its standard output'}"
    else:
        return ""
    return f"{failure}, saying {said!r}" if said else failure


def _stop(process: "subprocess.Popen[bytes]") -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # and any program that it started
    process.kill()
    process.wait()
