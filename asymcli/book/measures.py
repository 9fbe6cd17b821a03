"""Risk measures of a P&L, and how closely two P&Ls agree."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from asymcli.core.box import Column


def tail_share(confidence: float) -> Fraction:
    """In decimal, as typed: in binary, 2,000 · (1 − 0.99) is above 20."""
    return 1 - Fraction(repr(confidence))


def tail(pnl: Column, confidence: float) -> np.ndarray:
    """The scenarios of the ⌈n · (1 − confidence)⌉ largest losses, the worst first."""
    return np.argsort(pnl, kind="stable")[: math.ceil(len(pnl) * tail_share(confidence))]


def value_at_risk(pnl: Column, confidence: float) -> float:
    return 0.0 - float(pnl[tail(pnl, confidence)[-1]])


def expected_shortfall(pnl: Column, confidence: float) -> float:
    return 0.0 - float(pnl[tail(pnl, confidence)].mean())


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
        """With the two statistics of Basel's P&L attribution test, where they are defined."""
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
