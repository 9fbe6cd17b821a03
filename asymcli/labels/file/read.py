"""Labels from the user's file of prices, checked before they can become a confident model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from asymcli.core.errors import InputError
from asymcli.core.names import Quantity, column_name
from asymcli.labels.dataset import Dataset
from asymcli.labels.file.columns import Layout, read_columns
from asymcli.labels.file.derivatives import check_derivatives
from asymcli.labels.file.prices import check_no_totals, check_not_exploded, within_range
from asymcli.labels.file.settings import DataSettings, DerivativeColumn
from asymcli.labels.file.split import fingerprints, hold_out, with_groups
from asymcli.system.progress import log

if TYPE_CHECKING:
    from asymcli.tables.read import Table

__all__ = ["DataSettings", "FileLabels", "file_problems", "read_labels", "read_test_file"]


@dataclass(frozen=True)
class FileLabels:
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
    source = str(settings.file)
    with _open(settings.file, _layout(settings), settings) as (table, layout):
        labels = read_columns(table, layout)
    labels, notes = _with_sound_prices(settings.file, labels, settings)
    labels = _without_unused_levels(_without_constants(source, labels))
    if labels.fixed:
        values = ", ".join(f"{name} = {value:g}" for name, value in labels.fixed.items())
        notes.append(f"{settings.file.name}: constant, and so fixed in the surrogate: {values}.")
    notes += _rare_levels(settings.file.name, labels)
    check_derivatives(source, labels, layout.derivatives)
    labels = with_groups(labels)
    if settings.test is None:
        return FileLabels(*hold_out(source, labels, seed), held_out=True, notes=notes)

    test, dropped = _read_test(settings.test, list(labels.inputs), labels.fixed, labels.categories, settings)
    names = list(labels.inputs)
    if seen := np.isin(fingerprints(test, names), fingerprints(labels, names)).sum():
        notes.append(
            f"{settings.test.name}: {seen:,} of {len(test):,} test rows have the inputs of a training row, "
            "so their errors are not out of sample."
        )
    for name, value in labels.fixed.items():
        if name in test.inputs and _is_constant(np.append(test.inputs[name], value)):
            test = _fix(test, {name: value})
    return FileLabels(labels, test, held_out=False, notes=notes + dropped)


def read_test_file(
    path: str | Path,
    surrogate_inputs: Sequence[str],
    fixed: Mapping[str, float],
    categories: Mapping[str, list[str]],
    settings: DataSettings | None,
    columns: Mapping[str, str] | None = None,
    output: str | None = None,
) -> Dataset:
    """Prices to score a surrogate on. Fixed inputs that the file holds are returned among `inputs`."""
    labels, notes = _read_test(Path(path), surrogate_inputs, fixed, categories, settings, columns, output)
    for note in notes:
        log.warning("%s", note)
    return labels


def _read_test(
    path: Path,
    inputs: Sequence[str],
    fixed: Mapping[str, float],
    categories: Mapping[str, list[str]],
    settings: DataSettings | None,
    columns: Mapping[str, str] | None = None,
    output: str | None = None,
) -> tuple[Dataset, list[str]]:
    wanted = _layout(settings) if settings else _layout_for([*inputs, *fixed], categories, output)
    with _open(path, replace(wanted, categories=categories), None, columns) as (table, layout):
        absent = {name: value for name, value in fixed.items() if table.find(name) is None}
        layout = replace(layout, numeric=[name for name in layout.numeric if name not in absent])
        labels = replace(read_columns(table, layout), fixed=absent)
    notes: list[str] = []
    if settings:
        labels, notes = _with_sound_prices(path, labels, settings)
    check_derivatives(str(path), labels, layout.derivatives)
    return labels, notes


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
    derivatives = {
        name: d for name in usual.numeric if (d := settings.derivatives.get(name, found.get(name)))
    }
    return replace(
        usual,
        price=settings.price,
        derivatives=derivatives,
        std=settings.std or (settings.output and usual.std),
        group=settings.group,
    )


@contextmanager
def _open(
    path: Path, wanted: Layout, training: DataSettings | None, columns: Mapping[str, str] | None = None
) -> Iterator[tuple["Table", Layout]]:
    """The table, and the layout less the optional columns that it lacks. Training needs all that it names."""
    from asymcli.tables.read import open_table  # every config loads this module, and Arrow is heavy

    with open_table(path, wanted.columns(), columns) as table:
        named = training.derivatives if training else {}
        present = {name for name in wanted.columns() if table.find(name) is not None}
        layout = replace(
            wanted,
            derivatives={
                name: d for name, d in wanted.derivatives.items() if name in named or d.column in present
            },
            second_derivatives={name: c for name, c in wanted.second_derivatives.items() if c in present},
            std=wanted.std if (training and training.std) or wanted.std in present else None,
            group=wanted.group if training else None,
        )
        yield table, layout


def _with_sound_prices(path: Path, labels: Dataset, settings: DataSettings) -> tuple[Dataset, list[str]]:
    check_no_totals(str(path), labels)
    if settings.price_range:
        return within_range(path.name, labels, settings.price_range)
    check_not_exploded(str(path), settings.price, labels)
    return labels, []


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
    numeric = {name: column for name, column in labels.inputs.items() if name not in labels.categories}
    constant = {name: float(column[0]) for name, column in numeric.items() if _is_constant(column)}
    if len(constant) == len(numeric):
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
