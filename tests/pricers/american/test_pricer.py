import numpy as np
import pytest
import QuantLib as ql

from asymcli.core.box import Box
from asymcli.core.errors import PricerError
from asymcli.pricers.american import integral
from asymcli.pricers.american.pricer import American
from asymcli.pricers.black_scholes import BlackScholes
from asymcli.structure import evaluate
from benchmarks.quantlib_american import QuantLibAmerican, precise

PUT, CALL = American(option="put"), American(option="call")


def points_in(count, **ranges):
    """From one day to thirty years, with strikes within two deviations of the spot."""
    rng = np.random.default_rng(0)
    ranges = {"rate": (0.0, 0.15), "dividend": (0.0, 0.15), "vol": (0.05, 0.8)} | ranges
    points = {"spot": np.ones(count), "maturity": np.geomspace(1 / 365, 30, count)}
    points |= {name: rng.uniform(*ends, count) for name, ends in ranges.items()}
    deviation = np.minimum(points["vol"] * np.sqrt(points["maturity"]), 0.7)
    return {"strike": np.exp(deviation * rng.uniform(-2, 2, count))} | points


def one(**inputs):
    inputs = {"spot": 1, "strike": 1, "maturity": 1, "rate": 0, "dividend": 0} | inputs
    return {name: np.array([float(value)]) for name, value in inputs.items()}


@pytest.mark.parametrize("dividend", [(0.0, 0.15), (-0.05, 0.0)])
def test_puts_agree_with_quantlib(dividend):
    points = points_in(80, dividend=dividend)
    peer = QuantLibAmerican(ql.QdFpLegendreScheme(256, 16, 32, 512), ql.QdFpAmericanEngine.FP_B)
    np.testing.assert_allclose(PUT.price(points).price, peer.puts(points), rtol=0, atol=1e-7)


def test_derivatives_agree_with_differences_of_quantlib():
    points, peer = points_in(20), precise()
    for name, slope in PUT.price(points, list(points)).derivatives.items():
        step = 1e-4 * (points[name] if name == "maturity" else 0.3)
        up, down = (peer.puts(points | {name: points[name] + bump}) for bump in (step, -step))
        np.testing.assert_allclose(slope, (up - down) / (2 * step), rtol=1e-4, atol=2e-5, err_msg=name)


@pytest.mark.parametrize(
    "inputs",
    [
        {"strike": 1.05, "maturity": 5, "rate": -0.005, "dividend": -0.04, "vol": 0.08},  # above both
        {"strike": 2.3, "maturity": 5, "rate": -0.02, "dividend": -0.04, "vol": 0.05},  # below both
        {"strike": 1.3, "maturity": 10, "rate": -0.02, "dividend": -0.04, "vol": 0.2},  # they meet early
        {"strike": 1.1, "maturity": 30, "rate": -0.01, "dividend": -0.03, "vol": 0.1},
    ],
)
def test_two_boundaries_agree_with_finite_differences(inputs):
    point, peer, extrapolated = one(**inputs), precise(), 0.0
    for steps, weight in ((500, -1), (1000, 2)):  # the error is of first order in the time step
        peer.option.setPricingEngine(ql.FdBlackScholesVanillaEngine(peer.process, steps, 3000, 2))
        extrapolated += weight * peer.puts(point)
    price = PUT.price(point).price
    assert price == pytest.approx(extrapolated, abs=5e-6)
    assert price > BlackScholes(option="put").price(point).price + 1e-4


def test_a_put_is_exercised_between_two_boundaries():
    point = one(strike=1.4, rate=-0.02, dividend=-0.04, vol=0.05)
    assert PUT.price(point).price == pytest.approx(0.4, abs=1e-15)


@pytest.mark.parametrize("vol", [0.003, 0.05, 0.3])
def test_a_long_put_is_the_perpetual_put(vol):
    power = 2 * 0.2 / vol**2
    boundary = power / (1 + power)
    price = PUT.price(one(maturity=200, rate=0.2, vol=vol)).price
    assert price == pytest.approx((1 - boundary) * boundary**power, abs=5e-9)


@pytest.mark.parametrize(
    ("option", "ranges"),
    [("call", {"dividend": (-0.05, -0.001)}), ("put", {"rate": (-0.05, -0.001)})],
)
def test_where_exercise_never_pays_the_option_is_european(option, ranges):
    points = points_in(50, **ranges)
    ours, european = (kind(option=option).price(points, list(points)) for kind in (American, BlackScholes))
    np.testing.assert_allclose(ours.price, european.price, rtol=0, atol=1e-14)
    for name, slope in european.derivatives.items():
        np.testing.assert_allclose(ours.derivatives[name], slope, rtol=1e-8, atol=5e-9, err_msg=name)


@pytest.mark.parametrize("vol", [0, 1e-12, 1e-8, 1e-6])
@pytest.mark.parametrize("pricer", [PUT, CALL])
def test_with_no_vol_the_best_time_to_exercise_is_known(pricer, vol):
    points = points_in(200, strike=(0.5, 2), rate=(-0.1, 0.2), dividend=(-0.1, 0.2), vol=(vol, vol))
    times = np.linspace(0, 1, 20_001)[:, None] * points["maturity"]
    gains = np.exp(-points["dividend"] * times) - points["strike"] * np.exp(-points["rate"] * times)
    best = np.maximum(gains if pricer is CALL else -gains, 0).max(axis=0)
    np.testing.assert_allclose(pricer.price(points).price, best, rtol=2e-9, atol=1e-9)


@pytest.mark.parametrize("pricer", [PUT, CALL])
def test_it_converges_on_the_edges_between_regimes(pricer):
    rng, count = np.random.default_rng(1), 1500
    points = points_in(count, rate=(-0.1, 0.2), vol=(0.002, 1.5))
    tiny = rng.integers(-1, 2, count) * 10.0 ** rng.uniform(-14, -2, count)
    rate, case = points["rate"], rng.integers(3, size=count)
    points["rate"] = np.choose(case, [rate, rate, tiny])
    points["dividend"] = np.choose(case, [rate + tiny, tiny, rate])
    prices = pricer.price(points, ["spot", "rate", "dividend"])
    structure = pricer.structure(Box({name: (c.min(), c.max()) for name, c in points.items()}))
    assert all((prices.price >= evaluate(lower, points) - 1e-13).all() for lower in structure.lower)
    assert (prices.price <= evaluate(structure.upper[0], points)).all()
    sign = 1 if pricer is CALL else -1
    assert (sign * prices.derivatives["spot"] > -1e-6).all()
    assert (sign * prices.derivatives["rate"] > -1e-4).all()
    assert (sign * prices.derivatives["dividend"] < 1e-4).all()


def test_an_unconverged_price_is_an_error(monkeypatch):
    monkeypatch.setattr(integral, "NODES", (2, 3))
    with pytest.raises(PricerError, match=r"did not converge at .*vol=0\.3"):
        PUT.price(one(rate=0.05, vol=0.3))


@pytest.mark.parametrize(
    ("rate", "dividend", "expected"),
    [((0.01, 0.1), (0, 0.1), True), ((-0.1, -0.01), (-0.2, 0.1), True), ((0, 0), (0, 0.1), True),
     ((0, 0.1), (0, 0), True), ((0, 0.1), (0, 0.1), False), ((-0.1, 0.1), (0, 0), False)],
)  # fmt: skip
def test_asymptotes_are_declared_only_where_one_line_fits_the_whole_box(rate, dividend, expected):
    asymptotes = PUT.structure(Box({"rate": rate, "dividend": dividend})).asymptotes
    assert bool(asymptotes) == expected
    if expected:
        deep = points_in(20, spot=(1e-5, 1e-5), strike=(1, 1), rate=rate, dividend=dividend, vol=(0.1, 0.1))
        np.testing.assert_allclose(PUT.price(deep).price, evaluate(asymptotes["spot"][0], deep), rtol=1e-14)


@pytest.mark.parametrize(("option", "sign"), [("call", 1), ("put", -1)])
def test_the_tree_is_the_textbook_tree_with_a_step_a_day(option, sign):
    days, rate, dividend, vol = 91, 0.05, 0.08, 0.3
    up = np.exp(vol / np.sqrt(365))
    chance = (np.exp((rate - dividend) / 365) - 1 / up) / (up - 1 / up)
    values = np.zeros(days + 2)
    for day in range(days, -1, -1):
        held = np.exp(-rate / 365) * (chance * values[1:] + (1 - chance) * values[:-1])
        values = np.maximum(held, sign * (up ** np.arange(-day, day + 1, 2) - 1.02))
    point = one(strike=1.02, maturity=days / 365, rate=rate, dividend=dividend, vol=vol)
    assert American(option=option, method="binomial").price(point).price == pytest.approx(values, abs=1e-13)


@pytest.mark.parametrize("vol", [(0.0, 0.0), (0.001, 0.01), (0.05, 0.8)])
def test_the_tree_is_near_the_integral_even_where_drift_outruns_vol(vol):
    points = points_in(30, maturity=(0.5, 5), rate=(-0.05, 0.2), dividend=(-0.05, 0.2), vol=vol)
    tree = American(option="put", method="binomial").price(points).price
    np.testing.assert_allclose(
        tree, PUT.price(points).price, rtol=0, atol=1e-6 + 1e-3 * vol[1] + 1e-4 * bool(vol[1])
    )
