"""Files that are whole or absent, and their hashes."""

import hashlib
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.{path.name}")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file so that it is either whole or as it was."""
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def sha256(path: Path) -> str:
    """The hash of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def own_source(*folders: str) -> list[str]:
    """The hashes of our own code in these folders of the package."""
    package = Path(__file__).parents[1]
    return [sha256(path) for folder in folders for path in sorted((package / folder).rglob("*.py"))]


def changed_files(hashes: Mapping[str, str]) -> str:
    """A sentence on the files that no longer have these hashes; empty if all do."""
    changes = [
        f"{path} has changed since the run began" if Path(path).is_file() else f"{path} is gone"
        for path, digest in hashes.items()
        if not Path(path).is_file() or sha256(Path(path)) != digest
    ]
    return "; ".join(changes)
