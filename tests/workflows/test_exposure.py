"""Against a full revaluation that is written out here, from the definitions."""

import gzip
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import asymcli
from asymcli.cli.app import app

DESK = """
import os, signal
from pathlib import Path

import numpy as np
from scipy.special import ndtr

HERE = Path(__file__).parent


def price(product, strike, maturity, time, spot, high):
    with open(HERE / "calls.log", "a") as log:
        print(len(spot), file=log)
    if (HERE / "kill").exists() and time > 0.6 and len(spot) > 100:
        os.kill(os.getppid(), signal.SIGKILL)
    width = 0.2 * np.sqrt(maturity)
    d = np.log(spot / strike) / width - width / 2
    if product == "swap":  # a coupon each half year
        return (spot - strike) * len(np.arange(maturity, 1e-9, -0.5)) * float((HERE / "data.txt").read_text())
    if product == "noisy":
        return spot - strike + np.sin(1e6 * spot)
    if product == "fixing":  # nothing foretells it
        return spot - strike + 30.0 * (time == 0.5) * (abs(spot - 102) < 4)
    return (spot * ndtr(d + width) - strike * ndtr(d)) * (product == "call" or high < 1.25 * strike)
"""
TRADES = pd.DataFrame(
    [
        ("=a", "N", "X", "call", 10, 100, 0.8),
        ("<b>", "N", "Y", "knock-out", -8, 95, 2.0),
        ("c", "N", "X", "swap", 3, 101, 1.4),
        ("d", "S", "Y", "call", 7, 105, 0.5),
        ("e", "S", "X", "knock-out", 9, 103, 1.1),
        ("again", "S", "X", "knock-out", -2, 103, 1.1),
    ],
    columns=["id", "netting_set", "underlying", "product", "quantity", "strike", "maturity"],
)
BOOK = {
    "pricer": {"type": "python", "function": "desk.py:price", "vectorized": True},
    "trades": "trades.csv",
    "paths": "paths.csv",
    "factors": {"spot": "{underlying}", "high": {"column": "{underlying}", "take": "max"}},
    "netting": {"N": {"hazard": 0.02, "recovery": 0.4}, "S": {"hazard": {0.5: 0.01, 1: 0.05}, "recovery": 0}},
    "asof": "2020-01-01",
}
TIMES, COUNT = np.arange(5) / 4, 1000
STEPS = np.random.default_rng(0).normal(0, 0.1, (3, 5, COUNT)) * (TIMES > 0)[:, None]
X, Y, NUMERAIRE = np.exp(STEPS.cumsum(axis=1)) * [[[100]], [[100]], [[1]]]
PATHS = pd.DataFrame(
    {"time": TIMES.repeat(COUNT), "path": np.tile(np.arange(1, COUNT + 1), 5)}
    | {"numeraire": NUMERAIRE.ravel(), "X": X.ravel(), "Y": Y.ravel()}
)
SHUFFLED = PATHS.sample(frac=1, random_state=0).to_csv(index=False)


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    for name, text in {"desk.py": DESK, "book.yaml": yaml.dump(BOOK), "data.txt": "1"}.items():
        Path(name).write_text(text)
    TRADES.to_csv("trades.csv", index=False)
    Path("paths.csv").write_text(SHUFFLED)
    if "command" not in request.node.name:
        monkeypatch.setattr("asymcli.workflows.exposure.write_exposure_report", lambda *arguments: None)


def exposure(*overrides, **options):
    return asymcli.exposure("book.yaml", overrides, **{"jobs": 1} | options)


def calls():
    return sum(map(int, Path("calls.log").read_text().split()))


def true_values(trades=TRADES):
    """By trade, date and path."""
    price, values = runpy.run_path("desk.py")["price"], np.zeros((len(trades), *X.shape))
    for row, trade in enumerate(trades.itertuples()):
        spot = {"X": X, "Y": Y}[trade.underlying]
        for date, time in enumerate(TIMES[trade.maturity > TIMES]):
            market = time, spot[date], spot[: date + 1].max(axis=0)
            values[row, date] = trade.quantity * price(
                trade.product, trade.strike, trade.maturity - time, *market
            )
    return values


def true_figures(trades, name):
    value = true_values(trades)[trades.netting_set == name].sum(axis=0)
    ee, ene = np.maximum(value, 0), np.maximum(-value, 0)
    return np.array([ee.mean(1), ene.mean(1), np.sort(ee)[:, -25], (ee / NUMERAIRE).mean(1)])


def assert_right(result, trades=TRADES, tolerance=1e-3):
    assert result.passed
    for name, found in result.sets.items():
        truth = true_figures(trades, name)
        ours = np.array([found.ee, found.ene, found.pfe, found.discounted_ee])
        assert ours == pytest.approx(truth, abs=tolerance * truth.max())


def test_the_command_gives_the_profiles_the_cva_and_the_cube():
    outcome = CliRunner().invoke(app, ["exposure", "book.yaml", "--json", "-j", "2", "--cube", "cube.csv"])
    result = json.loads(outcome.stdout)
    assert outcome.exit_code == 0 and result["passed"]
    assert result["pricer_calls"] == calls() < 0.1 * result["full_calls"] and result["full_calls"] == 20_006

    table = pd.read_csv(Path(result["path"]) / "exposure.csv").set_index(["netting_set", "time"])
    survival = {"N": np.exp(-0.02 * TIMES), "S": np.exp(-np.cumsum([0, 0.01, 0.01, 0.05, 0.05]) / 4)}
    for name, loss in (("N", 0.6), ("S", 1.0)):
        truth, (low, high) = true_figures(TRADES, name), result["cva_interval"][name]
        assert pytest.approx(truth, abs=3e-4 * truth.max()) == table.loc[name].to_numpy().T
        cva = -loss * truth[3, 1:] @ np.diff(survival[name])
        assert low <= cva <= high < low + 0.01 * cva and result["cva"][name] == pytest.approx(cva, rel=1e-3)

    parts = (
        pd.read_csv(Path(result["path"]) / "trades.csv").groupby("netting_set")[["peak_ee", "peak_pfe"]].sum()
    )
    assert parts.to_numpy() == pytest.approx(table.groupby("netting_set")[["ee", "pfe"]].max().to_numpy())
    page = (Path(result["path"]) / "report.html").read_text()
    assert "&lt;b&gt;" in page and page.count("data:image/png") == 2

    cube = pd.read_csv("cube.csv")
    assert list(cube) == ["#Id", "NettingSet", "DateIndex", "Date", "Sample", "Depth", "Value"]
    assert len(cube) == 6 * (1 + 4 * COUNT) and list(cube.Date.unique()[:2]) == ["2020-01-01", "2020-04-01"]
    net = cube[cube.NettingSet == "S"].groupby(["DateIndex", "Sample"]).Value.sum()
    assert list(net.clip(lower=0).groupby("DateIndex").mean()) == pytest.approx(
        list(table.discounted_ee["S"])
    )


def test_full_is_the_definition_and_its_cube_is_the_one_that_ore_loads():
    result = exposure(full=True, cube="cube.csv.gz")
    assert_right(result, tolerance=1e-12)
    head = gzip.decompress(Path("cube.csv.gz").read_bytes()).decode().splitlines()[:19]
    assert head[0] == "# asof       : 2020-01-01" and head[11:14] == ["# ids        : ", "# <b>", "# =a"]
    cube = pd.read_csv("cube.csv.gz", skiprows=18).query("date > 0").sort_values(["#id", "date", "sample"])
    truth = (true_values() / NUMERAIRE)[np.argsort(TRADES.id.to_numpy()), 1:]
    assert cube.value.to_numpy() == pytest.approx(truth.ravel())


@pytest.mark.parametrize(("product", "maturity"), [("noisy", 0.3), ("fixing", 0.6)])
def test_what_no_fit_can_follow_costs_calls_and_not_accuracy(product, maturity):
    trades = TRADES[:2].assign(product=["call", product], maturity=maturity)
    trades.to_csv("trades.csv", index=False)
    assert_right(exposure("netting=null"), trades)


def test_a_perfect_hedge_and_a_dead_book_have_no_exposure():
    TRADES[-2:].assign(quantity=[5, -5]).to_csv("trades.csv", index=False)
    assert exposure("netting.N=null").cva == {"S": 0.0}
    TRADES.assign(maturity=0).to_csv("trades.csv", index=False)
    assert exposure().pricer_calls == 0


def test_trades_of_one_product_cost_far_less_than_the_first():
    many = TRADES.loc[[0] * 12].assign(
        id=range(12), strike=np.linspace(90, 110, 12), maturity=np.linspace(2, 1.1, 12)
    )
    spent = []
    for trades in (many[:1], many):
        trades.to_csv("trades.csv", index=False)
        assert_right(result := exposure("netting=null", cache=False), trades)
        spent.append(result.pricer_calls)
    assert (spent[1] - spent[0]) / 11 < spent[0] / 4


def test_the_cache_changes_no_result_and_outlives_no_data():
    first, again = exposure(), exposure()
    assert again.cva == first.cva and again.pricer_calls <= 5 * (2 + 6)
    Path("data.txt").write_text("3")
    assert_right(exposure())


def test_a_killed_job_resumes():
    Path("kill").touch()
    command = [sys.executable, "-m", "asymcli", "exposure", "book.yaml", "--full", "-j", "1"]
    assert subprocess.run(command, capture_output=True).returncode == -9
    Path("kill").unlink()
    assert exposure(full=True).cached > 8 * COUNT


def test_a_cluster_gives_the_same_figures():
    distributed = pytest.importorskip("distributed")
    TRADES[:1].to_csv("trades.csv", index=False)
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as cluster:
        remote = exposure("netting.S=null", scheduler=cluster.scheduler_address, cache=False)
    assert remote.cva == exposure("netting.S=null", jobs=2).cva


def test_ores_dump_of_many_columns_from_one_factor_costs_what_one_column_does():
    rate, years = 0.02 + np.log(X[1:] / 100) / 20, np.arange(1, 13)
    dates = (np.datetime64("2020-01-01") + np.array([91, 182, 274, 366])).repeat(COUNT)
    curve = {f"DiscountCurve/EUR/{i}": np.exp(-rate * t).ravel().round(8) for i, t in enumerate(years)}
    dump = pd.DataFrame({"#Date": dates, "Scenario": PATHS.path[: 4 * COUNT], "Numeraire": 1.01} | curve)
    dump.sort_values(["Scenario", "#Date"]).to_csv("paths.csv", index=False)
    names = [f"p{year}" for year in years]
    Path("desk.py").write_text(
        f"def price(strike, {', '.join(names)}):\n    return 1 - p12 - strike * ({' + '.join(names)})"
    )
    Path("trades.csv").write_text("quantity,strike,maturity\n100,0.02,0.9\n")
    factors = f"factors={dict(zip(names, curve, strict=True))}"
    result = exposure("netting=null", "factors=null", factors)
    bonds = np.exp(-rate[..., None] * years)
    ee = np.maximum(100 * (1 - bonds[..., -1] - 0.02 * bonds.sum(axis=-1)), 0).mean(axis=1) * [1, 1, 1, 0]
    assert result.sets["all"].ee == pytest.approx(ee, abs=1e-3) and result.times[0] == 91 / 365
    assert result.prices["fitting"] < 50
    with pytest.raises(asymcli.InputError, match="Give today's date as `asof`"):
        exposure("netting=null", "factors=null", factors, "asof=null")


def test_a_factor_that_moves_on_a_few_paths_is_not_left_out():
    PATHS.assign(Y=1.0 * (PATHS.path > 995) * (PATHS.time > 0)).to_csv("paths.csv", index=False)
    Path("desk.py").write_text("def price(spot, has_defaulted):\n    return spot + 500 * has_defaulted")
    Path("trades.csv").write_text("quantity\n1\n")
    found = exposure("netting=null", "factors=null", "factors={spot: X, has_defaulted: Y}").sets["all"]
    assert found.ee == pytest.approx(X.mean(axis=1) + 2.5 * (TIMES > 0), abs=0.15)


def test_a_function_of_any_keywords_ages_too():
    Path("desk.py").write_text("def price(spot, **others):\n    return spot * others['maturity']")
    Path("trades.csv").write_text("underlying,quantity,maturity\nX,1,0.6\n")
    found = exposure("netting=null", "factors.high=null", full=True).sets["all"]
    assert found.ee == pytest.approx(X.mean(axis=1) * np.maximum(0.6 - TIMES, 0))


def test_today_may_be_one_row_of_a_parquet_file():
    pd.concat([PATHS[:1].assign(path=0), PATHS[COUNT:]]).to_parquet("paths.parquet")
    assert_right(exposure("paths=paths.parquet", full=True), tolerance=1e-12)


@pytest.mark.parametrize(
    ("paths", "trades", "overrides", "message"),
    [
        (PATHS.drop(2006), {}, [], "no row for path 7 at time 0.5$"),
        (PATHS[(PATHS.time < 1) | (PATHS.path < 9)], {}, [], "no row for path 9 at time 1, and 991 more"),
        (pd.concat([PATHS, PATHS[1000:1001]]), {}, [], "rows 1002 and 5002 are both path 1 at time 0.25"),
        (PATHS.drop(columns="path"), {}, [], "needs a column 'path'"),
        (PATHS.assign(numeraire=0), {}, [], "row 2, column 'numeraire': a numeraire must be above 0"),
        (PATHS.assign(time=365 * PATHS.time), {}, [], "It is in years"),
        (PATHS, {"underlying": "Z"}, [], "row 2: for the factor \\w+, .* no column 'Z'"),
        (PATHS, {"netting_set": list("NNnSSS")}, [], "row 4: netting sets 'n' and 'N' look like one"),
        (PATHS, {"high": 130}, [], "the column 'high'"),
        (PATHS, {"Lots": 100}, [], "the column 'Lots' may scale"),
        (PATHS, {}, ["netting.W={hazard: 0.1, recovery: 0}"], "netting.W: no trade has that netting_set"),
        (PATHS, {}, ["netting.N.hazard=2", "netting.N.recovery=40"], "(?s)2 mistakes.*hazard.*recovery"),
        (PATHS, {}, ["factors.spt=X"], "factors.spt: .* did you mean 'spot'"),
    ],
)
def test_bad_input_is_named_before_any_call(paths, trades, overrides, message):
    if paths is not PATHS:
        paths.to_csv("paths.csv", index=False)
    TRADES.assign(**trades).to_csv("trades.csv", index=False)
    with pytest.raises(asymcli.InputError, match=message):
        exposure(*overrides)
    assert not Path("calls.log").exists()
