"""Open a trained surrogate."""

from pathlib import Path

from asymcli.runs import Run, find_run
from asymcli.runs.lookup import PathLike
from asymcli.serving.surrogate import Surrogate


def load(run: PathLike | Run, *, runs_dir: PathLike | None = None) -> Surrogate:
    """The surrogate of a run (its id, folder or `latest`), or the one in a model file. No code is run."""
    if not isinstance(run, Run):
        path = Path(run).expanduser()
        if path.is_file() or path.suffix == ".safetensors":
            return Surrogate.load(path)
    return find_run(run, runs_dir).surrogate()
