"""Asymptotes for any number of inputs: declared, given, or read from the fitted model near its limits."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.settings import Asymptotic, GivenLines
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value, differentiate
from asymcli.models.tails import ExponentialTails, Line, line_value
from asymcli.structure import Formula, Structure, Term

_PROBES = 2048
_SPACING = 0.05  # of the distance between the limits
_MOST_TERMS = 12


def _candidates(labels: Dataset, axis: str) -> Iterator[tuple[Formula, ...]]:
    """A line's possible terms: low powers of the other inputs and discount factors, times 1 or the axis."""
    others = [name for name in labels.inputs if name != axis and name not in labels.categories]
    factors: list[Formula] = [(Term(1.0, name),) for name in others]
    known, roles = labels.fixed | labels.inputs, labels.roles
    if roles.maturity and axis not in (roles.maturity, *roles.discounts):
        discounts = [
            name for name in roles.discounts if np.abs(known[name] * known[roles.maturity]).max() < 5
        ]
        factors += [(Term(1.0, None, name),) for name in discounts]
    for degree in range(3 if len(factors) <= 24 else 2):
        for product in combinations_with_replacement(factors, degree):
            yield product
            yield (*product, (Term(1.0, axis),))


def _value_and_slope(function: Callable[[Point], Value], point: Point, axis: str) -> np.ndarray:
    value, slopes = differentiate(function, point, [axis])
    return ops.stack([value, slopes.get(axis, 0.0)], point[axis])


def _sparse_fit(columns: np.ndarray, wanted: np.ndarray, chosen: list[int]) -> tuple[dict[int, float], float]:
    """Add columns to those chosen while they help. Returns their coefficients and the RMS misfit."""
    sizes = np.linalg.norm(columns, axis=0) + 1e-300
    both = np.column_stack([wanted, columns / sizes])
    while True:
        basis = both[:, 1:][:, chosen]
        solution = np.linalg.lstsq(basis, both)[0]
        left = both - basis @ solution
        misfit = rms(left[:, 0])
        gains = (left[:, 0] @ left[:, 1:] / (np.linalg.norm(left[:, 1:], axis=0) + 1e-9)) ** 2 / len(wanted)
        # The rows are scaled by generous doubts, so a fit within them needs no further term.
        if misfit < 0.5 or gains.max() < 0.1 * misfit**2 or len(chosen) == _MOST_TERMS:
            return {k: float(c / sizes[k]) for k, c in zip(chosen, solution[:, 0], strict=True)}, misfit
        chosen = [*chosen, int(np.argmax(gains))]


def _estimate(
    fitted: Callable[[Point], Value],
    labels: Dataset,
    axis: str,
    ends: tuple[float, float],
    start: Line,
    error: float,
) -> tuple[Line, float]:
    """The line that the model approaches beyond the first of the `ends`, and the uncertainty of its slope.

    At many values of the other inputs, three slopes near the limit are extrapolated as a geometric
    series. A line is then fitted across those values, trusting each as far as its gap has closed.
    """
    probes, step, width = sample_of(labels, _PROBES), _SPACING * (ends[1] - ends[0]), abs(ends[1] - ends[0])
    points = [
        probes.fixed | probes.inputs | {axis: np.full(len(probes), ends[0] + k * step)} for k in range(3)
    ]
    (value, slope), (_, inner), (_, innermost) = (_value_and_slope(fitted, point, axis) for point in points)
    last, before, noise = slope - inner, inner - innermost, 10.0 * error / width
    ratio = last * before / (before**2 + noise**2)
    closing = (ratio > 0.0) & (ratio < 0.9)
    ratio = np.clip(ratio, 1e-3, 0.9)
    remaining = last * ratio / (1.0 - ratio)
    decay_length = step / np.log(ratio)  # signed outwards
    target = np.concatenate([value + closing * remaining * decay_length, slope + closing * remaining])
    doubt = np.abs(remaining) + np.abs(last) + noise
    # A slope can also pause at an inflection, so trust only one that was already steady.
    weight = 1.0 / np.concatenate([(doubt + np.abs(before)) * width / 4, doubt + np.abs(before)])

    def column(line: Line) -> np.ndarray:
        return weight * _value_and_slope(partial(line_value, line), points[0], axis).ravel()

    products = list(_candidates(labels, axis))
    columns = np.array([column((product,)) for product in products]).T
    found, misfit = _sparse_fit(columns, weight * target - column(start), [] if start else [0, 1])
    line = start + tuple(((Term(coefficient),), *products[place]) for place, coefficient in found.items())
    if misfit >= 1.0:
        return line, np.inf
    return line, float(np.quantile(doubt + 0.05 * np.abs(before), 0.01)) if found else 0.0


def exponential_tails(
    fitted: Callable[[Point], Value],
    labels: Dataset,
    structure: Structure,
    settings: Asymptotic,
    axis: str,
    limits: tuple[float, float],
) -> tuple[ExponentialTails, list[float]]:
    """The tails of a fitted model, and the uncertainty of each line's slope."""
    sample = sample_of(labels, 4096)
    error = rms(fitted(sample.fixed | sample.inputs) - sample.price)
    if not labels.noise.absent:
        error *= min(1.0, 10.0 / np.sqrt(len(labels)))
    error = max(error, 1e-9 * spread(labels.price))
    starts: list[Line] = [(), ()]
    if isinstance(given := settings.asymptotes, GivenLines):
        sides = zip((given.lower, given.upper), limits, strict=True)
        starts = [
            (((Term(line.intercept - line.slope * at), Term(line.slope, axis)),),) for line, at in sides
        ]
    elif given == "pricer":
        starts = [((formula,),) for formula in structure.asymptotes[axis]]

    lines, doubts = [], []
    for start, limit, other in zip(starts, limits, limits[::-1], strict=True):
        if start and settings.type == "asymptotic-fixed":
            line, doubt = start, 0.0
        else:
            begin = start if settings.start == "asymptotes" else ()
            line, doubt = _estimate(fitted, labels, axis, (limit, other), begin, error)
        lines.append(line)
        doubts.append(doubt)
    return ExponentialTails(axis, limits, lines[0], lines[1], 10.0 * error), doubts
