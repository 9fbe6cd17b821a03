"""A run's prices for a table of points."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from asymcli.core.box import Column
from asymcli.core.errors import InputError, OutOfDomain, suggestion
from asymcli.core.names import column_name
from asymcli.runs import Run
from asymcli.serving.surrogate import Outside, Surrogate, check_outside
from asymcli.serving.table import Columns, answer_table, as_mapping, refuse_strays
from asymcli.system.progress import log
from asymcli.tables.read import open_table
from asymcli.workflows.load import load


class RowOutOfDomain(OutOfDomain):
    """Names the row as its file numbers it."""

    def __init__(self, index: int, reason: str, place: str) -> None:
        super().__init__(index, reason)
        self.args, self.place = (index, reason, place), place

    def __str__(self) -> str:
        return (
            f"{self.place} is outside the surrogate's domain: {self.reason}. "
            "--outside blank leaves such rows empty"
        )


def predict(
    run: str | Path | Run,
    points: str | Path,
    output: str | Path | None = None,
    *,
    inputs: Mapping[str, float | str] | Sequence[str] = (),
    columns: Columns = (),
    greeks: bool = False,
    vol: bool = False,
    outside: Outside = "error",
    std: bool = True,
    force: bool = False,
    runs_dir: str | Path | None = None,
) -> int:
    """Write the table `points` ("-" is standard input) with prices added, and return its row count.

    `output` is a CSV or Parquet file, which is replaced only on success; None is standard output.
    `inputs` has values for inputs with no column, and `columns` the header of any that is called otherwise.
    A GP's `std` costs far more than its price, and can be left out.
    """
    check_outside(outside)
    surrogate = load(run, force=force, runs_dir=runs_dir)
    values, done, outside_rows = _values(inputs, surrogate), 0, 0
    # With no option among the outputs, the first says why it has no implied vol.
    options = [name for name in surrogate if surrogate[name].has_implied_vol] or surrogate.outputs
    named = list(filter(None, surrogate.functions))

    def columns_of(output: str, point: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        own = surrogate[output]
        new = (
            own.greeks(point, order=2, outside=outside)
            if greeks
            else {"price": own.price(point, outside=outside)}
        )
        if vol and output in options:
            new["implied_vol"] = own.implied_vol(point, outside=outside)
        if outside != "error":
            new["in_domain"] = own.in_domain(point)
        if std and own.has_std:
            new["std"] = own.std(point, outside=outside)
        return new

    def answer(read: dict[str, Column], rows: np.ndarray) -> dict[str, np.ndarray]:
        nonlocal done, outside_rows
        point = read | {name: np.full(len(rows), value) for name, value in values.items()}
        for name in read.keys() & surrogate.categories.keys():
            point[name] = np.array(surrogate.categories[name])[read[name].astype(int)]
        try:
            parts = [columns_of(name, point) for name in surrogate]
        except OutOfDomain as error:
            place = f"{table.source}, row {rows[error.index]}"
            raise RowOutOfDomain(done + error.index, error.reason, place) from None
        new = {
            column_name(of, key) if of and key != "in_domain" else key: column
            for of, part in zip(surrogate.functions, parts, strict=True)
            for key, column in part.items()
        }
        if outside != "error":
            inside = np.all([part["in_domain"] for part in parts], axis=0)
            shown = inside | (outside == "extrapolate")
            new = {name: np.where(shown, column, np.nan) for name, column in new.items()}
            new["in_domain"] = inside
            new |= {"in_domain": new.pop("in_domain")} if parts[1:] else {}
            outside_rows += len(rows) - inside.sum()
        done += len(rows)
        return new

    with open_table(points, surrogate.accepted, as_mapping(columns)) as table:
        table.require([name for name in surrogate.inputs if name not in values])
        if twice := [name for name in values if table.find(name) is not None]:
            raise InputError(
                f"{twice[0]}={values[twice[0]]}: {table.source} has a column for it; leave one out"
            )
        assumed = {name: value for name, value in surrogate.fixed.items() if name not in values}
        rows = refuse_strays(table, surrogate.accepted, assumed, "", surrogate.function, named)
        count = answer_table(table, rows, surrogate.accepted, surrogate.categories, answer, output, named)
    if outside_rows:
        fate = "left blank" if outside == "blank" else "extrapolated, with no evidence for their prices"
        log.warning(
            "%s", f"{outside_rows:,} of {count:,} rows are outside the surrogate's domain and were {fate}."
        )
    return count


def _values(
    inputs: Mapping[str, float | str] | Sequence[str], surrogate: Surrogate
) -> dict[str, float | str]:
    pairs = inputs.items() if isinstance(inputs, Mapping) else (text.partition("=")[::2] for text in inputs)
    values: dict[str, float | str] = {}
    for name, value in pairs:
        if name not in surrogate.accepted:
            raise InputError(
                f"{name}={value}: the surrogate has no such input; {suggestion(name, surrogate.accepted)}"
            )
        try:
            values[name] = value if name in surrogate.categories else float(value)
        except ValueError:
            raise InputError(f"{name}={value}: expected a number, as in {name}=0.25") from None
    return values
