"""Numbers in words, the same in the terminal and in a report."""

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
    for unit, size, above in (
        ("h", 3600, 2),
        ("min", 60, 2),
        ("s", 1, 0.1),
        ("ms", 1e-3, 1),
        ("µs", 1e-6, 1),
    ):
        if seconds >= size * above:
            return f"{seconds / size:.{0 if seconds >= 10 * size else 1}f} {unit}"
    return f"{seconds * 1e9:.0f} ns"
