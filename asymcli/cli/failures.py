"""Every failure as one message and an exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from asymcli.cli.terminal import err, say
from asymcli.core.errors import AsymcliError, InputError

_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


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
            say("Error: " if message else "Interrupted.", "bold red", message)
            for note in getattr(error, "__notes__", ()):
                say("", "", note)
        _abandon_unwritten(sys.stderr)
        raise SystemExit(status) from None


def _abandon_unwritten(stream: TextIO) -> None:
    """Python would try again as it exits, and complain."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
