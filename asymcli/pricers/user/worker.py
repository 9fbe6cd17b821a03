"""The script that a worker process runs: it loads the user's function and answers requests for prices.

Requests come on standard input, and each gets a `(status, content)` reply on standard output.
"""

import importlib.util
import inspect
import mmap
import os
import pickle
import queue
import re
import reprlib
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

Columns = dict[str, np.ndarray]

_BY_KEYWORD = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class BadResult(Exception):
    """A result of the wrong form, which no other try would mend. Its message completes "the pricer ..."."""


class BadCall(Exception):
    """The function's parameters are not the config's inputs. Its message completes "the function ..."."""


class BadValue(Exception):
    """A result that is no number here, and may be one at another try."""


class Function:
    """The user's function. `row` tells the parent process which row a call starts at."""

    def __init__(self, function: Callable[..., Any], setup: dict[str, Any], row: memoryview) -> None:
        self.function, self.row = function, row
        self.args, self.autograd = setup["args"], setup["autograd"]
        self.outputs = setup["outputs"] or ("price",)
        self.dropped: set[str] = set()  # the keys of its results that nobody asked for

    def parameters(self) -> dict[str, tuple[str | None, bool, float | None]]:
        """The fields of each one's `Parameter`. `args` count as defaults."""
        try:
            declared = inspect.signature(self.function).parameters.values()
        except ValueError:  # a compiled function may have no signature
            declared = [inspect.Parameter("any", inspect.Parameter.VAR_KEYWORD)]  # type: ignore[assignment]
        found: dict[str, tuple[str | None, bool, float | None]] = {}
        for each in declared:
            default = self.args.get(each.name, 0 if each.name == "seed" else each.default)
            hints = [*re.findall(r"\w+", str(each.annotation)), type(default).__name__]
            kind = next((hint for hint in hints if hint in ("float", "int", "str", "bool")), None)
            number = float(default) if isinstance(default, int | float) else None
            if each.kind is each.VAR_KEYWORD:
                found["**"] = None, False, None
            elif each.kind is not each.VAR_POSITIONAL:
                found[each.name] = kind, default is each.empty, number
        return found

    def price(
        self,
        points: Columns,
        known: dict[str, str],
        ends: list[int],
        arrays: set[str],
        vectors: dict[str, list[str]],
        settings: dict[str, Any],
    ) -> tuple[Columns, dict[int, str]]:
        """The outputs of one call for the rows up to each of `ends`, and why any rows have none.

        Each of `vectors` is passed as one array, with a row for each of its inputs. `known` has
        the column for each key that a result may have.
        """
        columns: Columns = {}
        causes: dict[int, str] = {}
        numbers = {name: column.tolist() for name, column in points.items() if name not in arrays}
        for start, end in pairwise([0, *ends]):
            self.row[0] = start
            keywords = {
                name: numbers[name][start] if name in numbers else points[name][start:end] for name in points
            }
            try:
                outputs = self._call(keywords, vectors, known, settings)
                values = {
                    known[key]: _checked(key, value, (end - start,) if arrays else (), key in self.outputs)
                    for key, value in outputs.items()
                }
            except (BadResult, BadCall):
                raise
            except Exception as error:
                causes |= dict.fromkeys(range(start, end), _cause(error))
                continue
            columns = columns or {key: np.full(ends[-1], np.nan) for key in values}
            if values.keys() != columns.keys():
                raise BadResult(f"returned {list(values)}, but {list(columns)} at other points")
            for key, value in values.items():
                columns[key][start:end] = value
        for key, column in reversed(columns.items()):
            wrong = np.flatnonzero(~np.isfinite(column) | ((column < 0) & (key.rpartition(".")[2] == "std")))
            causes = {int(row): f"returned {key} = {column[row]}" for row in wrong} | causes
        return columns, causes

    def _call(
        self, inputs: dict[str, Any], vectors: dict[str, list[str]], known: dict[str, str], settings: dict
    ) -> dict[str, Any]:
        keywords, leaves = dict(inputs), {}
        if self.autograd:
            import torch

            leaves = {
                name: torch.tensor(value, dtype=torch.float64, requires_grad=True)
                for name, value in inputs.items()
                if name != "seed"
            }
            keywords |= leaves
        for vector, names in vectors.items():
            elements = [keywords.pop(name) for name in names]
            keywords[vector] = torch.stack(elements) if leaves else np.array(np.broadcast_arrays(*elements))
        keywords = self.args | keywords | settings
        try:
            result = self.function(**keywords)
        except TypeError:
            self._check_parameters(keywords)
            raise
        named = self._named(result, known)
        return _with_gradients(named, self.outputs, leaves) if leaves else named

    def _named(self, result: Any, known: dict[str, str]) -> dict[str, Any]:
        """A number is the only output, a tuple has the outputs in order, and a mapping has them by name."""
        outputs = self.outputs
        if isinstance(result, float) or not (isinstance(result, Mapping) or hasattr(result, "columns")):
            if len(outputs) == 1:
                return {outputs[0]: result}
            if not isinstance(result, tuple | list) or len(result) != len(outputs):
                raise BadResult(
                    f"returned {reprlib.repr(result)}; expected a mapping or a tuple of {', '.join(outputs)}"
                )
            return dict(zip(outputs, result, strict=True))
        if missing := [name for name in outputs if name not in result]:
            raise BadResult(f"returned a mapping with no '{missing[0]}', only {reprlib.repr(list(result))}")
        for key in (str(key) for key in result if key not in known):
            # Other keys are ignored, but a misspelt derivative would be too.
            output, _, quantity = key.rpartition(".")
            if quantity.startswith("d_") and (output or "price") in outputs:
                raise BadResult(f"returned '{key}', which is the derivative in none of its inputs")
            self.dropped.add(key)
        return {key: result[key] for key in result if key in known}

    def _check_parameters(self, keywords: dict[str, Any]) -> None:
        try:
            declared = inspect.signature(self.function).parameters
        except ValueError:
            return
        named = [name for name, each in declared.items() if each.kind in _BY_KEYWORD]
        required = (name for name, (_, is_required, _) in self.parameters().items() if is_required)
        missing = [name for name in required if name not in keywords]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in declared.values())
        extra = [] if takes_any else [name for name in keywords if name not in named]
        causes = [f"needs {', '.join(missing)}, which is neither an input nor in pricer.args"] * bool(missing)
        causes += [f"has no keyword {', '.join(extra)} (it takes {', '.join(named) or 'none'})"] * bool(extra)
        if causes:
            raise BadCall(", and ".join(causes))


def _with_gradients(
    named: dict[str, Any], outputs: tuple[str, ...], leaves: dict[str, Any]
) -> dict[str, Any]:
    """A result as arrays, with each output's derivative in each leaf unless the function gave that itself.

    A row's price depends on that row's inputs alone, so one backward pass from their sum gives them all.
    """
    import torch

    for output in outputs:
        price, prefix = named[output], "" if output == "price" else f"{output}."
        slopes: Any = [0.0] * len(leaves)
        if torch.is_tensor(price) and price.requires_grad:
            is_last = output == outputs[-1]
            slopes = torch.autograd.grad(
                price.sum(), [*leaves.values()], retain_graph=not is_last, materialize_grads=True
            )
        named = {f"{prefix}d_{name}": slope for name, slope in zip(leaves, slopes, strict=True)} | named
    return {
        key: each.detach().cpu().numpy() if torch.is_tensor(each) else each for key, each in named.items()
    }


def _checked(key: str, value: Any, shape: tuple[int, ...], is_output: bool) -> Any:
    if isinstance(value, float) and not shape:
        return value
    try:
        array = np.ma.filled(np.asanyarray(value), np.nan) if np.ma.is_masked(value) else np.asarray(value)
        if array.dtype == object:  # such as Decimal
            array = np.vectorize(float, otypes=[float])(array)
        if array.dtype.kind not in "fiu":
            raise TypeError
    except (TypeError, ValueError):
        raise BadValue(f"returned {key} = {reprlib.repr(value)}, which is not a real number") from None
    # A derivative or a standard error may be one constant for the batch.
    if array.shape != shape and (is_output or array.ndim):
        expected = f"shape {shape}" if shape else "one number"
        raise BadResult(f"returned {key} of shape {array.shape}; expected {expected}")
    return np.broadcast_to(array, shape).astype(np.float64)


def load_module(setup: dict[str, Any], scratch: Path) -> Any:
    """Import the function's module: in place if its files are here as they were hashed, else from a copy."""
    files = {Path(path): content for path, content in setup["files"].items()}
    in_place = all(path.is_file() and path.read_bytes() == content for path, content in files.items())

    def here(path: str | Path) -> Path:
        return Path(path) if in_place else scratch.joinpath("copy", *Path(path).parts[1:])

    if not in_place:
        here(setup["folder"]).mkdir(parents=True)
        for path, content in files.items():
            here(path).parent.mkdir(parents=True, exist_ok=True)
            here(path).write_bytes(content)
    with suppress(OSError):
        os.chdir(here(setup["folder"]))
    sys.path[:0] = [str(here(path)) for path in setup["import_paths"]]
    entry = setup["entry"]
    if not entry.endswith(".py"):
        return importlib.import_module(entry)
    name = Path(entry).stem if Path(entry).stem not in sys.modules else "user_pricer"
    spec = importlib.util.spec_from_file_location(name, here(entry))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # From the source: a .pyc file misses an edit that keeps the size and the second.
    exec(compile(here(entry).read_bytes(), here(entry), "exec"), vars(module))
    return module


def _new_module_files(reported: set[str]) -> list[str]:
    names = sys.modules.keys() - reported
    reported |= names
    # Not by attribute, which would wake a lazy module.
    files = (inspect.getattr_static(sys.modules.get(name), "__file__", None) for name in names)
    return [str(Path(file).absolute()) for file in files if isinstance(file, str)]


def _cause(error: BaseException) -> str:
    """Words that complete "the pricer ...", with the user's own line."""
    if isinstance(error, BadResult | BadValue | BadCall):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [frame for frame in frames if not frame.filename.startswith(("<", sys.prefix, sys.base_prefix))]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    if isinstance(error, SystemExit):
        return f"called sys.exit({error.code!r}){where}"
    return f"raised {type(error).__name__}: {error}{where}"


def _listen(pipe: IO[bytes], requests: "queue.SimpleQueue[Any]", scratch: Path) -> None:
    """Pass requests on, and end the process, even in mid-call, once its parent is gone."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(pipe))
    shutil.rmtree(scratch, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _serve(scratch: Path) -> None:
    # The pipes move out of the function's reach, and what it prints goes to standard error.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests, scratch), daemon=True).start()
    with (scratch / "row").open("r+b") as file:
        row = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")

    def reply(status: str, content: Any) -> None:
        with suppress(BrokenPipeError):
            pickle.dump((status, content), outgoing)
            outgoing.flush()

    setup = requests.get()
    try:
        found = getattr(load_module(setup, scratch), setup["name"], None)
        if callable(found):
            function = Function(found, setup, row)
            reply("done", function.parameters())
            reported: set[str] = set()
            while True:
                request = requests.get()
                began = time.perf_counter()
                columns, causes = function.price(*request)
                seconds = time.perf_counter() - began
                reply("done", (columns, causes, seconds, _new_module_files(reported), function.dropped))
        reply("missing", f"has no function named '{setup['name']}'")
    except BaseException as error:
        statuses: dict[type, str] = {BadResult: "bad result", BadCall: "bad call"}
        reply(statuses.get(type(error), "failed"), _cause(error))
    requests.get()  # the parent ends this process once it has read the reply


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
