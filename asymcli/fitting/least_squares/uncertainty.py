"""Where a fitted network is least sure: how far its price varies with the weights that the labels allow.

This is Laplace's approximation (MacKay, 1992). It ranks points well, but it is no error bar: it knows
nothing of what the network cannot represent.
"""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Uncertainty:
    problem: Problem
    theta: np.ndarray
    curvature: Curvature
    labels: Dataset

    @classmethod
    def of(cls, shape: Shape, network: Network, labels: Dataset) -> "Uncertainty":
        """`labels` are those that were fitted, with derivatives only if the loss saw them."""
        coordinates = Coordinates.of(shape, labels, may_rotate=False)
        problem = Problem(shape, coordinates, network.hidden, network.activation, False, Backend())
        theta = carried_over(problem, sample_of(labels), shape, network, seed=0)
        pool = Selection.evenly(len(labels), problem.directions, _RESIDUALS, np.random.default_rng(0))
        variances = pool.variances(SelectedResiduals(problem, labels, pool).residuals(theta))
        batch = SelectedResiduals(
            problem, labels, pool.times(regularisation.kind_weights(variances)[pool.kind])
        )
        determined = np.ones(problem.size)
        with threads.serial_blas:
            axes, gram, *_ = batch.normal_equations(theta, "float64")
            for _ in range(2):
                decay = regularisation.weight_decay(problem, labels, theta, determined, variances[0])
                curvature = Curvature.of(axes, gram, decay + 1e-16 * np.trace(gram), _SLACK)
                assert curvature is not None
                determined = curvature.determined_shares()
        return cls(problem, theta, curvature, labels)  # type: ignore[arg-type]

    def factors(self, points: Point) -> np.ndarray:
        """A column for each point. Its length is the price's spread there, in units of the labels' misfit."""
        inputs = {name: points[name] for name in self.labels.inputs}
        count = len(next(iter(inputs.values())))
        unlabelled = Dataset(inputs, np.zeros(count), fixed=self.labels.fixed)
        unit = 1.0 / np.sqrt(len(self.labels))

        def of_block(block: slice) -> np.ndarray:
            rows = self.problem.rows(unlabelled.take(block))
            jacobian = self.problem.linearise(self.theta, rows, np.full(len(rows.price), unit))[1]
            return self.curvature.whitened(jacobian.dense(self.curvature.axes.layers, "float64"))

        return np.hstack(list(threads.in_order(of_block, threads.blocks(count, 1024))))
