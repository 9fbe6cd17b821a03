"""`predict`, `price` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.terminal import print_json, print_line, say

PointsFile = Annotated[
    str, Argument(metavar="POINTS", help="CSV, Parquet or xlsx with a column for each input; - reads stdin.")
]
Greeks = Annotated[bool, Option("--greeks", help="Add the derivatives in each input.")]
Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="CSV or Parquet; else CSV on standard output.")
]
_OUTSIDE_HELP = "What a point outside the surrogate's domain gives."
_OUTPUTS_HELP = "Only these, such as price,d_spot; else the price, each first derivative and gamma."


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
    outside: Annotated[Literal["error", "blank", "extrapolate"], Option(help=_OUTSIDE_HELP)] = "error",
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
        say(f"Wrote {rows:,} {'row' if rows == 1 else 'rows'} to {output}")


def export(
    run: options.RunName,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .c, .xlsx or .onnx file to write.")
    ],
    outputs: Annotated[str | None, Option("--outputs", metavar="NAMES", help=_OUTPUTS_HELP)] = None,
    force: options.Force = False,
    outside: Annotated[Literal["blank", "extrapolate"], Option(help=_OUTSIDE_HELP)] = "blank",
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a surrogate, its Greeks and its domain guard as C, a workbook or ONNX."""
    path = asymcli.export(run, output, outputs=outputs, force=force, outside=outside, runs_dir=runs_dir)
    if as_json:
        print_json({"path": str(path)})
    else:
        print_line(f"Wrote {path}, with test vectors beside it.")
