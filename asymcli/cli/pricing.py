"""`predict` and `price`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.terminal import say

PointsFile = Annotated[
    str, Argument(metavar="POINTS", help="CSV, Parquet or xlsx with a column for each input; - reads stdin.")
]
Greeks = Annotated[bool, Option("--greeks", help="Add the derivatives in each input.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="CSV or Parquet; else CSV on standard output.")
]
OUTSIDE_HELP = "What a point outside the surrogate's domain gives."


def predict(
    run: options.RunName,
    points: PointsFile,
    inputs: Annotated[
        list[str] | None, Argument(metavar="INPUT=VALUE", help="The value of an input that has no column.")
    ] = None,
    columns: options.Columns = None,
    force: options.Force = False,
    greeks: Greeks = False,
    vol: Annotated[bool, Option("--vol", help="Add a European option's Black implied volatility.")] = False,
    outside: Annotated[Literal["error", "blank", "extrapolate"], Option(help=OUTSIDE_HELP)] = "error",
    std: Annotated[bool, Option(help="Add a GP's std, which costs far more than its price.")] = True,
    output: Output = None,
    runs_dir: options.RunsDir = None,
) -> None:
    """Price a table of points with a surrogate."""
    rows = asymcli.predict(
        run,
        points,
        output,
        inputs=inputs or (),
        columns=columns or (),
        greeks=greeks,
        outside=outside,
        std=std,
        force=force,
        vol=vol,
        runs_dir=runs_dir,
    )
    _announce(rows, output)


def price(
    config: options.ConfigName,
    points: PointsFile,
    overrides: options.Overrides = None,
    columns: options.Columns = None,
    greeks: Greeks = False,
    output: Output = None,
    jobs: options.Jobs = None,
) -> None:
    """Price a table of points with the slow pricer itself."""
    rows = asymcli.price(
        config, points, overrides or (), output, columns=columns or (), greeks=greeks, jobs=jobs
    )
    _announce(rows, output)


def _announce(rows: int, output: Path | None) -> None:
    if output:
        say("", "", f"Wrote {rows:,} {'row' if rows == 1 else 'rows'} to {output}")
