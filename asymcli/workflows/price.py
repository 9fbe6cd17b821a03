"""The slow pricer's own prices for a table of points."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asymcli.config.load import load_config
from asymcli.config.sources import Source
from asymcli.core.box import Column
from asymcli.core.errors import InputError
from asymcli.core.names import column_name, greek_names
from asymcli.labels.labelling import Labeller
from asymcli.pricers.checks import first_invalid_row
from asymcli.serving.table import Columns, answer_table, as_mapping, refuse_strays
from asymcli.system.parallel import Workers
from asymcli.system.progress import log
from asymcli.tables.read import open_table


def price(
    config: Source,
    points: str | Path,
    overrides: Sequence[str] = (),
    output: str | Path | None = None,
    *,
    columns: Columns = (),
    greeks: bool = False,
    jobs: int | None = None,
) -> int:
    """Write the table `points` ("-" is standard input) with the pricer's prices added; return its row count.

    A column overrides the config's input of that name, and the config's ranges do not apply.
    `output` is a CSV or Parquet file, which is replaced only on success; None is standard output.
    """
    loaded = load_config(config, overrides, for_pricing=True)
    pricer, box = loaded.pricer, loaded.box()
    assert pricer and box
    inputs = list(pricer.inputs() or loaded.inputs)
    if not inputs:
        raise InputError("inputs: missing; name each of the function's inputs, with a number or a range")
    derivatives = inputs if greeks else []
    quantities, outputs = ["price", *greek_names(derivatives, [1])], pricer.outputs
    wanted = [column_name(output, name) for output in outputs for name in quantities] or quantities
    errors: list[str] | None = None  # the first rows decide, as the header is written with them
    labeller = Labeller(pricer, box, Workers(jobs))
    skipped = 0

    def answer(read: dict[str, Column], rows: np.ndarray) -> dict[str, np.ndarray]:
        nonlocal errors, labeller, skipped
        if not len(rows):
            return {name: np.empty(0) for name in wanted}
        full = {name: read[name] if name in read else np.full(len(rows), box.fixed[name]) for name in inputs}
        labeller = replace(labeller, pricer=labeller.pricer.checked(full, box, derivatives=greeks))
        if invalid := first_invalid_row(pricer, full):
            raise InputError(f"{table.source}, row {rows[invalid[0]]}: {invalid[1]}")
        prices = labeller.prices(full, derivatives)
        skipped += int(np.isnan(prices.price).sum())
        given = prices.named(outputs)
        if errors is None:
            errors = [name for name in given if name.rpartition(".")[2] == "std"]
        return {name: given.get(name, np.full(len(rows), np.nan)) for name in (*wanted, *errors)}

    with open_table(points, inputs, as_mapping(columns)) as table:
        # With no input among its columns, the table is not the one that was meant.
        some = any(table.find(name) is not None for name in inputs)
        table.require([name for name in inputs if name not in box.fixed] or ([] if some else inputs[:1]))
        confirmed = {override.partition("=")[0].strip().removeprefix("inputs.") for override in overrides}
        doubtful = {name: value for name, value in box.fixed.items() if name not in confirmed}
        batches = refuse_strays(table, inputs, doubtful, "inputs.", outputs=pricer.outputs)
        if assumed := [f"{name} = {box.fixed[name]:g}" for name in inputs if table.find(name) is None]:
            log.info("With no column of their own: %s.", ", ".join(assumed))
        count = answer_table(table, batches, inputs, {}, answer, output, pricer.outputs)
    if skipped:
        log.warning("%s", f"{skipped:,} of {count:,} rows have no price: the pricer {labeller.tally.cause}.")
    return count
