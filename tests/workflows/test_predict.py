import csv
import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest

import asymcli
from asymcli.core.errors import InputError, OutOfDomain
from asymcli.tables import delimited


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    config = {
        "pricer": "black-scholes",
        "inputs": {"spot": 1, "strike": [0.8, 1.2], "vol": [0.1, 0.3], "maturity": 1},
        "samples": 64,
        "optimizer": {"type": "levenberg-marquardt", "steps": 3},
        "test": {"samples": 32},
    }
    return asymcli.train(config, runs_dir=tmp_path_factory.mktemp("runs"))


@pytest.fixture
def predict(tmp_path, capsys):
    def rows(run, text, **options):
        (tmp_path / "points.csv").write_text(text)
        count = asymcli.predict(run, tmp_path / "points.csv", **options)
        header, *body = csv.reader(io.StringIO(capsys.readouterr().out))
        assert count == len(body)
        return {name: [row[index] for row in body] for index, name in enumerate(header)}

    return rows


def test_given_columns_stay_as_typed_and_prices_keep_every_bit(call, predict):
    table = predict(call, "id;Vol;strike\n007;20%;1,10\n=A1;0,15;0,9\n")
    expected = call.surrogate().price(strike=[1.1, 0.9], vol=[0.2, 0.15])
    assert [float(cell) for cell in table.pop("price")] == expected.tolist()
    assert table == {"id": ["007", "'=A1"], "Vol": ["20%", "0,15"], "strike": ["1,10", "0,9"]}


def test_greeks_and_old_answers(call, predict):
    table = predict(call, "strike,vol,Price,price_given,d_vol\n1,0.2,7,8,9\n", greeks=True)
    expected = call.surrogate().greeks(strike=[1], vol=[0.2], order=2)
    assert list(table) == ["strike", "vol", "Price_given_given", "price_given", "d_vol_given", *expected]
    assert {"d_spot", "d2_spot", "d_vol", "d2_strike"} < expected.keys()
    assert all(float(table[name][0]) == expected[name][0] for name in expected)


def test_a_column_for_a_fixed_input_is_used_or_refused(call, predict):
    prices = predict(call, "SPOT,strike,vol,Maturity\n1,1,0.2,1\n5000,5000,0.2,1\n")["price"]
    assert float(prices[1]) == pytest.approx(5000 * float(prices[0]))
    with pytest.raises(OutOfDomain, match=r"points\.csv, row 2 .*maturity = 2"):
        predict(call, "strike,vol, MATURITY\n1,0.2,2\n")


@pytest.mark.parametrize(
    ("header", "name", "value"),
    [
        ("Underlying", "spot", 1.1),
        ("S", "spot", 5000),
        ("Px mid", "spot", 1.1),
        ("Tenor", "maturity", 2),
        ("maturity_years", "maturity", 2),
    ],
)
def test_a_column_that_may_be_meant_for_a_fixed_input_is_asked_about(call, predict, header, name, value):
    text, surrogate = f"id,strike,vol,{header},d_spot\n1,1,0.2,{value},1\n", call.surrogate()
    with pytest.raises(
        InputError, match=f"'{header}' may be meant as '{name}'.*--column.* or {name}=1 if not"
    ):
        predict(call, text)
    with pytest.raises(InputError, match=f"'{header}' may be meant as '{name}'"):
        surrogate.price(pd.read_csv(io.StringIO(text)))
    (price,) = predict(call, text, inputs=[f"{name}=1"])["price"]
    assert float(price) == pytest.approx(surrogate.price(strike=1, vol=0.2), rel=1e-13)


def test_an_input_comes_from_a_named_column_or_a_given_value(call, predict):
    (price,) = predict(
        call, "Underlying,strike\n110,100\n", columns=["spot=Underlying"], inputs={"vol": 0.2}
    )["price"]
    assert float(price) == pytest.approx(14.292, abs=0.01)
    with pytest.raises(InputError, match="has a column for it"):
        predict(call, "strike,vol\n1,0.2\n", inputs=["vol=0.3"])


def test_other_columns_pass_through(call, predict):
    assert predict(call, "id,Underlying,quantity,premium,strike,vol\n1,SPX,1,0.08,1,0.2\n")["price"]


def test_a_float32_end_of_a_range_is_inside(call):
    assert call.surrogate().in_domain(strike=np.float32([0.8, 1.2]), vol=np.float32(0.3)).all()


def test_a_row_outside_is_named_as_in_the_file_and_the_old_output_stays(call, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    (tmp_path / "points.csv").write_text("Title\nstrike,vol\n\n" + "1,0.2\n" * 300 + "1,0.5\n")
    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(OutOfDomain, match=r"row 304 is outside.*vol = 0\.5.*\[0\.1, 0\.3\]") as error:
        asymcli.predict(call, tmp_path / "points.csv", tmp_path / "out.csv")
    assert error.value.index == 300 and str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
    assert (tmp_path / "out.csv").read_text() == "old"


@pytest.mark.parametrize("outside", ["blank", "extrapolate"])
def test_rows_outside_are_flagged(call, predict, outside):
    table = predict(call, "strike,vol\n1,0.2\n1,0.5\n", outside=outside, greeks=True)
    assert table["in_domain"] == ["true", "false"]
    assert table["price"][0] and bool(table["price"][1]) == bool(table["d_vol"][1]) == (outside != "blank")


def test_no_rows_give_only_the_header(call, predict):
    assert predict(call, "strike,vol\n", outside="blank") == {
        "strike": [],
        "vol": [],
        "price": [],
        "in_domain": [],
    }


def test_a_missing_input_is_named(call, predict):
    with pytest.raises(InputError, match="no column 'strike'; did you mean 'strik'"):
        predict(call, "strik,vol\n1,0.2\n")


def test_standard_input_to_parquet_and_parquet_onto_itself(call, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"id,strike,vol,,\n007,1,20%,,\n")))
    asymcli.predict(call, "-", tmp_path / "out.parquet")
    asymcli.predict(call, tmp_path / "out.parquet", tmp_path / "out.parquet")
    row, price = (
        pd.read_parquet(tmp_path / "out.parquet").iloc[0],
        call.surrogate().price(strike=[1], vol=0.2)[0],
    )
    assert row[["id", "vol", "price_given", "price"]].tolist() == ["007", 0.2, price, price]


def test_numbered_categories_and_a_gaussian_process_s_std(tmp_path, predict):
    x, tenor = np.tile(np.linspace(0, 1, 30), 3), np.repeat([1, 2, 10], 30)
    pd.DataFrame({"x": x, "tenor": tenor, "price": tenor + x}).to_csv(tmp_path / "prices.csv")
    data = {"file": str(tmp_path / "prices.csv"), "inputs": ["x"], "categories": ["tenor"]}
    run = asymcli.train({"data": data, "model": "gpr"})
    table = predict(run, "x,tenor\n0.5,10\n0.5,2\n0.5,1\n")
    assert list(table) == ["x", "tenor", "price", "std"]
    assert [float(cell) for cell in table["price"]] == pytest.approx([10.5, 2.5, 1.5], abs=0.01)
    assert predict(run, "x,tenor\n")["std"] == []
    with pytest.raises(InputError, match="row 2, column 'tenor': '0' was not seen in training"):
        predict(run, "x,tenor\n0.5,0\n", outside="extrapolate")
