"""Labels on disk: a folder for each sequence of points and pricer, and a file for each block of rows."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.errors import InputError
from asymcli.pricers.base import Prices
from asymcli.pricers.results import Block
from asymcli.system.files import own_source, sha256
from asymcli.system.progress import log
from asymcli.system.tensors import read_tensors, write_tensors


def digest(data: Any) -> str:
    """Of JSON, for a file's name."""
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
                    yield Block(
                        saved["start"],
                        Prices.of(arrays),
                        saved["seconds"],
                        tuple(saved["offered"]),
                        saved["files"],
                    )

    def discard(self) -> None:
        """Forget every sequence of this pricer, which no longer gives what it gave."""
        for folder in self._folder.parent.glob(self._key.partition("-")[0] + "-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def keep(self, block: Block) -> None:
        names = sorted(block.prices.derivatives)
        facts = {
            "start": block.start,
            "seconds": block.seconds,
            "offered": block.offered,
            "files": block.files,
        }
        content = digest(names)
        path = self._folder / f"{block.start:08d}-{block.stop:08d}-{content}.safetensors"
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
