"""Results on standard output and messages on standard error. No text is ever read as markup."""

import json
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


class _Console(Console):
    def on_broken_pipe(self) -> None:
        # Rich would exit with status 1, which here means a missed tolerance.
        raise BrokenPipeError


out = _Console(markup=False, highlight=False, emoji=False)
err = _Console(markup=False, highlight=False, emoji=False, stderr=True)


def plain(value: object, style: str = "") -> Text:
    """Anyone's text, with the characters that would command a terminal spelled out."""
    shown = (char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in str(value))
    return Text("".join(shown), style)


def say(label: str, style: str, message: object) -> None:
    """A message on standard error, left unwrapped so that a path or a command in it can be copied."""
    err.print(Text.assemble((label, style), plain(message)), soft_wrap=True)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2, allow_nan=False))


def table(*headers: str, text_columns: int = 1) -> Table:
    """Text on the left and numbers on the right. A narrow terminal folds cells and cuts none."""
    columns = [
        Column(plain(header), justify="left" if index < text_columns else "right", overflow="fold")
        for index, header in enumerate(headers)
    ]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def print_table(rows: Table) -> None:
    """A pipe has no width, so there each row stays on one line."""
    if out.is_terminal:
        out.print(rows)
        return
    for line in out.render_lines(rows, out.options.update_width(10_000), pad=False):
        out.out("".join(segment.text for segment in line).rstrip())


def error_size(value: float | None) -> str:
    return "-" if value is None else f"{value:.2e}"
