"""Asymptotes for any number of inputs: declared, given, or read from the fitted model near its limits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from asymcli.core.accuracy import rms
from asymcli.fitting.coordinates import sample_of, spread
from asymcli.fitting.settings import Asymptotic
from asymcli.fitting.tails.lines import candidates, for_each_category, sparse_fit, stated_lines
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Point, Value, differentiate
from asymcli.models.tails import ExponentialTails, Line, line_value
from asymcli.structure import Structure, Term

_PROBES = 2048
_SPACING = 0.05  # of the distance between the limits


def _value_and_slope(function: Callable[[Point], Value], point: Point, axis: str) -> np.ndarray:
    value, slopes = differentiate(function, point, [axis])
    return ops.stack([value, slopes.get(axis, 0.0)], point[axis])


def _estimate(
    fitted: Callable[[Point], Value],
    labels: Dataset,
    axis: str,
    ends: tuple[float, float],
    start: Line,
    error: float,
) -> Line:
    """What to add to `start` for the line that the model approaches beyond the first of the `ends`.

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

    products = list(candidates(labels, axis))
    columns = np.array([column((product,)) for product in products]).T
    found, _ = sparse_fit(columns, weight * target - column(start), [] if start else [0, 1])
    return tuple(((Term(coefficient),), *products[place]) for place, coefficient in found.items())


def exponential_tails(
    fitted: Callable[[Point], Value],
    labels: Dataset,
    structure: Structure,
    settings: Asymptotic,
    axis: str,
    limits: tuple[float, float],
) -> ExponentialTails:
    sample = sample_of(labels, 4096)
    error = rms(fitted(sample.fixed | sample.inputs) - sample.price)
    if not labels.noise.absent:
        error *= min(1.0, 10.0 / np.sqrt(len(labels)))
    error = max(error, 1e-9 * spread(labels.price))
    lines = []
    for start, limit, other in zip(
        stated_lines(structure, settings, axis, limits), limits, limits[::-1], strict=True
    ):
        if not start or settings.type == "asymptotic-trainable":
            start = start if settings.start == "asymptotes" else ()
            start += (
                for_each_category(
                    labels,
                    partial(_estimate, fitted, axis=axis, ends=(limit, other), start=start, error=error),
                )
                or ()
            )
        lines.append(start)
    return ExponentialTails(axis, limits, lines[0], lines[1], 10.0 * error)
