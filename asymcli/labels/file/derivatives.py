"""Whether a file's derivative columns agree with its prices.

Between two rows, the price changes by about the sum over inputs of the step times the mean of the two
derivatives. Regressing what that leaves unexplained on each column's share gives the factor by which the
column is off. This needs no model of the price, so collinear inputs do not mislead it. A factor counts only
if it is far from 1 after allowing for noise, by a jackknife, and for curvature, by how much it changes
when the rows are paired further apart.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from asymcli.core.errors import InputError
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.pairs import Pairs, pair_rows
from asymcli.labels.file.settings import DerivativeColumn

PLAUSIBLE = (0.6, 1.6)  # factors that coarse steps or a slightly biased estimator can give
STANDARD_ERRORS = 5.0
_QUOTING = (1.0, 100.0, 365.0, 252.0, 1e4, 12.0, 52.0, 1e3)  # per cent, day, basis point, month, week


class _Finding(NamedTuple):
    misfit: float  # what is left unexplained once it is mended, as a share of what is left now
    factors: dict[int, tuple[float, float]]  # by column: the factor and its uncertainty
    pairs: Pairs


def check_derivatives(source: str, labels: Dataset, columns: Mapping[str, DerivativeColumn]) -> None:
    # No factor changes a column of zeros. A negligible constant has a huge one if the price moves at all.
    zeros = [name for name, column in labels.derivatives.items() if not column.any()]
    stand_ins = {
        n: np.full(len(labels), 1e-6 * np.ptp(labels.price) / (np.ptp(labels.inputs[n]) or 1)) for n in zeros
    }
    labels = replace(labels, derivatives=labels.derivatives | stand_ins)
    names, reaches = pair_rows(labels)
    if not reaches:
        return
    finding = _contradiction(reaches)
    swap = [names[index] for index in _swap(reaches[0], finding) or ()]
    if swap and not {*swap} & {*zeros} and _mended_by_swap(labels, *swap):
        first, second = swap
        raise InputError(
            f"{source}: the columns '{columns[first].column}' and '{columns[second].column}' contradict "
            f"the prices, and look swapped. No scale mends that: set data.derivatives to "
            f"{{{first}: {columns[second].column}, {second}: {columns[first].column}}}"
        )
    if finding:
        factors = {
            names[i]: (0.0, 0.0) if names[i] in zeros else found for i, found in finding.factors.items()
        }
        raise InputError("\n".join(_advice(source, n, columns[n], *found) for n, found in factors.items()))


def wrong_factors(labels: Dataset) -> dict[str, float]:
    """For each input whose derivatives contradict the prices, the factor that they are off by."""
    names, reaches = pair_rows(labels)
    finding = _contradiction(reaches) if reaches else None
    return {names[index]: factor for index, (factor, _) in finding.factors.items()} if finding else {}


def _contradiction(reaches: list[Pairs]) -> _Finding | None:
    each = np.eye(reaches[0].shares.shape[1])
    finding = _test(reaches, each)
    if reaches[0].rows < 100:  # chance can do more in a small file, so the mend must be plain to see
        return finding if finding and finding.misfit < 0.3 else None
    if finding and finding.misfit < 1:
        return finding
    # Collinear inputs can hide the separate factors, yet show that one column, or all alike, must be off.
    tried = [_test(reaches, which[:, None]) for which in (*each, each.sum(0))]
    return min((f for f in tried if f and f.misfit < 0.8), key=lambda f: f.misfit, default=None)


def _test(reaches: list[Pairs], sets: np.ndarray) -> _Finding | None:
    """Give one factor to each set of columns, and find those that cannot be 1."""
    factors, errors = np.array([pairs.factors(sets) for pairs in reaches]).swapaxes(0, 1)
    doubt = STANDARD_ERRORS * errors
    doubt[-1] = np.inf  # it only shows the curvature's effect on the one before
    for reach in range(len(reaches) - 1):
        with_nearer = (np.abs(factors[reach] - factors[:reach]) - 3 * errors[:reach]).max(0, initial=0)
        doubt[reach] += np.maximum(np.abs(factors[reach] - factors[reach + 1]), with_nearer)
    implausible = ((factors + doubt < PLAUSIBLE[0]) | (factors - doubt > PLAUSIBLE[1])).any(0)
    best = np.take_along_axis(factors, doubt.argmin(0)[None], 0)[0]
    wrong = np.flatnonzero(implausible & ((best < PLAUSIBLE[0]) | (best > PLAUSIBLE[1])))
    if not len(wrong) or not len(wrong := wrong[reaches[0].resolves(sets[:, wrong])]):
        return None
    surest = doubt.argmin(0)[wrong]
    factor, error, pairs = factors[surest, wrong], errors[surest, wrong], reaches[surest.max()]
    mends = pairs.shares @ sets[:, wrong] * (factor - 1)
    left = (pairs.unexplained - mends.sum(1))[:, None]
    # A small factor that suits a few long steps and harms most pairs comes from a coarse grid.
    votes = np.sign(np.abs(left + mends) - np.abs(left))
    sound = (np.abs(factor) > 1) | (votes.sum(0) >= -0.3 * np.abs(votes).sum(0))
    found = {int(column): (factor[k], 3 * error[k]) for column, k in np.argwhere(sets[:, wrong] * sound)}
    return _Finding(pairs.misfit(pairs.unexplained - mends @ sound), found, pairs) if found else None


def _swap(nearest: Pairs, finding: _Finding | None) -> tuple[int, int] | None:
    """Two columns whose exchange explains the prices much better, and better than any factors do."""
    pairs = finding.pairs if finding else nearest
    resolved = np.flatnonzero(nearest.resolves(np.eye(pairs.shares.shape[1]))).tolist()
    every = combinations(resolved, 2)
    misfits = {
        two: pairs.misfit(pairs.swapped(*two)) for two in every if not finding or finding.factors.keys() & two
    }
    best = min(misfits, key=misfits.__getitem__, default=None)
    if best is None or finding is None:
        return best if best and misfits[best] < 0.35 else None
    margin = 1.0 if finding.factors.keys() >= set(best) else 0.9
    return best if misfits[best] < margin * finding.misfit else None


def _mended_by_swap(labels: Dataset, first: str, second: str) -> bool:
    exchanged = {first: labels.derivatives[second], second: labels.derivatives[first]}
    names, reaches = pair_rows(replace(labels, derivatives=labels.derivatives | exchanged))
    finding = _contradiction(reaches)
    return not finding or exchanged.keys().isdisjoint(names[index] for index in finding.factors)


def _advice(source: str, name: str, given: DerivativeColumn, factor: float, doubt: float) -> str:
    start = f"{source}: the column '{given.column}' contradicts the prices"
    ignore = f"{{{name}: null}} to train without it"
    if abs(factor) <= doubt:
        return f"{start}, and no scale mends it. If it is not d_{name}, set data.derivatives to {ignore}"
    scale = likeliest_scale(factor * given.scale, doubt / abs(factor))
    return (
        f"{start}: they change with {name} about {factor:.3g} times as fast as it says. "
        f"Set data.derivatives to {{{name}: {{column: {given.column}, scale: {scale:.10g}}}}} "
        f"if that is how it is quoted, or to {ignore}"
    )


def likeliest_scale(estimate: float, relative_doubt: float) -> float:
    """A scale that desks quote by, if the estimate is near one."""
    usual = np.sign(estimate) * np.concatenate([_QUOTING, np.reciprocal(_QUOTING)])
    nearest = usual[np.argmin(np.abs(np.log(usual / estimate)))]
    return float(nearest if abs(nearest / estimate - 1) < 0.15 + relative_doubt else f"{estimate:.2g}")
