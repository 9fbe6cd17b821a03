"""Results on standard output; messages and progress on standard error. No text is ever read as markup."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from asymcli.core.wording import duration
from asymcli.system.progress import Advance, log, shown_by

_SECONDS_BETWEEN_LINES = 15


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit with status 1, which here means a missed tolerance.
        raise BrokenPipeError


out = _Console(markup=False, highlight=False, emoji=False)
err = _Console(markup=False, highlight=False, emoji=False, stderr=True)


def plain(value: object, style: str = "") -> Text:
    """Text to print as it is, with any control characters escaped."""
    shown = (char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(value))
    return Text("".join(shown), style)


def say(message: object, label: str = "", style: str = "") -> None:
    """Print a message on standard error, unwrapped so that a path or a command in it can be copied."""
    err.print(Text.assemble((label, style), plain(message)), soft_wrap=True)


def print_line(text: object, style: str = "") -> None:
    """Print a result on standard output, likewise unwrapped."""
    out.print(plain(text, style), soft_wrap=True)


def print_json(data: Any) -> None:
    """Print strict JSON, which has no NaN."""
    print(json.dumps(data, indent=2, allow_nan=False))


def table(*headers: str, text_columns: int = 1) -> Table:
    """An empty table with text on the left and numbers on the right. Narrow cells fold and lose nothing."""
    columns = [
        Column(plain(header), justify="left" if index < text_columns else "right", overflow="fold")
        for index, header in enumerate(headers)
    ]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def print_table(rows: Table) -> None:
    """Print a table. A pipe has no width, so there each row stays on one line."""
    if out.is_terminal:
        out.print(rows)
        return
    for line in out.render_lines(rows, out.options.update_width(10_000), pad=False):
        out.out("".join(segment.text for segment in line).rstrip())


def error_size(value: float | None) -> str:
    """An error for a table, to three digits."""
    return "-" if value is None else f"{value:.2e}"


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), "Warning: " if record.levelno >= logging.WARNING else "", "bold yellow")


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
            say(f"{title}: {state}" + (f" ({status})" if status else ""))

    if title not in announced:
        announced.add(title)
        say(f"{title}...")
    yield advance


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's progress and log messages while the block runs."""
    handler, level = _Messages(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with shown_by(_bar if err.is_interactive else partial(_lines, set())):
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
