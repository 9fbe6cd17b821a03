"""A history of the inputs: its `sampling` block, and the complete rows that the cloud must hold."""

import math
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from asymcli.core import capacity
from asymcli.core.box import Band, Column, take
from asymcli.core.errors import InputError
from asymcli.core.settings import Positive, Settings
from asymcli.labels.file.settings import Name
from asymcli.tables.cells import Batch, as_text, shown
from asymcli.tables.names import name_key
from asymcli.tables.numbers import are_numbers
from asymcli.tables.read import Table, open_table

Method = Literal["auto", "adaptive", "sobol", "uniform"]

_GAPS = ("", ".", "-", "–", "na", "n/a", "#n/a", "#n/a n/a", "nan", "nd", "null", "none")
_ROW_NAMES = ("", "date", "day", "time", "timestamp", "as_of", "asof", "index", "row", "id", "unnamed:_0")
FEWEST_ROWS = 8
_RIDGE = 1e-4  # of each variance: inputs may depend on one another exactly
_STRAY = 1.0  # how far beyond all the others a value is worth a word, in widths of their range


class Found(Settings):
    """What was made of the file. A run keeps it in its config, and so never needs the file again."""

    sha256: str = ""
    notes: tuple[str, ...] = ()
    bands: tuple[Band, ...] = ()


class Like(Settings):
    """The `sampling` block of a config whose inputs follow a history."""

    type: Literal["like"]
    file: Path
    columns: Annotated[dict[str, Name], Field(max_length=capacity.INPUTS)] = Field(default_factory=dict)
    scale: Positive | dict[str, Positive] = 1.0  # an input is its column times this
    margin: Positive | dict[str, Positive] | None = None  # moves around the history that are served too
    method: Method = "auto"
    found: Found | None = None

    def margin_of(self, name: str) -> float:
        return self.margin.get(name, 0.0) if isinstance(self.margin, dict) else self.margin or 0.0

    def scale_of(self, name: str) -> float:
        return self.scale.get(name, 1.0) if isinstance(self.scale, dict) else self.scale


class History(NamedTuple):
    """A history's columns by input, with NaN for each gap."""

    columns: dict[str, Column]
    rows: np.ndarray  # as the file numbers them

    def take(self, kept: np.ndarray) -> "History":
        return History(take(self.columns, kept), self.rows[kept])


def read_history(
    like: Like, wanted: Collection[str], needed: Collection[str], others_but: Collection[str] | None
) -> History:
    """Those of the `wanted` inputs that have a column, as the `needed` ones must.

    With `others_but`, every other column of numbers is an input too, unless it has one of those names.
    """
    headers = {name: like.columns.get(name, name) for name in wanted}
    with open_table(like.file, list(headers.values())) as table:
        if missing := table.missing([headers[name] for name in needed]):
            raise InputError(
                f"{'; '.join(missing)}. Give an input its own value in `inputs`, or name its column in"
                " `sampling.columns`"
            )
        places = {name: index for name in wanted if (index := table.find(headers[name])) is not None}
        batches = iter(table)
        if (first := next(batches, None)) is None:
            raise InputError(f"{table.source}: there are no rows below its header")
        if others_but is not None:
            places |= sorted(_other_numbers(table, first, places.values(), others_but))
        if not places:
            raise InputError(
                f"{table.source}: none of its columns ({', '.join(map(shown, table.header[:20]))}) is an"
                " input that may vary; name them in `sampling.columns`"
            )
        if len(places) > capacity.INPUTS:
            raise InputError(f"{table.source}: {len(places):,} inputs; the limit is {capacity.INPUTS}")
        parts, rows, cells = [], [], 0
        for batch in chain([first], batches):
            if (cells := cells + len(batch) * len(places)) > capacity.HISTORY_CELLS:
                raise InputError(
                    f"{table.source}: its rows, times {len(places)} inputs, pass the limit of"
                    f" {capacity.HISTORY_CELLS:,}; keep fewer of them"
                )
            rows.append(batch.rows)
            parts.append([numbers_with_gaps(table, batch, index) for index in places.values()])
    columns = zip(places, map(np.concatenate, zip(*parts, strict=True)), strict=True)
    return History({name: like.scale_of(name) * column for name, column in columns}, np.concatenate(rows))


def _other_numbers(
    table: Table, top: Batch, taken: Collection[int], but: Collection[str]
) -> Iterator[tuple[str, int]]:
    """Most cells decide, so that one slip is reported and does not turn a column to text."""
    passed = {*_ROW_NAMES, *map(name_key, but)}
    for index, typed in enumerate(table.header):
        if index not in taken and name_key(typed) not in passed and table.find(typed.strip()) == index:
            cells = as_text(top.columns[index])
            if 2 * are_numbers(cells).sum() >= _is_filled(cells).sum():
                yield typed.strip(), index


def _is_filled(cells: pa.Array) -> np.ndarray:
    words = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(cells)))
    return ~pc.is_in(words, pa.array(_GAPS)).to_numpy(zero_copy_only=False)


def numbers_with_gaps(table: Table, batch: Batch, index: int) -> Column:
    """A column's numbers, with NaN for a cell that is empty or says that it has no value."""
    filled, cells = _is_filled(batch.columns[index]), list(batch.columns)
    cells[index] = cells[index].filter(filled)
    values = np.full(len(batch), np.nan)
    if filled.any():
        values[filled] = table.numbers(Batch(cells, batch.rows[filled]), index)
    return values


def usable_rows(
    history: History, limits: Mapping[str, tuple[float, float]]
) -> tuple[dict[str, Column], list[str]]:
    """The distinct rows, in an order that does not depend on the file's, and the notes."""
    notes, cuts = [], []
    for name, column in history.columns.items():
        if np.isnan(column).all():
            raise InputError(f"its column for {name} is empty")
    if _ends_in_totals(history):
        notes.append(f"row {history.rows[-1]} holds the columns' totals, and is left out")
        history = history.take(history.rows < history.rows[-1])
    for name, (low, high) in limits.items():
        column = history.columns[name]
        if (outside := (column < low) | (column > high)).any():
            spans = f"{name} runs from {np.nanmin(column):g} to {np.nanmax(column):g}"
            if np.count_nonzero(~outside & ~np.isnan(column)) < FEWEST_ROWS:
                raise InputError(
                    f"{spans}, and next to no row is within [{low:g}, {high:g}]; for a file in other"
                    " units, set `sampling.scale`"
                )
            cuts.append(f"{spans}, so {_some(history, outside)} outside [{low:g}, {high:g}] and left out")
            history = history.take(~outside)
    notes += _first_few(cuts, "have rows outside their limits")

    names = sorted(history.columns)
    values = np.column_stack([history.columns[name] for name in names])
    gaps = np.isnan(values)
    empty = np.asarray(gaps.all(axis=1))
    if empty.any():
        notes.append(f"{_some(history, empty)} empty and left out")
    gapped = ", ".join(np.array(names)[gaps[~empty].any(axis=0)][:12])
    if (partial := ~empty & gaps.any(axis=1)).any():
        notes.append(f"{_some(history, partial)} kept, with gaps in {gapped} filled from the other columns")
    if (whole := np.count_nonzero(~gaps.any(axis=1))) < FEWEST_ROWS:
        where = f", as the others have gaps in {gapped}" * bool(gapped)
        raise InputError(f"a history needs {FEWEST_ROWS} complete rows, and this has {whole}{where}")
    notes += _first_few([note for name in names if (note := _stray(history, name))], "have such a value")

    values = _filled(values[~empty][np.lexsort(values[~empty].T)])
    is_new = np.append(True, np.diff(values, axis=0).any(axis=1))
    columns = dict(zip(names, values[is_new].T, strict=True))
    return {name: np.clip(columns[name], *limits.get(name, (None, None))) for name in names}, notes


def _first_few(notes: list[str], what: str) -> list[str]:
    """One bad day may show in every point of a curve."""
    return [*notes[:2], f"{len(notes) - 2} more inputs {what}"] if notes[3:] else notes


def _some(history: History, chosen: np.ndarray) -> str:
    first, count = history.rows[chosen][0], np.count_nonzero(chosen)
    return f"row {first} is" if count == 1 else f"{count:,} rows, from row {first}, are"


def _ends_in_totals(history: History) -> bool:
    pairs = [(c[-1], np.nansum(c[:-1])) for c in history.columns.values() if not np.isnan(c[-1])]
    return bool(pairs) and all(last and math.isclose(last, total, rel_tol=1e-3) for last, total in pairs)


def _stray(history: History, name: str) -> str | None:
    """A note on a value far from all others, as a slip of the decimal point would stretch the cloud."""
    column = history.columns[name]
    values = np.sort(column[~np.isnan(column)])
    for value, rest in ((values[0], values[1:]), (values[-1], values[:-1])):
        if 0 < _STRAY * np.ptp(rest) < np.abs(rest - value).min():
            return (
                f"row {history.rows[column == value][0]} has {name} = {value:g}, far from all others,"
                f" in [{rest[0]:g}, {rest[-1]:g}]; if it is a slip, the cloud is too wide"
            )
    return None


def _filled(values: np.ndarray) -> np.ndarray:
    """The values with each gap filled by regression on the row's other cells, among the complete rows."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    whole = values[~gaps.any(axis=1)]
    mean, spread = whole.mean(axis=0), np.where(np.ptp(whole, axis=0) > 0, whole.std(axis=0), np.inf)
    known = np.where(gaps, 0.0, (values - mean) / spread)
    correlations = np.atleast_2d(np.cov((whole - mean) / spread, rowvar=False))
    precision = np.linalg.inv(correlations + _RIDGE * np.eye(len(mean)))
    patterns, kinds = np.unique(gaps, axis=0, return_inverse=True)
    groups = np.split(np.argsort(kinds), np.cumsum(np.bincount(kinds))[:-1])
    for absent, rows in zip(patterns, groups, strict=True):
        pulls = precision[absent] @ known[rows].T
        known[np.ix_(rows, absent)] = -np.linalg.solve(precision[np.ix_(absent, absent)], pulls).T
    # What was always positive stays so.
    least = np.nanmin(values, axis=0)
    guesses = np.maximum(mean + known * whole.std(axis=0), np.where(least >= 0, 0.01 * least, -np.inf))
    return np.where(gaps, guesses, values)
