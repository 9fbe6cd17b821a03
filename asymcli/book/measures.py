"""Risk measures of a P&L, and how closely two P&Ls agree."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from asymcli.core.box import Column

FEATURE_SHARE = 0.05
"""A check is large enough to find, at `CHECK_CONFIDENCE`, whatever touches this share of the scenarios."""
CHECK_CONFIDENCE = 0.95
FLAT_LABELS = 299  # show a price to be constant: they miss 1% of the points with probability 0.99²⁹⁹ < 5%


def tail_share(confidence: float) -> Fraction:
    """Return 1 − confidence as an exact decimal. In floating point, 2,000 · (1 − 0.99) is above 20."""
    return 1 - Fraction(repr(confidence))


def tail(pnl: Column, confidence: float) -> np.ndarray:
    """The scenarios of the ⌈n · (1 − confidence)⌉ largest losses, the worst first."""
    return np.argsort(pnl, kind="stable")[: math.ceil(len(pnl) * tail_share(confidence))]


def tail_weights(count: int, confidence: float) -> Column:
    """Return the `tail` scenarios' weights in expected shortfall. The last counts for its fraction.

    >>> tail_weights(250, 0.99).tolist()
    [0.4, 0.4, 0.2]
    """
    size = count * tail_share(confidence)
    return np.minimum(float(size) - np.arange(math.ceil(size)), 1.0) / float(size)


def value_at_risk(pnl: Column, confidence: float) -> float:
    """Return the ⌈n · (1 − confidence)⌉-th largest of the n losses, positive for a loss."""
    return 0.0 - float(pnl[tail(pnl, confidence)[-1]])


def expected_shortfall(pnl: Column, confidence: float) -> float:
    """The mean loss over the worst n · (1 − confidence) scenarios."""
    return 0.0 - float(pnl[tail(pnl, confidence)] @ tail_weights(len(pnl), confidence))


def fewest_to_meet(count: int, others: int) -> int:
    """Return how many random scenarios of `count` include one of some `others`, at `CHECK_CONFIDENCE`.

    The chance that m miss all k is Π (1 − k / (count − i)) over i < m, which is symmetric in m and k. So this
    is both the size of a check that finds a feature, and the size of a feature that a check finds.

    >>> fewest_to_meet(250, 13), fewest_to_meet(100_000, 5_000)
    (51, 59)
    """
    missed = np.cumprod(np.maximum(1.0 - others / (count - np.arange(count)), 0.0))
    return int(np.argmax(missed <= 1.0 - CHECK_CONFIDENCE)) + 1


@dataclass(frozen=True)
class Check:
    """The book's P&L in some scenarios, as it was predicted and as the pricer then gave it."""

    scenarios: np.ndarray
    predicted: Column
    exact: Column
    trade_errors: dict[int, float]  # the largest for one unit of each trade that was predicted

    @classmethod
    def empty(cls) -> "Check":
        return cls(np.empty(0, np.intp), np.empty(0), np.empty(0), {})

    @property
    def max_error(self) -> float:
        return float(np.abs(self.predicted - self.exact).max(initial=0.0))

    def summary(self) -> dict[str, float | None]:
        """Return the largest error, and the Spearman and KS statistics of Basel's P&L attribution test."""
        spearman = ks = None
        if count := len(self.scenarios):
            both = np.concatenate([self.predicted, self.exact])
            below = [np.searchsorted(np.sort(pnl), both, "right") for pnl in (self.predicted, self.exact)]
            ks = float(np.abs(below[0] - below[1]).max() / count)
            if np.ptp(self.predicted) and np.ptp(self.exact):
                spearman = float(np.corrcoef(_ranks(self.predicted), _ranks(self.exact))[0, 1])
        return {"scenarios": count, "max_error": self.max_error, "spearman": spearman, "ks": ks}


def _ranks(values: Column) -> np.ndarray:
    """Twice the mean rank of each value's ties, less one. Importing `scipy.stats` would take a second."""
    ordered = np.sort(values)
    return np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
