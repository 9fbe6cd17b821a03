"""What a core sees of a point: each input or its logarithm, category flags, and distances to strikes."""

from dataclasses import dataclass, field

from asymcli.maths import ops
from asymcli.maths.black import TINY, log_ratio
from asymcli.maths.dual import Point, Value
from asymcli.models.pieces import Pieces
from asymcli.models.similarity import GROUPS

_SATURATION = 4.0  # standard deviations, beyond which a distance hardly moves a price


def _standardised(distance: Value, deviation: Value) -> Value:
    """`distance / deviation` squashed into (−1, 1), and smooth as the deviation goes to zero."""
    reach = _SATURATION * deviation
    return distance / ops.sqrt(distance * distance + reach * reach)


@dataclass(frozen=True)
class Features:
    numeric: tuple[str, ...]
    log_shifts: dict[str, float] = field(default_factory=dict)  # these enter as log(input + shift)
    categories: dict[str, int] = field(default_factory=dict)  # the number of levels
    moneyness: bool = False
    barrier: bool = False
    pieces: Pieces | None = None
    groups: str | None = None  # a key of `GROUPS`

    def __call__(self, point: Point, guide: Point) -> list[Value]:
        shifts = self.log_shifts
        features = [
            ops.log(ops.maximum(point[name] + shifts[name], TINY)) if name in shifts else point[name]
            for name in self.numeric
        ]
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
