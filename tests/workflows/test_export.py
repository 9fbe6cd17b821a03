import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import asymcli
from asymcli.maths import black

SAVED = Path(__file__).parents[1] / "models" / "saved"


@pytest.mark.parametrize("run", sorted(SAVED.iterdir()), ids=lambda path: path.name)
def test_onnx_gives_the_saved_prices_and_its_own_vectors(run, tmp_path):
    session = onnxruntime.InferenceSession(asymcli.export(run, tmp_path / "model.onnx"))
    names, outputs = ([each.name for each in side] for side in (session.get_inputs(), session.get_outputs()))
    surrogate, expected = asymcli.load(run), json.loads((run / "expected.json").read_text())
    assert outputs[0] == "price" and outputs[-1] == "in_domain"
    assert ("d2_spot" in outputs) == ("spot" in names)
    feed = {name: np.array(values) for name, values in expected["points"].items()}
    for name, levels in json.loads(session.get_modelmeta().custom_metadata_map["categories"]).items():
        feed[name] = np.array([levels.index(level) for level in feed[name]])
    results = dict(zip(outputs, session.run(None, feed), strict=True))
    assert list(results.pop("in_domain")) == list(surrogate.in_domain(expected["points"]))
    for key, values in results.items():
        wanted = np.array(expected["greeks"][key], dtype=float)
        assert values == pytest.approx(wanted, abs=1e-8 * np.nanmax(np.abs(wanted)), nan_ok=True)

    vectors = pd.read_csv(tmp_path / "model.vectors.csv")
    feed = {n: vectors[n].to_numpy(np.int64 if n in surrogate.categories else float) for n in names}
    assert session.run(["price"], feed)[0] == pytest.approx(
        vectors["price"].to_numpy(), abs=1e-7, nan_ok=True
    )


def test_extrapolation_is_an_explicit_choice(tmp_path):
    path = asymcli.export(SAVED / "softplus", tmp_path / "model.onnx", outside="extrapolate")
    point = {"spot": np.array([100.0]), "maturity": np.array([1.0]), "vol": np.array([0.5])}
    price, inside = onnxruntime.InferenceSession(path).run(["price", "in_domain"], point)
    assert not inside[0]
    assert price == pytest.approx(asymcli.load(SAVED / "softplus").price(point, outside="extrapolate"))


def test_a_failed_run_needs_force(tmp_path):
    run = Path(shutil.copytree(SAVED / "straight-tails", tmp_path / "run"))
    metrics = json.loads((run / "metrics.json").read_text())
    (run / "metrics.json").write_text(json.dumps(metrics | {"passed": False}))
    with pytest.raises(asymcli.InputError, match="--force"):
        asymcli.export(run, tmp_path / "model.onnx")
    assert asymcli.export(run, tmp_path / "model.onnx", force=True).exists()


def test_a_graph_that_disagrees_leaves_the_old_file(tmp_path, monkeypatch):
    sign = black.ops.sign
    monkeypatch.setattr(
        black.ops, "sign", lambda x: sign(x) * (1.0 if isinstance(black.ops.plain(x), np.ndarray) else 1.0001)
    )
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(asymcli.AsymcliError, match="differs from the surrogate's"):
        asymcli.export(SAVED / "softplus", tmp_path / "model.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
