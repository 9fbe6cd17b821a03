"""The limits and the lines of straight tails with many inputs, where the labels reach both lines."""

from functools import partial

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.fitting.settings import Asymptotic
from asymcli.fitting.tails.lines import candidates, for_each_category, sparse_fit, stated_lines
from asymcli.labels.dataset import Dataset
from asymcli.models.forms.blended_lines import BlendedLines
from asymcli.models.tails import Line, line_value
from asymcli.structure import Structure, Term

_CLOSED = 1e-5  # of the prices' spread: a gap to the line that sets no floor
_FEWEST = 16


def blended_form(
    labels: Dataset, structure: Structure, settings: Asymptotic, axis: str, inner: Dataset
) -> tuple[BlendedLines, tuple[float, float]] | None:
    """The form and its limits; None if the labels do not reach a line on each side. `inner` are the box's."""
    x, point, scale = labels.inputs[axis], labels.fixed | labels.inputs, float(inner.price.std()) or 1.0
    given = None if settings.limits == "auto" else settings.limits
    stated, free, found = stated_lines(structure, settings, axis, given or (0.0, 0.0)), [], []
    for start, outward in zip(stated, (-1.0, 1.0), strict=True):
        rest: Line | None = ()
        if not start or settings.type == "asymptotic-trainable":
            rest = for_each_category(
                labels,
                partial(_outermost_line, axis=axis, outward=outward, start=start, floor=_CLOSED * scale),
            )
        if rest is None:
            return None
        apart = np.abs(labels.price - line_value(start + rest, point)) > _CLOSED * scale
        beyond = outward * x > (outward * x[apart]).max(initial=-np.inf)
        if not given and not _FEWEST <= beyond.sum() < len(x):
            return None
        # Some way further out, as a corner that no label is in may close later.
        found.append(outward * float(np.quantile(outward * x[beyond], 0.4)) if beyond.any() else np.nan)
        free.append(rest)
    limits = given or (found[0], found[1])
    if limits[0] >= limits[1]:
        return None
    logarithmic = limits[0] > 0.0
    low, high, middle = (np.log if logarithmic else np.array)(
        [*limits, np.clip(np.median(inner.inputs[axis]), *limits)]
    )
    odds = float(np.clip((high - middle + 1e-9) / (middle - low + 1e-9), 0.1, 10.0) ** 6)
    # Each parameter is in units of its product's effect, so that an optimiser sees numbers near one.
    sizes = [
        [rms(line_value((product[1:],), point) * np.ones(len(x))) / scale for product in line]
        for line in free
    ]
    units = [
        tuple(((Term(1.0 / size),), *product[1:]) for product, size in zip(*pair, strict=True))
        for pair in zip(free, sizes, strict=True)
    ]
    parameters = [
        product[0][0].weight * size
        for pair in zip(free, sizes, strict=True)
        for product, size in zip(*pair, strict=True)
    ]
    ends = float(low), float(high)
    return BlendedLines(
        axis, ends, logarithmic, odds, scale, stated[0], stated[1], (units[0], units[1]), tuple(parameters)
    ), limits


def _outermost_line(labels: Dataset, axis: str, outward: float, start: Line, floor: float) -> Line | None:
    """What `start` lacks to pass through the outermost labels: as many of them as lie on one line."""
    order, products = np.argsort(-outward * labels.inputs[axis]), list(candidates(labels, axis))
    count = min(len(labels) // 4, 2048)
    while count >= _FEWEST:
        tail = labels.take(order[:count])
        point = tail.fixed | tail.inputs
        columns = np.array([line_value((product,), point) * np.ones(count) for product in products]).T
        found, misfit = sparse_fit(
            columns / (0.1 * floor), (tail.price - line_value(start, point)) / (0.1 * floor), [0, 1]
        )
        if misfit < 2.0 and 3 * len(found) <= count:
            return tuple(((Term(coefficient),), *products[place]) for place, coefficient in found.items())
        count = 2 * count // 3
    return None
