import numpy as np
import pytest

import asymcli
from asymcli.models import market
from asymcli.pricers.catalog import PRICERS
from tests.problems import fitted, random_points, true_prices

QUICK = ("samples=1024", "optimizer.steps=32", "model.hidden=[10,10]")
OPTION = {"spot": 1, "strike": [0.5, 2], "maturity": [0, 3]}
HESTON = {"v0": [0.01, 0.5], "kappa": [0, 8], "long_var": 0.05, "vol_of_vol": [0, 2], "rho": [-1, 0.2]}
AMERICAN = {"rate": [0, 0.1], "dividend": [0, 0.08], "vol": [0.05, 1]}


@pytest.mark.parametrize(
    ("pricer", "inputs", "groups", "mean"),
    [
        ("heston", HESTON, "heston", 1.2e-4),
        ({"type": "american", "option": "put"}, AMERICAN, "american-put", 1e-4),
        ({"type": "american", "option": "call"}, AMERICAN, "american-call", 1e-4),
    ],
)
def test_a_wide_box_is_fitted_in_groups_up_to_its_corners(pricer, inputs, groups, mean, tmp_path):
    source = {"pricer": pricer, "inputs": OPTION | inputs}
    fitted(source, *QUICK).surrogate.save(tmp_path / "model.safetensors")
    surrogate = asymcli.load(tmp_path / "model.safetensors")
    assert surrogate.function.shape.features.groups == groups
    points, rng = random_points(surrogate, 1000), np.random.default_rng(0)
    corners = {name: rng.choice(ends, 200) for name, ends in surrogate.ranges.items()}
    for where, limit in ((points, mean), (corners, 6 * mean)):
        assert np.abs(surrogate.price(where) - true_prices(source, where).price).mean() < limit


def test_a_wide_american_keeps_its_greeks_where_a_yield_is_zero():
    source = {"pricer": {"type": "american", "option": "put"}, "inputs": OPTION | AMERICAN}
    surrogate = fitted(source, *QUICK).surrogate
    points = random_points(surrogate) | {"dividend": np.zeros(200)}
    ours = surrogate.function.greeks(surrogate.fixed | points, ["dividend"])["d_dividend"]
    assert np.abs(ours - true_prices(source, points, ["dividend"]).derivatives["dividend"]).mean() < 0.03


def test_a_narrow_box_pays_for_no_groups():
    assert (
        fitted("heston", "samples=64", "optimizer.steps=1").surrogate.function.shape.features.groups is None
    )


def test_the_matching_variance_is_that_of_hestons_own_prices():
    """E[√S] is 1 − ∫ (the price out of the money) / (4 K^1.5) dK, and exp(−variance / 8) for a lognormal."""
    point = {"maturity": 2.0, "v0": 0.09, "kappa": 1.5, "long_var": 0.04, "vol_of_vol": 1.0, "rho": -0.7}
    strikes = np.exp(np.linspace(-12, 4, 4001))
    inputs = {
        name: np.full(len(strikes), value)
        for name, value in (point | {"spot": 1.0, "rate": 0.0, "dividend": 0.0}).items()
    }
    calls = PRICERS["heston"]().price(inputs | {"strike": strikes}).price
    moment = 1.0 - np.trapezoid(
        (calls - np.maximum(1.0 - strikes, 0.0)) / (4.0 * np.sqrt(strikes)), np.log(strikes)
    )
    assert market._matching_variance(point, 0.5) == pytest.approx(-8.0 * np.log(moment), rel=1e-3)
