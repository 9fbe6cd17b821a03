"""Where a fitted model is least sure."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from asymcli import threads
from asymcli.core import capacity
from asymcli.core.box import Column, Points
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

Doubt = tuple[Column, Callable[[int], Column], float]
"""The variance at each point, the covariances with any one of them, and a label's noise."""


def knows_its_doubt(model: Model) -> bool:
    core = model.core
    if isinstance(core, Network):
        return weight_count(core.weights[0].shape[1], core.hidden) <= capacity.SECOND_ORDER_WEIGHTS
    return isinstance(core, GaussianProcess) and core.width <= _GP_ROWS


def least_sure(
    model: Model, labels: Dataset, points: Points, count: int, weights: Column, rng: np.random.Generator
) -> np.ndarray:
    """Indices of up to `count` points, spread over the places where doubt times `weights` is largest."""
    at: Point = {**labels.fixed, **points}
    if model.structure.knock_out:
        weights = np.where(model.structure.knocked_out(at), 0.0, weights)
    count = min(count, int(np.count_nonzero(weights)))
    with threads.serial_blas:
        if isinstance(model.core, GaussianProcess):
            features = ops.stack(model.shape.prepare(at)[0], weights)
            variance, covariance_with, noise = _of_process(model.core, features)
        else:
            variance, covariance_with, noise = _of_network(model, labels, at)
        first = least_known(variance + noise, covariance_with, noise, min(count, _GREEDY), weights)
    chance = (variance + noise) * weights**2
    chance[first] = 0.0
    return np.append(first, np.argsort(-chance / rng.exponential(size=len(chance)))[: count - len(first)])


def _of_network(model: Model, labels: Dataset, points: Point) -> Doubt:
    assert isinstance(model.core, Network)
    # Where a tail or a knock-out sets the price, a label says nothing about the core.
    at = labels.fixed | labels.inputs
    worst = np.abs(model.price(at) - labels.price).max()
    seen = labels.take(np.abs(model.fitted(at) - labels.price) <= 2.0 * worst)
    uncertainty = Uncertainty.of(model.shape, model.core, seen if len(seen) > 1 else labels)
    factors = uncertainty.factors(points)
    noise = (uncertainty.misfit * uncertainty.problem.coordinates.price_scale) ** 2
    return np.einsum("ij,ij->j", factors, factors), lambda point: factors[:, point] @ factors, noise


def _of_process(core: GaussianProcess, features: np.ndarray) -> Doubt:
    seen, x = core.observations, core.to_lengths @ (features - core.centre)
    explained = solve_triangular(seen.factor, np.concatenate(seen.covariances(x)), lower=True)

    def covariance_with(point: int) -> Column:
        prior = KERNELS[seen.kernel](squared_distances(x[:, point : point + 1], x), 0)[0][0]
        return np.asarray(prior - explained[:, point] @ explained)

    variance = np.maximum(1.0 - np.einsum("ij,ij->j", explained, explained), 0.0)
    return variance, covariance_with, float(seen.noise[0])
