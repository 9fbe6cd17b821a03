"""Quotes as arrays. None is ever removed: one that is not used keeps its reason."""

from dataclasses import dataclass, field

import numpy as np

from asymcli.core.box import Column
from asymcli.core.errors import InputError

MARKET = ("spot", "forward", "rate", "dividend")


@dataclass
class Chain:
    source: str
    row: np.ndarray  # in the file; a call and a put side by side share one
    sign: Column  # 1 for a call, −1 for a put, and 0 where the file does not say
    strike: Column
    maturity: Column
    bid: Column  # a single price or vol is both the bid and the ask
    ask: Column
    weight: Column
    stated: dict[str, Column]  # each of `MARKET`, NaN where neither the file nor a key gives it
    in_vol: bool
    two_sided: bool
    american: bool | None = None
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.reasons = [""]
        self._reason = np.zeros(len(self.row), np.uint16)

    @property
    def mid(self) -> Column:
        return 0.5 * (self.bid + self.ask)

    @property
    def used(self) -> np.ndarray:
        return self._reason == 0

    def drop(self, reason: str, which: np.ndarray) -> None:
        """`which` is a mask or indices. A quote keeps the first reason that it gets."""
        if reason not in self.reasons:
            self.reasons.append(reason)
        self._reason[which] = np.where(self._reason[which], self._reason[which], self.reasons.index(reason))

    def why_not(self) -> np.ndarray:
        """Each quote's reason, empty if it is used."""
        return np.array(self.reasons, object)[self._reason]

    def dropped(self) -> dict[str, int]:
        """The count for each reason, the commonest first."""
        counts = np.bincount(self._reason)
        return {
            self.reasons[i]: int(counts[i]) for i in np.argsort(-counts, kind="stable") if i and counts[i]
        }

    def require(self, least: int, advice: str = "") -> None:
        if (used := int(self.used.sum())) < least:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped().items())
            left = f"only {used} of its quotes" if used else "none of its quotes"
            raise InputError(f"{self.source}: {left} can be used{f' ({reasons})' * bool(reasons)}{advice}")

    def in_order(self, which: np.ndarray) -> np.ndarray:
        """The indices that a mask selects, by maturity and then strike."""
        rows = np.flatnonzero(which)
        return rows[np.lexsort((self.strike[rows], self.maturity[rows]))]

    def contracts(self) -> np.ndarray:
        """A number for each quote, shared by those of one maturity and strike."""
        rows = self.in_order(np.ones(len(self.row), bool))
        numbers = np.zeros(len(rows), int)
        numbers[rows[1:]] = np.cumsum((np.diff(self.maturity[rows]) != 0) | (np.diff(self.strike[rows]) != 0))
        return numbers


def first_known(*candidates: Column | float) -> Column:
    """For each element, the first candidate that is not NaN."""
    result = np.asarray(candidates[0])
    for candidate in candidates[1:]:
        result = np.where(np.isnan(result), candidate, result)
    return result
