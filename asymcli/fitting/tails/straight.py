"""The limits and the two lines of the paper's form, for one input, from declarations or from the labels."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from asymcli.core.errors import InputError
from asymcli.fitting.coordinates import spread
from asymcli.fitting.settings import Asymptotic, GivenLines
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import differentiate
from asymcli.models.forms.straight_tails import StraightTails
from asymcli.structure import Structure, evaluate

_EXACT = 1e-10  # of the prices' spread: a gap to the line that sets no floor
_SIGNIFICANT = 4.0  # standard deviations of the noise, for a cubic through the gaps
_NOISY_MARGIN = 0.5  # of the distance between the limits: noise hides a gap well before it has closed
_FEWEST = 8  # labels on a line


@dataclass(frozen=True)
class _Tail:
    """Labels from the outermost inwards, with a line in normalised x fitted to them or given."""

    x: np.ndarray
    price: np.ndarray
    slope: np.ndarray | None

    def head(self, count: int) -> "_Tail":
        return _Tail(self.x[:count], self.price[:count], None if self.slope is None else self.slope[:count])

    def less(self, slope: float, at_zero: float) -> "_Tail":
        gap = self.price - (at_zero + slope * self.x)
        return _Tail(self.x, gap, None if self.slope is None else self.slope - slope)

    def line(self) -> tuple[float, float]:
        """The slope, by least squares or from the derivatives if they are surer, and the value at x = 0."""
        centred = self.x - self.x.mean()
        slope = float(centred @ self.price / (centred @ centred))
        error = float(np.std(self.price - slope * centred) / np.sqrt(centred @ centred))
        if self.slope is not None and self.slope.std() / np.sqrt(len(self.x)) <= error:
            slope = float(self.slope.mean())
        return slope, float(self.price.mean() - slope * self.x.mean())

    def departs_from_zero(self, floor: float) -> bool:
        """Whether the prices or slopes show a shape that is neither noise nor negligible."""
        width = np.ptp(self.x)
        basis = np.polynomial.legendre.legvander(2.0 * (self.x - self.x.min()) / width - 1.0, 3)
        for values in [self.price] if self.slope is None else [self.price, self.slope * width / 10]:
            smooth = basis @ np.linalg.lstsq(basis, values)[0]
            noise = np.sqrt(np.sum((values - smooth) ** 2) / (len(values) - 4))
            if np.abs(values).max() > floor and np.linalg.norm(smooth) > _SIGNIFICANT * noise:
                return True
        return False


def _tails(labels: Dataset, axis: str) -> list[_Tail]:
    order = np.argsort(labels.inputs[axis], kind="stable")
    lower, upper = labels.take(order), labels.take(order[::-1])
    return [_Tail(each.inputs[axis], each.price, each.derivatives.get(axis)) for each in (lower, upper)]


def _straight_count(tail: _Tail, known: tuple[float, float] | None, floor: float) -> tuple[int, bool]:
    """How many of the outermost labels lie on a line, and whether they do so exactly."""

    def gap(count: int) -> _Tail:
        head = tail.head(count)
        return head.less(*(known or head.line()))

    low = fewest = max(_FEWEST, len(tail.x) // 100, int(np.count_nonzero(tail.x == tail.x[0])) + 4)
    high = len(tail.x)
    if low >= high or gap(low).departs_from_zero(floor):
        return 0, False
    is_exact = np.abs(gap(fewest).price).max() <= floor
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if gap(middle).departs_from_zero(floor) else (middle, high)
    return low, bool(is_exact)


def _declared_lines(labels: Dataset, structure: Structure, axis: str) -> list[tuple[float, float]]:
    """Each as a slope and a value at x = 0."""
    origin = labels.fixed | {axis: 0.0}
    pairs = [differentiate(partial(evaluate, line), origin, [axis]) for line in structure.asymptotes[axis]]
    return [(slopes.get(axis, 0.0), value) for value, slopes in pairs]


def find_limits(
    labels: Dataset, structure: Structure, settings: Asymptotic, axis: str
) -> tuple[float, float] | None:
    """Where the price becomes straight on each side; None if the labels do not reach that far on both."""
    if axis in structure.limits:
        low, high = structure.limits[axis]
    else:
        known = _declared_lines(labels, structure, axis) if settings.asymptotes == "pricer" else [None, None]
        tails, floor = _tails(labels, axis), _EXACT * spread(labels.price)
        found = [_straight_count(tail, line, floor) for tail, line in zip(tails, known, strict=True)]
        if not all(count for count, _ in found):
            return None
        low, high = (float(tail.x[count - 1]) for tail, (count, _) in zip(tails, found, strict=True))
        if labels.noise.present or not all(is_exact for _, is_exact in found):
            margin = _NOISY_MARGIN * abs(high - low)
            low, high = low - margin, high + margin
    x = labels.inputs[axis]
    return (low, high) if low < high and min(np.sum(x <= low), np.sum(x >= high)) >= _FEWEST else None


def straight_form(
    labels: Dataset, structure: Structure, settings: Asymptotic, axis: str, limits: tuple[float, float]
) -> StraightTails:
    """The paper's form, with lines that are given, declared, or fitted to the labels beyond the `limits`."""
    scale, x, (lower, upper) = spread(labels.price), labels.inputs[axis], _tails(labels, axis)
    beyond = lower.head(int(np.sum(x <= limits[0]))), upper.head(int(np.sum(x >= limits[1])))
    if settings.type == "asymptotic-trainable" and settings.start == "zero":
        return StraightTails(axis, limits, scale, (0.0,) * 4)
    if isinstance(given := settings.asymptotes, GivenLines):
        sides = zip((given.lower, given.upper), limits, strict=True)
        lines = [(line.slope, line.intercept - line.slope * limit) for line, limit in sides]
    elif given == "pricer":
        lines = _declared_lines(labels, structure, axis)
    elif all(len(np.unique(tail.x)) >= 4 for tail in beyond):
        lines = [tail.line() for tail in beyond]
    else:
        raise InputError(
            f"model.limits: least-squares asymptotes need labels beyond both limits, and {axis} has"
            f" {len(beyond[0].x)} below {limits[0]:g} and {len(beyond[1].x)} above {limits[1]:g};"
            " narrow the limits or give the lines"
        )

    half = 0.5 * (limits[1] - limits[0])
    parameters = [
        number / scale
        for (slope, at_zero), limit in zip(lines, limits, strict=True)
        for number in (slope * half, at_zero + slope * limit)
    ]
    return StraightTails(axis, limits, scale, tuple(parameters))
