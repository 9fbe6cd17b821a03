"""The run folder. Finding and reading a run imports nothing heavy, so that `asymcli.load` is quick."""

from asymcli.runs.lookup import all_runs, find_run, label_cache, runs_folder
from asymcli.runs.run import Evaluation, Run

__all__ = ["Evaluation", "Run", "all_runs", "find_run", "label_cache", "runs_folder"]
