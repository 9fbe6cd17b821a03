"""Pairs of rows, and how much of the price's change between them their derivatives explain."""

from dataclasses import dataclass

import numpy as np

from asymcli.labels.dataset import Dataset
from asymcli.labels.file_split import fingerprints, first_equal

ROWS = 2048  # a sample of this size is paired
FEWEST_ROWS = 48
FEWEST_VALUES = 5  # across a coarser grid, the derivatives at the ends say little about the change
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
    folds: np.ndarray  # of each of the two rows
    other: np.ndarray  # an orthonormal basis for what inputs with no derivative may explain

    def factors(self, sets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The factor for each set of columns that best explains the prices, and its standard error."""
        size = np.linalg.norm(self.shares @ sets, axis=0)
        size[size == 0] = 1
        instruments = self.instruments @ sets / size
        known = np.column_stack([self.shares @ sets / size, self.unexplained])
        whole = instruments.T @ known
        left_out = ((self.folds == fold).any(1) for fold in range(_FOLDS))
        moments = np.array([whole, *(whole - instruments[out].T @ known[out] for out in left_out)])
        excess = (np.linalg.pinv(moments[..., :-1], 1e-10) @ moments[..., -1:])[..., 0] / size
        return 1 + excess[0], np.sqrt(_FOLDS - 1) * excess[1:].std(0)

    def swapped(self, a: int, b: int) -> np.ndarray:
        """What would be unexplained if two columns changed places."""
        change = (self.steps[:, a] - self.steps[:, b]) * (self.slopes[:, a] - self.slopes[:, b])
        return self.unexplained + _without(self.other, change)


def pair_rows(labels: Dataset) -> tuple[list[str], list[Pairs]]:
    """The inputs whose derivatives can be checked, and sets of pairs ever further apart, if there are any."""
    if not labels.derivatives:
        return [], []
    distinct = np.sort(np.unique(fingerprints(labels, list(labels.inputs)), return_index=True)[1])
    sample = labels.take(np.random.default_rng(0).permutation(distinct)[:ROWS])
    numeric = {n: c for n, c in sample.inputs.items() if n not in sample.categories and np.ptp(c) > 0}
    names = [
        name
        for name, column in sample.derivatives.items()
        if name in numeric and column.any() and len(np.unique(numeric[name])) >= FEWEST_VALUES
    ]
    if not names or len(sample) < max(FEWEST_ROWS, 8 * len(numeric)):
        return [], []

    x = np.column_stack([numeric[name] for name in dict.fromkeys([*names, *numeric])])
    derivatives = np.column_stack([sample.derivatives[name] for name in names])
    standard = (x - x.mean(0)) / x.std(0)
    kinds = fingerprints(sample, list(sample.categories))
    distance = (standard**2).sum(1) - 2 * standard @ standard.T
    distance[kinds[:, None] != kinds] = np.inf
    np.fill_diagonal(distance, -np.inf)
    nearest = np.argsort(distance, axis=1)

    def nearby_slope(rows: np.ndarray, partners: np.ndarray) -> np.ndarray:
        neighbours = nearest[rows, 1 : _NEIGHBOURS + 1]
        return sum(derivatives[each] * (each != partners)[:, None] for each in neighbours.T) / _NEIGHBOURS

    def pairs(rank: int) -> Pairs:
        a = np.repeat(np.arange(len(x)), _PARTNERS)
        b = nearest[:, rank : rank + _PARTNERS].ravel()
        a, b = a[kinds[a] == kinds[b]], b[kinds[a] == kinds[b]]
        steps, slopes = (x[b] - x[a])[:, : len(names)], (derivatives[a] + derivatives[b]) / 2
        nearby = (nearby_slope(a, b) + nearby_slope(b, a)) / 2
        other = _basis((standard[b] - standard[a])[:, len(names) :], [nearby, standard[a] + standard[b]])
        return Pairs(
            steps,
            slopes,
            _without(other, sample.price[b] - sample.price[a] - (steps * slopes).sum(1)),
            _without(other, steps * slopes),
            _without(other, steps * nearby),
            np.column_stack([a, b]) % _FOLDS,
            other,
        )

    alike = int(np.median(np.bincount(first_equal(kinds))[first_equal(kinds)]))
    ranks = [rank for rank in (alike // 128, alike // 32, alike // 8, alike // 3) if rank > _PARTNERS]
    return names, [pairs(rank) for rank in (1, *ranks)]


def _basis(steps: np.ndarray, features: list[np.ndarray]) -> np.ndarray:
    """Each step times a slope of its own: constant, and linear in as many features as there is room for."""
    room = min(256, len(steps) // 16) // max(steps.shape[1], 1)
    slopes = np.column_stack([np.ones(len(steps)), *features])[:, : max(room, 1)]
    terms = (steps[:, :, None] * slopes[:, None, :]).reshape(len(steps), -1)
    size = np.linalg.norm(terms, axis=0)
    basis, weights, _ = np.linalg.svd(terms[:, size > 0] / size[size > 0], full_matrices=False)
    return basis[:, weights > 1e-8]


def _without(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - basis @ (basis.T @ values)
