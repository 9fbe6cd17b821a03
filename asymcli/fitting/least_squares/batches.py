"""The residuals that a second-order step works on, and the sums that it needs over them.

A step's cost is its rows times the square of the weights. So it takes a sample of the residuals,
drawn where the error is large and weighted to stay near the whole loss.
"""

from dataclasses import dataclass

import numpy as np

from asymcli import threads
from asymcli.fitting.least_squares.jacobian import Axes, Jacobian
from asymcli.fitting.least_squares.residuals import Problem, Rows
from asymcli.fitting.least_squares.violations import Violations
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import Value

ROUNDING = 1e-9  # of the prices' spread: the normal equations resolve no smaller residual in float64

_KEPT_CELLS = 2**23  # rows × units; a larger batch is rebuilt block by block, so that memory stays flat


@dataclass(frozen=True)
class Selection:
    """Residuals by label and kind: 0 is the value, and k the derivative along direction k − 1."""

    label: np.ndarray
    kind: np.ndarray
    weight: np.ndarray  # of each square in the loss; the values' weights sum to about 1

    @classmethod
    def evenly(cls, labels: int, directions: int, most: int, rng: np.random.Generator) -> "Selection":
        """All residuals if there are at most `most`; else that many, half of them values if need be."""
        values = min(labels, most // 2 if directions else most)
        slopes = min(labels * directions, most - values)
        of_values = np.sort(rng.choice(labels, values, replace=False, shuffle=False))
        of_slopes = np.sort(rng.choice(labels * directions, slopes, replace=False, shuffle=False))
        label, direction = np.divmod(of_slopes, max(directions, 1))
        weight = np.repeat([1.0 / values, directions / max(slopes, 1)], [values, slopes])
        return cls(np.concatenate([of_values, label]), np.concatenate([0 * of_values, direction + 1]), weight)

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, index: slice) -> "Selection":
        return Selection(self.label[index], self.kind[index], self.weight[index])

    def times(self, factor: np.ndarray) -> "Selection":
        return Selection(self.label, self.kind, self.weight * factor)

    def variances(self, residuals: np.ndarray) -> np.ndarray:
        """The mean square of each kind of residual."""
        return np.bincount(self.kind, self.weight * residuals**2) + (0.1 * ROUNDING) ** 2

    def where_errors_are(self, residuals: np.ndarray, count: int, rng: np.random.Generator) -> "Selection":
        """About `count` of these, each drawn with a chance that grows with its error, and reweighted."""
        if count >= len(self):
            return self
        even = np.sqrt(self.weight)
        size = even * np.abs(residuals)
        chance = even / even.sum() + size / max(size.sum(), 1e-300)
        for _ in range(8):  # what the certain ones cannot take goes to the rest
            chance = np.minimum(chance * (count / chance.sum()), 1.0)
        drawn = rng.random(len(self)) < chance
        return Selection(self.label[drawn], self.kind[drawn], (self.weight / chance)[drawn])


class _Block:
    """Residuals of one kind of row, few enough to stay in cache."""

    def __init__(self, problem: Problem, labels: Dataset, selection: Selection, *, keeps: bool) -> None:
        self._problem, self._labels, self._selection, self._keeps = problem, labels, selection, keeps
        self._prepared: tuple[Rows, Value] | None = None

    def prepared(self) -> tuple[Rows, Value]:
        """The rows, and the root of each one's weight."""
        if self._prepared:
            return self._prepared
        problem, kind = self._problem, self._selection.kind
        rows = problem.rows(self._labels.take(self._selection.label), kind - 1 if kind[0] else None)
        prepared = rows, problem.backend.put(np.sqrt(self._selection.weight))
        self._prepared = prepared if self._keeps else None
        return prepared

    def residuals(self, theta: Value) -> Value:
        rows, weight = self.prepared()
        return weight * self._problem.residuals(theta, rows)

    def linearise(self, theta: Value) -> tuple[Value, Jacobian]:
        return self._problem.linearise(theta, *self.prepared())


class SelectedResiduals:
    """A selection in blocks, which run on all threads and are summed in a fixed order."""

    def __init__(
        self,
        problem: Problem,
        labels: Dataset,
        selection: Selection,
        violations: Violations | None = None,
        *,
        reused: bool = True,
    ) -> None:
        self._problem = problem
        self._keeps = reused and len(selection) * sum(map(sum, problem.layers())) <= _KEPT_CELLS
        values = int(np.count_nonzero(selection.kind == 0))
        rows = problem.backend.block_rows * (1 if reused else 4)
        slopes = [
            slice(values + b.start, values + b.stop) for b in threads.blocks(len(selection) - values, rows)
        ]
        self._blocks = [
            _Block(problem, labels, selection[span], keeps=self._keeps)
            for span in threads.blocks(values, rows) + slopes
        ]
        self._parts: list[_Block | Violations] = [*self._blocks, *filter(None, [violations])]
        self._linearised: dict[int, tuple[Value, Jacobian]] = {}

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        """The selection's, unweighted and in its order."""
        problem, on_device = self._problem, self._problem.backend.put(theta)
        parts = threads.in_order(
            lambda block: problem.residuals(on_device, block.prepared()[0]), self._blocks
        )
        return np.concatenate([problem.backend.get(part) for part in parts])

    def _linearise(self, theta: Value, part: _Block | Violations) -> tuple[Value, Jacobian]:
        linearised = self._linearised.get(id(part)) or part.linearise(theta)
        if self._keeps:
            self._linearised[id(part)] = linearised
        return linearised

    def normal_equations(
        self, theta: np.ndarray, precision: str
    ) -> tuple[Axes, np.ndarray, np.ndarray, float]:
        """Axes, `JᵀJ` on those axes, `Jᵀr` and the loss `rᵀr`, for the weighted residuals r."""
        backend, self._linearised = self._problem.backend, {}
        on_device = backend.put(theta)
        ends = self._blocks[:: max(len(self._blocks) - 1, 1)]  # one of values and one of slopes are enough
        axes = Axes.of(
            list(threads.in_order(lambda block: self._linearise(on_device, block)[1], ends)), backend
        )
        turns = [(backend.put(left), backend.put(right)) for left, right in axes.layers]

        def sums(part: _Block | Violations) -> tuple[Value, Value, Value]:
            residuals, jacobian = self._linearise(on_device, part)
            dense = jacobian.dense(turns, precision)
            return dense @ dense.T, jacobian.times(residuals), residuals @ residuals

        results = threads.in_order(sums, self._parts)
        gram, gradient, loss = next(results)
        for result in results:
            gram += result[0]
            gradient, loss = gradient + result[1], loss + result[2]
        return axes, backend.get(gram), backend.get(gradient), float(loss)

    def pull(self, theta: np.ndarray, trial: np.ndarray) -> tuple[np.ndarray, float]:
        """`Jᵀr` and `rᵀr`, with r at `trial`, and J at `theta`: that of the last `normal_equations`."""
        backend = self._problem.backend
        here, there = backend.put(theta), backend.put(trial)

        def sums(part: _Block | Violations) -> tuple[Value, Value]:
            residuals = part.residuals(there)
            return self._linearise(here, part)[1].times(residuals), residuals @ residuals

        pulls, losses = zip(*threads.in_order(sums, self._parts), strict=True)
        return backend.get(sum(pulls)), float(sum(losses))
