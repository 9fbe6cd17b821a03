"""The limit that a verdict missed by most: where its errors lie, and how they compare with the fit's own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from asymcli.core.accuracy import error_statistics
from asymcli.core.box import Column
from asymcli.core.metrics import Inputs, Line
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.prices import where
from asymcli.labels.labelling import Labeller
from asymcli.labels.probing.lines import roundest
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import inputs_at
from asymcli.validation.scores import OUTSIDE, Scores

_WORST_SHARE, _FEWEST_WORST = 0.03, 5  # of the points: those that stand for a missed average
_ENDS, _LEFT = (0.03, 0.06, 0.12), 0.3  # of a range; of the error, once that end is cut off
_SEARCHED_INPUTS, _REACH, _NODES = 2, 0.05, 7  # for a jump; the share of a range each way; prices along that
_HALVINGS = 30  # a price that is only steep has flattened by then


def excess(line: Line) -> float:
    """How many times its limit a verdict's line measured."""
    return line["measured"] / line["limit"] if line["limit"] and line["measured"] is not None else math.inf


def largest_at(point: Inputs, ending: str = "") -> str:
    """A sentence that names the point with the largest error."""
    at = (f"{name}={x if isinstance(x, str) else f'{x:.4g}'}" for name, x in point.items())
    return f"The largest errors are at {', '.join(at)}{ending}."


@dataclass(frozen=True)
class Miss:
    """The errors behind one missed limit."""

    statistic: str
    points: Dataset  # all that the limit was judged on
    errors: Column  # absolute
    is_worst: np.ndarray
    is_outside: np.ndarray  # the domain
    tested: int  # the first so many are the random test points
    share_over: float  # of those: the ones whose error is over the limit

    @classmethod
    def of(cls, line: Line, sets: Mapping[str, Scores]) -> "Miss | None":
        """The miss behind a verdict's line. None unless the line limits an error that was measured."""
        quantity, _, statistic = line["name"].removeprefix("greeks.").rpartition(".")
        quantity = quantity or "price"
        judged = [scores for key, scores in sets.items() if statistic == "max" or key in ("test", "tails")]
        known = [(scores, scores.known(quantity)) for scores in judged if quantity in scores.reference]
        known = [(scores, rows) for scores, rows in known if len(rows)]
        if not math.isfinite(excess(line)) or not known:
            return None
        parts = [scores.labels.take(scores.order[rows]) for scores, rows in known]
        errors = np.abs(np.concatenate([scores.errors(quantity, rows) for scores, rows in known]))
        largest = np.sort(errors)[::-1]
        least = largest[: max(int(_WORST_SHARE * len(errors)), _FEWEST_WORST)][-1]
        return cls(
            statistic,
            parts[0].joined(*parts[1:]),
            errors,
            errors >= (min(line["limit"], largest[0]) if statistic == "max" else least),
            np.concatenate([scores.region[rows] == OUTSIDE for scores, rows in known]),
            len(parts[0]),
            float(np.mean(errors[: len(parts[0])] > line["limit"])),
        )

    def worst_points(self) -> list[dict[str, Any]]:
        """The worst of all, which is often a corner, and the worst random one if that is another."""
        rows = np.argmax(self.errors), np.argmax(self.errors[: self.tested])
        return [inputs_at(self.points, int(row)) for row in dict.fromkeys(rows)]

    def place(self) -> str:
        others = where(self.points, self.is_worst) if self.is_worst.sum() > 2 else ""
        return largest_at(self.worst_points()[0], " and elsewhere" * bool(others)) + others

    def without_its_end(self, ranges: Mapping[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        """One input's range less the shortest end that holds most of the miss, if any end does."""
        whole = error_statistics(self.errors)[self.statistic]
        for share in _ENDS if self.is_worst.sum() > 2 else ():
            left = []
            for name, (low, high) in ranges.items():
                x, cut = self.points.inputs[name], float(f"{share * (high - low):.2g}")
                for start, end in ((low + cut, high), (low, high - cut)):
                    if len(errors := self.errors[(start <= x) & (x <= end)]):
                        left.append((error_statistics(errors)[self.statistic], name, (start, end)))
            if left and (best := min(left))[0] < _LEFT * whole:
                return {best[1]: best[2]}
        return {}


class Jump(NamedTuple):
    """A jump in the pricer's price along one input."""

    input: str
    at: float
    size: float
    is_fixed: bool  # whether it stays there as the other inputs move


def jump_near(
    surrogate: Surrogate, labeller: Labeller, point: Mapping[str, float], least: float
) -> Jump | None:
    """A jump of at least that size near the point, along an input in which the surrogate bends most.

    It bisects, in under 80 calls.
    """
    box = labeller.box

    def along(name: str, values: Column, at: Mapping[str, float] = point) -> dict[str, Column]:
        return box.filled({other: np.full(len(values), at[other]) for other in box.sampled} | {name: values})

    def fitted(points: dict[str, Column]) -> Column:
        return np.asarray(surrogate.function.price(points))

    lines = {}
    for name, (low, high) in box.sampled.items():
        reach = _REACH * (high - low)
        lines[name] = np.linspace(max(point[name] - reach, low), min(point[name] + reach, high), _NODES)
    bends = {name: np.abs(np.diff(fitted(along(name, x)), 3)).max() for name, x in lines.items()}
    for name in sorted(bends, key=lambda name: -bends[name])[:_SEARCHED_INPUTS]:
        x = lines[name]
        prices = labeller.uncached(along(name, x)).price
        slope = np.median(np.diff(prices) / np.diff(x))
        cell = int(np.argmax(np.abs(np.diff(prices - slope * x))))
        ends, values = x[cell : cell + 2].copy(), prices[cell : cell + 2].copy()
        for _ in range(_HALVINGS):
            if not abs(np.diff(values - slope * ends)[0]) > least:
                break
            middle = ends.mean()
            value = labeller.uncached(along(name, np.array([middle]))).price[0]
            like = int(np.argmin(np.abs(values - value - slope * (ends - middle))))
            ends[like], values[like] = middle, value
        else:
            if abs(np.diff(values - fitted(along(name, ends)))[0]) > least:
                nearby = {
                    other: point[other] + 0.05 * (x - point[other]) for other, x in box.middle().items()
                }
                size, again = np.ptp(values), np.ptp(labeller.uncached(along(name, ends, nearby)).price)
                place = roundest(ends.mean(), 0.5 * np.ptp(ends))
                return Jump(name, place, float(size), bool(again > 0.1 * size))
    return None
