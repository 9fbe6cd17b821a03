"""Columns of words: the options' types, their underlying and their style of exercise."""

import numpy as np

from asymcli.calibration.quotes.layout import Fields
from asymcli.calibration.quotes.sheet import Sheet
from asymcli.calibration.quotes.symbols import Symbols
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.tables.cells import shown

_SIGNS = {
    **dict.fromkeys(("c", "call", "calls", "ce", "1", "true"), 1.0),
    **dict.fromkeys(("p", "put", "puts", "pe", "-1", "2", "0", "false"), -1.0),
    "": np.nan,
}


def signs_in(sheet: Sheet, fields: Fields) -> Column:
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


def spot_as_underlying(sheet: Sheet, column: int) -> Column:
    """A column named `Underlying` holds either a name or the spot."""
    has_letters = any(map(str.isalpha, "".join(sheet.distinct(column)[0])))
    if sheet.name(column).lower() == "underlying" and not has_letters:
        return sheet.numbers(column)
    return np.full(len(sheet.rows), np.nan)


def check_one_underlying(sheet: Sheet, fields: Fields, symbols: Symbols | None) -> None:
    """SPX and SPXW are one underlying."""
    names = symbols.roots if symbols else set()
    if not symbols and "underlying" in fields:
        column = fields["underlying"][0]
        texts = sheet.distinct(column)[0]
        names = {text for text in texts if text.isalpha() or (text and sheet.name(column) == "secid")}
    if len(names) > 1 and not all(name.startswith(min(names)) for name in names):
        some = ", ".join(map(shown, sorted(names)[:5]))
        raise InputError(f"{sheet.source}: the quotes are on {len(names)} underlyings ({some}). Keep one")


def is_american(sheet: Sheet, fields: Fields) -> bool | None:
    if "exercise" not in fields:
        return None
    styles = {text[:1].lower() for text in sheet.distinct(fields["exercise"][0])[0]}
    return True if "a" in styles else False if "e" in styles else None
