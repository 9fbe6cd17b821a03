"""A surrogate for each product and barrier state, and the choice of the cells at which it is labelled.

Fitting takes time in proportion to the labels, a prediction's does not grow with them, and the rough part of
a price near expiry does not spoil the smooth rest. `x` has a row for each coordinate and a column a point.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from asymcli import threads
from asymcli.book.exposure.paths import Cells, Paths, Price
from asymcli.book.exposure.products import find_levels, find_products, state
from asymcli.book.measures import FLAT_LABELS
from asymcli.book.proxy import spread_out
from asymcli.book.surface import Cut, Piece, split_at_break
from asymcli.book.trades import Position
from asymcli.core.box import Column
from asymcli.core.streams import Stream, generator
from asymcli.fitting.likelihood import Hyperparameters
from asymcli.fitting.posterior import Posterior
from asymcli.maths.black import TINY

_MOST_LABELS = 240  # in one leaf, since a fit takes time in their cube
_SHARES = (0.3, 0.5, 0.7)  # of a leaf's labels, at which it may be split
_GRADIENTS, _BUMP = 64, 0.02  # labels at which slopes are taken, and the step, of half their range
_BLOCK = 512  # points whose covariances with a leaf's labels fit in the processor's cache

_FIRST_LABELS = 24  # and four more for each coordinate
_CANDIDATES = 4  # for each label. They are drawn by their error, so that rare outliers do not take every one
_REFINED_SHARE = 0.6  # each round labels the worst leaves, until they hold this share of the error
_TASK_CELLS = 50_000  # positions times paths in one thread's task, which bounds its memory

Key = tuple[int, int]
"""A product, and the state that barriers have put it in."""


class Node:
    """A node of the tree. A leaf holds labels and their GP, and splits in two when it has too many.

    Each leaf adds one coordinate of its own: the direction in which its gradient varies most. A basket's or a
    spread's kink is not aligned with any one input, but it is with that direction.
    """

    def __init__(self, count: int, prior_std: float = 0.0) -> None:
        """Start a leaf on `count` coordinates. `prior_std` is the spread of its parent's labels."""
        self.children: tuple[Node, ...] = ()
        self.x, self.y = np.empty((count, 0)), np.empty(0)
        self._direction, self._prior_std = np.zeros(count), prior_std
        self._middle, self._half = np.zeros((count + 1, 1)), np.ones((count + 1, 1))
        self._found: Hyperparameters | None = None
        self._piece: Piece | None = None  # one GP on all its labels; None while they are all equal
        self._cut: Cut | None = None  # two, if a jump or a kink parts them. That then predicts
        self._normal, self._level = np.zeros(count), 0.0  # of the plane between its children

    def leaves(self, x: np.ndarray, rows: np.ndarray) -> Iterator[tuple["Node", np.ndarray]]:
        """Yield each leaf that some of the points `x[:, rows]` fall in, with those rows."""
        if not self.children:
            yield self, rows
            return
        height = sum(self._normal[axis] * x[axis, rows] for axis in np.flatnonzero(self._normal))
        is_below = height <= self._level
        for child, own in zip(self.children, (rows[is_below], rows[~is_below]), strict=True):
            if len(own):
                yield from child.leaves(x, own)

    def predict(self, x: np.ndarray) -> tuple[Column, Column]:
        """Return the mean and the standard deviation at each point."""
        both = np.zeros((2, x.shape[1]))
        for leaf, rows in self.leaves(x, np.arange(x.shape[1])):
            if leaf._piece is None:
                # All n labels are equal, and by Laplace's rule the next differs with a chance of 1 / (n + 2).
                both[:, rows] = [[leaf.y[0]], [leaf._prior_std / (len(leaf.y) + 2)]]
                continue
            for block in threads.blocks(len(rows), _BLOCK):
                both[:, rows[block]] = (leaf._cut or leaf._piece).predict(leaf._scaled(x[:, rows[block]]))
        return both[0], both[1]

    def wanted(self, x: np.ndarray, errors: Column) -> np.ndarray:
        """Return the indices of the points that a leaf should label next, given their weighted errors."""
        if self._piece is None or self._cut:
            return np.arange(min(len(errors), self.step))
        scaled, posterior = self._scaled(x), self._piece.posterior
        weights = errors / np.maximum(posterior.predict(scaled)[1], TINY)
        return posterior.most_uncertain(scaled, self.step, weights / weights.max())

    @property
    def step(self) -> int:
        """The number of labels that a leaf takes in one round."""
        return max(len(self.y) // 3, 8)

    def add(self, x: np.ndarray, y: Column) -> None:
        """Add labels to a leaf, and fit or split it."""
        self.x, self.y = np.hstack([self.x, x]), np.concatenate([self.y, y])
        if not np.ptp(self.y) or (len(self.y) > _MOST_LABELS and self._piece and self._split()):
            return
        if self._piece:
            self._direction = self._ridge_direction(self._piece)
        lifted = self._lifted(self.x)
        before, spans = self._half, np.ptp(lifted, axis=1, keepdims=True)
        self._middle = lifted.min(axis=1, keepdims=True) + spans / 2
        self._half = np.where(spans, spans / 2, before)
        # Length scales are in units of the labels' range, which has changed.
        found = self._found and self._found._replace(lengths=self._found.lengths * before / self._half)
        self._piece = Piece(self._scaled(self.x), self.y, found, float(np.ptp(self.y)))
        self._found, self._cut = self._piece.posterior.found, None
        if self._piece.is_fitted and not self._piece.smooth:
            surface = split_at_break(self._scaled(self.x), self.y, self._piece, float(np.ptp(self.y)))
            self._cut = surface if isinstance(surface, Cut) else None

    def _lifted(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([x, self._direction @ x])

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        return (self._lifted(x) - self._middle) / self._half

    def _ridge_direction(self, piece: Piece) -> Column:
        """The first principal component of the fit's gradients at the labels, in the inputs' own units."""
        half, some = self._half[:-1], self.x[:, :: max(len(self.y) // _GRADIENTS, 1)]
        bumps = np.hstack([0.0 * half, _BUMP * np.diagflat(half)])
        points = (some[:, None, :] + bumps[:, :, None]).reshape(len(half), -1)
        values = piece.posterior.predict(self._scaled(points))[0].reshape(len(half) + 1, -1)
        gradients = values[1:] - values[0]
        first = np.linalg.svd(gradients - gradients.mean(axis=1, keepdims=True), full_matrices=False)[0][:, 0]
        return first / half[:, 0]

    def _split(self) -> bool:
        """Split where the two sides have the least leave-one-out error. Return whether it did."""
        x, lifted = self._scaled(self.x), self._lifted(self.x)

        def loss(is_below: np.ndarray) -> float:
            sides = (Posterior(x[:, here], self.y[here], self._found) for here in (is_below, ~is_below))
            return sum(float(np.abs(side.leave_one_out()[0]).sum()) for side in sides)

        cuts = {
            (axis, level): loss(is_below)
            for axis, row in enumerate(lifted)
            for level in np.unique(np.quantile(row, _SHARES, method="lower")).tolist()
            if 0.15 < (is_below := row <= level).mean() < 0.85
        }
        # A jump between two dates or two trades is placed exactly, and is the best split of all.
        if self._cut and len(np.unique(row := x[self._cut.axis])) < 0.8 * len(row):
            is_below = row < (self._cut.low + self._cut.high) / 2
            if min(is_below.sum(), (~is_below).sum()) > 2 * len(x) + 6:
                cuts[self._cut.axis, lifted[self._cut.axis, is_below].max()] = 0.0
        if not cuts:
            return False
        axis, level = min(cuts, key=lambda cut: cuts[cut])
        row, self._normal = lifted[axis], self._lifted(np.eye(len(self.x)))[axis]
        self._level = (level + row[row > level].min()) / 2
        self.children = tuple(Node(len(self.x), float(self.y.std())) for _ in range(2))
        for child, here in zip(self.children, (row <= level, row > level), strict=True):
            child._found, child._half, child._direction = self._found, self._half, self._direction
            child.add(self.x[:, here], self.y[here])
        self.x, self.y, self._piece, self._cut = self.x[:, :0], self.y[:0], None, None
        return True


@dataclass
class Pool:
    """A sample of one surrogate's cells, from which labels are chosen, with its predictions there."""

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
    """Predicts the value of one unit of any position in any cell, with a standard deviation."""

    def __init__(self, positions: Sequence[Position], paths: Paths, price: Price, seed: int) -> None:
        self._positions, self._paths, self._price = positions, paths, price
        self._rng = generator(Stream.BOOK_LABELS, seed)
        self._levels = find_levels(positions, paths, price)
        self.products = find_products(positions, self._levels, paths)
        self._product = {member: index for index, each in enumerate(self.products) for member in each.members}
        self._trees: dict[Key, Node] = {}
        self.labels = 0

    def pools(self, cells: Mapping[int, Cells]) -> list[Pool]:
        """Group each position's `cells` by their surrogate, and give any new surrogate its first labels."""
        pools = self._gathered(cells)
        first = {}
        for index, pool in enumerate(pools):
            if pool.key in self._trees:
                continue
            low, high = pool.x.min(axis=1), pool.x.max(axis=1)
            self._trees[pool.key] = Node(len(low))
            # Half are at the edges and half where the cells are.
            count = _FIRST_LABELS // 2 + 2 * len(low)
            edges = spread_out(pool.x / np.where(high > low, high - low, 1)[:, None], count)
            first[index] = np.union1d(edges, self._rng.permutation(len(pool.paths))[:count])
        self.label(pools, first)
        flat = {i: np.flatnonzero(~pools[i].is_labelled) for i in first if not np.ptp(pools[i].mean)}
        self.label(pools, {index: self._rng.permutation(free)[:FLAT_LABELS] for index, free in flat.items()})
        for index, pool in enumerate(pools):
            if index not in first:
                pool.mean, pool.std = self._trees[pool.key].predict(pool.x)
        return pools

    def predict(self, members: Sequence[int], date: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the means and standard deviations at one date, each as [position, path]."""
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
        """Label the leaves with the most error for each call, and return the number of new labels.

        `costs` is [position, date]: the weight of a unit of error there.
        """
        proposals = []
        for index, pool in enumerate(pools):
            errors = costs[pool.positions, pool.dates] * pool.std
            for leaf, rows in self._trees[pool.key].leaves(pool.x, np.flatnonzero(errors > 0)):
                if len(rows):
                    proposals.append((errors[rows].sum(), leaf, index, rows, errors[rows]))
        proposals.sort(key=lambda each: -each[0] / each[1].step)
        masses = np.cumsum([0.0] + [each[0] for each in proposals])
        chosen: dict[int, list[int]] = {}
        for _, leaf, index, rows, errors in proposals[: np.searchsorted(masses, _REFINED_SHARE * masses[-1])]:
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
            self.add_labels(pools[index], rows, values)

    def add_labels(self, pool: Pool, rows: np.ndarray, prices: Column) -> None:
        """Record the pricer's values at these rows of a pool, and refit the leaves that they fall in."""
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
    """Yield each distinct whole number, with the indices that hold it."""
    order = np.argsort(values, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(values) else ():
        yield int(values[rows[0]]), rows
