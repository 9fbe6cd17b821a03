"""Tables of quotes, in any vendor's layout, as one `Chain`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.calibration.chain import MARKET, Chain, first_known
from asymcli.calibration.quotes import units
from asymcli.calibration.quotes.calendar import Calendar
from asymcli.calibration.quotes.dates import DAY
from asymcli.calibration.quotes.grid import refuse_deltas, unpivot
from asymcli.calibration.quotes.layout import FIELDS, KNOWN_NAMES, SIDED, Fields, sides_of, words_of
from asymcli.calibration.quotes.sheet import Sheet
from asymcli.calibration.quotes.symbols import (
    CRYPTO,
    EUROPEAN_ROOTS,
    MORNING_ROOTS,
    UNKNOWN,
    US,
    Exchange,
    Symbols,
    choose_root,
    read_symbols,
)
from asymcli.calibration.settings import CalibrationSettings
from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.tables.cells import shown
from asymcli.tables.read import frame_table, open_table

Source = tuple[str, ...]
"""The fields of a bid and an ask, or the one field of a single quote."""

_PRICES = (("bid", "ask"), ("price",), ("last",))
_VOLS = (("bid_vol", "ask_vol"), ("implied_vol",))
# A column named `vol` is as often the volume, or a historical vol.
_BEST_FIRST = (_PRICES[0], *_VOLS, *_PRICES[1:], ("vol",))
_SIGNS = {
    **dict.fromkeys(("c", "call", "calls", "ce", "1", "true"), 1.0),
    **dict.fromkeys(("p", "put", "puts", "pe", "-1", "2", "0", "false"), -1.0),
    "": np.nan,
}
_MORNING = ("1", "1.0", "true", "am", "a.m.")
_TICKER = re.compile(r"[$^.]?[A-Za-z][\w./]{0,6}")
_TYPE_AFTER_STRIKE = r" ?[CPcp]$"


@dataclass(frozen=True)
class _File:
    """A sheet, and where it holds what."""

    sheet: Sheet
    sides: dict[int, Fields]  # of the calls (1) and the puts (−1), or of both (0)
    symbols: dict[int, Symbols | None]
    prices: Source
    vols: Source
    in_vol: bool
    in_grid: bool

    @property
    def fields(self) -> Fields:
        return next(iter(self.sides.values()))

    def names(self, *fields: str) -> list[str]:
        return [self.sheet.names[self.fields[name][0]] for name in fields if name in self.fields]


def read_chain(quotes: Any, settings: CalibrationSettings, columns: Mapping[str, str]) -> Chain:
    """Read one chain from a file or a DataFrame, or from a list of them."""
    for name in columns.keys() - {*FIELDS, *SIDED}:
        hint = suggestion(name, [*FIELDS, "call_bid", "put_bid"])
        raise InputError(f"--column: quotes have no '{name}'; {hint}")
    tables = quotes if isinstance(quotes, list | tuple) else [quotes]
    files = [_file(each, settings, columns) for each in tables]
    if not files:
        raise InputError("there is no file of quotes")
    for file in files:
        if file.in_vol != files[0].in_vol:
            vols, prices = (file, files[0]) if file.in_vol else (files[0], file)
            raise InputError(f"{vols.sheet.source} has vols, and {prices.sheet.source} prices. Give one kind")
    exchanges = [symbols.exchange for file in files for symbols in file.symbols.values() if symbols]
    us_index = any(np.isin(_roots(file, None)[0], EUROPEAN_ROOTS).any() for file in files)
    exchange = CRYPTO if settings.quote == "coin" else next(iter(exchanges), US if us_index else UNKNOWN)
    thousandths = any(name.lower() == "strike_price" for name in files[0].names("strike"))
    in_percent = {n for f in files for n in MARKET if any(map(f.sheet.in_percent, f.fields.get(n, [])[:1]))}
    chain = _chain(files, settings, exchange)
    units.settle_units(chain, settings, exchange == CRYPTO, in_percent, thousandths)
    if chain.in_coins and exchange != CRYPTO:  # again, now that the exchange's hours are known
        chain = _chain(files, settings, CRYPTO)
        units.settle_units(chain, settings, True, in_percent, thousandths)
    return chain


def _file(quotes: Any, settings: CalibrationSettings, columns: Mapping[str, str]) -> _File:
    names = [*FIELDS, *KNOWN_NAMES, *columns]
    if isinstance(quotes, str | PathLike):
        with open_table(Path(quotes), names, columns, captions=True) as table:
            sheet = Sheet(table)
    else:
        sheet = Sheet(frame_table(quotes, names, columns))
    chosen = {name: [index] for name in columns if (index := sheet.table.find(name)) is not None}
    sides, grid = sides_of(sheet.table.header, sheet.table.title, chosen), None
    symbols = {sign: read_symbols(sheet, fields.get("symbol", ())) for sign, fields in sides.items()}
    has_strikes = any(symbols.values()) or any("strike" in fields for fields in sides.values())
    if not (has_strikes and _present(sides, settings)):
        refuse_deltas(sheet, has_strikes)
    if not _present(sides, settings) and (grid := unpivot(sheet, settings.spot or np.nan)):
        sheet, sides, symbols = grid, sides_of(grid.table.header, (), {}), {0: None}
    if not (present := _present(sides, settings)):
        raise InputError(
            f"{sheet.source} has no column 'price' or 'implied_vol', nor 'bid' with 'ask'; "
            f"{sheet.table.listing()}. --column price=HEADER names one"
        )
    asked = settings.quote == "vol"
    filled = [s for s in present if any(any(sheet.distinct(f[s[0]][0])[0]) for f in sides.values())]
    filled = filled or present
    best = max(filled, key=lambda s: (s[0] in chosen, asked and s in _VOLS, asked and s[0] in ("bid", "vol")))
    # The best of the other kind comes too, unless even bids and asks are vols.
    other = next((s for s in filled if s in (_VOLS if best in _PRICES else _PRICES)), ())
    prices, vols = (other, best) if best not in _PRICES else ((), best) if asked else (best, other)
    return _File(sheet, sides, symbols, prices, vols, vols == best, grid is not None)


def _present(sides: dict[int, Fields], settings: CalibrationSettings) -> list[Source]:
    sources = _PRICES if settings.quote in ("price", "coin") else _BEST_FIRST
    return [each for each in sources if all(fields.keys() >= {*each} for fields in sides.values())]


def _chain(files: list[_File], settings: CalibrationSettings, exchange: Exchange) -> Chain:
    """The quotes in the files' own units."""
    calendar = Calendar([(file.sheet, file.fields) for file in files], exchange, settings)
    parts = []
    for number, (file, stamps) in enumerate(zip(files, calendar.stamps, strict=True)):
        place = {"file": np.full(len(stamps), number), "row": file.sheet.rows, "stamp": stamps}
        sides = [place | _side(file, sign, calendar) for sign in file.sides]
        # Row by row, so that the chain has the file's order.
        parts.append({name: np.column_stack([side[name] for side in sides]).ravel() for name in sides[0]})
    read: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    roots, morning, stamps = (read.pop(name) for name in ("root", "morning", "stamp"))
    stated = {name: read.pop(name) for name in MARKET}
    for name in ("spot", "forward"):
        given = np.where(stated[name] > 0, stated[name], np.nan)
        stated[name] = first_known(getattr(settings, name) or np.nan, given)
    texts = [text for f in files for c in f.fields.get("exercise", ())[:1] for text in f.sheet.distinct(c)[0]]
    styles = {text[:1].lower() for text in ([settings.exercise] if settings.exercise else texts)}
    first, european = files[0], exchange == CRYPTO or np.isin(roots, EUROPEAN_ROOTS).any()
    chain = Chain(
        [file.sheet.source for file in files],
        **read,
        reason=np.zeros(len(roots), np.uint16),
        stated=stated,
        in_vol=first.in_vol,
        in_grid=first.in_grid,
        american=True if "a" in styles else False if "e" in styles or european else None,
        us_listed=exchange == US,
        unitless=calendar.unitless,
        on_future=any("futur" in name.lower() for name in first.names("forward")),
        dividends=calendar.dividends(),
    )
    headers = first.names(*(first.vols if first.in_vol else first.prices))
    names = " and ".join(map(shown, dict.fromkeys(headers)))
    stale = " Last prices may be stale." * (first.prices == ("last",) and not first.in_vol)
    chain.notes += ["The quotes are a grid." if first.in_grid else f"The quotes are {names}.{stale}"]
    chain.notes += dict.fromkeys(calendar.notes)
    chain.drop("another date", (np.abs(stamps // DAY - calendar.now // DAY) > 0) & calendar.is_panel)
    choose_root(chain, roots, settings.root)
    _drop_undefined(chain, settings)
    _drop_repeats(chain, morning, np.nan_to_num(np.abs(stamps - calendar.now)))
    for number in range(len(files)):  # the calls may be in one file, and the puts in another
        if len(files) > 1 and not chain.sign[own := chain.file == number].any():
            chain.sign[own] = units.sign_shown(chain, own, 0.0)
    return chain


def _side(file: _File, sign: int, calendar: Calendar) -> dict[str, np.ndarray]:
    """The columns of a file's calls, of its puts, or of both."""
    sheet, fields, symbols = file.sheet, file.sides[sign], file.symbols[sign]
    unknown = np.full(len(sheet.rows), np.nan)

    def numbers(name: str, suffix: str = "") -> Column:
        return sheet.numbers(fields[name][0], suffix) if name in fields else unknown

    if "strike" not in fields and not symbols:
        raise InputError(sheet.table.missing(["strike"])[0])
    read = {name: numbers(name) for name in MARKET} | dict.fromkeys((*_PRICES[0], *_VOLS[0]), unknown)
    for source, suffix, fitted in ((file.prices, "", not file.in_vol), (file.vols, "_vol", file.in_vol)):
        with suppress(*[InputError] * (not fitted)):  # the fit can do without the other kind
            if quoted := [numbers(name) for name in source]:
                read[f"bid{suffix}"], read[f"ask{suffix}"] = quoted[0], quoted[-1]
    roots, morning = _roots(file, symbols)
    maturity = calendar.maturities(sheet, fields, symbols.expiry if symbols else None, morning)
    for column in fields.get("underlying", ())[:1]:  # under that name, either a ticker or the spot
        is_ticker = any(map(str.isalpha, "".join(sheet.distinct(column)[0])))
        if sheet.names[column].lower() == "underlying" and not is_ticker:
            read["spot"] = first_known(read["spot"], sheet.numbers(column))
    with np.errstate(all="ignore"):
        read["rate"] = first_known(read["rate"], -np.log(numbers("discount")) / maturity)
    return read | {
        "spot": first_known(read["spot"], sheet.spot()),
        "sign": np.full(len(unknown), sign or (symbols.sign if symbols else _signs(sheet, fields)), float),
        "strike": first_known(numbers("strike", _TYPE_AFTER_STRIKE), symbols.strike if symbols else np.nan),
        "maturity": maturity,
        "weight": numbers("weight") if "weight" in fields else np.ones(len(unknown)),
        "root": roots,
        "morning": morning,
    }


def _roots(file: _File, symbols: Symbols | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's root or underlying, and whether it settles in the morning, which only a root shows."""
    sheet, fields = file.sheet, file.fields
    roots = symbols.root if symbols else np.full(len(sheet.rows), "")
    for column in () if symbols else (fields.get("root") or fields.get("underlying", []))[:1]:
        texts, places = sheet.distinct(column)
        is_id = "secid" in words_of(sheet.names[column])
        tickers = [text.upper().lstrip("^$.") * bool(is_id or _TICKER.fullmatch(text)) for text in texts]
        roots = np.array(tickers)[places]
    if "morning" in fields:
        return roots, sheet.each(fields["morning"][0], lambda text: text.lower() in _MORNING) > 0
    # An underlying's ticker stands for all its roots, unless it differs from row to row.
    are_roots = bool(symbols or "root" in fields or len({*roots} - {""}) > 1)
    return roots, np.isin(roots, MORNING_ROOTS) & are_roots


def _signs(sheet: Sheet, fields: Fields) -> Column:
    """From the first column that holds calls and puts, or from strikes such as `75C`, or captions."""
    for column in fields.get("option", ()):
        texts, places = sheet.distinct(column)
        keys = [text.lower().removesuffix(".0") for text in texts]
        unknown = [place for place, key in enumerate(keys) if key not in _SIGNS]
        if not unknown:
            return np.array([_SIGNS[key] for key in keys])[places]
        # A column named `type` may hold anything.
        if len(unknown) < len(set(keys) - {""}) or column == fields["option"][-1]:
            problem = f"{shown(texts[unknown[0]])} is neither call nor put"
            raise sheet.error(int(np.argmax(places == unknown[0])), column, problem)
    lettered = sheet.each(fields["strike"][0], lambda text: {"c": 1, "p": -1}.get(text[-1].lower(), np.nan))
    return first_known(lettered, sheet.section_signs())


def _drop_undefined(chain: Chain, settings: CalibrationSettings) -> None:
    """Drop the rows that are not live options, or that the keys leave out."""
    chain.drop("no strike", ~(chain.strike > 0))
    chain.maturity[chain.maturity > 100] = np.nan  # a placeholder such as 9999-12-31, which would overflow
    chain.drop("no maturity", np.isnan(chain.maturity))
    chain.drop("neither call nor put", np.isnan(chain.sign))
    chain.drop("expired", chain.maturity <= 0)
    if settings.maturity:
        low, high = settings.maturity
        chain.drop("maturity not chosen", (chain.maturity < low) | (chain.maturity > high))
    if (chain.weight < 0).any():
        raise InputError(f"{chain.place(np.argmax(chain.weight < 0))}: the weight is negative")
    chain.drop("no weight", ~(chain.weight > 0))
    if settings.forward and (count := len(np.unique(chain.maturity[chain.used]))) > 1:
        raise InputError(
            f"{chain.source} has {count} expiries, and forward= is that of one. "
            "Choose it with maturity=[LOW,HIGH], or give the file a column of forwards"
        )


def _drop_repeats(chain: Chain, morning: np.ndarray, age: Column) -> None:
    """Drop the quotes that share a strike and maturity with others, and are of another hour.

    `age` is each quote's distance in seconds from the chain's own moment.
    """
    shared = morning & np.isin(chain.maturity, chain.maturity[chain.used & ~morning])
    if (shared & chain.used).any():
        chain.drop("settles in the morning", shared)
        chain.notes.append("Morning options that share a date with others are left out. time= keeps them.")
    if age.any():
        options = np.where(chain.used, 3 * chain.contracts() + 2 + np.nan_to_num(chain.sign).astype(int), 0)
        least = np.full(options.max() + 1, np.inf)
        np.minimum.at(least, options, age)
        chain.drop("another time", age > least[options])
