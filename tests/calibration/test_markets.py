"""A flat smile comes back flat, whatever the exchange's rules, the units, and what is wrongly stated."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from asymcli.core.errors import InputError
from asymcli.pricers.american.cash_dividends import american_prices
from tests.calibration.chains import TODAY, chain, saved, screened

VOL = 0.25
DATE = {"date": "2025-03-04"}
YEARS = ql.Actual365Fixed()


def european(days=(30, 180, 365), spot=100.0, rate=0.04, dividend=0.01, hours=0.0, vol=VOL):
    """Black's prices within two standard deviations, for expiries so many `hours` after whole days."""
    index = pd.MultiIndex.from_product([days, np.linspace(-2, 2, 9), ["C", "P"]], names=["days", "z", "type"])
    q = index.to_frame(index=False)
    time, sign = (q.days + hours / 24) / 365, np.where(q.type == "C", 1, -1)
    forward, deviation = spot * np.exp((rate - dividend) * time), vol * np.sqrt(time)
    strike = (spot * np.exp(q.z * vol * np.sqrt(np.maximum(q.days, 1) / 365))).round(3)
    d1 = np.log(forward / strike) / deviation + deviation / 2
    later = sign * (forward * norm.cdf(sign * d1) - strike * norm.cdf(sign * (d1 - deviation)))
    expiry = TODAY + pd.to_timedelta(q.days, "D")
    return q.assign(
        strike=strike, price=later * np.exp(-rate * time), fwd_=forward, coins=later / forward, end=expiry
    )


def plain(quotes, **columns):
    return quotes[["days", "type", "strike", "price"]].assign(**columns)


def occ(root, quotes):
    strikes = (1000 * quotes.strike).round().map("{:08.0f}".format)
    symbols = root + quotes.end.dt.strftime("%y%m%d") + quotes.type + strikes
    return pd.DataFrame({"symbol": symbols, "bid": 0.999 * quotes.price, "ask": 1.001 * quotes.price})


def deribit(root, quotes, price):
    strikes = quotes.strike.astype(str).str.replace(".", "d")
    names = root + quotes.end.dt.strftime("-%d%b%y-").str.upper() + strikes + "-" + quotes.type
    return pd.DataFrame({"instrument_name": names, "mark_price": price})


@pytest.fixture
def flat(heston, tmp_path):
    """Asserts that the vols are `VOL`, and returns the chain."""

    def check(table, within=1e-6, title="", vol=VOL, **keys):
        read, smiles = screened(heston, saved(tmp_path, table, title), **keys)
        assert read.used.sum() >= 7 and smiles.mid[read.used] == pytest.approx(vol, abs=within)
        return read

    return check


@settings(max_examples=24)
@given(
    rate=st.sampled_from([-0.005, 0.0005, 0.0025, 0.04, 0.3]),
    unit=st.sampled_from([1, 100]),
    error=st.sampled_from([0, 0, 0.02]),
    spot=st.sampled_from([np.nan, 100, 100.4, 1, 130]),
    dividend=st.sampled_from([np.nan, 0, 0.01]),
    days=st.sampled_from([(30,), (7, 30, 365), (730,)]),
)
def test_parity_mends_whatever_is_stated(heston, rate, unit, error, spot, dividend, days):
    stated = {"spot": spot, "rate": unit * (rate + error), "dividend": unit * dividend}
    read, smiles = screened(heston, plain(european(days, rate=rate), **stated))
    assert smiles.mid[read.used] == pytest.approx(VOL, abs=3e-4)


def test_a_contradiction_is_noted_with_both_sides_and_agreement_is_not(flat):
    quotes = plain(european())
    assert "parity" not in " ".join(flat(quotes, spot=100, rate=0.04, dividend=0.01).notes)
    assert re.search(
        r"104.081 .*shows 103.045", " ".join(flat(quotes, spot=100, rate=0.04, dividend=0).notes)
    )
    assert re.search(r"0.05 .*shows 0.0400", " ".join(flat(quotes, rate=0.05).notes))
    flat(quotes.assign(forward=100.0))


def test_options_out_of_the_money_show_their_forward_too(flat, heston):
    quotes = european()
    flat(plain(quotes[(quotes.type == "C") == (quotes.strike > quotes.fwd_)]), spot=100, rate=0.04)
    skewed = chain()[lambda q: (q.option == "call") == (q.strike > 205)].drop(columns="implied_vol")
    forwards = screened(heston, skewed, spot=200, rate=0.04, dividend=0.04)[1].market.forward
    assert forwards == pytest.approx(200 * np.exp(0.03 * skewed.maturity), rel=2e-3)


@pytest.mark.parametrize("strikes", [(-1, 0, 1), (-1.5, -0.5, 0.5, 1.5), (-2, -1, 0, 1, 2)])
def test_thin_rounded_chains_are_not_mended(strikes, heston):
    quotes, random = european((7, 30, 180, 365)), np.random.default_rng(0)
    quotes = quotes[quotes.z.isin(strikes)]
    for _ in range(4):
        mid = quotes.price + random.uniform(-0.04, 0.04, len(quotes))
        sides = plain(quotes, bid=(mid - 0.05).round(2), ask=(mid + 0.05).round(2))
        for table in (sides, plain(quotes, price=(20 * mid).round() / 20)):
            read, _ = screened(heston, table, spot=100, rate=0.04, dividend=0.01)
            assert not read.american and not read.corrections


def test_prices_and_vols_show_a_dividend_that_was_left_out(flat):
    quotes = european()
    flat(plain(quotes, bid=quotes.price, ask=quotes.price, iv=VOL)[::2], spot=100, rate=0.04)


def test_one_expirys_vols_may_be_wrong_or_all_of_them_missing(flat):
    quotes = european()
    flat(plain(quotes, iv=np.where(quotes.days == 30, 0.28, VOL)))
    flat(plain(quotes, iv=np.nan))


def test_a_rate_and_a_yield_in_different_units(flat):
    assert not flat(plain(european(), spot=100, rate=0.04, dividend=1.0)).corrections
    assert not flat(plain(european(), spot=100, dividend=1.0), rate=0.04).corrections


def test_right_facts_outlast_noisy_prices(heston):
    quotes = european()
    noisy = plain(quotes, price=quotes.price + np.random.default_rng(0).normal(0, 0.02, len(quotes)))
    read, smiles = screened(heston, noisy, spot=100, rate=0.04, dividend=0.01)
    assert not read.american and smiles.market.forward == pytest.approx(quotes.fwd_, rel=1e-12)


@pytest.mark.parametrize(("prices", "strikes"), [(100, 1), (0.01, 1), (1, 1000), (1, 0.01)])
@pytest.mark.parametrize("spot", [None, 100])
def test_parity_shows_the_units(prices, strikes, spot, flat):
    quotes = european()
    read = flat(plain(quotes, price=prices * quotes.price, strike=strikes * quotes.strike), spot=spot)
    assert spot is None or read.strike == pytest.approx(quotes.strike)


def test_calls_and_puts_the_wrong_way_round(flat):
    quotes = european()
    flat(plain(quotes, type=(quotes.type == "P").astype(int)))


@pytest.mark.parametrize("vol", [0.028, 2.8, 3.5])
def test_strikes_show_whether_a_vol_near_3_is_in_per_cent(vol, flat):
    quotes = european((7, 30), vol=vol)[["days", "strike"]].assign(iv=100 * vol if vol < 1 else vol)
    flat(quotes, vol=vol, spot=100, rate=0)


@pytest.mark.parametrize("spot", [0.625, 150, 1e5])
def test_coins(spot, flat):
    quotes = european(spot=spot, dividend=-0.06)
    flat(deribit("ABC", quotes, quotes.coins), **DATE)
    flat(deribit("ABC", quotes, quotes.coins), spot=spot, **DATE)
    flat(deribit("ABC_USDC", quotes, quotes.price), **DATE)
    flat(plain(quotes, price=quotes.coins))
    calls = plain(quotes, price=quotes.coins, underlying_price=quotes.fwd_)[::2]
    flat(calls, quote="coin")
    outside = quotes[(quotes.type == "C") == (quotes.strike > quotes.fwd_)]
    flat(deribit("ABC", outside, outside.coins), quote="coin", spot=spot, **DATE)
    flat(calls[:9].drop(columns="underlying_price"), quote="coin", forward=quotes.fwd_[0])


def test_crypto_options_expire_at_eight_in_the_morning(flat):
    quotes = european((1, 2, 10), spot=9e4, hours=8 - 22)
    evening = TODAY + pd.Timedelta(hours=22)
    table = deribit("BTC", quotes, quotes.coins)
    flat(table.assign(timestamp=evening.value // 10**6 - np.arange(len(table))), within=1e-5)
    flat(table.assign(timestamp="2025-03-05T06:00:00+08:00"))
    flat(table, time="22:00", **DATE)
    flat(table.assign(date="2025-03-04", time="2025-03-04 22:00:00"))
    flat(table, time="5:00 PM ET", **DATE)
    flat(plain(quotes, price=quotes.coins, expiry=quotes.end, date=evening).drop(columns="days"))


def test_a_crypto_timestamp_at_midnight_is_a_time(flat):
    quotes = european((1, 2, 10), spot=9e4, hours=8)
    table = deribit("BTC", quotes, quotes.coins)
    for stamp in (TODAY.value // 10**6, "2025-03-04T00:00:00Z", "2025-03-04T08:00:00+08:00"):
        flat(table.assign(date=stamp))
    flat(table.assign(timestamp="2025-03-04 00:00:00"))


@pytest.mark.parametrize("roots", [("SPX", "SPXW"), ("NDX", "NDXP")])
def test_morning_and_afternoon_settlement(roots, flat):
    morning, afternoon = european((3,), hours=9.5 - 11), european((0, 1, 3), hours=16 - 11)
    table = pd.concat([occ(roots[0], morning), occ(roots[1], afternoon)])
    for read in (
        flat(table, time="11:00", **DATE),
        flat(table, title="Date: March 4, 2025 at 10:00 AM CST\n"),
        flat(table.assign(quote_datetime="2025-03-04 16:00:00Z")),
        flat(table.assign(quote_date="2025-03-04", quote_time="11:00")),
    ):
        assert len(np.unique(read.maturity[read.used])) == 4
    at_the_close = pd.concat([occ(roots[0], european((3,), hours=-6.5)), occ(roots[1], european((1, 3)))])
    assert flat(at_the_close, **DATE).dropped()["settles in the morning"] == 18
    for saved_on in ("March 4, 2025 at 9:05 PM EST", "March 5, 2025 at 7:00 AM EST"):
        flat(at_the_close, title=f"Date: {saved_on}\n")


def test_the_hour_of_expiry_on_another_exchange(flat):
    quotes = european((1, 3), hours=13 - 9)
    table = plain(quotes).drop(columns="days")
    flat(table.assign(expiry=quotes.end), time="9:00", expiry_time="13:00", **DATE)
    flat(plain(quotes), time="9:00", expiry_time="13:00")
    flat(plain(quotes, date="2025-03-04 09:00"), expiry_time="13:00")
    flat(table.assign(expiry=quotes.end.dt.strftime("%Y-%m-%dT12:00Z"), date="2025-03-04T09:00+01:00"))
    flat(table.assign(expiry=quotes.end + pd.Timedelta(hours=13), date="2025-03-04 09:00"))


def test_one_snapshot_is_taken_from_a_day_of_them(flat):
    day = pd.concat(
        occ("XYZ", european((1, 3), hours=16 - hour)).assign(date=f"2025-03-04 {hour}:00")
        for hour in (10, 15)
    )
    assert flat(day).dropped()["another time"] == flat(day, time="10:00").dropped()["another time"] == 36


def test_an_adjusted_root_is_another_underlying(flat):
    table = pd.concat([occ("XYZ1", european(vol=0.4, spot=115)), occ("XYZ", european())])
    assert flat(table, **DATE).dropped()["adjusted contract"] == 54
    flat(table[::-1], **DATE)
    flat(table, vol=0.4, root="XYZ1", spot=100, rate=0.04, dividend=0.01, **DATE)


@cache
def american(dividends=(), days=(17, 45, 115, 297), rate=0.045, carry=0.045, spot=100.0):
    """QuantLib's prices. A share drops by each of the `dividends`, given as days and amounts."""
    today = ql.Settings.instance().evaluationDate
    curves = (ql.YieldTermStructureHandle(ql.FlatForward(today, r, YEARS)) for r in (rate - carry, rate))
    vol = ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), VOL, YEARS))
    process, rows = ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves, vol), []
    for length in days:
        paid = [(today + day, amount) for day, amount in dividends if day <= length]
        engine = ql.QdFpAmericanEngine(process)
        if paid:
            engine = ql.FdBlackScholesVanillaEngine(
                process, ql.DividendVector(*zip(*paid, strict=True)), 200, 400
            )
        for strike in (spot * np.exp(np.linspace(-1.2, 1.2, 7) * VOL * (length / 365) ** 0.5)).round(1):
            for letter, kind in (("C", ql.Option.Call), ("P", ql.Option.Put)):
                exercise = ql.AmericanExercise(today, today + length)
                option = ql.VanillaOption(ql.PlainVanillaPayoff(kind, strike), exercise)
                option.setPricingEngine(engine)
                rows.append((length, letter, strike, option.NPV()))
    return pd.DataFrame(rows, columns=["days", "type", "strike", "price"])


QUARTERLY = ((20, 1.0), (111, 1.0), (202, 1.0), (293, 1.0))


def test_prices_with_cash_dividends_match_quantlibs():
    for letter, quotes in american(QUARTERLY).groupby("type"):
        points = quotes.assign(spot=100.0, maturity=quotes.days / 365, rate=0.045, dividend=0.0, vol=VOL)
        prices = american_prices(
            1.0 if letter == "C" else -1.0, points, *(np.array(QUARTERLY) / [365, 1]).T.copy()
        )
        assert prices == pytest.approx(quotes.price, abs=5e-3)


def test_cash_dividends(flat, tmp_path):
    quotes, table = american(QUARTERLY), tmp_path / "dividends.csv"
    dates = {f"{TODAY + pd.Timedelta(days=day):%Y-%m-%d}": amount for day, amount in ((-71, 0.9), *QUARTERLY)}
    table.write_text("Ex-Date,Amount\n" + "".join(f"{day},${amount}\n" for day, amount in dates.items()))
    assert flat(quotes, 4e-4, dividends=str(table), **DATE).american
    flat(quotes[::2], 4e-4, dividends=dates, spot=100, rate=0.045, exercise="american", **DATE)
    assert flat(quotes, 1e-3, spot=100).american
    flat(american(((70, 2.0),), days=(80,)), 4e-4, spot=100, dividends=[("2025-05-13", 2)], **DATE)
    too_small = flat(quotes, 1e-3, dividends=dict.fromkeys(dates, 0.25), spot=100, **DATE)
    assert "total 1, but the prices show regular dividends of about" in too_small.corrections[0]
    with pytest.raises(InputError, match=r"dividends .* are worth 39.*parity shows"):
        flat(quotes, dividends={day: 10 * amount for day, amount in dates.items()}, spot=100, **DATE)


@pytest.mark.parametrize(
    "columns", [{"futures_price": 100, "rate": 0.045}, {"forward": 100}, {"underlying_price": 100}, {}]
)
def test_american_options_on_a_future(columns, flat):
    assert flat(american(days=(365,), carry=0.0).assign(**columns), 3e-4).american


@pytest.mark.parametrize("rate", [0.0, 0.015, 0.045, 0.1])
def test_one_american_expiry_shows_its_rate(rate, flat):
    flat(american(days=(365,), rate=rate, carry=rate).round(2).assign(style="A"), 1e-3)


@pytest.mark.parametrize(("rate", "carry"), [(0.045, 0.025), (0.01, -0.03)])
def test_one_american_expiry_with_nothing_stated(rate, carry, flat):
    assert flat(american(days=(365,), rate=rate, carry=carry).round(2), 1e-3).american


@pytest.mark.parametrize(("days", "rate"), [((365,), 0.09), ((91, 365), 0.02)])
def test_american_prices_overrule_a_wrong_rate(days, rate, flat):
    read = flat(american(days=days, carry=0.03).round(2), 1e-3, spot=100, rate=rate)
    assert f"rate given is {rate}" in read.corrections[0]


def test_a_share_that_is_hard_to_borrow(flat):
    assert flat(american(days=(91, 365), carry=-0.2), 1e-3, spot=100).american


def test_futures_for_several_months_or_margined_like_futures(flat):
    months = [american(days=(days,), carry=0.0, spot=future) for days, future in ((90, 100.0), (365, 92.0))]
    assert flat(pd.concat(months), 3e-4).on_future
    flat(months[1][::2], 3e-4, forward=92, rate=0.045, exercise="american")
    flat(plain(european(rate=0.0, dividend=0.0), futures_price=100, rate=0.045, exercise="A"), 1e-5)


def test_puts_alone_on_a_us_share_are_american_and_on_an_index_european(flat):
    puts = american(carry=0.035)[1::2].assign(end=lambda q: TODAY + pd.to_timedelta(q.days, "D"))
    facts = DATE | {"spot": 100, "dividend": 0.01}
    assert flat(occ("XYZ", puts[puts.strike <= 100]), 1e-5, rate=0.045, **facts).american
    assert not flat(occ("XSP", european()[1::2]), rate=0.04, **facts).american


def in_days(days):
    return plain(european(days)).rename(columns={"days": "T"})


def test_whole_years_need_a_unit_only_where_they_could_be_months(flat):
    flat(in_days((365, 730)).eval("T = T // 365"))
    flat(in_days((365, 2190)).eval("years = T // 365").drop(columns="T"))


QUOTES = european()
MISTAKES = {
    "could be 25% or 0.25%": (plain(QUOTES, spot=100, rate=0.25)[::2], {}),
    "dividend of 0.5 could be 50% or 0.5%": (plain(QUOTES, spot=100, rate=0.04, dividend=0.5)[::2], {}),
    "as if the maturities were days": (
        in_days((2, 7, 20)).assign(rate=0.04),
        {},
    ),
    "row 20, column 'T': 14 could be days, months or years": (in_days((7, 14)), {}),
    "may be days, since as years the vols are around 1.3%": (in_days((1, 2, 3)), {}),
    "may be days, .* span 0.06": (in_days((2,)).drop(columns="price").assign(iv=VOL, fwd=100), {}),
    "nothing gives the rate": (plain(QUOTES)[::2], {"spot": 100}),
    "share a strike to imply it. Add rate=": (plain(QUOTES, forward=QUOTES.fwd_)[::2], {}),
    "Add rate=NUMBER": (plain(QUOTES, price=QUOTES.coins)[::2], {"quote": "coin", "spot": 100}),
    "2 underlyings .*root=C": (pd.concat([occ("C", QUOTES), occ("CP", QUOTES)]), DATE),
    "2 underlyings .*root=NDX": (pd.concat(plain(QUOTES, underlying=name) for name in ("^NDX", "^SPX")), {}),
    "own date is not in the file": (occ("A", QUOTES).assign(settlement_date="2025-03-06"), {}),
    "falls by 49.* where put–call parity needs": (plain(QUOTES, price=50 * QUOTES.price), {}),
    "quote=coin needs call − put": (plain(QUOTES), {"quote": "coin"}),
    "in coins, and needs forward= or spot=": (plain(QUOTES, price=QUOTES.coins)[::2], {"quote": "coin"}),
    "2 underlyings .*root=GOOG": (pd.concat([occ("GOOG", QUOTES), occ("GOOGL", QUOTES)]), DATE),
    "quoted twice at prices that contradict": (
        pd.concat([occ("A", QUOTES), occ("A", QUOTES.assign(price=QUOTES.price * 2))]),
        DATE,
    ),
    "time: '1600' is not a time of day": (occ("A", QUOTES), DATE | {"time": 1600}),
    "unknown time zone": (occ("A", QUOTES), DATE | {"time": "16:00 XYZ"}),
    "no ex-date is after": (plain(QUOTES), DATE | {"dividends": {"2024-12-20": 1}}),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_what_cannot_be_mended_is_an_error(message, flat):
    table, keys = MISTAKES[message]
    with pytest.raises(InputError, match=message):
        flat(table, **keys)
