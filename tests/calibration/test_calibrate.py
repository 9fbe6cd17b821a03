import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from typer.testing import CliRunner

import asymcli
from asymcli.cli.app import app
from asymcli.workflows import calibrate as workflow
from benchmarks.quantlib_heston import QuantLibHeston, laguerre
from tests.calibration.chains import DIVIDEND, FACTS, HESTON, RATE, SPOT, VOL, chain, saved

CONTRACT = {"maturity": [0.2, 2], "vol": [0.1, 0.5]}
OWN_PRICER = """
from math import log
from statistics import NormalDist

def put(spot, strike, maturity, vol):
    d1 = log(spot / strike) / (vol * maturity**0.5) + 0.5 * vol * maturity**0.5
    return strike * NormalDist().cdf(vol * maturity**0.5 - d1) - spot * NormalDist().cdf(-d1)
"""


@pytest.fixture
def calibrate(tmp_path, monkeypatch):
    """Without the report, which takes most of the time."""
    monkeypatch.setattr(workflow, "write_calibration_report", lambda *_: None)
    return lambda run, table, *keys, **options: asymcli.calibrate(
        run, saved(tmp_path, table), keys, jobs=1, **options
    )


def flat_vols():
    return chain()[["maturity", "strike", "option"]].assign(implied_vol=VOL)


def test_known_parameters_come_back_though_the_surrogate_is_rough(heston, calibrate):
    alone, verified = calibrate(heston, chain(), verify=False), calibrate(heston, chain())
    assert alone.parameters != pytest.approx(HESTON, rel=3e-3) and not alone.verified
    assert verified.parameters == pytest.approx(HESTON, rel=1e-3) and verified.verified
    assert verified.rmse < 3e-6 and not verified.at_bound + verified.undetermined
    assert verified.quotes == {"used": 36, "dropped": {"in the money": 36}}


def test_the_command_reports_the_slow_pricers_error_and_every_quote(heston, tmp_path):
    quotes = chain().drop(columns=["price", "implied_vol"])
    quotes.loc[1, "bid"], quotes.loc[3, "ask"], quotes.loc[70, "maturity"] = 0.0, 0.01, 2.1
    quotes.loc[0, ["bid", "ask"]], quotes.loc[32, ["bid", "ask"]] = 1.0, 12.0
    quotes.loc[21, "strike"] = np.nan
    path = saved(tmp_path, quotes).rename(tmp_path / "<b>.csv")
    done = CliRunner().invoke(app, ["calibrate", str(heston.path), str(path), "fix.rho=-0.8", "--json"])
    result = json.loads(done.stdout)
    folder = tmp_path / "runs" / result["path"]
    table = pd.read_csv(folder / "quotes.csv")
    assert table.row.tolist() == list(range(2, 74))
    assert table.reason[[0, 1, 3, 21, 32, 70]].tolist() == [
        "arbitrage", "zero bid", "crossed", "no strike", "arbitrage", "outside the domain: maturity"
    ]  # fmt: skip
    assert result["quotes"] == {"used": table.used.sum(), "dropped": table.reason.value_counts().to_dict()}

    used = table[table.used]
    market = {"spot": SPOT, "rate": RATE, "dividend": DIVIDEND} | result["parameters"]
    calls = QuantLibHeston(laguerre(160)).calls(
        {n: c.to_numpy() for n, c in used.assign(**market).iloc[:, 4:].items()}
    )
    vols = [
        ql.blackFormulaImpliedStdDev(ql.Option.Call, q.strike, q.forward, call, q.discount, 0.0, 0.2, 1e-12)
        / q.maturity**0.5
        for q, call in zip(used.itertuples(), calls, strict=True)
    ]
    errors = vols - used.market_vol
    assert result["parameters"]["rho"] == -0.8 and result["rmse"] > 1e-3
    assert [result["rmse"], result["max"]] == pytest.approx(
        [(errors**2).mean() ** 0.5, errors.abs().max()], abs=1e-6
    )
    assert json.loads((folder / "calibration.json").read_text()).items() >= result.items()
    page = (folder / "report.html").read_text()
    assert "&lt;b&gt;.csv" in page and "<b>.csv" not in page and page.count("<img") == 1


def test_bounds_and_what_one_smile_cannot_tell(heston, calibrate):
    assert {"vol_of_vol", "rho"} <= set(calibrate(heston, flat_vols(), *FACTS).at_bound)
    one_smile = calibrate(heston, chain(), "maturity=[1, 1.1]")
    assert {"v0", "kappa"} <= set(one_smile.undetermined) and one_smile.quotes["used"] == 9


def test_a_market_outside_the_box_gets_the_command_for_a_wider_run(quick_run, calibrate):
    inputs = {"spot": 1, "strike": [0.9, 1.1], "maturity": [0.5, 2], "vol": [0.1, 0.2]}
    narrow = quick_run({"pricer": "black-scholes", "inputs": inputs})
    with pytest.raises(asymcli.InputError, match=r"asymcli train \S+ .*inputs.maturity=\[0.29,2\]"):
        calibrate(narrow, flat_vols(), *FACTS, "maturity=[0, 0.4]")
    _, _, config, *keys = shlex.split(calibrate(narrow, flat_vols(), *FACTS).wider)
    result = calibrate(asymcli.train(config, keys, jobs=1), flat_vols(), *FACTS)
    assert result.parameters["vol"] == pytest.approx(VOL, abs=1e-5)
    assert result.quotes["used"] == 36 and result.wider is None


def test_stub_quotes_do_not_move_the_fit(heston, calibrate):
    quotes = chain().drop(columns=["price", "implied_vol"])
    stubs = quotes.loc[[1, 3, 16, 19, 52]].assign(bid=0.01, ask=30.0)
    for table in (pd.concat([stubs, quotes]), stubs.combine_first(quotes)):
        result = calibrate(heston, table)
        assert (
            result.parameters == pytest.approx(HESTON, rel=2e-3) and result.quotes["dropped"]["too wide"] == 5
        )


def test_the_command_takes_several_files_among_its_keys(heston, tmp_path):
    paths = [tmp_path / f"option={kind}.csv" for kind in ("call", "put")]
    for path, (_, side) in zip(paths, chain().groupby("option"), strict=True):
        side.to_csv(path)
    arguments = [str(heston.path), str(paths[0]), "fix.kappa=2", str(paths[1]), "--json"]
    result = json.loads(CliRunner().invoke(app, ["calibrate", *arguments]).stdout)
    assert result["parameters"] == pytest.approx(HESTON, rel=1e-3)
    assert pd.read_csv(tmp_path / "runs" / result["path"] / "quotes.csv").file.nunique() == 2


def test_the_summary_shows_both_sides_of_an_overruled_key(heston, tmp_path, monkeypatch):
    monkeypatch.setattr(workflow, "write_calibration_report", lambda *_: None)
    done = CliRunner().invoke(
        app, ["calibrate", str(heston.path), str(saved(tmp_path, chain())), "rate=0.07"]
    )
    assert re.search(r"contradict.*\n  The rate given is 0.07 .* shows 0.0400, which is used", done.stdout)


def test_standard_errors_match_the_scatter_of_fits_to_noisy_quotes(heston, calibrate):
    random, vols = np.random.default_rng(0), chain()[["maturity", "strike", "implied_vol"]]
    noisy = [vols.assign(implied_vol=vols.implied_vol + random.normal(0, 1e-3, len(vols))) for _ in range(30)]
    fits = [calibrate(heston, quotes, *FACTS, verify=False) for quotes in noisy]
    scatter, claimed = (
        pd.DataFrame(f.parameters for f in fits).std(),
        pd.DataFrame(f.std for f in fits).mean(),
    )
    assert (scatter / claimed).to_numpy() == pytest.approx(1.0, abs=0.3)


def test_weights_let_good_quotes_lead(heston, calibrate):
    quotes = chain().drop(columns=["price", "implied_vol"])
    poor = quotes.strike == 220
    quotes.loc[poor, "ask"] += 1.0
    assert calibrate(heston, quotes, *FACTS).parameters != pytest.approx(HESTON, rel=0.03)
    assert calibrate(heston, quotes, *FACTS, "weights=spread").parameters == pytest.approx(HESTON, rel=0.01)
    weighted = quotes.assign(weight=np.where(poor, 1e-4, 1.0))
    assert calibrate(heston, weighted, *FACTS).parameters == pytest.approx(HESTON, rel=2e-3)


@pytest.mark.parametrize(
    ("option", "inputs"),
    [
        ("put", {"spot": [70, 140], "strike": 100, "rate": [0.05, 0.08]}),
        ("call", {"spot": [0.9, 1.1], "strike": [0.8, 1.4], "rate": 0.1, "dividend": [0, 0.05]}),
    ],
)
def test_any_box_that_scales_to_the_quotes_will_do(option, inputs, quick_run, calibrate):
    run = quick_run({"pricer": {"type": "black-scholes", "option": option}, "inputs": CONTRACT | inputs})
    result = calibrate(run, chain(american=True), f"spot={SPOT}")
    assert result.parameters["vol"] == pytest.approx(VOL, abs=2e-5) and result.max < 1e-4
    assert result.quotes["used"] == 36 and "American" in " ".join(result.notes)


def test_an_american_run_fits_the_quotes_of_its_own_type(quick_run, calibrate):
    inputs = {"spot": 1, "strike": [0.7, 1.3], "rate": [0.02, 0.05], "dividend": DIVIDEND}
    run = quick_run({"pricer": {"type": "american", "option": "put"}, "inputs": CONTRACT | inputs})
    for quotes in (chain(american=True), flat_vols()):
        result = calibrate(run, quotes, *FACTS)
        assert result.parameters["vol"] == pytest.approx(VOL, abs=1e-5) and result.max < 5e-5
        assert result.quotes == {"used": 36, "dropped": {"the other option type": 36}}
    with pytest.raises(asymcli.InputError, match=r"outside the domain: rate.*run's rate is \[0.02, 0.05\]"):
        calibrate(run, flat_vols(), f"spot={SPOT}", "rate=0.01")


def test_the_users_own_function_with_nothing_declared(quick_run, calibrate, tmp_path):
    (tmp_path / "own.py").write_text(OWN_PRICER)
    pricer = {"type": "python", "function": f"{tmp_path}/own.py:put"}
    run = quick_run({"pricer": pricer, "inputs": CONTRACT | {"spot": [190, 220], "strike": [150, 250]}})
    result = calibrate(run, flat_vols(), *FACTS)
    assert result.verified and result.parameters["vol"] == pytest.approx(VOL, abs=2e-6)
    with pytest.raises(asymcli.InputError, match=r"scales_with: \[spot, strike\]"):
        calibrate(run, flat_vols(), "spot=150", "rate=0")
    (tmp_path / "own.py").unlink()
    with pytest.raises(asymcli.InputError, match="--no-verify"):
        calibrate(run, flat_vols(), *FACTS)


def test_a_run_on_a_file_of_vols_is_not_verified(quick_run, calibrate, tmp_path):
    random = np.random.default_rng(0).uniform([0.6, 0.1, 0.1, -0.3], [1.4, 2.0, 0.5, 0.0], (800, 4))
    rows = pd.DataFrame(random, columns=["strike", "maturity", "level", "skew"])
    rows.assign(iv=rows.level + rows["skew"] * np.log(rows.strike)).to_csv(tmp_path / "vols.csv")
    run = quick_run({"data": {"file": str(tmp_path / "vols.csv"), "inputs": list(rows), "price": "iv"}})
    quotes = flat_vols().assign(forward=SPOT, implied_vol=lambda q: VOL - 0.1 * np.log(q.strike / SPOT))
    result = calibrate(run, quotes)
    assert not result.verified and result.parameters == pytest.approx({"level": VOL, "skew": -0.1}, abs=3e-3)


def test_a_run_that_missed_its_tolerance_needs_force(quick_run, calibrate):
    inputs = CONTRACT | {"spot": 1, "strike": [0.7, 1.3]}
    run = quick_run(
        {"pricer": "black-scholes", "inputs": inputs, "tolerance": {"max": 1e-30}}, "sampling=sobol"
    )
    with pytest.raises(asymcli.InputError, match="missed its tolerance"):
        calibrate(run, chain())
    assert calibrate(run, flat_vols(), *FACTS, force=True).parameters["vol"] == pytest.approx(VOL, abs=2e-6)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("wieghts=spread", "did you mean 'weights'"),
        ("rate=4", "write 0.04 for 4%"),
        ("date=5/6/2025", "day or the month first"),
        ("root=XYZ", "there is no root 'XYZ'"),
        ("fix.kapa=1", "did you mean 'kappa'"),
        ("fix.kappa=9", r"outside the run's range, \[1, 4\]"),
        ("kappa=2", "write fix.kappa= to hold it"),
        ("fix.rate=0.01", "write rate="),
        ("maturity=[5, 6]", "none of its quotes"),
    ],
)
def test_wrong_keys(key, message, heston, calibrate):
    with pytest.raises(asymcli.InputError, match=message):
        calibrate(heston, chain(), key)
