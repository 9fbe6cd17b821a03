"""From a history as it was read to the complete rows that the cloud must hold. Each change is noted."""

import math
from collections.abc import Mapping

import numpy as np

from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.labels.history.read import History

FEWEST_ROWS = 8
_RIDGE = 1e-4  # of each variance: inputs may depend on one another exactly
_STRAY = 1.0  # how far beyond all the others a value is worth a word, in widths of their range


def usable_rows(
    history: History, limits: Mapping[str, tuple[float, float]]
) -> tuple[dict[str, Column], list[str]]:
    """The distinct rows, in an order that does not depend on the file's, and the notes."""
    notes = []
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
            notes.append(f"{spans}, so {_some(history, outside)} outside [{low:g}, {high:g}] and left out")
            history = history.take(~outside)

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
    notes += [note for name in names if (note := _stray(history, name))]

    values = _filled(values[~empty][np.lexsort(values[~empty].T)])
    is_new = np.append(True, np.diff(values, axis=0).any(axis=1))
    columns = dict(zip(names, values[is_new].T, strict=True))
    return {name: np.clip(columns[name], *limits.get(name, (None, None))) for name in names}, notes


def _some(history: History, chosen: np.ndarray) -> str:
    first, count = history.rows[chosen][0], np.count_nonzero(chosen)
    return f"row {first} is" if count == 1 else f"{count:,} rows, from row {first}, are"


def _ends_in_totals(history: History) -> bool:
    pairs = [(c[-1], np.nansum(c[:-1])) for c in history.columns.values() if not np.isnan(c[-1])]
    return bool(pairs) and all(last and math.isclose(last, total, rel_tol=1e-3) for last, total in pairs)


def _stray(history: History, name: str) -> str | None:
    """A slip of the decimal point would stretch the whole cloud."""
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
    """Each gap by regression on the cells that its row has, among the complete rows."""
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
