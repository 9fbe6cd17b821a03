"""Whether a break that was seen on one line is also on another, from eight prices around it."""

import numpy as np

from asymcli.core.box import Column
from asymcli.labels.probing.line import FINEST, Line
from asymcli.labels.probing.prober import Anchor
from asymcli.labels.probing.template import Break, beyond_polynomial

_STENCIL = np.arange(-3.5, 4.0)


def pattern(line: Line, place: float, step: float) -> Column:
    """What a parabola leaves of the prices around a place."""
    x = np.clip(place + step * _STENCIL, *line.prober.box.sampled[line.name])
    return beyond_polynomial(x, line.prices(x), 2) if np.ptp(x) else np.zeros(len(x))


def recurs(line: Line, found: Break, other: Line, place: float | None = None) -> bool:
    """Whether the other line has much the same shape, at `place` if the break should have moved there."""
    step = max(1.5 * found.blur, (32 if line.prober.is_noisy else 4) * FINEST * line.prober.span(line.name))
    here, there = (
        pattern(line, found.place, step),
        pattern(other, found.place if place is None else place, step),
    )
    sizes = np.linalg.norm(here), np.linalg.norm(there)
    return bool(sizes[1] > 0.2 * sizes[0] and abs(here @ there) > 0.9 * sizes[0] * sizes[1])


def moved(line: Line, share: float, *kept: str | None) -> Anchor:
    """The line's anchor, with each input but those `kept` a share of its range towards its middle."""
    prober = line.prober
    return {
        name: value
        + (name not in kept) * np.copysign(share * prober.span(name), prober.at_share(name, 0.5) - value)
        for name, value in line.anchor.items()
    }
