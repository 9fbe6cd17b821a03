"""The table of trades: which of its columns the pricer takes, and which scenario columns shock each trade."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from asymcli.book.trades import Shock, Trade
from asymcli.config.book import Book
from asymcli.core import capacity
from asymcli.core.errors import InputError, suggestion
from asymcli.pricers.parameters import ANY_OTHER, Parameter
from asymcli.serving.strays import sounds_like
from asymcli.tables.cells import shown
from asymcli.tables.names import name_key, respelled
from asymcli.tables.read import Table, open_table
from asymcli.workflows.book_files.cells import refuse_summary, texts, values

_PLACEHOLDER = re.compile(r"\{\s*([^{}]*?)\s*\}")
_OWN = ("quantity", "id")
_BOUGHT, _SOLD = {"buy", "bought", "long", "b", "l"}, {"sell", "sold", "short", "s"}


def read_trades(book: Book) -> list[Trade]:
    parameters, takes_any = _parameters(book)
    templated = [name for shock in book.shocks.values() for name in _PLACEHOLDER.findall(shock.column)]
    needed = [name for name, parameter in parameters.items() if parameter.required]
    needed += [name for name in book.shocks if parameters[name].default is None]
    with open_table(book.trades, [*_OWN, *parameters, *templated]) as table:
        table.require(dict.fromkeys(["quantity", *templated, *(n for n in needed if n not in book.inputs)]))
        batches = table.whole("trades", capacity.TRADES)
    refuse_summary(table, batches[-1])
    rows = np.concatenate([batch.rows for batch in batches]).tolist()
    quantities = np.concatenate([table.numbers(batch, "quantity") for batch in batches]).tolist()
    read = {table.find(name) for name in (*_OWN, *parameters)}
    unread = {typed.strip(): texts(batches, i) for i, typed in enumerate(table.header) if i not in read}
    unread.pop("", None)
    if takes_any:
        parameters |= dict.fromkeys(unread, Parameter(None, required=False))
    else:
        used = set(map(name_key, templated))
        strays = {header: cells for header, cells in unread.items() if name_key(header) not in used}
        _refuse_strays(table, {n: each for n, each in parameters.items() if n not in book.inputs}, strays)
        _refuse_unsigned(table, strays, quantities)
    columns = {
        name: values(table, batches, name, "float" if name in book.shocks else parameter.kind)
        for name, parameter in parameters.items()
        if table.find(name) is not None
    }
    if book.pricer.opaque:
        _refuse_respelled(table, rows, {name: cells for name, cells in columns.items() if name not in unread})
    words = {name: texts(batches, i) for name in ("id", *templated) if (i := table.find(name)) is not None}
    unread |= {name: [cell or "" for cell in c] for name, c in columns.items() if str in map(type, c)}

    trades = []
    for place, (row, quantity) in enumerate(zip(rows, quantities, strict=True)):
        cells, named, labels = ({n: c[place] for n, c in part.items()} for part in (columns, words, unread))
        inputs, settings = _arguments(table, row, book, parameters, cells)
        shocks = {
            name: Shock(_filled(table, row, shock.column, named), shock.kind)
            for name, shock in book.shocks.items()
            if name in inputs
        }
        trade_id = named.get("id") or f"row {row}"
        trades.append(Trade(table.source, row, trade_id, quantity, inputs, settings, shocks, labels))
    return trades


def _parameters(book: Book) -> tuple[dict[str, Parameter], bool]:
    """The pricer's, and whether it takes any other name too."""
    parameters = dict(book.pricer.parameters())
    takes_any = parameters.pop(ANY_OTHER, None) is not None
    for key, names in (("inputs", book.inputs), ("shocks", book.shocks)):
        for name in [name for name in names if name not in parameters]:
            if not takes_any:
                raise InputError(f"{key}.{name}: the pricer does not take it; {suggestion(name, parameters)}")
            parameters[name] = Parameter(None, required=False)
    return parameters, takes_any


def _refuse_respelled(table: Table, rows: Sequence[int], columns: Mapping[str, list[Any]]) -> None:
    """A function may well take every word but `call` for a put."""
    for name, cells in columns.items():
        if slip := respelled(cell for cell in cells if isinstance(cell, str)):
            raise table.error(rows[cells.index(slip[0])], name, slip[1])


def _refuse_strays(
    table: Table, parameters: Mapping[str, Parameter], unread: Mapping[str, Sequence[str]]
) -> None:
    """A parameter with no column keeps one value, which is wrong if another column was meant for it."""
    for name, parameter in parameters.items():
        for header, cells in unread.items() if table.find(name) is None else ():
            words = set(map(name_key, cells)) - {""}
            is_choice = bool(words) and words <= set(parameter.choices)
            if is_choice or sounds_like(name_key(header), name_key(name)):
                raise InputError(
                    f"{table.source}: the column {shown(header)} may be meant as '{name}', which has none. "
                    f"Rename it if it is; if not, give {name} a value under inputs"
                )


def _refuse_unsigned(table: Table, unread: Mapping[str, Sequence[str]], quantities: Sequence[float]) -> None:
    """Every sale would count as a purchase."""
    for header, cells in unread.items() if min(quantities) >= 0 else ():
        if (words := set(map(name_key, cells)) - {""}) <= _BOUGHT | _SOLD and words & _SOLD:
            raise InputError(
                f"{table.source}: the column {shown(header)} marks some trades as sold, and no quantity is "
                "negative. Give those a minus sign, or rename the marks if they mean something else"
            )


def _arguments(
    table: Table, row: int, book: Book, parameters: Mapping[str, Parameter], cells: Mapping[str, Any]
) -> tuple[dict[str, float], dict[str, Any]]:
    """A trade's numeric inputs and its other settings. An empty cell takes `inputs`, then a default."""
    inputs: dict[str, float] = {}
    settings: dict[str, Any] = {}
    for name, parameter in parameters.items():
        # A function applies its own defaults, unless a shock must move them.
        default = parameter.default if name in book.shocks or not book.pricer.opaque else None
        value: Any = next(
            (v for v in (cells.get(name), book.inputs.get(name), default) if v is not None), None
        )
        is_number = type(value) is float
        if value is None:
            if parameter.required:
                raise table.error(
                    row, name, "the cell is empty, and neither inputs nor the pricer has a default"
                )
        elif not is_number and (name in book.shocks or parameter.kind == "float"):
            raise InputError(f"inputs.{name}: expected a number, not {value!r:.60}")
        elif is_number and (name in book.shocks or parameter.kind in (None, "float")):
            inputs[name] = value
        else:
            settings[name] = int(value) if is_number and value.is_integer() else value
    if not inputs:
        raise InputError(f"{table.source}, row {row}: the trade has no numeric input")
    return inputs, settings


def _filled(table: Table, row: int, template: str, cells: Mapping[str, str]) -> str:
    def cell(found: re.Match[str]) -> str:
        if not cells[found[1]]:
            raise table.error(row, found[1], f"the cell is empty, and the shock {shown(template)} needs it")
        return cells[found[1]]

    return _PLACEHOLDER.sub(cell, template)
