"""What a surrogate is judged against."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypedDict

import numpy as np

from asymcli.core.box import Column, Points, take
from asymcli.core.metrics import Estimate, Inputs
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.differences import Bump, Span

_SLOW_SECONDS = 5e-3  # of a call


def repeat_calls(call_seconds: float, test_points: int) -> int:
    """The most that a verdict repeats a simulation: for a minute, or four times its test points if more."""
    return int(min(max(60.0 / (call_seconds or 60.0), 4 * test_points), 2**19))


class Findings(TypedDict, total=False):
    """The fields of `Evidence` that training has found before the verdict."""

    search: Dataset | None
    cross_validation: Estimate | None
    between_levels: dict[str, Estimate]
    training_seconds: float | None
    attempt: int


@dataclass(frozen=True)
class Evidence:
    """The prices that a verdict is judged on, the reference that can give more, and what training found."""

    test: Dataset  # points that the fit never saw
    edges: Dataset | None = None  # the faces and corners of the test box
    train: Dataset | None = None
    labeller: Labeller | None = None  # None if the test prices come from a file
    pricer_seconds: float | None = None  # for one price on one core
    training_seconds: float | None = None
    tails: Dataset | None = None  # all along those that are served
    landmarks: Dataset | None = None  # crowded at the levels and dates
    search: Dataset | None = None  # the points of the search for the worst one
    seen: Dataset | None = None  # other prices that the run had before the verdict
    call_seconds: float = 0.0  # of the reference, as the run records it
    bumps: Mapping[str, Bump] = field(default_factory=dict)  # Greeks in these inputs are compared at them
    attempt: int = 1  # which of the run's verdicts this is
    # For a file, statistics of the errors to expect: at rows left out of a fit, and where it has no rows.
    cross_validation: Estimate | None = None
    between_levels: dict[str, Estimate] = field(default_factory=dict)

    @property
    def is_slow(self) -> bool:
        """Whether the reference is a function whose calls should go only to the verdict."""
        return bool(self.labeller and self.labeller.pricer.opaque and self.call_seconds > _SLOW_SECONDS)

    @property
    def repeat_calls(self) -> int:
        return repeat_calls(self.call_seconds, len(self.test))

    def sets(self) -> dict[str, Dataset]:
        """The sets of fresh points that there are, by their keys in the metrics."""
        named = {key: getattr(self, key) for key in ("test", "edges", "tails", "landmarks", "search")}
        return {key: labels for key, labels in named.items() if labels}

    @cached_property
    def tested(self) -> dict[str, Span]:
        """The range of each numeric input over the test points, faces and corners included."""
        sets = [labels for key, labels in self.sets().items() if key != "tails"]
        columns = {name: [each.inputs[name] for each in sets] for name in self.test.numeric}
        varied = {n: (float(min(map(np.min, x))), float(max(map(np.max, x)))) for n, x in columns.items()}
        return varied | {name: (value, value) for name, value in self.test.fixed.items()}

    def spans(self, surrogate: Surrogate) -> dict[str, Span]:
        """The range of each numeric input over training and test: where the reference is known to work."""
        spans = {name: (value, value) for name, value in surrogate.fixed.items()} | self.tested
        for name, (low, high) in surrogate.ranges.items():
            spans[name] = min(low, spans[name][0]), max(high, spans[name][1])
        return spans

    def scales(self, surrogate: Surrogate) -> dict[str, float]:
        """A large move in each input: the width of its training range, or its value if it was fixed."""
        spans, rescaled = self.spans(surrogate), self.rescaled(surrogate)
        spans |= {name: span for name, span in surrogate.ranges.items() if name not in rescaled}
        return {name: high - low or abs(low) or 1.0 for name, (low, high) in spans.items()}

    def rescaled(self, surrogate: Surrogate) -> tuple[str, ...]:
        """The inputs that are tested in other units than training's, because the spot has moved."""
        if (anchor := surrogate.function.anchor) is None:
            return ()
        given = self.test.inputs.get(anchor, self.test.fixed.get(anchor, surrogate.fixed[anchor]))
        return surrogate.structure.scales_with if np.any(given != surrogate.fixed[anchor]) else ()


def points_at(labels: Dataset, rows: np.ndarray | slice = slice(None)) -> dict[str, Column]:
    """Every input's column at some rows, the fixed inputs included."""
    count = len(labels.price[rows])
    return {name: np.full(count, value) for name, value in labels.fixed.items()} | take(labels.inputs, rows)


def taken_by(surrogate: Surrogate, points: Points) -> dict[str, np.ndarray]:
    """The columns that a surrogate takes. Categories go as text, as a level may itself be a number."""
    texts = {name: np.array(each)[points[name].astype(int)] for name, each in surrogate.categories.items()}
    return {name: points[name] for name in surrogate.accepted if name in points} | texts


def inputs_at(labels: Dataset, row: int) -> Inputs:
    """One row as its user wrote it, with categories as text."""
    return {
        name: labels.categories[name][int(column[row])] if name in labels.categories else float(column[row])
        for name, column in labels.inputs.items()
    }
