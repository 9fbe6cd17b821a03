from pathlib import Path

import numpy as np
import pandas as pd
import pydantic
import pytest

from asymcli.core import capacity
from asymcli.core.errors import InputError
from asymcli.labels.file.read import DataSettings, file_problems, read_labels, read_test_file


@pytest.fixture
def frame():
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 200))
    return pd.DataFrame({"x": x, "y": y, "price": x * x * y})


@pytest.fixture
def saved(tmp_path):
    def save(frame, test=None, **settings):
        frame.to_csv(tmp_path / "prices.csv", index=False)
        if test is not None:
            test.to_csv(tmp_path / "test.csv", index=False)
            settings["test"] = tmp_path / "test.csv"
        return DataSettings(**{"file": tmp_path / "prices.csv", "inputs": ["x", "y"]} | settings)

    return save


def test_every_row_is_on_one_side_with_its_values(saved, frame):
    labels = read_labels(saved(frame), 0)
    assert (len(labels.train), len(labels.test), labels.held_out) == (170, 30, True)
    assert sorted([*labels.train.rows, *labels.test.rows]) == list(range(2, 202))
    assert labels.test.price.tolist() == frame.price[labels.test.rows - 2].tolist()
    assert labels.train.noise.state == "unknown"
    assert set(read_labels(saved(frame), 1).test.rows) != set(labels.test.rows)


def test_derivatives_are_found_scaled_or_ignored(saved, frame):
    frame = frame.assign(D_X=2 * frame.x * frame.y, vega=frame.x**2 / 100, d2_x=2 * frame.y, error=0.1)
    vega = {"y": {"column": "vega", "scale": 100}}
    train = read_labels(saved(frame, derivatives=vega, std="error"), 0).train
    x, y = train.inputs.values()
    assert train.derivatives["x"] == pytest.approx(2 * x * y)
    assert train.derivatives["y"] == pytest.approx(x * x)
    assert train.second_derivatives["x"] == pytest.approx(2 * y)
    assert train.noise.present and (train.std == 0.1).all()
    assert not read_labels(saved(frame, derivatives={"x": None}), 0).train.derivatives


def test_constant_columns_become_fixed(saved, frame):
    frame = frame.assign(beta=[0.3, 0.1 + 0.2] * 100, d_beta=1.0)
    labels = read_labels(saved(frame, inputs=["x", "beta", "y"]), 0)
    assert labels.train.fixed == labels.test.fixed == {"beta": 0.3}
    assert list(labels.train.inputs) == ["x", "y"] and not labels.train.derivatives
    assert "beta = 0.3" in labels.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_neither_duplicates_nor_groups_straddle_a_split(saved, frame, seed):
    # Each point appears under two trades, so that trades are linked through it.
    trades = np.arange(200) // 4
    frame = pd.concat([frame.assign(trade=trades), frame.assign(trade=[f"T{t}" for t in trades])])
    labels = read_labels(saved(frame, group="trade"), seed)
    for one, other in [(labels.train, labels.test), labels.train.split(0.2, seed)]:
        assert len(other) and not set(one.inputs["x"]) & set(other.inputs["x"])
        assert not set(frame.trade.iloc[one.rows - 2]) & set(frame.trade.iloc[other.rows - 2])


def test_duplicates_stay_together_without_a_group(saved, frame):
    labels = read_labels(saved(pd.concat([frame, frame.assign(price=frame.price + 0.1)])), 0)
    assert not set(labels.train.inputs["x"]) & set(labels.test.inputs["x"])


def test_the_split_does_not_depend_on_units(saved, frame):
    rows = read_labels(saved(frame), 0).test.rows
    assert (read_labels(saved(frame * [1e-4, 1e5, 1e9]), 0).test.rows == rows).all()


@pytest.mark.parametrize("seed", range(5))
def test_training_keeps_every_level_and_what_makes_an_input_vary(saved, frame, seed):
    frame = frame[:40].assign(kind=[*"zyxwvutsrq", *"a" * 30], y=[1.0] * 39 + [2.0])
    train = read_labels(saved(frame, categories=["kind"]), seed).train
    assert train.categories == {"kind": [*"aqrstuvwxyz"]}
    names = np.array(train.categories["kind"])[train.inputs["kind"].astype(int)]
    assert names.tolist() == frame.kind[train.rows - 2].tolist()
    assert set(names) == set(frame.kind) and set(train.inputs["y"]) == {1, 2}


@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_exploded_prices_stop_training_until_a_range_drops_them(saved, frame, unit):
    frame.price *= unit
    bad = frame.y.nlargest(6).index
    frame.loc[bad, "price"] = unit * 1e8 / np.arange(1, 7)
    with pytest.raises(InputError, match=rf"6 of 200 prices.*largest: row {bad[0] + 2} .*data\.price_range"):
        read_labels(saved(frame), 0)
    labels = read_labels(saved(frame, price_range=[0, 10 * unit]), 0)
    assert {*labels.train.rows, *labels.test.rows} == set(range(2, 202)) - set(bad + 2)
    assert "dropped 6 of 200 rows" in labels.notes[0] and "Most lie at y in [1.9" in labels.notes[0]


def test_heavy_tails_and_mostly_zero_payoffs_pass(saved, frame):
    payoffs = np.maximum(np.random.default_rng(0).lognormal(0, 1, 200) - 4, 0)
    assert len(read_labels(saved(frame.assign(price=payoffs)), 0).train) == 170


def test_a_test_file_needs_only_inputs_and_prices(saved, frame):
    train = frame[:150].assign(d_x=2 * frame.x * frame.y, error=0.1, trade=range(150), beta=1)
    labels = read_labels(saved(train, frame[140:], inputs=["x", "y", "beta"], std="error", group="trade"), 0)
    assert (len(labels.train), len(labels.test), labels.held_out) == (150, 60, False)
    assert labels.test.fixed == {"beta": 1} and labels.test.std is None
    assert "10 of 60 test rows have the inputs of a training row" in labels.notes[-1]


def test_a_test_file_keeps_the_fixed_inputs_that_it_holds(saved, frame):
    path = saved(frame.assign(Spot=5.0, d_x=2 * frame.x * frame.y, std=0.5, kind="PUT")).file
    test = read_test_file(path, ["x", "y", "kind"], {"spot": 1, "rate": 0}, {"kind": ["call", "put"]}, None)
    assert set(test.inputs["spot"]) == {5} and set(test.inputs["kind"]) == {1} and test.fixed == {"rate": 0}
    assert list(test.derivatives) == ["x"] and set(test.std) == {0.5}


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (lambda f: f[:0], {}, "no rows below the header"),
        (lambda f: f.assign(x=1, y=2), {}, "no numeric input varies"),
        (lambda f: f.assign(g="one"), {"group": "g"}, "too few distinct rows or groups"),
        (lambda f: f.assign(e=-1), {"std": "e"}, "row 2, column 'e': a standard error cannot be negative"),
        (lambda f: f.assign(k=["a", "A"] * 100), {"categories": ["k"]}, "row 3, column 'k': 'A' and 'a'"),
        (
            lambda f: f.assign(k=["a", " "] * 100),
            {"categories": ["k"]},
            "row 3, column 'k': the cell is empty",
        ),
        (lambda f: f.assign(y=1.7e308), {}, "row 2, column 'y': 1.7e.308 is too large"),
        (lambda f: pd.concat([f, f.sum().to_frame().T]), {}, "row 202: it holds the totals"),
        (lambda f: f, {"price_range": [-2, -1]}, "every price is outside"),
        (lambda f: f.assign(d_y=-f.x * f.x), {}, "'d_y' contradicts the prices.*scale: -1}"),
    ],
)
def test_bad_data_is_refused(saved, frame, change, settings, message):
    with pytest.raises(InputError, match=rf"prices\.csv.*{message}"):
        read_labels(saved(change(frame), **settings), 0)


def test_a_rare_value_is_pointed_out(saved, frame):
    (note,) = read_labels(
        saved(frame.assign(k=["put", "cal"] + ["call", "put"] * 99), categories=["k"]), 0
    ).notes
    assert "k 'cal' (row 3)" in note


def test_an_unseen_category_is_refused(saved, frame):
    settings = saved(frame.assign(k="a"), frame[:2].assign(k=["a", "b"]), categories=["k"])
    with pytest.raises(InputError, match=r"test\.csv, row 3, column 'k': 'b' was not seen in training"):
        read_labels(settings, 0)


@pytest.mark.parametrize(
    ("limit", "message"), [("SAMPLES", "more than 9 rows"), ("CATEGORY_LEVELS", "9 values")]
)
def test_limits(saved, frame, monkeypatch, limit, message):
    monkeypatch.setattr(capacity, limit, 9)
    with pytest.raises(InputError, match=message):
        read_labels(saved(frame.assign(k=range(200)), categories=["k"]), 0)


def test_all_missing_columns_and_files_are_listed(saved, frame):
    settings = saved(frame, price="prize", derivatives={"x": "delta"}).model_copy(
        update={"test": Path("no.csv")}
    )
    price, delta, test = file_problems(settings)
    assert price.startswith("data.file: ") and price.endswith("no column 'prize'; did you mean 'price'?")
    assert "no column 'delta'" in delta and test.startswith("data.test: no.csv: cannot be read")
    assert file_problems(saved(frame)) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"price": "x"}, "'x' is used twice"),
        ({"price_range": [1, 0]}, "reversed"),
        ({"derivatives": {"z": "delta"}}, "'z' is not a numeric input"),
        ({"derivatives": {"x": {"column": "delta", "scale": 0}}}, "cannot be zero"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(pydantic.ValidationError, match=message):
        DataSettings(file="prices.csv", inputs=["x"], **settings)
