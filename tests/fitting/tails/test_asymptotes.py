from dataclasses import replace

import numpy as np
import pytest

import asymcli
from asymcli.core.noise import Noise
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Asymptotic, LevenbergMarquardt, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.structure import Structure
from tests.problems import CALL, fitted, labelled, random_points, true_prices

pytestmark = pytest.mark.usefixtures("no_report")

MODELS = ["asymptotic-fixed", "asymptotic-trainable"]
BEYOND = {"outside": "extrapolate"}  # a fit alone serves no tail
SMALL = ("samples=2048", "optimizer.steps=64", "model.hidden=[10,10]")


def undeclared(source, *overrides, **changes):
    config, labels = labelled(source, *overrides)
    return fit(replace(labels, **changes), config.box(), Structure(), config.recipe())


@pytest.mark.parametrize(  # every pair of the three choices
    ("model", "loss", "fitter"),
    [
        ("asymptotic-fixed", "vml", fitted),
        ("asymptotic-fixed", "dml", undeclared),
        ("asymptotic-trainable", "vml", undeclared),
        ("asymptotic-trainable", "dml", fitted),
    ],
)
def test_found_limits_set_no_floor(model, loss, fitter):
    result = fitter("black-scholes", f"model={model}", f"loss={loss}", *SMALL, "optimizer.steps=160")
    points = random_points(result.surrogate, 2000)
    assert result.recipe.model.tails == "straight"
    assert result.surrogate.price(points) == pytest.approx(
        true_prices("black-scholes", points).price, abs=2e-6
    )
    assert result.surrogate.price(spot=100, **BEYOND) == pytest.approx(90, abs=2e-6)


def test_a_sharp_limit_is_found_from_the_labels():
    result = undeclared("toy", *SMALL)
    assert result.recipe.model.limits == pytest.approx((-5, 5), abs=0.05)
    assert result.surrogate.price(x=[-1000, 1000], **BEYOND) == pytest.approx([-995 * 50, 995 * 50])


def test_given_lines_are_kept_when_fixed_and_mended_when_trainable():
    lines = "model.asymptotes={lower: {slope: 0, intercept: 0}, upper: {slope: 0.9, intercept: 8}}"
    fixed, trained = (
        fitted("black-scholes", f"model={model}", lines, "model.limits=[5,18]", "model.clip=false", *SMALL)
        for model in MODELS
    )
    assert fixed.surrogate.price(spot=28, **BEYOND) == pytest.approx(17)
    assert trained.surrogate.price(spot=28, **BEYOND) == pytest.approx(18, abs=1e-5)


def test_a_tail_from_noisy_labels_reaches_only_as_far_as_it_is_right():
    surrogate = asymcli.train("mc-regression", ["model.asymptotes=least-squares"], jobs=1).surrogate()
    spot = np.geomspace(20, 5000, 200)
    errors = np.abs(surrogate.price(spot=spot, outside="blank") - (spot - 10))
    assert np.isfinite(errors[2]) and np.isnan(errors[-1]) and np.nanmax(errors) < 0.035


@pytest.mark.parametrize("model", MODELS)
def test_labels_from_the_tails_make_the_approach_to_the_line_right(model):
    inputs = {"spot": [35, 65], "strike": 50, "vol": [0.15, 0.45], "maturity": [0.5, 3], "rate": 0.05}
    source = {"pricer": {"type": "black-scholes", "option": "put"}, "inputs": inputs}
    run = asymcli.train(
        source, [f"model={model}", "samples=2048", "optimizer.steps=48", "test.samples=1000"], jobs=1
    )
    points = random_points(run.surrogate(), 5000) | {"spot": np.geomspace(1, 400, 5000)}
    # So short a fit gives 5e-4 to 5e-3, by its seed.
    assert run.surrogate().price(points) == pytest.approx(true_prices(source, points).price, abs=1e-2)
    if model == "asymptotic-fixed":
        again = asymcli.train(run.path / "config.yaml", jobs=1)
        assert again.metrics["model_sha256"] == run.metrics["model_sha256"]


@pytest.mark.parametrize(("reach", "error"), [(30, 1e-5), (6, 0.05)], ids=["straight", "exponential"])
def test_each_category_has_its_own_lines(reach, error):
    def price(x, y, kind):
        return np.logaddexp(0, x) * (1 + kind) + y * (kind == 1)

    rng = np.random.default_rng(0)
    rows = {
        "x": rng.uniform(-reach, reach, 3000),
        "y": rng.random(3000),
        "kind": rng.integers(3, size=3000) * 1.0,
    }
    labels = Dataset(rows, price(**rows), categories={"kind": ["a", "b", "c"]}, noise=Noise("absent"))
    recipe = Recipe(Asymptotic(type="asymptotic-trainable", axis="x"), optimizer=LevenbergMarquardt(steps=48))
    far = rows | {"x": np.sign(rows["x"]) * 2 * reach}
    model = fit(labels, None, Structure(), recipe).surrogate.function
    assert bool(model.shape.form.parameters) == (reach == 30)
    assert model.price(far) == pytest.approx(price(**far), abs=error)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("fitter", [fitted, undeclared])
def test_many_inputs_have_tails_that_follow_the_other_inputs(model, fitter):
    source = CALL | {"inputs": CALL["inputs"] | {"rate": [0, 0.05]}}
    surrogate = fitter(
        source, f"model={model}", *SMALL, "model.hidden=[12,12,12]", "model.tails=exponential"
    ).surrogate
    points = random_points(surrogate, 2000) | {"spot": np.linspace(150, 600, 2000)}
    errors = surrogate.price(points, **BEYOND) - true_prices(source, points).price
    assert np.sqrt(np.mean(errors**2)) < 0.1
    assert np.abs(errors).max() < 0.5
    for limit in (50, 150):
        below, at, above = (
            surrogate.greeks(points, spot=limit + step, **BEYOND) for step in (-1e-8, 0, 1e-8)
        )
        for key in at:
            assert below[key] == pytest.approx(at[key], abs=1e-7)
            assert above[key] == pytest.approx(at[key], abs=1e-7)
