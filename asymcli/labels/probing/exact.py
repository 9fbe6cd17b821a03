"""A break's exact place: the floats on either side of a jump, and the round number that was meant."""

import numpy as np

from asymcli.labels.probing.line import FINEST, Line

_DENOMINATORS = (1, 2, 4, 10, 12, 20, 52, 100, 252, 360, 365, 1000, 10_000)


def switch(line: Line, place: float) -> tuple[float, float, float] | None:
    """The floats on either side of a jump near `place`, and its round value. None if it is only steep.

    It bisects, and now and then tries a round number, which saves some forty calls when it is right.
    """
    (low, high), reach = line.prober.box.sampled[line.name], FINEST * line.prober.span(line.name)
    rounding = float(np.spacing(max(abs(low), abs(high))))
    x = np.clip([place - reach, place + reach], low, high)
    jump, guess, step = np.ptp(line.prices(x)), place, 0
    while x[1] - x[0] > rounding / 16 and np.nextafter(*x) < x[1]:
        tried = [x.mean()]
        if step % 4 == 0 and x[1] - x[0] > 16 * rounding and (simple := _simplest(*x)) is not None:
            guess, tried = simple, [simple - 2 * rounding, simple, simple + 2 * rounding]
        x = np.union1d(x, np.clip(tried, *x))
        rises = np.abs(np.diff(line.prices(x)))
        if rises.max() < 0.5 * jump:
            return None
        cell = int(np.argmax(rises))
        x, step = x[cell : cell + 2], step + 1
    return float(x[0]), float(x[1]), guess


def _simplest(low: float, high: float) -> float | None:
    """A whole number of tenths, months, days and so on."""
    multiples = (round(0.5 * (low + high) * parts) / parts for parts in _DENOMINATORS)
    return next((value for value in multiples if low <= value <= high), None)


def roundest(value: float, doubt: float) -> float:
    """The number with the fewest digits within `doubt` of `value`."""
    rounded = (round(float(value), digits) + 0.0 for digits in range(-15, 30))
    return next((each for each in rounded if abs(each - value) <= doubt), float(value))
