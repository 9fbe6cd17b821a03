"""A program as a pricer: it is started for each batch, with a file of points and one to write prices to."""

import atexit
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from asymcli.core.box import Box, Points
from asymcli.core.errors import InputError, PricerError
from asymcli.core.settings import Count
from asymcli.pricers.black_box import ONE_THREAD, Called, exit_text, kill_group
from asymcli.pricers.engine import BATCHES, LARGEST_BLOCK, call_ends, next_multiple
from asymcli.pricers.outside.base import Outside
from asymcli.pricers.outside.files import read_prices, write_points
from asymcli.pricers.user.calls import SEED, Attempt, CalledEngine
from asymcli.system.files import sha256

_POINTS, _PRICES = "{points}", "{prices}"
_SMALLEST_BATCH = 32  # points, so that they share the cost of a start
_STDERR_BYTES = 600  # from the end of a failed program's standard error, for the message


def _words(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError('expected a list such as [./pricer, "{points}", "{prices}"], as no shell is used')
    if isinstance(value, list) and any(isinstance(word, dict) for word in value):
        raise ValueError('put quotes around "{points}" and "{prices}", or YAML takes them for mappings')
    if isinstance(value, list):
        return [str(word) if type(word) in (int, float) else word for word in value]
    return value


class Command(Outside, Called):
    """A program that reads a file of points and writes a file of prices.

    Without `{points}` in `run` it reads standard input, and without `{prices}` it writes standard output.
    """

    type: Literal["command"] = "command"
    run: Annotated[tuple[str, ...], BeforeValidator(_words), Field(min_length=1)]
    folder: str = Field(default_factory=os.getcwd)  # where it is started: a config's own, by default
    batch: Count | None = None  # points for each start

    def program(self) -> str:
        """Its full path. A name with no folder is looked up on the PATH."""
        name = str(Path(self.run[0]).expanduser()) if self.run[0].startswith("~") else self.run[0]
        beside = Path(self.folder, name)
        if found := shutil.which(name if Path(name).name == name else beside):
            return str(Path(found).absolute())
        if not beside.is_file():
            raise InputError(f"pricer.run: there is no program {name!r}, in {self.folder} or on the PATH")
        if os.access(beside, os.X_OK):
            raise InputError(f"pricer.run: {beside} cannot be run; write it as ./{name}")
        raise InputError(f"pricer.run: {beside} cannot be run; make it executable, or name its interpreter")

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
class CommandEngine(CalledEngine):
    """Starts the program once for each batch of points."""

    pricer: Command
    timing_batches = BATCHES[1:4]  # one point would time little but the program's start

    def identity(self) -> Any:
        keys = {"run", "folder", "args", "seed", "bump", "per_call"}
        deciding = self.pricer.model_dump(mode="json", include=keys)
        return [deciding, self.pricer.source_hashes(), self.box.sampled]

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        """Batches grow with what is paid for, and not by the clock: a result might depend on its batch."""
        if size := self.pricer.batch:
            return (start // size + 1) * size
        return next_multiple(start, int(np.clip(start // 8, _SMALLEST_BATCH, LARGEST_BLOCK)))

    def attempt(self, points: Points) -> Attempt:
        pricer, ids, title = self.pricer, 1 + np.arange(len(points[SEED])), self.pricer.run[0]
        inputs = {name: column for name, column in points.items() if name != SEED}
        numbers, calls = pricer.numbers(points, self.box), len(call_ends(inputs, self.per_call))
        with tempfile.TemporaryDirectory(prefix="asymcli-") as scratch:
            asked, prices = Path(scratch, "points.csv"), Path(scratch, "prices.csv")
            write_points(asked, ids, numbers, [{**pricer.args, **self.settings}] * len(ids))
            began = time.perf_counter()
            failure, seconds = _run_program(pricer, asked, prices), time.perf_counter() - began
            if failure:
                return Attempt(
                    title, inputs, {}, dict.fromkeys(range(len(ids)), failure), calls, seconds, True
                )
            try:
                answer = read_prices(prices, inputs, pricer.outputs)
                places = answer.places(ids, numbers)
            except InputError as error:  # no other try would mend its format
                problem = str(error).replace(str(prices), "its file")
                raise PricerError(f"the pricer {title} wrote prices that cannot be used: {problem}") from None
        table = np.full((len(answer.columns), len(ids)), np.nan)
        table[:, places] = list(answer.columns.values())
        return Attempt(title, inputs, dict(zip(answer.columns, table, strict=True)), {}, calls, seconds, True)


def _run_program(pricer: Command, points: Path, prices: Path) -> str:
    """Run the program to its end. Return "" if it succeeded, else words that complete "the pricer ..."."""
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
        stop = atexit.register(partial(kill_group, process))
        try:
            code = process.wait(pricer.timeout)
        except subprocess.TimeoutExpired:
            return f"timed out: no answer within pricer.timeout, {pricer.timeout:g} s"
        finally:
            atexit.unregister(stop)
            stop()
        log.seek(max(log.seek(0, os.SEEK_END) - _STDERR_BYTES, 0))
        said = " ".join(log.read().decode(errors="replace").split())
    if code:
        failure = f"ended with {exit_text(code)}"
    elif not prices.is_file() or not prices.stat().st_size:
        failure = f"wrote nothing to {_PRICES if writes else 'its standard output'}"
    else:
        return ""
    return f"{failure}, saying {said!r}" if said else failure
