"""`check`, `init` and `runs`."""

from pathlib import Path
from typing import Annotated, Any

from rich.table import Table
from typer import Argument, Option

from asymcli.cli import options
from asymcli.cli.terminal import error_size, out, plain, print_json, print_line, print_table, say, table
from asymcli.runs.lookup import list_runs, runs_folder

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


def _copyable(incomplete: str) -> list[str]:
    from asymcli.config.sources import starters

    return [name for name in starters() if name.startswith(incomplete)] + options.bundled_names(incomplete)


def init(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="What to copy.", autocompletion=_copyable)
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", help="A file or a folder; else ./NAME.yaml.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Copy a starting point for a job, or a bundled config; or list them."""
    from asymcli.workflows.init import copy_config, descriptions

    if name:
        files, commands = copy_config(name, output)
        if as_json:
            print_json({"path": str(files[0]), "files": list(map(str, files)), "next": commands})
        else:
            print_line(f"Wrote {', '.join(map(str, files))}. Next: " + "\nThen: ".join(commands))
    elif as_json:
        print_json(descriptions())
    else:
        rows = table("name", "what it is", text_columns=2)
        for config, description in descriptions().items():
            rows.add_row(plain(config, "bold"), plain(description))
        print_table(rows)


def runs(runs_dir: options.RunsDir = None, as_json: options.AsJson = False) -> None:
    """List the runs and their price errors, the newest last."""
    listed = list_runs(runs_dir)
    if as_json:
        print_json(listed)
    elif not listed:
        say(f"There are no runs in {runs_folder(runs_dir)}. To make one: asymcli train heston")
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
