"""Prices on disk, so that no call of a slow pricer is paid for twice.

Each pricer has a folder, and in it one for each layout: the columns that a block of prices came with. There
a file for each shelf holds records of 64-bit words: a key, the columns, and a checksum. Records are only
ever appended, so a kill loses none.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.box import row_hashes
from asymcli.pricers.engine import Block, Prices
from asymcli.system.files import changed_files, own_source, write_atomically
from asymcli.system.progress import log

_LAYOUT = "layout.json"


def digest(data: Any) -> str:
    """A short hash of JSON data, for a file's name."""
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


class LabelCache:
    """One pricer's prices, by shelf and key. A shelf is JSON that says what they are, such as a sequence.

    `pricer` is JSON that changes whenever its prices could. A `job`, named by JSON, has a cache of its own.
    """

    def __init__(self, root: Path, pricer: Any, job: Any = None) -> None:
        self._pricer = digest([pricer, own_source("maths", "pricers"), np.__version__])
        self._folder, self._writable = root / f"{self._pricer}-{digest(job)}", True
        self._inherited: dict[Path, int] = {}  # the size of each file before this object first added to it
        self._layouts: dict[str, dict[str, Any]] = {}
        for path in sorted(self._folder.glob(f"*/{_LAYOUT}")):
            with suppress(OSError, ValueError):
                if digest(layout := json.loads(path.read_text())) == path.parent.name:
                    self._layouts[path.parent.name] = layout
        if any(changed_files(layout["files"]) for layout in self._layouts.values()):
            self.discard()

    def find(
        self, shelf: Any, keys: np.ndarray, derivatives: Sequence[str] = (), *, earlier: bool = False
    ) -> Iterator[tuple[np.ndarray, Block]]:
        """Places in `keys`, and their prices with the derivatives. `earlier` leaves out what this added."""
        for name, layout in self._layouts.items():
            path, width = self._folder / name / digest(shelf), len(layout["columns"]) + 2
            if not set(derivatives) <= set(layout["derivatives"]):
                continue
            try:
                content = path.read_bytes()[: self._inherited.get(path) if earlier else None]
            except OSError:
                continue
            records = np.frombuffer(content, "<u8", len(content) // (8 * width) * width).reshape(-1, width)
            whole = np.flatnonzero(records[:, -1] == _checksums(records))
            known, first = np.unique(records[whole, 0], return_index=True)
            places = np.searchsorted(known, keys).clip(max=len(known) - 1)
            if len(known) and len(rows := np.flatnonzero(known[places] == keys)):
                columns = records[whole[first[places[rows]]], 1:-1].view("<f8").T
                prices = Prices.of(dict(zip(layout["columns"], columns, strict=True)))
                yield rows, Block(prices, 0.0, tuple(layout["offered"]))

    def add(self, shelf: Any, keys: np.ndarray, block: Block) -> None:
        """Keep the rows that have every result. They are still good in memory, so a full disk only warns."""
        columns = block.prices.columns()
        layout = {"columns": list(columns), "derivatives": list(block.prices.derivatives)}
        name = digest(facts := layout | {"offered": block.offered, "files": block.files})
        values = np.column_stack([*columns.values()]).astype("<f8", copy=False)
        records = np.column_stack([keys, values.view("<u8"), keys])[np.isfinite(values).all(axis=1)]
        records[:, -1] = _checksums(records)
        if not self._writable:
            return
        try:
            if not (self._folder / name / _LAYOUT).exists() or name not in self._layouts:
                (self._folder / name).mkdir(parents=True, exist_ok=True)
                write_atomically(self._folder / name / _LAYOUT, json.dumps(facts))
                self._layouts[name] = facts
            with (path := self._folder / name / digest(shelf)).open("ab") as file:
                self._inherited.setdefault(path, file.tell())
                # Padding keeps a torn record from shifting those after it.
                file.write(bytes(-file.tell() % (8 * records.shape[1])) + records.tobytes())
        except OSError as error:
            self._writable = False
            log.warning(f"Labels are not being cached: {self._folder.parent}: {error.strerror}")

    def discard(self) -> None:
        """Forget every price of this pricer, which no longer gives what it gave."""
        for folder in self._folder.parent.glob(f"{self._pricer}-*"):
            shutil.rmtree(folder, ignore_errors=True)
        self._layouts, self._inherited = {}, {}

    def close(self) -> None:
        """Delete this job's prices alone."""
        shutil.rmtree(self._folder, ignore_errors=True)


def _checksums(records: np.ndarray) -> np.ndarray:
    """¬Σ wordᵢ·mᵢ mod 2⁶⁴. Each mᵢ is odd, so a change to any one word shows, and so does a row of zeros."""
    return ~(records[:, :-1] @ (row_hashes([np.arange(1.0, records.shape[1])]) | np.uint64(1)))
