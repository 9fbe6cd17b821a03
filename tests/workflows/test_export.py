import json
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow.csv
import pytest
from typer.testing import CliRunner

import asymcli
from asymcli.cli.app import app
from asymcli.maths import black
from tests.exports.engines import ENGINES, STRICT, c_library, call_batch, in_c

SAVED = Path(__file__).parents[1] / "models" / "saved"

every_format = pytest.mark.parametrize("suffix", ENGINES)
loaded = cache(asymcli.load)  # so that each run's surrogate is traced and compiled once


def vectors_of(path):
    """The inputs' columns and the outputs'."""
    table = pyarrow.csv.read_csv(path.with_suffix(".vectors.csv")).to_pydict()  # it reads every bit
    columns = {name: np.array(cells, float if None in cells else None) for name, cells in table.items()}
    outputs = {name: columns.pop(name) for name in table if re.match("price$|d2?_|in_domain$", name)}
    return columns, outputs


@every_format
@pytest.mark.parametrize("run", sorted(SAVED.iterdir()), ids=lambda path: path.name)
def test_a_file_gives_its_vectors_which_are_the_surrogates(run, suffix, tmp_path):
    path, surrogate = asymcli.export(run, tmp_path / f"model{suffix}"), loaded(run)
    points, expected = vectors_of(path)
    assert next(iter(expected)) == "price" and list(expected)[-1] == "in_domain"
    assert ("d2_spot" in expected) == ("spot" in points)
    named = points | {
        name: np.array(levels)[points[name]]
        for name, levels in surrogate.categories.items()
        if suffix != ".xlsx"
    }
    # The surrogate's second derivatives are slow to compile, and test_saving.py checks them on these runs.
    served = surrogate.greeks(named, outside="blank") | {"in_domain": surrogate.in_domain(named)}
    rows = [0, 1, -1] if suffix == ".xlsx" else slice(None)
    results = ENGINES[suffix](path, {name: column[rows] for name, column in points.items()}, list(expected))
    for name, values in expected.items():
        tolerance = (1e-8 if surrogate.has_std else 1e-13) * np.abs(np.nan_to_num(values)).max()
        np.testing.assert_allclose(results[name], values[rows], rtol=0, atol=tolerance, err_msg=name)
        if name != "d2_spot":
            np.testing.assert_allclose(served[name], values, rtol=0, atol=tolerance, err_msg=name)


@every_format
def test_extrapolation_is_an_explicit_choice(suffix, tmp_path):
    path = asymcli.export(
        SAVED / "softplus", tmp_path / f"model{suffix}", outputs=["price"], outside="extrapolate"
    )
    point = {
        name: np.array([{"spot": 100.0, "maturity": 1.0, "vol": 0.5}[name]]) for name in vectors_of(path)[0]
    }
    results = ENGINES[suffix](path, point, ["price", "in_domain"])
    assert not results["in_domain"][0]
    expected = loaded(SAVED / "softplus").price(point, outside="extrapolate")
    assert results["price"] == pytest.approx(expected, rel=1e-14)


@every_format
def test_outputs_are_those_asked_for_in_their_order(suffix, tmp_path):
    path, wanted = tmp_path / f"model{suffix}", ["d_vol", "price", "d2_vol__spot", "in_domain"]
    arguments = ["export", str(SAVED / "softplus"), "-o", str(path), "--outputs"]
    assert CliRunner().invoke(app, [*arguments, "d_vol, price,d2_vol__spot"]).exit_code == 0
    points, expected = vectors_of(path)
    assert list(expected) == wanted
    first = {name: column[:1] for name, column in points.items()}
    vanna = loaded(SAVED / "softplus").greeks(first, order=2, cross=True)["d2_spot__vol"]
    assert ENGINES[suffix](path, first, wanted)["d2_vol__spot"] == pytest.approx(vanna, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "outputs", "message"),
    [
        ("model.c", "price,d_sopt", "no output 'd_sopt'; did you mean 'd_spot'"),
        ("model.c", "", "expected one of: price, d_"),
        ("model.xls", None, "must end in one of .c, .xlsx, .onnx"),
        ("absent/model.c", None, "there is no folder"),
    ],
)
def test_a_wrong_request_writes_nothing(name, outputs, message, tmp_path):
    with pytest.raises(asymcli.InputError, match=message):
        asymcli.export(SAVED / "softplus", tmp_path / name, outputs=outputs)
    assert not list(tmp_path.iterdir())


def test_only_a_header_of_ours_is_replaced(tmp_path):
    for _ in range(2):
        asymcli.export(SAVED / "file", tmp_path / "model.c")
    (tmp_path / "model.h").write_text("class Model;")
    with pytest.raises(asymcli.InputError, match="did not write this header"):
        asymcli.export(SAVED / "file", tmp_path / "model.c")
    assert (tmp_path / "model.h").read_text() == "class Model;"


def test_c_links_to_cpp_through_its_header_and_is_cpp_too(tmp_path):
    source = asymcli.export(SAVED / "implied-vol", tmp_path / "my-heston.c")
    points, expected = vectors_of(source)
    (tmp_path / "main.cpp").write_text(
        '#include <cstdio>\n#include "my-heston.h"\nint main() {'
        f"double price, in[MY_HESTON_INPUTS] = {{{', '.join(str(column[0]) for column in points.values())}}};"
        'int status = my_heston_price(in, &price); std::printf("%.17g", price); return status; }'
    )
    for language in ("c", "c++"):
        subprocess.run(["cc", "-x", language, "-O2", *STRICT, "-c", source], cwd=tmp_path, check=True)
        subprocess.run(["c++", "main.cpp", "my-heston.o"], cwd=tmp_path, check=True)
        assert float(subprocess.check_output(tmp_path / "a.out")) == pytest.approx(
            expected["price"][0], abs=1e-15
        )
    status, prices = call_batch(c_library(source).my_heston_price_batch, np.transpose([*points.values()]), 1)
    assert status == 1 and prices[:, 0] == pytest.approx(expected["price"], abs=1e-14, nan_ok=True)


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O2 -ffast-math -fno-finite-math-only -march=native",
        "clang -O2 -ffast-math -fno-finite-math-only -march=native",
        "clang -O2 -ffast-math -fhonor-infinities -fno-honor-nans",
    ],
)
@pytest.mark.parametrize("run", ["knock-out", "payoff"])
def test_no_compiler_flag_moves_a_barrier_or_defeats_the_guard(run, compiler, tmp_path):
    if not shutil.which(compiler.split()[0]):
        pytest.skip("that compiler is not installed")
    source = asymcli.export(SAVED / run, tmp_path / "model.c", outputs="price")
    points, expected = vectors_of(source)
    touching = points["spot"] == points.get("barrier", 70.0)
    assert touching.sum() >= 16 and expected["in_domain"][touching].all()
    assert run != "knock-out" or not expected["price"][touching].any()
    for row, column in enumerate(points):
        points[column] = np.where(np.arange(len(touching)) == row, np.nan, points[column])
    spoilt = np.arange(len(touching)) < len(points)
    results = in_c(source, points, list(expected), compiler=compiler.split())
    assert np.array_equal(results["in_domain"], expected["in_domain"] & ~spoilt)
    wanted = np.where(spoilt, np.nan, expected["price"])
    assert results["price"] == pytest.approx(wanted, abs=1e-12 * np.nanmax(wanted), nan_ok=True)


def test_every_onnx_node_has_its_own_name_as_older_runtimes_need(tmp_path):
    nodes = onnx.load(asymcli.export(SAVED / "file", tmp_path / "model.onnx")).graph.node
    assert len({node.name for node in nodes} - {""}) == len(nodes)


def test_onnx_run_in_float32_gives_no_price(tmp_path):
    path = asymcli.export(SAVED / "softplus", tmp_path / "model.onnx")
    points, expected = vectors_of(path)
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.DOUBLE:
            narrow = onnx.numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(narrow, tensor.name))
    for node in model.graph.node:
        if node.op_type == "Cast" and node.input[0] in points:
            node.attribute[0].i = onnx.TensorProto.FLOAT
    price, inside = onnxruntime.InferenceSession(model.SerializeToString()).run(
        ["price", "in_domain"], points
    )
    assert expected["in_domain"].any() and not inside.any() and np.isnan(price).all()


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
