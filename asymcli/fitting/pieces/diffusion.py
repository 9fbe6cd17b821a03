"""Which inputs act as an axis's volatility, rate and dividend, and in what units, whatever their names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import least_squares, minimize_scalar

from asymcli.core.names import is_correlation, named_alike
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.pieces.regression import misfit, nearness, residuals, rows_by_piece
from asymcli.labels.dataset import Dataset
from asymcli.models.pieces import Diffusion, Pieces
from asymcli.structure import Level, Term

_ROWS, _ROWS_PER_TERM = 1024, 3  # a regression's most rows, for speed, and its fewest for each term
_FEWEST_NEAR = 128  # rows for each piece
_NEAR = 0.25  # the share of rows that are nearest to a date
_PIECES = 4  # the most, from expiry outwards, whose rows give the variance
_SIZES = 2.0 ** np.array([0, -1, 1, -2, 2, -3, -4, -5.0])  # of a scale, over the first guess
_RATE_UNITS = (1.0, 0.01, 1 / 365, 0.01 / 365)  # decimals or per cent, with time in years or days
_MOST_TRIED = 12  # inputs, as a volatility or a rate; each costs some thirty regressions
_BETTER = 0.7  # of the misfit, for an input to be given a part

Score = Callable[[Diffusion], float]


def first_guess(pieces: Pieces, axis: str, labels: Dataset) -> Diffusion:
    """A diffusion under which the labels span a few standard deviations over the longest wait."""
    point, roles = labels.point, labels.roles
    levels = [level for level in pieces.levels if level.axis == axis]
    values = [level.value(point) for level in levels]
    is_positive = all(np.min(point[name]) >= 0 for name in levels[0].underlyings)
    lognormal = bool(np.min(levels[0].position(point)) >= 0 and all(np.min(value) > 0 for value in values))
    gaps = np.broadcast_to(levels[0].gap(point), len(labels))
    longest = float(np.max(np.abs(pieces.wait(point)))) or 1.0
    size = float(np.mean(values[0])) if lognormal else 1.0
    if levels[0].kind == "sum" and is_positive and not lognormal:
        size = sum(abs(weight) * float(np.mean(point[name])) for name, weight in levels[0].members)
    scale = spread(gaps) / size / longest**0.5
    rate, dividend = (
        (Term(1.0, name),) if name and pieces.schedule and np.max(np.abs(point[name])) * longest < 2.0 else ()
        for name in (roles.rate, roles.dividend)
    )
    return Diffusion(lognormal, scale, rate=rate, dividend=dividend, proportional=is_positive or lognormal)


def best_diffusion(
    pieces: Pieces, axis: str, labels: Dataset, exchangeable: Sequence[Sequence[str]] = ()
) -> Diffusion:
    """The diffusion whose claims fit the labels best, found a field at a time.

    The variance is read from the rows nearest to a date, as elsewhere a wrong one mimics missing claims.
    """
    point, start = labels.point, pieces.diffusions[axis]
    near_rows = _nearest(pieces, labels)
    near, anywhere = (_scorer(pieces, axis, rows) for rows in (near_rows, labels))
    level = next(level for level in pieces.levels if level.axis == axis)

    shared = {name for each in pieces.diffusions.values() for name in _volatility_inputs(each)}
    taken = {*labels.categories, *pieces.market_inputs(), *(level.input for level in pieces.levels)}
    free = [name for name in point if name not in taken - shared]
    if level.kind and (correlations := tuple(filter(is_correlation, free))):
        per_cent = max(np.abs(point[name]).max() for name in correlations) > 1.0
        start = replace(start, correlation=0.01 if per_cent else 1.0, correlation_inputs=correlations)

    def sized(names: tuple[str, ...], power: int) -> Diffusion:
        """With one input for the variance, or one for each member."""
        typical = float(np.mean([np.mean(point[name] ** power) for name in names] or 1.0))
        guess = replace(start, scale=start.scale / typical**0.5, power=power)
        if names:
            guess = replace(guess, member_inputs=names) if names[1:] else replace(guess, input=names[0])
        return _rescaled(min((scaled(guess, size) for size in _SIZES), key=near), near, 0.02)

    positive = [name for name in free if np.min(point[name]) >= 0 and np.max(point[name]) > 0]
    singles = [(name,) for name in positive if name in labels.inputs and name not in start.correlation_inputs]
    usual = sized((str(labels.roles.vol),), 2) if (labels.roles.vol,) in singles else sized((), 0)
    if per_member := _per_member(level, positive, exchangeable):
        singles = [names for names in singles if not any(names[0] in each for each in per_member)]
    tried = [sized(names, power) for names in (*per_member, *singles[:_MOST_TRIED]) for power in (1, 2)]
    best = _improved(usual, [sized((), 0), *tried], near)
    others = [name for name in free if name not in _volatility_inputs(best)]
    rates = [(Term(unit, name),) for name in others[:_MOST_TRIED] for unit in _RATE_UNITS]
    if pieces.schedule and not best.rate:
        best = _improved(best, [replace(best, rate=rate) for rate in rates], anywhere)
    if pieces.schedule and not best.dividend:
        dividends = [replace(best, dividend=rate) for rate in rates if rate != best.rate]
        best = _improved(best, dividends, anywhere)
    polished = [_polished(pieces, level, law, labels) for law in _laws(best, level, labels)]
    best = _improved(best, polished, anywhere)
    # A jump's size may depend on other inputs. Allowing for that is too slow for all but the last step.
    market = with_diffusion(pieces, axis, best).market_inputs()
    others = [name for name in labels.inputs if name not in market]
    terms = len(pieces.claims(point)) * min(1 + len(pieces.pending(point)), _PIECES)
    affordable = others[: min(len(near_rows), _ROWS) // (_ROWS_PER_TERM * terms)]
    return _rescaled(best, _scorer(pieces, axis, near_rows, affordable), 1e-10)


def with_diffusion(pieces: Pieces, axis: str, diffusion: Diffusion) -> Pieces:
    """The pieces with that diffusion along one axis."""
    return replace(pieces, diffusions=pieces.diffusions | {axis: diffusion})


def _volatility_inputs(diffusion: Diffusion) -> list[str | None]:
    return [diffusion.input, *diffusion.member_inputs, *diffusion.correlation_inputs]


def _per_member(
    level: Level, inputs: Sequence[str], exchangeable: Sequence[Sequence[str]]
) -> list[tuple[str, ...]]:
    """The sets of these inputs that have one for each of a basket's members, as their vols would."""
    if level.kind is None:
        return []
    group_of = {name: group for group in exchangeable for name in group}
    groups = [group_of.get(name, ()) for name in level.underlyings]
    found = [*named_alike(level.underlyings, inputs), *zip(*groups, strict=False)]
    return [names for names in dict.fromkeys(found) if set(names) <= set(inputs)]


def _laws(diffusion: Diffusion, level: Level, labels: Dataset) -> list[Diffusion]:
    """A sum of lognormal members may be nearer to a normal, and its members may be normal themselves."""
    if level.kind != "sum" or not diffusion.proportional:
        return [diffusion]
    point, normal = labels.point, replace(diffusion, lognormal=False)
    size = float(np.mean([np.mean(point[name]) for name in level.underlyings]))
    return list(dict.fromkeys([diffusion, normal, scaled(replace(normal, proportional=False), size)]))


def _polished(pieces: Pieces, level: Level, diffusion: Diffusion, labels: Dataset) -> Diffusion:
    """Fit the scale, and a constant for any rate, dividend or correlation that no input gives.

    That is on the piece nearest to expiry, where the claims can be all of the price.
    """
    rows = next((rows for rows in rows_by_piece(pieces, labels) if len(rows) >= _FEWEST_NEAR // 4), None)
    if rows is None:
        return diffusion
    labels = sample_of(labels.take(rows), _ROWS // 2)
    weights, schedule = nearness(pieces, labels), pieces.schedule
    life = float(np.max(np.abs(pieces.wait(labels.point)))) or 1.0
    is_timed = schedule is not None and schedule.input in labels.inputs
    rates = ("rate", "dividend")[: 1 + diffusion.lognormal] if is_timed else ()
    unknown = [key for key in rates if not getattr(diffusion, key)]
    unknown += ["correlation"] * bool(level.kind and not diffusion.correlation_inputs)

    def moved(x: np.ndarray) -> Diffusion:
        fields: dict[str, Any] = {
            key: 0.5 + 0.49 * value if key == "correlation" else (Term(value / life),)
            for key, value in zip(unknown, x[1:].tolist(), strict=True)
        }
        return replace(scaled(diffusion, np.exp(x[0])), **fields)

    @np.errstate(all="ignore")
    def left(x: np.ndarray) -> np.ndarray:
        return residuals(with_diffusion(pieces, level.axis, moved(x)), labels, weights) / spread(labels.price)

    lows = np.array([-1.0, *(-2.0 if key == "correlation" else -1.0 for key in unknown)])
    found = least_squares(left, np.zeros(len(lows)), bounds=(lows, 1.0), max_nfev=12, ftol=1e-3, gtol=1e-15)
    return moved(found.x)


def _nearest(pieces: Pieces, labels: Dataset) -> Dataset:
    """The rows of the first few pieces that are nearest to the end of their piece."""
    wait = np.broadcast_to(np.abs(pieces.wait(labels.point)), len(labels))
    ranked = [rows[np.argsort(wait[rows])] for rows in rows_by_piece(pieces, labels)]
    timed = [rows[wait[rows] > 0.0] for rows in ranked if wait[rows].any()][:_PIECES] or ranked
    return labels.take(np.concatenate([rows[: max(int(_NEAR * len(rows)), _FEWEST_NEAR)] for rows in timed]))


def _scorer(pieces: Pieces, axis: str, labels: Dataset, inputs: Sequence[str] = ()) -> Score:
    labels = sample_of(labels, _ROWS)
    weights = nearness(pieces, labels)

    @cache
    @np.errstate(all="ignore")  # an input tried as a rate may be far too large for one
    def score(diffusion: Diffusion) -> float:
        return misfit(with_diffusion(pieces, axis, diffusion), labels, weights, inputs)

    return score


def _improved(current: Diffusion, others: list[Diffusion], score: Score) -> Diffusion:
    best = min(others, key=score, default=current)
    return best if score(best) < _BETTER * score(current) else current


def scaled(diffusion: Diffusion, factor: float) -> Diffusion:
    """The diffusion with its volatility times that factor."""
    return replace(diffusion, scale=float(factor * diffusion.scale))


def _rescaled(diffusion: Diffusion, score: Score, precision: float) -> Diffusion:
    found = minimize_scalar(
        lambda power: score(scaled(diffusion, 2.0**power)), bounds=(-1.0, 1.0), options={"xatol": precision}
    )
    return scaled(diffusion, 2.0**found.x) if found.fun < score(diffusion) else diffusion
