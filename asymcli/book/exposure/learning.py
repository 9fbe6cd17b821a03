"""A surrogate for each product and state, and the choice of the cells at which the pricer labels them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from asymcli import threads
from asymcli.book.exposure.partition import Node
from asymcli.book.exposure.paths import Cells, Paths, Position, Price
from asymcli.book.exposure.products import find_levels, find_products, state
from asymcli.book.moves import spread_out
from asymcli.core.box import Column

_FIRST_LABELS = 24  # and four more for each coordinate
_FLAT_LABELS = 299  # so many random ones find, at 95% confidence, what touches one cell in a hundred
_CANDIDATES = 4  # for each label. They are drawn by their error, so that rare outliers do not take every one
_MARKED = 0.6  # of the error is in the leaves that get labels in one round
_TASK_CELLS = 50_000

Key = tuple[int, int]
"""A product, and the state that barriers have put it in."""


@dataclass
class Pool:
    """Cells of one surrogate that stand for all of its cells, and what it now predicts there."""

    key: Key
    x: np.ndarray
    positions: np.ndarray
    dates: np.ndarray
    paths: np.ndarray
    mean: Column = field(init=False)
    std: Column = field(init=False)
    is_labelled: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.mean, self.std = np.zeros((2, len(self.paths)))
        self.is_labelled = np.zeros(len(self.paths), bool)


class Surrogates:
    """The value of one unit of any position in any cell, and the deviation of its error."""

    def __init__(self, positions: Sequence[Position], paths: Paths, price: Price, seed: int) -> None:
        self._positions, self._paths, self._price = positions, paths, price
        self._rng = np.random.default_rng([seed, 0])
        self._levels = find_levels(positions, paths, price)
        self.products = find_products(positions, self._levels, paths)
        self._product = {member: index for index, each in enumerate(self.products) for member in each.members}
        self._trees: dict[Key, Node] = {}
        self.labels = 0

    def pools(self, cells: Mapping[int, Cells]) -> list[Pool]:
        """These cells of each position, by their surrogate. One that is new gets its first labels."""
        pools = self._gathered(cells)
        first = {}
        for index, pool in enumerate(pools):
            if pool.key in self._trees:
                continue
            low, high = pool.x.min(axis=1), pool.x.max(axis=1)
            self._trees[pool.key] = Node(len(low))
            # Half are at the edges and half where the cells are.
            count, scaled = (
                _FIRST_LABELS // 2 + 2 * len(low),
                pool.x / np.where(high > low, high - low, 1)[:, None],
            )
            first[index] = np.union1d(
                spread_out(scaled, count), self._rng.permutation(len(pool.paths))[:count]
            )
        self.label(pools, first)
        flat = [index for index in first if not np.ptp(pools[index].mean)]
        self.label(pools, {index: self._unlabelled(pools[index])[:_FLAT_LABELS] for index in flat})
        for index, pool in enumerate(pools):
            if index not in first:
                pool.mean, pool.std = self._trees[pool.key].predict(pool.x)
        return pools

    def predict(self, members: Sequence[int], date: int) -> tuple[np.ndarray, np.ndarray]:
        """The means and deviations at one date, with a row for each position and a column for each path."""
        cells, rows = Cells.on(date, np.arange(len(self._paths))), {m: row for row, m in enumerate(members)}
        means = np.zeros((len(members), len(self._paths)))
        stds = np.zeros(means.shape, np.float32)

        def fill(some: Sequence[int]) -> list[int]:
            unseen = []
            for pool in self._gathered(dict.fromkeys(some, cells)):
                if pool.key in self._trees:
                    distinct, inverse = np.unique(pool.positions, return_inverse=True)
                    places = np.array([rows[member] for member in distinct])[inverse], pool.paths
                    means[places], stds[places] = self._trees[pool.key].predict(pool.x)
                else:  # a state that is too rare to have been in any pool
                    unseen += np.unique(pool.positions).tolist()
            return unseen

        ordered = sorted(members, key=self._product.__getitem__)
        tasks = [ordered[some] for some in threads.blocks(len(members), _TASK_CELLS // len(self._paths) or 1)]
        for unseen in list(threads.in_order(fill, tasks)):
            if unseen:
                self.pools(dict.fromkeys(unseen, cells))
                fill(unseen)
        return means, stds

    def refine(self, pools: Sequence[Pool], costs: np.ndarray) -> int:
        """Label the leaves with the most error for each call, and say how many labels that took.

        `costs` has a row for each position and a column for each date: what a unit of error costs there.
        """
        offers = []
        for index, pool in enumerate(pools):
            errors = costs[pool.positions, pool.dates] * pool.std
            for leaf, rows in self._trees[pool.key].leaves(pool.x, np.flatnonzero(errors > 0)):
                if len(rows):
                    offers.append((errors[rows].sum(), leaf, index, rows, errors[rows]))
        offers.sort(key=lambda offer: -offer[0] / offer[1].step)
        masses = np.cumsum([0.0] + [offer[0] for offer in offers])
        chosen: dict[int, list[int]] = {}
        for _, leaf, index, rows, errors in offers[: np.searchsorted(masses, _MARKED * masses[-1])]:
            # Without replacement, in proportion to the errors.
            drawn = np.argsort(self._rng.exponential(size=len(rows)) / errors)[: _CANDIDATES * leaf.step]
            wanted = leaf.wanted(pools[index].x[:, rows[drawn]], errors[drawn])
            chosen.setdefault(index, []).extend(rows[drawn[wanted]])
        self.label(pools, {index: np.array(rows) for index, rows in chosen.items()})
        return sum(map(len, chosen.values()))

    def label(self, pools: Sequence[Pool], chosen: Mapping[int, np.ndarray]) -> None:
        """Price these rows of these pools, all in one request, and fit the leaves that they fall in."""
        if not (chosen := {index: rows for index, rows in chosen.items() if len(rows)}):
            return
        positions, dates, paths = (
            np.concatenate([getattr(pools[index], name)[rows] for index, rows in chosen.items()])
            for name in ("positions", "dates", "paths")
        )
        own, prices = dict(_by_value(positions)), np.empty(len(positions))
        for position, column in self._price({p: Cells(dates[rows], paths[rows]) for p, rows in own.items()}):
            prices[own[position]] = column
        parts = np.split(prices, np.cumsum([len(rows) for rows in chosen.values()]))
        for (index, rows), values in zip(chosen.items(), parts, strict=False):
            self.teach(pools[index], rows, values)

    def teach(self, pool: Pool, rows: np.ndarray, prices: Column) -> None:
        """Take the pricer's values at these rows of a pool."""
        self.labels += len(rows)
        pool.is_labelled[rows], pool.mean[rows] = True, prices
        tree = self._trees[pool.key]

        def fit(task: tuple[Node, np.ndarray]) -> None:
            leaf, members = task
            if len(new := np.intersect1d(members, rows, assume_unique=True)):
                leaf.add(pool.x[:, new], pool.mean[new])
                free = members[~pool.is_labelled[members]]
                pool.mean[free], pool.std[free] = leaf.predict(pool.x[:, free]) if len(free) else (0.0, 0.0)

        list(threads.in_order(fit, list(tree.leaves(pool.x, np.arange(len(pool.paths))))))
        pool.std[rows] = 0.0

    def _unlabelled(self, pool: Pool) -> np.ndarray:
        return self._rng.permutation(np.flatnonzero(~pool.is_labelled))

    def _gathered(self, cells: Mapping[int, Cells]) -> list[Pool]:
        parts: dict[Key, list[tuple[np.ndarray, ...]]] = {}
        for member, own in cells.items():
            trade, product = self._positions[member].contract, self._product[member]
            points = self._paths.points(trade, own)
            x = self.products[product].coordinates(points, own)
            kinds = {name: shock.kind for name, shock in trade.shocks.items()}
            for passed, rows in _by_value(state(self._levels[member], kinds, points, len(own.paths))):
                part = x[:, rows], np.full(len(rows), member), own.dates[rows], own.paths[rows]
                parts.setdefault((product, passed), []).append(part)
        return [Pool(key, *map(np.hstack, zip(*each, strict=True))) for key, each in sorted(parts.items())]


def _by_value(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct whole number, and where it stands."""
    order = np.argsort(values, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(values) else ():
        yield int(values[rows[0]]), rows
