"""The table of scenarios."""

import math
from collections.abc import Sequence

import numpy as np

from asymcli.book.measures import tail_share
from asymcli.book.trades import Scenarios, Trade
from asymcli.config.book import Book
from asymcli.core import capacity
from asymcli.core.errors import InputError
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
