import numpy as np
import pytest
from scipy.stats import norm

from asymcli.core.errors import InputError
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.derivatives import check_derivatives
from asymcli.labels.file.settings import DerivativeColumn

GREEKS = {"spot": "delta", "time": "theta", "vol": "vega"}


def points(rng, count):
    return rng.uniform([0.5, 0.1, 0.1], [1.5, 2, 0.4], (count, 3)).T


def calls(spot, time, vol):
    deviation = vol * np.sqrt(time)
    d1 = np.log(spot) / deviation + deviation / 2
    per_deviation = spot * norm.pdf(d1) * deviation
    derivatives = {"spot": norm.cdf(d1), "time": per_deviation / (2 * time), "vol": per_deviation / vol}
    price = spot * norm.cdf(d1) - norm.cdf(d1 - deviation)
    return Dataset({"spot": spot, "time": time, "vol": vol}, price, derivatives)


def exact(rng, count):
    return calls(*points(rng, count))


def collinear(rng, count):
    spot, time, _ = points(rng, count)
    return calls(spot, time, 0.5 - spot / 4 + rng.normal(0, 1e-3, count))


def on_a_smile(rng, count):
    spot, time, _ = points(rng, count)
    labels = calls(spot, time, 0.2 + (spot - 1) ** 2)
    return Dataset(labels.inputs, labels.price, {"vol": labels.derivatives["vol"]})


def coarse_grid(rng, count):
    side = round(count ** (1 / 3))
    axes = np.linspace(0.3, 3, side), np.geomspace(0.01, 30, side), np.linspace(0.05, 1, side)
    return calls(*(axis.ravel() for axis in np.meshgrid(*axes)))


def single_paths(rng, count):
    spot, growth = rng.uniform(0, 2, count), rng.lognormal(-0.02, 0.2, count)
    return Dataset({"spot": spot}, np.maximum(spot * growth - 1, 0), {"spot": (spot * growth > 1) * growth})


def knocked_out_at_expiry(rng, count):
    spot, time, _ = points(rng, count)
    alive = 1.0 * ((spot > 1) & (spot < 1.3))
    return Dataset({"spot": spot, "time": time}, alive * (spot - 1), {"spot": alive, "time": 0 * time})


def check(labels, **changed):
    labels = Dataset(labels.inputs, labels.price, labels.derivatives | changed, categories=labels.categories)
    check_derivatives("f.csv", labels, {name: DerivativeColumn(column=c) for name, c in GREEKS.items()})


@pytest.mark.parametrize(
    "make", [exact, collinear, on_a_smile, coarse_grid, single_paths, knocked_out_at_expiry]
)
def test_honest_columns_pass(make):
    for seed, count in enumerate([3, 20, 64, 64, 125, 125, 125, 350, 2000]):
        check(make(np.random.default_rng(seed), count))


@pytest.mark.parametrize("make", [exact, collinear])
@pytest.mark.parametrize(
    ("name", "scale"), [("spot", -1), ("spot", 0.01), ("vol", 100), ("time", -365), ("spot", 3)]
)
def test_the_scale_that_mends_a_column_is_named(make, name, scale):
    labels = make(np.random.default_rng(0), 500)
    with pytest.raises(InputError, match=f"{{{name}: {{column: {GREEKS[name]}, scale: {scale}}}}}") as error:
        check(labels, **{name: labels.derivatives[name] / scale})
    assert str(error.value).count("contradicts") == 1


@pytest.mark.parametrize(("input_unit", "price_unit"), [(1e-4, 1e9), (1e5, 1e-6)])
def test_units_do_not_matter(input_unit, price_unit):
    plain = exact(np.random.default_rng(0), 300)
    derivatives = {name: column * price_unit for name, column in plain.derivatives.items()}
    derivatives["vol"] /= input_unit
    labels = Dataset(
        plain.inputs | {"vol": plain.inputs["vol"] * input_unit}, plain.price * price_unit, derivatives
    )
    check(labels)
    with pytest.raises(InputError, match="vega, scale: 100}"):
        check(labels, vol=derivatives["vol"] / 100)


def test_vega_is_not_blamed_for_what_moves_with_it():
    for seed in range(12):
        check(on_a_smile(np.random.default_rng(seed), 250))


def test_a_wrong_sign_shows_through_simulation_noise():
    labels = single_paths(np.random.default_rng(0), 1000)
    with pytest.raises(InputError, match="delta, scale: -1}"):
        check(labels, spot=-labels.derivatives["spot"])


def test_swapped_columns():
    labels = exact(np.random.default_rng(0), 200)
    with pytest.raises(InputError, match=r"swapped.*{spot: vega, vol: delta}"):
        check(labels, spot=labels.derivatives["vol"], vol=labels.derivatives["spot"])


def test_zeros_for_an_input_that_moves_the_price():
    with pytest.raises(InputError, match="'vega' contradicts the prices, and no scale mends it"):
        check(exact(np.random.default_rng(0), 200), vol=np.zeros(200))


def test_calls_and_puts_in_one_file():
    plain, put = exact(np.random.default_rng(0), 400), np.arange(400) % 2.0
    price = plain.price - put * (plain.inputs["spot"] - 1)
    labels = Dataset(
        plain.inputs | {"kind": put}, price, plain.derivatives, categories={"kind": ["call", "put"]}
    )
    check(labels, spot=plain.derivatives["spot"] - put)
    with pytest.raises(InputError, match="delta, scale: -1}"):
        check(labels, spot=put - plain.derivatives["spot"])
