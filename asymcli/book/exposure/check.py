"""One netting set at one date: its figures, and what fresh prices show of their errors.

With V the set's value on each of n paths, EE and ENE are the means of max(V, 0) and max(−V, 0), and PFE is
the ⌈n · (1 − confidence)⌉-th largest max(V, 0).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from asymcli.book.exposure.paths import Cells, Price
from asymcli.book.measures import tail_share
from asymcli.core.box import Column

DEVIATIONS = 3.0  # standard errors in each bound
_UNIFORM = 0.4  # this share of a check is drawn uniformly, in case the fit's variances are wrong
_PFE_AIM = 0.5  # the share of the tolerance that the bound on PFE may take
_PFE_TRIES = 4  # rounds spent on making the path that decides PFE exact, once its bound is met
_OWN_PATHS = 8  # twice the largest of so many normal errors is about three deviations
_OUTLIER = 6.0  # an error of so many standard deviations shows a feature that the fit has missed


def figures(value: Column, numeraire: Column, confidence: float) -> Column:
    """Return EE, ENE, discounted EE and PFE, from the value and the numeraire on each path."""
    return np.append(_terms(value, numeraire).mean(axis=1), _pfe(value, confidence))


def _terms(value: Column, numeraire: Column) -> np.ndarray:
    positive = np.maximum(value, 0.0)
    return np.array([positive, positive - value, positive / numeraire])


def _rank(count: int, confidence: float) -> int:
    """Return the position of the PFE among the values in rising order, counted from 0."""
    return count - math.ceil(count * tail_share(confidence))


def _pfe(value: Column, confidence: float) -> float:
    rank = _rank(len(value), confidence)
    return max(float(np.partition(value, rank)[rank]), 0.0)


@dataclass(frozen=True)
class Estimate:
    """One check's estimate of the true EE, ENE and discounted EE."""

    means: Column
    deviations: Column  # their standard errors
    cells: int
    least_probability: float  # the smallest that any cell had of being drawn
    score: float  # the size of the errors found, over the size that the fit expected


@dataclass
class Slice:
    """One netting set at one date. Its arrays are [position, path], for one unit of each live position."""

    date: int
    members: Sequence[int]  # the live positions, in rising order
    quantities: Column
    _numeraire: Column
    _confidence: float
    _price: Price

    def __post_init__(self) -> None:
        self.values = np.zeros((len(self.members), len(self._numeraire)))
        self.stds = np.zeros(self.values.shape, np.float32)
        self.known = np.zeros(self.values.shape, bool)
        self.path_scores: list[float] = []  # each revalued path's error, over the deviation expected of it

    @property
    def value(self) -> Column:
        """The netting set's value V on each path."""
        return self.quantities @ self.values

    @property
    def figures(self) -> Column:
        return figures(self.value, self._numeraire, self._confidence)

    @property
    def pfe_path(self) -> int:
        return int(np.argsort(self.value, kind="stable")[_rank(len(self._numeraire), self._confidence)])

    @property
    def is_exact(self) -> bool:
        return bool(self.known[self.quantities != 0].all())

    @property
    def mean_std(self) -> float:
        """Σ |quantity| · mean standard deviation: the error in EE if no errors cancelled."""
        return float(np.abs(self.quantities) @ self.stds.mean(axis=1))

    def take(self, means: np.ndarray, stds: np.ndarray) -> None:
        """Take a surrogate's means and standard deviations, for the cells that are not priced."""
        np.copyto(self.values, means, where=~self.known)
        np.copyto(self.stds, stds, where=~self.known)

    def revalue(self, paths: Mapping[int, np.ndarray]) -> None:
        """Price the given paths of each given row with the slow pricer."""
        new = {row: own for row, some in paths.items() if len(own := some[~self.known[row, some]])}
        asked = {self.members[row]: Cells.on(self.date, own) for row, own in new.items()}
        for (row, own), (_, prices) in zip(new.items(), self._price(asked), strict=True):
            self.values[row, own], self.stds[row, own], self.known[row, own] = prices, 0.0, True

    def check(self, count: int, rng: np.random.Generator) -> Estimate:
        """Price about `count` held-out cells, and estimate the true means from their errors.

        Cell i is drawn with a known probability pᵢ, which grows with its quantity and standard deviation. If
        its error changes its path's term by dᵢ, then Σ dᵢ / pᵢ estimates the change from all cells (the
        Horvitz–Thompson estimator), with variance Σ dᵢ² (1 − pᵢ) / pᵢ². As `count` grows, every pᵢ reaches 1.
        """
        is_open = ~self.known & (self.quantities != 0)[:, None]
        stds = (np.abs(self.quantities)[:, None] * self.stds).ravel()
        chances = is_open.ravel() * (_UNIFORM / (np.count_nonzero(is_open) or 1))
        chances += stds * ((1.0 - _UNIFORM) / (stds.sum() or 1.0))
        chances = np.minimum(chances * (count / (chances.sum() or 1.0)), 1.0)
        if 2 * count >= np.count_nonzero(is_open):
            chances = is_open.ravel().astype(float)
        least = float(chances.min(where=is_open.ravel(), initial=1.0))
        # Systematic sampling, which gives each position its share.
        reach = np.cumsum(chances)
        marks = np.arange(rng.uniform(0.01, 0.99), reach[-1], 1.0)
        drawn = np.unique(np.searchsorted(reach, marks))
        by_path = np.divide(stds**2 * (1.0 - chances), chances, where=chances > 0, out=reach * 0.0)
        by_path = by_path.reshape(self.values.shape).sum(axis=0)  # the variance that the fit expects
        (rows, paths), chances, stds = np.divmod(drawn, len(self._numeraire)), chances[drawn], stds[drawn]

        value, predicted = self.value, self.values[rows, paths]
        self.revalue({row: paths[rows == row] for row in np.unique(rows).tolist()})
        errors = self.quantities[rows] * (self.values[rows, paths] - predicted)
        before = _terms(value, self._numeraire)
        changes = _terms(value[paths] + errors, self._numeraire[paths]) - before[:, paths]
        weights = (1.0 - chances) / chances  # the unpriced cells that each drawn one stands for
        means = self.figures[:3] + changes @ weights / len(value)
        expected = float(stds**2 @ (weights / chances))
        score = math.sqrt(float(errors**2 @ (weights / chances)) / expected) if expected else 0.0
        # Few cells may have been drawn on the side of zero that a figure counts, or none.
        sides = np.array([value >= 0, value <= 0, (value >= 0) / self._numeraire**2])
        variances = np.maximum(changes**2 @ (weights / chances), score**2 * sides @ by_path)
        return Estimate(means, np.sqrt(variances) / len(value), len(drawn), least, score)

    def settle_pfe(self, allowed: float, score: float) -> tuple[float, bool]:
        """Revalue the paths that might decide PFE. Return its error bound, and whether any was an outlier.

        If each V is within b of the truth, the true PFE is between those of V − b and of V + b. Here b is
        three of the fit's standard deviations times `score`, until enough paths have shown their own errors.
        """
        value, held = self.value, np.flatnonzero(self.quantities)
        stds = np.sqrt(self.quantities**2 @ np.square(self.stds)) + 0.01 * allowed
        stds[self.known[held].all(axis=0)] = 0.0
        aim, rank, has_outlier = _PFE_AIM * allowed, _rank(len(value), self._confidence), False
        for step in range(len(value) + 1):
            # The latest paths are the most like those that are left, so their errors count.
            count = len(self.path_scores)
            seen = max(self.path_scores[-max(count // 2, _OWN_PATHS) :], default=0.0)
            reach = stds * (
                max(DEVIATIONS * score, 2 * seen) if count < _OWN_PATHS else seen * (1 + _OWN_PATHS / count)
            )
            pfe, low, high = (_pfe(each, self._confidence) for each in (value, value - reach, value + reach))
            bound, deciding = max(high - pfe, pfe - low), np.argpartition(value, rank)[rank]
            if bound <= aim and (not stds[deciding] or step >= (_PFE_TRIES if pfe else 1)):
                break
            gaps = np.abs(value - value[deciding])
            paths = np.flatnonzero(reach > gaps + aim) if bound > aim else np.empty(0, int)
            paths = np.union1d(paths[np.argsort(gaps[paths] / reach[paths])[: 1 + step**2 // 2]], [deciding])
            if not len(paths := paths[stds[paths] > 0]):
                break
            self.revalue(dict.fromkeys(held.tolist(), paths))
            errors = np.abs(self.quantities @ self.values[:, paths] - value[paths])
            self.path_scores += (errors / stds[paths]).tolist()
            has_outlier |= bool(np.any(errors > np.maximum(_OUTLIER * stds[paths], allowed)))
            value[paths], stds[paths] = self.quantities @ self.values[:, paths], 0.0
        return bound, has_outlier
