"""The configs that ship with the package. The first comment line of each describes it."""

from importlib import resources
from pathlib import Path


def bundled_configs() -> dict[str, Path]:
    folder = Path(str(resources.files("asymcli.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem)}


def description(config: Path) -> str:
    comments = (line for line in config.read_text("utf-8").splitlines() if line.startswith("#"))
    return next(comments, "").lstrip("# ")
