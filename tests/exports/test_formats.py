"""What the saved runs do not hold: hostile names, empty cells, rounding and large networks."""

import itertools
import re
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
import torch

from asymcli import InputError, Surrogate
from asymcli.core.names import Quantity
from asymcli.exports import workbook
from asymcli.exports.c_source import c_files
from asymcli.exports.contents import Contents, Output
from asymcli.exports.onnx_graph import onnx_file
from asymcli.exports.vectors import by_machine_code
from asymcli.exports.workbook import workbook_file
from asymcli.maths import ops
from asymcli.models.cores.network import Network
from asymcli.models.domain import Domain
from asymcli.models.features import Features
from asymcli.models.forms.plain import Plain
from asymcli.models.model import Model, Shape
from asymcli.structure import Structure
from benchmarks import large_networks as large
from tests.exports.engines import ENGINES, in_c, in_workbook

NAME = '=1+1 */ "x" /* ??/\n\\{row}é'
LEVELS = ("=2*3", "ab", "a*")


def contents_of(units=3):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(units, 4)), rng.normal(size=(1, units))
    model = Model(
        "dnn",
        Shape(Features((NAME,), categories={"kind": len(LEVELS)}), Plain(0.0, 1.0)),
        Network(weights, (rng.normal(size=(units, 1)), np.zeros((1, 1))), "tanh"),
        Structure(),
        Domain({NAME: (-1.0, 1.0)}, {NAME: (-1.0, 1.0)}, categories={"kind": LEVELS}),
    )
    description = {"domain": model.domain.text(), "run": NAME}
    return Contents(
        {"": model}, (NAME, "kind"), (Output("", Quantity()), Output("", Quantity(NAME))), True, description
    )


OUTPUTS = ["price", f"d_{NAME}", "in_domain"]
PRICES = [contents_of().models[""].price({NAME: 0.5, "kind": float(code)}) for code in range(3)]


def test_names_stay_text_in_c_and_a_fraction_is_no_category(tmp_path):
    (tmp_path / "surrogate_2_x.c").write_text(c_files(contents_of(), "2 x*/")[0])
    points = {NAME: [0.5, 0.5, 0.5, 0.5, np.nan], "kind": [0, 1, 2, 0.5, 0]}
    results = in_c(tmp_path / "surrogate_2_x.c", points, OUTPUTS)
    assert results["price"] == pytest.approx([*PRICES, np.nan, np.nan], abs=1e-15, nan_ok=True)
    assert list(results["in_domain"]) == [True, True, True, False, False]


def test_names_stay_text_in_a_workbook_and_an_empty_cell_is_not_zero(tmp_path):
    (path := tmp_path / "model.xlsx").write_bytes(workbook_file(contents_of(), [(0.5, LEVELS[0])]))
    first, about, numbers = openpyxl.load_workbook(path)
    texts = [*first[1], first["B2"], *(cell for sheet in (about, numbers) for row in sheet for cell in row)]
    assert first["A1"].value == NAME and "f" not in {cell.data_type for cell in texts}
    assert not re.search(rb"</f><v>[^<]", zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml"))
    points = {NAME: [0.5, 0.5, 0.5, 0.5, None, "half"], "kind": [*LEVELS, "a?", "ab", "ab"]}
    results = in_workbook(path, points, OUTPUTS)
    assert results["price"] == pytest.approx([*PRICES, *[np.nan] * 3], abs=2e-15, nan_ok=True)
    assert list(results["in_domain"]) == [1, 1, 1, 0, 0, 0]


def written(contents, path):
    writers = {
        ".c": lambda: c_files(contents, path.stem)[0].encode(),
        ".onnx": lambda: onnx_file(contents),
        ".xlsx": lambda: workbook_file(contents, [[0.0] * len(contents.inputs)]),
    }
    path.write_bytes(writers[path.suffix]())
    return path


class Stairs(Features):
    def __call__(self, point, guide):
        return [ops.floor(365.0 * point[NAME] + 0.5), *super().__call__(point, guide)[1:]]


@pytest.mark.parametrize("suffix", ENGINES)
def test_rounding_to_days_falls_the_same_way_in_every_format(suffix, tmp_path):
    contents = contents_of()
    network = contents.models[""].core
    model = replace(
        contents.models[""],
        shape=replace(contents.models[""].shape, features=Stairs((NAME,), categories={"kind": len(LEVELS)})),
        core=replace(network, weights=(network.weights[0] / 365.0, network.weights[1])),
    )
    contents = replace(contents, models={"": model})
    path = written(contents, tmp_path / f"model{suffix}")
    points = {NAME: np.array([0.5, 0.499, -0.5, -0.501]), "kind": np.zeros(4)}
    expected = model.price(points)
    assert len(set(expected)) == 4
    assert by_machine_code(contents, points)["price"] == pytest.approx(expected, abs=1e-14)
    typed = points | ({"kind": LEVELS[:1] * 4} if suffix == ".xlsx" else {})
    assert ENGINES[suffix](path, typed, OUTPUTS)["price"] == pytest.approx(expected, abs=1e-14)


def test_a_model_too_large_for_a_worksheet_is_told_the_size_that_fits(monkeypatch):
    monkeypatch.setattr(workbook, "COLUMNS", 400)
    with pytest.raises(InputError, match=r"a worksheet has 400; .*this has 1,000") as refusal:
        workbook_file(contents_of(1000), [])
    fitting = int(re.search(r"up to (\d+)", str(refusal.value))[1])
    assert workbook_file(contents_of(fitting), [])
    with pytest.raises(InputError):
        workbook_file(contents_of(fitting + 1), [])


@pytest.mark.parametrize("model", [large.dense(30, 72, 2), large.gated(20, 40, 2, 2)], ids=["dense", "gated"])
def test_a_large_network_has_torchs_price_and_greeks_in_every_form(model, tmp_path):
    names = tuple(model.domain.trained)
    x = torch.tensor(np.random.default_rng(1).uniform(1, 2, (2, len(names))), requires_grad=True)
    price = large.in_torch(model)(x)
    (slopes,) = torch.autograd.grad(price.sum(), x, create_graph=True)
    (bends,) = torch.autograd.grad(slopes[:, 0].sum(), x)
    values = {"price": price, "d_x0": slopes[:, 0], "d_x7": slopes[:, 7], "d2_x0": bends[:, 0]}
    expected = {name: value.detach().numpy() for name, value in values.items()}

    points, surrogate = dict(zip(names, x.detach().numpy().T, strict=True)), Surrogate(model)
    outputs = tuple(Output("", Quantity.named(name)) for name in expected)
    contents, results = Contents({"": model}, names, outputs, True, {}), [surrogate.greeks(points, order=2)]
    for suffix, engine in ENGINES.items():
        results.append(
            engine(written(contents, tmp_path / f"model{suffix}"), points, [*expected, "in_domain"])
        )
    for result, name in itertools.product(results, expected):
        assert result[name] == pytest.approx(expected[name], abs=1e-14), name
    one = surrogate.greeks({name: float(column[0]) for name, column in points.items()})
    assert one["d_x7"] == pytest.approx(expected["d_x7"][0], abs=1e-14)
