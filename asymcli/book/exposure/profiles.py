"""Every netting set's exposure: the surrogates are fitted once, and then each date is checked in turn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from asymcli.book.exposure.check import DEVIATIONS, Slice, figures
from asymcli.book.exposure.learning import Pool, Surrogates
from asymcli.book.exposure.paths import NUMERAIRE, Cells, Paths, Price, factors
from asymcli.book.revaluation import Goal
from asymcli.book.trades import Position
from asymcli.core.streams import Stream, generator

_FEWEST_PATHS = 100  # with no more, the check alone would price a good part of them
_POOL_CELLS, _POOL_PATHS = 250_000, (32, 512)
_FEWEST_CHECKED, _CHECKED_A_POSITION = 30, 3
_CHECK_AIM = 0.6  # the share of the tolerance left for a check's sampling error; the rest is for the fit
# Aims for `Slice.mean_std`, in tolerances. The smallest check can confirm the second. The first adds a
# margin, and holds while the labels are under the `_CHEAP` share of a full revaluation.
_FIT_AIMS, _CHEAP = (0.5, 1.0), 0.004
_MOST_LABELS = 30_000  # for each product
_LARGE_CHECK = 4  # before a check of over so many times the smallest, more labels are tried
_MOST_GROWTH = 8  # the most that a check grows in one step
_MOST_REFITS = 3  # after failed checks of one date. From then on, only the check grows


@dataclass(frozen=True)
class Profile:
    """One netting set's figures and their checks. The last axis of each array is the date."""

    figures: np.ndarray  # EE, ENE, discounted EE and PFE
    errors: np.ndarray  # the check's estimate of the true figure less ours; 0 for PFE
    deviations: np.ndarray  # its standard error. For PFE, a third of its bound
    checked: np.ndarray  # the cells of the check that decided
    failed: np.ndarray  # the checks before that one
    chances: np.ndarray  # its smallest probability of drawing a cell

    @classmethod
    def empty(cls, dates: int) -> "Profile":
        (figures, errors, deviations), (checked, failed) = np.zeros((3, 4, dates)), np.zeros((2, dates), int)
        return cls(figures, errors, deviations, checked, failed, np.ones(dates))

    @property
    def peak(self) -> float:
        """The largest of EE, ENE and PFE over all dates, of which the tolerance is a share."""
        return float(self.figures[[0, 1, 3]].max())

    @property
    def bounds(self) -> np.ndarray:
        """|estimated error| + 3 standard errors, for EE, ENE and PFE at each date."""
        return (np.abs(self.errors) + DEVIATIONS * self.deviations)[[0, 1, 3]]


class Profiles:
    """The exposure of every netting set. `sets`, `in_ee` and `in_pfe` fill as `slices` is consumed."""

    def __init__(self, positions: Sequence[Position], paths: Paths, price: Price, goal: Goal) -> None:
        self._positions, self._paths, self._price = positions, paths, price
        self._confidence, self._tolerance, self._seed = goal.confidence, goal.tolerance, goal.seed
        self._rng = generator(Stream.BOOK_CHECK, goal.seed)
        self._set = np.array([position.netting_set for position in positions])
        self._quantities = np.array([position.quantity for position in positions])
        self._is_alive = np.arange(len(paths.times)) < np.array([[each.lifetime] for each in positions])
        dates = len(paths.times)
        self.sets = [Profile.empty(dates) for _ in range(self._set.max() + 1)]
        # One unit's part in EE, and its value on the path of the PFE; by position and date.
        self.in_ee, self.in_pfe = np.zeros((2, len(positions), dates))
        self.prices = dict.fromkeys(("fitting", "checks", "pfe", "exact"), 0)
        self._peaks = np.zeros(len(self.sets))  # as far as they are known
        self._scores = np.ones((2, len(self.sets)))  # of each set's recent checks, and of its revalued paths
        moving = {shock for position in positions for shock in factors(position.contract).values()}
        self._varies = np.zeros(dates, bool)  # whether the paths differ at a date; they do not today
        for shock in moving:
            self._varies |= np.ptp(paths.factor(shock), axis=1) > 0

    def slices(self, *, full: bool) -> Iterator[Slice]:
        """Each netting set's values at each date, in the order of the dates. Only one is held at a time."""
        is_fitted = not full and len(self._paths) > _FEWEST_PATHS and self._is_alive[:, self._varies].any()
        surrogates = self._fitted() if is_fitted else None
        for date in range(len(self._paths.times)):
            for index, profile in enumerate(self.sets):
                current = self._slice(index, date)
                if surrogates and self._varies[date] and len(current.members):
                    self._check_date(current, index, surrogates)
                else:
                    self._in_full(current)
                profile.figures[:, date] = current.figures
                self._peaks[index] = max(self._peaks[index], profile.peak)
                self.in_ee[current.members, date] = current.values @ (current.value > 0) / len(self._paths)
                self.in_pfe[current.members, date] = current.values[:, current.pfe_path]
                yield current

    def _slice(self, index: int, date: int) -> Slice:
        members = np.flatnonzero((self._set == index) & self._is_alive[:, date]).tolist()
        numeraire = np.array(self._paths.factor(NUMERAIRE)[date])
        return Slice(date, members, self._quantities[members], numeraire, self._confidence, self._price)

    def _in_full(self, current: Slice) -> None:
        paths = np.arange(len(self._paths) if self._varies[current.date] else 1)
        current.revalue(dict.fromkeys(range(len(current.members)), paths))
        self.prices["exact"] += int(current.known.sum())
        current.values[:, len(paths) :] = current.values[:, :1]

    def _fitted(self) -> Surrogates:
        """Fit on a few of each date's paths, and find each set's peak, from which its tolerance follows."""
        surrogates = Surrogates(self._positions, self._paths, self._counted, self._seed)
        is_open, dates = self._is_alive & self._varies, len(self._paths.times)
        count = min(int(np.clip(_POOL_CELLS // is_open.sum(), *_POOL_PATHS)), len(self._paths))
        drawn = np.array([np.sort(self._rng.permutation(len(self._paths))[:count]) for _ in range(dates)])
        alive = {member: np.flatnonzero(own) for member, own in enumerate(is_open) if own.any()}
        pools = surrogates.pools(
            {m: Cells(own.repeat(count), drawn[own].ravel()) for m, own in alive.items()}
        )
        keys = (np.arange(dates)[:, None] * len(self._paths) + drawn).ravel()
        places = [
            self._set[pool.positions] * len(keys)
            + np.searchsorted(keys, pool.dates * len(self._paths) + pool.paths)
            for pool in pools
        ]

        def peaks() -> np.ndarray:
            """The largest of the three figures, by set and date, as the pools show them."""
            values = sum(
                np.bincount(own, self._quantities[pool.positions] * pool.mean, len(self.sets) * len(keys))
                for pool, own in zip(pools, places, strict=True)
            ).reshape(len(self.sets), dates, count)  # type: ignore[union-attr]
            means = [np.maximum(sign * values, 0.0).mean(axis=2) for sign in (1, -1)]
            return np.max([*means, np.quantile(values, self._confidence, axis=2)], axis=0)

        cheap = _CHEAP * is_open.sum() * len(self._paths)
        while self._refined(surrogates, pools, count, self._tolerance * peaks().max(axis=1), cheap):
            pass
        # A few paths overstate a peak, and all paths at one date can only understate it.
        for index, date in enumerate(peaks().argmax(axis=1)):
            if self._varies[date] and len((current := self._slice(index, date)).members):
                means, stds = surrogates.predict(current.members, date)
                found = figures(current.quantities @ means, np.ones(1), self._confidence).max()
                self._peaks[index] = max(found - np.abs(current.quantities) @ stds.mean(axis=1), 0.0) * 0.98
        return surrogates

    def _refined(
        self, surrogates: Surrogates, pools: Sequence[Pool], count: int, allowed: np.ndarray, cheap: float
    ) -> bool:
        """Label once for the sets and dates that are over the aim. Return false if that is not worthwhile.

        The pools have `count` paths a date. Beyond `cheap` labels, they may cost only as much as the checks
        that they might spare, so a noisy pricer costs at most twice what it must.
        """
        weights = np.abs(self._quantities) / np.where(allowed > 0, allowed, np.inf)[self._set]
        shape = len(self.sets), len(self._paths.times)
        loads = np.zeros(shape)
        for pool in pools:
            np.add.at(
                loads, (self._set[pool.positions], pool.dates), weights[pool.positions] * pool.std / count
            )
        cells = np.zeros(shape)
        np.add.at(cells, self._set, self._is_alive * len(self._paths))
        spared = np.minimum((DEVIATIONS * loads / _CHECK_AIM) ** 2, cells / 4).sum()
        if surrogates.labels > min(max(cheap, spared), _MOST_LABELS * len(surrogates.products)):
            return False
        excess = np.where(loads > _FIT_AIMS[bool(surrogates.labels > cheap)], loads, 0.0)
        return surrogates.refine(pools, weights[:, None] * excess[self._set]) > 0

    def _counted(self, asked: Mapping[int, Cells]) -> Iterator[tuple[int, np.ndarray]]:
        self.prices["fitting"] += sum(len(cells.paths) for cells in asked.values())
        return iter(self._price(asked))

    def _check_date(self, current: Slice, index: int, surrogates: Surrogates) -> None:
        """Check until the tolerance is met. After a failure, refit and make a larger check."""
        profile, date = self.sets[index], current.date
        allowed, count = self._tolerance * self._peaks[index], 0
        current.take(*surrogates.predict(current.members, date))
        fewest = max(_FEWEST_CHECKED, _CHECKED_A_POSITION * len(current.members))

        def planned() -> float:
            """A check's standard error is about the errors' mean size over the root of its cells."""
            load = self._scores[0, index] * current.mean_std / allowed if allowed else np.inf
            # A fit's variances can be far too large, so only failed checks may call for a much larger one.
            return min((DEVIATIONS * load / _CHECK_AIM) ** 2, _MOST_GROWTH * max(count, fewest))

        if allowed and planned() > _LARGE_CHECK * fewest:
            self._refit_at_date(current, index, surrogates, allowed, planned() / 2)
        while True:
            count = int(max(planned(), 3 * count, fewest))
            estimate = current.check(count, self._rng)
            self.prices["checks"] += estimate.cells
            known, current.path_scores = np.count_nonzero(current.known), []
            bound, has_outlier = current.settle_pfe(allowed, max(estimate.score, *self._scores[:, index]))
            self.prices["pfe"] += int(current.known.sum() - known)
            scores = estimate.score, float(np.sqrt(np.mean(np.square(current.path_scores or [0.0]))))
            self._scores[:, index] = np.sqrt(
                0.75 * self._scores[:, index] ** 2 + 0.25 * np.minimum(scores, 3) ** 2
            )

            is_exact = current.is_exact
            profile.errors[:3, date] = 0.0 if is_exact else estimate.means - current.figures[:3]
            profile.deviations[:, date] = 0.0 if is_exact else [*estimate.deviations, bound / DEVIATIONS]
            profile.checked[date], profile.chances[date] = estimate.cells, estimate.least_probability
            if is_exact or (profile.bounds[:, date].max() <= allowed and not has_outlier):
                return
            profile.failed[date] += 1
            if profile.failed[date] <= _MOST_REFITS:
                self._refit_at_date(current, index, surrogates, allowed, 3 * count)

    def _refit_at_date(
        self, current: Slice, index: int, surrogates: Surrogates, allowed: float, most: float
    ) -> None:
        """Add this date's worst errors to the labels, and then about `most` new labels."""
        count = min(max(_POOL_CELLS // 10 // len(current.members), _POOL_PATHS[0]), len(self._paths))
        drawn = self._rng.permutation(len(self._paths))[:count]
        cells = (Cells.on(current.date, np.union1d(drawn, np.flatnonzero(k)[-count:])) for k in current.known)
        pools = surrogates.pools(dict(zip(current.members, cells, strict=True)))
        for pool in pools:
            at = np.searchsorted(current.members, pool.positions), pool.paths
            errors = np.abs(self._quantities[pool.positions] * (current.values[at] - pool.mean))
            errors *= current.known[at]
            worst = np.argsort(-errors, kind="stable")[: min(np.count_nonzero(errors > allowed / 4), 64)]
            surrogates.add_labels(pool, worst, current.values[at][worst])
        limits, most = np.where(np.arange(len(self.sets)) == index, allowed, 0.0), surrogates.labels + most
        while surrogates.labels < most and self._refined(surrogates, pools, count, limits, np.inf):
            pass
        current.take(*surrogates.predict(current.members, current.date))
