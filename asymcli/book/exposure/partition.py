"""A function of many labels as a tree of small GPs, each with its own length scales.

Fitting takes time in proportion to the labels, a prediction's does not grow with them, and the rough part of
a price near expiry does not spoil the smooth rest. `x` has a row for each coordinate and a column a point.
"""

from collections.abc import Iterator

import numpy as np

from asymcli import threads
from asymcli.book.surface import Cut, Piece, parted
from asymcli.core.box import Column
from asymcli.fitting.likelihood import Hyperparameters
from asymcli.fitting.posterior import Posterior
from asymcli.maths.black import TINY

_MOST_LABELS = 240  # in one leaf
_SHARES = (0.3, 0.5, 0.7)  # of a leaf's labels, at which it may be split
_GRADIENTS, _BUMP = 64, 0.02  # labels at which slopes are taken, and the step, of half their range
_BLOCK = 512  # points whose covariances with a leaf's labels fit in the processor's cache


class Node:
    """A leaf, which holds labels and their GP, until it has too many and becomes two `children`.

    Each has one more coordinate of its own: the combination of the others along which its slope changes most.
    A basket's or a spread's kink lies across no single input, and does lie across that.
    """

    def __init__(self, count: int, unknown: float = 0.0) -> None:
        """For `count` coordinates. `unknown` is the spread of its parent's labels."""
        self.children: tuple[Node, ...] = ()
        self.x, self.y = np.empty((count, 0)), np.empty(0)
        self._direction, self._unknown = np.zeros(count), unknown
        self._middle, self._half = np.zeros((count + 1, 1)), np.ones((count + 1, 1))
        self._found: Hyperparameters | None = None
        self._piece: Piece | None = None  # one GP on all its labels; None while they are all equal
        self._cut: Cut | None = None  # two, if a jump or a kink parts them. That then predicts
        self._normal, self._level = np.zeros(count), 0.0  # of the plane between its children

    def leaves(self, x: np.ndarray, rows: np.ndarray) -> Iterator[tuple["Node", np.ndarray]]:
        """Each leaf that some of these `rows` of points fall in, and which."""
        if not self.children:
            yield self, rows
            return
        is_below = (
            sum(self._normal[axis] * x[axis, rows] for axis in np.flatnonzero(self._normal)) <= self._level
        )
        for child, own in zip(self.children, (rows[is_below], rows[~is_below]), strict=True):
            if len(own):
                yield from child.leaves(x, own)

    def predict(self, x: np.ndarray) -> tuple[Column, Column]:
        """The mean, and the deviation of its error."""
        both = np.zeros((2, x.shape[1]))
        for leaf, rows in self.leaves(x, np.arange(x.shape[1])):
            if leaf._piece is None:
                # All n labels are equal, and by Laplace's rule the next differs with a chance of 1 / (n + 2).
                both[:, rows] = [[leaf.y[0]], [leaf._unknown / (len(leaf.y) + 2)]]
                continue
            for block in threads.blocks(len(rows), _BLOCK):
                both[:, rows[block]] = (leaf._cut or leaf._piece).predict(leaf._scaled(x[:, rows[block]]))
        return both[0], both[1]

    def wanted(self, x: np.ndarray, errors: Column) -> np.ndarray:
        """Which of these points a leaf would learn most from, given what their errors would cost."""
        if self._piece is None or self._cut:
            return np.arange(min(len(errors), self.step))
        scaled, posterior = self._scaled(x), self._piece.posterior
        weights = errors / np.maximum(posterior.predict(scaled)[1], TINY)
        return posterior.most_uncertain(scaled, self.step, weights / weights.max())

    @property
    def step(self) -> int:
        """The labels that a leaf takes at a time."""
        return max(len(self.y) // 3, 8)

    def add(self, x: np.ndarray, y: Column) -> None:
        """To a leaf, which is fitted again."""
        self.x, self.y = np.hstack([self.x, x]), np.concatenate([self.y, y])
        if not np.ptp(self.y) or (len(self.y) > _MOST_LABELS and self._piece and self._split()):
            return
        if self._piece:
            self._direction = self._sharpest(self._piece)
        lifted = self._lifted(self.x)
        before, spans = self._half, np.ptp(lifted, axis=1, keepdims=True)
        self._middle, self._half = (
            lifted.min(axis=1, keepdims=True) + spans / 2,
            np.where(spans, spans / 2, before),
        )
        # Length scales are in units of the labels' range, which has changed.
        found = self._found and self._found._replace(lengths=self._found.lengths * before / self._half)
        self._piece = Piece(self._scaled(self.x), self.y, found, float(np.ptp(self.y)))
        self._found, self._cut = self._piece.posterior.found, None
        if self._piece.judged and not self._piece.smooth:
            surface = parted(self._scaled(self.x), self.y, self._piece, float(np.ptp(self.y)))
            self._cut = surface if isinstance(surface, Cut) else None

    def _lifted(self, x: np.ndarray) -> np.ndarray:
        return np.vstack([x, self._direction @ x])

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        return (self._lifted(x) - self._middle) / self._half

    def _sharpest(self, piece: Piece) -> Column:
        """The first principal component of the fit's gradients at the labels, in the inputs' own units."""
        half, some = self._half[:-1], self.x[:, :: max(len(self.y) // _GRADIENTS, 1)]
        bumps = np.hstack([0.0 * half, _BUMP * np.diagflat(half)])
        points = (some[:, None, :] + bumps[:, :, None]).reshape(len(half), -1)
        values = piece.posterior.predict(self._scaled(points))[0].reshape(len(half) + 1, -1)
        gradients = values[1:] - values[0]
        first = np.linalg.svd(gradients - gradients.mean(axis=1, keepdims=True), full_matrices=False)[0][:, 0]
        return first / half[:, 0]

    def _split(self) -> bool:
        """Where two GPs with today's length scales predict each label best from the others."""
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
