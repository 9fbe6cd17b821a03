"""Which inputs act as an axis's volatility, rate and dividend, and in what units, whatever their names."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.pieces.regression import misfit, nearness, rows_by_piece
from asymcli.labels.dataset import Dataset
from asymcli.models.pieces import Diffusion, Pieces
from asymcli.structure import Term

_ROWS, _ROWS_PER_TERM = 1024, 3
_FEWEST_NEAR = 128  # rows for each piece
_NEAR = 0.25  # the share of rows that are nearest to a date
_PIECES = 4
_SIZES = 2.0 ** np.array([0, -1, 1, -2, 2, -3, -4, -5.0])  # of a scale, over the first guess
_RATE_UNITS = (1.0, 0.01, 1 / 365, 0.01 / 365)  # decimals or per cent, with time in years or days
_BETTER = 0.7  # of the misfit, for an input to be given a part

Score = Callable[[Diffusion], float]


def first_guess(pieces: Pieces, axis: str, labels: Dataset) -> Diffusion:
    """The labels are taken to span a few standard deviations of the longest wait."""
    point, roles = labels.fixed | labels.inputs, labels.roles
    values = [level.value(point) for level in pieces.levels if level.axis == axis]
    lognormal = bool(np.min(point[axis]) >= 0 and all(np.min(value) > 0 for value in values))
    gaps = np.broadcast_to(point[axis] - values[0], len(labels))
    longest = float(np.max(np.abs(pieces.wait(point)))) or 1.0
    scale = spread(gaps) / (float(np.mean(values[0])) if lognormal else 1.0) / longest**0.5
    rate, dividend = (
        (Term(1.0, name),) if name and pieces.schedule and np.max(np.abs(point[name])) * longest < 2.0 else ()
        for name in (roles.rate, roles.dividend)
    )
    return Diffusion(lognormal, scale, rate=rate, dividend=dividend)


def best_diffusion(pieces: Pieces, axis: str, labels: Dataset) -> Diffusion:
    """The one whose claims fit the labels best, found a field at a time.

    The variance is read from the rows nearest to a date, as elsewhere a wrong one mimics missing claims.
    """
    point, start = labels.fixed | labels.inputs, pieces.diffusions[axis]
    near_rows = _nearest(pieces, labels)
    near, anywhere = (_scorer(pieces, axis, rows) for rows in (near_rows, labels))

    taken = {*labels.categories, *pieces.market_inputs(), *(level.input for level in pieces.levels)}
    free = [name for name in point if name not in taken - {each.input for each in pieces.diffusions.values()}]

    def sized(name: str | None, power: int) -> Diffusion:
        typical = float(np.mean(point[name] ** power)) if name else 1.0
        guess = replace(start, scale=start.scale / typical**0.5, input=name, power=power)
        return _rescaled(min((_times(guess, size) for size in _SIZES), key=near), near, 0.02)

    positive = [name for name in free if name in labels.inputs and np.min(point[name]) >= 0]
    usual = sized(labels.roles.vol, 2) if labels.roles.vol in positive else sized(None, 0)
    best = _improved(
        usual, [sized(None, 0)] + [sized(name, power) for name in positive for power in (1, 2)], near
    )
    rates = [(Term(unit, name),) for name in free if name != best.input for unit in _RATE_UNITS]
    if pieces.schedule and not best.rate:
        best = _improved(best, [replace(best, rate=rate) for rate in rates], anywhere)
    if pieces.schedule and not best.dividend:
        best = _improved(
            best, [replace(best, dividend=rate) for rate in rates if rate != best.rate], anywhere
        )
    # A jump's size may depend on other inputs. Allowing for that is too slow for all but the last step.
    found = replace(pieces, diffusions=pieces.diffusions | {axis: best})
    others = [name for name in labels.inputs if name not in found.market_inputs()]
    terms = len(pieces.claims(point)) * min(1 + len(pieces.pending(point)), _PIECES)
    affordable = others[: min(len(near_rows), _ROWS) // (_ROWS_PER_TERM * terms)]
    return _rescaled(best, _scorer(pieces, axis, near_rows, affordable), 1e-10)


def _nearest(pieces: Pieces, labels: Dataset) -> Dataset:
    """The rows of the first few pieces that are nearest to the end of their piece."""
    wait = np.broadcast_to(np.abs(pieces.wait(labels.fixed | labels.inputs)), len(labels))
    ranked = [rows[np.argsort(wait[rows])] for rows in rows_by_piece(pieces, labels)]
    timed = [rows[wait[rows] > 0.0] for rows in ranked if wait[rows].any()][:_PIECES] or ranked
    return labels.take(np.concatenate([rows[: max(int(_NEAR * len(rows)), _FEWEST_NEAR)] for rows in timed]))


def _scorer(pieces: Pieces, axis: str, labels: Dataset, inputs: Sequence[str] = ()) -> Score:
    labels = sample_of(labels, _ROWS)
    weights = nearness(pieces, labels)

    @np.errstate(all="ignore")  # an input tried as a rate may be far too large for one
    def score(diffusion: Diffusion) -> float:
        return misfit(
            replace(pieces, diffusions=pieces.diffusions | {axis: diffusion}), labels, weights, inputs
        )

    return score


def _improved(current: Diffusion, others: list[Diffusion], score: Score) -> Diffusion:
    best = min(others, key=score, default=current)
    return best if score(best) < _BETTER * score(current) else current


def _times(diffusion: Diffusion, factor: float) -> Diffusion:
    return replace(diffusion, scale=float(factor * diffusion.scale))


def _rescaled(diffusion: Diffusion, score: Score, precision: float) -> Diffusion:
    found = minimize_scalar(
        lambda power: score(_times(diffusion, 2.0**power)), bounds=(-1.0, 1.0), options={"xatol": precision}
    )
    return _times(diffusion, 2.0**found.x) if found.fun < score(diffusion) else diffusion
