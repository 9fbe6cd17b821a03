"""The two files: points with an `id` each, and their prices by `id` in any order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from asymcli.core.box import Column, Points
from asymcli.core.errors import InputError
from asymcli.pricers.user.calls import result_names
from asymcli.tables.cells import Batch, as_text, shown
from asymcli.tables.names import name_key
from asymcli.tables.read import Table, open_table
from asymcli.tables.write import write_table

ID, SEED = "id", "seed"

# How C, R, pandas and spreadsheets write a price that failed. A formula never calculated is no failure.
_FAILED = r"(?i)^\s*([-+]?(nan(\(.*\))?|inf(inity)?|1\.#.*)|n/?a|null|none|#n/a|#.*[!?]|err:\d+|)\s*$"
_PRINTED = 1e-5  # twice the rounding of C's %g


def write_points(
    path: Path, ids: np.ndarray, numbers: Points, arguments: Sequence[Mapping[str, Any]]
) -> None:
    """Write a points file, with every digit of each number. `arguments` has a mapping for each row."""
    names = dict.fromkeys(name for each in arguments for name in each)
    cells = {name: [each.get(name) for each in arguments] for name in names}
    write_table(path, [pa.record_batch({ID: ids, **numbers, **cells})])


@dataclass(frozen=True)
class Answer:
    """A prices file, with each id once."""

    source: str
    ids: np.ndarray
    lines: np.ndarray  # each id's row in the file
    columns: dict[str, Column]  # NaN all along a row that failed
    echoed: dict[str, Column]  # the inputs that it repeats

    @property
    def failed(self) -> np.ndarray:
        return np.isnan(next(iter(self.columns.values())))

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.source}, row {self.lines[row]}: id {self.ids[row]} {problem}")

    def places(self, ids: np.ndarray, rows: Points) -> np.ndarray:
        """Where each of its rows is among those asked for, whose `ids` are consecutive."""
        places = self.ids - ids[0]
        if len(unasked := np.flatnonzero((places < 0) | (places >= len(ids)))):
            raise self.error(unasked[0], f"was not asked for; the request has ids {ids[0]} to {ids[-1]}")
        for name, given in self.echoed.items():
            asked = rows[name][places]
            # A copy may have been printed to a few decimals, but not so few that it is another point.
            enough = (d for d in range(12) if np.array_equal(given.round(d), given, equal_nan=True))
            decimals = next(enough, 12)
            slack = _PRINTED * np.abs(asked) + min(0.5 * 10.0**-decimals, 0.01 * np.abs(rows[name]).max())
            if len(wrong := np.flatnonzero(np.abs(given - asked) > slack)):
                found = f"has {name} = {given[wrong[0]]:.10g}, but was asked at {asked[wrong[0]]:.10g}"
                raise self.error(wrong[0], f"{found}: these are prices of other points")
        return places


def read_prices(path: Path, inputs: Collection[str], outputs: Sequence[str] = ()) -> Answer:
    """Read a prices file in any table format. A row fails if a result is empty, NaN, infinite or an error."""
    names, outputs = result_names(outputs, inputs), outputs or ["price"]
    with open_table(path, [ID, *names, *inputs]) as table:
        table.require([ID, *outputs])
        _refuse_unknown_derivatives(table, [*names, *inputs])
        found = [name for name in (*names, *inputs) if table.find(name) is not None]
        batches = list(table) or [Batch([pa.array([], pa.string())] * len(table.header), np.arange(0))]
        ids = np.concatenate([table.numbers(batch, ID) for batch in batches])
        cells = {name: np.concatenate([_numbers(table, batch, name) for batch in batches]) for name in found}
    lines = np.concatenate([batch.rows for batch in batches])
    if len(broken := np.flatnonzero((ids != np.round(ids)) | (np.abs(ids) > 2.0**53))):
        row = broken[0]
        raise table.error(lines[row], ID, f"{ids[row]:.15g} is not one of the request's whole numbers")
    # A template's column that nobody filled in is not there.
    given = [name for name in found if name in outputs or (name in names and np.isfinite(cells[name]).any())]
    results = np.array([cells[name] for name in given])
    for name in given:
        if name.rpartition(".")[2] == "std" and len(negative := np.flatnonzero(cells[name] < 0.0)):
            raise table.error(lines[negative[0]], name, "a standard error cannot be negative")
    results[:, np.isnan(results).any(axis=0)] = np.nan
    kept = _once_each(table.source, ids, lines, results)
    columns = dict(zip(given, results[:, kept], strict=True))
    echoed = {name: cells[name][kept] for name in found if name in inputs}
    return Answer(table.source, ids[kept].astype(np.int64), lines[kept], columns, echoed)


def _numbers(table: Table, batch: Batch, name: str) -> Column:
    """NaN where a cell says that there is no number."""
    text = as_text(batch.columns[table.find(name) or 0])
    sound = ~pc.match_substring_regex(text, _FAILED).to_numpy(zero_copy_only=False)
    values = np.full(len(batch), np.nan)
    if sound.any():
        values[sound] = table.numbers(batch.only(sound), name)
    return values


def _refuse_unknown_derivatives(table: Table, known: Sequence[str]) -> None:
    """Other columns are ignored, but a misspelt derivative would be too."""
    keys = set(map(name_key, known))
    for header in table.header:
        if name_key(header).rpartition(".")[2].startswith("d_") and name_key(header) not in keys:
            raise InputError(
                f"{table.source}: the column {shown(header)} is no output's derivative in an input"
            )


def _once_each(source: str, ids: Column, lines: np.ndarray, results: np.ndarray) -> np.ndarray:
    """The rows to keep, in the file's order. A price stands over a failure, as when a grid tries again."""
    order = np.lexsort((np.isnan(results[0]), ids))
    again = ids[order][1:] == ids[order][:-1]
    differs = (np.abs(np.diff(results[:, order])) > 0.0).any(axis=0)
    if len(clashes := np.flatnonzero(again & differs)):
        one, other = order[clashes[0] : clashes[0] + 2]
        raise InputError(
            f"{source}, rows {lines[one]} and {lines[other]}: id {ids[one]:.0f} has two different prices"
        )
    return np.sort(np.append(order[:1], order[1:][~again]))
