"""Progress and the library's messages, on standard error."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich import progress

from asymcli.cli.terminal import err, plain, say
from asymcli.core.wording import duration
from asymcli.system.progress import Advance, log, shown_by

_SECONDS_BETWEEN_LINES = 15


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("Warning: " if record.levelno >= logging.WARNING else "", "bold yellow", record.getMessage())


@contextmanager
def _bar(title: str, total: int | None) -> Iterator[Advance]:
    columns = (
        progress.TextColumn("{task.description}", style="bold", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True) if total else progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[status]}" if err.width >= 72 else "", style="dim", markup=False),
    )
    # Results may be streaming to standard output, which must not be redirected to the bar's console.
    with progress.Progress(*columns, console=err, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(plain(title).plain, total=total, status="")
        yield lambda units, status: bar.update(task, advance=units, status=plain(status).plain)


@contextmanager
def _lines(announced: set[str], title: str, total: int | None) -> Iterator[Advance]:
    """For a log file: each kind of work once, and then a line now and then."""
    started = printed = time.monotonic()
    done = 0

    def advance(units: int, status: str) -> None:
        nonlocal done, printed
        done, now = done + units, time.monotonic()
        if now - printed >= _SECONDS_BETWEEN_LINES and done and done != total:
            printed, state = now, f"{done:,}"
            if total:
                state += f" of {total:,}, about {duration((now - started) * (total - done) / done)} left"
            say("", "", f"{title}: {state}" + (f" ({status})" if status else ""))

    if title not in announced:
        announced.add(title)
        say("", "", f"{title}...")
    yield advance


@contextmanager
def showing_progress() -> Iterator[None]:
    handler, level = _Messages(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with shown_by(_bar if err.is_interactive else partial(_lines, set())):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
