"""The user's files that labels came from, and whether they are still the same."""

from collections.abc import Mapping
from pathlib import Path

from asymcli.config.schema import Config
from asymcli.files import sha256
from asymcli.pricers.python import PythonPricer


def source_hashes(config: Config) -> dict[str, str]:
    if isinstance(config.pricer, PythonPricer):
        return config.pricer.source_hashes()
    paths = (config.data.file, config.data.test) if config.data else ()
    return {str(path): sha256(path) for path in paths if path}


def changed_files(hashes: Mapping[str, str]) -> str:
    """In words; empty if none has changed."""
    changes = [
        f"{path} has changed since the run began" if Path(path).is_file() else f"{path} is gone"
        for path, digest in hashes.items()
        if not Path(path).is_file() or sha256(Path(path)) != digest
    ]
    return "; ".join(changes)
