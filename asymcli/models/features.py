"""What a core sees of a point: each input or its logarithm, category flags, and distances to strikes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import mul

import numpy as np

from asymcli.maths import ops
from asymcli.maths.black import TINY, log_ratio
from asymcli.maths.dual import Point, Value, plain
from asymcli.models.market import GROUPS
from asymcli.models.pieces import Pieces
from asymcli.structure import Rounding

_SATURATION = 4.0  # standard deviations, beyond which a distance hardly moves a price
_TILT = 2.0  # per standard deviation; on a worst-of autocallable, anything from 1 to 2.5 fits equally well
_FAR = 20.0  # standard deviations: further out than any label, and near enough for `exp` not to overflow


def _standardised(distance: Value, deviation: Value) -> Value:
    """`distance / deviation` squashed into (−1, 1), and smooth as the deviation goes to zero."""
    reach = _SATURATION * deviation
    return distance / ops.sqrt(distance * distance + reach * reach)


def _in_order(groups: list[list[Value]]) -> list[list[Value]]:
    """The groups sorted by their first values, then their second, and so on, with no branch on a value."""
    for last in range(1, len(groups)):
        for place in range(last, 0, -1):
            pairs, swapped = list(zip(groups[place - 1], groups[place], strict=True)), False
            for a, b in reversed(pairs):
                swapped = (plain(a) > plain(b)) | ((plain(a) == plain(b)) & swapped)
            groups[place - 1] = [ops.where(swapped, b, a) for a, b in pairs]
            groups[place] = [ops.where(swapped, a, b) for a, b in pairs]
    return groups


def _tilted_means(keys: Sequence[Value], columns: Sequence[Sequence[Value]], count: int) -> list[Value]:
    """`Σ wᵢ · xᵢ / Σ wᵢ` for each column x, with `wᵢ = exp(β · keyᵢ)`, for `count` values of β around zero.

    They run from about the x of the lowest key to that of the highest, as sorting by the keys would. But
    they are smooth, where sorted columns jump as two keys cross: at the start of a worst-of, for one.
    """
    means = []
    for tilt in np.linspace(-_TILT, _TILT, count).tolist():
        weights = [ops.exp(tilt * key) for key in keys]
        share = 1.0 / sum(weights)
        means += [share * sum(map(mul, weights, column)) for column in columns]
    return means


@dataclass(frozen=True)
class Features:
    """A point as a list of features. The first stand for the `numeric` inputs, one for each."""

    numeric: tuple[str, ...]
    log_shifts: dict[str, float] = field(default_factory=dict)  # these enter as log(input + shift)
    categories: dict[str, int] = field(default_factory=dict)  # the number of levels
    moneyness: bool = False
    barrier: bool = False
    pieces: Pieces | None = None
    groups: str | None = None  # a key of `GROUPS`
    exchangeable: tuple[tuple[str, ...], ...] = ()  # these groups enter only by symmetric functions
    # For each place in such a group, the mean and standard deviation of those inputs as they enter.
    moments: tuple[tuple[float, float], ...] = ()
    rounding: tuple[Rounding, ...] = ()
    unused: dict[str, float] = field(default_factory=dict)  # each is taken as this value, whatever it is

    def canonical(self, point: Point) -> Point:
        """One point for all those that have the same price, so that their prices agree to the last bit."""
        point = {
            **point,
            **{each.input: each.rounded(point[each.input]) for each in self.rounding},
            **self.unused,
        }
        ordered = _in_order([[point[name] for name in group] for group in self.exchangeable])
        return {**point, **dict(zip(chain(*self.exchangeable), chain(*ordered), strict=True))}

    def entering(self, name: str, point: Point) -> Value:
        """A numeric input, or its logarithm."""
        if name in self.log_shifts:
            return ops.log(ops.maximum(point[name] + self.log_shifts[name], TINY))
        return point[name]

    def __call__(self, point: Point, guide: Point) -> list[Value]:
        numeric = {name: self.entering(name, point) for name in self.numeric}
        in_place, further = self._symmetric(numeric)
        features = [*(numeric | in_place).values(), *further]
        for name, levels in self.categories.items():
            features += [ops.where(point[name] == float(code), 1.0, 0.0) for code in range(levels)]
        if self.moneyness:
            deviation = guide["deviation"]
            features += [_standardised(log_ratio(guide["asset"], guide["cash"]), deviation), deviation]
            if self.barrier:
                features += [
                    _standardised(log_ratio(point[name], point["barrier"]), deviation)
                    for name in ("spot", "strike")
                ]
        if self.groups:
            features += GROUPS[self.groups](point, guide)
        return features + self.pieces.features(point) if self.pieces else features

    def _symmetric(self, numeric: Point) -> tuple[dict[str, Value], list[Value]]:
        """A feature in place of each exchangeable input, tilted by the groups' first inputs, and some more.

        The others are tilted by the later inputs, which tell the groups apart where the first are equal.
        """
        columns = [[numeric[name] for name in names] for names in zip(*self.exchangeable, strict=True)]
        means: list[Value] = []
        for place, (mean, deviation) in enumerate(self.moments):
            keys = [ops.minimum(ops.maximum((x - mean) / deviation, -_FAR), _FAR) for x in columns[place]]
            means += _tilted_means(keys, columns[place:], min(len(keys) - 1, 2) if place else len(keys))
        names = list(chain(*self.exchangeable))
        return dict(zip(names, means, strict=False)), means[len(names) :]
