"""Whether a file's derivative columns agree with its prices.

Between two rows, the price changes by about the sum over inputs of the step times the mean of the two
derivatives. Regressing what that leaves unexplained on each column's share gives the factor by which the
column is off. This needs no model of the price, so collinear inputs do not mislead it. A factor counts only
if it is far from 1 after allowing for noise, by a jackknife, and for curvature, by how much it changes
when the rows are paired further apart.
"""

from collections.abc import Mapping
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from asymcli.errors import InputError
from asymcli.labels.dataset import Dataset
from asymcli.labels.file_pairs import Pairs, pair_rows
from asymcli.labels.file_settings import DerivativeColumn

PLAUSIBLE = (0.6, 1.6)  # factors that coarse steps or a slightly biased estimator can give
STANDARD_ERRORS = 6.0
_QUOTING = (1.0, 100.0, 365.0, 252.0, 1e4, 12.0, 52.0, 1e3)  # per cent, day, basis point, month, week


class _Finding(NamedTuple):
    misfit: float  # what is left once it is mended, as a share of what is left now
    factors: dict[int, tuple[float, float]]  # by column: the factor and its uncertainty


def check_derivatives(source: str, labels: Dataset, columns: Mapping[str, DerivativeColumn]) -> None:
    names, reaches = pair_rows(labels)
    for near, far in pairwise(reaches):
        if not (finding := _contradiction(near, far)):
            continue
        if swap := _swap(near, finding):
            first, second = (names[index] for index in swap)
            raise InputError(
                f"{source}: the columns '{columns[first].column}' and '{columns[second].column}' contradict "
                f"the prices, and look swapped. No scale mends that: set data.derivatives to "
                f"{{{first}: {columns[second].column}, {second}: {columns[first].column}}}"
            )
        lines = (_advice(source, names[i], columns[names[i]], *found) for i, found in finding.factors.items())
        raise InputError("\n".join(lines))


def _contradiction(near: Pairs, far: Pairs) -> _Finding | None:
    each = np.eye(near.shares.shape[1])
    if (finding := _test(near, far, each)) and finding.misfit < 1:
        return finding
    # Collinear inputs can hide the separate factors, yet show that one column, or all alike, must be off.
    tried = [_test(near, far, which[:, None]) for which in (*each, each.sum(0))]
    return min((f for f in tried if f and f.misfit < 0.8), key=lambda f: f.misfit, default=None)


def _test(near: Pairs, far: Pairs, sets: np.ndarray) -> _Finding | None:
    """Give one factor to each set of columns, and find those that cannot be 1."""
    factors, errors = near.factors(sets)
    doubt = STANDARD_ERRORS * errors + np.abs(factors - far.factors(sets)[0])
    wrong = (factors + doubt < PLAUSIBLE[0]) | (factors - doubt > PLAUSIBLE[1])
    if not wrong.any():
        return None
    mended = near.unexplained - near.shares @ (sets @ np.where(wrong, factors - 1, 0))
    found = {
        int(column): (factors[index], 3 * errors[index])
        for index in np.flatnonzero(wrong)
        for column in np.flatnonzero(sets[:, index])
    }
    return _Finding(np.abs(mended).sum() / np.abs(near.unexplained).sum(), found)


def _swap(pairs: Pairs, finding: _Finding) -> tuple[int, int] | None:
    """Two columns whose exchange explains the prices about as well as any factors do."""
    suspects = [two for two in combinations(range(pairs.shares.shape[1]), 2) if finding.factors.keys() & two]
    misfits = {two: np.abs(pairs.swapped(*two)).sum() / np.abs(pairs.unexplained).sum() for two in suspects}
    best = min(misfits, key=misfits.__getitem__, default=None)
    return best if best and misfits[best] < min(1.02 * finding.misfit, 0.5 + 0.5 * finding.misfit) else None


def _advice(source: str, name: str, given: DerivativeColumn, factor: float, doubt: float) -> str:
    start = f"{source}: the column '{given.column}' contradicts the prices"
    ignore = f"{{{name}: null}} to train without it"
    if abs(factor) <= doubt:
        return f"{start}, and no scale mends it. If it is not d_{name}, set data.derivatives to {ignore}"
    scale = _likeliest_scale(factor * given.scale, doubt / abs(factor))
    return (
        f"{start}: they change with {name} about {factor:.3g} times as fast as it says. "
        f"Set data.derivatives to {{{name}: {{column: {given.column}, scale: {scale:.10g}}}}} "
        f"if that is how it is quoted, or to {ignore}"
    )


def _likeliest_scale(estimate: float, relative_doubt: float) -> float:
    """A scale that desks quote by, if the estimate is near one."""
    usual = np.sign(estimate) * np.concatenate([_QUOTING, np.reciprocal(_QUOTING)])
    nearest = usual[np.argmin(np.abs(np.log(usual / estimate)))]
    return float(nearest if abs(nearest / estimate - 1) < 0.15 + relative_doubt else f"{estimate:.2g}")
