"""List the bundled configs, or copy one."""

from pathlib import Path

from asymcli.config.bundled import bundled_configs, description
from asymcli.core.errors import InputError, suggestion
from asymcli.system.files import write_atomically


def descriptions() -> dict[str, str]:
    return {name: description(path) for name, path in bundled_configs().items()}


def copy_config(name: str, output: Path | None = None) -> Path:
    bundled = bundled_configs()
    source = bundled.get(name.removesuffix(".yaml"))
    if source is None:
        raise InputError(f"there is no bundled config '{name}'; {suggestion(name, bundled)}")
    target = output or Path()
    if target.is_dir():
        target /= source.name
    if target.exists():
        raise InputError(f"{target} already exists and is left as it is; choose another name with -o")
    if not target.parent.is_dir():
        raise InputError(f"{target}: the folder {target.parent} does not exist")
    write_atomically(target, source.read_bytes())
    return target
