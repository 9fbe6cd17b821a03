"""`compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.terminal import error_size, out, plain, print_json, print_table, table
from asymcli.core.wording import count

if TYPE_CHECKING:
    from asymcli.workflows.compare import Comparison

_VERDICTS = {True: "passed", False: "failed", None: "-"}


def compare(
    runs: Annotated[
        list[str], Argument(metavar="RUN RUN...", help="Two or more runs.", autocompletion=options.run_names)
    ],
    data: Annotated[Path | None, Option(metavar="FILE", help="Score against this table of prices.")] = None,
    columns: options.Columns = None,
    samples: Annotated[int | None, Option(metavar="N", help="The number of new points.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Another seed draws other points.")] = 0,
    jobs: options.Jobs = None,
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Show how runs differ in config, and their errors on the same unseen points."""
    result = asymcli.compare(
        runs, data=data, columns=columns or (), samples=samples, seed=seed, jobs=jobs, runs_dir=runs_dir
    )
    if as_json:
        print_json(result.as_json())
    else:
        _print_summary(result)


def _print_summary(result: "Comparison") -> None:
    ids = [run["run"] for run in result.runs]

    def show(title: str, lines: dict[str, list[str]]) -> None:
        rows = table(title, *ids)
        for name, cells in lines.items():
            rows.add_row(*map(plain, (name, *cells)))
        print_table(rows)
        out.print()

    if result.differences:
        show("config", {key: list(map(_setting, values)) for key, values in result.differences.items()})
    else:
        out.print("Their configs are the same.\n")
    if result.points:
        out.print(plain(f"Errors on the same {result.points:,} {result.tested_on}:", "bold"), soft_wrap=True)
    show("", _results(result))
    for note in result.notes:
        out.print(plain(note), soft_wrap=True)


def _setting(value: Any) -> str:
    return (
        "-" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )


def _results(result: "Comparison") -> dict[str, list[str]]:
    runs, lines = result.runs, {}
    errors = [{"price": run["price"], "vol": run["vol"], **run["greeks"]} for run in runs]
    for quantity in dict.fromkeys(name for own in errors for name, found in own.items() if found):
        for statistic in ("mean", "rmse", "p99", "max") if quantity == "price" else ("rmse",):
            lines[f"{quantity}, {statistic}"] = [
                error_size((own.get(quantity) or {}).get(statistic)) for own in errors
            ]
    if result.points:
        lines["largest gap to the first"] = ["-", *(error_size(run["from_first"]["max"]) for run in runs[1:])]
    return lines | {
        "own tolerance": [_VERDICTS[run["passed"]] for run in runs],
        "labels": [count(run["samples"]) for run in runs],
        "pricer calls": [count(run["pricer_calls"] or None) for run in runs],
    }
