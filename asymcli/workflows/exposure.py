"""A book's exposure profiles and CVA on the user's own paths."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from asymcli import threads
from asymcli.book.exposure import valuation
from asymcli.book.exposure.paths import AGEING, TIME
from asymcli.book.exposure.result import Exposure, NettingSet, default_losses
from asymcli.book.revaluation import Goal
from asymcli.book_files.paths import read_paths
from asymcli.book_files.priceable import check_priceable_on_paths
from asymcli.config.book import load_exposure_book
from asymcli.config.sources import Source
from asymcli.pricers.base import ANY_OTHER
from asymcli.report.exposure_report import check_cube, write_cube, write_exposure_report
from asymcli.runs.lookup import PathLike
from asymcli.system import progress
from asymcli.system.parallel import Workers
from asymcli.workflows.risk import BookJob


def exposure(
    book: Source,
    overrides: Sequence[str] = (),
    *,
    full: bool = False,
    cube: PathLike | None = None,
    runs_dir: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Exposure:
    """Value a book at every date of every path, and write a folder with its profiles and a report.

    EE, ENE and PFE are checked against the slow pricer to the book's tolerance; with `full`, every value is
    its own. `cube` names a file for each trade's values, as ORE's `rawcube.csv` holds them or, if it
    ends in `.gz`, as its post-processor loads them.
    """
    loaded = load_exposure_book(book, overrides)
    parameters = loaded.pricer.parameters()
    shocks = {name: shock for name, shock in (("time", TIME), ("maturity", AGEING)) if name in parameters}
    shocks |= {name: factor.shock() for name, factor in loaded.factors.items()}
    tags = ["netting_set"] + ["maturity"] * (ANY_OTHER not in parameters)
    job = BookJob("exposure", loaded, runs_dir, shocks, "factors", tags)

    with tempfile.TemporaryDirectory(prefix="asymcli-paths-") as scratch, threads.limited(jobs):
        with progress.task("Reading the paths", None):
            paths = read_paths(loaded, job.trades, Path(scratch))
        netted = valuation.netting_sets(job.trades, list(loaded.netting), paths)
        check_priceable_on_paths(loaded.pricer, netted.positions, paths)
        if cube:
            check_cube(job.trades, paths)
        write = partial(write_cube, Path(cube), netted, paths) if cube else None
        goal = Goal(loaded.confidence, loaded.tolerance, seed=loaded.seed)
        with job.oracle([loaded.paths], Workers(jobs, scheduler), cache, full) as oracle:
            done = valuation.value_on_paths(netted, paths, goal, oracle, full, write)

    losses = {name: default_losses(c.hazard, c.recovery, paths.times) for name, c in loaded.netting.items()}
    profiles = zip(netted.names, done.sets, strict=True)
    result = Exposure(
        **job.fields(oracle),
        by_trade=valuation.by_trade(netted, done),
        prices=done.prices,
        full_calls=valuation.full_calls(netted, paths),
        times=paths.times,
        paths=len(paths),
        sets={name: NettingSet(name, profile, losses.get(name)) for name, profile in profiles},
    )
    job.write(result, write_exposure_report)
    return result
