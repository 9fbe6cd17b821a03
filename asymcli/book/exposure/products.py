"""Which positions are one function of their terms and the market, and coordinates in which it is smooth.

A knock-out depends on its path's extreme only through a step. Bisection places that step between two
neighbouring values of the paths, so that every cell's state is known exactly and no fit meets the jump.
"""

from collections.abc import Generator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from asymcli.book.exposure.paths import TIME, Cells, Paths, Price, factors
from asymcli.book.trades import Position, Shock
from asymcli.core.box import Column

_MOST_STEPS = 3  # with more, the extreme is taken to act smoothly, as in a lookback

Levels = dict[str, Column]
"""For each input that acts only through steps: its first value beyond each, negated for a `min`."""

_Search = Generator[Cells, Column, Column | None]

_SAMPLE = 256  # paths that show a factor's shape
_UNEXPLAINED = 1e-8  # of a factor's variance, below which the others determine it: 0.01% of its spread
_LARGEST_CODE = 12  # a whole number up to this is taken for a code or a count, such as ±1 for call and put


def find_levels(positions: Sequence[Position], paths: Paths, price: Price) -> list[Levels]:
    """Find each position's barriers by bisection. The searches run in step, so that calls can be batched."""
    found: list[Levels] = [{} for _ in positions]
    extremes = {
        (name, shock)
        for position in positions
        for name, shock in factors(position.contract).items()
        if shock.kind in ("max", "min")
    }
    for name, shock in sorted(extremes, key=str):
        sign = 1.0 if shock.kind == "max" else -1.0
        table = sign * paths.factor(shock)
        values = np.unique(table)
        searches = {
            index: _search(name, sign, table[: position.lifetime], values)
            for index, position in enumerate(positions)
            if position.lifetime and position.contract.shocks.get(name) == shock
        }
        asked = {index: next(search) for index, search in searches.items()}
        while asked:
            answers, asked = list(price(asked)), {}
            for index, prices in answers:
                try:
                    asked[index] = searches[index].send(prices)
                except StopIteration as end:
                    if end.value is not None:
                        found[index][name] = end.value
    return found


def state(levels: Levels, kinds: Mapping[str, str], points: Mapping[str, Column], count: int) -> np.ndarray:
    """Return a code for each point that says how many barriers of each input its path has passed."""
    states = np.zeros(count, int)
    for name in sorted(levels):
        passed = np.searchsorted(levels[name], points[name] * (1 if kinds[name] == "max" else -1), "right")
        states = states * (_MOST_STEPS + 1) + passed
    return states


def _search(name: str, sign: float, table: np.ndarray, values: Column) -> _Search:
    """Bisect on the running extreme of one path, all else fixed. None if the price is not a step function."""

    def at(date: int, path: int, extremes: Column) -> Cells:
        return Cells(np.full(len(extremes), date), np.full(len(extremes), path), {name: sign * extremes})

    calm = int(table[0].argmin())
    ends = np.searchsorted(values, [table[0, calm], table[-1].max()]).tolist()
    prices = dict(zip(ends, (yield at(0, calm, values[ends])), strict=True))
    while True:
        steps = [(low, high) for low, high in pairwise(sorted(prices)) if prices[low] != prices[high]]
        if len(steps) > _MOST_STEPS:
            return None
        if not (middles := [(low + high) // 2 for low, high in steps if high > low + 1]):
            break
        prices |= zip(middles, (yield at(0, calm, values[middles])), strict=True)

    # The same steps must be the only ones at the end of its life, on a path that has some value left.
    last, path = len(table) - 1, int(np.argsort(table[-1])[table.shape[1] // 4])
    edges = values[[ends[0], *(index for step in steps for index in step), ends[1]]].reshape(-1, 2)
    edges = np.maximum(edges[edges[:, 1] >= table[last, path]], table[last, path])
    again = (yield at(last, path, edges.ravel())).reshape(-1, 2)
    return values[[high for _, high in steps]] if (again[:, 0] == again[:, 1]).all() else None


class Product:
    """Positions that differ only in numbers: their terms, their age, and which columns are their factors.

    The coordinates are the terms that differ, the logarithm of the time left, and the factors. A factor that
    ranges over a term, as a spot does over a strike, is measured from it, both plainly and over the root of
    the time left. That is what makes trades and dates alike; the fit's length scales choose between the two.
    """

    def __init__(
        self, members: Mapping[int, Position], paths: Paths, kept: Sequence[str], timed: bool
    ) -> None:
        self.members, self._paths, self._timed = list(members), paths, timed
        contracts = [position.contract for position in members.values()]
        terms = {
            name: np.array([contract.inputs[name] for contract in contracts])
            for name in contracts[0].inputs
            if name != "maturity"
        }
        self._terms = {name: values.min() > 0 for name, values in terms.items() if np.ptp(values)}
        self._factors: dict[str, tuple[bool, float, list[str]]] = {}
        for name in kept:
            columns = [paths.factor(shock) for shock in dict.fromkeys(c.shocks[name] for c in contracts)]
            sample = np.concatenate([column[:, :_SAMPLE].ravel() for column in columns])
            is_positive = min(column.min() for column in columns) > 0
            in_logs = bool(is_positive and _skew(np.log(sample)) < _skew(sample))
            low, high = np.quantile(sample, [0.01, 0.99])
            near = [n for n, v in terms.items() if low < np.median(v) < high and (v.min() > 0 or not in_logs)]
            spread = float(np.std(np.log(sample) if in_logs else sample)) or 1.0
            self._factors[name] = in_logs, spread / np.sqrt(paths.times[-1] / 2 or 1.0), near

    def coordinates(self, points: Mapping[str, Column], cells: Cells) -> np.ndarray:
        """Return the surrogate's inputs, as [coordinate, cell]."""
        rows = [np.log(points[name]) if in_logs else points[name] for name, in_logs in self._terms.items()]
        left = points.get("maturity")
        rows += [] if left is None else [np.log(left)]
        rows += [self._paths.times[cells.dates]] if self._timed or not (rows or self._factors) else []
        for name, (in_logs, yearly, near) in self._factors.items():
            scaled = np.log if in_logs else np.positive
            value = scaled(points[name])
            distances = [value - scaled(points[term]) for term in near]
            rows += distances or [value]
            rows += (
                [] if left is None else [np.arcsinh(each / (yearly * np.sqrt(left))) for each in distances]
            )
        return np.array(rows)


def find_products(positions: Sequence[Position], levels: Sequence[Levels], paths: Paths) -> list[Product]:
    """Group the live positions that share their settings, codes, barriers and driving factors."""
    groups: dict[tuple[Any, ...], dict[int, Position]] = {}
    drivers: dict[tuple[Any, ...], tuple[tuple[str, ...], bool]] = {}
    codes = _codes(positions)
    for index, (position, stepped) in enumerate(zip(positions, levels, strict=True)):
        trade = position.contract
        moving = {n: shock for n, shock in factors(trade).items() if n not in stepped and shock != TIME}
        if (columns := tuple(moving.items())) not in drivers:
            drivers[columns] = _drivers(moving, paths)
        kept, is_reduced = drivers[columns]
        # Columns that were left out follow the others and the date, each market in its own way.
        key = (
            (kept, is_reduced or TIME in trade.shocks.values()),
            columns if is_reduced else (),
            tuple(sorted(trade.settings.items())),
            tuple((name, value if name in codes else None) for name, value in trade.inputs.items()),
            tuple(sorted(stepped)),
        )
        if position.lifetime:
            groups.setdefault(key, {})[index] = position
    return [Product(members, paths, *key[0]) for key, members in groups.items()]


def _codes(positions: Sequence[Position]) -> set[str]:
    """Return the inputs that only take small whole values, and so are treated as categories."""
    values: dict[str, set[float]] = {}
    for position in positions:
        for name, value in position.contract.inputs.items():
            values.setdefault(name, set()).add(value)
    small = set(range(-_LARGEST_CODE, _LARGEST_CODE + 1))
    return {name for name, seen in values.items() if name != "maturity" and seen <= small}


def _drivers(moving: Mapping[str, Shock], paths: Paths) -> tuple[tuple[str, ...], bool]:
    """The few inputs that, with the date, determine all the others; and whether any was left out.

    A simulated curve has many columns and one or two factors. Within each date we regress the columns on
    those chosen, and choose next the one with the most variance left: a pivoted Gram–Schmidt. Discount
    factors are linear in a Gaussian model's state only as logarithms, so both scales are tried.
    """
    best = list(range(len(moving)))
    if not moving:
        return (), False
    # With each column's extremes, so that one that rarely moves is seen to.
    ends = [
        end(paths.factor(shock)) % len(paths) for shock in moving.values() for end in (np.argmin, np.argmax)
    ]
    some = np.union1d(np.arange(min(_SAMPLE, len(paths))), ends)
    sample = np.array([paths.factor(shock)[:, some] for shock in moving.values()])
    is_positive = sample.min(axis=(1, 2), keepdims=True) > 0
    for left in (sample, np.where(is_positive, np.log(np.where(is_positive, sample, 1.0)), sample)):
        left = left - left[:, :, :1]  # so that a column that only time moves is exactly zero
        left -= left.mean(axis=2, keepdims=True)
        left /= np.maximum(np.sqrt(np.sum(left**2, axis=(1, 2), keepdims=True)), 1e-300)
        chosen: list[int] = []
        while (unexplained := np.sum(left**2, axis=(1, 2))).max() > _UNEXPLAINED and len(chosen) < len(best):
            chosen.append(int(np.argmax(unexplained.round(12))))
            pivot = left[chosen[-1]]
            pivot = pivot / np.maximum(np.linalg.norm(pivot, axis=1, keepdims=True), 1e-300)
            left = left - np.sum(left * pivot, axis=2, keepdims=True) * pivot
        best = chosen if len(chosen) < len(best) else best
    return tuple(name for place, name in enumerate(moving) if place in best), len(best) < len(moving)


def _skew(values: Column) -> float:
    centred = values - values.mean()
    return abs(float(np.mean(centred**3))) / (float(centred.std()) ** 3 or 1.0)
