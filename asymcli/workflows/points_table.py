"""What `predict` and `price` share: the columns given go out again, with the answers after them."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from asymcli.core.box import Column
from asymcli.core.quantity import greek_names
from asymcli.system.progress import log
from asymcli.tables.cells import Batch, shown
from asymcli.tables.names import name_key
from asymcli.tables.read import Table
from asymcli.tables.write import is_parquet, numbers_column, write_table

Answer = Callable[[dict[str, Column], np.ndarray], Mapping[str, np.ndarray]]
"""From the inputs' columns and their rows in the file, to the new columns."""


def answer_table(
    table: Table,
    inputs: Sequence[str],
    categories: Mapping[str, list[str]],
    answer: Answer,
    output: str | Path | None,
) -> int:
    """Stream the table through `answer`, which gets the `inputs` that it has. Returns the row count."""
    found = {name: index for name in inputs if (index := table.find(name)) is not None}
    header = _given_names(table.header, inputs, found, distinct=is_parquet(output))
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
        for batch in table:
            yield answered(batch)
            count += len(batch)
        if not count:
            yield answered(Batch([pa.array([], pa.string())] * len(header), np.arange(0)))

    write_table(output, batches())
    return count


def warn_of_near_misses(table: Table, inputs: Sequence[str], fixed: Mapping[str, float]) -> None:
    """A misspelled column for an input that has a value anyway would pass through unnoticed."""
    used = {table.find(name) for name in inputs}
    spare = {name_key(typed): typed for index, typed in enumerate(table.header) if index not in used}
    spare = {key: typed for key, typed in spare.items() if key not in _output_keys(inputs)}
    for name, value in fixed.items():
        if table.find(name) is None:
            key = name_key(name)
            alike = [
                other for other in spare if f"_{key}_" in f"_{other}_" or (key[2:] and other.startswith(key))
            ]
            for other in (difflib.get_close_matches(key, spare, 1, 0.75) or alike)[:1]:
                message = (
                    "%s: the column %s is not read as '%s', which stays at %g. Rename it if it should be"
                )
                log.warning(message, table.source, shown(spare[other]), name, value)


def _output_keys(inputs: Sequence[str]) -> set[str]:
    return {"price", "std", "in_domain"} | set(map(name_key, greek_names(inputs)))


def _given_names(
    header: list[str], inputs: Sequence[str], found: Mapping[str, int], *, distinct: bool
) -> list[str]:
    """An old answer must not pass for a new one. Parquet's readers also need names that differ."""
    outputs, taken, names = _output_keys(inputs), set(map(name_key, header)), []
    for index, name in enumerate(header):
        if name_key(name) in outputs and index not in found.values():
            while name_key(name) in taken:
                name = f"{name.strip()}_given"
            taken.add(name_key(name))
        names.append(f"{name}_{index + 1}" if distinct and name in names else name)
    return names
