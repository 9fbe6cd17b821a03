"""Arguments and options that several commands take."""

import glob
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from asymcli.runs.lookup import all_runs, known_names


def run_names(incomplete: str) -> list[str]:
    """Complete a run's name or id in the shell."""
    runs = all_runs()
    names = ("latest", *known_names(runs), *(run.id for run in runs))
    return [name for name in names if name.startswith(incomplete)]


def bundled_names(incomplete: str) -> list[str]:
    """Complete a bundled config's name in the shell."""
    from asymcli.config.sources import bundled_configs

    return [name for name in bundled_configs() if name.startswith(incomplete)]


def config_names(incomplete: str) -> list[str]:
    """Complete a config's path or bundled name in the shell."""
    paths = glob.glob(glob.escape(incomplete) + "*")  # noqa: PTH207
    files = [path for path in paths if path.endswith((".yaml", ".yml")) or Path(path).is_dir()]
    return files + bundled_names(incomplete)


CONFIG_HELP = "A YAML file, or the name of a bundled config."

ConfigName = Annotated[str, Argument(metavar="CONFIG", help=CONFIG_HELP, autocompletion=config_names)]
RunName = Annotated[
    str,
    Argument(
        metavar="RUN", help="A name, an id or its start, a folder or 'latest'.", autocompletion=run_names
    ),
]
Overrides = Annotated[
    list[str] | None,
    Argument(metavar="KEY=VALUE", help="Changes to the config. Each value is YAML.", show_default=False),
]
RunsDir = Annotated[
    Path | None,
    Option("--runs-dir", metavar="DIR", help="Where runs are kept; else $ASYMCLI_RUNS, else ./runs."),
]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", min=1, metavar="N", help="Workers to use; else one for each core.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
]
Columns = Annotated[
    list[str] | None, Option("--column", metavar="INPUT=HEADER", help="Read an input from this column.")
]
Data = Annotated[Path | None, Option("--data", metavar="FILE", help="Score against this table of prices.")]
Samples = Annotated[int | None, Option("--samples", metavar="N", help="The number of new points.")]
Force = Annotated[bool, Option("--force", help="Use a run that missed its tolerance.")]
NoCache = Annotated[bool, Option("--no-cache", help="Neither read nor write cached labels.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of the summary.")]
