"""`train`, `eval`, `sweep` and `compare`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import asymcli
from asymcli.cli import options
from asymcli.cli.summary import print_summary
from asymcli.cli.terminal import error_size, out, plain, print_json, print_line, print_table, say, table
from asymcli.core.errors import AsymcliError, Waiting
from asymcli.core.wording import count, duration
from asymcli.runs import Evaluation

if TYPE_CHECKING:
    from asymcli.comparison import Comparison
    from asymcli.report.sweep_results import Sweep

_VERDICTS = {True: "passed", False: "failed", None: "-"}


def train(
    config: Annotated[
        str | None,
        Argument(metavar="CONFIG", help=options.CONFIG_HELP, autocompletion=options.config_names),
    ] = None,
    overrides: options.Overrides = None,
    resume: Annotated[
        str | None, Option(metavar="RUN", help="Go on with a stopped run; 'latest' is the newest such.")
    ] = None,
    from_run: Annotated[
        str | None, Option("--from", metavar="RUN", help="Start from this run's labels and weights.")
    ] = None,
    prices: Annotated[
        Path | None, Option(metavar="FILE", help="With --resume: an external pricer's answer to the request.")
    ] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    no_cache: options.NoCache = False,
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Label, fit, validate on unseen points and write a run folder."""
    try:
        run = asymcli.train(
            config,
            overrides or (),
            runs_dir=runs_dir,
            jobs=jobs,
            scheduler=scheduler,
            cache=not no_cache,
            resume=resume,
            from_run=from_run,
            prices=prices,
        )
    except Waiting as waiting:
        if as_json:
            print_json(waiting.as_data())
        else:
            print_line("\n".join([str(waiting), *waiting.__notes__]))
        raise Exit(waiting.exit_status) from None
    _conclude(run, as_json)


def evaluate(
    run: options.RunName,
    overrides: Annotated[
        list[str] | None, Argument(metavar="KEY=VALUE", help="Changes to 'tolerance' and 'test'.")
    ] = None,
    data: options.Data = None,
    columns: options.Columns = None,
    samples: options.Samples = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Fix the points; else they are new each time.")
    ] = None,
    jobs: options.Jobs = None,
    runs_dir: options.RunsDir = None,
    as_json: options.AsJson = False,
) -> None:
    """Validate a run again, on fresh points or a file of prices."""
    evaluation = asymcli.evaluate(
        run,
        overrides or (),
        data=data,
        columns=columns or (),
        samples=samples,
        seed=seed,
        jobs=jobs,
        runs_dir=runs_dir,
    )
    _conclude(evaluation, as_json)


def _conclude(result: Evaluation, as_json: bool) -> None:
    if as_json:
        print_json(result.metrics)
    else:
        print_summary(result)
    if result.passed is False:
        raise Exit(1)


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
        _print_sweep(result)
    for cell in result.failed:
        say(f"{cell.label}: {cell.error}", "Failed: ", "bold red")
    if result.failed:
        raise Exit(AsymcliError.exit_status)
    if result.passed is False:
        raise Exit(1)


def _print_sweep(result: "Sweep") -> None:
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
    print_line("\n".join(lines))


def compare(
    runs: Annotated[
        list[str], Argument(metavar="RUN RUN...", help="Two or more runs.", autocompletion=options.run_names)
    ],
    data: options.Data = None,
    columns: options.Columns = None,
    samples: options.Samples = None,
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
        _print_comparison(result)


def _print_comparison(result: "Comparison") -> None:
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
        print_line(f"Errors on the same {result.points:,} {result.tested_on}:", "bold")
    show("", _results(result))
    for note in result.notes:
        print_line(note)


def _setting(value: Any) -> str:
    if value is None:
        return "-"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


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
