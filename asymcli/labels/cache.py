"""Labels on disk, and the check that they are still the pricer's.

Each pricer and sequence of points has a folder. A sequence is kept in blocks of rows, which suits a million
labels. Work that picks its points as it goes looks them up one by one instead.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Column, Points, row_hashes, take
from asymcli.core.errors import InputError
from asymcli.pricers.engine import Block, Prices, call_ends
from asymcli.system.files import changed_files, own_source, sha256, write_atomically
from asymcli.system.progress import log
from asymcli.system.tensors import read_tensors, write_tensors

_RECORD = np.dtype([("point", "<u8"), ("value", "<f8"), ("check", "<u8")])
_ROUNDING = 1e-10  # of the labels' RMS: what the order of a sum may change
_FEWEST_IF_NOISY = 32  # rows priced again, to tell a change from noise


def digest(data: Any) -> str:
    """A short hash of JSON data, for a file's name."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


class LabelCache:
    """The blocks of one sequence of points. `pricer` and `sequence` describe each in JSON."""

    def __init__(self, root: Path, pricer: Any, sequence: Any) -> None:
        parts = [pricer, own_source("maths", "pricers"), np.__version__], sequence
        self._key = "-".join(map(digest, parts))
        self._folder = root / self._key
        self._writable = True

    def blocks(self, rows: int, derivatives: Sequence[str]) -> Iterator[Block]:
        """The sound blocks that start within `rows` and have the derivatives. They may overlap."""
        hash_now = cache(sha256)
        for path in sorted(self._folder.glob("[0-9]*-*.safetensors")):
            with suppress(InputError, ValueError, OSError):  # a damaged block is labelled again
                if int(path.name.partition("-")[0]) >= rows:
                    continue
                arrays, saved = read_tensors(path)
                fresh = all(hash_now(Path(file)) == then for file, then in saved["files"].items())
                if fresh and saved["key"] == self._key and set(derivatives) <= set(saved["derivatives"]):
                    prices, offered = Prices.of(arrays), tuple(saved["offered"])
                    yield Block(saved["start"], prices, saved["seconds"], offered, saved["files"])

    def discard(self) -> None:
        """Forget every sequence of this pricer, which no longer gives what it gave."""
        for folder in self._folder.parent.glob(self._key.partition("-")[0] + "-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def keep(self, block: Block) -> None:
        names = sorted(block.prices.derivatives)
        path = self._folder / f"{block.start:08d}-{block.stop:08d}-{digest(names)}.safetensors"
        facts = {key: getattr(block, key) for key in ("start", "seconds", "offered", "files")}
        facts |= {"key": self._key, "derivatives": names}
        self._write(lambda: write_tensors(path, block.prices.columns(), facts))

    def _write(self, write: Callable[[], None]) -> None:
        """Labels in memory are still good, so a full disk is only a warning."""
        if not self._writable:
            return
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write()
        except OSError as error:
            self._writable = False
            log.warning(f"Labels are not being cached: {self._folder.parent}: {error.strerror}")


class PointCache(LabelCache):
    """Prices by point, in a file for each `shelf`: JSON that says what they are, such as one trade's terms.

    Records are only ever appended, so a kill loses none, and each has a check that shows it whole.
    """

    def __init__(self, root: Path, pricer: Any, job: Any = None) -> None:
        """A `job`, named by JSON, has a cache of its own."""
        super().__init__(root, pricer, ["by point", job])
        self._inherited: dict[str, int] = {}  # the size of each shelf before this object first added to it
        self._files_path = self._folder / "files.json"
        try:
            self._files = json.loads(self._files_path.read_text())
        except (OSError, ValueError):
            self._files = {}
        if changed_files(self._files):
            self.discard()

    def discard(self) -> None:
        super().discard()
        self._files, self._inherited = {}, {}

    def close(self) -> None:
        """Delete this job's values alone."""
        shutil.rmtree(self._folder, ignore_errors=True)

    def find(self, shelf: Any, keys: np.ndarray, *, earlier: bool = False) -> Column:
        """NaN for a point that is not there. With `earlier`, also for one that this object added."""
        name = digest(shelf)
        try:
            content = (self._folder / name).read_bytes()[: self._inherited.get(name) if earlier else None]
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
            with (self._folder / (name := digest(shelf))).open("ab") as file:
                self._inherited.setdefault(name, file.tell())
                # Padding keeps a torn record from shifting those after it.
                file.write(bytes(-file.tell() % _RECORD.itemsize) + records.tobytes())

        self._write(write)


def _check(records: np.ndarray) -> np.ndarray:
    return ~records["point"] ^ row_hashes([records["value"]])


def still_true(
    price: Callable[[Points], Prices],
    points: Points,
    stored: Prices,
    rows: np.ndarray,
    count: int,
    per_call: Collection[str] = (),
) -> bool:
    """Whether `count` of the stored `rows`, priced again, agree within rounding or the function's noise."""

    def gaps(count: int, way: int = 1) -> dict[str, Column]:
        chosen = _spread(points, rows, count)
        if per_call:  # a price may depend on the others of its call
            calls = np.searchsorted(call_ends(points, per_call), rows, "right")
            chosen, way = rows[np.isin(calls, calls[np.isin(rows, chosen)])], 1
        chosen = chosen[::way]
        fresh, old = price(take(points, chosen)).columns(), stored.columns()
        return {
            name: np.nan_to_num(column - old[name][chosen])[::way] / (rms(old[name][rows]) or 1.0)
            for name, column in fresh.items()
            if name in old
        }

    first = gaps(count)
    if all(np.abs(gap).max() <= _ROUNDING for gap in first.values()):
        return True
    # In reverse, as a vectorized simulation's paths may depend on a row's place in its batch.
    if all(np.abs(gap - first[name]).max() <= _ROUNDING for name, gap in gaps(count, -1).items()):
        return False
    one, two = (gaps(max(count, _FEWEST_IF_NOISY), way) for way in (1, -1))
    for name in one:
        # The stored label's noise, and half as much variance again from the mean of two fresh ones.
        gap, noise = (one[name] + two[name]) / 2, np.sqrt(0.75) * rms(one[name] - two[name]) + _ROUNDING
        if rms(gap) > 2.5 * noise or abs(gap.mean()) > 4.0 * noise / np.sqrt(len(gap)):
            return False
    return True


def _spread(points: Points, rows: np.ndarray, count: int) -> np.ndarray:
    """Rows that leave no long stretch of any input unchecked, as a change is often to one node of a curve.

    Each next row is the one that is farthest from all before it along some one input, in ranks.
    """
    if len(rows) <= count:
        return rows
    rows = rows[:: 1 + len(rows) // 4096]
    varied = [column[rows] for column in points.values() if column[rows].min() != column[rows].max()]
    ranks = np.argsort(np.argsort(varied or [rows], axis=1), axis=1) / len(rows)
    gaps, chosen = np.abs(ranks - 0.5) + 1.0, []  # so that the ends of a range come first
    for _ in range(count):
        chosen.append(row := int(np.argmax((gaps**4).sum(axis=0))))
        gaps = np.minimum(gaps, np.abs(ranks - ranks[:, [row]]))
    return rows[np.unique(chosen)]
