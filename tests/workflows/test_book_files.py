"""A book's tables as vendors write them: right figures, or an error that names the column."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from asymcli import InputError
from asymcli.book_files.priceable import check_priceable
from asymcli.book_files.scenarios import read_scenarios
from asymcli.book_files.trades import read_trades
from asymcli.config.book import load_book

RNG = np.random.default_rng(0)
DAYS = pd.bdate_range("2023-01-02", periods=301, name="Date")
LEVELS = pd.DataFrame(
    {
        "S": 4000 * np.exp(np.cumsum(0.009 * RNG.standard_t(5, 301))),
        "y": 0.04 + np.cumsum(RNG.normal(0, 5e-4, 301)),
    },
    DAYS,
)
MOVES = pd.DataFrame({"S": LEVELS.S.pct_change(), "y": LEVELS.y.diff()}).dropna()
TRADES = pd.DataFrame({"quantity": [900, 400, 700], "strike": [95, 105, 100], "maturity": 0.5, "vol": 0.2})
BOOK = {
    "pricer": "black-scholes",
    "trades": "trades.csv",
    "scenarios": "moves.csv",
    "inputs": {"spot": 100, "rate": 0.04},
    "shocks": {"spot": {"column": "S", "kind": "relative"}, "rate": {"column": "y", "kind": "absolute"}},
}
HISTORY = ["scenarios=null", "history=levels.csv"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TRADES.to_csv("trades.csv", index=False)
    MOVES.to_csv("moves.csv")
    LEVELS.to_csv("levels.csv")


def read(*overrides, **columns):
    if columns:
        TRADES.assign(**columns).to_csv("trades.csv", index=False)
    book = load_book(BOOK, overrides)
    trades, reading = read_trades(book, {name: each.shock() for name, each in book.shocks.items()})
    scenarios = read_scenarios(book, trades)
    check_priceable(book.pricer, trades, scenarios)
    return trades, reading, scenarios


def moves_of(*overrides):
    return np.transpose(list(read(*overrides)[2].moves.values()))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Right", ["P", "C", "C"]),
        ("Right", ["P", "P", "P"]),
        ("Typ", ["PE", "CE", "CE"]),
        ("cp_flag", [-1, 1, 1]),
        ("IsPut", [True, False, False]),
        ("Art", ["Verkauf", "Kauf", "Kauf"]),
        ("id", ["SPX 251219P00095000", "SPX 251219C00105000", "SPX 251219C00100000"]),
        ("Description", ["Dec 95 Put", "Dec 105 Call", "Dec 100 Call"]),
        ("Action", ["SLD", "BOT", "BOT"]),
        ("Position", ["Short", "Short", "Short"]),
        ("54", [2, 1, 1]),
        ("Contract Size", [100, 100, 100]),
        ("Kontrakt", [100, 10, 50]),
        ("Notional", [1.2e6, 3.3e5, 7e5]),
        ("Exercise", ["A", "E", "E"]),
        ("Kind", ["American"] * 3),
        ("Carry", [0.012, 0.02, 0.017]),
    ],
)
def test_a_column_that_could_change_a_price_is_named_unless_ignored(header, cells):
    with pytest.raises(InputError, match=f"the column '{header}'"):
        read(**{header: cells})
    read(f"ignore=['{header}']")


def test_plain_labels_need_no_mention_and_the_reading_is_shown():
    labels = {
        "Desk": ["A", "B", "A"],
        "Book": ["S", "S", "L"],
        "Date": "2025-03-04",
        "Trade ID": [10, 20, 50],
        "Comment": ["hedge of a put", "", "client"],
        "Mid": [3.17, 2.4, 6.12],
        "Exercise": "European",
        "Right": "C",
        "Colour": ["red", "green", "blue"],
    }
    reading = read(**labels)[1]
    assert reading.labels == list(labels) and reading.defaults["option"] == "call"
    assert "dividend = 0.0" in reading.lines()["Defaults taken"]


def test_columns_give_the_type_the_side_and_the_multiplier():
    names = "columns={option: Right, side: Action, multiplier: Size}"
    trades, reading, _ = read(names, Right=list("PCC"), Action=["SLD", "BOT", "Buy"], Size=[100, 10, 1])
    assert [(t.settings["option"], t.quantity) for t in trades] == [
        ("put", -9e4),
        ("call", 4e3),
        ("call", 700),
    ]
    assert "option from Right" in reading.lines()["Columns read"]


def test_a_default_for_an_empty_cell_is_shown():
    assert read(option=["put", "", ""])[1].defaults["option"] == "call (in 2 empty cells)"


def test_a_sale_is_negated_once():
    sides = ["Sell", "Buy", "Buy"]
    assert read(side=sides)[0][0].quantity == read(side=sides, quantity=[-900, 4, 7])[0][0].quantity == -900
    with pytest.raises(InputError, match="row 3, column 'side': 'Buy' contradicts"):
        read(side=sides, quantity=[-900, -4, 7])
    with pytest.raises(InputError, match=r"columns.option: .* has no column 'Rite'"):
        read("columns.option=Rite")


def test_a_function_of_any_keywords_is_not_taken_to_read_what_it_never_names():
    Path("desk.py").write_text("def price(spot, rate, **others):\n    return spot * (others['Leg'] == 'pay')")
    pricer = "pricer={type: python, function: 'desk.py:price'}"
    read(pricer, Leg=["pay", "receive", "pay"])
    with pytest.raises(InputError, match="the column 'Lots'"):
        read(pricer, Lots=100)


def spiked(frame, value):
    return frame.assign(S=frame.S.mask(frame.index == DAYS[100], value))


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        (MOVES.assign(S=100 * MOVES.S), "'S' is typically .* too large"),
        (MOVES.assign(y=100 * MOVES.y), "'y' is typically .* too large"),
        (MOVES.assign(y=30 * MOVES.y), "'y' is typically .* too large"),
        (MOVES.assign(S=MOVES.S / 100), "'S' is typically .* too small"),
        (MOVES.assign(y=LEVELS.y), "'y' looks like levels"),
        (MOVES.assign(S=LEVELS.S / 1e5), "'S' looks like levels"),
        (spiked(MOVES, -0.62), "row 101: the column 'S' has -0.62"),
        (
            spiked(LEVELS, 0.8 * LEVELS.S.iloc[100]).pct_change().dropna() * [1, 0.04],
            "row 101: the column 'S'",
        ),
        (pd.concat([MOVES, MOVES.describe()]), "row 302, column 'S': this looks like a summary"),
        (pd.concat([MOVES, MOVES.std().round(4).to_frame("Streuung").T]), "row 302, .* standard deviation"),
        (pd.concat([MOVES, MOVES.agg(["mean", "std"])], ignore_index=True), "row 302, .*the mean"),
    ],
)
def test_moves_that_are_not_what_they_seem_are_named(moves, message):
    moves.to_csv("moves.csv")
    with pytest.raises(InputError, match=message):
        read()


def test_a_scale_gives_units_and_one_vouches_for_a_column():
    (100 * MOVES).to_csv("moves.csv")
    assert moves_of("shocks.spot.scale=0.01", "shocks.rate.scale=0.01") == pytest.approx(MOVES.to_numpy())
    spiked(MOVES, -0.62).to_csv("moves.csv")
    assert moves_of("shocks.spot.scale=1").min() == -0.62


@pytest.mark.parametrize("seed", range(6))
def test_honest_moves_are_not_refused(seed):
    rng = np.random.default_rng(seed)
    walk = pd.DataFrame(np.cumsum(rng.standard_t(3, (1000, 2)) * [0.006, 3e-4], axis=0), columns=["S", "y"])
    grid = pd.DataFrame(
        {"S": np.linspace(-0.3, 0.3, 101 + seed).repeat(3), "y": [-0.01, 0, 0.01] * (101 + seed)}
    )
    for moves in (walk.diff(), walk.diff(10), grid):
        moves.dropna().round(6).to_csv("moves.csv", index=False)
        assert len(read()[2]) == len(moves.dropna())


@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y"])
def test_a_history_in_either_order_gives_its_moves(horizon, form):
    LEVELS[:: 1 if horizon > 1 else -1].to_csv("levels.csv", date_format=form)
    truth = pd.concat([LEVELS.S.pct_change(horizon), LEVELS.y.diff(horizon)], axis=1).dropna()
    assert moves_of(*HISTORY, f"horizon={horizon}") == pytest.approx(truth.to_numpy())


def test_several_files_meet_on_the_dates_that_they_share():
    stock = pd.DataFrame({"Open": 1.0, "Close": LEVELS.S}).drop(DAYS[[5, 50]])
    Path("S.csv").write_text("Price,Open,Close\nTicker,S,S\nDate,,\n" + stock.to_csv(header=False))
    (100 * LEVELS.y.mask(np.arange(301) == 80)).to_frame("DGS10").to_csv("fred.csv", na_rep=".")
    shared = LEVELS.drop(DAYS[[5, 50, 80]])
    truth = pd.concat([shared.S.pct_change(), shared.y.diff()], axis=1).dropna()
    files = "scenarios=null", "history={S: S.csv, y: fred.csv}"
    assert moves_of(*files, "shocks.rate.scale=0.01") == pytest.approx(truth.to_numpy())
    with pytest.raises(InputError, match="'y' is typically"):
        read(*files)


def test_a_long_gap_is_no_days_move():
    LEVELS.drop(DAYS[100:140]).to_csv("levels.csv")
    assert moves_of(*HISTORY) == pytest.approx(MOVES.drop(DAYS[100:141]).to_numpy())


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (spiked(LEVELS, 0.0), "row 102, column 'S': a level of 0"),
        (spiked(LEVELS, 0.8 * LEVELS.S.iloc[100]), "the move to 2023-05-22: the column 'S'"),
        (LEVELS.assign(S=LEVELS.S / np.where(np.arange(301) > 100, 2, 1)), "a bad print or a split"),
        (MOVES, "'S' looks like moves"),
        (pd.concat([LEVELS, 2 * LEVELS[:1]]), "row 303, column '.': row 2 has the same date"),
        (pd.concat([LEVELS, LEVELS.agg(["mean"])]), "row 303, .*'mean' is not a date"),
    ],
)
def test_a_faulty_history_is_named_at_any_horizon(levels, message):
    levels.to_csv("levels.csv")
    with pytest.raises(InputError, match=message):
        read(*HISTORY, "horizon=10")
