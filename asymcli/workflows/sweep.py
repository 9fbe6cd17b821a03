"""A grid of runs on shared labels and one test set, and their comparison."""

from collections.abc import Sequence

from asymcli.config.sources import Source
from asymcli.report.sweep_results import Sweep
from asymcli.runs import lookup, runs_folder
from asymcli.sweeping import Vary, each_message_once, plan_cells, run_cells
from asymcli.system import progress
from asymcli.system.parallel import Workers


def sweep(
    config: Source,
    overrides: Sequence[str] = (),
    *,
    vary: Vary = (),
    seeds: int | None = None,
    runs_dir: lookup.PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Sweep:
    """Train every combination of `vary` (key: values, or "key=a,b") for each seed, unless it is done already.

    A failed cell or a missed tolerance is no error: see the result's `failed` and `passed`.
    """
    with each_message_once():
        base, plans = plan_cells(config, overrides, vary, seeds)
        result = run_cells(base, plans, runs_folder(runs_dir), Workers(jobs, scheduler), cache)
    with progress.task("Writing the report", None):
        from asymcli.report.sweep_report import write_sweep_report

        write_sweep_report(result)
    return result
