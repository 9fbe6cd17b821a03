"""One self-contained HTML page from a template. Every value is escaped, so users' names stay text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from asymcli.core.wording import count, duration, number, percent
from asymcli.report import claims
from asymcli.system.files import write_atomically


def write_page(path: Path, template: str, **context: Any) -> None:
    """Fill a template with `context`, and write the page atomically."""
    environment = Environment(
        loader=PackageLoader("asymcli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "count": count, "percent": percent, "duration": duration}
    environment.filters |= {"shown": claims.shown, "own_error_text": claims.own_error_text}
    write_atomically(path, environment.get_template(template).render(**context))
