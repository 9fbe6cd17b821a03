"""Quotes as arrays. None is ever removed: one that is not used keeps its reason."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from asymcli.core.box import Column
from asymcli.core.errors import InputError

MARKET = ("spot", "forward", "rate", "dividend")
NO_RATE = "nothing gives the rate, and no call and put share a strike to imply it. Add rate=NUMBER, even if 0"
UNITLESS = "Write each with its unit, as in 7D, 6M or 1Y, or name the column `days` or `years`"


class Dividends(NamedTuple):
    """Cash dividends in order: the years until each ex-date, and the amounts."""

    times: Column = np.zeros(0)
    amounts: Column = np.zeros(0)
    implied: bool = False  # by parity

    @property
    def given(self) -> bool:
        return bool(len(self.times)) and not self.implied

    def present_value(self, maturity: Column, rate: Column | float) -> Column:
        """Σ amount · exp(−rate · time), over the ex-dates up to each maturity."""
        each = zip(self.times, self.amounts, strict=True)
        return sum(
            (amount * np.exp(-rate * t) * (t <= maturity) for t, amount in each), np.zeros(len(maturity))
        )


@dataclass
class Chain:
    """The quotes of one underlying at one time. Each array has an element for each quote."""

    files: list[str]
    file: np.ndarray  # the position in `files`
    row: np.ndarray  # in that file; a call and a put side by side share one
    sign: Column  # 1 for a call, −1 for a put, and 0 where the file does not say
    strike: Column
    maturity: Column
    bid: Column  # a single price is both the bid and the ask; NaN where there is none
    ask: Column
    bid_vol: Column  # likewise, for the vols that the file itself gives
    ask_vol: Column
    weight: Column
    reason: np.ndarray  # the position in `reasons`
    stated: dict[str, Column]  # each of `MARKET`, NaN where neither a file nor a key gives it
    in_vol: bool  # whether the fit is to the file's vols, and not to those of its prices
    in_grid: bool = False  # no header says whether the numbers are prices or vols
    in_coins: bool = False
    american: bool | None = None
    us_listed: bool = False  # by its symbols. Options on US shares and funds are American
    unitless: bool = False  # the maturities are whole numbers, under a header that gives no unit
    on_future: bool = False
    usual_yield: float = 0.0  # the dividend yield, where one forward and no spot leave it open
    dividends: Dividends = field(default_factory=Dividends)
    notes: list[str] = field(default_factory=list)
    corrections: list[str] = field(default_factory=list)  # the notes that overrule what was stated
    reasons: list[str] = field(default_factory=lambda: [""])

    @property
    def source(self) -> str:
        return ", ".join(self.files[:3]) + f" and {len(self.files) - 3} more" * (len(self.files) > 3)

    def place(self, index: int | np.integer) -> str:
        """A quote's file and row, for a message."""
        return f"{self.files[self.file[index]]}, row {self.row[index]}"

    @property
    def mid(self) -> Column:
        return 0.5 * (self.bid + self.ask)

    @property
    def mid_vol(self) -> Column:
        return 0.5 * (self.bid_vol + self.ask_vol)

    @property
    def sides(self) -> tuple[Column, Column]:
        """The bids and asks that the fit is to: prices or vols."""
        return (self.bid_vol, self.ask_vol) if self.in_vol else (self.bid, self.ask)

    @property
    def two_sided(self) -> bool:
        return not np.array_equal(*self.sides, equal_nan=True)

    @property
    def used(self) -> np.ndarray:
        return self.reason == 0

    @property
    def priced(self) -> np.ndarray:
        """The quotes still in use that have a price."""
        return self.used & (self.bid > 0) & (self.ask >= self.bid)

    def tick(self, rows: np.ndarray) -> float:
        """The greatest common divisor of these quotes' prices, which shows how they were rounded."""
        prices = np.minimum([self.bid[rows], self.ask[rows]], 1e9)
        return float(np.gcd.reduce(np.rint(1e9 * prices).astype(np.int64), axis=None)) / 1e9

    def drop(self, reason: str, which: np.ndarray) -> None:
        """Mark the quotes of a mask or indices as unused. A quote keeps the first reason that it gets."""
        if reason not in self.reasons:
            self.reasons.append(reason)
        self.reason[which] = np.where(self.reason[which], self.reason[which], self.reasons.index(reason))

    def overrule(self, note: str, **stated: Column | float) -> None:
        """Replace stated values, with a note that gives both sides."""
        self.stated |= {name: np.full(len(self.row), value) for name, value in stated.items()}
        self.notes.append(note)
        self.corrections.append(note)

    def why_not(self) -> np.ndarray:
        """Each quote's reason, empty if it is used."""
        return np.array(self.reasons, object)[self.reason]

    def dropped(self) -> dict[str, int]:
        """The count for each reason, the commonest first."""
        counts = Counter(dict(zip(self.reasons, np.bincount(self.reason).tolist(), strict=False)))
        return {reason: count for reason, count in counts.most_common() if reason and count}

    def require(self, least: int, advice: str = "") -> None:
        """Raise an error that gives the reasons, unless so many quotes are left."""
        if (used := int(self.used.sum())) < least:
            reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped().items())
            left = f"only {used} of its quotes" if used else "none of its quotes"
            raise InputError(f"{self.source}: {left} can be used{f' ({reasons})' * bool(reasons)}{advice}")

    def in_order(self, which: np.ndarray) -> np.ndarray:
        """The indices that a mask selects, by maturity and then strike."""
        rows = np.flatnonzero(which)
        return rows[np.lexsort((self.strike[rows], self.maturity[rows]))]

    def contracts(self) -> np.ndarray:
        """A number for each quote, shared by those of one maturity and strike, and rising with them."""
        rows = self.in_order(np.ones(len(self.row), bool))
        numbers = np.zeros(len(rows), int)
        numbers[rows[1:]] = np.cumsum((np.diff(self.maturity[rows]) != 0) | (np.diff(self.strike[rows]) != 0))
        return numbers


def first_known(*candidates: Column | float) -> Column:
    """Return, element by element, the first candidate that is not NaN."""
    result = np.asarray(candidates[0])
    for candidate in candidates[1:]:
        result = np.where(np.isnan(result), candidate, result)
    return result


def typical(values: Column) -> float:
    """The median of the values above zero, or zero if there are none."""
    return float(np.median(values[values > 0])) if (values > 0).any() else 0.0
