"""The columns of a file of prices, gathered into a `Dataset`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from asymcli.core import capacity
from asymcli.core.errors import InputError
from asymcli.core.noise import Noise
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.settings import DerivativeColumn
from asymcli.tables.names import respelled

if TYPE_CHECKING:
    from asymcli.tables.cells import Batch
    from asymcli.tables.read import Table

_LARGEST = 1e100  # some programs write the largest float for a missing value; its square overflows


@dataclass(frozen=True)
class Layout:
    """Which column holds what."""

    numeric: Sequence[str]
    categories: Mapping[str, list[str] | None]  # the levels, where training has set them
    price: str
    derivatives: Mapping[str, DerivativeColumn] = field(default_factory=dict)
    second_derivatives: Mapping[str, str] = field(default_factory=dict)
    std: str | None = None
    group: str | None = None

    def number_columns(self) -> list[str]:
        derivatives = [given.column for given in self.derivatives.values()]
        optional = [*derivatives, *self.second_derivatives.values(), *([self.std] if self.std else [])]
        return list(dict.fromkeys([*self.numeric, self.price, *optional]))

    def columns(self) -> list[str]:
        return [*self.number_columns(), *self.categories, *([self.group] if self.group else [])]


class _Labels:
    """Numbers a text column's values in the order in which they are met."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.codes: dict[str, int] = {}

    def read(self, table: Table, batch: Batch) -> np.ndarray:
        distinct, positions = table.labels(batch, self.name)
        return np.array([self.codes.setdefault(label, len(self.codes)) for label in distinct])[positions]


def read_columns(table: Table, layout: Layout) -> Dataset:
    """Every row. `groups` holds the codes of the `group` column, if there is one."""
    table.require(layout.columns())
    names = layout.number_columns()
    new = {name: _Labels(name) for name, levels in layout.categories.items() if levels is None}
    group = _Labels(layout.group) if layout.group else None
    most = min(capacity.SAMPLES, capacity.LABEL_CELLS // len(layout.columns()))
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    row_parts, group_parts, count = [], [], 0
    for batch in table:
        if (count := count + len(batch)) > most:
            raise InputError(f"{table.source}: more than {most:,} rows, the limit for these columns")
        row_parts.append(batch.rows)
        for name in names:
            parts[name].append(table.numbers(batch, name))
        for name, levels in layout.categories.items():
            parts[name].append(
                new[name].read(table, batch) if levels is None else table.codes(batch, name, levels)
            )
            if name in new and len(new[name].codes) > capacity.CATEGORY_LEVELS:
                raise InputError(
                    f"{table.source}, column '{name}': a category may have {capacity.CATEGORY_LEVELS} values "
                    "at most. If it holds numbers, list it in data.inputs instead"
                )
        if group:
            group_parts.append(group.read(table, batch))
    if not count:
        raise InputError(f"{table.source}: there are no rows below the header")

    rows = np.concatenate(row_parts)
    columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    categories = {name: levels or sorted(new[name].codes) for name, levels in layout.categories.items()}
    for name, labels in new.items():
        _check_spellings(table, labels, columns[name], rows)
        columns[name] = np.array([categories[name].index(label) for label in labels.codes], float)[
            columns[name]
        ]
    for name in names:
        if name != layout.price and (huge := np.abs(columns[name]) > _LARGEST).any():
            raise table.error(
                rows[huge][0], name, f"{columns[name][huge][0]:g} is too large to be a real value"
            )
    if layout.std and (negative := columns[layout.std] < 0).any():
        raise table.error(rows[negative][0], layout.std, "a standard error cannot be negative")
    return Dataset(
        inputs={name: columns[name] for name in (*layout.numeric, *categories)},
        price=columns[layout.price],
        derivatives={name: columns.pop(d.column) * d.scale for name, d in layout.derivatives.items()},
        second_derivatives={name: columns[column] for name, column in layout.second_derivatives.items()},
        std=columns[layout.std] if layout.std else None,
        categories=categories,
        groups=np.concatenate(group_parts) if group else None,
        rows=rows,
        noise=Noise.declared(columns[layout.std] if layout.std else None),
    )


def _check_spellings(table: Table, labels: _Labels, codes: np.ndarray, rows: np.ndarray) -> None:
    """`Call` and `call` may be one level or two, and only the user knows."""
    if slip := respelled(labels.codes):
        label, problem = slip
        raise table.error(rows[codes == labels.codes[label]][0], labels.name, problem)
