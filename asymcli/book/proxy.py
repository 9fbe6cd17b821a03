"""One trade's P&L in every scenario: the pricer's where it was called, and a GP's elsewhere.

The scenarios that it asks for follow from the trade alone, and the book only decides how many it gets. So a
changed book finds nearly all its calls in the cache.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations, combinations_with_replacement, islice

import numpy as np
from scipy.spatial import KDTree

from asymcli import threads
from asymcli.book.measures import FEATURE_SHARE, FLAT_LABELS
from asymcli.book.surface import Fitter
from asymcli.core.box import Column
from asymcli.core.streams import Stream, generator

_SPREAD_LABELS = 12
_NET_SCENARIOS = 2_000  # the net is chosen on a sample of this size, to bound its cost
_NET_PAIRS = 10  # of columns; this is every pair of five
_STRIPS = 6  # a rectangle's first side is a run of so many equal parts

_MOST_LABELS = 1_000  # a trade that needs more is revalued in full
_LONE_VALUES = 0.1  # a price is a step function if at most this share of its labels are unique
_NEAR_PEAK = 1 / 3  # a part of the surface waits while its deviation is below this share of the largest


class Moves:
    """The distinct combinations of moves in some columns, called cases. Trades may share one."""

    def __init__(self, columns: Sequence[Column], reserved: np.ndarray) -> None:
        """`reserved` marks the scenarios that are kept for the check."""
        self._columns, self._reserved = [column for column in columns if np.ptp(column)], reserved
        table = np.array(self._columns or [np.zeros(len(reserved))])
        _, first, case = np.unique(table, axis=1, return_index=True, return_inverse=True)
        self.scenario = first.astype(np.int32)  # one for each case
        self.case = case.ravel().astype(np.int32)  # of each scenario
        self.open = np.bincount(self.case, ~reserved) > 0  # the cases that may steer a fit

    def __len__(self) -> int:
        return len(self.scenario)

    def coordinates(self) -> np.ndarray:
        """Return the GP's inputs as [column, case], scaled to [−1, 1], without constant columns."""
        return np.array([2.0 * (c[self.scenario] - c.min()) / np.ptp(c) - 1.0 for c in self._columns])

    @cached_property
    def first_cases(self) -> np.ndarray:
        """The initial design: cases that fill the moves' ranges, and an ε-net for the gaps between them."""
        cases, count = np.flatnonzero(self.open), _SPREAD_LABELS + 2 * len(self._columns)
        if len(cases) <= 2 * count:
            return np.arange(len(self))
        chosen = cases[spread_out(self.coordinates()[:, cases], count)]
        return np.union1d(chosen, self.case[self._net(self._reserved | np.isin(self.case, chosen))])

    def _net(self, priced: np.ndarray) -> np.ndarray:
        """Choose greedily a few scenarios that hit each of the `_regions` in which none is `priced`.

        A random check misses a feature of `FEATURE_SHARE` one time in twenty. With these, a payoff that pays
        in a range or a corner of one or two moves is met for certain.
        """
        some = generator(Stream.SUBSAMPLE).permutation(len(priced))[:_NET_SCENARIOS]
        regions = _regions([column[some] for column in self._columns])
        empty = np.vstack([each[~priced[some][each].any(axis=1)] for each in regions])
        chosen = []
        while len(empty):
            chosen.append(np.bincount(empty.ravel()).argmax())
            empty = empty[(empty != chosen[-1]).all(axis=1)]
        return some[chosen]


def spread_out(x: np.ndarray, count: int) -> np.ndarray:
    """Indices of `count` columns of `x`: the middle, each row's ends, and then those farthest from the rest.

    With the ends, any level that a coordinate crosses is seen from both sides.
    """
    middle = np.sum((x - np.median(x, axis=1, keepdims=True)) ** 2, axis=0).argmin()
    chosen = list(dict.fromkeys([middle, *x.argmin(axis=1), *x.argmax(axis=1)]))
    distance = np.full(x.shape[1], np.inf)
    for step in range(count):
        if step == len(chosen):
            chosen.append(distance.argmax())
        distance = np.minimum(distance, np.sum((x - x[:, [chosen[step]]]) ** 2, axis=0))
    return np.unique(chosen)


def _regions(columns: Sequence[Column]) -> Iterator[np.ndarray]:
    """Rows of scenarios, each a region a little smaller than `FEATURE_SHARE`, where a payoff might differ.

    They are ranges of one move; ranges of two moves' sum, spread, worst and best; and rectangles in two.
    Each is one step short, and they overlap by all but a step, so any range of the full share holds one.
    """
    count = len(columns[0])
    full = int(np.ceil(FEATURE_SHARE * count))
    step = max(full // 8, 1)
    size = full - step + 1

    def ranges(members: np.ndarray, key: Column) -> np.ndarray:
        ordered = members[np.argsort(key[members], kind="stable")]
        starts = np.append(np.arange(0, len(ordered) - size, step), len(ordered) - size)
        return ordered[starts[:, None] + np.arange(size)]

    everyone = np.arange(count)
    yield from (ranges(everyone, column) for column in columns)
    for a, b in islice(combinations(columns, 2), _NET_PAIRS):
        yield from (ranges(everyone, key) for key in (a + b, a - b, np.minimum(a, b), np.maximum(a, b)))
        for outer, inner in ((a, b), (b, a)):
            strips = np.array_split(np.argsort(outer, kind="stable"), _STRIPS)
            for first, last in combinations_with_replacement(range(_STRIPS), 2):
                yield ranges(np.concatenate(strips[first : last + 1]), inner)


class Proxy:
    """One unit of a trade's P&L, with an entry for each case of `moves`, and the cases to price next."""

    def __init__(self, moves: Moves) -> None:
        self.moves = moves
        self.pnl = np.zeros(len(moves))
        self.known = np.zeros(len(moves), bool)
        self.std = np.zeros(len(moves), np.float32)  # of `pnl`'s error
        self.wanted = moves.first_cases  # the cases to label next
        self.left_out = np.empty(0, np.intp), np.empty(0)  # labelled cases, and the errors without each
        self.jump = 0.0  # the largest step that its price has shown
        self._fitter = Fitter()

    def record(self, cases: np.ndarray, pnl: Column) -> float:
        """Take the pricer's values, and return the largest error that they correct."""
        error = float(np.abs(pnl - self.pnl[cases]).max())
        self.pnl[cases], self.known[cases], self.std[cases] = pnl, True, 0.0
        return error

    def refit(self) -> None:
        """Fit the known cases, predict the others, and set `wanted`."""
        labelled, unknown = np.flatnonzero(self.known), np.flatnonzero(~self.known)
        if not len(unknown):
            self.wanted, self.left_out, self._fitter = unknown, (unknown, np.empty(0)), Fitter()
            return
        if len(labelled) > _MOST_LABELS and len(self.left_out[0]):
            self.wanted = unknown  # as after a long tail; the last fit stands
            return
        x, y = self.moves.coordinates(), self.pnl[labelled]
        if np.count_nonzero(np.unique(y, return_counts=True)[1] == 1) <= len(y) * _LONE_VALUES:
            self._refit_steps(x, labelled, unknown)
            return
        surface = self._fitter.fit(x[:, labelled], y)
        self.left_out, self.jump = (labelled, surface.left_out), surface.jump
        self.pnl[unknown], self.std[unknown] = surface.predict(x[:, unknown])

        free = unknown[self.moves.open[unknown]]
        proposals = surface.proposals(x[:, free], self.std[free].astype(float))
        peak = max((each.std for each in proposals), default=0.0)
        chosen = [point for each in proposals if each.std >= _NEAR_PEAK * peak for point in each.points]
        takes_all = len(y) + len(chosen) > _MOST_LABELS or 2 * len(chosen) >= len(free)
        self.wanted = unknown if takes_all else free[chosen]

    def _refit_steps(self, x: np.ndarray, labelled: np.ndarray, unknown: np.ndarray) -> None:
        """Predict by nearest neighbour a price that is a step function, as of a payoff that has fixed.

        Its labels say nothing about the cases between them, so once it has shown a step, any case may be off
        by that much. While it is constant, only more labels can show that it is not.
        """
        y = self.pnl[labelled]
        self.left_out, self.wanted = (np.empty(0, np.intp), np.empty(0)), unknown
        self.pnl[unknown] = y[KDTree(x[:, labelled].T).query(x[:, unknown].T)[1]]
        self.std[unknown] = np.ptp(y)
        if not np.ptp(y):
            more = max(FLAT_LABELS - len(y), 0)
            self.wanted = generator(Stream.SUBSAMPLE).permutation(unknown[self.moves.open[unknown]])[:more]

    def possible_loss(self, quantity: float) -> Column:
        """What so many units would lose in each case, if it were on the other side of a jump after all.

        A jump may vary along its boundary, so we allow twice the one seen, down to the worst label.
        """
        position = quantity * self.pnl
        to_worst = position - position[self.known].min()
        return np.clip(to_worst, 0.0, 2.0 * abs(quantity) * self.jump) * ~self.known

    @property
    def unproven(self) -> bool:
        """Whether its variance is zero only because its few labels are all equal."""
        return bool(len(self.wanted)) and not self.std.any() and not np.ptp(self.pnl)


def refitted(proxies: dict[int, Proxy]) -> dict[int, Proxy]:
    """Refit a group of proxies and return them, perhaps in another process."""
    with threads.serial_blas:
        for proxy in proxies.values():
            proxy.refit()
    return proxies
