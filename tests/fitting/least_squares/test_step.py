"""Steps on one batch, judged by the gradient of the objective that they claim to minimise."""

import numpy as np

from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.levenberg_marquardt import Descent
from asymcli.fitting.least_squares.residuals import Problem
from tests.problems import KINDS, labelled, surrogate_of


def test_steps_reach_the_minimum_of_the_loss_plus_the_weight_decay():
    labels, model = labelled(*KINDS["softplus"])[1], surrogate_of("softplus").function
    coordinates = Coordinates.of(model.shape, labels, may_rotate=True)
    problem = Problem(model.shape, coordinates, (3,), model.core.activation, False, Backend())
    selection = Selection.evenly(len(labels), problem.directions, 200, np.random.default_rng(0))
    batch, decay = SelectedResiduals(problem, labels, selection), np.full(problem.size, 1e-3)
    descent = Descent(problem.start(0), np.zeros(problem.size), slack=0.0)
    for _ in range(100):
        descent.step(batch, decay, np.ones(problem.size))

    def objective(theta):
        return batch.pull(theta, theta)[1] + decay @ theta**2

    theta = descent.theta
    slopes = [
        (objective(theta + bump) - objective(theta - bump)) / 2e-6 for bump in 1e-6 * np.eye(len(theta))
    ]
    assert np.linalg.norm(slopes) < 1e-3 * np.linalg.norm(decay * theta)
