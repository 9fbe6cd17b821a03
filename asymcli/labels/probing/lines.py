"""Where prices break along a line through the box, and whether a second line breaks there too.

A line's cells are halved where the fourth differences are rough, and a blurred kink or jump is fitted to the
finest. A jump is then bisected down to neighbouring floats.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import ndtr

from asymcli.core.box import Column
from asymcli.labels.probing.prober import Anchor, Prober
from asymcli.maths.regression import misfits

_GRID, _ZOOMS = np.linspace(-1.0, 1.0, 13), 7  # of the search for a break's place and blur
_SHARPEST = 1e-3  # of the points' span: the least blur that the search starts from
_CLEARLY = 0.3  # a break's misfit must be under this share of a polynomial's with as many parameters
FINEST = 1 / 2048  # of the range: the narrowest cell
# Of the prices' range. Roughness below the first is ignored. Up to the second it must stand out from the
# rest of the line, or the steps of a maturity in whole months would pass for dates.
SLIGHT, _PLAIN = 2e-4, 3e-3
_STANDS_OUT = 15.0  # times the lower quartile, which jumps leave alone: five standard deviations of noise
_RESOLVED = 0.1  # a smooth curve's fourth differences are below this share of its second ones
_DETAIL = 0.02  # of a break's first fourth difference: less is a tree's node or one path's jump
_NOISE = 2.5  # standard deviations
_ROUNDS, _PEAKS = 12, 8  # these bound the cost of a line that is rough all along
_NEAREST = (12, 24, 48)  # prices for a template, as the nearest may show only a simulation's grain
_STENCIL = np.arange(-3.5, 4.0)  # eight nodes, with none on the break itself
_DENOMINATORS = (1, 2, 4, 10, 12, 20, 52, 100, 252, 360, 365, 1000, 10_000)  # decimals and calendars


class Break(NamedTuple):
    """A kink or a jump in the prices along a line."""

    place: float
    blur: float  # a standard deviation, along the same input
    is_jump: bool


def _beyond_polynomial(x: Column, y: Column, degree: int) -> Column:
    basis = np.vander((x - x.mean()) / np.ptp(x), degree + 1)
    return y - basis @ np.linalg.lstsq(basis, y)[0]


def locate(x: Column, y: Column, least: float) -> Break | None:
    """The blurred kink or jump that fits the prices. None if a quartic is within `least`, or as good."""
    smooth = float(np.linalg.norm(_beyond_polynomial(x, y, 4)))
    if smooth < least:
        return None
    (of_kink, kink), (of_jump, jump) = (_best(x, y, is_jump=each) for each in (False, True))
    # A small jump only mimics a shift of the kink.
    misfit, found = (of_kink, kink) if of_kink < max(2.0 * of_jump, 0.15 * smooth) else (of_jump, jump)
    return found if misfit < _CLEARLY * smooth else None


def _best(x: Column, y: Column, *, is_jump: bool) -> tuple[float, Break]:
    """The least misfit of a parabola and a break, on ever finer grids of its place and its log blur.

    With z = (x − place) / blur, a kink is blur · (z Φ(z) + φ(z)), and a jump adds a multiple of Φ(z).
    """
    span = np.ptp(x)
    u = (x - x[0]) / span
    places = np.concatenate([u, 0.5 * (u[1:] + u[:-1]), [-0.01, 1.01]])
    log_blurs = np.log(_SHARPEST) * (0.6 + 0.45 * _GRID)
    parabola = np.linalg.qr(np.vander(u - 0.5, 3))[0]
    for zoom in range(_ZOOMS):
        place, log_blur = (grid.reshape(-1, 1) for grid in np.meshgrid(places, log_blurs))
        z = (u - place) / np.exp(log_blur)
        ramp = np.exp(log_blur) * (z * ndtr(z) + np.exp(-0.5 * z * z) / np.sqrt(2.0 * np.pi))
        left = misfits(parabola, y, [ramp, ndtr(z)] if is_jump else [ramp])
        best = int(np.argmin(left))
        places, log_blurs = place[best] + 0.08 * 0.4**zoom * _GRID, log_blur[best] + 0.6**zoom * _GRID
    found = Break(float(x[0] + span * place[best, 0]), float(span * np.exp(log_blur[best, 0])), is_jump)
    return float(left[best]), found


def _differences(x: Column, y: Column, order: int) -> Column:
    """The size of each window's divided difference, scaled so that noise keeps its own size."""
    nodes = sliding_window_view(x, order + 1)
    gaps = (nodes[:, :, None] - nodes[:, None, :]) / np.ptp(nodes, axis=1)[:, None, None]
    weights = 1.0 / np.prod(gaps + np.eye(order + 1), axis=2)
    differences = np.sum(weights * sliding_window_view(y, order + 1), axis=1)
    return np.abs(differences) / np.linalg.norm(weights, axis=1)


@dataclass(frozen=True)
class Line:
    """The points through `anchor` along the input `name`. Any `followers` move with it, at those slopes."""

    prober: Prober
    anchor: Anchor
    name: str
    bluntest: float = 1 / 50  # of the range: a network follows a wider turn unaided
    followers: Mapping[str, float] = field(default_factory=dict)
    on_ticks: bool = False  # if the pricer rounds this input, price only its ticks, so that no step shows

    @property
    def tick(self) -> float:
        """The step of the values that the line keeps to, or 0 if it takes any."""
        rounding = self.prober.rounding.get(self.name)
        return 1.0 / rounding.per_unit if rounding and self.on_ticks else 0.0

    @property
    def finest(self) -> float:
        """The narrowest cell. A break that is less blurred than this counts as exact."""
        return max(FINEST * self.prober.span(self.name), self.tick)

    def snapped(self, x: Column) -> Column:
        """Those values, each at its nearest tick that the box reaches, if the line keeps to ticks."""
        if not self.tick:
            return x
        ends = map(self.prober.rounding[self.name].steps, self.prober.box.sampled[self.name])
        return np.clip(np.round(x / self.tick), *ends) * self.tick

    def at(self, x: float) -> dict[str, float]:
        """The point of the line, with the fixed inputs too, at which `name` is x."""
        move = x - self.anchor[self.name]
        following = {name: self.anchor[name] + slope * move for name, slope in self.followers.items()}
        return {**self.prober.box.fixed, **self.anchor, **following, self.name: x}

    def prices(self, x: Column | list[float]) -> Column:
        """The prices at those values of `name`."""
        if self.tick:  # from the middle of each step, as a tick itself may be on the edge of one
            x = self.snapped(np.asarray(x)) + self.prober.rounding[self.name].middle(0.0)
        return self.prober.prices(map(self.at, x))

    def through(self, changes: Anchor) -> "Line":
        """The parallel line whose anchor has these values instead."""
        return replace(self, anchor={**self.anchor, **changes})

    def moved(self, share: float, *names: str) -> "Line":
        """The parallel line on which these inputs are that share of their ranges nearer to their middles."""
        prober = self.prober
        towards = {name: np.sign(prober.at_share(name, 0.5) - self.anchor[name]) or 1.0 for name in names}
        return self.through({n: self.anchor[n] + share * prober.span(n) * towards[n] for n in names})

    def others(self, *kept: str | None) -> list[str]:
        """The inputs that are constant along the line, but for those `kept`."""
        return [name for name in self.anchor if name not in (self.name, *self.followers, *kept)]

    def pattern(self, place: float, step: float) -> Column:
        """What a parabola leaves of eight prices around a place."""
        x = self.snapped(np.clip(place + step * _STENCIL, *self.prober.box.sampled[self.name]))
        return _beyond_polynomial(x, self.prices(x), 2) if np.ptp(x) else np.zeros(len(x))

    def patterns(self, found: Break, other: "Line", place: float | None = None) -> tuple[Column, Column]:
        """The pattern of a break on this line, and the other line's at the same place or at `place`."""
        step = max(1.5 * found.blur, (32 if self.prober.is_noisy else 4) * self.finest)
        there = found.place if place is None else place
        return self.pattern(found.place, step), other.pattern(there, step * other.finest / self.finest)

    def recurs(self, found: Break, other: "Line", place: float | None = None) -> bool:
        """Whether the other line has a break of much the same shape, and at least a fifth of the size."""
        here, there = self.patterns(found, other, place)
        sizes = np.linalg.norm(here), np.linalg.norm(there)
        return bool(sizes[1] > 0.2 * sizes[0] and abs(here @ there) > 0.9 * sizes[0] * sizes[1])

    def breaks(self, nodes: int, gaps: Sequence[tuple[float, float]] = ()) -> Iterator[Break]:
        """The kinks and jumps, sharpest first, starting from so many nodes. `gaps` are stretches to skip."""
        (low, high), span = self.prober.box.sampled[self.name], self.prober.span(self.name)
        ends = np.clip([low, *(end for gap in sorted(gaps) for end in gap), high], low, high)
        stretches = [(a, b) for a, b in list(pairwise(ends))[::2] if b - a > self.finest]
        parts = [np.unique(self.snapped(_uneven(a, b, nodes * (b - a) / span))) for a, b in stretches]
        parts = [x for x in parts if len(x) > 4]
        self.prices(np.concatenate([[low], *parts]))  # in one batch
        usual = np.quantile(np.hstack([0.0, *(_differences(x, self.prices(x), 4) for x in parts)]), 0.25)
        rough = np.clip(_STANDS_OUT * usual, SLIGHT * self.prober.scale, _PLAIN * self.prober.scale)
        for x in parts:
            least = np.maximum(rough, _NOISE * self._noise(x))
            yield from self._sharpest_first(*self._refined(x, least))

    def _noise(self, x: Column) -> Column:
        """Near each node, as a simulation's varies a lot along a line."""
        if not self.prober.is_noisy:
            return np.zeros(len(x))
        some = x[::2]
        twins = self.prices(some + 1e-7 * (x.mean() - some)) - self.prices(some)
        return np.interp(x, some, maximum_filter1d(np.sqrt(np.abs(uniform_filter1d(0.5 * twins**2, 5))), 3))

    def _refined(self, nodes: Column, least: Column) -> tuple[Column, Column]:
        """More nodes, and the least fourth difference that means anything at each."""
        x, finest = nodes, self.finest
        first = maximum_filter1d(np.pad(_differences(x, self.prices(x), 4), 2, "edge"), 3)
        least = np.maximum(least, _DETAIL * first)
        for _ in range(_ROUNDS):
            y, cells = self.prices(x), sliding_window_view(np.diff(x), 4)
            fourth, second = _differences(x, y, 4), sliding_window_view(_differences(x, y, 2), 3).max(axis=1)
            is_rough = fourth > np.maximum(_RESOLVED * second, np.interp(x[2:-2], nodes, least))
            sizes = fourth * (is_rough & (cells.max(axis=1) > finest))
            peaks = np.flatnonzero((sizes > 0) & (sizes >= maximum_filter1d(sizes, 5)))
            peaks = peaks[np.argsort(-sizes[peaks])[:_PEAKS]]
            widest = cells[peaks].max(axis=1, keepdims=True)
            peak, cell = np.nonzero(cells[peaks] > np.maximum(0.6 * widest, finest))
            if not len(peak):
                break
            x = np.union1d(x, self.snapped(0.5 * (x[peaks[peak] + cell] + x[peaks[peak] + cell + 1])))
        return x, np.interp(x, nodes, least)

    def _sharpest_first(self, x: Column, least: Column) -> Iterator[Break]:
        y, span = self.prices(x), self.prober.span(self.name)
        middles, widths = x[2:-2], x[4:] - x[:-4]
        sharpness = _differences(x, y, 4) / widths**2 * (widths < 4.2 * self.bluntest * span)
        found, unconfirmed = list(self._jumps_on_faces(x, least)), list[Break]()
        yield from found
        while sharpness.max() > 0:
            middle = middles[np.argmax(sharpness)]
            nearest = np.argsort(np.abs(x - middle))
            sharpness[np.abs(middles - middle) <= np.abs(x[nearest[: _NEAREST[0]]] - middle).max()] = 0.0
            # Noise draws nodes into one shoulder of a blurred jump, which alone would look like a kink.
            for count in (96, *_NEAREST[::-1]) if self.prober.is_noisy else _NEAREST:
                near = np.sort(nearest[:count])
                if len(near) < count or any(
                    x[near[0]] <= old.place <= x[near[-1]] for old in found + unconfirmed
                ):
                    continue
                if new := locate(x[near], y[near], least[near].mean()):
                    if not (centred := self._centred(new, x, least[near].mean())):
                        unconfirmed.append(new)
                    elif self._is_sharp(centred) and all(self.are_apart(centred, old) for old in found):
                        found.append(centred)
                        yield centred
                    break
        for new in unconfirmed:  # last, as each may be only the shoulder of a wider one
            if all(self.are_apart(new, old) for old in found):
                found.append(new)
                yield new

    def _jumps_on_faces(self, x: Column, least: Column) -> Iterator[Break]:
        """Jumps at the very ends, such as a date at expiry, where one price alone has no shape to fit."""
        for end, inner in ((0, 1), (-1, -2)):
            cell = x[inner] - x[end]
            is_refined = x[end] in self.prober.box.sampled[self.name] and abs(cell) < 2 * self.finest
            if is_refined and np.ptp(self.prices([x[end], x[end] + 1e-6 * cell])) > 2.0 * least[end]:
                yield Break(float(x[end]), 0.0, True)

    def are_apart(self, new: Break, old: Break) -> bool:
        """Whether two breaks are too far apart to be one."""
        return abs(new.place - old.place) > 4.0 * max(new.blur, old.blur, self.finest)

    def _centred(self, found: Break, x: Column, least: float) -> Break | None:
        """The break fitted again over all of its width, or a floored put's strike comes out 0.1% off.

        None if those prices alone do not show it.
        """
        is_exact = found.blur < self.finest
        if (is_exact and not self.prober.is_noisy) or not self._is_sharp(found):
            return found
        steps = max(found.blur, self.finest) * np.linspace(-5.0, 5.0, _NEAREST[0] if is_exact else 9)
        around = self.snapped(np.clip(found.place + steps, x[0], x[-1]))
        x = np.union1d(around, x[(around[0] < x) & (x < around[-1])])
        again = locate(x, self.prices(x), least) if len(x) >= _NEAREST[0] else found
        return found if is_exact and again else again

    def _is_sharp(self, found: Break) -> bool:
        """Whether its blur is small beside the range and, as a network may take logarithms, its place."""
        low, high = self.prober.box.sampled[self.name]
        size = min(high - low, 1.5 * found.place if low >= 0 else np.inf)
        return found.blur <= max(self.bluntest * size, self.finest)


def _uneven(start: float, end: float, nodes: float) -> Column:
    """Slightly uneven nodes, since even ones could fall in step with regular dates and hide them."""
    places = np.arange(max(round(nodes), 5), dtype=float)
    places[1:-1] += 0.3 * np.sin(2.4 * places[1:-1])
    return np.interp(places, places[[0, -1]], [start, end])


def switch(line: Line, place: float, *, is_likely: bool = False) -> tuple[float, float, float] | None:
    """The floats on either side of a jump near `place`, and its round value. None if it is only steep.

    It bisects, and now and then tries a round number, which saves some forty calls when it is right.
    So does a `place` that `is_likely` to be exact, which is tried first.
    """
    (low, high), reach = line.prober.box.sampled[line.name], line.finest
    rounding = float(np.spacing(max(abs(low), abs(high))))
    x = np.clip([place - reach, place + reach], low, high)
    jump, guess, step = np.ptp(line.prices(x)), place, 0
    while x[1] - x[0] > rounding / 16 and np.nextafter(*x) < x[1]:
        tried = [x.mean()]
        if step % 4 == 0 and x[1] - x[0] > 16 * rounding and (simple := _simplest(*x)) is not None:
            guess, tried = simple, [simple - 2 * rounding, simple, simple + 2 * rounding]
        if step == 0 and is_likely:
            tried = [place - 2 * rounding, place, place + 2 * rounding]
        x = np.union1d(x, np.clip(tried, *x))
        rises = np.abs(np.diff(line.prices(x)))
        if rises.max() < 0.5 * jump:
            return None
        cell = int(np.argmax(rises))
        x, step = x[cell : cell + 2], step + 1
    return float(x[0]), float(x[1]), guess


def _simplest(low: float, high: float) -> float | None:
    """A whole number of tenths, months, days and so on between the two, if there is one."""
    multiples = (round(0.5 * (low + high) * parts) / parts for parts in _DENOMINATORS)
    return next((value for value in multiples if low <= value <= high), None)


def roundest(value: float, margin: float) -> float:
    """The number with the fewest digits within `margin` of `value`."""
    rounded = (round(float(value), digits) + 0.0 for digits in range(-15, 30))
    return next((each for each in rounded if abs(each - value) <= margin), float(value))
