"""List the starters and the bundled configs, or copy one."""

import os
import shlex
from pathlib import Path

from asymcli.config.sources import bundled_configs, starters
from asymcli.core.errors import InputError, suggestion
from asymcli.system.files import write_atomically


def descriptions() -> dict[str, str]:
    """What can be copied, by name. Each config's first comment describes it."""
    return {name: _comments(path, "#")[0] for name, path in (starters() | bundled_configs()).items()}


def _comments(config: Path, start: str) -> list[str]:
    lines = config.read_text("utf-8").splitlines()
    return [line.removeprefix(start).strip() for line in lines if line.startswith(start)]


def copy_config(name: str, output: Path | None = None) -> tuple[list[Path], list[str]]:
    """Copy a config, with the files that it needs, to the file or folder `output`. Nothing is replaced.

    Returns the new files, the config first, and the commands to run next, which a config lists as `# $ …`.
    """
    known = starters() | bundled_configs()
    source = known.get(name.removesuffix(".yaml"))
    if source is None:
        raise InputError(f"there is no bundled config '{name}'; {suggestion(name, known)}")
    is_starter, target = source.stem in starters(), output or Path()
    is_new_folder = is_starter and not target.suffix and not os.path.lexists(target)
    if not target.parent.is_dir():
        raise InputError(f"{target}: the folder {target.parent} does not exist")
    if target.is_dir() or is_new_folder:
        target /= source.name
    needed = sorted(filter(Path.is_file, source.parent.iterdir())) if is_starter else []
    copies = {source: target} | {path: target.parent / path.name for path in needed if path != source}
    for copy in copies.values():
        if os.path.lexists(copy):
            other = "a new folder" if is_starter else "another name"
            raise InputError(f"{copy} already exists, so nothing was written; choose {other} with -o")
    if len(set(copies.values())) < len(copies):
        raise InputError(f"{target}: the config needs a file of that name; choose another with -o")
    target.parent.mkdir(exist_ok=True)
    for path, copy in copies.items():
        write_atomically(copy, path.read_bytes())
    places = {path.name: str(copy) for path, copy in copies.items()}
    usual = f"asymcli {'sweep' if source.stem.startswith('sweep') else 'train'} {source.name}"
    commands = [line.split() for line in _comments(source, "# $ ") or [usual]]
    return list(copies.values()), [shlex.join(places.get(word, word) for word in words) for words in commands]
