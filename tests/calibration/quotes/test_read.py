"""One chain in each vendor's layout gives QuantLib's vols."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from asymcli.calibration.quotes.read import read_chain
from asymcli.calibration.settings import CalibrationSettings
from asymcli.core.errors import InputError
from tests.calibration.chains import DIVIDEND, RATE, SPOT, TODAY, assert_quantlibs, chain, saved, screened

REAL = Path(__file__).parents[4] / "shared" / "data" / "quotes"
Q = chain()
CALLS, PUTS = (Q[Q.option == kind].reset_index() for kind in ("call", "put"))
FORWARD = SPOT * np.exp((RATE - DIVIDEND) * Q.maturity)
OUTSIDE = (Q.strike >= FORWARD) == (Q.option == "call")
LETTER = Q.option.str[0].str.upper()
FACTS = {"spot": SPOT, "rate": RATE, "dividend": DIVIDEND}
DATE = {"date": "2025-03-04"}


def dates(form, quotes=Q):
    return quotes.expiry.dt.strftime(form)


def occ(quotes):
    strikes = quotes.strike.map("{:05}000".format)
    return "XYZ" + dates("%y%m%d", quotes) + quotes.option.str[0].str.upper() + strikes


def table(header, *columns):
    return pd.DataFrame(dict(enumerate(columns))).to_csv(index=False, header=header.split(","))


def cboe_side(quotes):
    return occ(quotes), 0.0, quotes.bid, quotes.ask, 7, 0.9


def bloomberg_side(quotes):
    ticker = (
        "XYZ " + dates("%m/%d/%y ", quotes) + quotes.option.str[0].str.upper() + quotes.strike.astype(str)
    )
    return quotes.strike, ticker, quotes.bid, quotes.ask, "#N/A N/A"


def prices(header, expiry, *more):
    return table(f"{header},strike,type,bid,ask".lstrip(","), expiry, *more, Q.strike, LETTER, Q.bid, Q.ask)


def sections(caption, quotes):
    parts = quotes.groupby("expiry")
    return "".join(
        f"{caption(day)}\n" + table("BID,ASK,Strike,BID,ASK", *part.values.T[1:]) for day, part in parts
    )


def grid(down, across, values):
    axes = CALLS.assign(
        days=(365 * CALLS.maturity).round().astype(int), moneyness=(CALLS.strike // 2).astype(str) + "%"
    )
    return axes.assign(value=values).pivot(index=down, columns=across, values="value").to_csv()


SIDE_BY_SIDE = CALLS[["expiry", "bid", "ask", "strike"]].assign(put_bid=PUTS.bid, put_ask=PUTS.ask)
DERIBIT = "BTC-" + dates("%d%b%y-").str.upper() + Q.strike.astype(str) + "-" + LETTER
COINS = Q.price * np.exp(RATE * Q.maturity) / FORWARD
LAYOUTS = {
    "cboe": (
        '\nXYZ INDEX,Last: 200,Change: 1\n"Date: March 4, 2025 at 6:03 PM EDT",Bid: 199,Ask: 201\n'
        + table(
            "Expiration Date,Calls,Last Sale,Bid,Ask,Vol,IV,Strike,Puts,Last Sale,Bid,Ask,Vol,IV",
            dates("%a %b %d %Y", CALLS),
            *cboe_side(CALLS),
            CALLS.strike,
            *cboe_side(PUTS),
        ),
        {},
    ),
    "puts on the left": (
        "Puts,,,,Calls\n"
        + table(
            "bid,ask,strike,T,bid.1,ask.1",
            PUTS.bid,
            PUTS.ask,
            PUTS.strike,
            PUTS.maturity,
            CALLS.bid,
            CALLS.ask,
        ),
        {},
    ),
    "named sides": (
        table(
            "[QUOTE_DATE],[EXPIRE_DATE],[C_BID],[C_ASK],[STRIKE],[P_BID],[P_ASK]",
            "2025-03-04 16:00",
            CALLS.expiry,
            CALLS.bid,
            CALLS.ask,
            CALLS.strike,
            PUTS.bid,
            PUTS.ask,
        ),
        {},
    ),
    "call and put prices": (
        table("days,K,Call,Put", CALLS.maturity * 365, CALLS.strike, CALLS.price, PUTS.price),
        {},
    ),
    "yahoo": (
        table(
            "contractSymbol,lastTradeDate,strike,lastPrice,bid,ask,impliedVolatility",
            occ(Q),
            "2024-01-02",
            Q.strike,
            1.0,
            Q.bid,
            Q.ask,
            1e-5,
        ),
        DATE,
    ),
    "optionmetrics": (
        table(
            "secid,date,exdate,cp_flag,strike_price,best_bid,best_offer,forward_price",
            108105,
            20250304,
            dates("%Y%m%d"),
            LETTER,
            1000 * Q.strike,
            Q.bid,
            Q.ask,
            np.nan,
        ),
        {},
    ),
    "deribit": (
        table(
            "instrument_name,creation_timestamp,bid_price,ask_price,underlying_price",
            DERIBIT,
            (TODAY + pd.Timedelta(hours=8)).value // 10**6,
            COINS - 1e-4,
            COINS + 1e-4,
            FORWARD,
        ),
        {},
    ),
    "ibkr": (
        table(
            "symbol,lastTradeDateOrContractMonth,strike,right,bid,ask,undPrice",
            "XYZ",
            dates("%Y%m%d"),
            Q.strike,
            LETTER,
            Q.bid,
            Q.ask,
            SPOT,
        ),
        {"date": 20250304},
    ),
    "bloomberg": (
        table(
            "Strike,Ticker,Bid,Ask,IVM,Strike,Ticker,Bid,Ask,IVM",
            *bloomberg_side(CALLS),
            *bloomberg_side(PUTS),
        ).replace("\n", "\n20-Jun-25 (108d); CSize 100,,,,,,,,,\n", 1),
        DATE,
    ),
    "a footer": (prices("expiry", Q.expiry) + '"Downloaded on 03-04-2025, 4pm"\n', DATE),
    "day first": (prices("expiry,date", dates("%d/%m/%Y"), "04/03/2025"), {}),
    "month first": (prices("maturity,date", dates("%m/%d/%y"), "3/4/25"), {}),
    "a spreadsheet's days": (prices("expiry", (Q.expiry - pd.Timestamp("1899-12-30")).dt.days), DATE),
    "german": (prices("expiry", dates("%d.%m.%Y")).replace(",", ";"), {"date": "4.3.2025"}),
    "vols in per cent": (
        table("Maturity,Strike,IV,Spot,Rate,Dividend", Q.maturity, Q.strike, 100 * Q.implied_vol, SPOT, 4, 1),
        {},
    ),
    "vols and forwards": (
        table("Texp,Strike,Fwd,Vol (%)", Q.maturity, Q.strike, FORWARD, 100 * Q.implied_vol),
        {},
    ),
    "vols as bid and ask": (
        table(
            "Texp,Strike,Bid,Ask,Fwd,CallMid", Q.maturity, Q.strike, Q.implied_vol, Q.implied_vol, FORWARD, 1
        ),
        {},
    ),
    "prices and vols": (Q[["option", "maturity", "strike", "price", "implied_vol"]], {}),
    "prices and vols of calls alone": (CALLS[["option", "maturity", "strike", "price", "implied_vol"]], {}),
    "vols on the vendor's own forward": (
        table("type,T,K,price,iv", Q.option, Q.maturity, Q.strike, Q.price, Q.implied_vol * 1.02),
        {},
    ),
    "a date under any name": (prices("Effective Date,Expiry Date", "2025-03-04", Q.expiry), {}),
    "types after the strikes": (
        table("maturity,Strike,Bid,Ask", Q.maturity, Q.strike.map("{:.2f}".format) + LETTER, Q.bid, Q.ask),
        {},
    ),
    "numbers in the title": (
        "XYZ (FUND),200.00,+0.10,\nMar 04 2025 @ 16:15 ET,Bid,199.9,Ask,200.1,Size,5\n"
        + table("Symbol,Last,Bid,Net,Ask", occ(Q), 0.0, Q.bid, 0.0, Q.ask),
        {},
    ),
    "sections under a table of the underlying": (
        "Quotes for XYZ on 3/4/25 15:00:00\n\nUNDERLYING\nLAST,LX,BID,BX,ASK\n200,Q,199.9,Q,200.1\n"
        + sections(lambda day: f"\n{day:%d %b %y}  ({(day - TODAY).days})  100", SIDE_BY_SIDE),
        {},
    ),
    "sections by expiry": (sections(lambda day: f"{day:%B %d, %Y}", SIDE_BY_SIDE), DATE),
    "sections by expiry and type": (
        "As of 2025-03-04\n"
        + "".join(
            f"Expiry,{day:%Y-%m-%d}\n{kind}s\n" + table("Strike,Bid,Ask", part.strike, part.bid, part.ask)
            for (day, kind), part in Q.groupby(["expiry", "option"])
        ),
        {},
    ),
    "a grid of vols": (grid("strike", "expiry", CALLS.implied_vol), FACTS | DATE),
    "a grid under a title": (
        "Spot,200\n" + grid("strike", "expiry", CALLS.implied_vol)[6:],
        FACTS | DATE | {"spot": None},
    ),
    "merged cells": (prices("expiry", Q.expiry.where(~Q.expiry.duplicated())), DATE),
    "a grid of calls above one of puts": (
        "".join(
            f"{kind}s\n"
            + part.pivot(index="strike", columns="expiry", values="price").to_csv(date_format="%d%b%y")
            for kind, part in Q.groupby("option")
        ),
        DATE,
    ),
    "a grid of prices": (grid("strike", "expiry", CALLS.price), FACTS | DATE),
    "a grid with strikes across": (grid("maturity", "strike", 100 * CALLS.implied_vol), FACTS),
    "a grid with an empty corner": (
        grid("strike", "maturity", CALLS.implied_vol).replace("strike", ""),
        FACTS,
    ),
    "a grid by days and moneyness": (
        "Spot: 200\n" + grid("days", "moneyness", CALLS.implied_vol).replace(",", ";").replace(".", ","),
        {"rate": RATE, "dividend": DIVIDEND},
    ),
    "only puts": (PUTS[["maturity", "strike", "price"]], FACTS),
    "out of the money": (Q[OUTSIDE][["maturity", "strike", "price"]], FACTS),
    "discount factors": (
        table(
            "maturity,strike,price,forward,df,option",
            Q.maturity,
            Q.strike,
            Q.price,
            FORWARD,
            np.exp(-RATE * Q.maturity),
            Q.option,
        ),
        {},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_vendors_layouts(layout, heston, tmp_path):
    content, keys = LAYOUTS[layout]
    assert_quantlibs(*screened(heston, saved(tmp_path, content), **keys))


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", None])
def test_typed_dates_and_numbers(suffix, heston, tmp_path):
    frame, path = Q.drop(columns="maturity").assign(date=TODAY), tmp_path / f"chain.{suffix}"
    if suffix:
        (frame.to_parquet if suffix == "parquet" else frame.to_excel)(path)
    assert_quantlibs(*screened(heston, path if suffix else frame))


def test_named_columns_come_before_known_ones(heston, tmp_path):
    frame = Q.assign(bid=0.0, Fair=Q.price, Laufzeit=Q.maturity * 365, maturity=9.0).drop(columns="price")
    assert_quantlibs(*screened(heston, saved(tmp_path, frame), {"price": "fair", "days": "Laufzeit"}))


def test_each_sides_columns_can_be_named(heston, tmp_path):
    content = table("t,CB,CA,k,PB,PA", CALLS.maturity, CALLS.bid, CALLS.ask, CALLS.strike, PUTS.bid, PUTS.ask)
    names = {"call_bid": "CB", "call_ask": "CA", "put_bid": "PB", "put_ask": "PA"}
    assert_quantlibs(*screened(heston, saved(tmp_path, content), names))


def test_one_date_is_chosen_from_a_panel(heston, tmp_path):
    panel = pd.concat([Q.assign(date="2025-03-03", bid=1.0), Q.assign(date="2025-03-04")])
    quotes, smiles = screened(heston, saved(tmp_path, panel), **DATE)
    assert quotes.dropped()["another date"] == len(Q)
    assert_quantlibs(quotes, smiles)


def test_several_files_are_one_chain(heston, tmp_path):
    frames = [side[["maturity", "strike", "bid", "ask"]] for side in (PUTS, CALLS)]
    assert_quantlibs(*screened(heston, frames))
    with pytest.raises(InputError, match=r"falls by 98.* or 0.9"):
        screened(heston, [Q[:18].assign(bid=100 * Q.bid, ask=100 * Q.ask), Q[18:]])
    paths = [tmp_path / f"xyz-2025-03-04-exp-{day:%Y-%m-%d}.csv" for day in Q.expiry.unique()]
    for path, (_, part) in zip(paths, Q.groupby("expiry"), strict=True):
        path.write_text("As of 2025-03-04\n" + part[["strike", "option", "price"]].to_csv(index=False))
    assert_quantlibs(*screened(heston, paths))
    paths[1].write_text(paths[1].read_text().replace("03-04", "03-03"))
    with pytest.raises(InputError, match="2 dates, from 2025-03-03 to 2025-03-04"):
        screened(heston, paths)


def test_tenors_and_cboes_old_symbols(tmp_path):
    tenors = read_chain(saved(tmp_path, "tenor,strike,iv\n2W,1,.2\n18M,1,.2\n"), CalibrationSettings(), {})
    assert tenors.maturity.tolist() == [14 / 365, 1.5]
    old = read_chain(
        saved(
            tmp_path,
            "SPX (S&P 500 INDEX),1290.59,+7.24,\nJan 24 2011 @ 14:03 ET,\nCalls,Bid,Ask,Puts,Bid,Ask,\n"
            "11 Feb 1075.00 (SPX1119B1075-E),215.3,217,11 Feb 1075.00 (SPX1119N1075-E),0.5,0.9,\n",
        ),
        CalibrationSettings(),
        {},
    )
    # It bears a Saturday's date, and settled at 9:30 on the Friday.
    assert 365 * old.maturity == pytest.approx(25 + (9.5 - 14.05) / 24) and old.strike.tolist() == [1075] * 2
    assert (old.sign.tolist(), old.bid.tolist(), old.stated["spot"][0]) == ([1, -1], [215.3, 0.5], 1290.59)


VOLS = "maturity,strike,implied_vol,spot\n1,200,0.2,200\n"
MISTAKES = {
    "row 2, column 'expiry': '05/06/2025' could have the day or the month first": (
        prices("expiry", ["05/06/2025"] * len(Q)),
        DATE,
    ),
    "'Dec 2025' lacks its day": (prices("expiry", ["Dec 2025"] * len(Q)), DATE),
    "own date is not in the file. Add date=": (prices("expiry", Q.expiry), {}),
    "the title has 2025-03-07, and the column 'Effective' 2025-03-04": (
        "Exported 2025-03-07\n" + prices("Effective,expiry", "2025-03-04", Q.expiry),
        {},
    ),
    "has 4 dates, from 2025-06-20": (prices("maturity,date", Q.maturity, Q.expiry), {}),
    "654 is too many years. If these are days": (prices("maturity", (Q.maturity * 365).round()), {}),
    "2 underlyings ('CALL', 'PUT'). Choose one, as in root=": (
        prices("maturity,ticker", Q.maturity, Q.option),
        {},
    ),
    "no spot or forward": (CALLS.drop(columns="implied_vol"), {}),
    "prices are impossible": (
        CALLS[["maturity", "strike", "option", "price"]],
        {"spot": 300, "rate": 0, "quote": "price"},
    ),
    "may be implied vols": (
        table("maturity,strike,price", CALLS.maturity, CALLS.strike, 100 * CALLS.implied_vol),
        FACTS,
    ),
    "Add quote=vol": (
        table("maturity,strike,option,bid,ask", Q.maturity, Q.strike, Q.option, Q.implied_vol, Q.implied_vol),
        FACTS,
    ),
    "no column says which are calls": (Q[["maturity", "strike", "price"]], FACTS),
    "row 3, column 'option': 'straddle' is neither": (Q.replace("put", "straddle"), {}),
    "row 3, column 'strike': 'ATM' is not a number": (VOLS + "1,ATM,0.2,200\n", {}),
    "row 2: the dividend must be a yearly yield": (CALLS.assign(dividend=2.5), {}),
    "no column 'strike'": (Q.drop(columns="strike"), {}),
    "by delta ('10P'), not by strike": ("Tenor,10P,25P,ATM,25C,10C\n1M,9,8.5,8,8.2,8.6\n", FACTS),
    "by delta ('25D Put')": ("K,1M,3M\n25D Put,8.5,8.6\nATM,8,8.1\n", FACTS),
    "by delta ('10D')": ("Tenor,10D,25D,50D\n1M,9,8.5,8\n", FACTS),
    "strikes are around 25, and the spot is 200": ("Tenor,10,25,50\n1M,9,8.5,8\n", FACTS),
    "strikes are around 100, and the spot is 200": ("Tenor,25%,50%,75%\n1M,9,8.5,8\n", FACTS),
    "by delta ('Delta')": ("days,Delta,iv\n30,25,0.2\n30,50,0.19\n", FACTS),
    "in per cent of the spot. Add spot=": (grid("days", "moneyness", CALLS.implied_vol), {}),
    "row 3, column '1Y': 'x' is not a number": ("strike,6M,1Y\n190,.2,.2\n200,.2,x\n", FACTS),
    "4 expiries, and forward= is that of one": (Q, {"forward": SPOT}),
    "strikes are around 1, and the forwards around 20": (
        table("maturity,strike,iv", Q.maturity, Q.strike / SPOT, Q.implied_vol),
        FACTS,
    ),
    "no quotes below the header": (Q[:0], {}),
    "none of its quotes can be used (72 zero bid)": (Q.assign(bid=0), {}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_what_cannot_be_read_is_named(message, heston, tmp_path):
    content, keys = MISTAKES[message]
    with pytest.raises(InputError, match=f"chain.csv.*{re.escape(message)}"):
        screened(heston, saved(tmp_path, content), **keys)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, len(Q) - 1), st.floats(0.01, 100)), min_size=1, max_size=2))
def test_wild_quotes_leave_the_forwards_alone(heston, tmp_path_factory, wild):
    frame = Q.copy()
    for row, price in wild:
        frame.loc[row, ["bid", "ask"]] = price
    _, smiles = screened(heston, saved(tmp_path_factory.getbasetemp(), frame), exercise="european")
    assert smiles.market.forward == pytest.approx(FORWARD, abs=0.05)


@pytest.mark.parametrize(("expiry", "factor"), [(0, 1.9), (1, 0.5), (2, 1.7), (3, 0.5), (1, 0.9)])
def test_only_an_expiry_that_allows_a_calendar_arbitrage_is_dropped(expiry, factor, heston, tmp_path):
    wrong = Q.maturity == Q.maturity.unique()[expiry]
    vols = Q[["maturity", "strike", "option"]].assign(implied_vol=Q.implied_vol * np.where(wrong, factor, 1))
    quotes, _ = screened(heston, saved(tmp_path, vols), **FACTS)
    dropped = quotes.why_not() == "calendar arbitrage"
    assert not dropped[~wrong].any()
    assert dropped.sum() == 0 if factor == 0.9 else dropped.sum() >= 7


ODD_CELLS = st.sampled_from(["", "0", "-1", "1e-300", "1e9", "-", "x", "1", "2025-03-04", "call"])


@settings(max_examples=40)
@example(rows=19, cells=[(0, 0, "1e9")])
@given(st.integers(1, 20), st.lists(st.tuples(st.integers(0, 19), st.integers(0, 6), ODD_CELLS), max_size=6))
def test_any_cells_give_usable_vols_or_our_error(heston, tmp_path_factory, rows, cells):
    frame = Q[["maturity", "strike", "option", "bid", "ask"]].assign(spot=SPOT, weight=1)[:rows].astype(str)
    for row, column, cell in cells:
        frame.iloc[row % rows, column] = cell
    with contextlib.suppress(InputError):
        quotes, smiles = screened(heston, saved(tmp_path_factory.getbasetemp(), frame), exercise="european")
        assert (smiles.mid[quotes.used] > 0).all()
        assert quotes.used.sum() + sum(quotes.dropped().values()) == rows


@pytest.mark.skipif(not REAL.exists(), reason="the vendors' files are not part of the project")
@pytest.mark.parametrize(
    ("name", "keys", "american", "rate"),
    [
        ("cboe_spx_2020-03-22.dat", {}, False, 0.005),
        ("cboe_spx_2025-10-01.csv", {}, False, 0.04),
        ("yfinance_aapl_2025-10-06.csv", {"spot": 256.69}, True, 0.04),
        ("cboe_spy_2025-09-25.csv", {}, True, 0.052),  # its forwards grow by 5% a year
    ],
)
def test_real_chains_show_their_style_and_their_rate(name, keys, american, rate, heston):
    quotes, smiles = screened(heston, REAL / name, **keys)
    assert bool(quotes.american) == american
    assert smiles.market.rate[quotes.maturity.argmax()] == pytest.approx(rate, abs=0.004)
