"""Lines that follow the other inputs: declared, or by sparse regression; and whether labels head for them."""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.core.errors import InputError
from asymcli.fitting.checks import default_axis
from asymcli.fitting.settings import Asymptotic, GivenLines, ModelBlock
from asymcli.labels.dataset import Dataset
from asymcli.models.tails import Line, line_value
from asymcli.structure import Formula, Structure, Term

_MOST_TERMS = 12
_SEPARATE_VALUES = 8  # of a category

_OUTERMOST = 0.08  # of the labels
_APART = 0.02  # of the prices' standard deviation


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


def sparse_fit(columns: np.ndarray, wanted: np.ndarray, chosen: list[int]) -> tuple[dict[int, float], float]:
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


def check_lines(labels: Dataset, structure: Structure, proven: Structure, model: ModelBlock) -> None:
    """A gap to a line may be large where the labels end, but must then be closing."""
    if (
        not isinstance(model, Asymptotic)
        or model.type != "asymptotic-fixed"
        or model.asymptotes == "least-squares"
    ):
        return
    axis, given = model.axis or default_axis(labels.numeric), isinstance(model.asymptotes, GivenLines)
    count = int(_OUTERMOST * len(labels))
    if (
        axis not in labels.inputs
        or count < 8
        or not (given or (axis in structure.asymptotes and axis not in proven.asymptotes))
    ):
        return
    settings = model if given else model.model_copy(update={"asymptotes": "pricer"})
    lines = stated_lines(structure, settings, axis, (0.0, 0.0) if model.limits == "auto" else model.limits)
    order = np.argsort(labels.inputs[axis])
    for side, line, rows in zip(("lower", "upper"), lines, (order, order[::-1]), strict=True):
        gaps = labels.price - line_value(line, labels.fixed | labels.inputs)
        outer, inner = gaps[rows[:count]], gaps[rows[count : 2 * count]]
        doubt = np.hypot(outer.std(), inner.std()) / np.sqrt(count)
        least = abs(outer.mean()) - 3.0 * doubt
        if least > max(_APART * labels.price.std(), 0.8 * abs(inner.mean())) and abs(
            outer.mean()
        ) > 0.98 * abs(inner.mean()):
            key, price = "model.asymptotes" if given else "structure", labels.price[rows[0]]
            raise InputError(
                f"{key}: the {side} line is {price - gaps[rows[0]]:.6g} at {axis} ="
                f" {labels.inputs[axis][rows[0]]:.6g}, but the label there is {price:.6g}, and the gap is not"
                " closing; mend the line, or use asymptotic-trainable"
            )
