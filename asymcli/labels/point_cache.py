"""Numbers on disk, looked up by their point: for work that picks its points as it goes."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.box import Column, row_hashes
from asymcli.labels.cache import LabelCache, digest
from asymcli.system.files import changed_files, write_atomically

_RECORD = np.dtype([("point", "<u8"), ("value", "<f8"), ("check", "<u8")])


class PointCache(LabelCache):
    """A file for each `shelf`, which is JSON that says what the values are, such as one trade's prices.

    Records are only ever appended, so a kill loses none, and each has a check that shows it whole.
    """

    def __init__(self, root: Path, pricer: Any) -> None:
        super().__init__(root, pricer, "by point")
        self._files_path = self._folder / "files.json"
        try:
            self._files = json.loads(self._files_path.read_text())
        except (OSError, ValueError):
            self._files = {}
        if changed_files(self._files):
            self.discard()

    def discard(self) -> None:
        super().discard()
        self._files = {}

    def find(self, shelf: Any, keys: np.ndarray) -> Column:
        """NaN for a point that is not there."""
        try:
            content = (self._folder / digest(shelf)).read_bytes()
        except OSError:
            content = b""
        records = np.frombuffer(content, _RECORD, len(content) // _RECORD.itemsize)
        records = records[records["check"] == _check(records)]
        if not len(records):
            return np.full(len(keys), np.nan)
        known, first = np.unique(records["point"], return_index=True)
        places = np.searchsorted(known, keys).clip(max=len(known) - 1)
        return np.where(known[places] == keys, records["value"][first[places]], np.nan)

    def add(self, shelf: Any, keys: np.ndarray, values: Column, files: dict[str, str]) -> None:
        """`files` has the hashes of code that was only seen once it ran."""
        records = np.empty(len(keys), _RECORD)
        records["point"], records["value"] = keys, values
        records["check"] = _check(records)

        def write() -> None:
            if not files.items() <= self._files.items():
                self._files |= files
                write_atomically(self._files_path, json.dumps(self._files))
            with (self._folder / digest(shelf)).open("ab") as file:
                # Padding keeps a torn record from shifting those after it.
                file.write(bytes(-file.tell() % _RECORD.itemsize) + records.tobytes())

        self._write(write)


def _check(records: np.ndarray) -> np.ndarray:
    return ~records["point"] ^ row_hashes([records["value"]])
