import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
import yaml
from typer.testing import CliRunner

import asymcli
from asymcli.cli.app import app

DESK = """
import os, signal, time
from math import exp, sqrt
from pathlib import Path
from statistics import NormalDist

HERE = Path(__file__).parent


def price(product, spot, vol, rate, barrier=None, dates=2, short=False, seed=None):
    with open(HERE / "calls.log", "a") as log:
        print(product, spot, vol, rate, barrier, seed, file=log)
    if (HERE / "kill").exists():
        time.sleep(0.011)
        if len((HERE / "calls.log").read_text().splitlines()) == 40:
            os.kill(os.getppid(), signal.SIGKILL)
    if product == "fragile" and spot > 104:
        raise ValueError("no grid")
    d = (spot - 100) / (100 * vol)
    call = 100 * vol * (d * NormalDist().cdf(d) + NormalDist().pdf(d))
    value = spot - 100 * exp(-rate) if product == "forward" else call * (barrier is None or spot < barrier)
    scale = float((HERE / "data.txt").read_text()) if product == "forward" else 1
    return scale * value * len(range(dates)) * (-1 if short else 1)
"""
TRADES = """id,underlying,product,quantity,spot,vol,barrier,dates,short
=a,X,call,10,100,0.2,,1,false
<b>,Y,call,-5,95,0.3,102,3,
c,Y,forward,7,101,0.2,,,TRUE
again,X,call,4,100,0.2,,1,false
closed,X,call,0,90,0.2,,,
"""
BOOK = {
    "pricer": {"type": "python", "function": "desk.py:price"},
    "trades": "trades.csv",
    "inputs": {"rate": 0.03},
    "scenarios": "scenarios.csv",
    "shocks": {
        "spot": {"column": "{underlying}", "kind": "relative"},
        "vol": {"column": "vol", "kind": "log"},
        "rate": {"column": "rate", "kind": "level"},
    },
}
MOVES = pd.DataFrame(
    np.random.default_rng(0).normal([0, 0, 0, 0.03], [0.03, 0.03, 0.05, 0.002], (600, 4)).round(6),
    columns=["X", "Y", "vol", "rate"],
    index=pd.Index([f"day {day}" for day in range(600)], name="name"),
)


@pytest.fixture(autouse=True)
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "desk.py": DESK,
        "trades.csv": TRADES,
        "book.yaml": yaml.dump(BOOK),
        "data.txt": "1",
    }.items():
        Path(name).write_text(text)
    MOVES.to_csv("scenarios.csv")


def risk(*overrides, **options):
    return asymcli.risk("book.yaml", overrides, **{"jobs": 1} | options)


def calls():
    return Path("calls.log").read_text().splitlines()


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.fixture
def without_report(monkeypatch):
    monkeypatch.setattr("asymcli.workflows.risk.write_risk_report", lambda *arguments: None)


def true_pnls():
    """A row for each trade."""

    def call(spot, vol):
        return ql.bachelierBlackFormula(ql.Option.Call, 100, spot, 100 * vol)

    def values(x, y, vol, rate):
        first, spot = call(100 * (1 + x), 0.2 * np.exp(vol)), 95 * (1 + y)
        forward = 101 * (1 + y) - 100 * np.exp(-rate)
        return [10 * first, -15 * call(spot, 0.3 * np.exp(vol)) * (spot < 102), -14 * forward, 4 * first, 0]

    return (np.array([values(*row) for row in MOVES.to_numpy()]) - values(0, 0, 0, 0.03)).T


def test_the_command_gives_the_full_revaluations_figures_and_its_files():
    outcome = CliRunner().invoke(app, ["risk", "book.yaml", "--json", "-j", "2"])
    result, truth = json.loads(outcome.stdout), true_pnls()
    tail = np.argsort(truth.sum(axis=0))[:6]
    losses = -truth.sum(axis=0)[tail]
    assert outcome.exit_code == 0 and result["passed"]
    assert (result["var"], result["es"]) == pytest.approx((losses[-1], losses.mean()), rel=1e-12)
    assert result["pricer_calls"] == len(calls()) == len(set(calls())) + 4 < 0.2 * result["full_calls"] == 601
    assert 0.04 < result["checked"]["finds"] <= 0.05 and result["checked"]["spearman"] > 0.99

    pnl, trades = (pd.read_csv(Path(result["path"]) / name) for name in ("pnl.csv", "trades.csv"))
    assert list(pnl.scenario) == list(MOVES.index) and pnl.exact[tail].all() and not pnl.exact.all()
    assert list(pnl.pnl) == pytest.approx(truth.sum(axis=0), abs=5e-4 * result["var"])
    assert list(trades.id) == ["'=a", "<b>", "c", "again", "closed"] and list(trades.underlying) == list(
        "XYYXX"
    )
    assert list(trades.shortfall) == pytest.approx(-truth[:, tail].mean(axis=1))
    assert trades.share.sum() == pytest.approx(1) and list(trades.calls[3:]) == [0, 2]
    page = (Path(result["path"]) / "report.html").read_text()
    assert "&lt;b&gt;" in page and MOVES.index[tail[0]] in page and page.count("data:image/png") == 2
    assert len({line.split()[-1] for line in calls()}) == 4  # a seed for each contract


def test_a_missed_tolerance_is_exit_status_one(without_report):
    outcome = CliRunner().invoke(app, ["risk", "book.yaml", "max_calls=10", "tolerance=1e-9", "-j", "1"])
    assert outcome.exit_code == 1 and "FAILED" in outcome.stdout


def test_full_is_exact_and_uses_no_earlier_price(without_report):
    MOVES[:100].to_csv("scenarios.csv")
    _, full = risk(), risk(full=True)
    assert full.exact.all() and full.pnl == pytest.approx(true_pnls().sum(axis=0)[:100], abs=1e-10)
    assert full.cached == risk(full=True).cached == 0


def test_a_second_job_pays_only_for_the_tail_the_check_and_a_new_trade(without_report):
    first = risk()
    Path("calls.log").unlink()
    again = risk()
    assert (again.pnl == first.pnl).all() and again.pricer_calls < first.pricer_calls
    priced = {float(line.split()[1]) for line in calls() if line.startswith("forward")}
    assert priced >= set(101 * (1 + MOVES.Y.iloc[[*again.tail, *again.check.scenarios]]))
    edit("trades.csv", "closed", "new,X,call,1,97,0.25,,1,\nclosed")
    spent = risk().by_trade["calls"]
    assert spent.sum() - spent[4] < again.pricer_calls + 10


def test_data_that_changes_only_the_tail_is_never_stale(without_report):
    edit("desk.py", "    return scale", "    scale = scale if spot > 107 else 1\n    return scale")
    before = risk()
    Path("data.txt").write_text("3")
    assert before.es != risk().es == pytest.approx(risk(cache=False).es)


@pytest.mark.parametrize(
    ("draw", "overrides"),
    [
        ("np.random.default_rng().normal()", []),
        ("SHARED.normal()", []),
        ("np.random.default_rng(0).normal(size=len(spot))", ["pricer.vectorized=true"]),
    ],
)
def test_a_simulation_that_does_not_repeat_itself_is_asked_for_a_seed(draw, overrides):
    header = "import numpy as np\nSHARED = np.random.default_rng(0)\n"
    Path("desk.py").write_text(f"{header}def price(spot, vol, rate):\n    return spot + {draw}")
    Path("trades.csv").write_text("underlying,quantity,spot,vol\nX,1,100,0.2\n")
    with pytest.raises(asymcli.InputError, match=r"row 2: the function gave .* `seed`"):
        risk(*overrides, jobs=2)


def test_a_closed_book_has_no_risk():
    Path("trades.csv").write_text("underlying,product,quantity,spot,vol\nX,call,0,100,0.2\n")
    result = risk()
    assert (result.var, result.es, result.pricer_calls, result.passed) == (0, 0, 2, True)


def test_data_that_one_trade_reads_is_never_stale(without_report):
    risk()
    Path("data.txt").write_text("3")
    assert risk().pnl == pytest.approx(np.array([1, 1, 3, 1, 1]) @ true_pnls(), abs=0.2)


@pytest.mark.parametrize("full", [[], ["--full"]])
def test_a_killed_job_loses_no_finished_call(without_report, full):
    Path("kill").touch()
    killed = subprocess.run(
        [sys.executable, "-m", "asymcli", "risk", "book.yaml", "-j", "1", *full], capture_output=True
    )
    Path("kill").unlink()
    assert killed.returncode == -9 and risk(full=bool(full)).cached == 39 - 2 * 4


def test_other_processes_and_a_cluster_give_the_same_pnl(without_report, monkeypatch):
    monkeypatch.setattr("asymcli.workflows.risk._TRADES_A_FITTER", 1)
    monkeypatch.setattr("asymcli.book.revaluation._GROUP", 2)
    local = risk()
    assert (risk(jobs=2).pnl == local.pnl).all()
    distributed = pytest.importorskip("distributed")
    where = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **where) as cluster:
        remote = risk(scheduler=cluster.scheduler_address, cache=False)
    assert (remote.pnl == local.pnl).all()


def test_a_built_in_pricer_takes_its_settings_from_the_table(without_report):
    Path("trades.csv").write_text(
        "Option;Quantity;Strike;underlying\nCall;2;99,5;X\nput;-1;90;Y\nPUT;-2;90;y\n"
    )
    market = "inputs={spot: 100, vol: 0.2, maturity: 1, rate: 0}"
    result = risk(
        "pricer=black-scholes",
        market,
        "shocks.rate=null",
        "shocks.vol.kind=absolute",
        "shocks.vol.column=rate",
    )

    def value(x, y, vol):
        call = ql.blackFormula(ql.Option.Call, 99.5, 100 * (1 + x), 0.2 + vol)
        return 2 * call - 3 * ql.blackFormula(ql.Option.Put, 90, 100 * (1 + y), 0.2 + vol)

    truth = [value(x, y, vol) - value(0, 0, 0) for x, y, _, vol in MOVES.to_numpy()]
    assert result.pnl == pytest.approx(truth, abs=result.allowed / 2)


def test_a_vectorized_function_gets_arrays_and_one_trades_text(without_report):
    source = (
        "def price(product, spot, **others):\n    return spot.copy() ** {'call': 2, 'forward': 1}[product]"
    )
    Path("desk.py").write_text(source)
    x, y = 1 + MOVES.X, 1 + MOVES.Y
    truth = 14e4 * (x**2 - 1) - 5 * 95**2 * (y**2 - 1) + 707 * (y - 1)
    result = risk("pricer.vectorized=true")
    assert result.pnl == pytest.approx(truth.to_numpy(), abs=result.allowed / 2)


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        (("c,Y", "c,Z"), [], r"trades.csv, row 4: for the shock to spot, .*scenarios.csv has no column 'Z'"),
        (("c,Y", "c,"), [], "row 4, column 'underlying': the cell is empty"),
        (("-5,95", "-5,9x"), [], "row 3, column 'spot': '9x' is not a number"),
        (("-5,95", "-5,"), [], "row 3, column 'spot': the cell is empty"),
        (("3,\n", "3,maybe\n"), [], "row 3, column 'short': 'maybe' is not true or false"),
        (("again,X,call", "again,X,Call"), [], "row 5, column 'product': 'Call' and 'call' look like one"),
        (("barrier", "barier"), [], "'barier' may be meant as 'barrier'"),
        (("closed", "Total"), [], "row 6, column 'id': 'Total' looks like a summary"),
        (("quantity", "amount"), [], "no column 'quantity'"),
        (None, ["shocks.vol.kind=level"], r"row 2, under .*scenarios.csv, row 4: .* takes vol from 0.2 to -"),
        (
            None,
            ["confidence=0.999"],
            "600 scenarios are too few for a confidence of 0.999, which needs 1,000",
        ),
        (None, ["shocks.spt={column: X, kind: log}"], "shocks.spt: .* did you mean 'spot'"),
        (None, ["shocks.spot.column={place}"], "trades.csv has no column 'place'"),
        (None, ["inputs.rate=low"], "inputs.rate: expected a number"),
        (None, ["pricer.on_failure=skip"], "no trade or scenario of a book may be skipped"),
        (None, ["confidence=99", "pricer=nope", "trade=x"], r"(?s)3 mistakes.*pricer.*confidence.*'trades'"),
    ],
)
def test_bad_input_is_named_before_any_call(change, overrides, message):
    if change:
        edit("trades.csv", *change)
    with pytest.raises(asymcli.InputError, match=message):
        risk(*overrides)
    assert not Path("calls.log").exists()


OPTIONS = pd.DataFrame(
    {"underlying": "X", "quantity": [1, 2], "spot": 100, "strike": 90, "maturity": 1, "vol": 0.2}
)


@pytest.mark.parametrize(
    ("trades", "moves", "message"),
    [
        ({"vol": 20}, {}, "vol is typically 20, which as a decimal is 2000%. Write 0.2"),
        ({"rate": 3}, {}, "rate is typically 3"),
        ({"B/S": ["Buy", "Sell"]}, {}, "'B/S' marks some trades as sold"),
        ({}, {"X": 1 + MOVES.X}, "'X' looks like levels of spot"),
        ({}, {"rate": 100 * MOVES.rate}, "'rate' is typically 3"),
        ({}, {"vol": 100 * MOVES.vol}, "'vol' is typically 5.* `scale: 0.01`"),
    ],
)
def test_wrong_units_and_signs_give_no_var(trades, moves, message):
    OPTIONS.assign(**trades).to_csv("trades.csv", index=False)
    MOVES.assign(**moves).to_csv("scenarios.csv")
    with pytest.raises(asymcli.InputError, match=message):
        risk("pricer=black-scholes")


def test_a_trade_that_cannot_be_priced_names_both_rows():
    edit("trades.csv", "forward", "fragile")
    with pytest.raises(
        asymcli.PricerError, match=r"trades.csv, row 4, under .*, row \d+: .* no grid"
    ) as caught:
        risk("pricer.retries=0")
    row = int(str(caught.value).split("row ")[2].split(":")[0])
    assert 101 * (1 + MOVES.Y.iloc[row - 2]) > 104
