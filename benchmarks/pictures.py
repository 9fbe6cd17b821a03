"""Each guide's picture, from a run of its own examples: `python -m benchmarks.pictures [GUIDE ...]`."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(yaml|python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FIGURES = {
    "exotics": "slices",
    "files": "errors",
    "calibration": "smiles-1",
    "risk": "pnl",
    "deployment": "distribution",
}


def examples(page: Path) -> list[tuple[str, str]]:
    return [(language, code) for skipped, language, code in BLOCK.findall(page.read_text()) if not skipped]


def in_a_process(path: Path) -> None:
    """Run a saved example, shell or Python, in its own folder."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    program = ["bash", "-eo", "pipefail"] if path.suffix == ".sh" else [sys.executable]
    done = subprocess.run([*program, path], cwd=path.parent, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(path.read_text() + done.stderr)


def run_examples(page: Path, folder: Path, run: Callable[[Path], None] = in_a_process) -> list[Path]:
    """In order, as a reader would: a block that names its file is only saved. Gives the YAML files."""
    configs = []
    for index, (language, code) in enumerate(examples(page)):
        named = re.match(r"# file: ([^\s,]+)", code)
        path = folder / (named[1] if named else f"example-{index}.{language}")
        path.write_text(code)
        if language == "yaml":
            configs.append(path)
        elif not named:
            run(path)
    return configs


if __name__ == "__main__":
    os.environ.pop("ASYMCLI_RUNS", None)
    for guide in sys.argv[1:] or FIGURES:
        with tempfile.TemporaryDirectory() as folder:
            run_examples(DOCS / f"{guide}.md", Path(folder))
            first = min(Path(folder).glob(f"runs/*/figures/{FIGURES[guide]}.png"), key=os.path.getmtime)
            few_colours = Image.open(first).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
            few_colours.save(DOCS / "figures" / f"{guide}.png", optimize=True)
