"""`predict`, `price` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.terminal import out, plain, print_json, say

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


def export(
    run: options.RunName,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="The file to write.")],
    force: Annotated[bool, Option("--force", help="Export a run that missed its tolerance.")] = False,
    outside: Annotated[Literal["blank", "extrapolate"], Option(help=OUTSIDE_HELP)] = "blank",
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a surrogate, its Greeks and its domain guard as one ONNX file."""
    path = asymcli.export(run, output, force=force, outside=outside, runs_dir=runs_dir)
    if as_json:
        print_json({"path": str(path)})
    else:
        out.print(plain(f"Wrote {path}, with test vectors beside it."), soft_wrap=True)


def _announce(rows: int, output: Path | None) -> None:
    if output:
        say("", "", f"Wrote {rows:,} {'row' if rows == 1 else 'rows'} to {output}")
