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
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.derivatives import likeliest_scale, wrong_factors
from asymcli.labels.labelling import Labeller
from asymcli.maths.differences import Stencil
from asymcli.maths.dual import Value
from asymcli.pricers.user.calls import with_seeds
from asymcli.structure import Formula, Structure, evaluate

_SLACK = 2e-3  # of the prices' standard deviation, for rounding to cents or a grid's own error
_SUSPECTS, _NEIGHBOURS = 16, 32
_STANDARD_ERRORS = 6.0

_PLACES, _FEWEST_BROKEN = 32, 3
_ROWS, _ROWS_PER_TERM = 8192, 5
_CROSSED_INPUTS = 10  # with more, products of two inputs take too many rows
# The power of the input, its coefficient's sign, and what the labels do if that is wrong.
_KINDS = {"increasing": (1, 1.0, "fall"), "decreasing": (1, -1.0, "rise"), "convex": (2, 1.0, "are concave")}

_Term = tuple[str, ...]

_SLOPED = 8
_STEP = 0.04  # of the range: long enough for a tree, or a maturity in whole days
_ALLOWED = 0.1

_FACTORS = (1.25, 2.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6)
_POINTS, _POINTS_ON_THE_WAY = 16, 3
_CONTRADICTED = 0.01  # of the prices' size: more than a grid or a tree that does not move with the inputs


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


def check_slopes(labeller: Labeller, labels: Dataset) -> None:
    """By differences at a few labels and, as those drown in a simulation's noise, across all of them."""
    few = labels.take(
        np.argsort(np.abs(labels.price))[np.linspace(len(labels) // 3, len(labels) - 1, _SLOPED).astype(int)]
    )
    points = with_seeds(labeller.box.filled(few.inputs))
    if not labels.derivatives:
        return
    again = labeller.uncached(points)
    offered = again.derivatives  # the others are differences already
    ranges = labeller.box.sampled
    steps = {
        name: _STEP * np.ptp(ranges[name])
        for name in ranges
        if name in offered and name in labels.derivatives
    }
    if not steps:
        return
    stencil = Stencil(points, steps, ranges)
    # A batch for each step, as a batch may share one seed and take its paths by a row's place in it.
    batches = zip(*stencil.points.values(), strict=True)
    values = np.array(
        [labeller.prices(dict(zip(stencil.points, rows, strict=True))).price for rows in batches]
    )
    is_pathwise = getattr(labeller.pricer, "autograd", False)
    own = replace(labels, derivatives={name: labels.derivatives[name] for name in steps})
    factors = wrong_factors(own) if labels.noise.present else {}
    is_seeded = not labels.noise.present or np.allclose(values[0], again.price)
    for name, step in steps.items() if is_seeded else ():
        found, given = stencil.derivative(values, name), offered[name]
        # Its bend shows a kink, a jump or noise within the step.
        doubt = np.abs(stencil.derivative(values, name, 2)) * step + 1e-5 * labels.price.std() / step
        size = np.maximum(np.abs(found), np.abs(given))
        clear = size > 2.0 * doubt
        wrong = clear & (np.abs(found - given) > _ALLOWED * size + 0.25 * doubt)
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
    ends = [
        end(column) for column in (labels.price, *labels.inputs.values()) for end in (np.argmax, np.argmin)
    ]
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
        labels.fixed[anchor] * farthest([factor**power for factor in _FACTORS]) for power in (-1, 1)
    )
    return low, high
