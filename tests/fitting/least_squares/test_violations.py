from dataclasses import replace

import numpy as np
import pytest
import torch

from asymcli.core.accuracy import rms
from asymcli.fitting.fit import fit
from asymcli.fitting.least_squares.backend import Backend
from asymcli.fitting.least_squares.violations import find_violations
from asymcli.fitting.settings import Dnn, Recipe
from asymcli.structure import Structure
from tests.fitting.least_squares.test_residuals import problem_of
from tests.problems import CALL, labelled, random_points, true_prices

DECLARED = Structure(increasing=("spot", "vol", "maturity"), convex=("spot",))


def test_the_jacobian_of_breaches_equals_autograd():
    problem, labels = problem_of("softplus")
    problem, theta = replace(problem, structure=DECLARED), problem.start(0)
    ours, torchs = (
        find_violations(each, labels, theta, 1.0, 16, np.random.default_rng(0))
        for each in (problem, replace(problem, backend=Backend("cpu")))
    )
    residuals, jacobian = ours.linearise(theta)
    expected = torch.autograd.functional.jacobian(torchs.residuals, torch.tensor(theta)).numpy()
    assert residuals.min() < 0
    assert jacobian.times(residuals) == pytest.approx(residuals @ expected, abs=1e-9)


def test_declared_shapes_rid_a_noisy_fit_of_most_violations_at_no_cost_in_error():
    config, labels = labelled(CALL, "samples=1500")
    noise = np.random.default_rng(0).standard_normal(len(labels))
    labels = replace(
        labels, price=labels.price + noise, derivatives={}, noise=replace(labels.noise, state="present")
    )
    shares, errors = [], []
    for structure in (Structure(), DECLARED):
        surrogate = fit(labels, config.box(), structure, Recipe(Dnn())).surrogate
        points = random_points(surrogate, 4000)
        greeks = surrogate.function.greeks(surrogate.fixed | points, list(points), ["spot"])
        errors.append(rms(greeks.pop("price") - true_prices(CALL, points).price))
        shares.append(np.mean(np.min(list(greeks.values()), axis=0) < 0))
    assert shares[1] < 0.25 * shares[0]
    assert errors[1] < 1.05 * errors[0]
