"""The scenarios as a trade sees them: only the columns that shock it, and so often fewer distinct cases."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from asymcli.core.box import Column

_FIRST_LABELS = 12


class Moves:
    """Trades with the same columns share one. A case is a set of scenarios with equal moves."""

    def __init__(self, columns: Sequence[Column], reserved: np.ndarray) -> None:
        """`reserved` marks the scenarios that are kept for the check."""
        self._columns = [column for column in columns if np.ptp(column)]
        table = np.array(self._columns or [np.zeros(len(reserved))])
        _, first, case = np.unique(table, axis=1, return_index=True, return_inverse=True)
        self.scenario = first.astype(np.int32)  # one for each case
        self.case = case.ravel().astype(np.int32)  # of each scenario
        self.open = np.bincount(self.case, ~reserved) > 0  # the cases that may steer a fit

    def __len__(self) -> int:
        return len(self.scenario)

    def coordinates(self) -> np.ndarray:
        """A row for each column that varies, spanning [−1, 1], and a column for each case."""
        return np.array([2.0 * (c[self.scenario] - c.min()) / np.ptp(c) - 1.0 for c in self._columns])

    @cached_property
    def first_cases(self) -> np.ndarray:
        """The middle and each column's ends, so that any level that a move crosses is seen from both sides,
        and then the cases farthest from those."""
        cases, count = np.flatnonzero(self.open), _FIRST_LABELS + 2 * len(self._columns)
        if len(cases) <= count:
            return np.arange(len(self))
        x = self.coordinates()[:, cases]
        middle = np.sum((x - np.median(x, axis=1, keepdims=True)) ** 2, axis=0).argmin()
        chosen = list(dict.fromkeys([middle, *x.argmin(axis=1), *x.argmax(axis=1)]))
        distance = np.full(len(cases), np.inf)
        for step in range(count):
            if step == len(chosen):
                chosen.append(distance.argmax())
            distance = np.minimum(distance, np.sum((x - x[:, [chosen[step]]]) ** 2, axis=0))
        return cases[chosen]
