"""A table of quotes, in any vendor's layout, as one `Chain`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.calibration.chain import MARKET, Chain, first_known
from asymcli.calibration.quotes import units
from asymcli.calibration.quotes.layout import FIELDS, KNOWN_NAMES, Fields, sides_of
from asymcli.calibration.quotes.maturities import Calendar
from asymcli.calibration.quotes.sheet import Sheet
from asymcli.calibration.quotes.symbols import Symbols, read_symbols
from asymcli.calibration.quotes.title import spot_in
from asymcli.calibration.settings import CalibrationSettings
from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.tables.cells import shown
from asymcli.tables.read import frame_table, open_table

# The best first: vendors' own vols and last prices are often stale.
_SOURCES = (("bid", "ask"), ("bid_vol", "ask_vol"), ("implied_vol",), ("price",), ("last",), ("vol",))
_SIGNS = {
    **dict.fromkeys(("c", "call", "calls", "ce", "1", "true"), 1.0),
    **dict.fromkeys(("p", "put", "puts", "pe", "-1", "2", "0", "false"), -1.0),
    "": np.nan,
}


def read_chain(quotes: Any, settings: CalibrationSettings, columns: Mapping[str, str]) -> Chain:
    """`quotes` is a file's path or a DataFrame."""
    sheet = _sheet(quotes, columns)
    table = sheet.table
    chosen = {name: [index] for name in columns if (index := table.find(name)) is not None}
    sides = {sign: _with(chosen, fields) for sign, fields in sides_of(table.header, table.title).items()}
    fields = next(iter(sides.values()))
    source = _source(sheet, [*sides.values()], chosen, settings)
    calendar = Calendar(sheet, fields, settings)
    symbols = {sign: read_symbols(sheet, each.get("symbol", ())) for sign, each in sides.items()}
    parts = [_side(sheet, sign, each, source, symbols[sign], calendar) for sign, each in sides.items()]
    # Row by row, so that the chain has the file's order.
    read: dict[str, Any] = {n: np.column_stack([part[n] for part in parts]).ravel() for n in parts[0]}

    symbol = next(filter(None, symbols.values()), None)
    _check_one_underlying(sheet, fields, symbol)
    stated = {name: read.pop(name) for name in MARKET}
    stated["spot"] = first_known(stated["spot"], spot_in(table.title) or np.nan)
    chain = Chain(
        sheet.source,
        np.repeat(sheet.rows, len(sides)),
        **read,
        stated=stated,
        in_vol="vol" in source[0] or settings.quote == "vol",
        two_sided=len(source) == 2,
        american=settings.exercise == "american" if settings.exercise else _is_american(sheet, fields),
    )
    names = " and ".join(dict.fromkeys(shown(sheet.name(fields[name][0])) for name in source))
    stale = " Last prices may be stale." * (source == ("last",))
    chain.notes += [f"The quotes are {names}.{stale}", *dict.fromkeys(calendar.notes)]
    chain.drop("another date", np.repeat(calendar.elsewhen, len(sides)))
    units.settle(chain, settings, [sheet.name(index) for index in fields.get("strike", ())], symbol)
    return chain


def _sheet(quotes: Any, columns: Mapping[str, str]) -> Sheet:
    for name in columns.keys() - set(FIELDS):
        raise InputError(f"--column: quotes have no '{name}'; {suggestion(name, FIELDS)}")
    names = [*FIELDS, *KNOWN_NAMES]
    if not isinstance(quotes, str | PathLike):
        return Sheet(frame_table(quotes, names, columns))
    with open_table(Path(quotes), names, columns, captions=True) as table:
        return Sheet(table)


def _with(chosen: Fields, fields: Fields) -> Fields:
    """A column that the user has named serves no other field, and replaces the other ways to give its own."""
    taken = {index for (index,) in chosen.values()}
    times = {"maturity", "expiry", "days"}
    free = {name: [index for index in indices if index not in taken] for name, indices in fields.items()}
    return {
        n: indices for n, indices in free.items() if indices and not (n in times and times & {*chosen})
    } | chosen


def _source(
    sheet: Sheet, sides: list[Fields], chosen: Fields, settings: CalibrationSettings
) -> tuple[str, ...]:
    present = [names for names in _SOURCES if all(name in fields for name in names for fields in sides)]
    if settings.quote == "price":
        present = [names for names in present if "vol" not in names[0]]
    if not present:
        raise InputError(f"{sheet.table.missing(['price', 'implied_vol'])[0]}. 'bid' with 'ask' would do too")

    def merit(names: tuple[str, ...]) -> tuple[bool, ...]:
        vols = settings.quote == "vol"
        return names[0] in chosen, vols and "_vol" in names[0], vols and names[0] in ("bid", "vol")

    return max(present, key=merit)


def _side(
    sheet: Sheet,
    sign: int,
    fields: Fields,
    source: tuple[str, ...],
    symbols: Symbols | None,
    calendar: Calendar,
) -> dict[str, Column]:
    unknown = np.full(len(sheet.rows), np.nan)

    def numbers(name: str) -> Column:
        return sheet.numbers(fields[name][0]) if name in fields else unknown

    if "strike" not in fields and not symbols:
        raise InputError(sheet.table.missing(["strike"])[0])
    read = {name: numbers(name) for name in (*MARKET, *source)}
    maturity = calendar.maturities(fields, symbols.expiry if symbols else None)
    if "underlying" in fields and not np.isfinite(read["spot"]).any():
        read["spot"] = _spot_as_underlying(sheet, fields["underlying"][0])
    with np.errstate(all="ignore"):
        read["rate"] = first_known(read["rate"], -np.log(numbers("discount")) / maturity)
    return {name: read[name] for name in MARKET} | {
        "sign": np.full(len(unknown), float(sign))
        if sign
        else symbols.sign
        if symbols
        else _signs(sheet, fields),
        "strike": first_known(numbers("strike"), symbols.strike if symbols else np.nan),
        "maturity": maturity,
        "bid": read[source[0]],
        "ask": read[source[-1]],
        "weight": numbers("weight") if "weight" in fields else np.ones(len(unknown)),
    }


def _signs(sheet: Sheet, fields: Fields) -> Column:
    """From the first column that holds calls and puts; one named `type` may hold anything."""
    for column in fields.get("option", ()):
        texts, places = sheet.distinct(column)
        keys = [text.lower().removesuffix(".0") for text in texts]
        unknown = [place for place, key in enumerate(keys) if key not in _SIGNS]
        if not unknown:
            return np.array([_SIGNS[key] for key in keys])[places]
        if len(unknown) < len(set(keys) - {""}) or column == fields["option"][-1]:
            problem = f"{shown(texts[unknown[0]])} is neither call nor put"
            raise sheet.error(int(np.argmax(places == unknown[0])), column, problem)
    return np.zeros(len(sheet.rows))


def _spot_as_underlying(sheet: Sheet, column: int) -> Column:
    """A column named `Underlying` holds either a name or the spot."""
    if sheet.name(column).lower() == "underlying" and not any(map(_is_name, sheet.distinct(column)[0])):
        return sheet.numbers(column)
    return np.full(len(sheet.rows), np.nan)


def _is_name(text: str) -> bool:
    return any(map(str.isalpha, text))


def _check_one_underlying(sheet: Sheet, fields: Fields, symbols: Symbols | None) -> None:
    """SPX and SPXW are one underlying."""
    names = symbols.roots if symbols else set()
    if not symbols and "underlying" in fields:
        column = fields["underlying"][0]
        texts = sheet.distinct(column)[0]
        names = {text for text in texts if text.isalpha() or (text and sheet.name(column) == "secid")}
    if len(names) > 1 and not all(name.startswith(min(names)) for name in names):
        some = ", ".join(map(shown, sorted(names)[:5]))
        raise InputError(f"{sheet.source}: the quotes are on {len(names)} underlyings ({some}). Keep one")


def _is_american(sheet: Sheet, fields: Fields) -> bool | None:
    styles = (
        {text[:1].lower() for text in sheet.distinct(fields["exercise"][0])[0]}
        if "exercise" in fields
        else ()
    )
    return True if "a" in styles else False if "e" in styles else None
