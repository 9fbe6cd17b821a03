"""The cloud around a history's rows: a range for each input, and a band about a line in those before it."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np

from asymcli.core.box import Band, Column
from asymcli.core.names import Roles, is_correlation
from asymcli.maths.regression import forward_selection

_LEAST_MARGIN = 0.1  # of the width that the rows fill
_DAYS_MOVE = 2.5  # over √rows: about four standard deviations of a random walk's step, in widths of its range
_THINNEST = 0.02  # of an input's range, to each side: without room to move alone, it would have no Greek
_ROOM = 1.01  # times a move, for the rounding of the ends
_MOST_TERMS, _ROWS_PER_TERM = 6, 8  # of a band's line
_WORTHWHILE = 0.9  # a term must cut the variance that is left to this share


def range_of(
    name: str, column: Column, limits: tuple[float, float] | None, move: float = 0.0
) -> tuple[float, float]:
    """The rows' range with a margin. Without `limits`, it stays clear of values that may be invalid.

    It holds every row moved by `move`, as far as the `limits` allow.
    """
    least, most = float(column.min()), float(column.max())
    margin = max(_margin(column), _ROOM * move)
    if limits is None:
        bound = 1.0 if is_correlation(name) and max(most, -least) <= 1.0 else math.inf
        limits = (
            min(0.5 * (least + (0.0 if least >= 0 else -bound)), max(least - _ROOM * move, -bound)),
            max(0.5 * (most + (0.0 if most <= 0 else bound)), min(most + _ROOM * move, bound)),
        )
    return max(_rounded(least - margin, margin), limits[0]), min(_rounded(most + margin, margin), limits[1])


def bands_of(columns: Mapping[str, Column], moves: Mapping[str, float] | None = None) -> Iterator[Band]:
    """The bands, in an order in which each reads only inputs that are placed before it.

    Each band holds every row with any one input, or all together, moved by their `moves`.
    """
    moves = dict.fromkeys(columns, 0.0) | dict(moves or {})
    names, rows = list(columns), len(next(iter(columns.values())))
    widths = np.array([np.ptp(column) for column in columns.values()])
    # Each input will also move alone, across its band, and a line must not magnify that.
    covariance = np.atleast_2d(np.cov(np.stack(list(columns.values())) / widths[:, None]))
    covariance += _THINNEST**2 / 3 * np.eye(len(names))
    underlying = Roles.of(names).underlying
    order = _order(covariance, names.index(underlying) if underlying else None)
    factor, most = np.linalg.cholesky(covariance), min(_MOST_TERMS, rows // _ROWS_PER_TERM)
    for place, target in enumerate(order):
        terms = [order[term] for term in _terms(factor[order[:place]], factor[target], most)]
        if not terms:
            continue
        slopes = np.linalg.solve(covariance[np.ix_(terms, terms)], covariance[terms, target])
        weights = {
            names[term]: _rounded(slope * widths[target] / widths[term], widths[target] / widths[term])
            for term, slope in zip(terms, slopes, strict=True)
        }
        left = columns[names[target]] - Band(names[target], weights, 0.0, 0.0).line(columns)
        own, pulls = moves[names[target]], [weight * moves[name] for name, weight in weights.items()]
        moved = max(own, *map(abs, pulls), abs(own - sum(pulls)))
        reach = max(0.5 * np.ptp(left) + max(_margin(left), _ROOM * moved), _THINNEST * widths[target])
        middle = 0.5 * (left.min() + left.max())
        yield Band(names[target], weights, _rounded(middle, reach), _rounded(reach, reach))


def _margin(values: Column) -> float:
    return max(_LEAST_MARGIN, _DAYS_MOVE / math.sqrt(len(values))) * float(np.ptp(values))


def _rounded(value: float, size: float) -> float:
    """To a thousandth of `size` or finer, so that people can read it."""
    return round(float(value), 3 - math.floor(math.log10(size)))


def _order(covariance: np.ndarray, first: int | None) -> list[int]:
    """The inputs in turn, each explaining most of what is left: on a curve, the middle and then the ends."""
    order: list[int] = []
    others = list(range(len(covariance)))
    while others:
        explained = (covariance[others] ** 2).sum(axis=1) / covariance[others, others]
        order.append(others.pop(int(np.argmax(explained)) if order or first is None else first))
        known = covariance[order[-1]]
        covariance = covariance - np.outer(known, known) / known[order[-1]]
    return order


def _terms(earlier: np.ndarray, target: Column, most: int) -> Iterator[int]:
    """Which few of the `earlier` inputs explain the target best. Each is its row of a Cholesky factor."""
    variance = target @ target
    for term, _, left in islice(forward_selection(earlier, target), most):
        if left @ left > _WORTHWHILE * variance:
            return
        variance = left @ left
        yield term
