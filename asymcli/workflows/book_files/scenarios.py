"""The table of scenarios, and whether every trade can be priced under each."""

import math
from collections.abc import Sequence

import numpy as np

from asymcli.book.measures import tail_share
from asymcli.book.trades import TODAY, Scenarios, Trade
from asymcli.config.book import Book
from asymcli.core import capacity
from asymcli.core.box import Points
from asymcli.core.errors import InputError
from asymcli.core.roles import is_volatility
from asymcli.pricers.base import Pricer
from asymcli.pricers.checks import first_invalid_row
from asymcli.tables.names import name_key
from asymcli.tables.read import open_table
from asymcli.workflows.book_files.cells import refuse_summary, texts


def read_scenarios(book: Book, trades: Sequence[Trade]) -> Scenarios:
    readers: dict[str, tuple[Trade, str]] = {}
    for trade in trades:
        for name, shock in trade.shocks.items():
            readers.setdefault(shock.column, (trade, name))
    # By their keys, as two trades may spell one underlying in different case.
    with open_table(book.scenarios, set(map(name_key, readers))) as table:
        places = []
        for column, (trade, name) in readers.items():
            if (place := table.find(name_key(column))) is None:
                message = table.missing([column])[0]
                raise InputError(f"{trade.source}, row {trade.row}: for the shock to {name}, {message}")
            places.append(place)
        is_named = 0 not in places
        names: list[str] = []
        rows, moves = [], []
        for batch in table:
            numbered = (str(len(names) + place + 1) for place in range(len(batch)))
            names += texts([batch], 0) if is_named else list(numbered)
            if len(names) * max(len(trades), len(readers)) > capacity.BOOK_CELLS:
                raise InputError(
                    f"{table.source}: its scenarios, times {len(trades):,} trades or {len(readers):,} "
                    f"columns, pass the limit of {capacity.BOOK_CELLS:,}"
                )
            refuse_summary(table, batch)
            rows.append(batch.rows)
            moves.append([table.numbers(batch, place) for place in places])
    if len(names) < (fewest := math.ceil(1 / tail_share(book.confidence))):
        raise InputError(
            f"{table.source}: {len(names):,} scenarios are too few for a confidence of {book.confidence}, "
            f"which needs {fewest:,}"
        )
    columns = map(np.concatenate, zip(*moves, strict=True))
    return Scenarios(table.source, names, np.concatenate(rows), dict(zip(readers, columns, strict=True)))


def check_priceable(pricer: Pricer, trades: Sequence[Trade], scenarios: Scenarios) -> None:
    """Under every scenario, as most will never be put to the pricer."""
    indices = np.arange(TODAY, len(scenarios))
    for trade in trades:
        try:
            own = pricer.with_settings(trade.settings)
        except InputError as error:
            raise InputError(f"{trade.describe(scenarios, TODAY)}: {error}") from None
        points = trade.points(scenarios, indices)
        # A function declares no valid ranges.
        if fault := _senseless(trade, points) or (None if own.opaque else first_invalid_row(own, points)):
            raise InputError(f"{trade.describe(scenarios, indices[fault[0]])}: {fault[1]}")


def _senseless(trade: Trade, points: Points) -> tuple[int, str] | None:
    """The first row that is wrong whatever the pricer."""
    for name, column in points.items():
        shock = trade.shocks.get(name)
        keeps_sign = shock and shock.kind == "relative"
        wrong = ~np.isfinite(column)
        wrong |= (column < 0) if is_volatility(name) else (column * column[0] < 0) & bool(keeps_sign)
        if wrong.any():
            row = int(wrong.argmax())
            if not (row and shock):
                return row, f"{name} is negative: {column[row]:g}"
            moved = f"the move in '{shock.column}' takes {name} from {column[0]:g} to {column[row]:.6g}"
            negative = ", which is negative" * bool(column[row] < 0)
            return row, moved + negative + ". Moves are fractions: −5% is −0.05" * (shock.kind != "level")
    return None
