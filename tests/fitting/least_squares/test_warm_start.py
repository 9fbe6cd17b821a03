from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.stats import spearmanr

from asymcli.fitting.adaptive.acquisition import laplace_factors
from asymcli.fitting.fit import fit
from tests.problems import CALL, KINDS, fitted, labelled, random_points, surrogate_of, true_prices


def first_losses(earlier, *arguments):
    config, labels = labelled(*arguments, "optimizer.steps=1")
    recipes = config.recipe(), replace(config.recipe(), starts=((earlier.shape, earlier.core),))
    return [fit(labels, config.box(), config.full_structure(), each).history[0]["loss"] for each in recipes]


@pytest.mark.parametrize("kind", ["implied-vol", "softplus", "early-exercise"])
def test_a_wider_network_on_other_labels_starts_where_the_earlier_fit_ended(kind):
    changes = "samples=300", "seed=1", "model.hidden=[10,9]"
    cold, warm = first_losses(surrogate_of(kind).function, *KINDS[kind], *changes)
    assert warm < 1e-2 * cold


@pytest.mark.parametrize("hidden", ["[8,8,8]", "[8,7]"])
def test_an_earlier_fit_that_has_no_room_is_passed_over(hidden):
    cold, warm = first_losses(surrogate_of("softplus").function, *KINDS["softplus"], f"model.hidden={hidden}")
    assert warm == cold


def test_the_uncertainty_is_largest_where_the_errors_are():
    arguments = CALL, "model=dnn", "samples=64", "loss=vml", "optimizer.steps=48"
    surrogate, labels = fitted(*arguments).surrogate, replace(labelled(*arguments)[1], derivatives={})
    points = random_points(surrogate, 2000)
    errors = np.abs(surrogate.price(points) - true_prices(CALL, points).price)
    factors = partial(laplace_factors, surrogate.function.shape, surrogate.function.core, labels)
    spread = np.linalg.norm(factors(points), axis=0)
    assert spearmanr(spread, errors).statistic > 0.4
    # At the labels the squares are leverages, which add up to the parameters that those determine.
    leverages = np.sum(factors(labels.inputs) ** 2, axis=0)
    assert leverages.max() < 1 + 1e-6 and leverages.sum() > 0.5 * len(labels)


def test_an_earlier_fit_that_overflows_at_the_new_labels_is_passed_over():
    earlier = surrogate_of("product-black").function
    vast = replace(earlier.core, weights=tuple(40.0 * each for each in earlier.core.weights))
    cold, warm = first_losses(replace(earlier, core=vast), *KINDS["product-black"])
    assert warm == cold
