import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm
from typer.testing import CliRunner

import asymcli
from asymcli import comparison as module
from asymcli.cli.app import app

pytestmark = pytest.mark.usefixtures("no_report")

SAVED = Path(__file__).parents[1] / "models" / "saved"
QUICK = ["model={type: dnn, hidden: [5]}", "optimizer.steps=8"]
CALL = {
    "pricer": "black-scholes",
    "inputs": {"spot": 1, "strike": [0.8, 1.2], "maturity": 1, "vol": [0.1, 0.3]},
    "samples": 64,
    "test": {"samples": 100},
}


def call(spot, strike, vol):
    d = np.log(spot / strike) / vol + vol / 2
    return spot * norm.cdf(d) - strike * norm.cdf(d - vol)


@pytest.fixture
def scored(monkeypatch):
    """The labels that each run was scored on."""
    sets, score = [], module.score
    monkeypatch.setattr(module, "score", lambda *given: sets.append(given[1]) or score(*given))
    return sets


def train(*overrides, config=CALL):
    return asymcli.train(config, [*QUICK, *overrides], jobs=1)


def write(path, rows, kinds=("a", "b"), seed=0):
    random = np.random.default_rng(seed)
    columns = [*random.uniform([0.8, 0.1], [1.2, 0.3], (rows, 2)).T, random.choice(kinds, rows)]
    lines = [f"{k},{v},{kind},{call(1, k, v) + (kind == 'b')}" for k, v, kind in zip(*columns, strict=True)]
    path.write_text("\n".join(["strike,vol,kind,price", *lines]))
    return {"data": {"file": path, "inputs": ["strike", "vol"], "categories": ["kind"] * (len(kinds) > 1)}}


def test_the_errors_are_true_and_on_the_same_points_of_the_shared_domain(scored):
    runs = train("name=a"), train("name=b", "inputs.vol=[0.2, 0.4]", "tolerance.max=1e-12", "sampling=sobol")
    result = asymcli.compare("a", "b", samples=500)
    assert result.differences == {
        "name": ["a", "b"],
        "inputs.vol": [[0.1, 0.3], [0.2, 0.4]],
        "tolerance.max": [None, 1e-12],
    }
    points = scored[0].inputs
    assert result.points == 500 and np.allclose(
        [points["vol"].min(), points["vol"].max()], [0.2, 0.3], atol=2e-3
    )
    prices = [asymcli.load(run, force=True).price(points) for run in runs]
    for row, price in zip(result.runs, prices, strict=True):
        assert row["price"]["max"] == pytest.approx(np.abs(price - call(**points)).max())
    assert result.runs[1]["from_first"]["max"] == pytest.approx(np.abs(prices[1] - prices[0]).max())
    assert result.notes == [f"Run {runs[1].id} missed its tolerance."]

    shown = CliRunner().invoke(app, ["compare", "a", "b", "--samples", "500", "--json"])
    assert (shown.exit_code, json.loads(shown.stdout)) == (0, result.as_json())
    table = CliRunner().invoke(app, ["compare", "a", "b", "--samples", "500"]).stdout
    assert "inputs.vol" in table and f"{result.runs[1]['price']['rmse']:.2e}" in table


def test_what_differs_between_runs_is_said_and_respected(scored):
    first = train()
    for overrides, words in (
        (["pricer.option=put"], "The pricers differ"),
        (["inputs.rate=0.05"], "rate is fixed at different values"),
        (["inputs.maturity=[0.5, 2]"], "maturity is held at 1"),
        (["inputs.spot=100", "inputs.strike=[100, 150]"], ""),
    ):
        result = asymcli.compare([first, other := train(*overrides)])
        assert words in "".join(result.notes) and result.points == 100
        assert result.runs[1]["price"]["rmse"] < 3 * other.metrics["price"]["rmse"]
    assert scored[-1].inputs["strike"].min() >= 1

    apart = asymcli.compare(first, train("inputs.vol=[0.4, 0.5]"))
    assert (apart.points, apart.runs[0]["price"], list(apart.differences)) == (0, None, ["inputs.vol"])
    assert "do not overlap: vol is in [0.4, 0.5]" in apart.notes[0]


def test_runs_from_files_meet_on_rows_that_neither_trained_on(tmp_path, scored):
    config = write(tmp_path / "prices.csv", 400)
    runs = train(config=config), train("seed=1", config=config)
    lines = (tmp_path / "prices.csv").read_text().splitlines()
    (tmp_path / "prices.csv").unlink()
    result = asymcli.compare(*runs)
    all_splits = [module.Candidate.of(run).splits for run in runs]
    held_out = set.intersection(*(set(each.test.rows) for each in all_splits))
    assert set(scored[0].rows) == held_out and result.points == len(held_out) > 0
    assert "too few to rank them" in result.notes[-1]

    write(tmp_path / "new.csv", 50, seed=1)
    (tmp_path / "new.csv").write_text("\n".join([(tmp_path / "new.csv").read_text(), *lines[1:]]))
    assert 45 <= asymcli.compare(*runs, data=tmp_path / "new.csv").points - len(held_out) <= 50


def test_a_category_is_matched_by_its_text(tmp_path):
    runs = [
        train(config=write(tmp_path / f"{n}.csv", 200, kinds, n))
        for n, kinds in enumerate([("a", "b", "c"), ("b", "c")])
    ]
    result = asymcli.compare(*runs)
    assert result.points > 20 and all(row["price"]["rmse"] < 0.05 for row in result.runs)


def test_a_run_from_a_pricer_is_scored_on_the_other_runs_file(tmp_path):
    runs = train(), train(config=write(tmp_path / "prices.csv", 300, ["a"]))
    result = asymcli.compare(*runs)
    assert result.points > 40 and "has no pricer" in result.notes[0]
    for row, run in zip(result.runs, runs, strict=True):
        assert row["price"]["rmse"] < 2 * run.metrics["price"]["rmse"]


def test_a_changed_function_is_named_and_a_lost_one_is_not_needed(tmp_path):
    source = tmp_path / "own.py"
    config = {"pricer": {"type": "python", "function": f"{source}:f"}, "inputs": {"x": [0, 1]}, "samples": 32}
    runs = []
    for level in (0, 1):
        source.write_text(f"def f(x): return x * x + {level}")
        runs.append(train("test.samples=40", config=config))
    result = asymcli.compare(*runs, jobs=1)
    assert list(result.differences) == ["sha256.own.py"] and "as it is now" in result.notes[0]
    assert [row["price"]["mean"] for row in result.runs] == pytest.approx([1, 0], abs=0.05)
    source.unlink()
    assert "is gone" in asymcli.compare(*runs).notes[0]


@pytest.mark.parametrize("kind", sorted(path.name for path in SAVED.iterdir() if path.is_dir()))
def test_a_run_of_the_first_release_is_compared_with_any_other(kind, tmp_path):
    old = shutil.copytree(SAVED / kind, tmp_path / kind)
    is_file = kind in ("file", "committee-with-holes", "blend")
    same = asymcli.compare(old, old, samples=None if is_file else 4, jobs=1)
    assert same.points and not same.differences and same.runs[1]["from_first"]["max"] == 0
    other = asymcli.compare(old, SAVED / "file")
    assert (kind == "file") != ("cannot be compared" in other.notes[-1])


def test_one_run_is_no_comparison():
    with pytest.raises(asymcli.InputError, match="two or more"):
        asymcli.compare(SAVED / "file")
