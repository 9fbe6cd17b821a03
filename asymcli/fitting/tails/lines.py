"""Asymptotes that follow the other inputs: stated, or estimated by sparse regression; and their check."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement, islice

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.errors import InputError
from asymcli.fitting.checks import default_axis
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.settings import Asymptotic, GivenLines, ModelBlock
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value, differentiate
from asymcli.maths.regression import coefficients, forward_selection
from asymcli.models.model import Model
from asymcli.models.tails import ExponentialTails, Line, line_value
from asymcli.structure import Formula, Structure, Term

_MOST_TERMS = 12  # of a line
_SEPARATE_VALUES = 8  # the most that a category may have, for each to get its own line
_OUTERMOST = 0.08  # of the labels: those whose gap to a stated line is checked
_APART = 0.02  # of the prices' standard deviation: a smaller gap is no contradiction

_PROBES = 2048  # values of the other inputs, at which the model's slopes are read
_SPACING = 0.05  # of those slopes, as a share of the distance between the limits
_Price = Callable[[Point], Value]


def stated_lines(
    structure: Structure, settings: Asymptotic, axis: str, limits: tuple[float, float]
) -> list[Line]:
    """The lower and the upper line that the user or the pricer states; empty for least squares."""
    if isinstance(given := settings.asymptotes, GivenLines):
        sides = zip((given.lower, given.upper), limits, strict=True)
        return [(((Term(line.intercept - line.slope * at), Term(line.slope, axis)),),) for line, at in sides]
    return [((formula,),) for formula in structure.asymptotes[axis]] if given == "pricer" else [(), ()]


def for_each_category(labels: Dataset, estimate: Callable[[Dataset], Line | None]) -> Line | None:
    """One line, which is each category's own estimate at its rows. None if any of them is."""
    names = [name for name, values in labels.categories.items() if len(values) <= _SEPARATE_VALUES]
    codes = np.array([labels.inputs[name] for name in names]).reshape(len(names), len(labels)).T
    line: Line = ()
    for kind in np.unique(codes, axis=0) if names else codes[:1]:
        if (own := estimate(labels.take((codes == kind).all(axis=1)))) is None:
            return None
        # Lagrange's polynomial in each code, which is 1 at this one and 0 at the others.
        flag = [
            (Term(1.0 / (code - other), name), Term(-other / (code - other)))
            for name, code in zip(names, kind.tolist(), strict=True)
            for other in range(len(labels.categories[name]))
            if other != code
        ]
        line += tuple((*product, *flag) for product in own)
    return line


def candidates(labels: Dataset, axis: str) -> Iterator[tuple[Formula, ...]]:
    """A line's possible terms: low powers of the other inputs and discount factors, times 1 or the axis."""
    others = [name for name in labels.inputs if name != axis and name not in labels.categories]
    factors: list[Formula] = [(Term(1.0, name),) for name in others]
    known, roles = labels.point, labels.roles
    if roles.maturity and axis not in (roles.maturity, *roles.discounts):
        mild = [name for name in roles.discounts if np.abs(known[name] * known[roles.maturity]).max() < 5]
        factors += [(Term(1.0, None, name),) for name in mild]
    for degree in range(3 if len(factors) <= 24 else 2):
        for product in combinations_with_replacement(factors, degree):
            yield product
            yield (*product, (Term(1.0, axis),))


def sparse_line(
    products: Sequence[tuple[Formula, ...]], values: np.ndarray, wanted: np.ndarray, first: Sequence[int]
) -> tuple[Line, float]:
    """A sum of the `first` products and of any others that help, and its RMS misfit to `wanted`.

    `values` has shape (products, rows). The rows are scaled by generous uncertainties, so a misfit under a
    half needs no further term. Nor is one taken that gains under a tenth of the mean square.
    """
    chosen, misfit = list[int](), rms(wanted)
    for term, _, left in islice(forward_selection(values, wanted, first), _MOST_TERMS):
        if term not in first and (misfit < 0.5 or rms(left) ** 2 > 0.9 * misfit**2):
            break
        chosen, misfit = [*chosen, term], rms(left)
    weights = zip(chosen, coefficients(values[chosen], wanted).tolist(), strict=True)
    return tuple(((Term(weight),), *products[term]) for term, weight in weights), misfit


def check_lines(labels: Dataset, structure: Structure, proven: Structure, model: ModelBlock) -> None:
    """Refuse a stated asymptote if the outermost labels are far from it, and their gap is not closing."""
    if (
        not isinstance(model, Asymptotic)
        or model.type != "asymptotic-fixed"
        or model.asymptotes == "least-squares"
    ):
        return
    axis, given = model.axis or default_axis(labels.numeric), isinstance(model.asymptotes, GivenLines)
    count = int(_OUTERMOST * len(labels))
    is_declared = axis in structure.asymptotes and axis not in proven.asymptotes
    if axis not in labels.inputs or count < 8 or not (given or is_declared):
        return
    settings = model if given else model.model_copy(update={"asymptotes": "pricer"})
    lines = stated_lines(structure, settings, axis, (0.0, 0.0) if model.limits == "auto" else model.limits)
    order = np.argsort(labels.inputs[axis])
    for side, line, rows in zip(("lower", "upper"), lines, (order, order[::-1]), strict=True):
        gaps = labels.price - line_value(line, labels.point)
        outer, inner = gaps[rows[:count]], gaps[rows[count : 2 * count]]
        error = np.hypot(outer.std(), inner.std()) / np.sqrt(count)
        far, near = abs(outer.mean()), abs(inner.mean())
        if far - 3.0 * error > max(_APART * labels.price.std(), 0.8 * near) and far > 0.98 * near:
            key, price = "model.asymptotes" if given else "structure", labels.price[rows[0]]
            raise InputError(
                f"{key}: the {side} line is {price - gaps[rows[0]]:.6g} at {axis} ="
                f" {labels.inputs[axis][rows[0]]:.6g}, but the label there is {price:.6g}, and the gap is not"
                " closing; mend the line, or use asymptotic-trainable"
            )


def _value_and_slope(function: _Price, point: Point, axis: str) -> np.ndarray:
    value, slopes = differentiate(function, point, [axis])
    return ops.stack([value, slopes.get(axis, 0.0)], point[axis])


def _estimate(
    fitted: _Price, labels: Dataset, axis: str, ends: tuple[float, float], start: Line, error: float
) -> Line:
    """What to add to `start` for the line that the model approaches beyond the first of the `ends`.

    At many values of the other inputs, three slopes near the limit are extrapolated as a geometric
    series. A line is then fitted across those values, trusting each as far as its gap has closed.
    """
    probes, step, width = sample_of(labels, _PROBES), _SPACING * (ends[1] - ends[0]), abs(ends[1] - ends[0])
    points = [probes.point | {axis: np.full(len(probes), ends[0] + k * step)} for k in range(3)]
    (value, slope), (_, inner), (_, innermost) = (_value_and_slope(fitted, point, axis) for point in points)
    last, before, noise = slope - inner, inner - innermost, 10.0 * error / width
    ratio = last * before / (before**2 + noise**2)
    closing = (ratio > 0.0) & (ratio < 0.9)
    ratio = np.clip(ratio, 1e-3, 0.9)
    remaining = last * ratio / (1.0 - ratio)
    decay_length = step / np.log(ratio)  # signed outwards
    target = np.concatenate([value + closing * remaining * decay_length, slope + closing * remaining])
    # A slope can also pause at an inflection, so trust only one that was already steady.
    uncertainty = np.abs(remaining) + np.abs(last) + noise + np.abs(before)
    weight = 1.0 / np.concatenate([uncertainty * width / 4, uncertainty])

    def column(line: Line) -> np.ndarray:
        return weight * _value_and_slope(partial(line_value, line), points[0], axis).ravel()

    products = list(candidates(labels, axis))
    values = np.array([column((product,)) for product in products])
    return sparse_line(products, values, weight * target - column(start), [] if start else [0, 1])[0]


def exponential_tails(
    model: Model, labels: Dataset, settings: Asymptotic, limits: tuple[float, float]
) -> ExponentialTails:
    """Tails that leave the fitted model at its `limits`, and decay towards stated or estimated lines."""
    fitted, structure, axis = model.fitted, model.structure, str(settings.axis)
    sample = sample_of(labels, 4096)
    error = rms(fitted(sample.point) - sample.price)
    if not labels.noise.absent:
        error *= min(1.0, 10.0 / np.sqrt(len(labels)))
    error = max(error, 1e-9 * spread(labels.price))
    lines = stated_lines(structure, settings, axis, limits)
    for side, ends in enumerate((limits, limits[::-1])):
        if not lines[side] or settings.type == "asymptotic-trainable":
            start = lines[side] if settings.start == "asymptotes" else ()
            estimate = partial(_estimate, fitted, axis=axis, ends=ends, start=start, error=error)
            lines[side] = start + (for_each_category(labels, estimate) or ())
    return ExponentialTails(axis, limits, lines[0], lines[1], 10.0 * error)
