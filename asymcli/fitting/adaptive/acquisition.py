"""Acquisition: the candidates for the next labels, and their ranking by a model's expected error.

This is Laplace's approximation (MacKay, 1992). It ranks points well, but it is no error bar: it knows
nothing of what the network cannot represent.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asymcli import threads
from asymcli.core import capacity
from asymcli.core.box import Box, Column, Points, peaks, row_hashes
from asymcli.core.streams import Stream, generator
from asymcli.fitting.checks import weight_count
from asymcli.fitting.coordinates import Coordinates, sample_of
from asymcli.fitting.least_squares import weighting
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.jacobian import Curvature
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.warm_start import carried_over
from asymcli.fitting.posterior import least_known
from asymcli.labels.dataset import Dataset
from asymcli.labels.sampling import from_unit
from asymcli.maths import ops
from asymcli.maths.dual import Point
from asymcli.models.cores.gaussian_process import GaussianProcess
from asymcli.models.cores.network import Network
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure

_RESIDUALS = 16384  # for the curvature: ten for each weight of the largest network that a round fits
_SLACK = 1e-12  # of its diagonal, added so that rounding cannot make it indefinite

# For a point of each kind, the chance that an input is at one of its ends. A fit is at its worst on the
# box's faces and edges: so were most of the largest errors of an American put with dividends.
_ON_FACE = (0.0, 0.15, 0.4, 0.8)
_CROWDED = 0.7  # the strength with which `from_unit` draws them towards levels and dates


def laplace_factors(shape: Shape, network: Network, labels: Dataset, points: Point) -> np.ndarray:
    """A column for each point, whose length is the price's spread there in units of the labels' misfit.

    That is L⁻¹ g, for the price's gradient g in the weights and the loss's curvature L Lᵀ. `labels` are
    those that were fitted, with derivatives only if the loss saw them.
    """
    coordinates = Coordinates.of(shape, labels, may_rotate=False)
    problem = Problem(shape, coordinates, network.hidden, network.activation, False, Backend())
    theta = carried_over(problem, sample_of(labels), shape, network, seed=0)
    pool = Selection.evenly(len(labels), problem.directions, _RESIDUALS, generator(Stream.SUBSAMPLE))
    variances = pool.variances(SelectedResiduals(problem, labels, pool).residuals(theta))
    batch = SelectedResiduals(problem, labels, pool.times(weighting.kind_weights(variances)[pool.kind]))
    inputs = {name: points[name] for name in labels.inputs}
    unlabelled = Dataset(inputs, np.zeros(len(next(iter(inputs.values())))), fixed=labels.fixed)
    determined = np.ones(problem.size)
    axes, gram, *_ = batch.normal_equations(theta, "float64")
    for _ in range(2):
        decay = weighting.weight_decay(problem, labels, theta, determined, variances[0])
        if (curvature := Curvature.of(axes, gram, decay + 1e-16 * np.trace(gram), _SLACK)) is None:
            return unlabelled.price[None]  # the labels do not move this network, so it says nothing
        determined = curvature.determined_shares()

    def of_block(block: slice) -> np.ndarray:
        rows = problem.rows(unlabelled.take(block))
        jacobian = problem.linearise(theta, rows, np.full(len(rows.price), len(labels) ** -0.5))[1]
        return curvature.whitened(jacobian.dense(axes.layers, "float64"))  # type: ignore[union-attr]

    return np.hstack(list(threads.in_order(of_block, threads.blocks(len(unlabelled), 1024))))


@dataclass(frozen=True)
class Candidates:
    """Points among which a round chooses its labels."""

    box: Box
    structure: Structure
    unit: np.ndarray  # a column for each point

    @classmethod
    def drawn(
        cls, box: Box, structure: Structure, count: int, labelled: Points, rng: np.random.Generator
    ) -> "Candidates":
        """Many are on faces and corners, and near levels and dates. None is repeated, or labelled already."""
        unit = rng.random((len(box.sampled), count))
        unit = np.where(rng.random(unit.shape) < np.resize(_ON_FACE, count), unit.round(), unit)
        points = cls(box, structure, unit).points
        own, known = (row_hashes([each[name] for name in box.sampled]) for each in (points, labelled))
        first = np.sort(np.unique(own, return_index=True)[1])
        return cls(box, structure, unit[:, first[~np.isin(own[first], known)]])

    def __len__(self) -> int:
        return self.unit.shape[1]

    @property
    def is_inside(self) -> np.ndarray:
        return np.asarray(((self.unit > 0.0) & (self.unit < 1.0)).all(axis=0))

    @cached_property
    def points(self) -> dict[str, Column]:
        return from_unit(self.unit, self.box, self.structure, _CROWDED)

    def near(self, heights: Column, width: float, rng: np.random.Generator) -> "Candidates":
        """With 4,096 more, a normal step of that width from the highest. Most stay on their faces."""
        parents = self.unit[:, np.resize(np.argsort(-heights)[:512], 4096)]
        moves = rng.random(parents.shape) < np.where((parents > 0.0) & (parents < 1.0), 0.7, 0.2)
        children = (parents + moves * width * rng.standard_normal(parents.shape)).clip(0.0, 1.0)
        new = np.unique(children[:, (children != parents).any(axis=0)], axis=1)
        return replace(self, unit=np.hstack([self.unit, new]))

    def calls_at(self, rows: np.ndarray, per_call: Mapping[str, int]) -> dict[str, Column]:
        """Those points, each followed by the others that its call prices, evenly spaced from it."""
        steps = np.indices([*per_call.values(), 1]).reshape(len(per_call) + 1, -1)
        shared = steps.shape[1]
        unit = np.repeat(self.unit[:, rows], shared, axis=1)
        for step, (name, values) in zip(steps, per_call.items(), strict=False):
            row = unit[list(self.box.sampled).index(name)]
            row += np.tile(step / values, len(rows))
            row -= row > 1.0
        return {
            name: column if name in per_call else np.repeat(column[::shared], shared)
            for name, column in Candidates(self.box, self.structure, unit).points.items()
        }


_GREEDY = 384  # each such pick costs a pass over all candidates; later ones are drawn by their variance
_GP_ROWS = 4096  # beyond this a GP's variances cost more than its fit
_APART = 0.25  # of the inputs' ranges
_VAST = 1e30  # in place of what has overflowed


def has_variance(model: Model) -> bool:
    """Whether the model has a posterior variance that costs less than its fit did."""
    core = model.members[0].core
    if isinstance(core, Network):
        return weight_count(core.weights[0].shape[1], core.hidden) <= capacity.SECOND_ORDER_WEIGHTS
    return isinstance(core, GaussianProcess) and core.width <= _GP_ROWS


def by_variance(
    models: Sequence[Model],
    labels: Dataset,
    points: Points,
    count: int,
    weights: Column,
    rng: np.random.Generator,
) -> np.ndarray:
    """Indices of up to `count` points, spread over the places where variance times `weights`² is largest."""
    at: Point = {**labels.fixed, **points}
    model = models[0]
    if model.structure.knock_out:
        weights = np.where(model.structure.knocked_out(at), 0.0, weights)
    count = min(count, int(np.count_nonzero(weights)))
    with threads.serial_blas:
        if isinstance(model.core, GaussianProcess):
            features = ops.stack(model.shape.prepare(at)[0], weights)
            variance, covariance_with = model.core.observations.posterior(model.core.located(features))
            noise = float(model.core.observations.noise[0])
        else:
            networks = [each for each in models if isinstance(each.core, Network)]
            (variance, covariance_with), noise = _of_networks(networks, labels, at), 1.0
        first = least_known(variance + noise, covariance_with, noise, min(count, _GREEDY), weights)
    chance = (variance + noise) * weights**2
    chance[first] = 0.0
    return np.append(first, drawn_by(chance, rng)[: count - len(first)])


def by_error(errors: Column, candidates: Candidates, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices of the peaks of known errors, and then of points drawn in proportion to them."""
    first, chance = peaks(errors, candidates.unit.T, min(count // 8, _GREEDY), _APART), errors.copy()
    chance[first] = 0.0
    return np.append(first, drawn_by(chance, rng))


def drawn_by(chance: Column, rng: np.random.Generator) -> np.ndarray:
    """Indices of the points with any chance, as drawn in proportion to it without replacement.

    Where the error is e ∝ 1/√n for n labels nearby, new labels lower the mean square most in proportion to e.
    """
    return np.argsort(-chance / rng.exponential(size=len(chance)))[: np.count_nonzero(chance)]


def disagreement(models: Sequence[Model], candidates: Candidates) -> Column:
    """The second largest gap between the first model and the others, as any one of them may be wild.

    Posterior variance is blind to what a model cannot represent, and to a spike between its labels.
    """
    with np.errstate(all="ignore"):
        first, *others = (model.price(candidates.box.fixed | candidates.points) for model in models)
        gaps = np.nan_to_num(np.abs(np.subtract(others, first)), nan=_VAST, posinf=_VAST)
    return np.sort(gaps, axis=0)[-2 if others[1:] else 0]


def _of_networks(
    models: Sequence[Model], labels: Dataset, points: Point
) -> tuple[Column, Callable[[int], Column]]:
    """As `Observations.posterior`, for the mean of their covariances, each in units of its own misfit."""
    with np.errstate(all="ignore"):
        factors = np.vstack([_factors(model, labels, points) for model in models]) / np.sqrt(len(models))
    factors = np.clip(np.nan_to_num(factors), -_VAST, _VAST)
    return np.einsum("ij,ij->j", factors, factors), lambda point: factors[:, point] @ factors


def _factors(model: Model, labels: Dataset, points: Point) -> np.ndarray:
    assert isinstance(model.core, Network)
    # Where a tail or a knock-out sets the price, a label says nothing about the core.
    at = labels.fixed | labels.inputs
    worst = np.abs(model.price(at) - labels.price).max()
    seen = labels.take(np.abs(model.fitted(at) - labels.price) <= 2.0 * worst)
    return laplace_factors(model.shape, model.core, seen if len(seen) > 1 else labels, points)
