"""Whether swapping groups of inputs leaves the price as it is: by calls, and by labels already paid for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, combinations, pairwise
from typing import NamedTuple

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Box, Column, Points, describe_row
from asymcli.core.errors import InputError
from asymcli.core.names import families, is_correlation
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.maths.regression import standardised, without
from asymcli.pricers.engine import Prices

Groups = Sequence[Sequence[str]]

_SLACK = 2e-3  # of the prices' standard deviation, for a declared symmetry: a grid's own error has none
_MOST_FAMILIES = 5  # of inputs with equal ranges, whose subsets are tried too
_POINTS = 8  # at which groups are swapped
_STAGES = ((2, 1), (2, 2), (_POINTS, 1), (_POINTS, 2), (_POINTS, 8))  # points and repeats, while in doubt
# The mean of eight squared t statistics is above the first once in 1,000. No chance gives the second.
_MEAN_SQUARE, _HOPELESS = 4.5, 1e4
_ROWS, _MOST_UNITS = 8192, 400  # of the regression in `asymmetry`: half a second
_MOST_FACTORS, _MOST_PAIRS = 16, 6  # these bound the terms of that regression
_DETECTABLE = 0.02  # of the prices' standard deviation. One stock's own dividend or weight does more
_STANDARD_ERRORS = 5.0  # by chance, the largest of a few hundred t statistics is above this once in 5,000


class Swap(NamedTuple):
    """What swapping the groups did to the price, at the point where it did most."""

    is_symmetric: bool
    point: str
    price: float
    swapped: float


def candidate_groups(ranges: Mapping[str, tuple[float, float]]) -> Iterator[Groups]:
    """Ways to group inputs with equal ranges into stocks, likeliest first.

    All the families of one size come first, as a stock's spot and vol change places together. Three
    pairwise correlations go with the stock that each leaves out, so in reverse.
    """
    found = families(ranges)
    for size in sorted(set(map(len, found)), reverse=True):
        alike = [names for names in found if len(names) == size]
        whole = [names[::-1] if size == 3 and is_correlation(names[0]) else names for names in alike]
        fewer = combinations(whole, len(whole) - 1) if 2 < len(whole) <= _MOST_FAMILIES else ()
        for columns in dict.fromkeys([tuple(whole), *fewer, *zip(whole[:_MOST_FAMILIES])]):
            yield tuple(zip(*columns, strict=True))


def try_swaps(
    price: Callable[[Points], Prices], box: Box, groups: Groups, slack: float = 1e-9, is_precise: bool = False
) -> Swap:
    """Whether permuting the groups moves any price by more than `slack` times their spread, beyond noise.

    A swap of two groups and a rotation of all generate every permutation, so the points alternate them.
    A simulation is called again and again at the same points: a true gap stays as its noise averages out.
    That is spared if its prices are `is_precise`: far more so than its labels, and with standard errors.
    """
    points, swapped = _swapped_points(box, groups)
    spans = {name: np.ptp(ends) for name, ends in box.sampled.items()}

    def priced(at: Points, count: int, repeat: int) -> Prices:
        return price(box.filled({name: x[:count] + 1e-12 * repeat * spans[name] for name, x in at.items()}))

    for count, repeats in _STAGES[:3:2] if is_precise else _STAGES:
        results = [[priced(at, count, repeat) for at in (points, swapped)] for repeat in range(repeats)]
        prices = np.nan_to_num([[each.price for each in pair] for pair in results])  # repeat, order, point
        own, other = prices.mean(axis=0)
        gaps, allowed = np.abs(other - own), slack * prices.std()
        if gaps.max() <= allowed and count == _POINTS:
            is_symmetric = True
            break
        if is_precise:
            variance = np.nan_to_num([each.std for each in results[0]]).T ** 2 @ np.ones(2)
        elif repeats == 1:
            continue
        else:
            variance, stated = prices.var(axis=0, ddof=1).sum(axis=0) / repeats, results[0][0].std
            if stated is not None and rms(np.sqrt(variance)) < 0.05 * rms(stated):
                variance = 2.0 * np.nan_to_num(stated) ** 2  # all calls share their paths, so repeats agree
        # A point may have next to no noise by chance, so each variance is pooled with their mean.
        pooled = 0.8 * variance + 0.2 * variance.mean() + 1e-300
        ratio = np.mean(np.maximum(gaps - allowed, 0.0) ** 2 / pooled)
        is_symmetric = bool(ratio < _MEAN_SQUARE)
        if ratio > _HOPELESS:
            break
    row = int(np.argmax(gaps))
    return Swap(is_symmetric, describe_row(points, row), own[row], other[row])


def _swapped_points(box: Box, groups: Groups) -> tuple[dict[str, Column], dict[str, Column]]:
    ranges = dict(box.sampled)
    for names in zip(*groups, strict=True):
        lows, highs = zip(*(ranges[name] for name in names), strict=True)
        if max(lows) >= min(highs):
            raise InputError(
                f"structure.exchangeable: the ranges of {', '.join(names)} have nothing in common"
            )
        ranges |= dict.fromkeys(names, (max(lows), min(highs)))
    rng = generator(Stream.EXCHANGE)
    shares = {name: rng.uniform(0.02, 0.98, _POINTS) for name in ranges}
    # In the first points one group is in the middle and the others at an end, so that it alone decides
    # a worst-of or a best-of, and what sets it apart shows most.
    for place, name in enumerate(group[0] for group in groups):
        shares[name][:4] = 0.3 + 0.3 * shares[name][:4] if place == 0 else [0.97, 0.9, 0.03, 0.8]
    points = {name: low + (high - low) * shares[name] for name, (low, high) in ranges.items()}
    swap, rotation = [groups[1], groups[0], *groups[2:]], [*groups[1:], groups[0]]
    moves = zip(chain(*groups), chain(*swap), chain(*rotation), strict=True)
    is_odd = np.arange(_POINTS) % 2 == 1
    return points, points | {name: np.where(is_odd, points[two], points[one]) for name, one, two in moves}


class Asymmetry(NamedTuple):
    """What the order of the groups explains of some labels."""

    is_significant: bool
    size: float  # the RMS of the clearest such effect, over the prices' standard deviation
    detectable: float  # the least size that would be significant

    @property
    def confirms_none(self) -> bool:
        """Whether there is none, and the labels would have shown any that matters."""
        return not self.is_significant and bool(self.detectable < _DETECTABLE)


def asymmetry(labels: Dataset, groups: Groups) -> Asymmetry:
    """A score test of the prices against terms that change sign when two groups are swapped.

    With each row's groups sorted, a regression on random tanh units takes out most of what is symmetric.
    What it leaves, r, has nothing to do with the rows' own order if the groups are exchangeable. For each
    antisymmetric term g, with the same units taken out, `Σ r·g / √Σ (r·g)²` is then a standard normal.
    """
    rng = generator(Stream.EXCHANGE, 0, 1)
    labels = labels.take(rng.permutation(len(labels))[:_ROWS])
    members = np.array([[labels.inputs[name] for name in group] for group in groups])  # group, place, row
    members = (members - members.mean(axis=(0, 2), keepdims=True)) / members.std(axis=(0, 2), keepdims=True)
    others = [standardised(x) for name, x in labels.inputs.items() if name not in set(chain(*groups))]
    order = np.lexsort(members.transpose(1, 0, 2)[::-1], axis=0)
    x = np.vstack([*np.take_along_axis(members, order[:, None, :], axis=0), *others]).T
    count = min(len(labels) // 4, _MOST_UNITS)
    weights = rng.normal(0.0, x.shape[1] ** -0.5, (x.shape[1], count))
    units = np.tanh(x @ weights + rng.normal(0.0, 1.0, count))
    basis = np.linalg.qr(np.column_stack([np.ones(len(x)), x, units]))[0]

    prices = standardised(labels.price)
    fitted = basis @ (basis.T @ prices)
    terms = np.column_stack(
        [
            (first[place] ** power - second[place] ** power) * factor
            for first, second in list(pairwise(members))[:: 1 + len(members) // _MOST_PAIRS]
            for place in range(len(first))
            for power in (1, 2)
            for factor in (1.0, fitted, *(first + second), *others[:_MOST_FACTORS])
        ]
    )
    sizes = np.sqrt(np.mean(terms**2, axis=0)) + 1e-300
    terms = without(basis, terms)
    products, squares = (prices - fitted)[:, None] * terms, np.sum(terms**2, axis=0) + 1e-300
    # A residual of a billionth of the spread is rounding.
    errors = np.sqrt(np.sum(products**2, axis=0) + 1e-18 * squares)
    scores = np.abs(products.sum(axis=0)) / errors
    # Many small effects together: the sum of squares of independent scores is chi-squared.
    independent = np.linalg.svd(products / errors, full_matrices=False)
    jointly = independent.U[:, independent.S > 1e-3].sum(axis=0) ** 2
    excess = np.sum(jointly - 1.0) / np.sqrt(2.0 * len(jointly) + 1e-300)
    clearest, unit = int(np.argmax(scores)), errors / squares * sizes
    is_significant = bool(max(scores[clearest], excess) > _STANDARD_ERRORS)
    return Asymmetry(is_significant, scores[clearest] * unit[clearest], _STANDARD_ERRORS * np.median(unit))


def check_swaps(labeller: Labeller, groups: Groups) -> None:
    """Refuse groups that the pricer does not treat alike."""
    # The reference prices of a built-in simulation take far more paths than its labels.
    is_precise = not labeller.pricer.opaque and labeller.pricer.noise_dimensions() > 0
    swap = try_swaps(labeller.uncached, labeller.box, groups, _SLACK, is_precise=is_precise)
    if not swap.is_symmetric:
        raise InputError(
            f"structure.exchangeable: the pricer does not treat these groups alike: from {swap.point},"
            f" putting them in another order gives {swap.swapped:.6g}, not {swap.price:.6g}"
        )


def check_rows(labels: Dataset, groups: Groups) -> None:
    """Refuse groups whose order matters to the labels."""
    found = asymmetry(labels, groups)
    if found.is_significant and found.size > _SLACK:
        raise InputError(
            "structure.exchangeable: the labels depend on the order of these groups, by about"
            f" {found.size * labels.price.std():.2g}"
        )
