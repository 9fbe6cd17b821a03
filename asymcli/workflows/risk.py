"""A book's VaR and expected shortfall, and its P&L in every scenario."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import repeat
from pathlib import Path
from typing import Any

from asymcli.book.proxy import refitted
from asymcli.book.revaluation import Goal
from asymcli.book.risk import Risk, revalue_book
from asymcli.book.trades import Netted
from asymcli.book_files.priceable import check_priceable
from asymcli.book_files.scenarios import read_scenarios
from asymcli.book_files.trades import read_trades
from asymcli.config.book import Portfolio, load_book
from asymcli.config.sources import Source
from asymcli.labels.oracle import Oracle, waiting_oracle
from asymcli.report.risk_report import write_risk_report
from asymcli.runs import writing
from asymcli.runs.lookup import PathLike, label_cache, runs_folder
from asymcli.system.files import sha256
from asymcli.system.parallel import Workers, mapping

# A process takes a second to start and 100 MB, and beyond a few they would wait for this one.
_TRADES_A_FITTER, _MOST_FITTERS = 100, 8


class BookJob:
    """What `risk` and `exposure` both do around their work: read the trades, price, and write a folder.

    `kind` is the command's name, and `layout` has the arguments of `read_trades` that follow the book.
    """

    def __init__(self, kind: str, book: Portfolio, runs_dir: PathLike | None, *layout: Any) -> None:
        self._kind, self._book, self._runs_dir, self._started = kind, book, runs_dir, time.perf_counter()
        runs_folder(runs_dir).mkdir(parents=True, exist_ok=True)  # before any work that it could not keep
        self.trades, self._reading = read_trades(book, *layout)
        self._sources = book.pricer.source_hashes()

    def oracle(
        self, tables: Iterable[Path], workers: Workers, cache: bool, full: bool
    ) -> AbstractContextManager[Oracle]:
        """Start the pricer. A `full` job reuses only the prices of a killed job on the same `tables`."""
        self._sources |= {str(path): sha256(path) for path in (self._book.trades, *tables) if path.is_file()}
        folder = label_cache(self._runs_dir) if cache else None
        return waiting_oracle(self._book.pricer, workers, folder, self._sources if full else None)

    def fields(self, oracle: Oracle) -> dict[str, Any]:
        """Return the fields of a `BookResult` that do not depend on the kind of job."""
        subject = self._book.trades.stem
        return {
            "path": runs_folder(self._runs_dir) / writing.new_id(f"{self._kind}-{subject}"),
            "subject": subject,
            "confidence": self._book.confidence,
            "tolerance": self._book.tolerance,
            "trades": self.trades,
            "reading": self._reading,
            "pricer_calls": oracle.calls.total(),
            "cached": oracle.cached,
            "seconds": time.perf_counter() - self._started,
        }

    def write(self, result: Any, write_report: Callable[..., None]) -> None:
        """Write the result's folder, which appears only when it is whole."""
        record = {"book": self._book.model_dump(mode="json"), "sources": self._sources}
        record |= writing.describe_environment()
        with writing.whole_folder(result.path) as scratch:
            write_report(result, scratch, record)
            writing.write_record(scratch / f"{self._kind}.json", result.as_json() | record)


def risk(
    book: Source,
    overrides: Sequence[str] = (),
    *,
    full: bool = False,
    runs_dir: PathLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: bool = True,
) -> Risk:
    """Revalue a book under its scenarios, and write a folder with the P&L and a report.

    VaR and expected shortfall are the slow pricer's own. With `full`, so is every scenario's P&L, and
    no earlier job's price is used, unless that was this job and it was killed.
    """
    loaded, workers = load_book(book, overrides), Workers(jobs, scheduler)
    job = BookJob("risk", loaded, runs_dir, {name: each.shock() for name, each in loaded.shocks.items()})
    scenarios, netted = read_scenarios(loaded, job.trades), Netted.of(job.trades, repeat(""), repeat(0))
    check_priceable(loaded.pricer, [position.contract for position in netted.positions], scenarios)

    goal = Goal(loaded.confidence, loaded.tolerance, loaded.max_calls, loaded.seed)
    tables = [loaded.scenarios] if loaded.scenarios else [path for _, path in loaded.histories()]
    fitters = min(workers.count(), _MOST_FITTERS, len(netted.positions) // _TRADES_A_FITTER or 1)
    with (
        job.oracle(tables, workers, cache, full) as oracle,
        mapping(refitted, Workers(fitters, scheduler), processes=True) as refit,
    ):
        done, by_trade = revalue_book(netted, scenarios, goal, oracle, refit, full)
    result = Risk(
        **job.fields(oracle),
        by_trade=by_trade,
        prices={"today": len(netted.positions)} | done.prices,
        full_calls=len(job.trades) * (len(scenarios) + 1),
        scenarios=scenarios,
        pnl=done.pnl,
        exact=done.exact,
        checks=done.checks,
        check=done.check,
        passed=done.passed,
    )
    job.write(result, write_risk_report)
    return result
