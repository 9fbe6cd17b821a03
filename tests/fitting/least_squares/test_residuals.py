from dataclasses import replace

import numpy as np
import pytest
import torch

from asymcli.fitting.coordinates import Coordinates
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.batches import SelectedResiduals, Selection
from asymcli.fitting.least_squares.residuals import Problem
from tests.problems import KINDS, labelled, surrogate_of

NETWORKS = ["implied-vol", "softplus", "early-exercise", "straight-tails"]
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def problem_of(kind):
    labels, model = labelled(*KINDS[kind])[1], surrogate_of(kind).function
    coordinates = Coordinates.of(model.shape, labels, may_rotate=True)
    trains_form = bool(model.shape.form.parameters)
    return Problem(model.shape, coordinates, (5, 4), model.core.activation, trains_form, Backend()), labels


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
    assert jacobian.dense(problem.size) == pytest.approx(expected, abs=1e-11)
    assert jacobian.times(residuals) == pytest.approx(expected @ residuals, abs=1e-10)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("device", DEVICES)
def test_a_step_is_the_same_on_torch(kind, device):
    problem, labels = problem_of(kind)
    selection = Selection.evenly(len(labels), problem.directions, 400, np.random.default_rng(0))
    theta, results = problem.start(0), []
    for each in (problem, replace(problem, backend=Backend(device))):
        batch = SelectedResiduals(each, labels, selection)
        results.append([*batch.normal_equations(theta), batch.projected_change(theta, 1.1 * theta)])
    for ours, torchs in zip(*results, strict=True):
        assert ours == pytest.approx(torchs, abs=1e-11)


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
