"""`calibrate`."""

import os
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.terminal import out, plain, print_json, print_table, table
from asymcli.core.wording import duration, number, percent

if TYPE_CHECKING:
    from asymcli.calibration.result import Calibration

ARGUMENTS_HELP = (
    "One or more files of prices or vols, as CSV, Parquet or xlsx; - reads stdin. Keys give the facts that "
    "they lack (date, time, spot, rate, dividends, quote), and root, weights, maturity or fix.<input>."
)


def calibrate(
    run: options.RunName,
    arguments: Annotated[list[str], Argument(metavar="QUOTES... [KEY=VALUE]...", help=ARGUMENTS_HELP)],
    verify: Annotated[
        bool, Option(help="Price the quotes with the slow pricer, and correct the fit.")
    ] = True,
    columns: options.Columns = None,
    force: options.Force = False,
    jobs: options.Jobs = None,
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the parameters that best fit market quotes."""
    # A file's name may have an equals sign too, as in date=2025-03-04/part-0.parquet.
    files = [each for each in arguments if "=" not in each or os.access(each, os.F_OK)]
    keys = [each for each in arguments if each not in files]
    result = asymcli.calibrate(
        run, files, keys, verify=verify, columns=columns or (), force=force, jobs=jobs, runs_dir=runs_dir
    )
    if as_json:
        print_json(result.as_json())
    else:
        _print_summary(result)


def _print_summary(result: "Calibration") -> None:
    rows = table("parameter", "value", "std", "")
    for name, value in result.parameters.items():
        std = number(result.std[name], 2) if name in result.std else ""
        rows.add_row(*map(plain, (name, number(value, 5), std, result.remark(name))))
    print_table(rows)
    judge = "the slow pricer" if result.verified else "the surrogate alone, NOT VERIFIED"
    error = f"RMSE {number(1e4 * result.rmse)} bp of vol, max {number(1e4 * result.max)} bp, by {judge}"
    if result.within_spread is not None:
        error += f"; {percent(result.within_spread)} within bid and ask"
    dropped = "".join(f"\n  {count:>9,} {reason}" for reason, count in result.quotes["dropped"].items())
    verifying = f", verified in {duration(result.seconds['verify'])}" * result.verified
    lines = [
        "",
        f"Error:  {error}",
        f"Quotes: {result.quotes['used']:,} used" + (f", and not used:{dropped}" if dropped else ""),
        f"Time:   solved in {duration(result.seconds['solve'])}{verifying}",
        f"Report: {result.report_path}",
    ]
    if result.corrections:
        lines += ["", "The prices contradict what was given:", *(f"  {note}" for note in result.corrections)]
    if result.wider:
        lines += ["", "This market reaches outside the run's box. To train a wider one:", f"  {result.wider}"]
    out.print(plain("\n".join(lines)), soft_wrap=True)
