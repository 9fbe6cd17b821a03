"""A risk job's `pnl.csv`, `trades.csv` and `report.html`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml

from asymcli.book.risk import Risk
from asymcli.book.trades import BookResult
from asymcli.report import charts
from asymcli.report.page import write_page
from asymcli.tables.names import name_key
from asymcli.tables.write import write_table

_BARS = 30
_SCENARIO_ROWS, _TRADE_ROWS, _MOVE_COLUMNS = 100, 200, 6


def write_risk_report(risk: Risk, folder: Path, record: Mapping[str, Any]) -> None:
    """Write `pnl.csv`, `trades.csv` and `report.html` into the folder."""
    exact = np.where(risk.exact, "true", "false")
    pnl = {"scenario": risk.scenarios.names, "pnl": risk.pnl, "exact": exact}
    write_table(folder / "pnl.csv", [pa.record_batch(pnl)])

    ranked = np.argsort(-np.abs(risk.by_trade["shortfall"]), kind="stable")
    with charts.chart_style():
        pictures = [_distribution(risk, folder), _trades(risk, ranked[:_BARS], folder)]
    moves = sorted(risk.scenarios.moves, key=lambda shock: shock.column)[:_MOVE_COLUMNS]
    rows = {"worst": risk.tail[:_SCENARIO_ROWS].tolist(), "ranked": ranked[:_TRADE_ROWS].tolist()}
    write_book_page(folder, "risk", risk, record, pictures=pictures, moves=moves, **rows)


def write_book_page(
    folder: Path, kind: str, result: BookResult, record: Mapping[str, Any], **context: Any
) -> None:
    """Write `trades.csv`, and a report that ends with the book's config and the hashes of its files."""
    trades, figures = result.trades, result.by_trade
    labels = {
        f"{name}_given" if name_key(name) in figures else name: [trade.labels[name] for trade in trades]
        for name in trades[0].labels
        if name != "netting_set" or name not in figures
    }
    ids = {"id": [trade.id for trade in trades]}
    write_table(folder / "trades.csv", [pa.record_batch(ids | labels | dict(figures))])
    book = yaml.safe_dump(record["book"], sort_keys=False, allow_unicode=True)
    context |= {kind: result, "result": result, "book": book, "sources": record["sources"]}
    write_page(folder / result.report_path.name, f"{kind}.html.jinja", **context)


def _distribution(risk: Risk, folder: Path) -> charts.Picture:
    check = risk.check
    figure, (whole, *others) = charts.panels(2 if len(check.scenarios) else 1, height=2.6)
    low, high = risk.pnl.min(), risk.pnl.max()
    margin = 1e-9 * max(-low, high) or 1.0
    whole.hist(risk.pnl, 80, range=(low - margin, high + margin), color=charts.SKY, histtype="stepfilled")
    whole.axvline(-risk.var, color=charts.ORANGE, label="VaR")
    whole.axvline(-risk.es, color=charts.RED, label="expected shortfall")
    whole.set(title="Distribution", xlabel="P&L", ylabel="scenarios")
    caption = "The book's P&L over all scenarios."
    for errors in others:
        errors.plot(check.exact, check.predicted - check.exact, "o", color=charts.BLUE, markersize=4)
        errors.axhspan(-risk.allowed, risk.allowed, color=charts.GREEN, alpha=0.12, label="tolerance")
        errors.set(title="The check", xlabel="P&L by the slow pricer", ylabel="error")
        caption += " On the right, its error in held-out random scenarios."
    charts.legend(figure)
    return charts.save(figure, folder, "pnl", caption)


def _trades(risk: Risk, ranked: np.ndarray, folder: Path) -> charts.Picture:
    figure, (axes,) = charts.panels(1, height=2.4)
    shortfall = risk.by_trade["shortfall"][ranked]
    axes.bar(range(len(ranked)), shortfall, color=np.where(shortfall > 0, charts.RED, charts.GREEN).tolist())
    names = [charts.short(risk.trades[trade].id, 9) for trade in ranked]
    axes.set_xticks(range(len(ranked)), names, rotation=45, ha="right")
    axes.set(title="Each trade's part of the expected shortfall", ylabel="mean loss in the tail")
    return charts.save(
        figure, folder, "shortfall", f"The {len(ranked)} largest parts. One below zero is a hedge."
    )
