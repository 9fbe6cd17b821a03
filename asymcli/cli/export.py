"""`export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import asymcli
from asymcli.cli import options
from asymcli.cli.pricing import OUTSIDE_HELP
from asymcli.cli.terminal import out, plain, print_json

_OUTPUTS_HELP = "Only these, such as price,d_spot; else the price, each first derivative and gamma."


def export(
    run: options.RunName,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="A .c, .xlsx or .onnx file to write.")
    ],
    outputs: Annotated[str | None, Option("--outputs", metavar="NAMES", help=_OUTPUTS_HELP)] = None,
    force: options.Force = False,
    outside: Annotated[Literal["blank", "extrapolate"], Option(help=OUTSIDE_HELP)] = "blank",
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a surrogate, its Greeks and its domain guard as C, a workbook or ONNX."""
    path = asymcli.export(run, output, outputs=outputs, force=force, outside=outside, runs_dir=runs_dir)
    if as_json:
        print_json({"path": str(path)})
    else:
        out.print(plain(f"Wrote {path}, with test vectors beside it."), soft_wrap=True)
