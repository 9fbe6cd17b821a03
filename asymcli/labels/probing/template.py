"""Where a few prices kink or jump, by fitting a blurred kink and jump on a parabola."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from asymcli.core.box import Column

_GRID = np.linspace(-1.0, 1.0, 13)
_ZOOMS = 7
_SHARPEST = 1e-3  # of the points' span
_CLEARLY = 0.3  # of a polynomial's misfit, with about as many parameters


class Break(NamedTuple):
    place: float
    blur: float  # a standard deviation, along the same input
    is_jump: bool


def beyond_polynomial(x: Column, y: Column, degree: int) -> Column:
    basis = np.vander((x - x.mean()) / np.ptp(x), degree + 1)
    return y - basis @ np.linalg.lstsq(basis, y)[0]


def locate(x: Column, y: Column, least: float) -> Break | None:
    """None if a smooth curve is within `least`, or does about as well, as it does for noise."""
    smooth = float(np.linalg.norm(beyond_polynomial(x, y, 4)))
    if smooth < least:
        return None
    (of_kink, kink), (of_jump, jump) = (_best(x, y, is_jump=each) for each in (False, True))
    # A small jump only mimics a shift of the kink.
    misfit, found = (of_kink, kink) if of_kink < max(2.0 * of_jump, 0.15 * smooth) else (of_jump, jump)
    return found if misfit < _CLEARLY * smooth else None


def _best(x: Column, y: Column, *, is_jump: bool) -> tuple[float, Break]:
    """The least misfit on ever finer grids of the place and the logarithm of the blur."""
    span = np.ptp(x)
    u = (x - x[0]) / span
    places = np.concatenate([u, 0.5 * (u[1:] + u[:-1]), [-0.01, 1.01]])
    log_blurs = np.log(_SHARPEST) * (0.6 + 0.45 * _GRID)
    for zoom in range(_ZOOMS):
        place, log_blur = (grid.reshape(-1, 1) for grid in np.meshgrid(places, log_blurs))
        z = (u - place) / np.exp(log_blur)
        ramp = np.exp(log_blur) * (z * ndtr(z) + np.exp(-0.5 * z * z) / np.sqrt(2.0 * np.pi))
        terms = np.stack(np.broadcast_arrays(1.0, u, u * u, ramp, is_jump * ndtr(z)), axis=-1)
        misfits = np.linalg.norm(
            (terms @ (np.linalg.pinv(terms, rcond=1e-7) @ y)[..., None])[..., 0] - y, axis=1
        )
        best = int(np.argmin(misfits))
        places, log_blurs = place[best] + 0.08 * 0.4**zoom * _GRID, log_blur[best] + 0.6**zoom * _GRID
    found = Break(float(x[0] + span * place[best, 0]), float(span * np.exp(log_blur[best, 0])), is_jump)
    return float(misfits[best]), found
