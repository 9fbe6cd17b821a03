"""The run folder. It may import all up to `config`, but finding a run must import nothing heavy."""

from asymcli.runs.lookup import all_runs, find_run, label_cache, runs_folder
from asymcli.runs.run import Evaluation, Run

__all__ = ["Evaluation", "Run", "all_runs", "find_run", "label_cache", "runs_folder"]
