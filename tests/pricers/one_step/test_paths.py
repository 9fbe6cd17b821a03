"""The two pricers whose labels are one-step simulations."""

import numpy as np
import pytest
import QuantLib as ql
from pydantic import ValidationError
from scipy.special import ndtri

from asymcli.core.box import Box
from asymcli.pricers.checks import box_problems, first_invalid_row
from asymcli.pricers.one_step import Basket, McRegression

CALL = {"spot": 10, "strike": 10.5, "maturity": 2, "rate": 0.05, "dividend": 0.01, "vol": 0.3}


def repeated(inputs, count):
    return {name: np.full(count, float(value)) for name, value in inputs.items()}


def test_a_label_is_one_discounted_payoff():
    noise = np.array([[0.1], [0.6], [0.9]])
    final = 10 * np.exp((0.04 - 0.045) * 2 + 0.3 * 2**0.5 * ndtri(noise[:, 0]))
    payoffs = {"vanilla": np.maximum(final - 10.5, 0), "digital": final > 10.5}
    for payoff, paid in payoffs.items():
        for derivatives in ([], ["spot", "vol"]):
            labels = McRegression(payoff=payoff).label(repeated(CALL, 3), noise, derivatives)
            np.testing.assert_allclose(labels.price, np.exp(-0.1) * paid, rtol=1e-13)


@pytest.mark.parametrize("payoff", ["vanilla", "digital"])
@pytest.mark.parametrize("antithetic", [False, True])
def test_stratified_paths_are_unbiased_and_beat_independent_ones(payoff, antithetic):
    points, noise = repeated(CALL, 4096), (np.arange(4096)[:, None] + 0.5) / 4096
    pricer = McRegression(payoff=payoff, paths=64, antithetic=antithetic)
    labels, truth = pricer.label(points, noise, ["spot"]), pricer.price(points, ["spot"])
    assert labels.price.mean() == pytest.approx(truth.price[0], rel=2e-5)
    assert labels.derivatives["spot"].mean() == pytest.approx(truth.derivatives["spot"][0], rel=5e-6)
    single = McRegression(payoff=payoff).label(points, noise).price
    assert labels.price.std() < 0.5 * single.std() / 64**0.5


def test_an_antithetic_label_is_the_mean_of_a_path_and_its_mirror():
    pair = McRegression().label(repeated(CALL, 2), np.array([[0.2], [0.8]])).price
    assert McRegression(antithetic=True).label(repeated(CALL, 1), np.array([[0.2]])).price == pytest.approx(
        pair.mean()
    )


def test_mc_regression_does_not_give_away_its_formula():
    structure = McRegression().structure(Box({"spot": (0, 20)}))
    assert (structure.european, structure.dynamics) == (None, None)


def test_the_basket_matches_a_simulation_of_each_asset_and_bachelier():
    weights, vols, spots = np.array([0.5, 0.8, -0.3]), np.array([0.2, 0.3, 0.5]), np.array([1.0, 1.2, 0.9])
    correlation = [[1, 0.5, -0.2], [0.5, 1, 0.3], [-0.2, 0.3, 1]]
    covariance = 2 * np.outer(vols, vols) * correlation
    finals = np.random.default_rng(0).multivariate_normal(spots, covariance, 400_000) @ weights
    point = {f"spot_{i + 1}": spot for i, spot in enumerate(spots)} | {"strike": 1.1, "maturity": 2}

    pricer = Basket(weights=weights.tolist(), vols=vols.tolist(), correlation=correlation)
    (price,) = pricer.price(repeated(point, 1)).price

    assert price == pytest.approx(np.maximum(finals - 1.1, 0).mean(), abs=6e-4)
    deviation = (weights @ covariance @ weights) ** 0.5
    assert price == pytest.approx(
        ql.bachelierBlackFormula(ql.Option.Call, 1.1, spots @ weights, deviation), rel=1e-14
    )


def test_a_basket_with_no_size_takes_it_from_the_spots_named():
    point = {"spot_1": 1, "spot_2": 1.2, "spot_3": 0.9, "strike": 1, "maturity": 1}
    assert box_problems(Basket(), Box({}, point)) == []
    assert Basket().price(repeated(point, 1)).price == Basket(assets=3).price(repeated(point, 1)).price
    assert first_invalid_row(Basket(), repeated(point, 2) | {"maturity": np.array([1.0, -1.0])})[0] == 1
    assert "among 3 assets" in box_problems(Basket(correlation=-0.9), Box({}, point))[0]
    point["spot_4"] = point.pop("spot_2")
    assert [line.split(":")[0] for line in box_problems(Basket(), Box({}, point))] == [
        "inputs.spot_2",
        "inputs.spot_4",
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"assets": 3, "weights": [1, 1]}, "3 in assets, 2 in weights"),
        ({"weights": []}, "1 to 256 assets"),
        ({"vols": [0.1, -0.1]}, "negative"),
        ({"correlation": 1.5}, "between -1 and 1"),
        ({"correlation": [[1, 0], [0]]}, "square"),
        ({"correlation": [[1, 0.5], [0.4, 1]]}, "symmetric"),
        ({"assets": 4, "correlation": -0.5}, "negative eigenvalue"),
    ],
)
def test_impossible_baskets_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Basket(**settings)
