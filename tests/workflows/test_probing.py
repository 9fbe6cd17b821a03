from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from asymcli.config.load import load_config
from asymcli.pricers.engine import Prices
from asymcli.structure import Rounding
from asymcli.system.parallel import Workers
from asymcli.training.gathering import labeller_for
from asymcli.training.probing import probe
from benchmarks import products
from benchmarks.scorecard.families import product
from tests import exotics
from tests.exotics import MARKET, box_of

YEAR, LONG = MARKET | {"maturity": (0.003, 1.0)}, MARKET | {"maturity": (0.25, 2.0)}
TWO = {"s1": (70.0, 130.0), "s2": (70.0, 130.0), "maturity": (0.0, 1.0), "vol": (0.15, 0.4)}
TICKS = {"rounding": {"spot": {"per_unit": 4, "to": "nearest"}}}
QUARTERS = {"maturity": [0.25, 0.5, 0.75]}


def probed(function, inputs, samples=10_000, **structure):
    box = box_of(inputs)

    def prices(points):
        points = {name: points[name] for name in inputs}
        assert all(
            low <= points[name].min() <= points[name].max() <= high
            for name, (low, high) in box.ranges().items()
        )
        return Prices(function(**points))

    pricer = {"type": "python", "function": "math:sin"}
    config = load_config({"pricer": pricer, "inputs": inputs, "samples": samples, "structure": structure})
    found = probe(config, SimpleNamespace(pricer=config.pricer, box=box, prices=prices))
    return found and found | {"structure": {key: each for key, each in found["structure"].items() if each}}


def noisy(function, size):
    rng = np.random.default_rng(0)
    return lambda **point: (price := function(**point)) + size * rng.standard_normal(len(price))


def in_days(function, rounded):
    return lambda maturity, **point: function(maturity=rounded(maturity), **point)


def on_ticks(function):
    return lambda spot, **point: function(spot=np.round(4 * spot) / 4, **point)


def with_rebate(**point):
    return np.where(point["spot"] < 80, 50.0, exotics.vanilla(**point))


def down_and_out(spot, maturity, vol):
    """By reflection in the barrier, as the rate is zero."""
    call = partial(products.call, strike=100.0, maturity=maturity, rate=0.0, vol=vol)
    return (spot > 95) * (call(spot) - spot / 95 * call(95**2 / spot))


def digital_on_fixed_paths(spot, maturity, vol):
    """A staircase in every input, and yet none is rounded."""
    normal = np.random.default_rng(0).standard_normal((4096, 1))
    return np.mean(spot * np.exp(vol * np.sqrt(maturity) * normal) > 100, axis=0)


def in_calendar_time(S, t, sigma):
    return exotics.coupons(S, 1 - t, sigma, pays_at_date=True)


CASES = {
    "kinks, down to expiry": (
        partial(products.condor, rate=0.02),
        MARKET | {"maturity": (0.0, 2.0)},
        {"levels": {"spot": [80, 95, 105, 120]}},
    ),
    "a fixed maturity": (
        partial(products.condor, rate=0.02),
        MARKET | {"maturity": 0.004},
        {"levels": {"spot": [80, 95, 105, 120]}},
    ),
    "a barrier on a face": (
        exotics.knock_out,
        MARKET | {"spot": (70.0, 125.0)},
        {"levels": {"spot": [100, 125]}},
    ),
    "a barrier on a face, down to expiry": (
        exotics.knock_out,
        MARKET | {"spot": (70.0, 125.0), "maturity": (0.0, 1.0)},
        {"levels": {"spot": [100, 125]}},
    ),
    "levels that are inputs": (
        exotics.knock_out,
        MARKET | {"strike": (85.0, 110.0), "barrier": (115.0, 135.0)},
        {"levels": {"spot": ["barrier", "strike"]}, "barriers": {"spot": ["barrier"]}},
    ),
    "a barrier out of the money": (
        down_and_out,
        MARKET,
        {"levels": {"spot": [95, 100]}, "barriers": {"spot": [95]}},
    ),
    "a spot on ticks": (on_ticks(exotics.vanilla), LONG, TICKS),
    "kinks on ticks": (
        on_ticks(partial(products.condor, rate=0.02)),
        MARKET | {"maturity": (0.0, 2.0)},
        TICKS | {"levels": {"spot": [80, 95, 105, 120]}},
    ),
    "a barrier on ticks": (
        on_ticks(with_rebate),
        LONG,
        TICKS | {"levels": {"spot": [80]}, "barriers": {"spot": [80]}, "at_barrier": ["spot >= 80.0"]},
    ),
    "a knock-in": (exotics.knock_in, MARKET, {"levels": {"spot": [125]}, "barriers": {"spot": [125]}}),
    "a fixed spot": (
        exotics.vanilla,
        MARKET | {"spot": 100.0, "strike": (60.0, 150.0)},
        {"levels": {"spot": ["strike"]}},
    ),
    "multiples of an input": (
        exotics.spread_on_a_fixing,
        MARKET | {"fixing": (90.0, 110.0)},
        {"levels": {"spot": ["0.7 * fixing", "1.1 * fixing"]}},
    ),
    "two underlyings": (
        exotics.both_above,
        {"first": (70.0, 130.0), "second": (70.0, 130.0), "maturity": (0.003, 1.0), "vol": (0.15, 0.4)},
        {"levels": {f"min(first, {100 / 95} * second)": [100]}},
    ),
    "other names": (
        exotics.digital,
        {"S": (60.0, 140.0), "K": (80.0, 120.0), "T": (0.0, 2.0), "r": (0.0, 0.05), "sigma": (10.0, 50.0)},
        {"levels": {"S": ["K"]}, "expiry": {"T": 0}},
    ),
    "dates": (exotics.coupons, YEAR, {"levels": {"spot": [90]}, "dates": QUARTERS, "at_date": "after"}),
    "dates that pay": (
        partial(exotics.coupons, pays_at_date=True),
        YEAR,
        {"levels": {"spot": [90]}, "dates": {"maturity": [0.25, 0.5, 0.75, 1]}, "at_date": "before"},
    ),
    "nothing left at expiry": (
        exotics.coupons,
        MARKET | {"maturity": (0.0, 0.4)},
        {"levels": {"spot": [90]}, "dates": {"maturity": [0, 0.25]}, "at_date": "after"},
    ),
    "dates in noise": (
        noisy(exotics.coupons, 0.05),
        YEAR,
        {"levels": {"spot": [90]}, "dates": QUARTERS, "at_date": "after"},
    ),
    "dates in whole days": (
        in_days(partial(exotics.coupons, pays_at_date=True), lambda t: np.round(360 * t) / 360),
        MARKET | {"maturity": (0.003, 0.9)},
        {"levels": {"spot": [90]}, "dates": QUARTERS, "at_date": "before"}
        | {"rounding": {"maturity": {"per_unit": 360, "to": "nearest"}}},
    ),
    "a date that is an input, in a corner of the box": (
        lambda spot, ex, **point: exotics.vanilla(spot - 0.5 * (ex <= point["maturity"]), **point),
        LONG | {"ex": (0.0, 0.3)},
        {"dates": {"maturity": ["ex"]}, "at_barrier": ["maturity >= ex"]},
    ),
    "a barrier that pays": (
        with_rebate,
        LONG,
        {"levels": {"spot": [80]}, "barriers": {"spot": [80]}, "at_barrier": ["spot >= 80.0"]},
    ),
    "the worst of three, in noise": (
        noisy(exotics.worst_digital, 0.03),
        exotics.STOCKS,
        {"levels": {"min(s1, s2, s3)": [90]}, "exchangeable": exotics.PAIRS},
    ),
    "the best of three, each with its own fixing": (
        lambda s2, **point: exotics.worst_digital(s2=s2 / 20, sign=-1.0, **point),
        exotics.STOCKS | {"s2": (1500.0, 2500.0)},
        {"levels": {"max(s1, 0.05 * s2, s3)": [90]}},
    ),
    "a mean, struck at an input": (
        exotics.basket_call,
        TWO | {"strike": (90.0, 110.0)},
        {"levels": {"mean(s1, s2)": ["strike"]}, "exchangeable": [["s1"], ["s2"]]},
    ),
    "a weighted sum": (
        partial(exotics.basket_call, weights=(0.35, 0.65)),
        TWO,
        {"levels": {"0.35 * s1 + 0.65 * s2": [100]}},
    ),
    "a spread": (
        partial(exotics.basket_call, weights=(1, -1)),
        TWO | {"strike": (0.0, 10.0)},
        {"levels": {"s1 - s2": ["strike"]}},
    ),
    "an input that does nothing": (
        lambda z, **point: exotics.vanilla(**point),
        LONG | {"z": (0.0, 1.0)},
        {"unused": ["z"]},
    ),
    "stocks that are nearly alike, in noise": (
        noisy(partial(exotics.basket_call, weights=(0.51, 0.49)), 0.1),
        TWO | {"maturity": (0.3, 1.0)},
        {},
    ),
}


@pytest.mark.parametrize(("function", "inputs", "expected"), CASES.values(), ids=CASES)
def test_what_a_product_has_is_found_for_few_calls(function, inputs, expected):
    found = probed(function, inputs)
    assert found["structure"] == expected
    assert found["calls"] < 1200


def test_time_may_count_up():
    found = probed(in_calendar_time, {"S": (60.0, 140.0), "t": (0.05, 1.0), "sigma": (0.1, 0.5)})["structure"]
    assert (found["expiry"], found["levels"], found["at_date"]) == ({"t": 1}, {"S": [90]}, "before")
    assert found["dates"]["t"] == pytest.approx([0.25, 0.5, 0.75], abs=1e-15)


@pytest.mark.parametrize(
    ("function", "most_calls"),
    [
        (exotics.vanilla, 100),
        (lambda **point: exotics.vanilla(**point).round(2), 160),
        (noisy(exotics.vanilla, 0.3), 300),
        (digital_on_fixed_paths, 1200),
    ],
    ids=["exact", "in cents", "noisy", "fixed paths"],
)
def test_a_smooth_price_has_none(function, most_calls):
    found = probed(function, LONG)
    assert found["structure"] == {} and found["calls"] <= most_calls


@pytest.mark.parametrize(
    "rounded",
    [
        lambda t: np.round(365 * t) / 365,
        lambda t: np.floor(365.25 * t + 0.5) / 365.25,
        lambda t: np.ceil(365 * t - 0.5) / 365,
        lambda t: np.floor(365 * t) / 365,
        lambda t: np.ceil(252 * t - 1e-9) / 252,
        lambda t: np.floor(12 * t + 1e-12) / 12,
    ],
    ids=["to even", "half up", "half down", "down", "up with slack", "months"],
)
def test_the_rounding_found_is_the_pricers_on_every_day_and_half_day(rounded):
    found = probed(in_days(exotics.vanilla, rounded), LONG)["structure"]
    rounding = Rounding("maturity", **found.pop("rounding")["maturity"])
    times = np.arange(1500) / 2 / rounding.per_unit
    assert found == {} and list(rounding.rounded(times)) == list(rounded(times))


def test_a_declared_date_moves_onto_the_jump_and_takes_its_side():
    function = partial(exotics.coupons, period=1 / 3, pays_at_date=True)
    found = probed(function, YEAR, levels={"spot": 90}, dates={"maturity": [0.3333, 0.6667]})["structure"]
    assert (found["dates"], found["at_date"]) == ({"maturity": [1 / 3, 2 / 3]}, "before")


@pytest.mark.parametrize("settings", [{"levels": {}, "dates": {}}, {"samples": 200}])
def test_nothing_is_probed_if_none_are_declared_or_labels_are_few(settings):
    assert probed(exotics.coupons, YEAR, **settings) is None


def test_few_labels_get_a_short_look_unless_it_finds_something():
    assert probed(exotics.vanilla, LONG, samples=400)["calls"] < 60
    assert (
        probed(exotics.coupons, YEAR, samples=400)["structure"] == probed(exotics.coupons, YEAR)["structure"]
    )


def test_probing_stops_at_its_limit_and_says_so(caplog):
    def weekly(spot, maturity, vol):
        return np.floor(52 * maturity**1.2) + maturity + spot * vol / 100

    assert probed(weekly, YEAR, samples=400)["calls"] <= 1200
    assert "declare structure.levels" in caplog.text


def test_a_jump_along_a_curve_does_not_stop_the_probes(tmp_path):
    config = load_config(product("kinked", 5).config(tmp_path))
    assert probe(config, labeller_for(config, Workers(1), None))["calls"] < 1500


def test_the_shoulder_of_a_simulated_jump_does_not_hide_it():
    pricer = {"type": "python", "function": f"{products.__file__}:simulated_income_note"}
    inputs = {"spot": [50, 130], "maturity": [0.003, 1], "rate": [0, 0.05], "vol": [0.1, 0.5]}
    config = load_config({"pricer": pricer, "inputs": inputs, "samples": 4096})
    assert probe(config, labeller_for(config, Workers(1), None))["structure"]["levels"] == {"spot": [65, 85]}
