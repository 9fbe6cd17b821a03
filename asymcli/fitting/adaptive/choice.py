"""Where a fitted model is least sure."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import solve_triangular

from asymcli import threads
from asymcli.core import capacity
from asymcli.core.box import Column, Points
from asymcli.fitting.adaptive.candidates import Candidates
from asymcli.fitting.checks import weight_count
from asymcli.fitting.greedy import least_known
from asymcli.fitting.least_squares.uncertainty import Uncertainty
from asymcli.labels.dataset import Dataset
from asymcli.maths import ops
from asymcli.maths.dual import Point
from asymcli.models.cores.gaussian_process import GaussianProcess
from asymcli.models.cores.kernels import KERNELS, squared_distances
from asymcli.models.cores.network import Network
from asymcli.models.model import Model

_GREEDY = 192  # each such pick costs a pass over all candidates; later ones are drawn by their variance
_GP_ROWS = 4096  # beyond this a GP's variances cost more than its fit
_APART = 0.25  # of the inputs' ranges
_VAST = 1e30  # in place of what has overflowed

Doubt = tuple[Column, Callable[[int], Column], float]
"""The variance at each point, the covariances with any one of them, and a label's noise."""


def knows_its_doubt(model: Model) -> bool:
    core = model.core
    if isinstance(core, Network):
        return weight_count(core.weights[0].shape[1], core.hidden) <= capacity.SECOND_ORDER_WEIGHTS
    return isinstance(core, GaussianProcess) and core.width <= _GP_ROWS


def least_sure(
    models: Sequence[Model],
    labels: Dataset,
    points: Points,
    count: int,
    weights: Column,
    rng: np.random.Generator,
) -> np.ndarray:
    """Indices of up to `count` points, spread over the places where doubt times `weights` is largest."""
    at: Point = {**labels.fixed, **points}
    model = models[0]
    if model.structure.knock_out:
        weights = np.where(model.structure.knocked_out(at), 0.0, weights)
    count = min(count, int(np.count_nonzero(weights)))
    with threads.serial_blas:
        if isinstance(model.core, GaussianProcess):
            features = ops.stack(model.shape.prepare(at)[0], weights)
            variance, covariance_with, noise = _of_process(model.core, features)
        else:
            variance, covariance_with, noise = _of_networks(models, labels, at)
        first = least_known(variance + noise, covariance_with, noise, min(count, _GREEDY), weights)
    chance = (variance + noise) * weights**2
    chance[first] = 0.0
    return np.append(first, np.argsort(-chance / rng.exponential(size=len(chance)))[: count - len(first)])


def most_disputed(models: Sequence[Model], candidates: Candidates, count: int, weights: Column) -> np.ndarray:
    """Indices of points, well apart, where the first model is furthest from every other.

    Its own doubt is blind to what it cannot represent, and to a spike between its labels.
    """
    with np.errstate(all="ignore"):
        first, *others = (model.price(candidates.box.fixed | candidates.points) for model in models)
        gaps = weights * np.nan_to_num(np.abs(np.subtract(others, first)), nan=_VAST, posinf=_VAST).min(
            axis=0
        )
    chosen: list[int] = []
    while len(chosen) < count and gaps.any():
        chosen.append(worst := int(np.argmax(gaps)))
        distances = np.sum((candidates.unit - candidates.unit[:, [worst]]) ** 2, axis=0)
        gaps = gaps * -np.expm1(-distances / _APART**2)
    return np.array(chosen, dtype=np.intp)


def _of_networks(models: Sequence[Model], labels: Dataset, points: Point) -> Doubt:
    """The mean of theirs, each in units of its own misfit."""
    with np.errstate(all="ignore"):
        factors = np.vstack([_factors(model, labels, points) for model in models]) / np.sqrt(len(models))
    factors = np.clip(np.nan_to_num(factors), -_VAST, _VAST)
    return np.einsum("ij,ij->j", factors, factors), lambda point: factors[:, point] @ factors, 1.0


def _factors(model: Model, labels: Dataset, points: Point) -> np.ndarray:
    assert isinstance(model.core, Network)
    # Where a tail or a knock-out sets the price, a label says nothing about the core.
    at = labels.fixed | labels.inputs
    worst = np.abs(model.price(at) - labels.price).max()
    seen = labels.take(np.abs(model.fitted(at) - labels.price) <= 2.0 * worst)
    return Uncertainty.of(model.shape, model.core, seen if len(seen) > 1 else labels).factors(points)


def _of_process(core: GaussianProcess, features: np.ndarray) -> Doubt:
    seen, x = core.observations, core.to_lengths @ (features - core.centre)
    explained = solve_triangular(seen.factor, np.concatenate(seen.covariances(x)), lower=True)

    def covariance_with(point: int) -> Column:
        prior = KERNELS[seen.kernel](squared_distances(x[:, point : point + 1], x), 0)[0][0]
        return np.asarray(prior - explained[:, point] @ explained)

    variance = np.maximum(1.0 - np.einsum("ij,ij->j", explained, explained), 0.0)
    return variance, covariance_with, float(seen.noise[0])
