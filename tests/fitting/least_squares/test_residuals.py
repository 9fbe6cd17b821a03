from dataclasses import replace

import numpy as np
import pytest
import torch

from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.jacobian import Axes, Curvature
from asymcli.fitting.least_squares.residuals import Problem
from asymcli.fitting.least_squares.weighting import weight_decay
from tests.problems import KINDS, labelled, surrogate_of

NETWORKS = ["implied-vol", "softplus", "early-exercise", "straight-tails", "softplus-black", "product-black"]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def problem_of(kind):
    labels, model = labelled(*KINDS[kind])[1], surrogate_of(kind).function
    coordinates = Coordinates.of(model.shape, labels, may_rotate=True)
    trains_form = bool(model.shape.form.parameters)
    hidden = (4, 6) if kind.endswith("black") else (5, 4)
    return Problem(model.shape, coordinates, hidden, model.core.activation, trains_form, Backend()), labels


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("of_slopes", [False, True])
def test_the_jacobian_equals_autograd(kind, of_slopes):
    problem, labels = problem_of(kind)
    labels, theta, weight = labels.take(slice(12)), problem.start(0), np.linspace(1, 2, 12)
    direction = np.arange(12) % problem.directions if of_slopes else None
    residuals, jacobian = problem.linearise(theta, problem.rows(labels, direction), weight)
    in_torch = replace(problem, backend=Backend("cpu"))
    rows = in_torch.rows(labels, direction)
    expected = torch.autograd.functional.jacobian(lambda t: in_torch.residuals(t, rows), torch.tensor(theta))
    expected = expected.numpy().T * weight
    axes = Axes.of([jacobian], problem.backend)
    turned = np.transpose([axes.turn(column) for column in expected.T])
    assert jacobian.dense(axes.layers, "float64") == pytest.approx(turned, abs=1e-11)
    assert jacobian.times(residuals) == pytest.approx(expected @ residuals, abs=1e-10)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("device", DEVICES)
def test_a_step_is_the_same_on_torch(kind, device):
    problem, labels = problem_of(kind)
    selection = Selection.evenly(len(labels), problem.directions, 400, np.random.default_rng(0))
    theta, results = problem.start(0), []
    for each in (problem, replace(problem, backend=Backend(device))):
        batch = SelectedResiduals(each, labels, selection)
        axes, gram, gradient, loss = batch.normal_equations(theta, "float64")
        move = Curvature.of(axes, gram, np.full(len(theta), 1e-2), 0.0).solve(gradient)
        results.append([move, loss, *batch.pull(theta, 1.1 * theta)])
        assert batch.normal_equations(theta, "float32")[1] == pytest.approx(gram, abs=1e-5 * gram.max())
    for ours, torchs in zip(*results, strict=True):
        assert ours == pytest.approx(torchs, abs=1e-11)


def test_the_factor_agrees_with_a_plain_inverse():
    problem, labels = problem_of("straight-tails")
    theta, rng = problem.start(0), np.random.default_rng(0)
    selection = Selection.evenly(len(labels), 0, len(labels), rng)
    axes, gram, gradient, _ = SelectedResiduals(problem, labels, selection).normal_equations(theta, "float64")
    ridge = weight_decay(problem, labels, theta, np.ones(len(theta)), 0.01) + 1e-6
    jacobian = problem.linearise(theta, problem.rows(labels), np.sqrt(selection.weight))[1]
    dense = np.transpose([jacobian.times(unit) for unit in np.eye(len(labels))])
    inverse, curvature = np.linalg.inv(dense @ dense.T + np.diag(ridge)), Curvature.of(axes, gram, ridge, 0.0)
    assert curvature.solve(gradient) == pytest.approx(inverse @ gradient, rel=1e-6, abs=1e-9)
    for value in np.unique(ridge):
        expected = 1.0 - value * inverse.diagonal()[ridge == value]
        assert curvature.determined_shares()[ridge == value].sum() == pytest.approx(expected.sum())


def test_a_drawn_batch_estimates_the_whole_loss():
    rng = np.random.default_rng(0)
    pool = Selection.evenly(5000, 3, 10**6, rng)
    errors = rng.standard_t(3, (5000, 4))
    residuals = errors[pool.label, pool.kind]
    batch = pool.where_errors_are(residuals, 4000, rng)
    assert len(batch) == pytest.approx(4000, rel=0.05)
    assert batch.weight @ errors[batch.label, batch.kind] ** 2 == pytest.approx(
        pool.weight @ residuals**2, rel=0.05
    )
