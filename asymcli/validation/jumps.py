"""Whether the pricer jumps near a point where the surrogate does not, and exactly where."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from asymcli.core.box import Column
from asymcli.labels.labelling import Labeller
from asymcli.serving.surrogate import Surrogate

_SUSPECTS = 2  # inputs
_REACH, _NODES = 0.05, 7  # of a range, each way; prices along that
_HALVINGS = 30


class Jump(NamedTuple):
    input: str
    at: float
    size: float
    is_fixed: bool  # whether it stays there as the other inputs move


def jump_near(
    surrogate: Surrogate, labeller: Labeller, point: Mapping[str, float], least: float
) -> Jump | None:
    """One of at least that size, along an input in which the surrogate bends most, in under 80 calls."""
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
    for name in sorted(bends, key=lambda name: -bends[name])[:_SUSPECTS]:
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
                middle_of = box.middle()
                nearby = {
                    other: point[other] + 0.05 * (middle_of[other] - point[other]) for other in box.sampled
                }
                size, again = np.ptp(values), np.ptp(labeller.uncached(along(name, ends, nearby)).price)
                return Jump(name, _plainest(*ends), float(size), bool(again > 0.1 * size))
    return None


def _plainest(low: float, high: float) -> float:
    """The number between them that has the fewest digits."""
    rounded = (float(f"{0.5 * (low + high):.{digits}g}") for digits in range(1, 18))
    return 0.0 if low <= 0.0 <= high else next(value for value in rounded if low <= value <= high)
