"""`saved/` holds a small run of each kind of model, as released. Never retrain them: they test that
today's code opens yesterday's files. Add one when a new kind of model or a new format is released."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import asymcli
from asymcli.models import saving
from asymcli.runs.splits import Splits
from asymcli.system.tensors import read_tensors, write_tensors
from asymcli.validation.evidence import taken_by

SAVED = Path(__file__).parent / "saved"
RUNS = sorted(path.name for path in SAVED.iterdir())


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_gives_the_prices_that_it_gave(name):
    expected = json.loads((SAVED / name / "expected.json").read_text())
    greeks = asymcli.load(SAVED / name).greeks(expected["points"], order=2, outside="blank")
    assert list(greeks) == list(expected["greeks"])
    for key, values in expected["greeks"].items():
        values = np.array(values, dtype=float)
        assert greeks[key] == pytest.approx(
            values, abs=1e-8 * np.abs(np.nan_to_num(values)).max(), nan_ok=True
        )


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_opens_whole(name, tmp_path):
    run = asymcli.Run(shutil.copytree(SAVED / name, tmp_path / name))
    again = asymcli.evaluate(run)
    test = Splits.load(run.path / "labels").test
    errors = (
        asymcli.load(run).price(taken_by(run.surrogate(), test.inputs), outside="extrapolate") - test.price
    )
    assert np.abs(errors).mean() == pytest.approx(run.metrics["price"]["mean"], rel=1e-5)
    # Fresh points are another sample, of a few dozen.
    assert 0.25 < again.metrics["price"]["mean"] / run.metrics["price"]["mean"] < 4
    assert again.report_path.exists()


@pytest.fixture
def model(tmp_path):
    return Path(shutil.copy(SAVED / "implied-vol" / "model.safetensors", tmp_path))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[:-9],
        lambda content: b"",
        lambda content: content[:-3] + bytes([content[-3] ^ 1]) + content[-2:],
        lambda content: content.replace(b"1.6]", b"9.6]"),
    ],
)
def test_a_damaged_model_is_refused_by_name(model, damage):
    model.write_bytes(damage(model.read_bytes()))
    with pytest.raises(asymcli.InputError, match=r"model.safetensors: .*damaged"):
        asymcli.load(model)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "format 99 by a newer asymcli"),
        ({"content": {"model": {"os.system": {}}}}, "not a model"),
    ],
)
def test_a_model_of_another_format_is_refused(model, change, message):
    arrays, description = read_tensors(model)
    write_tensors(model, arrays, description | change)
    with pytest.raises(asymcli.InputError, match=message):
        asymcli.load(model)


@pytest.mark.parametrize("name", saving._PARTS)
def test_the_schema_saves_every_field(name):
    fields = {field.name for field in dataclasses.fields(saving._PARTS[name])}
    assert set(saving._fields_by_key(name).values()) == fields


def test_a_renamed_field_keeps_its_key(monkeypatch):
    renamed = dataclasses.make_dataclass("Renamed", ["process", "level"])
    monkeypatch.setitem(saving._PARTS, "market", renamed)
    monkeypatch.setitem(saving._NAMES, renamed, "market")
    monkeypatch.setitem(saving._KEYS, "market", "dynamics=process level")
    saved = {"dynamics": "lognormal", "level": 0.2}
    market = saving.put_together("market", saved)
    assert market.process == "lognormal"
    assert saving.taken_apart(market) == ("market", saved)
