"""A book's VaR and expected shortfall, and its P&L in every scenario."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from asymcli.book.proxy import refitted
from asymcli.book.result import Risk
from asymcli.book.revaluation import Refit, Revaluation
from asymcli.book.trades import TODAY, Positions, Scenarios
from asymcli.book_files.priceable import check_priceable
from asymcli.book_files.scenarios import read_scenarios
from asymcli.book_files.trades import read_trades
from asymcli.config.book import Book, load_book
from asymcli.config.sources import Source
from asymcli.core.box import Column
from asymcli.labels.families import Ask, Family, FamilyLabeller, afresh_if_stale, by_family
from asymcli.labels.labelling import Labeller
from asymcli.report.risk_report import write_risk_report
from asymcli.runs import writing
from asymcli.runs.lookup import PathLike, label_cache, runs_folder
from asymcli.runs.writing import describe_environment
from asymcli.system import progress
from asymcli.system.files import sha256
from asymcli.system.parallel import Workers, mapping

# A process takes a second to start and 100 MB, and beyond a few they would wait for this one.
_TRADES_A_FITTER, _MOST_FITTERS = 100, 8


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
    started, loaded = time.perf_counter(), load_book(book, overrides)
    folder = runs_folder(runs_dir)
    folder.mkdir(parents=True, exist_ok=True)  # before any work that it could not keep
    trades, reading = read_trades(loaded, {name: each.shock() for name, each in loaded.shocks.items()})
    scenarios, positions = read_scenarios(loaded, trades), Positions.of(trades)
    check_priceable(loaded.pricer, positions.contracts, scenarios)
    tables = filter(Path.is_file, loaded.tables())
    sources = loaded.pricer.source_hashes() | {str(path): sha256(path) for path in tables}

    families = [Family(contract.inputs, contract.settings) for contract in positions.contracts]
    workers = Workers(jobs, scheduler)
    labeller = Labeller(loaded.pricer, workers=workers, cache=label_cache(runs_dir) if cache else None)
    fitters = Workers(min(workers.count(), _MOST_FITTERS, positions.held // _TRADES_A_FITTER or 1), scheduler)
    with (
        by_family(labeller, sources if full else None) as pricing,
        mapping(refitted, fitters, processes=True) as refit,
    ):
        today, done = afresh_if_stale(
            partial(_revalued, loaded, positions, scenarios, families, pricing, refit, full)
        )

    subject = loaded.trades.stem
    result = Risk(
        path=folder / writing.new_id(f"risk-{subject}"),
        subject=subject,
        confidence=loaded.confidence,
        tolerance=loaded.tolerance,
        scenarios=scenarios,
        pnl=done.pnl,
        exact=done.exact,
        trades=trades,
        reading=reading,
        by_trade=positions.by_trade(
            done, loaded.confidence, today, [pricing.calls[family] for family in families]
        ),
        checks=done.checks,
        check=done.check,
        passed=done.passed,
        prices={"today": len(today)} | done.prices,
        cached=pricing.cached,
        seconds=time.perf_counter() - started,
    )
    record = {"book": loaded.model_dump(mode="json"), "sources": sources} | describe_environment()
    with writing.whole_folder(result.path) as scratch:
        write_risk_report(result, scratch, record)
        writing.write_record(scratch / "risk.json", result.as_json() | record)
    return result


def _revalued(
    book: Book,
    positions: Positions,
    scenarios: Scenarios,
    families: Sequence[Family],
    pricing: FamilyLabeller,
    refit: Refit,
    full: bool,
) -> tuple[Column, Revaluation]:
    """Each contract's price today, and the book's P&L."""

    def ask(contract: int, indices: np.ndarray) -> Ask:
        trade = positions.contracts[contract]
        points = trade.points(scenarios, indices)
        return Ask(families[contract], points, lambda row: trade.describe(scenarios, indices[row]))

    def revalue(asked: Mapping[int, np.ndarray]) -> Iterator[tuple[int, Column]]:
        prices = pricing.prices((ask(*item) for item in asked.items()), advance)
        return ((contract, column - today[contract]) for contract, column in zip(asked, prices, strict=True))

    contracts, every = range(len(families)), np.arange(TODAY, len(scenarios))
    with progress.task("Revaluing", len(families) * len(every) if full else None) as advance:
        today = pricing.twice([ask(contract, every[:1]) for contract in contracts], advance)
        revaluation = positions.revaluation(scenarios, revalue, book.goal(), refit)
        if full:
            revaluation.in_full()
        else:
            revaluation.to_tolerance()
        # A change to one end of a curve shows at the moves' ends.
        ends = [end(moves) for moves in scenarios.moves.values() for end in (np.argmin, np.argmax)]
        decisive = np.union1d(revaluation.decisive, ends).astype(int)
        pricing.confirm((ask(contract, decisive) for contract in range(positions.held)), advance)
    return today, revaluation
