"""The surrogate keeps a pricer's conventions: its whole days, and its side exactly on a barrier."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnxruntime
import pytest

import asymcli
from tests import exotics

QUICK = {"samples": 512, "optimizer": {"type": "levenberg-marquardt", "steps": 20}, "test": {"samples": 100}}
DAYS = np.array([1, 1.49, 1.5, 2, 2.5, 30, 30.5, 31, 182.5, 183.5, 365])
POINT = {"spot": 101.0, "maturity": DAYS / 365, "vol": 0.2, "pillar": 0.03}


def pricer(name):
    return {"type": "python", "function": f"{exotics.__file__}:{name}", "vectorized": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    inputs = {"spot": [70, 130], "maturity": [1 / 365, 1], "vol": [0.15, 0.4], "pillar": [0, 0.05]}
    config = QUICK | {"pricer": pricer("in_whole_days"), "inputs": inputs}
    with patch("asymcli.report.run_report.write_report"):
        return asymcli.train(config, runs_dir=tmp_path_factory.mktemp("runs"), jobs=1)


def test_it_rounds_to_days_as_the_pricer_does(run):
    assert asymcli.load(run.path).price(**POINT) == pytest.approx(exotics.in_whole_days(**POINT), abs=1e-3)


def test_theta_is_the_move_over_a_day_and_an_unused_input_has_no_greek(run):
    tomorrow = np.maximum(np.round(365 * POINT["maturity"]) - 1, 1)
    low, high = (exotics.in_whole_days(**POINT | {"maturity": (tomorrow + n) / 365}) for n in (0, 1))
    greeks = run.surrogate().greeks(**POINT)
    assert greeks["d_maturity"] == pytest.approx(365 * (high - low), rel=1e-3)
    assert not greeks["d_pillar"].any()


def test_an_export_rounds_too(run, tmp_path):
    session = onnxruntime.InferenceSession(asymcli.export(run, tmp_path / "days.onnx"))
    feed = {each.name: np.broadcast_to(POINT[each.name], len(DAYS)).copy() for each in session.get_inputs()}
    assert session.run(["price"], feed)[0] == pytest.approx(exotics.in_whole_days(**POINT), abs=1e-3)


def test_a_barrier_has_the_pricers_side_at_any_scale(no_report):
    """Most labels are below this barrier, and rescaling rounds about one touch in three off it."""
    config = QUICK | {
        "pricer": pricer("with_recovery"),
        "inputs": {"spot": 100, "fixing": [110, 300], "maturity": [0.25, 1]},
        "structure": {"scales_with": ["spot", "fixing"], "barriers": {"spot": "0.7 * fixing"}, "levels": {}},
    }
    surrogate, fixing = asymcli.train(config, jobs=1).surrogate(), np.linspace(20, 400, 200)
    for spot in (0.7 * fixing, np.nextafter(0.7 * fixing, np.inf)):
        point = {"spot": spot, "fixing": fixing, "maturity": 0.5}
        assert surrogate.price(**point) == pytest.approx(exotics.with_recovery(**point), rel=1e-3)


def test_a_spot_on_its_barrier_is_knocked_out_at_any_scale():
    surrogate = asymcli.load(Path(exotics.__file__).parent / "models" / "saved" / "knock-out")
    spot = np.linspace(20, 400, 200)
    ratios = {name: np.mean(ends) for name, ends in surrogate.ranges.items()}
    point = ratios | {"spot": spot, "barrier": spot, "strike": 1.1 * spot}
    assert not surrogate.price(**point, outside="extrapolate").any()
