"""Where a config comes from: a file, a mapping or the package itself; and the paths inside it."""

import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from asymcli.config.yaml_text import read_yaml
from asymcli.core.errors import InputError, suggestion

_JOBS = ("exotic", "payoff", "prices", "calibrate", "risk", "exposure", "export")
_FOLDER = Path(str(resources.files("asymcli.configs")))

Source = str | os.PathLike[str] | Mapping[str, Any]

_BOOK_PATHS = {"trades", "scenarios", "paths"}
_PATH_KEYS = {"data.file", "data.test", "sampling.file", "pricer.depends_on", "pricer.folder", *_BOOK_PATHS}
_DEEPEST = 12


def bundled_configs() -> dict[str, Path]:
    """The configs that ship with the package, by name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("*.yaml"), key=lambda path: path.stem)}


def starters() -> dict[str, Path]:
    """A config for each job, in a folder with the files that it needs."""
    return {name: _FOLDER / "starters" / name / f"{name}.yaml" for name in _JOBS}


def read_source(source: Source) -> dict[Any, Any]:
    """The config's content, sharing nothing with `source`, and with its paths absolute."""
    if isinstance(source, Mapping):
        return anchored(source, Path.cwd())
    path = _locate(os.fspath(source))
    content = read_yaml(path)
    if not isinstance(content, dict):
        found = "it is empty" if content is None else f"it holds {content!r:.40}"
        raise InputError(
            f"{path}: a config is a mapping of keys such as `pricer:` and `inputs:`, but {found}"
        )
    return anchored(content, path.absolute().parent)


def _locate(name: str) -> Path:
    path, bundled = Path(name).expanduser(), bundled_configs()
    if path.exists() and not path.is_dir():
        return path
    if name in bundled:
        return bundled[name]
    if path.is_dir():
        raise InputError(f"{name}: expected a config file, and this is a folder")
    if name in starters() and not path.with_suffix(".yaml").exists():
        raise InputError(f"{name}: there is no such file; `asymcli init {name}` copies that starter here")
    known = [*bundled, *(str(beside) for beside in path.parent.glob("*.y*ml"))]
    raise InputError(f"{name}: there is no such file or bundled config; {suggestion(name, known)}")


def anchored(value: Any, folder: Path, keys: tuple[str, ...] = ()) -> Any:
    """A plain copy of the value at `keys` in a config, with each path in it taken from `folder`."""
    key = ".".join(filter(None, keys)).removeprefix("sweep.")
    if len(keys) > _DEEPEST:
        raise InputError(f"{keys[0]}: nested more than {_DEEPEST} deep")
    if isinstance(value, Mapping):
        value = {"folder": ".", **value} if key == "pricer" and "run" in value else value
        return {str(name): anchored(item, folder, (*keys, str(name))) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [anchored(item, folder, (*keys, "")) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return value.tolist()
    if (key in _PATH_KEYS or keys[:1] == ("history",)) and isinstance(value, str | Path):
        if not value:
            raise InputError(f"{key}: the path is empty")
        return _absolute(value, folder)
    if key == "pricer.function" and isinstance(value, str):
        file, _, name = value.rpartition(":")
        return f"{_absolute(file, folder)}:{name}" if file.endswith(".py") else value
    return value


def _absolute(path: str | Path, folder: Path) -> str:
    try:
        whole = folder / Path(path).expanduser()
        # A link keeps its own name, whose ending tells the file's format.
        return str(whole.parent.resolve() / whole.name)
    except (ValueError, RuntimeError, OSError) as error:
        raise InputError(f"{str(path)!r:.80} is not a usable path: {error}") from error
