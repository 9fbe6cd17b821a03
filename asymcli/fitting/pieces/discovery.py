"""The levels that labels show, with no call: those whose claims fit better than a polynomial does.

Each likely axis is scanned for the level whose digital and call explain most. On the best axis, levels are
added one at a time, moved together by least squares, and kept only if no smooth correction can stand in.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import least_squares

from asymcli.core.names import families, is_correlation, is_market_parameter, is_volatility, named_alike
from asymcli.fitting.coordinates import sample_of
from asymcli.fitting.pieces.diffusion import best_diffusion, first_guess, scaled, with_diffusion
from asymcli.fitting.pieces.payoff import is_sharp
from asymcli.fitting.pieces.regression import nearness
from asymcli.labels.dataset import Dataset
from asymcli.labels.probing.lines import roundest
from asymcli.maths import ops
from asymcli.maths.dual import Value
from asymcli.maths.regression import extended, misfits, standardised, without
from asymcli.models.pieces import Diffusion, Pieces
from asymcli.structure import Formula, Level, Schedule, Term

_ROWS, _FEWEST_ROWS = 1024, 128  # a regression's most rows, for speed, and its fewest
_GRID = np.linspace(0.01, 0.99, 40)[:, None]  # quantiles of the axis
_SIZES = (0.25, 0.5, 1.0, 2.0)  # of the first guess at a volatility
_DEGREE = 8  # it follows a smooth price with a few turns, and no corner
_MOST_AXES, _MOST_LEVELS = 3, 6  # they bound the time: each is tried at the whole grid
# Ratios of mean squares. A level is tried if it gains the first, and kept if it gains the second.
_PROMISING, _CLEARLY = 1.25, 2.0
# A blurred level may only mimic a smile or a skew. True ones beat a polynomial by 100 times or more.
_IF_BLURRED = 50.0
_HOPELESS = 0.05  # of the prices' variance: no more are sought beside a blurred level that leaves so much
_FEWEST_KNOCKED_OUT = 8  # labels with one price, past a barrier
_ROUNDING = 1e-12  # of the prices' variance: a file has six digits or more


class _Rows:
    """Labels with what every fit shares: their weights, and orthonormal columns for a plane."""

    def __init__(self, labels: Dataset, schedule: Schedule | None) -> None:
        self.labels, self.schedule, self.point = labels, schedule, labels.point
        self.weights = nearness(Pieces((), schedule, {}, ()), labels)
        self.wait = (schedule.wait(self.point) if schedule else 1.0) + np.zeros(len(labels))
        inputs = map(standardised, labels.inputs.values())
        self.plane = self.extended(np.zeros((len(labels), 0)), [1.0, *inputs])
        prices = standardised(labels.price) * self.weights
        self.prices = prices / np.linalg.norm(prices)

    def extended(self, basis: np.ndarray, terms: list[Value]) -> np.ndarray:
        """Orthonormal columns, of shape (rows, columns), that also span these terms."""
        return extended(basis, np.nan_to_num(ops.stack(terms, self.labels.price) * self.weights).T)


@dataclass(frozen=True)
class _Fit:
    """Some levels on one axis with its guide, and how well their claims fit some labels."""

    rows: _Rows
    axis: Level  # its own weight means nothing
    diffusion: Diffusion
    places: tuple[float, ...] = ()
    barriers: tuple[Level, ...] = ()  # already known, on the same axis

    def pieces(self, places: Sequence[float | np.ndarray]) -> Pieces:
        levels = (*self.barriers, *(replace(self.axis, weight=place) for place in places))  # type: ignore[arg-type]
        mirrors, diffusions = tuple(range(len(self.barriers))), {self.axis.axis: self.diffusion}
        return Pieces(levels, self.rows.schedule, diffusions, (0.0,) * len(levels), mirrors)

    @cached_property
    def position(self) -> np.ndarray:
        """Each label's place along the axis, in units of the input that its levels are multiples of."""
        point = self.rows.point
        return self.axis.position(point) / (point[self.axis.input] if self.axis.input else 1.0)

    def basis(self, *, claims: bool = True, smooth: bool = False) -> np.ndarray:
        """Orthonormal columns: the inputs, the claims, and perhaps a polynomial in the axis and time."""
        rows, terms = self.rows, [1.0]
        if claims and (self.places or self.barriers):
            terms += self.pieces(self.places).claims(rows.point)
        if smooth:
            width = self.diffusion.single(self.axis, rows.point, rows.wait)[1]
            x, *others = map(standardised, (self.position, width, rows.wait))
            terms += [x**k * each**n for each in others for n in range(4) for k in range(_DEGREE + 1 - 2 * n)]
        return rows.extended(rows.plane, terms)

    def residuals(self, **terms: bool) -> np.ndarray:
        return without(self.basis(**terms), self.rows.prices)

    def misfit(self, **terms: bool) -> float:
        """The share of the prices' variance that is left, and no less than a file's rounding would leave."""
        return float(np.sum(self.residuals(**terms) ** 2)) + 0.1 * _ROUNDING

    def extended(self) -> "_Fit":
        """With the level of a grid whose digital and call explain most of what is left."""
        grid = np.quantile(self.position, _GRID)
        pair = replace(self, barriers=()).pieces([grid]).claims(self.rows.point)[3:5]
        claims = [np.nan_to_num(each * self.rows.weights) for each in pair]
        left = misfits(self.basis(), self.rows.prices, claims)
        return replace(self, places=(*self.places, grid[np.argmin(left)].item()))

    def refined(self) -> "_Fit":
        """With the levels, the volatility's scale and any constant drift at their least squares.

        A drift that is left out would pass for a shift of the levels, and hides two of a condor's four.
        """
        low, span = float(self.position.min()), float(np.ptp(self.position))
        life = float(np.ptp(self.rows.wait))

        def moved(x: np.ndarray) -> "_Fit":
            diffusion = scaled(self.diffusion, np.exp(x[0]))
            if life and diffusion.lognormal:
                rate, dividend = map(_plus, (diffusion.rate, diffusion.dividend), (x[1:3] / life).tolist())
                diffusion = replace(diffusion, rate=rate, dividend=dividend)
            return replace(self, diffusion=diffusion, places=tuple((low + span * x[3:]).tolist()))

        start = np.clip([0.0, 0.0, 0.0, *((place - low) / span for place in self.places)], 0.0, 1.0)
        bounds = [-2.0, -0.2, -0.2, *[0.0] * len(self.places)], [2.0, 0.2, 0.2, *[1.0] * len(self.places)]
        found = least_squares(
            lambda x: moved(x).residuals(), start, bounds=bounds, max_nfev=20, ftol=1e-3, gtol=1e-15
        )
        return moved(found.x)

    def without(self, place: float) -> "_Fit":
        return replace(self, places=tuple(each for each in self.places if each != place))


def _plus(rate: Formula, constant: float) -> Formula:
    """A rate that no input gives is a constant to be fitted."""
    return rate if any(term.input for term in rate) else (Term(constant + sum(term.weight for term in rate)),)


def levels_in(labels: Dataset, schedule: Schedule | None, *, baskets_only: bool = False) -> list[Level]:
    """The levels along one input, or along the worst, the best or the mean of some stocks."""
    stocks = families(ranges_in(labels))
    labels = replace(labels, derivatives={})
    time = schedule.input if schedule else None
    axes = [name for name in labels.numeric if name != time and not is_market_parameter(name)]
    axes.sort(key=lambda name: name != labels.roles.underlying)
    singles = [name for name in axes if not any(name in each[1:] for each in stocks)]
    singles = [] if baskets_only or time is None else singles
    barriers = tuple(_knock_outs(labels, singles[0])) if singles else ()
    for barrier in barriers:
        labels = labels.take(barrier.side * barrier.gap(labels.inputs) < 0.0)
    labels = _mostly_near_expiry(labels, schedule)
    if len(labels) < _FEWEST_ROWS + 4 * len(labels.inputs) or not np.ptp(labels.price):
        return list(barriers)
    baskets = [each for each in stocks if each[0] in axes]
    axes_tried = _axes(labels, singles[: 1 if barriers else _MOST_AXES], baskets)
    ranked = _screened(labels, schedule, axes_tried, barriers)
    return [*barriers, *(_levels_of(ranked[0].refined()) if ranked else ())]


def blurred_extreme(labels: Dataset, schedule: Schedule | None) -> Pieces | None:
    """A guide for features, if the labels follow the worst or the best of three or more stocks.

    Its level is wherever the price turns most, and is no claim about the payoff: far from expiry the labels
    cannot place that. On a call on the worst of six, its features take a fifth off a network's error.
    """
    stocks = [each for each in families(ranges_in(labels)) if each[2:] and not is_market_parameter(each[0])]
    if not stocks or len(labels) < _ROWS:
        return None
    labels = sample_of(replace(labels, derivatives={}), _ROWS // 2)
    best, *others = _screened(labels, schedule, _axes(labels, (), stocks[:2]), ())
    rivals = [each for each in others if each.axis.kind != best.axis.kind]
    if best.axis.kind == "sum" or _PROMISING * best.misfit() > rivals[0].misfit():
        return None
    return best.pieces(best.places)


def ranges_in(labels: Dataset) -> dict[str, tuple[float, float]]:
    """The inputs' ranges, made equal where they differ by no more than samples of one range would."""
    ranges: dict[str, tuple[float, float]] = {}
    for name in labels.numeric:
        ends = float(labels.inputs[name].min()), float(labels.inputs[name].max())
        slack = (ends[1] - ends[0]) * (0.01 + 10.0 / len(labels))  # a sample leaves a gap of 1/n on average
        ranges[name] = next((each for each in ranges.values() if np.allclose(each, ends, 0.0, slack)), ends)
    return ranges


def _screened(
    labels: Dataset, schedule: Schedule | None, axes: Iterable[Level], barriers: tuple[Level, ...]
) -> list[_Fit]:
    """Each axis with its best level on a grid, the best axis first."""
    rows = _Rows(labels, schedule)
    best = []
    for first in (_first_fit(rows, axis, barriers) for axis in axes):
        sized = (replace(first, diffusion=scaled(first.diffusion, size)).extended() for size in _SIZES)
        best.append(min(sized, key=_Fit.misfit))
    return sorted(best, key=_Fit.misfit)


def _levels_of(fit: _Fit) -> list[Level]:
    if _PROMISING * fit.misfit(smooth=True) > fit.misfit(claims=False, smooth=True):
        return []
    fit = _with_best_guide(fit)
    if not is_sharp(fit.pieces(fit.places), fit.rows.labels) and fit.misfit() > _HOPELESS:
        return []
    more = fit
    while len(more.places) < min(len(fit.places) + 2, _MOST_LEVELS) and fit.misfit() > _ROUNDING:
        more = more.extended().refined()  # two at a time, as one leg of a spread may gain little alone
        fit = more if _PROMISING * more.misfit() < fit.misfit() else fit
    while len(fit.places) > 1:
        fewer = min(map(fit.without, fit.places), key=lambda each: each.misfit(smooth=True)).refined()
        if fewer.misfit(smooth=True) > _CLEARLY * fit.misfit(smooth=True):
            break
        fit = fewer
    gain = fit.misfit(claims=False, smooth=True) / fit.misfit()
    if gain < (_CLEARLY if is_sharp(fit.pieces(fit.places), fit.rows.labels) else _IF_BLURRED):
        return []
    for place in fit.places:  # the roundest value that fits about as well
        margins = np.ptp(fit.position) * np.geomspace(0.03, 1e-7, 12)
        values = dict.fromkeys([*(roundest(place, margin) for margin in margins), place])
        tried = (replace(fit, places=(*fit.without(place).places, value)) for value in values)
        fit = next(each for each in tried if each.misfit() <= 1.1 * fit.misfit() + _ROUNDING)
    return [replace(fit.axis, weight=place) for place in fit.places]


def _with_best_guide(fit: _Fit) -> _Fit:
    pieces, axis = fit.pieces(fit.places), fit.axis.axis
    pieces = with_diffusion(pieces, axis, first_guess(pieces, axis, fit.rows.labels))
    other = replace(fit, diffusion=best_diffusion(pieces, axis, fit.rows.labels)).refined()
    return min(fit, other, key=_Fit.misfit)


def _mostly_near_expiry(labels: Dataset, schedule: Schedule | None) -> Dataset:
    """Few enough for a search: the half nearest to a date, where levels are sharpest, and half at random."""
    if len(labels) <= _ROWS or schedule is None or schedule.input not in labels.inputs:
        return sample_of(labels, _ROWS)
    order = np.argsort(schedule.wait(labels.inputs), kind="stable")
    return labels.take(order[: _ROWS // 2]).joined(sample_of(labels.take(order[_ROWS // 2 :]), _ROWS // 2))


def _axes(labels: Dataset, singles: Sequence[str], stocks: Sequence[Sequence[str]]) -> Iterator[Level]:
    """Each with levels that are numbers, and with multiples of any input that is of about its size."""
    point = labels.point
    axes = [Level(name, 1.0) for name in singles]
    if labels.roles.spot and labels.roles.strike in singles:  # it is the spot that moves, even if it is fixed
        axes = [axis for axis in axes if axis.axis != labels.roles.strike]
        if labels.roles.spot in labels.fixed:
            yield Level(labels.roles.spot, 1.0, labels.roles.strike)
    for names in stocks[:2]:
        axes += [Level.of_basket(kind, tuple((name, 1.0) for name in names), 1.0) for kind in ("min", "max")]
        axes += [Level.of_basket("sum", tuple((name, 1.0 / len(names)) for name in names), 1.0)]
        axes += [Level.of_basket("sum", ((names[0], 1.0), (names[1], -1.0)), 1.0)] * (len(names) == 2)
    for axis in axes:
        yield axis
        size, taken = np.mean(axis.position(point)), set(axis.underlyings).union(*stocks)
        others = [name for name in labels.numeric if name not in taken and not is_market_parameter(name)]
        alike = [name for name in others if point[name].min() > 0.0 and 0.5 < size / point[name].mean() < 2.0]
        yield from (replace(axis, input=name) for name in alike[:2])


def _first_fit(rows: _Rows, axis: Level, barriers: tuple[Level, ...]) -> _Fit:
    """With the volatility that the inputs' names suggest, as a search for it on every axis would be slow."""
    labels, schedule = rows.labels, rows.schedule
    fit = _Fit(rows, axis, Diffusion(True, 1.0), barriers=barriers)
    guess = first_guess(fit.pieces([float(np.median(fit.position))]), axis.axis, labels)
    positive = [name for name in labels.numeric if labels.inputs[name].min() >= 0.0]
    own = named_alike(axis.underlyings, positive) if axis.kind else []
    named = [names for names in (*own, *zip(positive)) if is_volatility(names[0])]
    if (vols := next(iter([*named, *own]), ())) and schedule and guess.proportional:
        scale = 1.0 if np.mean(labels.inputs[vols[0]]) < 2.0 else 0.01  # decimals, or per cent
        guess = replace(guess, scale=scale, power=2, input=vols[0], member_inputs=vols if vols[1:] else ())
    if axis.kind and (correlations := tuple(filter(is_correlation, labels.numeric))):
        guess = replace(guess, correlation=1.0, correlation_inputs=correlations)
    return replace(fit, diffusion=guess)


def _knock_outs(labels: Dataset, axis: str) -> Iterator[Level]:
    """The barriers past which every label is the same, and just short of which most are not.

    Far out of the money a rounded price is also constant, but it leaves that constant only by degrees.
    """
    for side in (-1.0, 1.0):
        order = np.argsort(-side * labels.inputs[axis], kind="stable")
        x, prices = labels.inputs[axis][order], labels.price[order]
        beyond = int(np.argmax(prices != prices[0]))
        nearest = np.abs(prices[beyond:][: 4 * _FEWEST_KNOCKED_OUT] - prices[0])
        is_edge = beyond >= _FEWEST_KNOCKED_OUT and x[beyond - 1] != x[beyond]
        if is_edge and np.quantile(nearest, 0.25) > 1e-4 * np.std(prices):
            place = roundest(0.5 * (x[beyond - 1] + x[beyond]), 0.5 * abs(x[beyond - 1] - x[beyond]))
            yield Level(axis, place if place != x[beyond] else float(x[beyond - 1]), barrier=True, side=side)
