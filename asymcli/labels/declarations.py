"""Whether the labels bear out what is declared: bounds, shapes, a function's derivatives and its scaling.

A false declaration would clip the surrogate or pull its fit away from the labels, so it is refused.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations_with_replacement, takewhile

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.box import Column, describe_row
from asymcli.core.errors import InputError, PricerError
from asymcli.core.names import Quantity
from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.derivatives import likeliest_scale, wrong_factors
from asymcli.labels.labelling import Labeller
from asymcli.maths.differences import Stencil
from asymcli.maths.dual import Value
from asymcli.maths.regression import standardised
from asymcli.pricers.user.calls import with_seeds
from asymcli.structure import Formula, Structure, evaluate

_SLACK = 2e-3  # of the prices' standard deviation, for rounding to cents or a grid's own error
_STANDARD_ERRORS = 6.0  # of a local regression: with more, a violation is not noise
_WORST_LABELS, _NEIGHBOURS = 16, 32  # of those that break a bound, and the rows that may confirm each
_PLACES, _FEWEST_BROKEN = 32, 3  # where a shape is checked, and how many of them refute it
_ROWS, _ROWS_PER_TERM = 8192, 5  # of all those local quadratics, and the fewest of each
_CROSSED_INPUTS = 10  # with more, products of two inputs take too many rows
# The power of the input, its coefficient's sign, and what the labels do if that is wrong.
_KINDS = {"increasing": (1, 1.0, "fall"), "decreasing": (1, -1.0, "rise"), "convex": (2, 1.0, "are concave")}
_DIFFERENCED = 8  # labels, at which a function's derivatives are compared with differences
_STEP = 0.04  # of the range: long enough for a tree, or a maturity in whole days
_ALLOWED = 0.1  # the share by which so long a step may miss the derivative
_FACTORS = (1.25, 2.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6)  # by which scaling is tried, up and down
_POINTS, _POINTS_ON_THE_WAY = 16, 3  # that confirm the farthest of those factors, and each before it
_CONTRADICTED = 0.01  # of the prices' size: more than a grid or a tree that does not move with the inputs


def check_bounds(labels: Dataset, structure: Structure, proven: Structure, *, is_exact: bool) -> None:
    """Refuse labels that break a declared bound. Those that are `proven`, by the pricer itself, are skipped.

    A label that is not exact may break a bound by its noise, so its neighbours must agree.
    """
    for bound, values, size in _violations(labels, structure, proven):
        excess = size - _SLACK * (labels.price.std() or abs(labels.price[0]))
        for row in np.argsort(-excess)[: min(_WORST_LABELS, np.count_nonzero(excess > 0))]:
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


def _violations(
    labels: Dataset, structure: Structure, proven: Structure
) -> Iterator[tuple[str, Value, Column]]:
    point = labels.point
    for side, sign, formulas in (("at least", 1.0, structure.lower), ("at most", -1.0, structure.upper)):
        for formula in formulas:
            if formula not in (*proven.lower, *proven.upper):
                values = evaluate(formula, point)
                yield f"{side} {_in_words(formula)}", values, sign * (values - labels.price)
    if structure.knock_out and not proven.knock_out:
        yield "nothing once knocked out", 0.0, np.abs(labels.price) * structure.knocked_out(point)


def _neighbours_agree(labels: Dataset, excess: Column, row: int) -> bool:
    """Whether a plane through the nearest other labels breaks the bound at this one, beyond their noise."""
    offsets = standardised(np.column_stack([*labels.inputs.values()]))
    offsets -= offsets[row]
    count = max(_NEIGHBOURS, 4 * offsets.shape[1])
    nearest = np.argsort((offsets**2).sum(axis=1))[1 : count + 1]
    basis = np.column_stack([np.ones(len(nearest)), offsets[nearest]])
    if len(nearest) < 2 * basis.shape[1]:
        return False
    inverse = np.linalg.pinv(basis)
    left = excess[nearest] - basis @ (inverse @ excess[nearest])
    error = np.sqrt(left @ left / (len(nearest) - basis.shape[1])) * np.linalg.norm(inverse[0])
    return bool(inverse[0] @ excess[nearest] > _STANDARD_ERRORS * error)


def _in_words(formula: Formula) -> str:
    terms = []
    for weight, name, discount in sorted(formula, key=lambda term: -term.weight):
        factors = [] if name and abs(weight) == 1 else [f"{abs(weight):g}"]
        factors += filter(None, [name, discount and f"exp(−{discount}·maturity)"])
        terms.append(("− " if weight < 0 else "+ ") + "·".join(factors))
    return " ".join(terms).removeprefix("+ ") or "0"


def check_shapes(labels: Dataset, structure: Structure, proven: Structure) -> None:
    """Refuse labels that break a declared monotonicity or convexity, as local quadratic fits show."""
    declared = [
        (kind, name)
        for kind in _KINDS
        for name in getattr(structure, kind)
        if name in labels.numeric and name not in getattr(proven, kind)
    ]
    if not declared:
        return
    labels, names = labels.thinned(_ROWS), list(labels.inputs)
    terms: list[tuple[str, ...]] = [(), *zip(names)]
    pairs = combinations_with_replacement(names, 2)
    terms += [pair for pair in pairs if pair[0] == pair[1] or len(names) <= _CROSSED_INPUTS]
    fits = list(_local_fits(labels, [[names.index(name) for name in term] for term in terms]))
    for kind, name in declared:
        power, sign, verb = _KINDS[kind]
        term = terms.index((name,) * power)
        # How far each place's coefficient is on the wrong side of zero, beyond its uncertainty.
        wrong = [(-sign * value[term] - _STANDARD_ERRORS * error[term], row) for row, value, error in fits]
        broken = [each for each in wrong if each[0] > _SLACK * labels.price.std()]
        if len(broken) >= _FEWEST_BROKEN:
            raise InputError(
                f"structure: it makes the price {kind} in {name}, but the labels {verb} along {name} around"
                f" {describe_row(labels.inputs, max(broken)[1])}, and at {len(broken) - 1} more of"
                f" {len(fits)} places"
            )


def _local_fits(labels: Dataset, terms: list[list[int]]) -> Iterator[tuple[int, Column, Column]]:
    """Some rows, each with the coefficients of a polynomial through its neighbours and their standard errors.

    Each of the `terms` lists the inputs whose product it is.
    """
    count = max(_ROWS_PER_TERM * len(terms), len(labels) // _PLACES)
    if count > len(labels):
        return
    points = standardised(np.column_stack([*labels.inputs.values()]))
    for place, row in enumerate(generator(Stream.SUBSAMPLE).permutation(len(labels))[:_PLACES]):
        # Some reach further, as a grid's nearest rows may all be on two levels.
        near = np.argsort(((points - points[row]) ** 2).sum(axis=1))[: count * (1 + place % 4)]
        local, prices = standardised(points[near]), labels.price[near]
        basis = np.column_stack([local[:, term].prod(axis=1) for term in terms])
        # The ridge leaves a vast standard error on a term that these rows cannot tell from the others.
        inverse = np.linalg.inv(basis.T @ basis + 1e-9 * np.eye(len(terms)))
        values = inverse @ basis.T @ prices
        # The fourth power is generous to a few rows that are far noisier than the rest, or past a jump.
        misfit = np.mean((prices - basis @ values) ** 4) ** 0.25 + 1e-6 * np.abs(prices).max()
        yield int(row), values, misfit * np.sqrt(np.diag(inverse))


def check_slopes(labeller: Labeller, labels: Dataset) -> None:
    """Refuse a function's derivatives if differences, or its noisy labels as a whole, contradict them."""
    if not labels.derivatives:
        return
    ranks = np.linspace(len(labels) // 3, len(labels) - 1, _DIFFERENCED).astype(int)
    points = with_seeds(labeller.box.filled(labels.take(np.argsort(np.abs(labels.price))[ranks]).inputs))
    again, ranges = labeller.uncached(points), labeller.box.sampled
    offered = again.derivatives  # the others are differences already
    steps = {n: _STEP * np.ptp(ranges[n]) for n in ranges if n in offered and n in labels.derivatives}
    if not steps:
        return
    stencil = Stencil(points, steps, ranges)
    # A batch for each step, as a batch may share one seed and take its paths by a row's place in it.
    batches = ({n: rows[k] for n, rows in stencil.points.items()} for k in range(1 + 2 * len(steps)))
    values = np.array([labeller.prices(batch).price for batch in batches])
    is_pathwise = getattr(labeller.pricer, "autograd", False)
    own = replace(labels, derivatives={name: labels.derivatives[name] for name in steps})
    factors = wrong_factors(own) if labels.noise.present else {}
    is_seeded = not labels.noise.present or np.allclose(values[0], again.price)
    for name, step in steps.items() if is_seeded else ():
        found, given = stencil.derivative(values, name), offered[name]
        # The second difference shows a kink, a jump or noise within the step.
        bend = np.abs(stencil.derivative(values, name, 2)) * step + 1e-5 * labels.price.std() / step
        size = np.maximum(np.abs(found), np.abs(given))
        clear = size > 2.0 * bend
        wrong = clear & (np.abs(found - given) > _ALLOWED * size + 0.25 * bend)
        if is_pathwise and wrong.sum() >= 3:  # on the same paths, only a jump parts it from differences
            raise InputError(
                f"pricer.autograd: its {Quantity(name).name} is not the slope of the prices. Autograd sees no"
                " jump, such as a digital's or a barrier's, and nothing that is not done in torch; smooth the"
                " jumps, or leave autograd out to fit prices alone"
            )
        if wrong.sum() < max(3, 0.8 * clear.sum()):
            continue
        ratios = found[wrong] / given[wrong] if given[wrong].all() else np.zeros(1)
        factor = float(np.median(ratios))
        # A likelihood ratio is right on average, but on no one set of paths: only a steady factor counts.
        if not labels.noise.present or np.allclose(ratios, factor, rtol=_ALLOWED, atol=0.0):
            factors[name] = factor
    if factors:
        raise InputError("\n".join(_contradiction(name, factor) for name, factor in factors.items()))


def _contradiction(name: str, factor: float) -> str:
    start = f"pricer.function: the {Quantity(name).name} that it returns contradicts its prices"
    if not factor:
        return f"{start}, and no scale mends it; leave it out"
    return (
        f"{start}: they change with {name} about {likeliest_scale(factor, 0.0):.4g} times as fast as it says."
        f" Return the plain derivative, per unit of {name}"
    )


def confirmed_range(
    labeller: Labeller, labels: Dataset, structure: Structure, allowed: float
) -> tuple[float, float] | None:
    """The anchor's values at which prices, scaled back, are within `allowed` of the trained ones."""
    ends = [end(x) for x in (labels.price, *labels.inputs.values()) for end in (np.argmax, np.argmin)]
    rows = np.array(list(dict.fromkeys([*ends, *range(min(_POINTS, len(labels)))]))[:_POINTS])
    points = with_seeds(labeller.box.filled(labels.take(rows).inputs))

    def price_at(factor: float, count: int = _POINTS) -> Column:
        """Scaled back; NaN where the function fails, which only ends the range."""
        moved = {n: (factor if n in structure.scales_with else 1.0) * c[:count] for n, c in points.items()}
        try:
            return labeller.prices(moved).price / factor**structure.degree
        except PricerError:
            return np.full(len(rows[:count]), np.nan)

    base = price_at(1.0)
    # A simulation that takes no seed moves by its own noise however little its inputs do.
    noise = rms(np.nan_to_num(price_at(1.0 + 1e-12) - base)) if labels.noise.present else 0.0
    doubled = price_at(2.0)
    gaps = np.nan_to_num(doubled - base)
    if rms(gaps) > _CONTRADICTED * rms(base) + 3.0 * noise:
        row, growth = int(np.argmax(np.abs(gaps))), 2.0**structure.degree
        at, doubling = describe_row(labeller.box.filled(labels.inputs), rows[row]), structure.scales_with
        raise InputError(
            f"structure.scales_with: the function does not scale so: from {at}, doubling"
            f" {' and '.join(doubling)} gives {growth * doubled[row]:.6g}, not {growth * base[row]:.6g}"
        )
    if (anchor := structure.anchor(labels.inputs)) is None:
        return None

    def holds(factor: float, count: int) -> bool:
        return bool(np.abs(price_at(factor, count) - base[:count]).max() <= allowed + 5.0 * noise)

    def farthest(factors: list[float]) -> float:
        reached = list(takewhile(lambda factor: holds(factor, _POINTS_ON_THE_WAY), factors))
        return next((factor for factor in reversed(reached) if holds(factor, _POINTS)), 1.0)

    low, high = sorted(
        farthest([factor**power for factor in _FACTORS]) * labels.fixed[anchor] for power in (-1, 1)
    )
    return low, high
