"""A product with levels and dates, from a function with nothing declared, and from a file."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import yaml

import asymcli
from benchmarks import products
from tests import exotics

CONFIG = {
    "pricer": {"type": "python", "function": f"{products.__file__}:autocall"},
    "inputs": {"spot": [50, 130], "maturity": [0.003, 0.7], "rate": 0.02, "vol": 0.25},
    "samples": 2048,
    "sampling": "sobol",
    "optimizer": {"type": "levenberg-marquardt", "steps": 40},
    "test": {"samples": 300},
}
autocall = np.vectorize(lambda spot, maturity: products.autocall(spot, maturity, 0.02, 0.25))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return asymcli.train(CONFIG, runs_dir=tmp_path_factory.mktemp("runs"), jobs=1)


@pytest.mark.parametrize("maturity", [0.25 - 1e-12, 0.25, np.nextafter(0.25, 1), 0.5, 0.5 + 1e-6])
def test_the_price_is_right_at_a_date_and_on_both_sides(run, maturity):
    spot = np.array([60, 70.1, 95, 99.9, 100.1, 125])
    assert run.surrogate().price(spot=spot, maturity=maturity) == pytest.approx(
        autocall(spot, maturity), abs=5e-3
    )


def test_greeks_are_right_up_to_a_date(run):
    spot, time = np.array([80, 99, 99.98, 101]), 0.25 + 1e-6
    greeks = run.surrogate().greeks(spot=spot, maturity=time)
    delta = (autocall(spot + 1e-4, time) - autocall(spot - 1e-4, time)) / 2e-4
    theta = (autocall(spot, time + 1e-9) - autocall(spot, time - 1e-9)) / 2e-9
    assert greeks["d_spot"] == pytest.approx(delta, rel=0.01, abs=2e-3)
    assert greeks["d_maturity"] == pytest.approx(theta, rel=0.01, abs=2.0)


def test_only_on_a_level_in_the_last_instant_has_a_greek_no_grounds(run):
    deltas = run.surrogate().greeks(spot=[100, 100.1, 100], maturity=0.25 + np.array([1e-12, 1e-12, 1e-7]))[
        "d_spot"
    ]
    assert list(np.isnan(deltas)) == [True, False, False]


def test_the_error_around_each_is_measured_and_counts_for_max(run):
    around = run.metrics["around"]
    assert [row["at"] for row in around] == [70, 100, 0.25, 0.5]
    assert all(row["points"] > 20 and row["price"]["max"] < 5e-3 for row in around)
    assert "the date at maturity = 0.25" in run.report_path.read_text()
    again = asymcli.evaluate(run, ["tolerance.max=1"], jobs=1).metrics
    assert again["verdict"][0]["measured"] >= again["landmarks"]["price"]["max"] > 0


def test_the_config_shows_what_was_found_and_repeats_the_run(run, no_report):
    found = yaml.safe_load((run.path / "config.yaml").read_text())["structure"]
    assert (found["levels"], found["dates"]) == ({"spot": [70, 100]}, {"maturity": [0.25, 0.5]})
    again = asymcli.train(run.path / "config.yaml", jobs=1)
    assert again.metrics["probing"] is None and again.metrics["price"] == run.metrics["price"]


def test_slopes_beside_a_date_neither_swamp_the_fit_nor_pass_for_noise(no_report):
    config = CONFIG | {
        "pricer": {"type": "python", "function": f"{products.__file__}:jump_corridor", "vectorized": True},
        "inputs": {"spot": [70, 140], "maturity": [1e-9, 1], "vol": 0.2, "intensity": 1},
        "samples": 1024,
        "loss": "dml",
    }
    metrics = asymcli.train(config, jobs=1).metrics
    assert metrics["label_noise"]["state"] != "present" and metrics["landmarks"]["price"]["max"] < 4e-4


def test_a_file_uses_what_is_declared(tmp_path, no_report):
    rng = np.random.default_rng(0)
    rows = {
        "spot": rng.uniform(60, 140, 1500),
        "maturity": rng.integers(1, 40, 1500) / 80 + rng.integers(2, size=1500) * rng.random(1500) / 80,
    }
    pyarrow.csv.write_csv(
        pa.table(rows | {"price": exotics.coupons(**rows, vol=0.2, pays_at_date=True)}), tmp_path / "note.csv"
    )
    config = {
        "data": {"file": str(tmp_path / "note.csv"), "inputs": list(rows)},
        "structure": {"levels": {"spot": [90]}, "dates": {"maturity": [0.25]}},
    }
    run = asymcli.train(config, jobs=1)
    assert run.surrogate().price(spot=120.0, maturity=0.25) == pytest.approx(6.0, abs=0.02)
    assert run.metrics["price"]["max"] < 1e-5 and len(run.metrics["around"]) == 2
