"""`sweep`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.terminal import error_size, out, plain, print_json, print_table, say, table
from asymcli.core.errors import AsymcliError
from asymcli.core.wording import duration

if TYPE_CHECKING:
    from asymcli.report.sweep_results import Sweep


def sweep(
    config: options.ConfigName,
    overrides: options.Overrides = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="A key and its values; else the config's sweep block, else samples."),
    ] = None,
    seeds: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Seeds for each setting; else 1, or 3 in the default study."),
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a grid of runs and compare them on one test set."""
    result = asymcli.sweep(
        config,
        overrides or (),
        vary=vary or (),
        seeds=seeds,
        runs_dir=runs_dir,
        jobs=jobs,
        scheduler=scheduler,
        cache=not no_cache,
    )
    if as_json:
        print_json(result.as_json())
    else:
        _print_summary(result)
    for cell in result.failed:
        say("Failed: ", "bold red", f"{cell.label}: {cell.error}")
    if result.failed:
        raise Exit(AsymcliError.exit_status)
    if result.passed is False:
        raise Exit(1)


def _print_summary(result: "Sweep") -> None:
    headers = ("runs", "mean", "RMSE", "RMSE over seeds", "max", "fit")
    several = any(len(group.cells) > 1 for group in result.groups())
    shown = [name for name in headers if several or name != "RMSE over seeds"]
    rows = table(*result.keys, *shown, text_columns=len(result.keys) + 1)
    for group in result.groups():
        cells = {"runs": group.tally()}
        if group.runs:
            low, high = group.spread("price", "rmse")
            cells |= {
                name: error_size(group.median("price", name.lower())) for name in ("mean", "RMSE", "max")
            }
            cells["RMSE over seeds"] = f"{low:.1e} – {high:.1e}"
            cells["fit"] = duration(group.median("seconds", "fit"))
        rows.add_row(*map(plain, [*group.settings.values(), *(cells.get(name, "-") for name in shown)]))
    print_table(rows)
    lines = ["", "Absolute price errors" + (", as medians over seeds." if several else ".")]
    for series in result.series():
        if (rate := series.rate()) is not None:
            lines.append(f"{series.label or 'Fitted rate'}: RMSE ∝ samples^{rate:.2f}")
    lines += [f"Results: {result.results_path}", f"Report:  {result.report_path}"]
    out.print(plain("\n".join(lines)), soft_wrap=True)
