"""Linear regression: the few steps that the searches for structure in labels share."""

from collections.abc import Iterator, Sequence

import numpy as np

DEPENDENT = 1e-14  # the share of a term's sum of squares that is only rounding


def standardised(values: np.ndarray) -> np.ndarray:
    """(x − mean) / std down each column. A column that is constant but for rounding becomes zero."""
    varies = np.ptp(values, axis=0) > 1e-12 * np.abs(values).max(axis=0)
    return (values - values.mean(axis=0)) / np.where(varies, values.std(axis=0), np.inf)


def without(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """y − Q Qᵀ y: the residuals of a regression on Q, an orthonormal basis of shape (rows, columns)."""
    return values - basis @ (basis.T @ values)


def extended(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The orthonormal basis, with as many more columns as it takes to span these too."""
    unit = columns / (np.linalg.norm(columns, axis=0) + 1e-300)
    new, sizes, _ = np.linalg.svd(without(basis, unit), full_matrices=False)
    return np.hstack([basis, new[:, sizes > 1e-8]])


def coefficients(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The w that minimises |w @ terms − target|, for terms of shape (terms, rows) in any units."""
    sizes = np.linalg.norm(terms, axis=1) + 1e-300
    return np.linalg.lstsq(terms.T / sizes, target, rcond=1e-10)[0] / sizes


def misfits(basis: np.ndarray, target: np.ndarray, terms: Sequence[np.ndarray]) -> np.ndarray:
    """For each of many candidates, the norm of the residuals of a regression on the basis and its own terms.

    Each term has shape (candidates, rows). Gram–Schmidt takes all of the candidates at once.
    """
    left, units = without(basis, target), list[np.ndarray]()
    for term in terms:
        rounding = DEPENDENT**0.5 * np.linalg.norm(term, axis=1).max()
        term = without(basis, term.T).T
        for unit in units:
            term = term - np.sum(term * unit, axis=1, keepdims=True) * unit
        size = np.linalg.norm(term, axis=1, keepdims=True)
        units.append(unit := term / np.where(size > rounding, size, np.inf))
        left = left - np.sum(left * unit, axis=1, keepdims=True) * unit
    return np.asarray(np.linalg.norm(left, axis=1))


def forward_selection(
    terms: np.ndarray, target: np.ndarray, first: Sequence[int] = ()
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Take the `first` terms, and then always the one that lowers the residual sum of squares most.

    `terms` has shape (terms, rows). Each step gives the term's index, the unit vector that it adds to the
    basis, and the residuals. It ends when no term gains more than rounding.
    """
    left, residuals, squares = terms.copy(), target, np.sum(terms * terms, axis=1)
    for step in range(len(terms)):
        sizes = np.sum(left * left, axis=1)
        sizes = np.where(sizes > DEPENDENT * squares, sizes, np.inf)
        gains = (left @ residuals) ** 2 / sizes
        if step >= len(first) and gains.max() <= 1e-26 * (target @ target):
            return
        best = first[step] if step < len(first) else int(np.argmax(gains))
        unit = left[best] / np.sqrt(sizes[best])
        left -= np.outer(left @ unit, unit)
        residuals = residuals - (residuals @ unit) * unit
        yield best, unit, residuals
