"""What a risk job found."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.book import measures
from asymcli.book.trades import Scenarios, Trade
from asymcli.core.box import Column
from asymcli.core.wording import number


@dataclass(frozen=True, repr=False)
class Risk:
    path: Path
    subject: str
    confidence: float
    tolerance: float
    scenarios: Scenarios
    pnl: Column
    exact: np.ndarray  # where the P&L is the slow pricer's own
    trades: Sequence[Trade]
    by_trade: dict[str, np.ndarray]  # the columns of `trades.csv`
    checks: Sequence[measures.Check]  # all that were made
    check: measures.Check  # the one that gave the verdict
    passed: bool
    prices: dict[str, int]  # how many were needed for each purpose, from calls or from the cache
    cached: int
    seconds: float

    def __repr__(self) -> str:
        return f"Risk(var={self.var:.10g}, es={self.es:.10g}, passed={self.passed}, path='{self.path}')"

    @property
    def tail(self) -> np.ndarray:
        return measures.tail(self.pnl, self.confidence)

    @property
    def var(self) -> float:
        return measures.value_at_risk(self.pnl, self.confidence)

    @property
    def es(self) -> float:
        return measures.expected_shortfall(self.pnl, self.confidence)

    @property
    def value(self) -> float:
        return float(self.by_trade["value"].sum())

    @property
    def allowed(self) -> float:
        return self.tolerance * abs(self.var)

    @property
    def pricer_calls(self) -> int:
        return int(self.by_trade["calls"].sum())

    @property
    def full_calls(self) -> int:
        return len(self.trades) * (len(self.scenarios) + 1)

    @property
    def checked(self) -> dict[str, Any]:
        return self.check.summary()

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    def verdict(self) -> str:
        """Its grounds, in a sentence."""
        if self.exact.all():
            return "Every scenario's P&L is the slow pricer's own."
        found = (
            f"The largest error in {len(self.check.scenarios):,} random scenarios that steered nothing is "
            f"{number(self.check.max_error)}, and the tolerance allows {number(self.allowed)}."
        )
        return found if self.passed else f"{found} The fits stopped short of it, at max_calls."

    def as_json(self) -> dict[str, Any]:
        names = (
            "var es passed value confidence tolerance pricer_calls full_calls cached prices checked seconds"
        )
        sizes = {"trades": len(self.trades), "scenarios": len(self.scenarios), "checks": len(self.checks)}
        return {name: getattr(self, name) for name in names.split()} | sizes | {"path": str(self.path)}
