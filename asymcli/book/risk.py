"""A book's VaR and expected shortfall: its positions revalued under the scenarios, and the result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asymcli.book import measures
from asymcli.book.pricing import confirm, priced_twice
from asymcli.book.revaluation import Goal, Refit, Revaluation
from asymcli.book.trades import TODAY, BookResult, Netted, Scenarios
from asymcli.core.box import Column
from asymcli.core.wording import number
from asymcli.labels.oracle import Family, Oracle, Request, afresh_if_stale
from asymcli.system import progress


def revalue_book(
    netted: Netted, scenarios: Scenarios, goal: Goal, oracle: Oracle, refit: Refit, full: bool
) -> tuple[Revaluation, dict[str, np.ndarray]]:
    """Return the book's P&L and the columns of `trades.csv`. With `full`, every scenario is priced."""
    contracts, of_trade = [position.contract for position in netted.positions], netted.of_trade
    families = [Family(contract.inputs, contract.settings) for contract in contracts]
    held = np.unique(of_trade[netted.quantities != 0])  # any other contract is only priced today
    shocks = [tuple(dict.fromkeys(contracts[index].shocks.values())) for index in held]
    moves = {shock: shock.in_logs(scenarios.moves[shock]) for shock in set().union(*shocks)}
    net = np.array([position.quantity for position in netted.positions])[held]

    def request(index: int, rows: np.ndarray) -> Request:
        trade = contracts[index]
        points = trade.points(scenarios, rows)
        return families[index].request(points, lambda row: trade.describe(scenarios, rows[row]))

    def job() -> tuple[Column, Revaluation]:
        today = priced_twice(
            oracle, [request(index, np.array([TODAY])) for index in range(len(contracts))], advance
        )

        def revalue(asked: Mapping[int, np.ndarray]) -> Iterator[tuple[int, Column]]:
            prices = oracle.evaluate((request(held[trade], rows) for trade, rows in asked.items()), advance)
            return (
                (trade, each.price - today[held[trade]]) for trade, each in zip(asked, prices, strict=True)
            )

        done = Revaluation(moves, len(scenarios), shocks, net, revalue, goal, refit)
        if full:
            done.in_full()
        else:
            done.to_tolerance()
        decisive = done.decisive
        confirm(oracle, (request(index, decisive) for index in held))
        return today, done

    with progress.task("Revaluing", len(contracts) * (len(scenarios) + 1) if full else None) as advance:
        today, done = afresh_if_stale(job)

    tail = measures.tail(done.pnl, goal.confidence)
    weights = measures.tail_weights(len(scenarios), goal.confidence)
    losses, errors = np.zeros((2, len(contracts)))
    losses[held] = [-proxy.pnl[proxy.moves.case[tail]] @ weights for proxy in done.proxies]
    errors[held[list(done.check.trade_errors)]] = list(done.check.trade_errors.values())
    shortfall, total = netted.quantities * losses[of_trade] + 0.0, -done.pnl[tail] @ weights
    calls = np.zeros(len(of_trade), np.int64)  # a contract's go to its first trade
    calls[np.unique(of_trade, return_index=True)[1]] = [oracle.calls[family] for family in families]
    return done, {
        "quantity": netted.quantities,
        "value": netted.quantities * today[of_trade] + 0.0,
        "shortfall": shortfall,
        "share": shortfall / total if total else np.zeros(len(shortfall)),
        "calls": calls,
        "error": np.abs(netted.quantities) * errors[of_trade],
    }


@dataclass(frozen=True, repr=False)
class Risk(BookResult):
    """The result of `asymcli.risk`. `pnl` and `exact` have an entry for each scenario."""

    scenarios: Scenarios
    pnl: Column
    exact: np.ndarray  # where the P&L is the slow pricer's own
    checks: Sequence[measures.Check]  # all that were made
    check: measures.Check  # the one that gave the verdict
    passed: bool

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
    def checked(self) -> dict[str, Any]:
        """The check's summary, with `finds`: the smallest share of the scenarios that it would find."""
        drawn, left = len(self.check.scenarios), int(np.count_nonzero(~self.exact))
        touched = measures.fewest_to_meet(drawn + left, drawn) if drawn else 0
        return self.check.summary() | {"finds": touched / len(self.pnl)}

    def verdict(self) -> str:
        """State what the check showed, and what it could have missed."""
        if self.exact.all():
            return "Every scenario's P&L is the slow pricer's own."
        found = (
            f"The largest error in {len(self.check.scenarios):,} held-out random scenarios is "
            f"{number(self.check.max_error)}, and the tolerance allows {number(self.allowed)}. At "
            f"{measures.CHECK_CONFIDENCE:.0%} confidence they would have found any feature of a payoff that "
            f"touches {self.checked['finds']:.1%} of the scenarios; a rarer one may be missed."
        )
        return found if self.passed else f"{found} The fits stopped short of the tolerance, at max_calls."

    def as_json(self) -> dict[str, Any]:
        sizes = {"scenarios": len(self.scenarios), "checks": len(self.checks)}
        return self._json("var es value") | sizes | {"history": self.scenarios.origin or None}
