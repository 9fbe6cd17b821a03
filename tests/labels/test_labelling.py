import logging
from dataclasses import replace

import numpy as np
import pytest

from asymcli.core.box import Box
from asymcli.core.errors import PricerError, StaleLabels
from asymcli.labels import cache as cache_module
from asymcli.labels.labelling import Labeller
from asymcli.pricers.base import Pricer, Prices
from asymcli.pricers.catalog import PRICERS
from asymcli.system import progress
from asymcli.system.parallel import Workers

BOX = Box({"x": (1.0, 2.0)}, {"y": 3.0})
priced = []


class Power(Pricer):
    type: str = "power"
    exponent: float = 2.0
    cost: float = 0.01
    nan_above: float = 9.0

    def inputs(self):
        return None

    def price(self, points, derivatives=()):
        x, y = points["x"], points["y"]
        priced.extend(x)
        price = np.where(x > self.nan_above, np.nan, y * x**self.exponent)
        return Prices(price, dict.fromkeys(derivatives, self.exponent * price / x))

    def seconds_per_label(self):
        return self.cost


@pytest.fixture
def label(tmp_path):
    """Labels through one cache, and the number of rows that the pricer was asked for."""

    def run(samples=100, derivatives=(), box=BOX, seed=0, sampling="uniform", **settings):
        priced.clear()
        pricer = Power(**settings)
        labels = Labeller(pricer, box, Workers(2), tmp_path).training(samples, sampling, seed, derivatives)
        assert np.array_equal(labels.price, box.fixed["y"] * labels.inputs["x"] ** pricer.exponent)
        assert list(labels.derivatives) == list(derivatives)
        return len(priced)

    return run


def test_only_missing_labels_are_paid_for(label):
    assert [label(100), label(100), label(40), label(250), label(250)] == [100, 0, 0, 150, 0]


def test_labels_with_derivatives_serve_a_request_without(label):
    assert [label(50), label(100, ["x"]), label(100), label(100, ["x"])] == [50, 100, 0, 0]


@pytest.mark.parametrize(
    "change",
    [
        {"exponent": 3.0},
        {"seed": 1},
        {"sampling": "sobol"},
        {"box": Box({"x": (1.0, 2.5)}, {"y": 3.0})},
        {"box": Box({"x": (1.0, 2.0)}, {"y": 4.0})},
    ],
)
def test_any_change_gets_new_labels(label, change):
    assert [label(), label(**change)] == [100, 100]


def test_a_change_to_our_own_pricers_gets_new_labels(label, monkeypatch):
    label()
    monkeypatch.setattr(cache_module, "own_source", lambda *folders: ["edited"])
    assert label() == 100


@pytest.mark.parametrize(
    ("damage", "lost"),
    [(lambda data: data[:-9], 1), (lambda data: data[:-1] + b"\x01", 1), (lambda data: b"", 100)],
)
def test_damaged_labels_are_made_again(label, tmp_path, damage, lost):
    label()
    (shelf,) = (path for path in tmp_path.glob("*/*/*") if not path.suffix)
    shelf.write_bytes(damage(shelf.read_bytes()))
    assert [label(), label()] == [lost, 0]


def test_a_cheap_pricer_skips_the_cache(label, tmp_path):
    assert [label(cost=1e-7), label(cost=1e-7)] == [100, 100]
    assert not list(tmp_path.iterdir())


def test_a_cache_that_cannot_be_written_costs_one_warning(tmp_path, caplog, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(progress.log, "propagate", True)
    with caplog.at_level(logging.WARNING):
        labels = Labeller(Power(), BOX, Workers(1), tmp_path / "file").training(100, "uniform", 0, ())
    assert np.array_equal(labels.price, 3 * labels.inputs["x"] ** 2)
    assert caplog.text.count("not being cached") == 1


def test_nan_is_an_error_that_names_the_inputs():
    points = {"x": np.array([1.0, 1.75, 1.25]), "y": np.full(3, 3.0)}
    with pytest.raises(PricerError, match=r"price = nan at x=1\.75, y=3\.0"):
        Labeller(Power(nan_above=1.5), workers=Workers()).prices(points, ())


def test_given_points_are_cached_by_their_values(tmp_path):
    priced.clear()
    for x in (2.0, 2.0, 4.0):
        points = {"x": np.array([1.0, x]), "y": np.ones(2)}
        assert Labeller(Power(), workers=Workers(1), cache=tmp_path).prices(points, ()).price.tolist() == [
            1,
            x**2,
        ]
    assert len(priced) == 4


def test_simulated_labels_do_not_depend_on_the_workers_and_are_tested_against_the_formula():
    pricer = PRICERS["mc-regression"](paths=64)
    box = Box(
        {"spot": (5.0, 15.0)}, {"strike": 10.0, "maturity": 1.0, "vol": 0.1, "rate": 0.0, "dividend": 0.0}
    )
    one, three = (
        Labeller(pricer, box, Workers(jobs)).training(20_000, "sobol", 0, ["spot"]) for jobs in (1, 3)
    )
    assert np.array_equal(one.price, three.price)
    assert np.array_equal(one.derivatives["spot"], three.derivatives["spot"])
    assert one.noise.present
    assert Labeller(pricer, box, Workers(1)).testing(10, 0, ()).noise.absent


@pytest.mark.parametrize(
    ("cost", "samples", "expected"),
    [(1e-6, 64, 10_000), (0.05, 1000, 500), (5.0, 64, 32), (5.0, 10_000, 500)],
)
def test_the_default_test_set_suits_the_cost(cost, samples, expected):
    assert Labeller(Power(cost=cost), BOX, cache=None).default_test_samples(samples) == expected


def test_labels_that_are_found_stale_take_the_cache_with_them(tmp_path, monkeypatch):
    monkeypatch.setattr(Power, "opaque", True)
    labeller = Labeller(Power(), BOX, Workers(1), tmp_path)
    labels = labeller.training(100, "uniform", 0, ())
    assert labeller.confirms(labels) and list(tmp_path.iterdir())
    assert not labeller.confirms(replace(labels, price=labels.price + 1e-6)) and not list(tmp_path.iterdir())


def test_a_run_that_took_any_cached_price_must_start_again_when_later_ones_are_stale(tmp_path, monkeypatch):
    monkeypatch.setattr(Power, "opaque", True)
    probes, price = {"x": np.array([1.0]), "y": np.array([3.0])}, Power.price
    first, second = (Labeller(Power(), BOX, Workers(1), tmp_path) for _ in range(2))
    first.prices(probes), first.training(100, "uniform", 0, ())
    monkeypatch.setattr(Power, "price", lambda self, at, _: price(self, at | {"x": at["x"] ** 2}))
    assert second.prices(probes).price == 3
    with pytest.raises(StaleLabels):
        second.training(100, "uniform", 0, ())
