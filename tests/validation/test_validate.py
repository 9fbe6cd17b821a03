import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from asymcli.core.box import Box
from asymcli.core.errors import PricerError
from asymcli.fitting.fit import fit
from asymcli.fitting.settings import Asymptotic, Dnn, Gpr, LevenbergMarquardt, Recipe
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.pricers.base import Pricer, Prices
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.serving.surrogate import Surrogate
from asymcli.structure import Structure
from asymcli.system.parallel import Workers
from asymcli.validation.validate import Evidence, validate


def asking(reference):
    class Function(Pricer):
        type: str = "function"

        def inputs(self):
            return None

        def price(self, points, derivatives=()):
            return reference(points, derivatives)

    return Labeller(Function(), Box({"x": (0.0, 1.0), "y": (1.0, 3.0)}), Workers(1))


def metrics_of(surrogate, test, **more):
    metrics = validate(surrogate, Evidence(test, **more), None, seed=0).metrics
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    return metrics


def test_statistics_and_worst_points_are_those_planted(surrogate, echo, points):
    error = np.zeros(1000)
    error[[17, 400]] = -0.5, 0.25
    test = replace(echo(points, error), rows=np.arange(1000) + 2)
    test.derivatives["y"][5] += 3.0
    metrics = metrics_of(surrogate, test, train=echo(points, 0.125))

    expected = {"mean": 0.75e-3, "rmse": (0.3125 / 1000) ** 0.5, "p99": 0.0, "max": 0.5}
    assert metrics["price"] == pytest.approx(expected, abs=1e-12)
    assert metrics["in_sample"]["mean"] == pytest.approx(0.125)
    assert metrics["details"]["price"]["bias"] == pytest.approx(-0.25e-3)
    assert [(p["row"], p["error"]) for p in metrics["worst"][:2]] == [
        (19, pytest.approx(-0.5)),
        (402, pytest.approx(0.25)),
    ]
    assert metrics["worst"][0]["inputs"] == {"x": points["x"][17], "y": points["y"][17]}
    assert metrics["greeks"]["d_y"]["max"] == pytest.approx(3.0)
    assert metrics["greeks"]["d_x"]["max"] < 1e-12
    assert metrics["details"]["d_y"]["worst"]["row"] == 7
    assert (metrics["passed"], metrics["verdict"], metrics["violations"]) == (None, [], None)


def test_a_stress_box_is_scored_inside_and_outside_apart(surrogate, echo, points):
    x = 2 * points["x"]
    metrics = metrics_of(surrogate, echo(points | {"x": x}, np.where(x > 1, 4.0, 1.0)))
    assert metrics["points"] == 1000
    assert metrics["outside_domain"] == metrics["regions"]["outside"]["points"] == (x > 1).sum()
    assert metrics["regions"]["inside"]["price"]["max"] == pytest.approx(1.0)
    assert metrics["regions"]["outside"]["price"]["mean"] == pytest.approx(4.0)
    assert "outside the domain" in metrics["caveats"][0]


def test_a_narrow_test_box_is_owned_up_to(surrogate, echo, points):
    assert not any("only part" in text for text in metrics_of(surrogate, echo(points))["caveats"])
    caveats = metrics_of(surrogate, echo(points | {"x": points["x"] / 4}))["caveats"]
    assert any("only part of the training box: x from" in text for text in caveats)


def test_noise_is_told_from_error(surrogate, echo, points):
    error = 0.03 + 0.04 * np.random.default_rng(0).standard_normal(1000)
    metrics = metrics_of(surrogate, replace(echo(points, error), std=np.full(1000, 0.04)))
    assert {key: metrics["noise"][key] for key in ("rmse", "net_rmse")} == {
        "rmse": pytest.approx(0.04),
        "net_rmse": pytest.approx(0.03, rel=0.15),
    }
    assert 0.03 < metrics["noise"]["own"]["price"]["rmse"] < 0.036


def test_a_function_without_derivatives_has_its_greeks_validated_inside_its_box(surrogate, box, sampled):
    asked = []

    def reference(points, derivatives):
        assert not derivatives
        assert all(
            low <= points[n].min() and points[n].max() <= high for n, (low, high) in box.sampled.items()
        )
        asked.append(len(points["x"]))
        return Prices(surrogate.price(points) + 0.5 * points["x"] ** 2)

    test = sampled(lambda **p: surrogate.price(p) + 0.5 * p["x"] ** 2, box, 2000)
    metrics = metrics_of(surrogate, test, labeller=asking(reference))
    assert metrics["greeks"]["d2_x"] == pytest.approx(
        dict.fromkeys(["mean", "rmse", "p99", "max"], 1), abs=1e-4
    )
    assert metrics["greeks"]["d_x"]["mean"] == pytest.approx(0.5, abs=0.05)
    assert metrics["greeks"]["d2_y"]["max"] < 1e-7
    assert sum(asked) < 1.25 * len(test)


def rough(points, derivatives):
    return Prices(points["x"] ** 2 + 1e-3 * np.random.default_rng(0).standard_normal(len(points["x"])))


def broken(points, derivatives):
    raise PricerError("no")


@pytest.mark.parametrize("reference", [rough, broken])
def test_a_rough_or_failing_reference_gives_no_greeks(surrogate, box, sampled, reference):
    metrics = metrics_of(surrogate, sampled(lambda x, y: x, box, 1000), labeller=asking(reference))
    assert metrics["greeks"] == {}


def test_delta_and_gamma_where_the_price_scales(fitted):
    pricer, box = (
        BlackScholes(),
        Box({"strike": (0.8, 1.2)}, {"spot": 1.0, "maturity": 1.0, "vol": 0.2, "rate": 0.0, "dividend": 0.0}),
    )

    def truth(strike, derivatives=()):
        return pricer.price(
            {n: np.full(len(strike), v) for n, v in box.fixed.items()} | {"strike": strike}, derivatives
        )

    surrogate = fitted(lambda strike: truth(strike).price, box, pricer.structure(box), steps=5)
    strike = np.linspace(0.8, 1.2, 500)
    prices = truth(strike, ["strike", "spot"])
    test = Dataset({"strike": strike}, prices.price, prices.derivatives, fixed=box.fixed)
    validation = validate(surrogate, Evidence(test, labeller=Labeller(pricer, box)), None, 0)

    worst = validation.metrics["details"]["d2_spot"]["worst"]
    assert worst["reference"] == pytest.approx(
        norm.pdf(0.1 - np.log(worst["inputs"]["strike"]) / 0.2) / 0.2, abs=1e-8
    )
    assert worst["surrogate"] == pytest.approx(surrogate.greeks(worst["inputs"], order=2)["d2_spot"])
    x, curve = validation.arrays["slice/strike/x"], validation.arrays["slice/strike/reference/price"]
    assert (x[0], x[-1]) == pytest.approx((0.6, 1.4))
    np.testing.assert_allclose(curve[[0, -1]], truth(x[[0, -1]]).price)

    index = Dataset({"strike": 5000 * strike, "spot": np.full(500, 5000.0)}, 5000 * prices.price)
    scaled = metrics_of(surrogate, index)
    assert scaled["price"]["rmse"] == pytest.approx(5000 * validation.metrics["price"]["rmse"], rel=1e-6)
    assert scaled["outside_domain"] == 0 and not any("only part" in text for text in scaled["caveats"])


def test_an_asymptotic_models_tails_are_in_the_domain_but_scored_apart(fitted, sampled):
    lines = {"lower": {"slope": 0, "intercept": 0}, "upper": {"slope": 1, "intercept": 8}}
    model = Asymptotic(type="asymptotic-fixed", hidden=(4,), limits=(-8, 8), asymptotes=lines)
    surrogate = fitted(lambda x: np.logaddexp(0, x), Box({"x": (-10.0, 10.0)}), model=model)
    model = surrogate.function
    surrogate = Surrogate(replace(model, domain=replace(model.domain, allowed={"x": (-10.0, 50.0)})))
    test = sampled(lambda x: np.logaddexp(0, x), Box({"x": (-10.0, 50.0)}), 600)
    metrics = metrics_of(surrogate, test)
    assert metrics["outside_domain"] == 0
    assert metrics["regions"]["tails"]["points"] == (test.inputs["x"] > 10).sum()
    assert metrics["regions"]["tails"]["price"]["max"] < 1e-4


def test_band_coverage_is_the_share_within_1_96_std(fitted, box, points):
    surrogate = fitted(lambda x, y: np.sin(6 * x) * y, box, model=Gpr())
    widths = np.where(np.arange(1000) < 800, 1.9, 2.0)
    test = Dataset(points, surrogate.price(points) + widths * surrogate.std(points))
    assert metrics_of(surrogate, test)["band"]["coverage"] == 0.8


def test_categories_whose_levels_are_numbers_keep_their_meaning():
    rng, levels = np.random.default_rng(0), ["1", "2", "10"]
    x, code = rng.random(300), rng.integers(3, size=300).astype(float)
    labels = Dataset({"x": x, "tenor": code}, x + 5 * code, categories={"tenor": levels})
    recipe = Recipe(model=Dnn(hidden=(6,)), optimizer=LevenbergMarquardt(steps=25))
    metrics = metrics_of(fit(labels, None, Structure(), recipe).surrogate, labels)
    assert metrics["price"]["max"] < 1e-4 and metrics["outside_domain"] == 0
    assert metrics["worst"][0]["inputs"]["tenor"] in levels


def test_payback_follows_from_the_measured_times(surrogate, echo, points):
    speed = metrics_of(surrogate, echo(points), pricer_seconds=100.0, training_seconds=950.0)["speed"]
    assert speed["payback_prices"] == 10
    assert speed["speed_up"] == 100.0 / speed["surrogate_seconds"]
    never = metrics_of(surrogate, echo(points), pricer_seconds=1e-15, training_seconds=1.0)["speed"]
    assert never["payback_prices"] is None


def test_a_large_test_set_needs_little_more_memory_than_its_prices(surrogate, echo, box, sampled):
    test = echo(sampled(lambda x, y: x, box, 500_000).inputs)
    test.price[123_456] += 1.0
    tracemalloc.start()
    validation = validate(surrogate, Evidence(test, train=test), None, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * test.price.nbytes
    assert validation.metrics["price"]["max"] == pytest.approx(1.0)
    assert validation.arrays["test/error/price"].min() == pytest.approx(-1.0)
    assert sum(array.nbytes for array in validation.arrays.values()) < 500_000
