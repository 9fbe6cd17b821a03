"""An exposure job's tables, its report, and its cube in the layouts of the Open Source Risk Engine (ORE).

In both, date 0 is today and has one sample. If the paths begin later, it is the mean of their first date.
"""

import gzip
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from asymcli.book.exposure.check import Slice
from asymcli.book.exposure.paths import NUMERAIRE, Paths
from asymcli.book.exposure.result import Exposure, NettingSet
from asymcli.book.trades import Netted, Trade
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.report import charts
from asymcli.report.risk_report import write_book_page
from asymcli.system.files import atomic
from asymcli.tables.write import write_table

_DRAWN_SETS, _ROWS = 12, 15

_RAW = ("#Id", "NettingSet", "DateIndex", "Date", "Sample", "Depth", "Value")

_Values = Iterator[tuple[str, str, int, Column]]
"""A trade's id, its netting set, a date's index, and its values there."""


def write_exposure_report(exposure: Exposure, folder: Path, record: Mapping[str, Any]) -> None:
    """Write `exposure.csv`, `trades.csv` and `report.html` into the folder."""
    profiles = (
        {"netting_set": [each.name] * len(exposure.times), "time": exposure.times}
        | {name: getattr(each, name) for name in ("ee", "ene", "pfe", "discounted_ee")}
        for each in exposure.sets.values()
    )
    write_table(folder / "exposure.csv", map(pa.record_batch, profiles))

    largest = sorted(exposure.sets.values(), key=lambda each: -each.profile.peak)[:_DRAWN_SETS]
    parts = exposure.by_trade
    ranked = np.lexsort([-np.abs(parts["peak_ee"]), -np.abs(parts["peak_pfe"])])
    sets = parts["netting_set"][ranked]
    with charts.chart_style():
        sections = [
            (each, _profiles(exposure, each, folder, number), ranked[sets == each.name][:_ROWS].tolist())
            for number, each in enumerate(largest, 1)
        ]
    write_book_page(folder, "exposure", exposure, record, sections=sections)


def _profiles(exposure: Exposure, netting_set: NettingSet, folder: Path, number: int) -> charts.Picture:
    figure, (levels, check) = charts.panels(2, height=2.4)
    times, profile = exposure.times, netting_set.profile
    curves = zip(
        ("EE", "ENE", "PFE"), profile.figures[[0, 1, 3]], profile.bounds, charts.COLOURS, strict=False
    )
    for name, curve, bound, colour in curves:
        levels.plot(times, curve, color=colour, label=name)
        check.plot(times, bound, ".", color=colour)
    check.axhline(exposure.tolerance * profile.peak, color=charts.GREY, linestyle="--", label="tolerance")
    levels.set(title="Profiles", xlabel="years", ylabel="exposure")
    check.set(title="The check", xlabel="years", ylabel="bound on the error")
    charts.legend(figure)
    caption = "The profiles, and on the right how far each figure may be from a full revaluation's."
    return charts.save(figure, folder, f"profiles-{number}", caption)


def check_cube(trades: Sequence[Trade], paths: Paths) -> None:
    """Raise an error unless the trades' ids and the paths' days are unique, as a cube needs."""
    name, count = Counter(trade.id for trade in trades).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{trades[0].source}: {count} trades have the id {name!r}, and a cube needs one each"
        )
    for trade in [trade for trade in trades if not trade.id.isprintable()]:
        raise InputError(f"{trade.origin}: a cube cannot hold the id {trade.id!r}")
    if len(set(days := _days(paths))) < len(days):
        raise InputError(f"{paths.source}: two of its times fall on one day, which a cube cannot tell apart")


def write_cube(path: Path, netted: Netted, paths: Paths, slices: Iterable[Slice]) -> None:
    """Write the values a date at a time: as ORE's loadable `cube.csv.gz`, or else as its `rawcube.csv`."""
    values, days = _values(slices, netted, paths), _days(paths)
    if path.suffix == ".gz":
        _write_loadable(path, values, sorted(trade.id for trade in netted.trades), days, len(paths))
        return

    def batch(trade: str, name: str, date: int, column: Column) -> pa.RecordBatch:
        samples = np.arange(len(column)) + (date > 0)
        keys = (pa.repeat(cell, len(column)) for cell in (trade, name, date, days[date]))
        return pa.record_batch([*keys, samples, 0 * samples, column], _RAW)

    write_table(path, (batch(*each) for each in values))


def _write_loadable(path: Path, values: _Values, ids: list[str], days: list[str], count: int) -> None:
    """ORE's `loadCube` wants these lines in this order and width, and numbers trades by their sorted ids."""
    facts = {"asof": days[0], "numIds": len(ids), "numDates": len(days) - 1, "samples": count, "depth": 1}
    lines = [f"# {key:<11}: {value}" for key, value in (facts | {"usesDblPrc": "true"}).items()]
    for key, items in (("dates", days[1:]), ("ids", ids)):
        lines += [f"# {key:<11}: ", *(f"# {item}" for item in items)]
    numbers = {trade: number for number, trade in enumerate(ids)}
    with atomic(path) as scratch, gzip.open(scratch, "wb", compresslevel=1) as file:
        file.write("\n".join([*lines, "#id,date,sample,depth,value\n"]).encode())
        for trade, _, date, column in values:
            zeros = np.zeros(len(column), int)
            rows = pa.table(
                [zeros + numbers[trade], zeros + date, np.arange(len(column)), zeros, column], _RAW[:5]
            )
            pa.csv.write_csv(rows, file, pa.csv.WriteOptions(include_header=False))


def _days(paths: Paths) -> list[str]:
    return [str(day) for day in [paths.asof] * bool(paths.times[0]) + paths.days]


def _values(slices: Iterable[Slice], netted: Netted, paths: Paths) -> _Values:
    by_set: list[list[tuple[Trade, int]]] = [[] for _ in netted.names]
    for trade, place in zip(netted.trades, netted.of_trade.tolist(), strict=True):
        by_set[netted.positions[place].netting_set].append((trade, place))
    is_late, expired = bool(paths.times[0]), np.zeros(len(paths))
    for current, (name, own) in zip(slices, cycle(zip(netted.names, by_set, strict=True))):
        rows, numeraire = dict(zip(current.members, current.values, strict=True)), paths.factor(NUMERAIRE)
        for trade, place in own:
            column = trade.quantity * rows.get(place, expired) / numeraire[current.date] + 0.0
            if not current.date:
                yield trade.id, name, 0, column.mean(keepdims=True)
            if current.date or is_late:
                yield trade.id, name, current.date + is_late, column
