"""A trade's P&L as a function of its moves: GPs, parted wherever one move crosses a jump or a kink.

`x` has a row for each move and a column for each point.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from asymcli.core.box import Column
from asymcli.fitting.likelihood import Hyperparameters, most_likely_near
from asymcli.fitting.posterior import Posterior
from asymcli.maths.black import TINY

_GROWTH = 0.35  # of a piece's labels, at each step
_LEAST_STEP = 4
_CANDIDATES_PER_LABEL = 30
_LIKELIHOOD_LABELS = 200
_NOISE_LABELS = 100  # with fewer, fine structure may pass for noise
_ROUNDING = 1e-8  # less relative noise than this only steadies the arithmetic
_ROUGH = 3.0  # a leave-one-out error of so many deviations is no accident, and half of it is expected nearby
_TRUSTED_LABELS = 60  # with fewer, length scales are themselves in doubt, and deviations too small
_CUT_GAIN = 6.0  # a cut must make the deviations so many times smaller
_LEVELS = 100  # tried for a cut, along each move


class Offer(NamedTuple):
    """Points worth labelling together, and the largest deviation that they would address."""

    points: np.ndarray
    std: float


class Piece:
    """One GP. With too few labels to judge it, its error is taken to be `unknown`."""

    def __init__(self, x: np.ndarray, y: Column, before: Hyperparameters | None, unknown: float) -> None:
        self.judged = len(y) >= 6 + 2 * len(x)
        found = before or Hyperparameters("squared-exponential", np.full((len(x), 1), np.sqrt(len(x))), 1e-10)
        if self.judged and np.ptp(y):
            few = slice(None, None, -(-len(y) // _LIKELIHOOD_LABELS))
            found = most_likely_near(x[:, few], y[few] - y.mean(), found)
        self.posterior = Posterior(x, y, found)
        self.left_out, self.deviations = self.posterior.leave_one_out()
        # A GP takes a price to be equally rough everywhere, so its deviation follows the errors nearby.
        scores = np.abs(self.left_out) / np.maximum(self.deviations, TINY)
        self._factors = np.maximum(scores, 1.0) * (1.0 + (_TRUSTED_LABELS / len(y)) ** 2)
        rough = np.where(scores > _ROUGH, 0.5 * np.abs(self.left_out), 0.0)
        self._floors = rough if self.judged else np.full(len(y), unknown)

    @property
    def smooth(self) -> bool:
        found = self.posterior.found
        return found.kernel == "squared-exponential" and found.noise < _ROUNDING

    @property
    def noisy(self) -> bool:
        """Whether most of its error is what more labels would not remove."""
        seen = len(self.left_out) > _NOISE_LABELS and self.posterior.found.noise > _ROUNDING
        return seen and self.posterior.noise > 0.7 * float(np.median(self.deviations))

    def predict(self, x: np.ndarray) -> tuple[Column, Column]:
        (mean, std), nearest = self.posterior.predict(x), self.posterior.nearest(x)
        return mean, np.maximum(std * self._factors[nearest], self._floors[nearest])

    def offers(self, x: np.ndarray, std: Column) -> list[Offer]:
        if not len(std):
            return []
        if self.noisy:
            return [Offer(np.arange(len(std)), std.max())]
        count = max(int(_GROWTH * len(self.left_out)), _LEAST_STEP)
        best = np.argsort(-std, kind="stable")[: _CANDIDATES_PER_LABEL * count if self.judged else None]
        own = self.posterior.predict(x[:, best])[1]
        weights = std[best] / own if self.judged and own.all() else 1.0
        return [Offer(best[self.posterior.most_uncertain(x[:, best], count, weights)], std.max())]


@dataclass(frozen=True)
class Cut:
    """The price changes its nature somewhere in the gap from `low` to `high` of one move."""

    axis: int
    low: float
    high: float
    below: "Surface"
    above: "Surface"
    left_out: Column

    def predict(self, x: np.ndarray) -> tuple[Column, Column]:
        move, sides = x[self.axis], np.zeros((2, 2, x.shape[1]))
        for side, surface, here in zip(
            sides, (self.below, self.above), (move < self.high, move > self.low), strict=True
        ):
            if here.any():
                side[:, here] = surface.predict(x[:, here])
        (below, below_std), (above, above_std) = sides
        doubt = np.where((self.low < move) & (move < self.high), np.abs(above - below), 0.0)
        return np.where(2.0 * move < self.low + self.high, below, above), below_std + above_std + doubt

    def offers(self, x: np.ndarray, std: Column) -> list[Offer]:
        move, offers = x[self.axis], []
        for surface, here in ((self.below, move <= self.low), (self.above, move >= self.high)):
            points = np.flatnonzero(here)
            offers += [Offer(points[some], peak) for some, peak in surface.offers(x[:, here], std[here])]
        if len(gap := np.flatnonzero((self.low < move) & (move < self.high))):
            ranks = np.unique(len(gap) * np.arange(1, _LEAST_STEP) // _LEAST_STEP)
            offers.append(Offer(gap[np.argsort(move[gap], kind="stable")[ranks]], std[gap].max()))
        return offers


Surface = Piece | Cut


def fitted(x: np.ndarray, y: Column, before: Surface | None, unknown: float) -> Surface:
    """`before` was fitted to some of these labels. `unknown` is the error of a guess."""
    if isinstance(before, Cut):
        lower = _sides(x, y, before)
        below, above = (
            fitted(x[:, here], y[here], side, unknown)
            for side, here in ((before.below, lower), (before.above, ~lower))
        )
        return _cut(x, before.axis, lower, below, above)
    whole = Piece(x, y, before.posterior.found if before else None, unknown)
    return _parted(x, y, whole, unknown) if whole.judged and np.ptp(y) and not whole.smooth else whole


def _cut(x: np.ndarray, axis: int, lower: np.ndarray, below: Surface, above: Surface) -> Cut:
    left_out = np.empty(len(lower))
    left_out[lower], left_out[~lower] = below.left_out, above.left_out
    return Cut(axis, x[axis, lower].max(), x[axis, ~lower].min(), below, above, left_out)


def _sides(x: np.ndarray, y: Column, cut: Cut) -> np.ndarray:
    """Which labels lie below a cut, now that some are in its gap."""
    move = x[cut.axis]
    gap = np.flatnonzero((cut.low < move) & (move < cut.high))
    if not len(gap):
        return move <= cut.low
    below, above = (np.abs(side.predict(x[:, gap])[0] - y[gap]) for side in (cut.below, cut.above))
    ends = np.append(cut.low, move[gap])
    return move <= ends[np.where(move[gap] <= ends[:, None], below, above).sum(axis=1).argmin()]


def _parted(x: np.ndarray, y: Column, whole: Piece, unknown: float) -> Surface:
    """Cut at the step or the hinge that best explains what the GP finds hard, if that gains enough."""
    stride = -(-len(y) // _LEVELS)
    levels = [(axis, level) for axis, move in enumerate(x) for level in np.unique(move)[:-1:stride]]
    beyond = np.array([x[axis] - level for axis, level in levels])
    likeliest = {whole.posterior.explained_by(shapes).argmax() for shapes in (beyond > 0.0, beyond.clip(0.0))}
    best: Surface = whole
    needed = np.log(_CUT_GAIN)
    for axis, level in (levels[index] for index in sorted(likeliest)):
        lower = x[axis] <= level
        below, above = (Piece(x[:, here], y[here], None, unknown) for here in (lower, ~lower))
        # A side that is constant, as past a knock-out, must not outweigh the other without limit.
        gains = [
            -np.log(np.maximum(piece.deviations / whole.deviations[here], 1e-3))
            for piece, here in ((below, lower), (above, ~lower))
            if piece.judged
        ]
        if gains and (gain := np.concatenate(gains).mean()) > needed:
            best, needed = _cut(x, axis, lower, below, above), gain
    return best
