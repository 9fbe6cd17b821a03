"""The `asymcli` command: its subcommands, and every failure as one message and an exit status.

Each subcommand imports its workflow when it runs, so that `--help` is quick.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, TextIO

import typer

from asymcli import __version__
from asymcli.cli import browsing, calibrate, pricing, risk, training
from asymcli.cli.terminal import err, say, showing_progress
from asymcli.core.errors import AsymcliError, InputError

_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="To begin: asymcli train heston\n\n"
    "Exit status: 0 done; 1 tolerance missed; 2 wrong input; 3 pricer or fit failed; 4 waiting for prices.",
)


def _describe(error: BaseException) -> tuple[int, str]:
    if isinstance(error, AsymcliError):
        return error.exit_status, str(error)
    if isinstance(error, OSError):
        status = (InputError if isinstance(error, _WRONG_PATH) else AsymcliError).exit_status
        return status, (f"{error.filename}: " if error.filename else "") + str(error.strerror or error)
    if isinstance(error, MemoryError):
        return AsymcliError.exit_status, "out of memory; use fewer samples, fewer --jobs or a smaller model"
    return AsymcliError.exit_status, (
        f"asymcli failed unexpectedly ({type(error).__name__}: {error}); "
        "set ASYMCLI_TRACEBACK=1 to see where, and please report it"
    )


@contextmanager
def reported(*passing: type[BaseException]) -> Iterator[None]:
    """Turn any exception but those `passing` into a message and `SystemExit`."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except passing:
        raise
    except (Exception, KeyboardInterrupt) as error:
        _abandon_unwritten(sys.stdout)
        if isinstance(error, BrokenPipeError):
            raise SystemExit(141) from None  # the reader has all it wants; this is the shell's own status
        status, message = (130, "") if isinstance(error, KeyboardInterrupt) else _describe(error)
        with suppress(OSError):  # with nowhere to say it, the status must still be the right one
            if os.environ.get("ASYMCLI_TRACEBACK"):
                err.print_exception()
            say(message, "Error: " if message else "Interrupted.", "bold red")
            for note in getattr(error, "__notes__", ()):
                say(note)
        _abandon_unwritten(sys.stderr)
        raise SystemExit(status) from None


def _abandon_unwritten(stream: TextIO) -> None:
    """Drop output that cannot be written, or Python would try again as it exits, and complain."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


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


_COMMANDS: dict[str, Callable[..., None]] = {
    "train": training.train,
    "eval": training.evaluate,
    "compare": training.compare,
    "sweep": training.sweep,
    "predict": pricing.predict,
    "price": pricing.price,
    "calibrate": calibrate.calibrate,
    "export": pricing.export,
    "risk": risk.risk,
    "exposure": risk.exposure,
    "check": browsing.check,
    "init": browsing.init,
    "runs": browsing.runs,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(reported(typer.Exit, typer.BadParameter)(showing_progress()(_command)))
