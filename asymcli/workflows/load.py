"""Open a trained surrogate."""

from pathlib import Path

from asymcli.runs import Run, find_run
from asymcli.runs.lookup import PathLike
from asymcli.runs.run import refusal
from asymcli.serving.surrogate import Surrogate
from asymcli.system.files import sha256


def load(run: PathLike | Run, *, force: bool = False, runs_dir: PathLike | None = None) -> Surrogate:
    """The surrogate of a run (its id, folder or `latest`), or the one in a model file. No code is run.

    One that missed its tolerance needs `force`.
    """
    path = run.path if isinstance(run, Run) else Path(run).expanduser()
    if not (path.is_file() or path.suffix == ".safetensors"):
        return find_run(run, runs_dir).surrogate(force=force)
    surrogate, home = Surrogate.load(path), Run(path.resolve().parent)
    if force:
        return surrogate
    if home.finished and home.metrics.get("model_sha256") == sha256(path) and (miss := home.miss()):
        raise refusal(miss)
    if any(each.passed is False for each in surrogate.functions.values()):
        raise refusal(f"{path}: the model missed its tolerance")
    return surrogate
