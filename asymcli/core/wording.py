"""Numbers in words, the same in the terminal and in a report."""

from collections.abc import Sequence

MISSING = "n/a"
# Each unit's size in seconds, and the least time that is shown in it.
_UNITS = {"h": (3600, 7200), "min": (60, 120), "s": (1, 0.1), "ms": (1e-3, 1e-3), "µs": (1e-6, 1e-6)}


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
    """A whole number with thousands separators."""
    return MISSING if value is None else f"{value:,}"


def percent(share: float | None) -> str:
    """A share as a percentage, to three digits."""
    return MISSING if share is None else f"{100 * share:.3g}%"


def duration(seconds: float | None) -> str:
    """A time in the unit that suits it, such as "2.5 ms"."""
    if seconds is None:
        return MISSING
    for unit, (size, least) in _UNITS.items():
        if seconds >= least:
            return f"{seconds / size:.{0 if seconds >= 10 * size else 1}f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def first_few(items: Sequence[str], most: int = 6) -> str:
    """A list that is short enough to read, such as "a, b and 3 more"."""
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if items[most:] else "")
