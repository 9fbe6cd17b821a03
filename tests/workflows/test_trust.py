"""Wherever a run that passed gives a number, it is within the tolerance of the true price."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import asymcli
from asymcli import InputError, OutOfDomain
from asymcli.training import judging as workflow
from tests.workflows import trust
from tests.workflows.trust import call

pytestmark = pytest.mark.usefixtures("no_report")

BOX = {"spot": [80, 120], "vol": [0.1, 0.4]}
QUICK = {"model": {"type": "dnn", "hidden": [10, 10]}, "optimizer": {"steps": 48}}


def of(function, inputs=BOX, *, args=None, pricer=None, **keys):
    pricer = {"type": "python", "function": f"{trust.__file__}:{function}", "args": args or {}} | (
        pricer or {}
    )
    return (
        QUICK
        | {"pricer": pricer, "inputs": inputs, "samples": 200, "sampling": "sobol", "test": {"samples": 400}}
        | keys
    )


def train(config, *overrides):
    return asymcli.train(config, overrides, jobs=1)


def from_rows(tmp_path, rows, price, *overrides):
    pd.DataFrame(rows | {"price": price}).to_csv(tmp_path / "rows.csv", index=False)
    inputs = [name for name in rows if name != "std"]
    return train({"data": {"file": str(tmp_path / "rows.csv"), "inputs": inputs}} | QUICK, *overrides)


def uniform(ranges, count=4000, seed=1):
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(*ends, count) for name, ends in ranges.items()}


def grid(**levels):
    return {name: each.ravel() for name, each in zip(levels, np.meshgrid(*levels.values()), strict=True)}


def served(run, points, truth):
    """The share of the points that get a price, and the largest error among them."""
    errors = np.abs(asymcli.load(run).price(points, outside="blank") - truth)
    return np.isfinite(errors).mean(), np.nanmax(errors, initial=0.0)


@pytest.mark.parametrize("maturities", [[0.1, 2], [0.1, 1, 2], [0.1, 0.1001, 1, 1.0001, 2]])
def test_a_coarse_grid_is_served_only_on_its_levels(tmp_path, maturities):
    rows = grid(spot=np.linspace(80, 120, 81), maturity=maturities)
    run = from_rows(tmp_path, rows, call(vol=0.2, **rows), "tolerance.max=0.01")
    assert run.passed and served(run, rows, call(vol=0.2, **rows)) == (1.0, pytest.approx(0, abs=0.01))
    with pytest.raises(OutOfDomain, match=r"no evidence for a price where maturity is above 0\.1"):
        asymcli.load(run).price(spot=100, maturity=0.3)
    greeks = asymcli.load(run).greeks(spot=100, maturity=2)
    assert np.isnan(greeks["d_maturity"]) and greeks["d_spot"] == pytest.approx(0.5562, abs=2e-3)


def test_a_fine_grid_is_served_between_its_levels(tmp_path):
    rows, points = grid(spot=np.linspace(80, 120, 21), vol=np.linspace(0.1, 0.4, 13)), uniform(BOX)
    run = from_rows(tmp_path, rows, call(**rows), "tolerance.max=0.01")
    share, error = served(run, points, call(**points))
    assert run.passed and share == 1.0
    assert error < 3 * max(each["price"]["max"] for each in run.metrics["between_levels"].values()) < 0.03


@pytest.mark.parametrize(
    "distance",
    [
        lambda x, y: np.abs(x - 0.5) - 0.15,
        lambda x, y: np.hypot(x - 0.5, y - 0.5) - 0.3,
        lambda x, y: 0.5 - np.minimum(x, y),
        lambda x, y: y - x + 0.2,
        lambda x, y: np.ones_like(x),
    ],
    ids=["band", "disc", "corner", "diagonal", "none"],
)
def test_a_hole_in_the_rows_is_outside(tmp_path, distance):
    rows, points = (uniform({"x": [0, 1], "y": [0, 1], "z": [0, 1]}, 1500, seed) for seed in (0, 1))
    rows = {name: column[distance(rows["x"], rows["y"]) > 0] for name, column in rows.items()}
    inside = asymcli.load(from_rows(tmp_path, rows, sum(rows.values()), "optimizer.steps=2")).in_domain(
        points
    )
    assert not inside[distance(points["x"], points["y"]) < -0.1].any()
    assert inside[distance(points["x"], points["y"]) > 0.02].mean() > 0.97


def test_inputs_that_move_together_get_no_greek_unless_the_prices_show_it(tmp_path):
    rows = uniform({"level": [0, 0.06], "slope": [-2e-3, 2e-3], "time": [1, 2]}, 400)
    rows = {"y1": rows["level"], "y2": rows["level"] + rows["slope"], "time": rows["time"]}
    price, point = (
        100 - 7 * rows["y2"] - 300 * rows["y1"] + rows["time"],
        {"y1": 0.03, "y2": 0.03, "time": 1.5},
    )
    in_cents, exact = (
        asymcli.load(from_rows(tmp_path, rows, each)).greeks(point) for each in (price.round(2), price)
    )
    assert np.isnan(in_cents["d_y2"]) and in_cents["d_time"] == pytest.approx(1, abs=0.02)
    assert exact["d_y2"] == pytest.approx(-7, rel=0.01)


@pytest.mark.parametrize("tails", ["auto", "exponential"])
def test_a_tail_is_served_as_far_as_it_is_right(tails):
    model = {"type": "asymptotic-fixed", "tails": tails}
    config = of("capped", {"spot": [40, 180], "strike": 100, "vol": 0.08}, model=model, samples=512)
    run, spot = train(config, "tolerance.max=0.01"), np.geomspace(1, 5000, 4000)
    assert run.passed and served(run, {"spot": spot}, trust.capped(spot, 100, 0.08))[1] < 0.01
    assert asymcli.load(run).in_domain(spot=500) == (tails == "auto")  # no exponential bends to the cap
    assert run.metrics["tails"]["points"] > 0


def test_a_file_has_no_tail_past_its_rows(tmp_path):
    rows = uniform({"spot": [40, 180]}, 300)
    run = from_rows(tmp_path, rows, call(vol=0.08, **rows), "model=asymptotic-fixed")
    assert asymcli.load(run).in_domain(spot=[179, 190]).tolist() == [True, False]


def test_scaling_is_served_as_far_as_the_function_confirms_it():
    inputs, scaling = (
        {"spot": 10, "strike": [8, 12], "vol": [0.1, 0.3]},
        "structure.scales_with=[spot,strike]",
    )
    assert asymcli.load(train(of("call", inputs), scaling)).price(
        spot=5000, strike=5000, vol=0.2
    ) == pytest.approx(398.28, abs=0.1)
    run = train(of("capped", inputs), scaling)
    with pytest.raises(OutOfDomain, match=r"spot = 5000 is outside \[1e-05, 100\]"):
        asymcli.load(run).price(spot=5000, strike=5000, vol=0.2)


def test_a_change_that_no_file_shows_gets_new_labels(monkeypatch):
    config, point = of("reads_the_environment"), {"spot": 100.0, "vol": 0.4}
    prices = []
    for skew in ("0", "1e5"):
        monkeypatch.setenv("SKEW", skew)
        prices.append(asymcli.load(train(config)).price(point))
    assert prices == pytest.approx([call(**point), call(**point) + 1e5 * 0.015**3], abs=0.1)


@pytest.mark.parametrize("function", ["reads_the_environment", "unseeded"])
def test_resuming_is_refused_once_the_labels_are_stale(monkeypatch, function):
    monkeypatch.setenv("SKEW", "0")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(workflow, "assess", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        train(of(function))
    monkeypatch.setenv("SKEW", "0.5")
    with pytest.raises(InputError, match="no longer gives the labels"):
        asymcli.train(resume="latest", jobs=1)
    monkeypatch.setenv("SKEW", "0")
    assert asymcli.train(resume="latest", jobs=1).finished


def test_a_sweep_does_not_reuse_a_stale_cell(monkeypatch):
    runs = []
    for skew in ("0", "0", "1e5"):
        monkeypatch.setenv("SKEW", skew)
        runs.append(asymcli.sweep(of("reads_the_environment"), vary=["seed=1"], jobs=1).cells[0].run.id)
    assert runs[0] == runs[1] != runs[2]


PUT = {"spot": [60, 140], "strike": 100, "vol": [0.1, 0.4], "maturity": 1}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            of("put", PUT, args={"rate": 0.01}, structure={"european": "put"}),
            "at least strike − spot, which is 3.*label there is 3",
        ),
        (of("call", structure={"bounds": {"upper": 20}}), "at most 20, which is 20 .* label there is 2"),
        (of("simulated", structure={"bounds": {"lower": 5}}), "at least 5"),
        (of("with_vega", args={"unit": 0.01}), "d_vol .* about 100 times"),
        (of("with_vega", args={"unit": -1}), "d_vol .* about -1 times"),
        (of("with_vega", args={"unit": 252 / 365}), "d_vol .* about 1.4 times"),
        (of("with_vega", args={"unit": 0}), "d_vol .* no scale mends it"),
    ],
)
def test_a_declaration_that_the_labels_contradict_is_an_error(config, message):
    with pytest.raises(InputError, match=message):
        train(config)


def test_a_line_that_the_labels_leave_is_an_error():
    lines = "model.asymptotes={lower: {slope: 0, intercept: 0}, upper: {slope: 0.8, intercept: 5}}"
    with pytest.raises(InputError, match=r"the upper line is 8\.9.* label there is 9\.9"):
        train("black-scholes", lines, "model.limits=[5,15]", "samples=256")


def test_single_payoffs_may_break_a_bound_that_their_mean_keeps(tmp_path):
    rows = uniform({"spot": [50, 200]}, 2000)
    payoffs = np.maximum(rows["spot"] * np.random.default_rng(0).lognormal(-0.045, 0.3, 2000) - 100, 0)
    rows |= {"strike": np.full(2000, 100.0), "maturity": np.ones(2000)}
    assert from_rows(tmp_path, rows, payoffs, "structure.european=call", "optimizer.steps=4").finished
    with pytest.raises(InputError, match="at least spot − strike"):
        from_rows(tmp_path, rows, 0.5 * payoffs, "structure.european=call")


def test_a_miss_is_refused_wherever_the_model_goes(tmp_path):
    run = train(of("call"), "tolerance.max=1e-12")
    copy = shutil.copy(run.model_path, tmp_path)
    (tmp_path / "points.csv").write_text("spot,vol\n100,0.2\n")
    for use in (
        lambda **force: asymcli.load(run, **force),
        lambda **force: asymcli.load(copy, **force),
        lambda **force: asymcli.predict(run, tmp_path / "points.csv", tmp_path / "out.csv", **force),
    ):
        with pytest.raises(InputError, match=r"missed its tolerance.*--force"):
            use()
        assert use(force=True)


def test_only_a_later_miss_of_its_own_tolerance_inside_its_domain_refuses_a_run(tmp_path):
    run = train(of("call"), "tolerance.max=0.05")
    for stricter in ("tolerance.max=1e-12", "test.inputs.spot=[20,400]"):
        assert asymcli.evaluate(run, [stricter], jobs=1).passed is False
        assert asymcli.load(run).function.passed
    (tmp_path / "other.csv").write_text("spot,vol,price\n100,0.2,9\n")
    asymcli.evaluate(run, data=tmp_path / "other.csv")
    for source in (run, run.model_path):
        with pytest.raises(InputError, match="missed its tolerance in evaluation 3"):
            asymcli.load(source)


@pytest.mark.parametrize(("function", "args"), [("seeds_itself", {}), ("simulated", {"seed": 42})])
def test_paths_that_all_labels_share_count_as_error(function, args):
    run, points = train(of(function, args=args), "tolerance.rmse=0.1"), uniform(BOX)
    truth = np.sqrt(np.mean((run.surrogate(force=True).price(points) - call(**points)) ** 2))
    assert not run.passed and run.metrics["label_noise"]["shared"]
    assert 0.5 < truth < run.metrics["verdict"][0]["measured"] < 2 * truth


@pytest.mark.parametrize("states_error", [True, False])
def test_a_simulation_is_judged_on_the_surrogates_own_error(states_error):
    config, points = of("simulated", args={"states_error": states_error}, samples=2048), uniform(BOX)
    run = train(config, "tolerance.rmse=0.1")
    truth = np.sqrt(np.mean((asymcli.load(run).price(points) - call(**points)) ** 2))
    assert run.passed and truth < 0.1 < run.metrics["price"]["rmse"]
    assert run.metrics["label_noise"]["state"] == "present"
    assert asymcli.evaluate(run, ["tolerance.rmse=0.1"], seed=1, jobs=1).passed and asymcli.load(run)


def test_noise_does_not_hide_a_poor_fit():
    run = train(of("simulated", samples=16), "tolerance.rmse=0.1", "test.samples=100", "optimizer.steps=2")
    assert run.passed is False


def test_a_file_of_noisy_prices_is_judged_net_of_their_noise(tmp_path):
    rows, noise = uniform(BOX, 8000), np.random.default_rng(0).normal(0, 0.2, 8000)
    columns, keys = (
        rows | {"std": np.full(8000, 0.2)},
        ("data.std=std", "tolerance.rmse=0.1", "optimizer.steps=16"),
    )
    assert from_rows(tmp_path, columns, call(**rows) + noise, *keys).passed
    assert not from_rows(tmp_path, columns, call(**rows) + 0.2, *keys).passed


@pytest.mark.parametrize("days", [365, 252])
def test_a_maturity_in_whole_days_is_differenced_by_a_day(days):
    config = of("whole_days", BOX | {"maturity": [0.25, 2]}, args={"days": days}, samples=1024)
    run = train(config, "tolerance.greeks.d_maturity.p99=0.5", "structure={levels: {}, dates: {}}")
    assert run.passed and run.metrics["details"]["d_maturity"]["size"] == pytest.approx(4.6, rel=0.15)


def test_at_expiry_the_price_is_the_payoff_and_only_its_slopes_are_given():
    inputs = {"spot": [60, 140], "strike": 100, "maturity": [0, 1], "rate": 0.05, "vol": 0.2}
    run = train(
        QUICK | {"pricer": {"type": "american", "option": "put"}, "inputs": inputs},
        "samples=200",
        "test.samples=50",
    )
    greeks = asymcli.load(run).greeks(spot=[90, 100, 110, 100], maturity=[0, 0, 0, 1e-9], order=2)
    assert greeks["price"][:3].tolist() == [10, 0, 0] and greeks["d_spot"][:3].tolist() == [-1, -1, 0]
    assert np.isnan([greeks["d_spot"][3], *greeks["d2_spot"], *greeks["d_maturity"]]).all()


def test_where_the_pricer_fails_is_reported_and_outside():
    run, points = (
        train(of("fails_in_a_corner", pricer={"on_failure": "skip"}), "tolerance.max=0.05"),
        uniform(BOX),
    )
    inside, failing = asymcli.load(run).in_domain(points), np.isnan(trust.fails_in_a_corner(**points))
    assert run.passed and not inside[failing].any() and inside[~failing].mean() > 0.98
    assert "returned price = nan. Most lie at" in run.metrics["notes"][0]
    assert asymcli.evaluate(run, jobs=1).passed


def test_a_european_option_is_judged_in_vol(tmp_path):
    inputs = {"spot": 1, "strike": [0.5, 2], "maturity": [0.1, 2], "vol": [0.1, 0.4]}
    run = train(
        QUICK | {"pricer": "black-scholes", "inputs": inputs, "samples": 200, "sampling": "sobol"},
        "tolerance.vol.max=0.5",
        "test.samples=2000",
    )
    points = uniform({name: inputs[name] for name in ("strike", "maturity", "vol")}, 20_000)
    width = points["vol"] * np.sqrt(points["maturity"])
    quoted = np.abs(-np.log(points["strike"]) / width + width / 2) < 2.326
    errors = np.abs(np.nan_to_num(asymcli.load(run, force=True).implied_vol(points)) - points["vol"])[quoted]
    assert run.metrics["vol"]["mean"] == pytest.approx(errors.mean(), rel=0.25)
    assert run.metrics["details"]["vol"]["points"] == pytest.approx(2000 * quoted.mean(), rel=0.06)
    assert run.metrics["verdict"][0]["name"] == "vol.max"
    (tmp_path / "points.csv").write_text("strike,maturity,vol\n1,1,0.2\n")
    asymcli.predict(run, tmp_path / "points.csv", tmp_path / "out.csv", vol=True, force=True)
    assert pd.read_csv(tmp_path / "out.csv")["implied_vol"][0] == pytest.approx(0.2, abs=0.02)


def test_one_call_labels_a_smile(tmp_path):
    source = (
        "def f(strike, vol): return print(len(strike), file=open(__file__ + '.log', 'a')) or vol / strike"
    )
    (tmp_path / "smile.py").write_text(source)
    pricer = {"type": "python", "function": f"{tmp_path / 'smile.py'}:f", "per_call": {"strike": 16}}
    run = train(
        of("call", {"strike": [1, 2], "vol": [1, 2]}, samples=640) | {"pricer": pricer},
        "test.samples=320",
        "structure={levels: {}, dates: {}}",
    )
    sizes = Path(f"{tmp_path / 'smile.py'}.log").read_text().split()
    assert sizes.count("16") == (640 + 320) // 16 and run.metrics["pricer_calls"] == len(sizes)
    assert run.metrics["price"]["max"] < 1e-3


def test_a_pass_on_part_of_the_box_serves_that_part(tmp_path):
    run = train(of("call"), "tolerance.max=0.05", "test.inputs.spot=[90,120]")
    assert asymcli.load(run).in_domain(spot=[89, 90, 120, 121], vol=0.2).tolist() == [
        False,
        True,
        True,
        False,
    ]
    rows, near = uniform(BOX, 600), uniform(BOX | {"spot": [95, 120]}, 200)
    pd.DataFrame(near | {"price": call(**near)}).to_csv(tmp_path / "test.csv", index=False)
    run = from_rows(tmp_path, rows, call(**rows), "tolerance.max=0.05", f"data.test={tmp_path / 'test.csv'}")
    assert asymcli.load(run).in_domain(spot=[90, 96, 119.9], vol=0.2).tolist() == [False, True, True]


def test_an_evaluation_asks_about_a_column_that_may_be_the_spot(tmp_path):
    inputs = {"spot": 100, "strike": [70, 130], "maturity": 1, "vol": [0.1, 0.4]}
    run = train({"pricer": "black-scholes", "inputs": inputs}, "samples=64", "test.samples=32")
    (tmp_path / "test.csv").write_text("Underlying,strike,vol,price\n110,100,0.2,14.29201\n")
    with pytest.raises(InputError, match="'Underlying' may be meant as 'spot'"):
        asymcli.evaluate(run, data=tmp_path / "test.csv")
    mapped = asymcli.evaluate(run, data=tmp_path / "test.csv", columns=["spot=Underlying"])
    assert mapped.metrics["price"]["max"] < 1e-5


def test_staleness_that_shows_only_in_the_test_points_gets_new_labels_too(monkeypatch):
    config = of("reads_the_environment")
    monkeypatch.setenv("SKEW", "0")
    train(config)
    monkeypatch.setenv("SKEW", "1e5")
    monkeypatch.setattr(
        "asymcli.labels.oracle.Oracle.confirms",
        lambda _, known, count: len(known[0][0]) < 400 or np.isnan(known[0][1].price).all(),
    )
    assert asymcli.load(train(config)).price(spot=100, vol=0.4) == pytest.approx(
        call(100, 0.4) + 0.3375, abs=0.1
    )
