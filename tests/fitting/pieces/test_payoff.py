"""Under Black–Scholes these products are sums of the claims, so the right portfolio leaves only rounding."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from asymcli.config.user_structure import StructureSettings
from asymcli.fitting.pieces.payoff import find_payoff
from asymcli.labels.dataset import Dataset
from asymcli.labels.sampling import sample
from asymcli.maths.dual import differentiate
from asymcli.structure import Structure
from benchmarks import products
from tests import exotics
from tests.exotics import MARKET, box_of

RATE = {"rate": (0.0, 0.05)}
UNNAMED = {"S": (60.0, 140.0), "K": (80.0, 120.0), "T": (0.0, 2.0), "r": (0.0, 0.05), "sigma": (10.0, 50.0)}


def labelled(function, inputs, declared, count=1024, seed=0):
    box = box_of(inputs)
    structure = StructureSettings(**declared).added_to(Structure(), list(inputs))
    points = sample(box, count, "sobol", seed, (0,), structure=structure)[0]
    return Dataset(points, function(**box.filled(points)), fixed=box.fixed), structure


def base(payoff, point):
    return payoff.terms(point, {})["base"]


@pytest.mark.parametrize(
    ("function", "inputs", "declared"),
    [
        (products.condor, MARKET | RATE | {"maturity": (0.0, 2.0)}, {"levels": {"spot": [80, 95, 105, 120]}}),
        (exotics.knock_out, MARKET | RATE | {"spot": (70.0, 125.0)}, {"levels": {"spot": [100, 125]}}),
        (exotics.knock_in, MARKET, {"levels": {"spot": 100}, "barriers": {"spot": 125}}),
        (
            exotics.knock_out,
            MARKET | {"barrier": (115.0, 135.0)},
            {"levels": {"spot": 100}, "barriers": {"spot": "barrier"}},
        ),
        (exotics.digital, UNNAMED, {"levels": {"S": "K"}, "expiry": {"T": 0}}),
        (
            exotics.normal_digital,
            {"forward": (-0.02, 0.05), "expiry": (0.001, 3.0), "width": (0.004, 0.012)},
            {"levels": {"forward": 0.01}, "expiry": {"expiry": 0}},
        ),
    ],
    ids=["condor", "barrier on a face", "knock-in", "barrier as an input", "other names", "negative forward"],
)
def test_the_portfolio_is_the_product(function, inputs, declared):
    payoff = find_payoff(*labelled(function, inputs, declared))
    fresh = labelled(function, inputs, declared, seed=1)[0]
    assert base(payoff, fresh.inputs) == pytest.approx(fresh.price, abs=5e-6)


def test_a_file_shows_where_it_is_knocked_out():
    function = lambda **point: exotics.knock_out(**point) + 2.0  # noqa: E731
    payoff = find_payoff(*labelled(function, MARKET, {"levels": {"spot": [100, 125]}}))
    point = {"spot": np.array([124.9, 125.0, 139.0]), "maturity": 0.01, "vol": 0.2}
    price = payoff.price(payoff.terms(point, {}), 1.0)
    assert price[0] > 2.5 and list(price[1:]) == [2.0, 2.0]


@pytest.mark.parametrize("pays_at_date", [False, True])
def test_rows_at_a_date_show_its_side(pays_at_date):
    declared = {"levels": {"spot": 90}, "dates": {"maturity": 0.25}}
    function = partial(exotics.coupons, pays_at_date=pays_at_date)
    payoff = find_payoff(*labelled(function, MARKET | {"maturity": (0.01, 0.45)}, declared))
    point = {"spot": np.array([89.99, 90.01, 120.0]), "maturity": np.full(3, 0.25), "vol": 0.2}
    assert base(payoff, point) == pytest.approx(function(**point), abs=1e-6)


def test_theta_is_right_up_to_expiry():
    payoff = find_payoff(*labelled(exotics.digital, UNNAMED, {"levels": {"S": "K"}, "expiry": {"T": 0}}))
    point = {"S": 100.5, "K": 100.0, "T": np.array([0.0, 1e-9]), "r": 0.04, "sigma": 20.0}
    assert differentiate(partial(base, payoff), point, ["T"])[1]["T"] == pytest.approx([-0.4, -0.4])
    for row in range(2):
        feature = differentiate(lambda p: payoff.pieces.features(p)[row], point, ["T"])[1]["T"]  # noqa: B023
        assert np.abs(feature).max() < 1e-12


def test_noise_is_not_taken_for_claims():
    inputs = MARKET | {"strike": 100.0, "rate": 0.03}
    labels, structure = labelled(products.call, inputs, {"levels": {"spot": [80, 100, 120]}})
    noise = 0.2 * np.random.default_rng(0).standard_normal(len(labels))
    payoff = find_payoff(replace(labels, price=labels.price + noise), structure)
    assert len(payoff.holdings[0]) <= 4
