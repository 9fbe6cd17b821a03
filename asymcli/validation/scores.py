"""The surrogate's values beside the reference's, row by row, and their statistics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from asymcli.core.accuracy import STATISTICS, error_statistics
from asymcli.core.box import Column, Points, take
from asymcli.core.metrics import Extreme, Statistics, Summary, WorstPoint
from asymcli.core.names import Quantity
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import Point
from asymcli.maths.implied import has_vol, implied_deviation
from asymcli.models.market import Market
from asymcli.serving.surrogate import Surrogate
from asymcli.serving.volatility import option_sign
from asymcli.validation.evidence import inputs_at, points_at, taken_by

REGIONS = ("inside", "tails", "outside")
INSIDE, TAILS, OUTSIDE = range(3)
# Sets that are no fair sample, and so count only for max.
EXTREMES: dict[Extreme, str] = {
    "edges": "faces and corners",
    "landmarks": "near levels and dates",
    "search": "the search for the worst point",
    "seen": "the labels and other prices seen",
}
BLOCK_CELLS = 2_000_000  # rows × inputs gathered at a time


def with_vol(
    surrogate: Surrogate, points: Point, columns: dict[str, Column], *, as_reference: bool = False
) -> dict[str, Column]:
    """The columns and, for a European option, `vol`. A reference has one only from 1% to 99% delta."""
    if not (sign := option_sign(surrogate.function)):
        return columns
    guide = Market(None).guide({**surrogate.fixed, **points})
    asset, cash, root_time = guide["asset"], guide["cash"], guide["deviation"]
    price = np.maximum(columns["price"], np.maximum(sign * (asset - cash), 0.0))
    deviation = implied_deviation(price, asset, cash, sign)
    known = has_vol(asset, cash, deviation) & (deviation > 0.0) if as_reference else True
    return columns | {"vol": np.where(known, deviation / root_time, np.nan)}


def statistics(errors: Column) -> dict[str, float]:
    """The statistics of the errors. One that is not finite makes all NaN, so that no limit can pass."""
    return error_statistics(errors) if np.isfinite(errors).all() else dict.fromkeys(STATISTICS, np.nan)


def as_summary(points: int, by_quantity: Mapping[str, Any]) -> Summary:
    """Statistics by quantity, laid out as a set is in metrics.json."""
    greeks = {name: each for name, each in by_quantity.items() if Quantity.named(name).order}
    price: Any = by_quantity.get("price")  # None in a file's estimate if no limit is on prices
    return Summary(points=points, price=price, vol=by_quantity.get("vol"), greeks=greeks)


def statistics_of(summary: Summary, quantity: str) -> Statistics | None:
    """One quantity's statistics in such a summary, if it has them."""
    return {"price": summary["price"], "vol": summary.get("vol"), **summary["greeks"]}.get(quantity)


@dataclass(frozen=True)
class Scores:
    """Columns by quantity: `price`, `vol`, `d_<input>` and `d2_<input>`.

    The rows are those of `labels` in the shuffled `order`. A costly column stops early, and is
    still a fair sample. A reference value is NaN where the reference could not say.
    """

    labels: Dataset
    order: np.ndarray
    region: np.ndarray  # indexes REGIONS
    surrogate: dict[str, Column]
    reference: dict[str, Column]
    noise: dict[str, Column]  # the reference's standard errors, where it states any
    bumps: dict[str, str] = field(default_factory=dict)  # of each Greek that both sides took by differences

    def known(self, quantity: str) -> np.ndarray:
        """The rows that have a reference, less those at which the surrogate declines to give a Greek."""
        reference = self.reference.get(quantity, np.empty(0))
        declined = Quantity.named(quantity).order and np.isnan(self.surrogate[quantity][: len(reference)])
        return np.flatnonzero(np.isfinite(reference) & np.logical_not(declined))

    def errors(self, quantity: str, rows: np.ndarray) -> Column:
        return self.surrogate[quantity][rows] - self.reference[quantity][rows]

    def summary(self, region: int | None = None) -> Summary:
        """The statistics of each quantity, over one region or all."""
        chosen = np.ones(len(self.order), bool) if region is None else self.region == region
        found = {}
        for quantity in filter(self.reference.__contains__, self.surrogate):
            rows = self.known(quantity)
            if len(rows := rows[chosen[rows]]):
                found[quantity] = statistics(self.errors(quantity, rows))
        return as_summary(int(chosen.sum()), found)

    def worst_rows(self, quantity: str, count: int) -> np.ndarray:
        rows = self.known(quantity)
        size = np.nan_to_num(np.abs(self.errors(quantity, rows)), nan=np.inf)
        return rows[np.argsort(-size, kind="stable")[:count]]

    def worst(self, quantity: str, count: int) -> list[WorstPoint]:
        return [self._point(quantity, row) for row in self.worst_rows(quantity, count)]

    def _point(self, quantity: str, row: int) -> WorstPoint:
        labels, index = self.labels, self.order[row]
        value, truth = self.surrogate[quantity][row], self.reference[quantity][row]
        return {
            "error": value - truth,
            "surrogate": value,
            "reference": truth,
            "std": labels.std[index] if labels.std is not None and quantity == "price" else None,
            "region": REGIONS[self.region[row]],
            "row": None if labels.rows is None else int(labels.rows[index]),
            "inputs": inputs_at(labels, index),
        }


def points_of(parts: Iterable[tuple[Scores, np.ndarray | slice]]) -> dict[str, Column]:
    """Every input's column at those rows of each set, one set after another."""
    points = [points_at(scores.labels, scores.order[rows]) for scores, rows in parts]
    return {name: np.concatenate([each[name] for each in points]) for name in points[0]}


def judged_rows(
    sets: Mapping[str, Scores], quantity: str, statistic: str
) -> dict[tuple[str, str], tuple[Scores, np.ndarray]]:
    """By set and region, the rows on which a limit must hold. Sets of extremes count only for `max`."""
    found = {}
    for key, scores in sets.items():
        if quantity in scores.reference and (statistic == "max" or key not in EXTREMES):
            rows = scores.known(quantity)
            found[key, "all"] = scores, rows
            if key == "test" and statistic != "max":
                for code in (INSIDE, TAILS):
                    found[key, REGIONS[code]] = scores, rows[scores.region[rows] == code]
    return {key: part for key, part in found.items() if len(part[1])}


def score(surrogate: Surrogate, labels: Dataset, wanted: Mapping[str, int], seed: int) -> Scores:
    """Score every row's price, and each `wanted` Greek on as many rows as it maps to."""
    order = generator(Stream.SCORED_ROWS, seed).permutation(len(labels))
    counts = {"price": len(labels)} | {greek: min(rows, len(labels)) for greek, rows in wanted.items()}
    values = {quantity: np.empty(rows) for quantity, rows in counts.items()}
    region = np.empty(len(labels), np.int8)
    block = BLOCK_CELLS // len(surrogate.accepted)
    for start, stop in pairwise(sorted({*range(0, len(labels), block), *counts.values()})):
        points = taken_by(surrogate, points_at(labels, order[start:stop]))
        needed = [quantity for quantity, rows in counts.items() if rows > start]
        if highest := max(Quantity.named(quantity).order for quantity in needed):
            computed = surrogate.greeks(points, order=highest, outside="extrapolate")
        else:
            computed = {"price": surrogate.price(points, outside="extrapolate")}
        for quantity in needed:
            values[quantity][start:stop] = computed[quantity]
        region[start:stop] = _regions(surrogate, points)
    given = labels.columns()
    reference = {name: given[name][order[:rows]] for name, rows in counts.items() if name in given}
    at = take(labels.inputs, order) | labels.fixed
    values, reference = with_vol(surrogate, at, values), with_vol(surrogate, at, reference, as_reference=True)
    noise = {}
    if labels.std is not None and labels.std.any():
        moved = with_vol(surrogate, at, {"price": reference["price"] + labels.std[order]})
        noise = {quantity: np.nan_to_num(column - reference[quantity]) for quantity, column in moved.items()}
    return Scores(labels, order, region, values, reference, noise)


def _regions(surrogate: Surrogate, points: Points) -> np.ndarray:
    region = np.where(surrogate.in_domain(points), INSIDE, OUTSIDE)
    if surrogate.axis is not None:
        x = surrogate.function.rescaled({**surrogate.fixed, **points})[0][surrogate.axis]
        low, high = surrogate.ranges[surrogate.axis]
        region[(region == INSIDE) & ((x < low) | (x > high))] = TAILS
    return region
