"""Labels on disk: a folder for each sequence of points and pricer, and a file for each block of rows."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.errors import InputError
from asymcli.files import sha256
from asymcli.pricers.base import Prices
from asymcli.progress import log
from asymcli.tensors import read_tensors, write_tensors


@dataclass(frozen=True)
class Block:
    """The labels of consecutive rows."""

    start: int
    prices: Prices
    seconds: float  # that the pricer spent on them
    offered: tuple[str, ...] = ()  # the derivatives that the pricer gives unasked
    files: dict[str, str] = field(default_factory=dict)  # hashes of code that was only seen once it ran

    @property
    def stop(self) -> int:
        return self.start + len(self.prices.price)

    @property
    def seconds_per_row(self) -> float:
        return self.seconds / len(self.prices.price)


class LabelCache:
    """The blocks of one sequence. `identity` is JSON that holds all that decides its labels."""

    def __init__(self, root: Path, identity: Any) -> None:
        text = json.dumps([identity, own_source("maths", "pricers"), np.__version__])
        self._key = hashlib.sha256(text.encode()).hexdigest()[:32]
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
                fresh = all(hash_now(Path(file)) == digest for file, digest in saved["files"].items())
                if fresh and saved["key"] == self._key and set(derivatives) <= set(saved["derivatives"]):
                    slopes = {name: arrays[f"d_{name}"] for name in saved["derivatives"]}
                    prices = Prices(arrays["price"], slopes, arrays.get("std"))
                    yield Block(
                        saved["start"], prices, saved["seconds"], tuple(saved["offered"]), saved["files"]
                    )

    def keep(self, block: Block) -> None:
        """Store a block. Labels in memory are still good, so a full disk is only a warning."""
        if not self._writable:
            return
        prices = block.prices
        arrays = {"price": prices.price} | {f"d_{name}": c for name, c in prices.derivatives.items()}
        if prices.std is not None:
            arrays["std"] = prices.std
        names = sorted(prices.derivatives)
        facts = {
            "start": block.start,
            "seconds": block.seconds,
            "offered": block.offered,
            "files": block.files,
        }
        content = hashlib.sha256(json.dumps(names).encode()).hexdigest()[:8]
        path = self._folder / f"{block.start:08d}-{block.stop:08d}-{content}.safetensors"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_tensors(path, arrays, facts | {"key": self._key, "derivatives": names})
        except OSError as error:
            self._writable = False
            log.warning(f"Labels are not being cached: {self._folder.parent}: {error.strerror}")


@cache
def own_source(*folders: str) -> list[str]:
    """The hashes of our own code in these folders of the package."""
    package = Path(__file__).parents[1]
    return [sha256(path) for folder in folders for path in sorted(package.glob(f"{folder}/*.py"))]
