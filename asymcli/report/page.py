"""One self-contained HTML page from a template. Every value is escaped, so users' names stay text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from asymcli.files import write_atomically

MISSING = "n/a"


def number(value: float | str | None, digits: int = 3) -> str:
    """A measurement, to a few significant digits.

    >>> number(0.00012345), number(0.25), number(1234.5), number(None)
    ('1.23e-4', '0.25', '1,234', 'n/a')
    """
    if value is None or isinstance(value, str):
        return MISSING if value is None else value
    if 10**digits - 0.5 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    if value == 0 or 0.01 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    mantissa = mantissa if digits <= 3 else f"{float(mantissa):.{digits}g}"
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def count(value: int | None) -> str:
    return MISSING if value is None else f"{value:,}"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{100 * share:.3g}%"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    units = ((3600.0, "h"), (60.0, "min"), (1.0, "s"), (1e-3, "ms"), (1e-6, "µs"))
    size, unit = next((pair for pair in units if seconds >= pair[0]), (1e-9, "ns"))
    return f"{number(seconds / size)} {unit}" if seconds else "0 s"


def write_page(path: Path, template: str, **context: Any) -> None:
    environment = Environment(
        loader=PackageLoader("asymcli.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "count": count, "percent": percent, "duration": duration}
    write_atomically(path, environment.get_template(template).render(**context))
