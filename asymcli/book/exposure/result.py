"""What an exposure job found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from asymcli.book.exposure.check import DEVIATIONS
from asymcli.book.exposure.profiles import Profile
from asymcli.book.measures import CHECK_CONFIDENCE
from asymcli.book.trades import BookResult
from asymcli.core.box import Column
from asymcli.core.wording import percent


def default_losses(hazard: float | Mapping[float, float], recovery: float, times: Column) -> Column:
    """Return (1 − recovery) · (S(tᵢ₋₁) − S(tᵢ)) for each time, the weights of discounted EE in CVA.

    The survival probability is S(t) = exp(−∫ hazard). On a curve, each rate holds up to its time, and the
    last one from there on.

    >>> losses = default_losses({1.0: 0.01, 3.0: 0.02}, 0.0, np.array([0.5, 2.0, 4.0]))
    >>> (-np.log1p(-losses.cumsum())).round(6).tolist()
    [0.005, 0.03, 0.07]
    """
    ends, rates = np.array(sorted(hazard.items()) if isinstance(hazard, Mapping) else [(0.0, hazard)]).T
    starts, ends = np.append(0.0, ends[:-1]), np.append(ends[:-1], np.inf)
    survival = np.exp(-(np.clip(times[:, None], starts, ends) - starts) @ rates)
    return (recovery - 1.0) * np.diff(survival, prepend=1.0)


@dataclass(frozen=True)
class NettingSet:
    """One netting set's EE, ENE, discounted EE and PFE, with an entry for each date, and its CVA."""

    name: str
    profile: Profile
    losses: Column | None  # (1 − recovery) times the chance of default since the date before

    @property
    def ee(self) -> Column:
        return self.profile.figures[0]

    @property
    def ene(self) -> Column:
        return self.profile.figures[1]

    @property
    def discounted_ee(self) -> Column:
        return self.profile.figures[2]

    @property
    def pfe(self) -> Column:
        return self.profile.figures[3]

    @property
    def cva(self) -> float | None:
        """Σ losses · discounted EE, or None if the set has no hazard rate."""
        return None if self.losses is None else float(self.losses @ self.discounted_ee)

    @property
    def cva_interval(self) -> tuple[float, float] | None:
        """The checks' estimate of a full revaluation's CVA ± 3 standard errors, widened to hold `cva`."""
        if self.losses is None or (cva := self.cva) is None:
            return None
        middle = cva + float(self.losses @ self.profile.errors[2])
        half = DEVIATIONS * float(np.linalg.norm(self.losses * self.profile.deviations[2]))
        return min(cva, middle - half), max(cva, middle + half)

    @property
    def bound(self) -> float:
        """The largest bound on the error of EE, ENE or PFE at any date, as a share of the peak."""
        return float(self.profile.bounds.max()) / (self.profile.peak or 1.0)


@dataclass(frozen=True, repr=False)
class Exposure(BookResult):
    """The result of `asymcli.exposure`: each netting set's profiles at `times`, in years, and its CVA."""

    times: Column
    paths: int
    sets: dict[str, NettingSet]

    def __repr__(self) -> str:
        return f"Exposure(cva={self.cva}, passed={self.passed}, path='{self.path}')"

    @property
    def cva(self) -> dict[str, float | None]:
        return {name: each.cva for name, each in self.sets.items()}

    @property
    def cva_interval(self) -> dict[str, tuple[float, float] | None]:
        return {name: each.cva_interval for name, each in self.sets.items()}

    @property
    def bound(self) -> float:
        return max(each.bound for each in self.sets.values())

    @property
    def passed(self) -> bool:
        return self.bound <= self.tolerance

    @property
    def checked(self) -> int:
        """The number of prices in the checks that gave the verdict."""
        return sum(int(each.profile.checked.sum()) for each in self.sets.values())

    @property
    def finds(self) -> float:
        """The smallest share of all cells that the checks find. They miss m with probability (1 − p)ᵐ."""
        chance = min(float(each.profile.chances.min()) for each in self.sets.values())
        cells = np.log(1.0 - CHECK_CONFIDENCE) / np.log1p(-chance) if chance < 1.0 else 0.0
        return min(float(cells) / (self.full_calls or 1), 1.0)

    def verdict(self) -> str:
        """State what the checks showed, and what they could have missed."""
        if not self.bound and not self.checked:
            return "Every value is the slow pricer's own."
        return (
            f"At every date EE, ENE and PFE are within {percent(self.bound)} of their netting set's peak, "
            f"and the tolerance is {percent(self.tolerance)}. That is at three standard errors, from "
            f"{self.checked:,} held-out random prices and the paths revalued around each PFE. "
            f"At {CHECK_CONFIDENCE:.0%} confidence they would have found any feature of a payoff that "
            f"touches {percent(self.finds)} of all the values; a rarer one may be missed."
        )

    def as_json(self) -> dict[str, Any]:
        peaks = {
            name: {figure: float(getattr(each, figure).max()) for figure in ("ee", "ene", "pfe")}
            for name, each in self.sets.items()
        }
        others = {"paths": self.paths, "dates": len(self.times), "peak": peaks}
        return self._json("cva cva_interval bound finds") | others
