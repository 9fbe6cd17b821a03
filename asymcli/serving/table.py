"""What `predict` and `price` share: the columns given go out again, with the answers after them."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.models.model import Model
from asymcli.serving.strays import ROWS_SEEN, output_keys, stray_column
from asymcli.tables.cells import Batch, shown
from asymcli.tables.names import name_key, parse_columns
from asymcli.tables.numbers import BadCell, NumberColumn
from asymcli.tables.read import Table
from asymcli.tables.write import is_parquet, numbers_column, write_table

Answer = Callable[[dict[str, Column], np.ndarray], Mapping[str, np.ndarray]]
"""From the inputs' columns and their rows in the file, to the new columns."""

Columns = Mapping[str, str] | Sequence[str]
"""The header of each input that a table calls something else, or the same as INPUT=HEADER."""


def as_mapping(columns: Columns) -> Mapping[str, str]:
    """The header of each input, from either form of `Columns`."""
    return columns if isinstance(columns, Mapping) else parse_columns(columns)


def answer_table(
    table: Table,
    rows: Iterator[Batch],
    inputs: Sequence[str],
    categories: Mapping[str, list[str]],
    answer: Answer,
    output: str | Path | None,
    outputs: Sequence[str] = (),
) -> int:
    """Stream `rows` through `answer`, which gets the `inputs` that the table has. Returns their count."""
    found = {name: index for name in inputs if (index := table.find(name)) is not None}
    header = _given_names(table.header, output_keys(inputs, outputs), found, distinct=is_parquet(output))
    count = 0

    def answered(batch: Batch) -> pa.RecordBatch:
        points = {
            name: table.codes(batch, name, categories[name])
            if name in categories
            else table.numbers(batch, name)
            for name in found
        }
        given = list(batch.columns)
        for name, index in found.items():
            if is_parquet(output) and name not in categories and pa.types.is_string(given[index].type):
                given[index] = pa.array(points[name])
        new = answer(points, batch.rows)
        return pa.record_batch([*given, *map(numbers_column, new.values())], names=[*header, *new])

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal count
        for batch in rows:
            yield answered(batch)
            count += len(batch)
        if not count:
            yield answered(Batch([pa.array([], pa.string())] * len(header), np.arange(0)))

    write_table(output, batches())
    return count


def refuse_strays(
    table: Table,
    inputs: Sequence[str],
    assumed: Mapping[str, float],
    key: str | None,
    model: Model | None = None,
    outputs: Sequence[str] = (),
) -> Iterator[Batch]:
    """The table's batches, unless a column that is not read may be meant for an `assumed` input.

    `key` comes before an input's name in the argument that confirms its value, if there is one.
    """
    batches, found = iter(table), {name: table.find(name) for name in inputs}
    first = next(batches, None)
    assumed = {name: value for name, value in assumed.items() if found[name] is None}
    if first and assumed:
        top = Batch([column[:ROWS_SEEN] for column in first.columns], first.rows[:ROWS_SEEN])

        def head(index: int) -> Column | None:
            try:
                return NumberColumn(None).read(top.columns[index], set)
            except BadCell:
                return None

        unread = {
            typed: head(index) for index, typed in enumerate(table.header) if index not in found.values()
        }
        given = {name: head(index) for name, index in found.items() if index is not None}
        if stray := stray_column(unread, assumed, inputs, model, given, outputs):
            header, name = stray
            otherwise = "remove it" if key is None else f"{key}{name}={assumed[name]:g}"
            raise InputError(
                f"{table.source}: the column {shown(header)} may be meant as '{name}', which has none; give"
                f" --column {shlex.quote(f'{name}={header.strip()}')} if it is,"
                f" or {otherwise} if not"
            )
    return chain([first] if first else [], batches)


def _given_names(
    header: list[str], outputs: set[str], found: Mapping[str, int], *, distinct: bool
) -> list[str]:
    """An old answer must not pass for a new one. Parquet's readers also need names that differ."""
    taken, names = set(map(name_key, header)), []
    for index, name in enumerate(header):
        if name_key(name) in outputs and index not in found.values():
            while name_key(name) in taken:
                name = f"{name.strip()}_given"
            taken.add(name_key(name))
        names.append(f"{name}_{index + 1}" if distinct and name in names else name)
    return names
