"""Labels from the user's file of prices, checked before they can become a confident model."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asymcli.core import capacity
from asymcli.core.errors import InputError
from asymcli.core.names import Quantity, column_name
from asymcli.core.noise import Noise
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.derivatives import check_derivatives
from asymcli.labels.file.prices import check_no_totals, check_not_exploded, within_range
from asymcli.labels.file.settings import DataSettings, DerivativeColumn
from asymcli.labels.file.split import fingerprints, hold_out, with_groups
from asymcli.system.progress import log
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


def _coded(table: "Table", batch: "Batch", name: str, codes: dict[str, int]) -> np.ndarray:
    """A text column's codes. A new value is added to `codes` with the next number."""
    distinct, positions = table.labels(batch, name)
    return np.array([codes.setdefault(label, len(codes)) for label in distinct])[positions]


def _read_columns(table: "Table", layout: Layout) -> Dataset:
    """Every row. `groups` holds the codes of the `group` column, if there is one."""
    table.require(layout.columns())
    names = layout.number_columns()
    new: dict[str, dict[str, int]] = {
        name: {} for name, levels in layout.categories.items() if levels is None
    }
    groups: dict[str, int] = {}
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
            codes = (
                _coded(table, batch, name, new[name]) if levels is None else table.codes(batch, name, levels)
            )
            parts[name].append(codes)
            if len(new.get(name, ())) > capacity.CATEGORY_LEVELS:
                raise InputError(
                    f"{table.source}, column '{name}': a category may have {capacity.CATEGORY_LEVELS} values "
                    "at most. If it holds numbers, list it in data.inputs instead"
                )
        if layout.group:
            group_parts.append(_coded(table, batch, layout.group, groups))
    if not count:
        raise InputError(f"{table.source}: there are no rows below the header")

    rows = np.concatenate(row_parts)
    columns = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    categories = {name: levels or sorted(new[name]) for name, levels in layout.categories.items()}
    for name, met in new.items():
        if slip := respelled(met):  # `Call` and `call` may be one value or two, and only the user knows
            raise table.error(rows[columns[name] == met[slip[0]]][0], name, slip[1])
        columns[name] = np.array(list(map(categories[name].index, met)), float)[columns[name]]
    for name in names:
        if name != layout.price and (huge := np.abs(column := columns[name]) > _LARGEST).any():
            raise table.error(rows[huge][0], name, f"{column[huge][0]:g} is too large to be a real value")
    if layout.std and (negative := columns[layout.std] < 0).any():
        raise table.error(rows[negative][0], layout.std, "a standard error cannot be negative")
    return Dataset(
        inputs={name: columns[name] for name in (*layout.numeric, *categories)},
        price=columns[layout.price],
        derivatives={name: columns.pop(d.column) * d.scale for name, d in layout.derivatives.items()},
        second_derivatives={name: columns[column] for name, column in layout.second_derivatives.items()},
        std=columns[layout.std] if layout.std else None,
        categories=categories,
        groups=np.concatenate(group_parts) if layout.group else None,
        rows=rows,
        noise=Noise.declared(columns[layout.std] if layout.std else None),
    )


@dataclass(frozen=True)
class FileLabels:
    """A file's training and test rows, with notes for the user on what was found in them."""

    train: Dataset
    test: Dataset
    held_out: bool  # whether the test rows come from the training file
    notes: list[str]


def file_problems(settings: DataSettings) -> list[str]:
    """What the files' headers show to be wrong, as "key: cause" lines."""
    problems = []
    for key, path in (("file", settings.file), ("test", settings.test)):
        if path is None:
            continue
        try:
            with _open(path, _layout(settings), settings if key == "file" else None) as (table, layout):
                problems += [f"data.{key}: {message}" for message in table.missing(layout.columns())]
        except InputError as error:
            problems.append(f"data.{key}: {error}")
    return problems


def read_labels(settings: DataSettings, seed: int) -> FileLabels:
    """Read and check the `data` block's files. Without a test file, `seed` picks the rows to hold out."""
    source, notes = str(settings.file), list[str]()
    with _open(settings.file, _layout(settings), settings) as (table, layout):
        labels = _read_columns(table, layout)
    labels = _with_sound_prices(settings.file, labels, settings, notes.append)
    labels = _without_unused_levels(_without_constants(source, labels))
    if labels.fixed:
        values = ", ".join(f"{name} = {value:g}" for name, value in labels.fixed.items())
        notes.append(f"{settings.file.name}: constant, and so fixed in the surrogate: {values}.")
    notes += _rare_levels(settings.file.name, labels)
    check_derivatives(source, labels, layout.derivatives)
    labels = with_groups(labels)
    if settings.test is None:
        return FileLabels(*hold_out(source, labels, seed), held_out=True, notes=notes)

    names = list(labels.inputs)
    test = read_test_file(settings.test, names, labels.fixed, labels.categories, settings, note=notes.append)
    if seen := np.isin(fingerprints(test, names), fingerprints(labels, names)).sum():
        notes.append(
            f"{settings.test.name}: {seen:,} of {len(test):,} test rows have the inputs of a training row, "
            "so their errors are not out of sample."
        )
    for name, value in labels.fixed.items():
        if name in test.inputs and _is_constant(np.append(test.inputs[name], value)):
            test = _fix(test, {name: value})
    return FileLabels(labels, test, held_out=False, notes=notes)


def read_test_file(
    path: str | Path,
    inputs: Sequence[str],
    fixed: Mapping[str, float],
    categories: Mapping[str, list[str]],
    settings: DataSettings | None,
    columns: Mapping[str, str] | None = None,
    output: str | None = None,
    note: Callable[[str], None] = log.warning,
) -> Dataset:
    """Prices to score a surrogate on. Fixed inputs that the file holds are returned among `inputs`."""
    path = Path(path)
    wanted = _layout(settings) if settings else _layout_for([*inputs, *fixed], categories, output)
    with _open(path, replace(wanted, categories=categories), None, columns) as (table, layout):
        absent = {name: value for name, value in fixed.items() if table.find(name) is None}
        layout = replace(layout, numeric=[name for name in layout.numeric if name not in absent])
        labels = replace(_read_columns(table, layout), fixed=absent)
    labels = _with_sound_prices(path, labels, settings, note) if settings else labels
    check_derivatives(str(path), labels, layout.derivatives)
    return labels


def _layout_for(
    inputs: Sequence[str], categories: Mapping[str, list[str] | None], output: str | None = None
) -> Layout:
    """The columns as `asymcli price` writes them."""
    numeric = [name for name in inputs if name not in categories]
    named = partial(column_name, output) if output else str
    first = {name: DerivativeColumn(column=named(Quantity(name).name)) for name in numeric}
    second = {name: named(Quantity(name, name).name) for name in numeric}
    return Layout(numeric, categories, named("price"), first, second, named("std"))


def _layout(settings: DataSettings) -> Layout:
    usual = _layout_for(settings.inputs, dict.fromkeys(settings.categories), settings.output)
    taken = {settings.price, settings.std, *(d.column for d in settings.derivatives.values() if d)}
    found = {name: d for name, d in usual.derivatives.items() if d.column not in taken}
    derivatives = {name: d for name in usual.numeric if (d := (found | settings.derivatives).get(name))}
    std = settings.std or (settings.output and usual.std)
    return replace(usual, price=settings.price, derivatives=derivatives, std=std, group=settings.group)


@contextmanager
def _open(
    path: Path, wanted: Layout, training: DataSettings | None, columns: Mapping[str, str] | None = None
) -> Iterator[tuple["Table", Layout]]:
    """The table, and the layout less the optional columns that it lacks. Training needs all that it names."""
    from asymcli.tables.read import open_table  # every config loads this module, and Arrow is heavy

    with open_table(path, wanted.columns(), columns) as table:
        named = training.derivatives if training else {}
        present = {name for name in wanted.columns() if table.find(name) is not None}
        first = {name: d for name, d in wanted.derivatives.items() if name in named or d.column in present}
        second = {name: column for name, column in wanted.second_derivatives.items() if column in present}
        std = wanted.std if (training and training.std) or wanted.std in present else None
        group = wanted.group if training else None
        yield table, replace(wanted, derivatives=first, second_derivatives=second, std=std, group=group)


def _with_sound_prices(
    path: Path, labels: Dataset, data: DataSettings, note: Callable[[str], None]
) -> Dataset:
    check_no_totals(str(path), labels)
    if data.price_range:
        return within_range(path.name, labels, data.price_range, note)
    check_not_exploded(str(path), data.price, labels)
    return labels


def _is_constant(column: np.ndarray) -> bool:
    """To within the rounding that arithmetic leaves, as in 0.1 + 0.2."""
    return bool(np.ptp(column / 2) <= 1e-14 * np.abs(column).max())


def _fix(labels: Dataset, values: dict[str, float]) -> Dataset:
    kept = {
        key: {name: column for name, column in getattr(labels, key).items() if name not in values}
        for key in ("inputs", "derivatives", "second_derivatives")
    }
    return replace(labels, fixed=labels.fixed | values, **kept)  # type: ignore[arg-type]


def _without_constants(source: str, labels: Dataset) -> Dataset:
    constant = {name: float(x[0]) for name in labels.numeric if _is_constant(x := labels.inputs[name])}
    if len(constant) == len(labels.numeric):
        raise InputError(f"{source}: no numeric input varies from row to row, so there is nothing to learn")
    return _fix(labels, constant)


def _without_unused_levels(labels: Dataset) -> Dataset:
    """A value whose rows were all dropped has not been seen."""
    inputs, categories = dict(labels.inputs), {}
    for name, levels in labels.categories.items():
        used, codes = np.unique(inputs[name], return_inverse=True)
        inputs[name], categories[name] = codes.astype(float), [levels[int(code)] for code in used]
    return replace(labels, inputs=inputs, categories=categories)


def _rare_levels(source: str, labels: Dataset) -> Iterator[str]:
    """A typing slip makes a value of its own, with too few rows to learn from."""
    assert labels.rows is not None
    for name, levels in labels.categories.items():
        _, first, counts = np.unique(labels.inputs[name], return_index=True, return_counts=True)
        rare = np.flatnonzero((counts <= 3) & (4 * counts <= counts.max()))
        if len(rare):
            named = ", ".join(f"{levels[code]!r} (row {labels.rows[first[code]]})" for code in rare[:5])
            yield f"{source}: three rows or fewer have {name} {named}. If that is a slip, mend it."
