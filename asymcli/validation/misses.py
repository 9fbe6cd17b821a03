"""The limit that a verdict missed by most: where its errors lie, and how they compare with the fit's own."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from asymcli.core.box import Column
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.prices import where
from asymcli.serving.surrogate import Surrogate
from asymcli.validation.evidence import inputs_at
from asymcli.validation.scores import OUTSIDE, Scores

_WORST_SHARE, _FEWEST_WORST = 0.03, 5  # of the points: those that stand for a missed average
_END, _NEARLY_ALL = 0.15, 0.9  # of a range; of the worst points
_NEIGHBOURS, _AGREEING = 2000, 0.62


def excess(line: Mapping[str, Any]) -> float:
    """How many times its limit a verdict's line measured."""
    return line["measured"] / line["limit"] if line["limit"] and line["measured"] is not None else math.inf


@dataclass(frozen=True)
class Miss:
    points: Dataset  # all that the limit was judged on
    errors: Column  # absolute
    is_worst: np.ndarray
    is_outside: np.ndarray  # the domain
    share_over: float  # of the random test points: those whose error is over the limit

    @classmethod
    def of(cls, line: Mapping[str, Any], sets: Mapping[str, Scores]) -> "Miss | None":
        """None unless the line limits an error that was measured."""
        quantity, _, statistic = line["name"].removeprefix("greeks.").rpartition(".")
        quantity = quantity or "price"
        judged = [scores for key, scores in sets.items() if statistic == "max" or key in ("test", "tails")]
        known = [(scores, scores.known(quantity)) for scores in judged if quantity in scores.reference]
        if not math.isfinite(excess(line)) or not known or not len(known[0][1]):
            return None
        parts = [scores.labels.take(scores.order[rows]) for scores, rows in known]
        errors = np.abs(np.concatenate([scores.errors(quantity, rows) for scores, rows in known]))
        largest = np.sort(errors)[::-1]
        least = largest[: max(int(_WORST_SHARE * len(errors)), _FEWEST_WORST)][-1]
        return cls(
            parts[0].joined(*parts[1:]),
            errors,
            errors >= (min(line["limit"], largest[0]) if statistic == "max" else least),
            np.concatenate([scores.region[rows] == OUTSIDE for scores, rows in known]),
            float(np.mean(errors[: len(parts[0])] > line["limit"])),
        )

    def worst_point(self) -> dict[str, Any]:
        return inputs_at(self.points, int(np.argmax(self.errors)))

    def place(self) -> str:
        at = (f"{name}={x if isinstance(x, str) else f'{x:.4g}'}" for name, x in self.worst_point().items())
        others = where(self.points, self.is_worst) if self.is_worst.sum() > 2 else ""
        return f"The largest errors are at {', '.join(at)}{' and elsewhere' * bool(others)}.{others}"

    def without_its_end(self, ranges: Mapping[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        """If the worst points keep to one end of an input's range, the rest of that range."""
        cuts = []
        for name, (low, high) in ranges.items() if self.is_worst.sum() > 2 else ():
            shares = (self.points.inputs[name][self.is_worst] - low) / (high - low)
            for depths, is_low in ((shares, True), (1.0 - shares, False)):
                depth = float(np.quantile(depths, _NEARLY_ALL, method="higher"))
                cut = min(2.0 * depth + 0.02, _END + 0.05) * (high - low)
                cuts += [(depth, name, (low + cut, high) if is_low else (low, high - cut))] * (depth < _END)
        return {name: ends for _, name, ends in sorted(cuts)[:1]}


def has_pattern(surrogate: Surrogate, labels: Dataset) -> bool:
    """Whether residuals at neighbouring labels agree in sign. Those of noise do only half of the time."""
    residuals = surrogate.function.price(labels.fixed | labels.inputs) - labels.price
    rows = np.column_stack([column / (np.ptp(column) or 1.0) for column in labels.inputs.values()])
    nearest = KDTree(rows).query(rows[:_NEIGHBOURS], k=2)[1][:, 1]
    return bool(np.mean(np.sign(residuals[:_NEIGHBOURS]) == np.sign(residuals[nearest])) > _AGREEING)
