"""A trade's P&L as a function of its moves: GPs, split wherever one move crosses a jump or a kink.

`x` is [move, point] throughout.
"""

from typing import NamedTuple

import numpy as np

from asymcli.core.box import Column
from asymcli.fitting.likelihood import Hyperparameters, most_likely_near
from asymcli.fitting.posterior import Posterior
from asymcli.maths.black import TINY

_GROWTH = 0.3  # of a piece's labels, at each step
LEAST_STEP = 4  # labels
_CANDIDATES_PER_LABEL = 30  # the least sure scenarios, among which a step chooses
_LIKELIHOOD_LABELS = 200  # each step of the likelihood costs their cube
_NOISE_LABELS = 100  # with fewer, fine structure may pass for noise
_ROUNDING = 1e-8  # less relative noise than this only steadies the arithmetic
_ROUGH = 3.0  # a leave-one-out error of so many deviations is no accident, and half of it is expected nearby
_TRUSTED_LABELS = 60  # with fewer, length scales are themselves in doubt, and deviations too small

_FALSE_CUTS = 3  # after so many, no other is tried
_CUT_GAIN = 6.0  # a cut must make the deviations so many times smaller
_LEVELS = 100  # tried for a cut, along each move
_TILTS = np.outer([-1, 1], 2.0 ** np.arange(-12, 2)).ravel()
_DECISIVE = 30.0  # a label belongs to the side that predicts it so many times better


class Proposal(NamedTuple):
    """Points worth labelling together, and the largest standard deviation among their candidates."""

    points: np.ndarray
    std: float


class Piece:
    """One GP, with variances raised to match its leave-one-out errors, or to `prior_std` on few labels."""

    jump = 0.0

    def __init__(self, x: np.ndarray, y: Column, before: Hyperparameters | None, prior_std: float) -> None:
        self.is_fitted = len(y) >= 6 + 2 * len(x)
        found = before or Hyperparameters("squared-exponential", np.full((len(x), 1), np.sqrt(len(x))), 1e-10)
        if self.is_fitted and np.ptp(y):
            few = slice(None, None, -(-len(y) // _LIKELIHOOD_LABELS))
            found = most_likely_near(x[:, few], y[few] - y.mean(), found)
        self.posterior = Posterior(x, y, found)
        self.left_out, self.deviations = self.posterior.leave_one_out()
        # A GP takes a price to be equally rough everywhere, so its deviation follows the errors nearby.
        scores = np.abs(self.left_out) / np.maximum(self.deviations, TINY)
        self._factors = np.maximum(scores, 1.0) * (1.0 + (_TRUSTED_LABELS / len(y)) ** 2)
        rough = np.where(scores > _ROUGH, 0.5 * np.abs(self.left_out), 0.0)
        # A jump shows as noise, or as a Matérn kernel that is short against the moves' range.
        self.smooth = not np.ptp(y) or (found.kernel == "squared-exponential" and found.noise < _ROUNDING)
        is_long = found.noise < _ROUNDING and found.lengths.min() > 1.0
        is_clean = self.smooth or is_long or not self.is_fitted
        self.unexplained = 0.0 if is_clean else max(self.posterior.noise, float(rough.max()))
        self._floors = rough if self.is_fitted else np.full(len(y), prior_std)

    @property
    def noisy(self) -> bool:
        """Whether most of its error is noise, which more labels would not remove."""
        seen = len(self.left_out) > _NOISE_LABELS and self.posterior.found.noise > _ROUNDING
        return seen and self.posterior.noise > 0.7 * float(np.median(self.deviations))

    def predict(self, x: np.ndarray) -> tuple[Column, Column]:
        mean, std, nearest = self.posterior.predict(x)
        return mean, np.maximum(std * self._factors[nearest], self._floors[nearest])

    def proposals(self, x: np.ndarray, std: Column) -> list[Proposal]:
        """Choose the next labels among the points `x`, whose standard deviations are `std`."""
        if not len(std):
            return []
        if self.noisy:
            return [Proposal(np.arange(len(std)), std.max())]
        count = max(int(_GROWTH * len(self.left_out)), LEAST_STEP)
        best = np.argsort(-std, kind="stable")[: _CANDIDATES_PER_LABEL * count if self.is_fitted else None]
        own = self.posterior.predict(x[:, best])[1]
        weights = std[best] / own if self.is_fitted and own.all() else 1.0
        return [Proposal(best[self.posterior.most_uncertain(x[:, best], count, weights)], std.max())]


class Cut:
    """Two surfaces that meet at a jump or a kink, at one level of the move `axis`.

    The boundary may in truth be tilted. A point is undecided while some tilted plane separates the labels as
    well and puts it on the other side, and its standard deviation then includes the jump.
    """

    def __init__(
        self, x: np.ndarray, axis: int, lower: np.ndarray, below: "Surface", above: "Surface"
    ) -> None:
        self.axis, self.below, self.above = axis, below, above
        self.low, self.high = x[axis, lower].max(), x[axis, ~lower].min()
        self.unexplained: float = max(below.unexplained, above.unexplained)
        self.left_out = np.empty(len(lower))
        self.left_out[lower], self.left_out[~lower] = below.left_out, above.left_out
        # Near a kink the sides barely differ, so the last label of either may yet belong to the other.
        self._edge_errors = [
            np.abs(self.left_out[x[axis] == edge]).min()
            if isinstance(side, Piece) and side.is_fitted
            else 0.0
            for side, edge in ((below, self.low), (above, self.high))
        ]
        edges = x[:, (x[axis] == self.low) | (x[axis] == self.high)]
        step = float(np.abs(above.predict(edges)[0] - below.predict(edges)[0]).max())
        self.jump: float = max(step, below.jump, above.jump)  # the largest at any of its cuts
        units = np.eye(len(x))
        planes = units[axis] + np.vstack([0.0 * units[0], *np.delete(units, axis, 0) * _TILTS[:, None, None]])
        lows, highs = (planes @ x[:, lower]).max(axis=1), (planes @ x[:, ~lower]).min(axis=1)
        parts = lows < highs
        self._planes, self._lows, self._highs = planes[parts], lows[parts, None], highs[parts, None]

    def _may_be(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whether each point may be below, and whether it may be above."""
        heights = self._planes @ x
        return (heights < self._highs).any(axis=0), (heights > self._lows).any(axis=0)

    def predict(self, x: np.ndarray) -> tuple[Column, Column]:
        sides, may_be = np.zeros((2, 2, x.shape[1])), self._may_be(x)
        for side, surface, here in zip(sides, (self.below, self.above), may_be, strict=True):
            if here.any():
                side[:, here] = surface.predict(x[:, here])
        (below, below_std), (above, above_std) = sides
        jump_risk = np.where(may_be[0] & may_be[1], np.abs(above - below), 0.0)
        # What one side cannot explain may be a jump that reaches into the other.
        std = np.maximum(below_std + above_std + jump_risk, self.unexplained)
        return np.where(2.0 * x[self.axis] < self.low + self.high, below, above), std

    def proposals(self, x: np.ndarray, std: Column) -> list[Proposal]:
        """Return each side's proposals, and one that narrows the gap between the sides."""
        (below, above), proposals = self._may_be(x), []
        for surface, here in ((self.below, ~above), (self.above, ~below)):
            own = surface.proposals(x[:, here], std[here])
            proposals += [Proposal(np.flatnonzero(here)[some], peak) for some, peak in own]
        if (below & above).any():
            peak = std[below & above].max()
            undecided = np.flatnonzero(below & above & (std >= 0.1 * peak))
            ranks = np.unique(len(undecided) * np.arange(1, LEAST_STEP + 1) // (LEAST_STEP + 1))
            ordered = undecided[np.argsort(x[self.axis, undecided], kind="stable")]
            proposals.append(Proposal(ordered[ranks], peak))
        return proposals

    def lower(self, x: np.ndarray, y: Column) -> np.ndarray | None:
        """Return which of a larger set of labels lie below the cut, or None if no level separates them."""
        move, (below, above) = x[self.axis], (side.predict(x) for side in (self.below, self.above))
        errors = np.abs([below[0] - y, above[0] - y])
        errors += (move == [[self.low], [self.high]]) * np.array(self._edge_errors)[:, None]
        gap = (self.low <= move) & (move <= self.high)
        ends = np.append(move[gap], move[move < self.low].max(initial=move.min()))
        ends = ends[ends < move.max()]
        costs = np.where(move[gap] <= ends[:, None], errors[0, gap], errors[1, gap]).sum(axis=1)
        lower = move <= ends[costs.argmin()]
        (own, other), std = np.where(lower, errors, errors[::-1]), np.where(lower, below[1], above[1])
        return None if np.any((own > _DECISIVE * other) & (own > std)) else lower


Surface = Piece | Cut


class Fitter:
    """Fits one trade again as its labels grow, and remembers how often a cut has proved false."""

    def __init__(self) -> None:
        self._surface: Surface | None = None
        self._false_cuts = 0

    def fit(self, x: np.ndarray, y: Column) -> Surface:
        before, prior_std = self._surface, float(np.ptp(y))
        surface = self._fitted(x, y, before, prior_std)
        if isinstance(before, Cut) and isinstance(surface, Cut) and surface.unexplained:
            # A cut made on few labels may be misplaced.
            afresh = self._fitted(x, y, None, prior_std)
            surface = afresh if afresh.unexplained < surface.unexplained else surface
        self._surface = surface
        return surface

    def _fitted(
        self, x: np.ndarray, y: Column, before: Surface | None, prior_std: float, depth: int = 0
    ) -> Surface:
        if isinstance(before, Cut):
            lower = before.lower(x, y)
            if lower is None:
                self._false_cuts += 1
                return self._fitted(x, y, None, prior_std, depth)
        else:
            whole = Piece(x, y, before.posterior.found if before else None, prior_std)
            may_cut = depth < 2 and self._false_cuts < _FALSE_CUTS and whole.is_fitted and not whole.smooth
            before = split_at_break(x, y, whole, prior_std) if may_cut else whole
            if isinstance(before, Piece):
                return before
            lower = x[before.axis] <= before.low
        sides = (before.below, lower), (before.above, ~lower)
        below, above = (self._fitted(x[:, at], y[at], side, prior_std, depth + 1) for side, at in sides)
        # A cut within a cut must leave nothing rough, or they could climb a slanted jump like stairs.
        if depth and not all(
            isinstance(side, Piece) and side.is_fitted and side.smooth for side in (below, above)
        ):
            return Piece(x, y, None, prior_std)
        return Cut(x, before.axis, lower, below, above)


def split_at_break(x: np.ndarray, y: Column, whole: Piece, prior_std: float) -> Surface:
    """Cut at the step or hinge that best explains the GP's residuals, if that gains enough."""
    stride = -(-len(y) // _LEVELS)
    levels = [(axis, level) for axis, move in enumerate(x) for level in np.unique(move)[:-1:stride]]
    beyond = np.array([x[axis] - level for axis, level in levels])
    likeliest = {whole.posterior.explained_by(shapes).argmax() for shapes in (beyond > 0.0, beyond.clip(0.0))}
    best: Surface = whole
    needed = np.log(_CUT_GAIN)
    for axis, level in (levels[index] for index in sorted(likeliest)):
        lower = x[axis] <= level
        below, above = (Piece(x[:, here], y[here], None, prior_std) for here in (lower, ~lower))
        # A side that is constant, as past a knock-out, must not outweigh the other without limit.
        gains = [
            -np.log(np.maximum(piece.deviations / whole.deviations[here], 1e-3))
            for piece, here in ((below, lower), (above, ~lower))
            if piece.is_fitted
        ]
        if gains and (gain := np.concatenate(gains).mean()) > needed:
            best, needed = Cut(x, axis, lower, below, above), gain
    return best
