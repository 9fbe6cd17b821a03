"""`check`, `init` and `runs`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from rich.table import Table
from typer import Argument, Option

from asymcli.cli import options
from asymcli.cli.terminal import error_size, out, plain, print_json, print_table, say, table

_STATUS_STYLES = {"passed": "green", "failed": "red", "unfinished": "yellow", "unreadable": "red"}


def check(
    config: options.ConfigName, overrides: options.Overrides = None, as_json: options.AsJson = False
) -> None:
    """Show every mistake in a config at once, or the config in full."""
    from asymcli.config.yaml_text import dump_yaml
    from asymcli.workflows.check import check

    content = check(config, overrides or ())
    if as_json:
        print_json(content)
    else:
        print(dump_yaml(content), end="")


def init(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="The config to copy.", autocompletion=options.bundled_names)
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Else ./NAME.yaml.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the bundled configs, or copy one here."""
    from asymcli.workflows.init import copy_config, descriptions

    if name:
        path = copy_config(name, output)
        command = "sweep" if name.startswith("sweep") else "train"
        if as_json:
            print_json({"path": str(path)})
        else:
            out.print(
                plain(f"Wrote {path}. Next: asymcli {command} {shlex.quote(str(path))}"), soft_wrap=True
            )
    elif as_json:
        print_json(descriptions())
    else:
        rows = table("config", "what it is", text_columns=2)
        for config, description in descriptions().items():
            rows.add_row(plain(config, "bold"), plain(description))
        print_table(rows)


def runs(runs_dir: options.RunsDir = None, as_json: options.AsJson = False) -> None:
    """List the runs and their price errors, the newest last."""
    from asymcli.runs import runs_folder
    from asymcli.workflows.listing import list_runs

    listed = list_runs(runs_dir)
    if as_json:
        print_json(listed)
    elif not listed:
        say("", "", f"There are no runs in {runs_folder(runs_dir)}. To make one: asymcli train heston")
    else:
        print_table(_runs_table(listed))


def _runs_table(listed: list[dict[str, Any]]) -> Table:
    columns = {
        "run": [plain(run["run"]) for run in listed],
        "status": [plain(run["status"], _STATUS_STYLES.get(run["status"], "")) for run in listed],
        "model": [plain(run["model"] or "-") for run in listed],
        "loss": [plain(run["loss"] or "-") for run in listed],
        "labels": [plain(f"{run['samples']:,}" if run["samples"] else "-") for run in listed],
    }
    for name in ("rmse", "max"):
        columns[name] = [plain(error_size(run["price"] and run["price"][name])) for run in listed]
    for least_needed in ("loss", "labels", "model", "max") if out.is_terminal else ():
        if sum(max(len(name), *map(len, cells)) + 2 for name, cells in columns.items()) - 2 > out.width:
            del columns[least_needed]
    rows = table(*columns, text_columns=len(columns.keys() - {"labels", "rmse", "max"}))
    for cells in zip(*columns.values(), strict=True):
        rows.add_row(*cells)
    return rows
