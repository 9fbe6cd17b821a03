"""Whether the labels keep to their declared bounds, to which the surrogate would be clipped."""

from collections.abc import Iterator

import numpy as np

from asymcli.core.box import Column, describe_row
from asymcli.core.errors import InputError
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import Value
from asymcli.structure import Formula, Structure, evaluate

_SLACK = 2e-3  # of the prices' standard deviation, for rounding to cents or a grid's own error
_SUSPECTS, _NEIGHBOURS = 16, 32
_STANDARD_ERRORS = 6.0


def check_bounds(labels: Dataset, structure: Structure, proven: Structure, *, is_exact: bool) -> None:
    """`proven` is what the pricer itself declares. A label that is not exact may break a bound by noise."""
    for bound, values, breach in _breaches(labels, structure, proven):
        excess = breach - _SLACK * (labels.price.std() or abs(labels.price[0]))
        for row in np.argsort(-excess)[: min(_SUSPECTS, np.count_nonzero(excess > 0))]:
            if is_exact or _neighbours_agree(labels, excess, row):
                where = describe_row(labels.inputs, row) if labels.rows is None else f"row {labels.rows[row]}"
                value = np.broadcast_to(values, len(labels))[row]
                message = (
                    f"structure: it makes the price {bound}, which is {value:.6g} at {where}, but the label"
                    f" there is {labels.price[row]:.6g}; {np.count_nonzero(excess > 0):,} of {len(labels):,}"
                    " labels break this bound"
                )
                if (structure.european or structure.american) and len(labels.roles.discounts) < 2:
                    message += ". A rate or dividend that is not an input is taken as 0"
                raise InputError(message)


def _breaches(
    labels: Dataset, structure: Structure, proven: Structure
) -> Iterator[tuple[str, Value, Column]]:
    point = labels.fixed | labels.inputs
    for side, sign, formulas in (("at least", 1.0, structure.lower), ("at most", -1.0, structure.upper)):
        for formula in formulas:
            if formula not in (*proven.lower, *proven.upper):
                values = evaluate(formula, point)
                yield f"{side} {describe(formula)}", values, sign * (values - labels.price)
    if structure.knock_out and not proven.knock_out:
        yield "nothing once knocked out", 0.0, np.abs(labels.price) * structure.knocked_out(point)


def _neighbours_agree(labels: Dataset, excess: Column, row: int) -> bool:
    """Whether a plane through the nearest other labels breaks the bound at this one, beyond their noise."""
    offsets = np.column_stack([(c - c[row]) / (c.std() or 1.0) for c in labels.inputs.values()])
    count = max(_NEIGHBOURS, 4 * offsets.shape[1])
    nearest = np.argsort((offsets**2).sum(axis=1))[1 : count + 1]
    basis = np.column_stack([np.ones(len(nearest)), offsets[nearest]])
    if len(nearest) < 2 * basis.shape[1]:
        return False
    inverse = np.linalg.pinv(basis)
    left = excess[nearest] - basis @ (inverse @ excess[nearest])
    error = np.sqrt(left @ left / (len(nearest) - basis.shape[1])) * np.linalg.norm(inverse[0])
    return bool(inverse[0] @ excess[nearest] > _STANDARD_ERRORS * error)


def describe(formula: Formula) -> str:
    terms = []
    for weight, name, discount in sorted(formula, key=lambda term: -term.weight):
        factors = [] if name and abs(weight) == 1 else [f"{abs(weight):g}"]
        factors += filter(None, [name, discount and f"exp(−{discount}·maturity)"])
        terms.append(("− " if weight < 0 else "+ ") + "·".join(factors))
    return " ".join(terms).removeprefix("+ ") or "0"
