"""The table of trades: which of its columns the pricer takes, and what in the market moves each trade."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.book.trades import Reading, Shock, Trade
from asymcli.book_files.cells import SUMMARY, texts, values
from asymcli.book_files.unread import Assumed, sides_of
from asymcli.config.book import Portfolio
from asymcli.core import capacity
from asymcli.core.box import Column
from asymcli.core.errors import InputError, suggestion
from asymcli.pricers.base import ANY_OTHER, Parameter
from asymcli.tables.cells import Batch, shown
from asymcli.tables.names import name_key, respelled
from asymcli.tables.read import Table, open_table

_PLACEHOLDER = re.compile(r"\{\s*([^{}]*?)\s*\}")
_OWN = ("quantity", "id", "side", "multiplier")


def read_trades(
    book: Portfolio, shocks: Mapping[str, Shock], key: str = "shocks", tags: Collection[str] = ()
) -> tuple[list[Trade], Reading]:
    """Read the trades, and report how their columns were taken.

    `shocks` are those under the book's `key`, with templates for columns. The columns `tags` are kept as
    labels.
    """
    parameters, takes_any = _parameters(book, shocks, key)
    templated = [name for shock in shocks.values() for name in _PLACEHOLDER.findall(shock.column)]
    given = {name for name, shock in shocks.items() if not shock.needs_today}
    needed = [name for name, parameter in parameters.items() if parameter.required]
    needed += [name for name in shocks if parameters[name].default is None]
    with open_table(
        book.trades, [*_OWN, *tags, *parameters, *templated], book.columns, key="columns"
    ) as table:
        needed = [name for name in needed if name not in book.inputs and name not in given]
        table.require(dict.fromkeys(["quantity", *templated, *needed]))
        batches = table.whole("trades", capacity.TRADES)
    rows = np.concatenate([batch.rows for batch in batches]).tolist()
    if SUMMARY.fullmatch(last := texts(batches[-1:], 0)[-1]):  # it would pass for one more trade
        raise table.error(rows[-1], 0, f"{shown(last)} looks like a summary. Delete or rename that row")

    # A function of `**keywords` gets every column, but can only use those that its code names.
    files = book.pricer.source_hashes() if takes_any else ()
    code = "".join(Path(path).read_text(errors="replace") for path in files)
    coded = {i for i, typed in enumerate(table.header) if re.search(rf"\b{re.escape(typed.strip())}\b", code)}
    places = _places(table, book, [name for name in parameters if name not in given], tags, coded)
    own = {name: places.pop(name) for name in (*_OWN, *tags) if name in places and name not in parameters}
    own = {name: place for name in ("quantity", "id") if (place := table.find(name)) is not None} | own
    quantities = _quantities(table, batches, own)
    taken = {*places.values(), *own.values()}
    unread = {typed.strip(): texts(batches, i) for i, typed in enumerate(table.header) if i not in taken}
    unread.pop("", None)
    words = {name: texts(batches, i) for name in templated if (i := table.find(name)) is not None}
    defaults = {n: p for n, p in parameters.items() if n not in {*places, *book.inputs, *given, "seed"}}
    in_use = {table.header[i].strip() for i in (*coded, *map(table.find, templated)) if i is not None}

    read = {name: texts(batches, place) for name, place in places.items()}
    read |= {header: unread[header] for header in unread.keys() & in_use if takes_any}
    is_signed = "side" in own or quantities.min() < 0
    terms = _terms(book, places)
    assumed = Assumed(np.sign(quantities), is_signed, "multiplier" in own, read, defaults, terms)
    for name in given:
        if shocks[name].kind != "value" and table.find(name) is not None and name not in book.ignore:
            raise InputError(
                f"{table.source}: the column '{name}' would be passed over, as {key}.{name} takes it from "
                f"the paths alone. Leave out any trade that has knocked out, and add `ignore: [{name}]`"
            )
    ids = texts(batches, own["id"]) if "id" in own else [""] * len(rows)
    suspects = {h: cells for h, cells in unread.items() if h not in in_use and name_key(h) not in given}
    assumed.check(
        table.source, suspects | ({table.header[own["id"]]: ids} if "id" in own else {}), book.ignore
    )

    headers = {name: table.header[place].strip() for name, place in (own | places).items()}
    passed_on = [header for header in unread if header not in parameters] if takes_any else []
    parameters |= dict.fromkeys(passed_on, Parameter(None, required=False))
    columns = {
        name: values(table, batches, name, "float" if name in shocks else parameters[name].kind)
        for name in (*places, *passed_on)
    }
    for name in places:
        columns[name] = _spelled_out(columns[name], parameters[name].choices)
        if book.pricer.opaque and (slip := respelled(c for c in columns[name] if isinstance(c, str))):
            # A function may well take every word but `call` for a put.
            raise table.error(rows[columns[name].index(slip[0])], name, slip[1])
    labels = unread | {name: texts(batches, own[name]) for name in tags if name in own}
    labels |= {name: [cell or "" for cell in c] for name, c in columns.items() if str in map(type, c)}

    trades = []
    for place, (row, quantity) in enumerate(zip(rows, quantities.tolist(), strict=True)):
        cells, named, shown_cells = ({n: c[place] for n, c in p.items()} for p in (columns, words, labels))
        inputs, settings = _arguments(table, row, book, parameters, shocks, cells)
        moved = {
            name: shock._replace(column=_filled(table, row, shock.column, named))
            for name, shock in shocks.items()
            if name in inputs or (name in given and _applies(shock, parameters[name], named))
        }
        origin, trade_id = f"{table.source}, row {row}", ids[place] or f"row {row}"
        if not inputs and not moved:
            raise InputError(f"{origin}: the trade has no numeric input")
        trades.append(Trade(table.source, origin, trade_id, quantity, inputs, settings, moved, shown_cells))
    taken_defaults = {name: _default(book, name, parameter) for name, parameter in defaults.items()}
    for name in places:
        if name not in book.inputs and (empty := columns[name].count(None)):
            taken_defaults[name] = f"{_default(book, name, parameters[name])} (in {empty:,} empty cells)"
    return trades, Reading(
        columns=headers | {name: name for name in (*templated, *passed_on)},
        defaults=taken_defaults,
        labels=[header for header in unread if header not in in_use and header not in passed_on],
    )


def _parameters(book: Portfolio, shocks: Collection[str], key: str) -> tuple[dict[str, Parameter], bool]:
    """The pricer's, and whether it takes any other name too."""
    parameters = dict(book.pricer.parameters())
    takes_any = parameters.pop(ANY_OTHER, None) is not None
    renamed = [name for name in book.columns if name not in (*_OWN, "netting_set")] if takes_any else []
    for block, names in (("inputs", book.inputs), (key, shocks), ("columns", renamed)):
        for name in [name for name in names if name not in parameters]:
            if not takes_any:
                raise InputError(
                    f"{block}.{name}: the pricer does not take it; {suggestion(name, parameters)}"
                )
            parameters[name] = Parameter(None, required=False)
    return parameters, takes_any


def _places(
    table: Table, book: Portfolio, parameters: Collection[str], tags: Collection[str], coded: Collection[int]
) -> dict[str, int]:
    """The column of each name that has one. A column that `columns` gives to one name serves no other."""
    chosen, ignored = set(map(table.find, book.columns)), set(map(name_key, book.ignore))
    places = {}
    for name in (*_OWN, *tags, *parameters):
        if (place := table.find(name)) is None:
            continue
        is_ours = name in ("side", "multiplier") and name not in parameters
        is_left = place in chosen or (is_ours and (place in coded or name_key(name) in ignored))
        if name in book.columns or not is_left:
            places[name] = place
    return places


def _quantities(table: Table, batches: Sequence[Batch], own: Mapping[str, int]) -> Column:
    """Return each trade's quantity times its side and its multiplier."""

    def numbers(name: str) -> Column:
        return np.concatenate([table.numbers(batch, own[name]) for batch in batches])

    def refuse(wrong: np.ndarray, name: str, problem: str) -> None:
        if wrong.any():
            row, cell = np.concatenate([b.rows for b in batches]), texts(batches, own[name])
            raise table.error(row[wrong.argmax()], own[name], f"{shown(cell[wrong.argmax()])} {problem}")

    quantities = numbers("quantity")
    if "side" in own:
        signs = np.nan_to_num(sides_of(texts(batches, own["side"])))
        refuse(signs == 0, "side", "is no side that we know. Write buy or sell")
        contradicts = (signs * quantities < 0) & (quantities.min() < 0)
        refuse(contradicts, "side", "contradicts the quantity's sign. Give sales one or the other")
        quantities = signs * np.abs(quantities)
    if "multiplier" in own:
        refuse(numbers("multiplier") <= 0, "multiplier", "must be above 0")
        quantities = quantities * numbers("multiplier")
    return quantities + 0.0


def _terms(book: Portfolio, read: Collection[str]) -> dict[str, str]:
    """What a built-in pricer takes every trade to be, where no column tells it."""
    if book.pricer.opaque:
        return {}
    terms = {"exercise style": "american" if book.pricer.type == "american" else "european"}
    if "option" not in read and (option := book.inputs.get("option", getattr(book.pricer, "option", None))):
        terms["option type"] = str(option).lower()
    return terms


def _spelled_out(cells: list[Any], choices: Sequence[str]) -> list[Any]:
    """Expand each cell that starts just one of a setting's choices, such as `P` for `put`."""
    matches = {c: [w for w in choices if w.startswith(c.lower())] for c in set(cells) if isinstance(c, str)}
    return [matches[cell][0] if len(matches.get(cell, ())) == 1 else cell for cell in cells]


def _default(book: Portfolio, name: str, parameter: Parameter) -> Any:
    if parameter.default is not None:
        return bool(parameter.default) if parameter.kind == "bool" else parameter.default
    if book.pricer.opaque:
        return getattr(book.pricer, "args", {}).get(name, "the function's")
    return getattr(book.pricer, name, None)


def _arguments(
    table: Table,
    row: int,
    book: Portfolio,
    parameters: Mapping[str, Parameter],
    shocks: Mapping[str, Shock],
    cells: Mapping[str, Any],
) -> tuple[dict[str, float], dict[str, Any]]:
    """A trade's numeric inputs and its other settings. An empty cell takes `inputs`, then a default."""
    inputs: dict[str, float] = {}
    settings: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if name in shocks and not shocks[name].needs_today:
            continue
        # A function applies its own defaults, unless a shock must move them.
        default = parameter.default if name in shocks or not book.pricer.opaque else None
        value: Any = next(
            (v for v in (cells.get(name), book.inputs.get(name), default) if v is not None), None
        )
        is_number = type(value) is float
        if value is None:
            if parameter.required:
                raise table.error(
                    row, name, "the cell is empty, and neither inputs nor the pricer has a default"
                )
        elif not is_number and (name in shocks or parameter.kind == "float"):
            raise InputError(f"inputs.{name}: expected a number, not {value!r:.60}")
        elif is_number and (name in shocks or parameter.kind in (None, "float")):
            inputs[name] = value
        else:
            settings[name] = int(value) if is_number and value.is_integer() else value
    return inputs, settings


def _applies(shock: Shock, parameter: Parameter, cells: Mapping[str, str]) -> bool:
    """An optional input is left to its default in a trade that has no cell for the template."""
    return parameter.required or all(cells[name] for name in _PLACEHOLDER.findall(shock.column))


def _filled(table: Table, row: int, template: str, cells: Mapping[str, str]) -> str:
    def cell(found: re.Match[str]) -> str:
        if not cells[found[1]]:
            raise table.error(row, found[1], f"the cell is empty, and {shown(template)} needs it")
        return cells[found[1]]

    return _PLACEHOLDER.sub(cell, template)
