"""Whether a file's derivative columns explain how its prices change between pairs of rows.

Between two rows, the price changes by about the sum over inputs of the step times the mean of the two
derivatives. Regressing what that leaves unexplained on each column's share gives the factor by which the
column is off. This needs no model of the price, so collinear inputs do not mislead it. A factor counts only
if it is far from 1 after allowing for noise, by a jackknife, and for curvature, by how much it changes
when the rows are paired further apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from asymcli.core.errors import InputError
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.settings import DerivativeColumn
from asymcli.labels.file.split import fingerprints, first_equal
from asymcli.maths.regression import extended, without

FEWEST_ROWS = 48  # a smaller file is not checked
FEWEST_VALUES = 5  # across a coarser grid, the derivatives at the ends say little about the change
_ROWS, _CELLS = 10_240, 100_000  # the most that are sampled
_BLOCK, _SMALLEST_BLOCK = 1024, 24  # rows, among which partners are sought
_REACHES = np.array([0, 0.03, 0.12, 0.35, 0.65])  # the share of a block that is nearer than the partner
_PARTNERS, _NEIGHBOURS = 4, 8  # of each row: to pair it with at each reach, and to give its instrument
_FOLDS = 24  # of the jackknife
PLAUSIBLE = (0.6, 1.6)  # factors that coarse steps or a slightly biased estimator can give
STANDARD_ERRORS = 5.0  # chance passes this once in a million columns
_QUOTING = (1.0, 100.0, 365.0, 252.0, 1e4, 12.0, 52.0, 1e3)  # per cent, day, basis point, month, week


@dataclass(frozen=True)
class Pairs:
    """A row for each pair, and a column for each derivative that can be checked."""

    steps: np.ndarray
    slopes: np.ndarray  # the mean of the two rows' derivatives
    unexplained: np.ndarray  # the change in price, less all the shares
    shares: np.ndarray  # step × slope
    # The shares by nearby rows' derivatives. A column's own noise would shrink its factor towards zero.
    instruments: np.ndarray
    folds: list[np.ndarray]  # the pairs that go when each part of the rows is left out
    other: np.ndarray  # an orthonormal basis for what inputs with no derivative may explain

    @property
    def rows(self) -> int:
        return len(self.steps) // _PARTNERS

    def factors(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factor for each set of columns that best explains the prices, and its standard error."""
        shares = self.shares @ sets
        size = np.linalg.norm(shares, axis=0)
        size[size == 0] = 1
        instruments = self.instruments @ sets / size
        known = np.column_stack([shares / size, self.unexplained])
        whole = instruments.T @ known
        moments = np.array([whole, *(whole - instruments[out].T @ known[out] for out in self.folds)])
        excess = (np.linalg.pinv(moments[..., :-1], 1e-10) @ moments[..., -1:])[..., 0] / size
        return 1 + excess[0], np.sqrt(_FOLDS - 1) * excess[1:].std(0)

    def resolves(self, sets: np.ndarray) -> np.ndarray:
        """Whether the rows can tell anything of each set's factor.

        If nearby rows have unlike derivatives, the price may swing unseen between them. And an input that
        follows from others with no derivative, as a smile's vol does from the strike, takes on their effect.
        """
        own, nearby, size = self.shares @ sets, self.instruments @ sets, partial(np.linalg.norm, axis=0)
        dependent = size(without(self.other, self.steps)) < 0.5 * size(self.steps)
        return ((own * nearby).sum(0) > 0.5 * size(own) * size(nearby)) & (dependent @ sets == 0)

    def swapped(self, a: int, b: int) -> np.ndarray:
        """What would be unexplained if two columns changed places."""
        change = (self.steps[:, a] - self.steps[:, b]) * (self.slopes[:, a] - self.slopes[:, b])
        return self.unexplained + without(self.other, change)

    def misfit(self, unexplained: np.ndarray) -> float:
        """Its size against what is unexplained now. Absolute values keep a jump from counting for much."""
        now = np.abs(self.unexplained).sum()
        return np.abs(unexplained).sum() / now if now > 1e-9 * np.abs(self.shares).sum() else np.inf


def pair_rows(labels: Dataset) -> tuple[list[str], list[Pairs]]:
    """The inputs whose derivatives can be checked, and sets of pairs ever further apart, if there are any."""
    if not labels.derivatives:
        return [], []
    distinct = np.unique(first_equal(fingerprints(labels, list(labels.inputs))))
    count = int(np.clip(_CELLS // len(labels.inputs), 8 * len(labels.inputs), _ROWS))
    sample = labels.take(generator(Stream.SUBSAMPLE).permutation(distinct)[:count])
    numeric = {n: c for n, c in sample.inputs.items() if n not in sample.categories and np.ptp(c) > 0}
    names = [
        name
        for name, column in sample.derivatives.items()
        if name in numeric and column.any() and len(np.unique(numeric[name])) >= FEWEST_VALUES
    ]
    # Partners are sought within blocks of rows that share their categories.
    kinds = first_equal(fingerprints(sample, list(sample.categories)))
    alike = [np.flatnonzero(kinds == kind) for kind in np.flatnonzero(np.bincount(kinds) >= _SMALLEST_BLOCK)]
    if not names or sum(map(len, alike)) < max(FEWEST_ROWS, 8 * len(numeric)):
        return [], []

    x = np.column_stack([numeric[name] for name in dict.fromkeys([*names, *numeric])])
    derivatives = np.column_stack([sample.derivatives[name] for name in names])
    standard = (x - x.mean(0)) / x.std(0)
    blocks = [block for rows in alike for block in np.array_split(rows, -(-len(rows) // _BLOCK))]
    rows = np.concatenate(blocks)
    neighbours = np.zeros((len(x), _NEIGHBOURS), int)
    partners = np.zeros((len(x), len(_REACHES), _PARTNERS), int)
    for block in blocks:
        distance = (standard[block] ** 2).sum(1) - 2 * standard[block] @ standard[block].T
        np.fill_diagonal(distance, np.inf)
        nearest = np.argsort(distance, axis=1)
        neighbours[block] = block[nearest[:, :_NEIGHBOURS]]
        # Each reach has partners of its own, however small the block.
        first = np.maximum((_REACHES * len(block)).astype(int), _PARTNERS * np.arange(len(_REACHES)))
        partners[block] = block[nearest[:, first[:, None] + np.arange(_PARTNERS)]]

    def nearby_slope(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (derivatives[neighbours[a]] * (neighbours[a] != b[:, None])[..., None]).mean(1)

    def pairs(reach: int) -> Pairs:
        a, b = np.repeat(rows, _PARTNERS), partners[rows, reach].ravel()
        steps, slopes = (x[b] - x[a])[:, : len(names)], (derivatives[a] + derivatives[b]) / 2
        nearby = (nearby_slope(a, b) + nearby_slope(b, a)) / 2
        other = _basis((standard[b] - standard[a])[:, len(names) :], [nearby, standard[a] + standard[b]])
        return Pairs(
            steps,
            slopes,
            without(other, sample.price[b] - sample.price[a] - (steps * slopes).sum(1)),
            without(other, steps * slopes),
            without(other, steps * nearby),
            [np.flatnonzero((a % _FOLDS == fold) | (b % _FOLDS == fold)) for fold in range(_FOLDS)],
            other,
        )

    return names, [pairs(reach) for reach in range(len(_REACHES))]


def _basis(steps: np.ndarray, features: list[np.ndarray]) -> np.ndarray:
    """Each step times a slope of its own: constant, and linear in as many features as there is room for."""
    room = min(64, len(steps) // 16) // max(steps.shape[1], 1)
    slopes = np.column_stack([np.ones(len(steps)), *features])[:, : max(room, 1)]
    terms = (steps[:, :, None] * slopes[:, None, :]).reshape(len(steps), -1)
    return extended(terms[:, :0], terms)


class _Finding(NamedTuple):
    misfit: float  # what is left unexplained once it is mended, as a share of what is left now
    factors: dict[int, tuple[float, float]]  # by column: the factor and its uncertainty
    pairs: Pairs


def check_derivatives(source: str, labels: Dataset, columns: Mapping[str, DerivativeColumn]) -> None:
    """Refuse derivative columns that contradict the prices, and name the scale or swap that mends them."""
    # No factor changes a column of zeros. A negligible constant has a huge one if the price moves at all.
    zeros = [name for name, column in labels.derivatives.items() if not column.any()]
    tiny = np.full(len(labels), 1e-6 * np.ptp(labels.price))
    stand_ins = {name: tiny / (np.ptp(labels.inputs[name]) or 1) for name in zeros}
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
        factors = {names[i]: (0, 0) if names[i] in zeros else each for i, each in finding.factors.items()}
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
    margin = STANDARD_ERRORS * errors
    margin[-1] = np.inf  # it only shows the curvature's effect on the one before
    for reach in range(len(reaches) - 1):
        with_nearer = (np.abs(factors[reach] - factors[:reach]) - 3 * errors[:reach]).max(0, initial=0)
        margin[reach] += np.maximum(np.abs(factors[reach] - factors[reach + 1]), with_nearer)
    implausible = ((factors + margin < PLAUSIBLE[0]) | (factors - margin > PLAUSIBLE[1])).any(0)
    best = np.take_along_axis(factors, margin.argmin(0)[None], 0)[0]
    wrong = np.flatnonzero(implausible & ((best < PLAUSIBLE[0]) | (best > PLAUSIBLE[1])))
    if not len(wrong) or not len(wrong := wrong[reaches[0].resolves(sets[:, wrong])]):
        return None
    surest = margin.argmin(0)[wrong]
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
    swaps = [two for two in combinations(resolved, 2) if not finding or finding.factors.keys() & two]
    misfits = {two: pairs.misfit(pairs.swapped(*two)) for two in swaps}
    best = min(misfits, key=misfits.__getitem__, default=None)
    if best is None or finding is None:
        return best if best and misfits[best] < 0.35 else None
    margin = 1.0 if finding.factors.keys() >= set(best) else 0.9
    return best if misfits[best] < margin * finding.misfit else None


def _mended_by_swap(labels: Dataset, first: str, second: str) -> bool:
    exchanged = {first: labels.derivatives[second], second: labels.derivatives[first]}
    wrong = wrong_factors(replace(labels, derivatives=labels.derivatives | exchanged))
    return first not in wrong and second not in wrong


def _advice(source: str, name: str, given: DerivativeColumn, factor: float, margin: float) -> str:
    start = f"{source}: the column '{given.column}' contradicts the prices"
    ignore = f"{{{name}: null}} to train without it"
    if abs(factor) <= margin:
        return f"{start}, and no scale mends it. If it is not d_{name}, set data.derivatives to {ignore}"
    scale = likeliest_scale(factor * given.scale, margin / abs(factor))
    return (
        f"{start}: they change with {name} about {factor:.3g} times as fast as it says. "
        f"Set data.derivatives to {{{name}: {{column: {given.column}, scale: {scale:.10g}}}}} "
        f"if that is how it is quoted, or to {ignore}"
    )


def likeliest_scale(estimate: float, relative_error: float) -> float:
    """A scale that desks quote by, if the estimate is near one."""
    usual = np.sign(estimate) * np.concatenate([_QUOTING, np.reciprocal(_QUOTING)])
    nearest = usual[np.argmin(np.abs(np.log(usual / estimate)))]
    return float(nearest if abs(nearest / estimate - 1) < 0.15 + relative_error else f"{estimate:.2g}")
