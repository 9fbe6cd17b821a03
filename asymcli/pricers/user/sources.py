"""The files behind a user's function, found without running any of them."""

import ast
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec, PathFinder, all_suffixes
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from asymcli.core.errors import InputError

# The files are held in memory and sent to every worker.
SOURCE_BYTES = 500_000_000


def _names_a_function(text: str) -> str:
    place, _, name = text.rpartition(":")
    is_module = all(part.isidentifier() for part in place.split("."))
    if not name.isidentifier() or not (place.endswith(".py") or is_module):
        raise ValueError("expected file.py:name or module:name")
    return text


FunctionName = Annotated[str, AfterValidator(_names_a_function)]


def short_name(function: str) -> str:
    """`file.name`, for a run's name."""
    place, _, name = function.rpartition(":")
    return f"{Path(place).name.removesuffix('.py')}.{name}"


@dataclass
class Sources:
    """The content of a function's files, and where they lie, so that another machine can import it."""

    entry: str  # the function's file, or its module's name
    folder: str  # the working directory
    files: dict[str, bytes] = field(default_factory=dict)  # the user's own, by absolute path
    import_paths: list[str] = field(default_factory=list)  # where the user's modules were found
    libraries: dict[str, int] = field(default_factory=dict)  # when each imported library was installed
    searched: set[str] = field(default_factory=set)  # the module names already followed

    def hashes(self) -> dict[str, str]:
        return {path: hashlib.sha256(content).hexdigest() for path, content in self.files.items()}


def read_sources(entry: str, depends_on: Sequence[Path]) -> Sources:
    """`entry`, the user's modules that it imports directly or not, and the files or folders it depends on."""
    if entry.endswith(".py"):
        path = Path(entry).absolute()
        sources = Sources(str(path), str(Path.cwd()), import_paths=[str(path.parent)])
        _add_file(sources, path, "pricer.function")
    else:
        sources = Sources(entry, str(Path.cwd()), import_paths=[str(Path.cwd())])
        if not _add_module(sources, entry.partition(".")[0]):
            raise InputError(f"pricer.function: there is no module named '{entry}'")
    for path in depends_on:
        for file in _files_under(path) if path.is_dir() else [path]:
            _add_file(sources, file.absolute(), "pricer.depends_on")
    return sources


def _add_file(sources: Sources, path: Path, key: str) -> None:
    if str(path) in sources.files:
        return
    try:
        if path.stat().st_size + sum(map(len, sources.files.values())) > SOURCE_BYTES:
            raise InputError(f"{key}: {path} takes the pricer's files past {SOURCE_BYTES // 10**6} MB")
        sources.files[str(path)] = content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{key}: {path}: {error.strerror}") from error
    if path.suffix == ".py":
        for name in _imported_names(content):
            if name not in sources.searched:
                _add_module(sources, name)


def _add_module(sources: Sources, name: str) -> bool:
    """Add a top-level module or a whole package, and say whether it exists."""
    sources.searched.add(name)
    spec = PathFinder.find_spec(name, sources.import_paths)
    # A bare folder counts as a package only if nothing installed has its name.
    if spec is None or spec.origin is None:
        spec = _installed(name) or spec
    if spec is None:
        return False
    if name in sys.stdlib_module_names and not spec.has_location:
        return True
    places = spec.submodule_search_locations or ([spec.origin] if spec.origin else [])
    for place in map(Path, places):
        if is_library(place):
            sources.libraries[name] = Path(spec.origin or place).stat().st_mtime_ns
            continue
        if str(place.parent) not in sources.import_paths:
            sources.import_paths.append(str(place.parent))
        modules = _files_under(place) if place.is_dir() else [place]
        for file in modules:
            if file.name.endswith(tuple(all_suffixes())):
                _add_file(sources, file, "pricer.function")
    return True


def _installed(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except ValueError:  # a loaded module with no spec, such as __main__
        return None


def is_library(path: Path) -> bool:
    """Whether this is Python's, ours or an installed package's, and not the user's own."""
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)  # in any environment
    return is_installed or f"{path}{os.sep}".startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{folder}{os.sep}" for folder in (*installed, Path(__file__).parents[2]))


def _files_under(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)


@lru_cache(maxsize=4096)
def _imported_names(source: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # reported with its line when the worker loads it
        return []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [
        node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level
    ]
    return [name.partition(".")[0] for name in names]
