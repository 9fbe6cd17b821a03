"""The `asymcli` command. Each subcommand imports its workflow when it runs, so that `--help` is quick."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from asymcli import __version__
from asymcli.cli import browsing, calibrate, pricing, risk, training

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="To begin: asymcli train heston\n\n"
    "Exit status: 0 done; 1 tolerance missed; 2 wrong input; 3 pricer or fit failed; 130 interrupted.",
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"asymcli {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a slow option pricer into a fast, validated surrogate."""


def _add(name: str, command: Callable[..., None]) -> None:
    @wraps(command)
    def guarded(**arguments: Any) -> None:
        from asymcli.cli.display import showing_progress
        from asymcli.cli.failures import reported

        with reported(typer.Exit, typer.BadParameter), showing_progress():
            command(**arguments)

    app.command(name)(guarded)


_add("train", training.train)
_add("eval", training.evaluate)
_add("compare", training.compare)
_add("sweep", training.sweep)
_add("predict", pricing.predict)
_add("price", pricing.price)
_add("calibrate", calibrate.calibrate)
_add("export", pricing.export)
_add("risk", risk.risk)
_add("exposure", risk.exposure)
_add("check", browsing.check)
_add("init", browsing.init)
_add("runs", browsing.runs)
