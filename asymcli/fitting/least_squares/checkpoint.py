"""A fit's state on disk."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.system.tensors import read_tensors, write_tensors

SECONDS_BETWEEN = 1.0


class Checkpoint:
    def __init__(self, path: Path | None) -> None:
        self._path, self._saved = path, time.perf_counter()

    def save(self, state: dict[str, Any], *, now: bool) -> None:
        if self._path and (now or time.perf_counter() - self._saved > SECONDS_BETWEEN):
            arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
            write_tensors(self._path, arrays, {key: state[key] for key in state if key not in arrays})
            self._saved = time.perf_counter()

    def read(self) -> dict[str, Any] | None:
        arrays, rest = read_tensors(self._path) if self._path and self._path.exists() else ({}, {})
        return arrays | rest if "history" in rest else None  # a fit stopped in format 1 starts again
