from dataclasses import replace

import numpy as np
import pytest

from asymcli import OutOfDomain
from asymcli.core.box import Box
from asymcli.core.noise import Noise
from asymcli.fitting.fit import fit
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure
from tests.problems import CALL, fitted, labelled, random_points, true_prices

MODELS = ["asymptotic-fixed", "asymptotic-trainable"]
SMALL = ("samples=2048", "optimizer.steps=64", "model.hidden=[10,10]")


def undeclared(source, *overrides, **changes):
    config, labels = labelled(source, *overrides)
    return fit(replace(labels, **changes), config.box(), Structure(), config.recipe())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("loss", ["vml", "dml"])
@pytest.mark.parametrize("fitter", [fitted, undeclared])
def test_found_limits_set_no_floor_and_the_tail_is_open(model, loss, fitter):
    result = fitter("black-scholes", f"model={model}", f"loss={loss}", *SMALL, "optimizer.steps=160")
    points = random_points(result.surrogate, 2000)
    assert result.recipe.model.tails == "straight"
    assert result.surrogate.price(points) == pytest.approx(
        true_prices("black-scholes", points).price, abs=2e-5
    )
    assert result.surrogate.price(spot=100) == pytest.approx(90, abs=1e-4)
    assert not result.surrogate.in_domain(spot=-1)


def test_a_sharp_limit_is_found_from_the_labels():
    result = undeclared("toy", *SMALL)
    assert result.recipe.model.limits == pytest.approx((-5, 5), abs=0.05)
    assert result.surrogate.price(x=[-1000, 1000]) == pytest.approx([-995 * 50, 995 * 50])


def test_given_lines_are_kept_when_fixed_and_mended_when_trainable():
    lines = "model.asymptotes={lower: {slope: 0, intercept: 0}, upper: {slope: 0.9, intercept: 8}}"
    fixed, trained = (
        fitted("black-scholes", f"model={model}", lines, "model.limits=[5,18]", "model.clip=false", *SMALL)
        for model in MODELS
    )
    assert fixed.surrogate.price(spot=28) == pytest.approx(17)
    assert trained.surrogate.price(spot=28) == pytest.approx(18, abs=1e-3)


def test_a_tail_from_noisy_labels_reaches_only_as_far_as_it_is_known():
    surrogate = fitted("mc-regression", "model.asymptotes=least-squares").surrogate
    assert surrogate.price(spot=22) == pytest.approx(12, abs=0.05)
    with pytest.raises(OutOfDomain):
        surrogate.price(spot=1000)


@pytest.mark.parametrize("limits", [[], ["model.limits=[1.2,1.8]"]])
def test_a_price_that_never_straightens_gets_no_open_tail(limits):
    config, labels = labelled("toy", "inputs.x=[1,2]", *SMALL, *limits)
    x = labels.inputs["x"]
    curved = Dataset({"x": x}, x**3, {"x": 3 * x**2}, noise=Noise("absent"))
    surrogate = fit(curved, Box({"x": (1, 2)}), Structure(), config.recipe()).surrogate
    assert list(surrogate.in_domain(x=[0.8, 1.0, 2.0, 2.2])) == [False, True, True, False]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("fitter", [fitted, undeclared])
def test_many_inputs_have_tails_that_follow_the_other_inputs(model, fitter):
    source = CALL | {"inputs": CALL["inputs"] | {"rate": [0, 0.05]}}
    surrogate = fitter(source, f"model={model}", *SMALL, "model.hidden=[12,12,12]").surrogate
    points = random_points(surrogate, 2000) | {"spot": np.linspace(150, 600, 2000)}
    errors = surrogate.price(points) - true_prices(source, points).price
    assert np.sqrt(np.mean(errors**2)) < 0.05
    assert np.abs(errors).max() < 0.5
    for limit in (50, 150):
        below, at, above = (surrogate.greeks(points, spot=limit + step) for step in (-1e-8, 0, 1e-8))
        for key in at:
            assert below[key] == pytest.approx(at[key], abs=1e-5)
            assert above[key] == pytest.approx(at[key], abs=1e-5)
