"""Payoffs' prices, standard errors and derivatives, against formulas and QuantLib."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from asymcli.core.box import Box, take
from asymcli.core.errors import PricerError
from asymcli.pricers.paths.differences import scattered
from asymcli.pricers.paths.pricer import PathsPricer
from asymcli.structure import Level, Schedule
from tests.pricers.paths import formulas

MARKET = {"spot": (90, 110), "vol": (0.15, 0.35), "rate": (0, 0.05), "maturity": (0.5, 1.5)}
OPTION = Box(MARKET | {"strike": (90, 110)})
TOUCH = Box(MARKET | {"barrier": (75, 89)})
PAIR = {f"{name}_{k}": MARKET[name] for name in ("spot", "vol") for k in (1, 2)}
HESTON = {"v0": (0.03, 0.06), "kappa": (1, 3), "long_var": (0.03, 0.06), "rho": (-0.8, -0.3)}
HESTON |= {name: OPTION.sampled[name] for name in ("spot", "strike", "maturity")}


def payoff(name, paths=2**16, **args):
    return PathsPricer(function=f"{Path(__file__).with_name('payoffs.py')}:{name}", paths=paths, args=args)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def assert_matches(pricer, box, formula, slopes_within, bias=0.0):
    """`formula` prices points, and its differences are the true derivatives."""
    points = scattered(box, 6)
    prices = pricer.price(points, list(points))
    assert (np.abs(prices.price - formula(points)) <= 4.5 * prices.std + bias).all()
    assert rms(prices.std) < 2e-3 * rms(prices.price)
    for name, slope in prices.derivatives.items():
        up, down = (formula(points | {name: points[name] + step}) for step in (1e-4, -1e-4))
        true = (up - down) / 2e-4
        assert rms(slope - true) < slopes_within * rms(true), name


def test_a_call_and_its_derivatives_are_black_scholes():
    assert_matches(payoff("call"), OPTION, formulas.black_scholes, 2e-3)


@pytest.mark.parametrize(
    "written", ["comparison", "both sides", "flag", "thrice", "intrinsic", "floor", "undefined branch"]
)
def test_a_digital_has_its_derivatives_however_it_is_written(written):
    pricer = payoff("digital", 2**18, written=written)
    assert_matches(pricer, OPTION, lambda points: formulas.black_scholes(points, payoff="digital"), 0.02)
    assert pricer.checked(scattered(OPTION, 32), OPTION).bump == {}


def test_a_jump_that_the_reverse_pass_misses_is_caught_and_left_to_differences():
    pricer = payoff("digital", 2**18, written="equality").checked(scattered(OPTION, 32), OPTION)
    assert pricer.bump.keys() == OPTION.sampled.keys() and not pricer.cheap_derivatives()
    assert_matches(pricer, OPTION, lambda points: formulas.black_scholes(points, payoff="digital"), 0.05)


def test_a_geometric_asian_has_its_formula():
    assert_matches(payoff("geometric_asian"), OPTION, formulas.geometric_asian, 3e-3)


@pytest.mark.parametrize("written", ["minimum", "each date", "each minimum", "count"])
def test_a_barrier_has_its_derivatives_however_it_is_written(written):
    assert_matches(payoff("no_touch", 2**19, written=written), TOUCH, formulas.no_touch, 0.04)


def test_delta_is_right_beside_a_barrier_though_many_paths_have_their_minimum_today():
    points = scattered(TOUCH, 64)
    points["spot"] = 1.002 * points["barrier"]
    up, down = (formulas.no_touch(points | {"spot": points["spot"] + h}) for h in (1e-4, -1e-4))
    delta = payoff("no_touch").price(points, ["spot"]).derivatives["spot"]
    assert delta.mean() == pytest.approx(((up - down) / 2e-4).mean(), rel=0.03)


def test_a_best_of_has_stulzs_formula():
    box = Box(PAIR | {"rho": (-0.5, 0.8), "strike": (90, 110)})
    pricer = payoff("best_of_two", rate=0.02, maturity=1)
    assert_matches(pricer, box, lambda p: formulas.best_of_two(p | {"rate": 0.02, "maturity": 1.0}), 5e-3)


def test_local_volatility_is_the_cev_formula_within_the_schemes_bias():
    box = Box(
        {name: OPTION.sampled[name] for name in ("spot", "strike", "vol", "maturity")} | {"beta": (0.3, 0.8)}
    )
    assert_matches(payoff("cev_call"), box, formulas.cev_call, 0.05, bias=0.005)


def test_a_barrier_that_is_always_watched_has_its_formula():
    box = Box(OPTION.sampled | {"barrier": (75, 89)})
    assert_matches(payoff("down_and_out_call"), box, formulas.down_and_out_call, 3e-3)


def test_stochastic_volatility_is_hestons_within_the_schemes_bias():
    box = Box(HESTON | {"vol_of_vol": (0.1, 0.2)})
    assert_matches(payoff("heston_put"), box, formulas.heston_put, 0.05, bias=0.02)


def test_a_variance_that_reaches_zero_leaves_its_inputs_to_differences():
    box = Box(HESTON | {"vol_of_vol": (0.6, 1.0)})
    bump = payoff("heston_put").checked(scattered(box, 32), box).bump
    assert {"v0", "vol_of_vol"} <= bump.keys() and bump.keys().isdisjoint({"spot", "strike"})


@pytest.mark.parametrize("name", ["call", "digital"])
def test_labels_are_unbiased_and_independent_with_an_honest_std(name):
    points = {key: np.resize(column, 4000) for key, column in scattered(OPTION, 4).items()}
    labels = payoff(name, 512).label(points, np.random.default_rng(0).random((4000, 1)))
    errors = labels.price - formulas.black_scholes(
        points, payoff="digital" if name == "digital" else "vanilla"
    )
    assert abs(errors.mean()) < 4 * errors.std() / 4000**0.5
    assert rms(errors) == pytest.approx(rms(labels.std), rel=0.1)
    assert abs(np.corrcoef(errors[:-4], errors[4:])[0, 1]) < 0.06


def test_a_reference_price_takes_the_paths_that_its_std_needs():
    points, pricer = scattered(OPTION, 16), payoff("geometric_asian", 4096)
    limit = np.median(pricer.price(points).std) / 4
    closer, best = (
        pricer.with_std(limit).price(points, ["spot"]),
        payoff("geometric_asian", 2**19).price(points),
    )
    assert pricer.with_std(limit).seconds_per_price() > 4 * pricer.seconds_per_price()
    assert closer.std.max() <= limit and rms(closer.price - best.price) < 1.5 * limit


def test_a_row_depends_on_neither_the_others_nor_the_derivatives_asked_for():
    points, pricer = scattered(TOUCH, 5), payoff("no_touch", 1024)
    together, alone = pricer.price(points, list(points)), pricer.price(take(points, slice(3, 4)), ["vol"])
    assert alone.derivatives["vol"] == pytest.approx(together.derivatives["vol"][3], rel=1e-12)
    np.testing.assert_allclose(pricer.price(points).price, together.price, rtol=1e-13)
    assert pricer.price(take(points, slice(0)), ["vol"]).price.shape == (0,)


def test_with_no_time_left_the_price_is_the_payoff():
    points = scattered(OPTION, 8) | {"maturity": np.zeros(8)}
    prices, gain = payoff("call", 512).price(points, list(points)), points["spot"] - points["strike"]
    np.testing.assert_allclose(prices.price, np.maximum(gain, 0), atol=1e-12)
    np.testing.assert_allclose(prices.derivatives["spot"], gain > 0, atol=1e-12)
    assert prices.std.max() < 1e-13


def test_a_row_with_no_price_is_an_error_that_names_it():
    points = scattered(Box(PAIR | {"rho": (0, 0.5), "strike": (90, 110), "maturity": (1, 2)}), 2)
    pricer = payoff("best_of_two", 512, rate=0)
    with pytest.raises(PricerError, match=r"price is nan on some path at .*rho=1\.5"):
        pricer.price(points | {"rho": np.array([0.5, 1.5])})
    with pytest.raises(PricerError, match=r"times of random.brownian decrease.*maturity=-1\.0"):
        pricer.price(points | {"maturity": np.array([1.0, -1.0])})


def test_an_engine_needs_no_file_and_its_identity_follows_what_the_function_reads(tmp_path):
    source = "import pathlib\ndef f(x, random):\n    return x * float(pathlib.Path({!r}).read_text())\n"
    (tmp_path / "f.py").write_text(source.format(str(tmp_path / "notional")))
    engines = []
    for notional in ("2", "3"):
        (tmp_path / "notional").write_text(notional)
        engines.append(PathsPricer(function=f"{tmp_path}/f.py:f").engine(Box({"x": (0, 1)})))
    assert engines[0].identity() != engines[1].identity()
    (tmp_path / "f.py").unlink()
    block = pickle.loads(pickle.dumps(engines[1])).run({"x": np.array([0.5])}, None, ["x"])
    assert (block.prices.price, block.prices.derivatives["x"]) == (1.5, 3.0)


def test_a_plan_spends_its_seconds_and_keeps_what_the_user_chose():
    pricer, samples = (
        payoff("geometric_asian", None).model_copy(update={"bump": {}}).planned(OPTION, None, 30.0)
    )
    assert 15 <= samples * pricer.seconds_per_label() <= 30 and pricer.test_paths > pricer.paths
    pricer, samples = payoff("call", 1024).planned(OPTION, 500, 30.0)
    assert (pricer.paths, samples, pricer.bump) == (1024, 500, {})


@pytest.mark.parametrize("today_counts", [False, True])
def test_the_graph_shows_an_autocallables_levels_and_dates(today_counts):
    box = Box(PAIR | dict.fromkeys(("spot_1", "spot_2"), (60, 130)) | {"maturity": (0.01, 1.5)})
    structure = payoff("autocallable", today_counts=today_counts).structure(box)
    worst = (("spot_1", 1.0), ("spot_2", 1.0))
    assert set(structure.levels) == {Level.of_basket("min", worst, level) for level in (60.0, 70.0, 100.0)}
    assert structure.schedule == Schedule("maturity", (0.5, 1.0), before=today_counts)
    assert structure.lower == ((),)


def test_the_graph_tells_a_barrier_from_a_strike():
    box = Box(OPTION.sampled | {"barrier": (80, 100)})
    levels = payoff("down_and_out_call").structure(box).levels
    assert {(each.input, each.barrier) for each in levels} == {("strike", False), ("barrier", True)}
    for written in ("minimum", "count"):
        levels = payoff("no_touch", written=written).structure(Box(MARKET, {"barrier": 95.0})).levels
        assert levels == (Level("spot", 95.0, barrier=True, side=-1.0),)


@pytest.mark.parametrize(
    ("body", "level"),
    [
        ("np.minimum(a / 50, b / 200) > 2", "min(spot_1, 0.25 * spot_2): 100.0"),
        ("np.maximum((a + b) / 2 - strike, 0)", "mean(spot_1, spot_2): strike"),
        ("np.maximum(a - b - 5, 0)", "spot_1 - spot_2: 5.0"),
        ("np.log(np.maximum(a, b) / strike) > np.log(1.1)", "max(spot_1, spot_2): 1.1 * strike"),
    ],
)
def test_levels_lie_along_baskets(tmp_path, body, level):
    (tmp_path / "f.py").write_text(
        "import numpy as np\ndef f(spot, strike, maturity, random):\n"
        "    a, b = (s * np.exp(0.2 * random.brownian([maturity])[0]) for s in spot)\n"
        f"    return {body}\n"
    )
    box = Box({"spot_1": (50, 450), "spot_2": (50, 450), "strike": (90, 110), "maturity": (0.1, 1)})
    structure = PathsPricer(function=f"{tmp_path}/f.py:f").structure(box)
    assert [f"{each.axis}: {each.written()}" for each in structure.levels] == [level]


def test_a_node_of_a_local_volatility_is_no_level_and_time_may_count_up(tmp_path):
    (tmp_path / "f.py").write_text("""import numpy as np
def f(spot, time, random):
    waits = [np.maximum(date - time, 0) for date in (1.0, 2.0)]
    first, last = random.brownian(waits)
    spot = spot + 20 * first
    coupon = (waits[0] > 0) & (spot > 80)
    return coupon + np.maximum(spot + np.interp(spot, [90, 110], [20, 18]) * (last - first) - 100, 0)
""")
    pricer = PathsPricer(function=f"{tmp_path}/f.py:f")
    assert pricer.structure(Box({"spot": (70, 130), "time": (0, 1.9)})).schedule == Schedule(
        "time", (1.0,), 2.0, False
    )
    late = pricer.structure(Box({"spot": (70, 130), "time": (1.1, 1.9)}))
    assert late.levels == (Level("spot", 100.0),)


def test_several_outputs_share_their_paths_and_their_levels(tmp_path):
    (tmp_path / "f.py").write_text("""import numpy as np
def f(spot, maturity, random):
    final = spot + 20 * random.brownian([maturity])[0]
    return {"call": np.maximum(final - 100, 0), "forward": final - 100, "digital": final > 90}
""")
    pricer = PathsPricer(function=f"{tmp_path}/f.py:f", outputs=("digital", "call"), std=2e-3, paths=4096)
    found = pricer.price({"spot": np.array([90.0, 100.0]), "maturity": np.ones(2)}, ["spot"]).named(
        pricer.outputs
    )
    peak = (2 * np.pi) ** -0.5
    assert (found["digital"][0], found["call"][1]) == pytest.approx((0.5, 20 * peak), abs=8e-3)
    assert (found["digital.d_spot"][0], found["call.d_spot"][1]) == pytest.approx((peak / 20, 0.5), rel=0.05)
    assert found["call.std"].max() <= 2e-3
    box = Box({"spot": (80, 120), "maturity": (0.1, 1)})
    assert {level.weight for level in pricer.structure(box).levels} == {90, 100}
    assert (
        pricer.structure(box).lower
        and not pricer.model_copy(update={"outputs": ("call", "forward")}).structure(box).lower
    )
