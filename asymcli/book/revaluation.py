"""Where the pricer's calls go: to the trades with the most variance, to the tail, and to a check."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asymcli import threads
from asymcli.book.measures import FEATURE_SHARE, Check, fewest_to_meet, tail, value_at_risk
from asymcli.book.proxy import Moves, Proxy, refitted
from asymcli.core.box import Column
from asymcli.core.streams import Stream, generator

Revalue = Callable[[Mapping[int, np.ndarray]], Iterable[tuple[int, Column]]]
"""Takes the scenarios to price for each trade, and gives the P&L of one unit in them."""

Refit = Callable[[Iterable[dict[int, Proxy]]], Iterable[dict[int, Proxy]]]
"""`refitted` mapped over groups of trades, in any order and perhaps in other processes."""

_DEVIATIONS = 2.0  # standard deviations in the bound, since each trade's are already inflated
_WORST_TRADE = 3.0  # more of them for the most uncertain trade: one error has a heavier tail than a sum
# The bound is only an estimate, so aim at tolerance / _SPARE until a _CHEAP share of all calls is spent.
_SPARE, _CHEAP = 4.5, 0.07
_AIM = 0.8  # each round aims at this share of the tolerance, so that the last ones are not tiny
_WORST_SCENARIOS = 256  # the next trades are chosen on so many scenarios, those with the largest bounds
_TAIL_MARGIN = 2.0  # tolerances, beyond the bound, within which a scenario might be in the tail
_CHECKED_SHARE, _MOST_CHECKED = 0.01, 100  # among very many scenarios a larger check costs little
_GROUP = 16  # trades that are fitted in one task


@dataclass(frozen=True)
class Goal:
    """What a job on a book is asked for: a quantile, a tolerance, and perhaps a budget of calls."""

    confidence: float
    tolerance: float  # on any scenario's P&L as a share of VaR, or on exposure as a share of its peak
    max_calls: int | None = None  # for fitting; the tail and the check come on top
    seed: int = 0


class Revaluation:
    """A book's P&L in `count` scenarios, from a proxy for each trade and the pricer where it matters.

    `scenarios` has each column's moves, and `columns` names those that shock each trade. Call `to_tolerance`
    or `in_full`, and then read `pnl`, `exact` and `passed`.
    """

    def __init__(
        self,
        scenarios: Mapping[Any, Column],
        count: int,
        columns: Sequence[tuple[Any, ...]],
        quantities: Column,
        revalue: Revalue,
        goal: Goal,
        refit: Refit | None = None,
    ) -> None:
        self._quantities, self._revalue, self._goal, self._map_refit = quantities, revalue, goal, refit
        self._check_size = max(
            fewest_to_meet(count, math.ceil(FEATURE_SHARE * count)),
            min(int(_CHECKED_SHARE * count), _MOST_CHECKED),
        )
        # Each move's ends come last, as every fit needs them.
        drawn = generator(Stream.BOOK_CHECK, goal.seed).permutation(count)
        ends = np.array([end(moves) for moves in scenarios.values() for end in (np.argmin, np.argmax)], int)
        self._drawn = drawn[np.argsort(np.isin(drawn, ends), kind="stable")]  # checks take them in this order
        self._reserved = np.isin(np.arange(count), self._drawn[: self._check_size])
        self._ends, self._revalued = ends, [self._drawn[: self._check_size]]
        moves = {names: Moves([scenarios[name] for name in names], self._reserved) for names in set(columns)}
        self.proxies = [Proxy(moves[names]) for names in columns]
        self.pnl, self._variance = np.zeros(count), np.zeros(count)
        self.exact = np.zeros(count, bool)
        self.prices = dict.fromkeys(("fitting", "tail", "checks"), 0)  # how many were needed for each purpose
        self.checks: list[Check] = []
        self._deviations = _DEVIATIONS

    @property
    def allowed(self) -> float:
        """The tolerance, in money."""
        return self._goal.tolerance * abs(value_at_risk(self.pnl, self._goal.confidence))

    @property
    def bound(self) -> Column:
        """A bound on each scenario's error, from the proxies' posterior variances."""
        return self._deviations * np.sqrt(self._variance)

    @property
    def check(self) -> Check:
        """The last check, which no fit has seen. It is empty if every scenario is exact."""
        return Check.empty() if self.exact.all() or not self.checks else self.checks[-1]

    @property
    def passed(self) -> bool:
        return max(self.check.max_error, float(self.bound.max())) <= self.allowed

    @property
    def decisive(self) -> np.ndarray:
        """The scenarios that the result rests on: those near the tail, checks, and each move's ends."""
        scenarios = np.unique(np.concatenate([tail(self.pnl, self._goal.confidence), *self._revalued]))
        return np.union1d(scenarios[self.exact[scenarios]], self._ends)

    def in_full(self) -> None:
        """Price every trade in every scenario."""
        self._label({trade: np.flatnonzero(~p.known) for trade, p in enumerate(self.proxies)}, "fitting")
        self._total()

    def to_tolerance(self) -> None:
        """Fit the trades, price the tail exactly, and check on held-out scenarios, until a check passes."""
        self._advance(np.arange(len(self.proxies)))
        self._advance(np.flatnonzero([proxy.unproven for proxy in self.proxies]))
        most = self._goal.max_calls or np.inf
        cheap = _CHEAP * len(self.pnl) - len(tail(self.pnl, self._goal.confidence)) - self._check_size
        self._refine(1.0 / _SPARE, min(most, cheap * len(self.proxies)))
        while True:
            met = self._refine(1.0, most)
            if len(scenarios := self._tail_candidates(with_uncertain=met)):
                self._refit(self._revalue_book(scenarios, "tail").trade_errors)
                continue
            if cases := self._behind_jumps():
                self._refit(self._label(cases, "tail"))
                continue
            if self.exact.all():
                return
            drawn = self._drawn[~self.exact[self._drawn]][: self._check_size]
            self.checks.append(self._revalue_book(drawn, "checks"))
            is_settled = not len(self._tail_candidates(with_uncertain=False)) and not self._behind_jumps()
            if (self.passed or not met) and is_settled:
                return
            self._refit(self.checks[-1].trade_errors)

    def _refine(self, share: float, most: float) -> bool:
        """Fit until the bound is within this share of the tolerance; false if `most` prices are too few."""
        while len(trades := self._most_uncertain(share * self.allowed)):
            costs = np.cumsum([len(self.proxies[trade].wanted) for trade in trades])
            if not len(trades := trades[self.prices["fitting"] + costs <= most]):
                return False
            self._advance(trades)
        return True

    def _most_uncertain(self, allowed: float) -> np.ndarray:
        """The fewest trades, by variance for each call, that might bring every scenario within `allowed`."""
        bound = self.bound
        over = np.flatnonzero((bound > allowed) & ~self._reserved)
        if not len(over := over[np.argsort(-bound[over], kind="stable")[:_WORST_SCENARIOS]]):
            return over
        stds = np.array([proxy.std[proxy.moves.case[over]] for proxy in self.proxies])
        variances = (self._quantities[:, None] * stds) ** 2
        gains = variances.max(axis=1) / [max(len(proxy.wanted), 1) for proxy in self.proxies]
        order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
        needed = variances.sum(axis=0) * np.minimum(1.0 - (_AIM * allowed / bound[over]) ** 2, 0.9)
        return order[: np.argmax((np.cumsum(variances[order], axis=0) >= needed).all(axis=1)) + 1]

    def _tail_candidates(self, *, with_uncertain: bool) -> np.ndarray:
        """Scenarios that might decide VaR or the shortfall, and reserved ones that no fit could reach."""
        bound, allowed = self.bound, self.allowed
        worst = self.pnl - bound - _TAIL_MARGIN * allowed
        might_decide = worst <= -value_at_risk(self.pnl, self._goal.confidence)
        scenarios = np.flatnonzero(~self.exact & (might_decide | ((bound > allowed) & with_uncertain)))
        # Of very many, the worst come first: what they teach may clear the others.
        most = max(2 * len(tail(self.pnl, self._goal.confidence)), np.count_nonzero(self.exact))
        return scenarios[np.argsort(self.pnl[scenarios], kind="stable")[:most]]

    def _behind_jumps(self) -> dict[int, np.ndarray]:
        """For each trade that jumps, the cases that would be in the tail if they were on the other side.

        Labels place a level along one move, but cannot show that no second condition cuts a corner off it.
        """
        room, cases = self.pnl + value_at_risk(self.pnl, self._goal.confidence), {}
        for trade, (proxy, quantity) in enumerate(zip(self.proxies, self._quantities, strict=True)):
            if proxy.jump:
                loss = proxy.possible_loss(quantity)[proxy.moves.case]
                cases[trade] = np.unique(proxy.moves.case[loss > np.maximum(room, 0.0)])
        return {trade: some for trade, some in cases.items() if len(some)}

    def _advance(self, trades: np.ndarray) -> None:
        self._refit(self._label({trade: self.proxies[trade].wanted for trade in trades.tolist()}, "fitting"))

    def _revalue_book(self, scenarios: np.ndarray, purpose: str) -> Check:
        predicted, claimed = self.pnl[scenarios], np.maximum(self.bound[scenarios], self.allowed)
        cases = {trade: np.unique(proxy.moves.case[scenarios]) for trade, proxy in enumerate(self.proxies)}
        errors = self._label(cases, purpose)
        self._revalued.append(scenarios)
        self._total()
        if np.any(np.abs(predicted - self.pnl[scenarios]) > claimed):  # the fits were too sure
            self._deviations *= 2.0
        return Check(scenarios, predicted, self.pnl[scenarios], errors)

    def _label(self, cases: Mapping[int, np.ndarray], purpose: str) -> dict[int, float]:
        """Price those of each trade's cases that are unknown, and return its largest error at them."""
        new = {trade: some[~self.proxies[trade].known[some]] for trade, some in cases.items()}
        asked = {trade: self.proxies[trade].moves.scenario[some] for trade, some in new.items() if len(some)}
        self.prices[purpose] += sum(map(len, asked.values()))
        return {trade: self.proxies[trade].record(new[trade], pnl) for trade, pnl in self._revalue(asked)}

    def _refit(self, trades: Iterable[int]) -> None:
        trades = list(trades)
        groups = [{t: self.proxies[t] for t in trades[some]} for some in threads.blocks(len(trades), _GROUP)]
        for group in (
            self._map_refit(groups) if self._map_refit and len(groups) > 1 else map(refitted, groups)
        ):
            for trade, proxy in group.items():
                proxy.moves = self.proxies[trade].moves  # shared again, if it came back as a copy
                self.proxies[trade] = proxy
        self._total()

    def _total(self) -> None:
        """Add up the trades' P&Ls and variances, inflated where their leave-one-out errors correlate."""
        self.pnl, variance, largest, together = np.zeros((4, len(self.pnl)))
        self.exact, apart = np.ones(len(self.pnl), bool), 0.0
        for proxy, quantity in zip(self.proxies, self._quantities, strict=True):
            case, (labelled, errors) = proxy.moves.case, proxy.left_out
            self.pnl += quantity * proxy.pnl[case]
            own = (quantity * proxy.std[case]) ** 2
            variance, largest = variance + own, np.maximum(largest, own)
            self.exact &= proxy.known[case]
            together[proxy.moves.scenario[labelled]] += quantity * errors
            apart += quantity**2 * (errors @ errors)
        # Like trades have like errors, which add up where independent ones would partly cancel.
        self._variance = variance * (max(float(together @ together / apart), 1.0) if apart else 1.0)
        self._variance += _WORST_TRADE**2 * largest
