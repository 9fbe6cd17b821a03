"""Pairs of rows, and how much of the price's change between them their derivatives explain."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from asymcli.labels.dataset import Dataset
from asymcli.labels.file.split import fingerprints, first_equal

FEWEST_ROWS = 48
FEWEST_VALUES = 5  # across a coarser grid, the derivatives at the ends say little about the change
_ROWS, _CELLS = 10_240, 100_000  # the most that are sampled
_BLOCK, _SMALLEST_BLOCK = 1024, 24
_REACHES = np.array([0, 0.03, 0.12, 0.35, 0.65])  # the share of a block that is nearer than the partner
_PARTNERS = 4
_NEIGHBOURS = 8
_FOLDS = 24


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
        dependent = size(_without(self.other, self.steps)) < 0.5 * size(self.steps)
        return ((own * nearby).sum(0) > 0.5 * size(own) * size(nearby)) & (dependent @ sets == 0)

    def swapped(self, a: int, b: int) -> np.ndarray:
        """What would be unexplained if two columns changed places."""
        change = (self.steps[:, a] - self.steps[:, b]) * (self.slopes[:, a] - self.slopes[:, b])
        return self.unexplained + _without(self.other, change)

    def misfit(self, unexplained: np.ndarray) -> float:
        """Its size against what is unexplained now. Absolute values keep a jump from counting for much."""
        now = np.abs(self.unexplained).sum()
        return np.abs(unexplained).sum() / now if now > 1e-9 * np.abs(self.shares).sum() else np.inf


def pair_rows(labels: Dataset) -> tuple[list[str], list[Pairs]]:
    """The inputs whose derivatives can be checked, and sets of pairs ever further apart, if there are any."""
    if not labels.derivatives:
        return [], []
    distinct = np.sort(np.unique(fingerprints(labels, list(labels.inputs)), return_index=True)[1])
    count = int(np.clip(_CELLS // len(labels.inputs), 8 * len(labels.inputs), _ROWS))
    sample = labels.take(np.random.default_rng(0).permutation(distinct)[:count])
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
            _without(other, sample.price[b] - sample.price[a] - (steps * slopes).sum(1)),
            _without(other, steps * slopes),
            _without(other, steps * nearby),
            [np.flatnonzero((a % _FOLDS == fold) | (b % _FOLDS == fold)) for fold in range(_FOLDS)],
            other,
        )

    return names, [pairs(reach) for reach in range(len(_REACHES))]


def _basis(steps: np.ndarray, features: list[np.ndarray]) -> np.ndarray:
    """Each step times a slope of its own: constant, and linear in as many features as there is room for."""
    room = min(64, len(steps) // 16) // max(steps.shape[1], 1)
    slopes = np.column_stack([np.ones(len(steps)), *features])[:, : max(room, 1)]
    terms = (steps[:, :, None] * slopes[:, None, :]).reshape(len(steps), -1)
    size = np.linalg.norm(terms, axis=0)
    basis, weights, _ = np.linalg.svd(terms[:, size > 0] / size[size > 0], full_matrices=False)
    return basis[:, weights > 1e-8]


def _without(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)
