"""Whether the labels rise, fall and bend as declared: the fit would be pulled away from them if not."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from asymcli.core.box import Column, describe_row
from asymcli.core.errors import InputError
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure

_PLACES, _FEWEST_BROKEN = 32, 3
_ROWS, _ROWS_PER_TERM = 8192, 5
_CROSSED_INPUTS = 10  # with more, products of two inputs take too many rows
_STANDARD_ERRORS = 6.0
_SLACK = 2e-3  # of the prices' standard deviation, across a neighbourhood
# The power of the input, its coefficient's sign, and what the labels do if that is wrong.
_KINDS = {"increasing": (1, 1.0, "fall"), "decreasing": (1, -1.0, "rise"), "convex": (2, 1.0, "are concave")}

_Term = tuple[str, ...]


def check_shapes(labels: Dataset, structure: Structure, proven: Structure) -> None:
    """By a quadratic through the labels around each of some places, which averages noise and kinks away."""
    declared = [
        (kind, name)
        for kind in _KINDS
        for name in getattr(structure, kind)
        if name in labels.numeric and name not in getattr(proven, kind)
    ]
    if not declared:
        return
    labels = labels.take(slice(None, None, 1 + len(labels) // _ROWS))
    fits, slack = dict(_local_fits(labels)), _SLACK * labels.price.std()
    for kind, name in declared:
        power, sign, verb = _KINDS[kind]
        # How far, beyond doubt, each place's coefficient is on the wrong side of zero.
        breaches = {
            row: -sign * values[(name,) * power] - _STANDARD_ERRORS * errors[(name,) * power]
            for row, (values, errors) in fits.items()
        }
        broken = [row for row, breach in breaches.items() if breach > slack]
        if len(broken) >= _FEWEST_BROKEN:
            where = describe_row(labels.inputs, max(broken, key=breaches.__getitem__))
            raise InputError(
                f"structure: it makes the price {kind} in {name}, but the labels {verb} along {name} around"
                f" {where}, and at {len(broken) - 1} more of {len(fits)} places"
            )


def _local_fits(labels: Dataset) -> Iterator[tuple[int, tuple[dict[_Term, float], dict[_Term, float]]]]:
    """For some rows, the coefficients of a quadratic through their neighbours, and their standard errors."""
    names = list(labels.inputs)
    pairs = combinations_with_replacement(names, 2)
    terms: list[_Term] = [(), *((name,) for name in names)]
    terms += [pair for pair in pairs if pair[0] == pair[1] or len(names) <= _CROSSED_INPUTS]
    count = max(_ROWS_PER_TERM * len(terms), len(labels) // _PLACES)
    if count > len(labels):
        return
    points = _standard(np.column_stack(list(labels.inputs.values())))
    for place, row in enumerate(np.random.default_rng(0).permutation(len(labels))[:_PLACES]):
        # Some reach further, as a grid's nearest rows may all be on two levels.
        near = np.argsort(((points - points[row]) ** 2).sum(axis=1))[: count * (1 + place % 4)]
        local = _standard(points[near])
        basis = np.column_stack(
            [local[:, [names.index(name) for name in term]].prod(axis=1) for term in terms]
        )
        # The ridge leaves a vast standard error on a term that these rows cannot tell from the others.
        inverse = np.linalg.inv(basis.T @ basis + 1e-9 * np.eye(len(terms)))
        values = inverse @ basis.T @ labels.price[near]
        left = labels.price[near] - basis @ values
        # The fourth power is generous to a few rows that are far noisier than the rest, or past a jump.
        misfit = np.mean(left**4) ** 0.25 + 1e-6 * np.abs(labels.price[near]).max()
        errors = misfit * np.sqrt(np.diag(inverse))
        yield int(row), (dict(zip(terms, values, strict=True)), dict(zip(terms, errors, strict=True)))


def _standard(rows: Column) -> Column:
    spread = np.ptp(rows, axis=0)
    return (rows - rows.mean(axis=0)) / np.where(spread > 0, rows.std(axis=0), 1.0)
