"""Where a fitted network is least sure: how far its price varies with the weights that the labels allow.

This is Laplace's approximation (MacKay, 1992). It ranks points well, but it is no error bar: it knows
nothing of what the network cannot represent.
"""

import numpy as np

from asymcli import threads
from asymcli.fitting.coordinates import Coordinates, sample_of
from asymcli.fitting.least_squares import regularisation
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.curvature import Curvature
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.warm_start import carried_over
from asymcli.labels.dataset import Dataset
from asymcli.maths.dual import Point
from asymcli.models.cores.network import Network
from asymcli.models.model import Shape

_RESIDUALS = 16384
_SLACK = 1e-12


def laplace_factors(shape: Shape, network: Network, labels: Dataset, points: Point) -> np.ndarray:
    """A column for each point, whose length is the price's spread there in units of the labels' misfit.

    That is L⁻¹ g, for the price's gradient g in the weights and the loss's curvature L Lᵀ. `labels` are
    those that were fitted, with derivatives only if the loss saw them.
    """
    coordinates = Coordinates.of(shape, labels, may_rotate=False)
    problem = Problem(shape, coordinates, network.hidden, network.activation, False, Backend())
    theta = carried_over(problem, sample_of(labels), shape, network, seed=0)
    pool = Selection.evenly(len(labels), problem.directions, _RESIDUALS, np.random.default_rng(0))
    variances = pool.variances(SelectedResiduals(problem, labels, pool).residuals(theta))
    batch = SelectedResiduals(problem, labels, pool.times(regularisation.kind_weights(variances)[pool.kind]))
    inputs = {name: points[name] for name in labels.inputs}
    unlabelled = Dataset(inputs, np.zeros(len(next(iter(inputs.values())))), fixed=labels.fixed)
    determined = np.ones(problem.size)
    axes, gram, *_ = batch.normal_equations(theta, "float64")
    for _ in range(2):
        decay = regularisation.weight_decay(problem, labels, theta, determined, variances[0])
        if (curvature := Curvature.of(axes, gram, decay + 1e-16 * np.trace(gram), _SLACK)) is None:
            return unlabelled.price[None]  # the labels do not move this network, so it says nothing
        determined = curvature.determined_shares()

    def of_block(block: slice) -> np.ndarray:
        rows = problem.rows(unlabelled.take(block))
        jacobian = problem.linearise(theta, rows, np.full(len(rows.price), len(labels) ** -0.5))[1]
        return curvature.whitened(jacobian.dense(axes.layers, "float64"))  # type: ignore[union-attr]

    return np.hstack(list(threads.in_order(of_block, threads.blocks(len(unlabelled), 1024))))
