"""A run's prices for a table of points."""

from pathlib import Path

import numpy as np

from asymcli.core.box import Column
from asymcli.core.errors import OutOfDomain
from asymcli.runs import Run, find_run
from asymcli.serving.surrogate import Outside, check_outside
from asymcli.system.progress import log
from asymcli.tables.read import open_table
from asymcli.workflows.points_table import answer_table, warn_of_near_misses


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
    greeks: bool = False,
    outside: Outside = "error",
    std: bool = True,
    runs_dir: str | Path | None = None,
) -> int:
    """Write the table `points` ("-" is standard input) with prices added, and return its row count.

    `output` is a CSV or Parquet file, which is replaced only on success; None is standard output.
    A GP's `std` costs far more than its price, and can be left out.
    """
    check_outside(outside)
    run = find_run(run, runs_dir)
    surrogate = run.surrogate()
    if run.passed is False:
        log.warning("Run %s missed its tolerance.", run.id)
    done = strays = 0

    def answer(columns: dict[str, Column], rows: np.ndarray) -> dict[str, np.ndarray]:
        nonlocal done, strays
        for name, levels in surrogate.categories.items():
            columns[name] = np.array(levels)[columns[name].astype(int)]
        try:
            if greeks:
                new = surrogate.greeks(columns, order=2, outside=outside)
            else:
                new = {"price": surrogate.price(columns, outside=outside)}
        except OutOfDomain as error:
            place = f"{table.source}, row {rows[error.index]}"
            raise RowOutOfDomain(done + error.index, error.reason, place) from None
        if outside != "error":
            new["in_domain"] = surrogate.in_domain(columns)
            strays += len(rows) - new["in_domain"].sum()
        if std and surrogate.has_std:
            new["std"] = surrogate.std(columns, outside=outside)
        done += len(rows)
        return new

    with open_table(points, surrogate.accepted) as table:
        table.require(surrogate.inputs)
        warn_of_near_misses(table, surrogate.accepted, surrogate.fixed)
        count = answer_table(table, surrogate.accepted, surrogate.categories, answer, output)
    if strays:
        fate = "left blank" if outside == "blank" else "extrapolated, with no evidence for their prices"
        log.warning("%s", f"{strays:,} of {count:,} rows are outside the surrogate's domain and were {fate}.")
    return count
