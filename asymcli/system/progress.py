"""Progress of long work. The library is silent; the CLI installs a display with `shown_by`.

Messages for the user go to `log`, at level INFO or WARNING.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

log = logging.getLogger("asymcli")

Advance = Callable[[int, str], None]
"""Called with the number of units just finished and a short status, which may be empty."""

Display = Callable[[str, int | None], AbstractContextManager[Advance]]


def silent(title: str, total: int | None) -> AbstractContextManager[Advance]:
    """The display that shows nothing."""
    return nullcontext(lambda units, status: None)


_display: ContextVar[Display] = ContextVar("display", default=silent)


def task(title: str, total: int | None) -> AbstractContextManager[Advance]:
    """Report progress, as in `with task("Labelling", 1000) as advance: advance(100, "")`."""
    return _display.get()(title, total)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Show the progress of the block with `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
