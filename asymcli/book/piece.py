"""A trade's P&L where it is smooth: one GP, whose deviation is held to the errors that it makes.

`x` has a row for each move and a column for each point.
"""

from typing import NamedTuple

import numpy as np

from asymcli.core.box import Column
from asymcli.fitting.likelihood import Hyperparameters, most_likely_near
from asymcli.fitting.posterior import Posterior
from asymcli.maths.black import TINY

_GROWTH = 0.3  # of a piece's labels, at each step
LEAST_STEP = 4
_CANDIDATES_PER_LABEL = 30
_LIKELIHOOD_LABELS = 200
_NOISE_LABELS = 100  # with fewer, fine structure may pass for noise
_ROUNDING = 1e-8  # less relative noise than this only steadies the arithmetic
_ROUGH = 3.0  # a leave-one-out error of so many deviations is no accident, and half of it is expected nearby
_TRUSTED_LABELS = 60  # with fewer, length scales are themselves in doubt, and deviations too small


class Offer(NamedTuple):
    """Points worth labelling together, and the largest deviation that they would address."""

    points: np.ndarray
    std: float


class Piece:
    """One GP. With too few labels to judge it, its error is taken to be `unknown`."""

    jump = 0.0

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
        # A jump shows as noise, or as a Matérn kernel that is short against the moves' range.
        self.smooth = not np.ptp(y) or (found.kernel == "squared-exponential" and found.noise < _ROUNDING)
        is_clean = self.smooth or not self.judged or (found.noise < _ROUNDING and found.lengths.min() > 1.0)
        self.unexplained = 0.0 if is_clean else max(self.posterior.noise, float(rough.max()))
        self._floors = rough if self.judged else np.full(len(y), unknown)

    @property
    def noisy(self) -> bool:
        """Whether most of its error is what more labels would not remove."""
        seen = len(self.left_out) > _NOISE_LABELS and self.posterior.found.noise > _ROUNDING
        return seen and self.posterior.noise > 0.7 * float(np.median(self.deviations))

    def predict(self, x: np.ndarray) -> tuple[Column, Column]:
        mean, std, nearest = self.posterior.predict(x)
        return mean, np.maximum(std * self._factors[nearest], self._floors[nearest])

    def offers(self, x: np.ndarray, std: Column) -> list[Offer]:
        if not len(std):
            return []
        if self.noisy:
            return [Offer(np.arange(len(std)), std.max())]
        count = max(int(_GROWTH * len(self.left_out)), LEAST_STEP)
        best = np.argsort(-std, kind="stable")[: _CANDIDATES_PER_LABEL * count if self.judged else None]
        own = self.posterior.predict(x[:, best])[1]
        weights = std[best] / own if self.judged and own.all() else 1.0
        return [Offer(best[self.posterior.most_uncertain(x[:, best], count, weights)], std.max())]
