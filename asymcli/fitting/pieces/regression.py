"""Labels as a weighted sum of a product's claims, piece by piece."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Value
from asymcli.maths.regression import DEPENDENT, coefficients, forward_selection
from asymcli.models.pieces import Pieces

_NEAREST = 0.03  # of the longest wait's root: rows nearer to a date than this all weigh about the same
_MOST_TERMS = 40  # of a portfolio: each is priced in every call of the surrogate
_PENALTY = 12.0  # a term must explain this many times what one of pure noise does


def nearness(pieces: Pieces, labels: Dataset) -> np.ndarray:
    """Weights that favour the rows near a date, where the claims are all of the price."""
    root = np.sqrt(np.abs(pieces.wait(labels.point)) + np.zeros(len(labels)))
    return 1.0 / (root / (root.max() or 1.0) + _NEAREST)


def by_piece(
    pieces: Pieces, labels: Dataset, terms: Sequence[Value], weights: np.ndarray | float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each piece's terms and prices, weighted."""
    matrix, prices = ops.stack(terms, labels.price) * weights, labels.price * weights
    for rows in rows_by_piece(pieces, labels):
        yield matrix[:, rows], prices[rows]


def rows_by_piece(pieces: Pieces, labels: Dataset) -> list[np.ndarray]:
    """The rows of each piece between dates, starting with the piece that ends at expiry."""
    pending = pieces.pending(labels.point)
    piece = sum(pending, np.zeros(len(labels)))
    return [np.flatnonzero(piece == place) for place in range(1 + len(pending))]


def misfit(pieces: Pieces, labels: Dataset, weights: np.ndarray | float, inputs: Sequence[str] = ()) -> float:
    """The mean square that the claims leave, in amounts that are linear in `inputs`.

    It is a geometric mean over the pieces, so that one which they fit closely has the most say.
    """
    point = labels.point
    terms = [claim * factor for claim in pieces.claims(point) for factor in pieces.factors(point, inputs)]
    total, floor = 0.0, DEPENDENT**2 * np.mean((labels.price * weights) ** 2) + 1e-300
    for matrix, prices in by_piece(pieces, labels, terms, weights):
        if not np.isfinite(matrix).all():
            return np.inf
        if len(prices) > 2 * len(terms):
            left = coefficients(matrix, prices) @ matrix - prices
            total += len(prices) * np.log(np.mean(left**2) + floor)
    return float(np.exp(total / len(labels)))


def residuals(pieces: Pieces, labels: Dataset, weights: np.ndarray | float) -> np.ndarray:
    """What the claims leave of the labels of one piece, weighted."""
    point = labels.point
    terms = [claim * factor for claim in pieces.claims(point) for factor in pieces.factors(point, ())]
    matrix, prices = np.nan_to_num(ops.stack(terms, labels.price) * weights), labels.price * weights
    return coefficients(matrix, prices) @ matrix - prices


def with_ridge(terms: np.ndarray, prices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same regression, of terms (terms, rows), with a penalty on each weight as a further row.

    Claims that nearly cancel would fit a little better, and leave ripples that noisy labels cannot show a
    network. So the penalty is a quarter of the share of variance that the terms cannot explain, for each
    standardised weight. On a worst-of autocallable that takes a tenth off the final error.
    """
    chosen = significant(terms, prices)
    left = prices - coefficients(terms[chosen], prices) @ terms[chosen]
    penalty = 0.25 * (left @ left) / (np.var(prices) + 1e-300)
    rows = np.diag(np.sqrt(penalty) * terms.std(axis=1))
    return np.hstack([terms, rows]), np.append(prices, np.zeros(len(rows)))


def significant(terms: np.ndarray, prices: np.ndarray) -> list[int]:
    """The terms to keep: forward selection, cut where the penalised leave-one-out error is least."""
    chosen, errors, leverage = [], [prices @ prices], np.zeros(len(prices))
    for term, unit, left in islice(forward_selection(terms, prices), min(_MOST_TERMS, len(prices) // 2)):
        chosen.append(term)
        leverage += unit * unit
        left_out = left / np.maximum(1.0 - leverage, 1e-9)
        errors.append((left_out @ left_out) * (1.0 + _PENALTY / len(prices)) ** len(chosen))
    return chosen[: int(np.argmin(errors))]
