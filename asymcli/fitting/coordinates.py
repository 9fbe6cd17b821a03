"""The normalised coordinates in which a fit works, so that no result depends on the user's units."""

from dataclasses import dataclass

import numpy as np

from asymcli.core.streams import Stream, generator
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.models.model import Shape

_SURVEYED = 16384  # labels give a mean to under 1% of their spread
_COLLINEAR = 0.1  # the smallest eigenvalue of the inputs' correlations, below which they are whitened
_NULL = 1e-12  # the share of the largest eigenvalue that is only rounding


def spread(values: np.ndarray) -> float:
    """The standard deviation; for equal values, their size, or else 1."""
    size = float(np.abs(values).max())
    return float(values.std()) if np.ptp(values) > 1e-12 * size else size or 1.0


def sample_of(labels: Dataset, count: int = _SURVEYED) -> Dataset:
    """At most `count` labels. They are drawn at random because a file may be sorted."""
    if len(labels) <= count:
        return labels
    return labels.take(np.sort(generator(Stream.SUBSAMPLE).choice(len(labels), count, replace=False)))


def scattered(labels: Dataset, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Labels' points, each moved by part of the gap between two others, which keeps their correlations."""
    start, one, other = rng.integers(len(labels), size=(3, count))
    share = rng.random(count)
    return {
        name: column[start] + (0.0 if name in labels.categories else share * (column[one] - column[other]))
        for name, column in labels.inputs.items()
    }


def whitening(rows: np.ndarray) -> np.ndarray:
    """The symmetric matrix that decorrelates rows of unit variance, and leaves out exact dependence."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows, bias=True)))
    kept = variances > _NULL * variances.max()
    return (axes[:, kept] / np.sqrt(variances[kept])) @ axes[:, kept].T


@dataclass(frozen=True)
class Coordinates:
    """The affine map from features to a core's inputs, and the scale of the prices."""

    centre: np.ndarray  # a core's input is matrix @ (features − centre)
    matrix: np.ndarray
    price_scale: float
    # A row for each direction in which derivatives are fitted; a column for each numeric feature.
    directions: np.ndarray

    @classmethod
    def of(cls, shape: Shape, labels: Dataset, *, may_rotate: bool) -> "Coordinates":
        """Each feature spans about [−1, 1]. With `may_rotate`, axes follow the data where that helps."""
        labels = sample_of(labels)
        features = ops.stack(shape.prepare(labels.fixed | labels.inputs)[0], labels.price)
        centre = features.mean(axis=1, keepdims=True)
        half_widths = np.sqrt(3.0) * np.array([spread(row) for row in features])
        numeric = shape.features.numeric
        count = len(numeric)
        has_slope = np.array([name in labels.derivatives for name in numeric], dtype=bool)
        to_axes: np.ndarray = np.eye(count)
        steps = to_axes

        if may_rotate and not shape.features.exchangeable and count > 1 and len(labels) > 10 * count:
            standard = (features - centre)[:count] * (np.sqrt(3.0) / half_widths[:count, None])
            # A band is thin and the price all but straight across it, so whitening would only add dimensions.
            if not labels.tied and np.linalg.eigvalsh(np.cov(standard, bias=True))[0] < _COLLINEAR:
                to_axes = whitening(standard)
                steps = np.linalg.pinv(to_axes, rcond=1e-9) if has_slope.all() else steps
            if has_slope.all():
                # Differential PCA (Huge and Savine, 2020): order the axes by how much the price moves
                # along them, which also parts the derivatives' noise, and drop those where it never does.
                slopes = (steps * half_widths[:count]) @ feature_slopes(shape, labels)
                energy, axes = np.linalg.eigh(slopes @ slopes.T)
                rotation = axes[:, energy >= _NULL * energy.max()].T[::-1]
                if len(rotation) < count or not labels.noise.absent:  # else the inputs' own axes are better
                    to_axes, steps = rotation @ to_axes, rotation @ steps

        matrix = np.zeros((len(to_axes) + len(features) - count, len(features)))
        matrix[: len(to_axes), :count] = to_axes
        matrix[len(to_axes) :, count:] = np.eye(len(features) - count)
        directions = (steps if has_slope.all() else steps[has_slope]) * half_widths[:count]
        return cls(centre, matrix / half_widths, spread(labels.price), directions)


def input_steps(shape: Shape, labels: Dataset) -> dict[str, np.ndarray | float]:
    """How far each input with a derivative moves for a unit step in its feature."""
    shifts = shape.features.log_shifts
    return {
        name: labels.inputs[name] + shifts[name] if name in shifts else 1.0
        for name in shape.features.numeric
        if name in labels.derivatives
    }


def feature_slopes(shape: Shape, labels: Dataset) -> np.ndarray:
    """The labels' derivatives in the numeric features, a row for each; zero where there is none."""
    steps = input_steps(shape, labels)
    rows = [
        labels.derivatives[name] * steps[name] if name in steps else 0.0 for name in shape.features.numeric
    ]
    return ops.stack(rows, labels.price)
