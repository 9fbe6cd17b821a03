"""A table of quotes, in any vendor's layout, as one `Chain`."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.calibration.chain import MARKET, Chain, first_known
from asymcli.calibration.quotes import units
from asymcli.calibration.quotes.descriptions import (
    check_one_underlying,
    is_american,
    signs_in,
    spot_as_underlying,
)
from asymcli.calibration.quotes.layout import FIELDS, KNOWN_NAMES, SIDED, Fields, sides_of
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


def read_chain(quotes: Any, settings: CalibrationSettings, columns: Mapping[str, str]) -> Chain:
    """`quotes` is a file's path or a DataFrame."""
    sheet = _sheet(quotes, columns)
    table = sheet.table
    chosen = {name: [index] for name in columns if (index := table.find(name)) is not None}
    sides = sides_of(table.header, table.title, chosen)
    fields = next(iter(sides.values()))
    source = _source(sheet, [*sides.values()], chosen, settings)
    calendar = Calendar(sheet, fields, settings)
    symbols = {sign: read_symbols(sheet, each.get("symbol", ())) for sign, each in sides.items()}
    parts = [_side(sheet, sign, each, source, symbols[sign], calendar) for sign, each in sides.items()]
    # Row by row, so that the chain has the file's order.
    read: dict[str, Any] = {n: np.column_stack([part[n] for part in parts]).ravel() for n in parts[0]}

    symbol = next(filter(None, symbols.values()), None)
    check_one_underlying(sheet, fields, symbol)
    stated = {name: read.pop(name) for name in MARKET}
    stated["spot"] = first_known(stated["spot"], spot_in(table.title) or np.nan)
    chain = Chain(
        sheet.source,
        np.repeat(sheet.rows, len(sides)),
        **read,
        stated=stated,
        in_vol="vol" in source[0] or settings.quote == "vol",
        two_sided=len(source) == 2,
        american=settings.exercise == "american" if settings.exercise else is_american(sheet, fields),
    )
    names = " and ".join(dict.fromkeys(shown(sheet.name(fields[name][0])) for name in source))
    stale = " Last prices may be stale." * (source == ("last",))
    chain.notes += [f"The quotes are {names}.{stale}", *dict.fromkeys(calendar.notes)]
    chain.drop("another date", np.repeat(calendar.elsewhen, len(sides)))
    units.settle(chain, settings, [sheet.name(index) for index in fields.get("strike", ())], symbol)
    return chain


def _sheet(quotes: Any, columns: Mapping[str, str]) -> Sheet:
    for name in columns.keys() - {*FIELDS, *SIDED}:
        raise InputError(
            f"--column: quotes have no '{name}'; {suggestion(name, [*FIELDS, 'call_bid', 'put_bid'])}"
        )
    names = [*FIELDS, *KNOWN_NAMES, *columns]
    if not isinstance(quotes, str | PathLike):
        return Sheet(frame_table(quotes, names, columns))
    with open_table(Path(quotes), names, columns, captions=True) as table:
        return Sheet(table)


def _source(
    sheet: Sheet, sides: list[Fields], chosen: Fields, settings: CalibrationSettings
) -> tuple[str, ...]:
    present = [names for names in _SOURCES if all(name in fields for name in names for fields in sides)]
    if settings.quote == "price":
        present = [names for names in present if "vol" not in names[0]]
    if not present:
        raise InputError(
            f"{sheet.source} has no column 'price' or 'implied_vol', nor 'bid' with 'ask'; "
            f"{sheet.table.listing()}. --column price=HEADER names one, and a grid needs a row for each quote"
        )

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
        read["spot"] = spot_as_underlying(sheet, fields["underlying"][0])
    with np.errstate(all="ignore"):
        read["rate"] = first_known(read["rate"], -np.log(numbers("discount")) / maturity)
    return {name: read[name] for name in MARKET} | {
        "sign": np.full(len(unknown), sign or (symbols.sign if symbols else signs_in(sheet, fields)), float),
        "strike": first_known(numbers("strike"), symbols.strike if symbols else np.nan),
        "maturity": maturity,
        "bid": read[source[0]],
        "ask": read[source[-1]],
        "weight": numbers("weight") if "weight" in fields else np.ones(len(unknown)),
    }
