"""Which column holds what, from vendors' names for them."""

import re
from collections.abc import Mapping, Sequence

from asymcli.structure import SIGN
from asymcli.tables.names import name_key

# For each field, the likeliest name first. Case, punctuation and spacing do not count.
_NAMES = {
    "strike": "strike strike_price strikes exercise_price strike_px strike_pr opt_strike_px k",
    "years": "years years_to_expiry years_to_maturity maturity_years yte",
    "maturity": "maturity texp time_to_maturity time_to_expiry time_to_expiration ttm tte tau tenor term t",
    "expiry": "expiry expiration expiry_date expiration_date exdate exp_date expire_date maturity_date "
    "expiry_dt opt_expire_dt last_trade_date_or_contract_month expiration_timestamp expir_date expires exp",
    "days": "days dte days_to_expiry days_to_expiration days_to_maturity days_to_exp maturity_days",
    "date": "date quote_date valuation_date trade_date as_of as_of_date data_date date_pulled pricing_date "
    "snapshot_date business_date trad_dt quote_datetime quote_time timestamp creation_timestamp datetime",
    "time": "quote_time time",
    "option": "option option_type cp_flag call_put put_call right cp pc opt_type option_typ opt_put_call "
    "contract_type option_right call_or_put put_or_call is_call type side kind flag",
    "symbol": "symbol contract_symbol option_symbol instrument_name local_symbol contract_name contract_id "
    "contract instrument inst_id option ticker security description",
    "bid": "bid best_bid bid_price best_bid_price px_bid bid_px bid_1545 bid_eod",
    "ask": "ask offer best_offer best_ask ask_price offer_price best_ask_price px_ask ask_px ask_1545 "
    "ask_eod",
    "bid_vol": "bid_vol bid_iv iv_bid bid_implied_vol implied_vol_bid ivol_bid ivb",
    "ask_vol": "ask_vol ask_iv iv_ask ask_implied_vol implied_vol_ask ivol_ask iva",
    "implied_vol": "implied_vol implied_volatility iv impl_volatility impl_vol imp_vol ivol mid_iv iv_mid "
    "mid_vol mark_iv ivm ivol_mid market_vol market_iv black_vol",
    "price": "price mid mid_price midpoint px_mid option_price market_price premium mark mark_price settle "
    "settlement settlement_price settle_price settle_pr",
    "last": "last last_price last_sale px_last ltp close",
    "vol": "volatility sigma vol",  # as often a historical vol, or the volume
    "spot": "spot spot_price underlying_price underlying_last stock_price und_price undl_price opt_undl_px "
    "active_underlying_price active_underlying_price_1545 underlying_close underlying_value "
    "index_price stk_px s0 s",
    "forward": "forward fwd forward_price implied_forward future_price futures_price future futures f",
    "rate": "rate interest_rate risk_free_rate risk_free zero_rate rf r",
    "discount": "discount discount_factor df",
    "dividend": "dividend dividend_yield div_yield div q",
    "weight": "weight weights",
    "underlying": "underlying underlying_symbol underlying_ticker act_symbol secid ticker symbol",
    "root": "root option_root root_symbol trading_class",
    "morning": "am_settlement settlement_type",
    "exercise": "exercise exercise_style exercise_type style",
}
FIELDS = tuple(_NAMES)
KNOWN_NAMES = {each for name in " ".join(_NAMES.values()).split() for each in (name, name.replace("_", ""))}
_QUOTED = {"bid", "ask", "bid_vol", "ask_vol", "implied_vol", "price", "last", "vol"}
# What users may name with --column, for a file that has calls beside puts.
SIDED = {f"{side}_{field}": (sign, field) for side, sign in SIGN.items() for field in sorted(_QUOTED)}
TIMES = {"years", "maturity", "expiry", "days"}
_SIDES = {"call": 1, "calls": 1, "c": 1, "ce": 1, "put": -1, "puts": -1, "p": -1, "pe": -1}

Fields = dict[str, list[int]]
"""The columns that may hold each field, the likeliest first."""


def words_of(name: str) -> list[str]:
    """A header's words in lower case, without the `.1` that pandas gives a repeated name, or a unit."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\.1$", "", name.strip()))
    return [word for word in re.findall(r"[^\W_]+", name_key(spaced)) if word not in ("pct", "percent")]


def fields_of(names: Mapping[int, str]) -> Fields:
    """The fields that columns of these names, by position, may hold."""
    columns: dict[str, list[int]] = {}
    for index, name in names.items():
        columns.setdefault("".join(words_of(name)), []).append(index)
    found = {
        field: [index for name in known.split() for index in columns.get(name.replace("_", ""), [])]
        for field, known in _NAMES.items()
    }
    return {field: indices for field, indices in found.items() if indices}


def sides_of(header: Sequence[str], title: Sequence[Sequence[str]], chosen: Fields) -> dict[int, Fields]:
    """The fields of the calls (1) and of the puts (−1), or of both together (0). The user's `chosen` lead."""
    whole = fields_of(dict(enumerate(header)))
    by_side: dict[int, Fields] = {}
    for name in filter(SIDED.__contains__, chosen):
        by_side.setdefault(int(SIDED[name][0]), {})[SIDED[name][1]] = chosen[name]
    if by_side:
        others = {name: indices for name, indices in whole.items() if name not in _QUOTED}
        return {sign: _overruled(others, chosen | own) for sign, own in by_side.items()}
    if _QUOTED & chosen.keys():
        return {0: _overruled(whole, chosen)}
    named = {sign: fields for sign in (1, -1) if _QUOTED & (fields := _named_for(sign, header)).keys()}
    halves = _halves(header, title, whole)
    if not halves and (len(named) == 2 or not (_QUOTED - {"last", "vol"}) & whole.keys()):
        halves = named
    return {sign: _overruled(whole | fields, chosen) for sign, fields in (halves or {0: {}}).items()}


def _overruled(fields: Fields, chosen: Fields) -> Fields:
    """A column that the user has named serves no other field, and replaces the other ways to give its own."""
    taken = {index for (index,) in chosen.values()}
    replaced = {"symbol", *TIMES} if TIMES & chosen.keys() else {"symbol"} if "option" in chosen else ()
    free = {name: [index for index in indices if index not in taken] for name, indices in fields.items()}
    return {name: indices for name, indices in free.items() if indices and name not in replaced} | chosen


def _named_for(sign: int, header: Sequence[str]) -> Fields:
    """Columns such as `call_bid`. One named only `call` holds prices."""
    names = {}
    for index, words in enumerate(map(words_of, header)):
        if [_SIDES[word] for word in words if word in _SIDES] == [sign]:
            names[index] = " ".join(word for word in words if word not in _SIDES) or "price"
    return fields_of(names)


def _halves(header: Sequence[str], title: Sequence[Sequence[str]], whole: Fields) -> dict[int, Fields]:
    """Where names repeat, the calls are on the left, unless the header or the row above has puts first."""
    keys = ["".join(words_of(name)) for name in header]
    if not any(keys.count(keys[whole[field][0]]) == 2 for field in _QUOTED & whole.keys()):
        return {}
    marks = [_SIDES[key] for row in (header, *title[-1:]) for key in map(name_key, row) if key in _SIDES]
    left, halves = marks[0] if marks else 1, {}
    for sign, order in ((left, reversed(range(len(keys)))), (-left, range(len(keys)))):
        columns = {keys[index]: index for index in order}  # of two, the last one seen stays
        names = {index: "symbol" if _SIDES.get(key) == sign else key for key, index in columns.items()}
        halves[sign] = fields_of(names)
    return halves
