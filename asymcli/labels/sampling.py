"""Points in a box, densest where the price turns fastest. A larger sample begins with the smaller one.

Each input is the quantile of a mixture of an even spread and a crowded one. So the map is increasing in
each coordinate, keeps a Sobol sequence's evenness, and takes faces to faces.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from asymcli.core.box import Box, Column
from asymcli.core.names import Roles
from asymcli.maths.dual import Value
from asymcli.structure import Level, Schedule, Structure

CROWDED = 0.5  # the share of points that are not spread evenly
_DECADES = 100.0  # a range is wide if its ends are in a larger ratio
_ON_FACE = 0.02  # the share of points on each face of a box with levels or dates
_ON_DATES = 0.06  # and on all of its dates together
_SHORTEST = 3e-4  # of a piece: shorter waits are spread evenly, not by their logarithm
_WIDTH = 0.25  # of an axis's range: about its standard deviation over the longest maturity
_NARROWEST, _SNAP = 1e-11, 1e-7  # of an axis's range: a width, and a distance that counts as none
_FIXED_LIFE = 0.01  # where time does not vary, a level matters only if little of it is left
_KNOTS = 129  # of the piecewise linear quantile function of time, between two dates
_HALVINGS = 32  # invert the distribution around levels to well under `_SNAP`
_CHUNK = 8192  # points drawn at a time
_SOBOL_BITS = 30  # SciPy's default; half a last bit keeps a point off zero
# Where a price turns sharply its largest errors are at corners, which points on single faces do not reach.
_CORNER_EVERY = 17  # calls; odd, as a Sobol sequence repeats itself in powers of two
_STRETCHES = (2.0, 4.0, 16.0)  # of those points' distances from the centre, in turn

Sampling = Literal["sobol", "uniform"]


def from_unit(
    unit: np.ndarray, box: Box, structure: Structure | None = None, crowded: float = CROWDED
) -> dict[str, Column]:
    """A column for each sampled input, from its row of `unit`. With no `structure` they are uniform."""
    levels, schedule = landmarks(box, structure) if structure else ((), None)
    if levels or schedule:
        unit = np.clip((unit - _ON_FACE) / (1.0 - 2.0 * _ON_FACE), 0.0, 1.0)
    shares = dict(zip(box.sampled, unit, strict=True))
    columns = {}
    for name, (low, high) in box.sampled.items():
        if schedule and name == schedule.input:
            columns[name] = _times(shares[name], low, high, schedule, crowded)
        elif structure and 0.0 < _DECADES * low < high:
            columns[name] = _times(shares[name], low, high, Schedule(name), crowded)
        else:
            even = np.minimum(low + (high - low) * shares[name], high)
            columns[name] = np.where(shares[name] < 1.0, even, high)

    # With the spot fixed, it is the strike that crowds around it.
    levels = tuple(each if each.axis in columns else each.along(str(each.input)) or each for each in levels)
    # An axis that another's levels depend on is settled first.
    for axis in sorted(box.sampled, key=lambda name: name not in [level.input for level in levels]):
        point = box.fixed | columns
        if centres := [level.value(point) for level in levels if level.axis == axis]:
            low, high = box.sampled[axis]
            width = _WIDTH * (high - low) * np.sqrt(_share_of_life(schedule, point, box))
            if structure and structure.american and (vol := Roles.of(columns).vol) and vol != axis:
                # At a low vol the exercise boundary stays near the strike, however long the life.
                width = width * np.maximum(columns[vol] / box.sampled[vol][1], 0.01)
            columns[axis] = _around(shares[axis], (low, high), centres, width, crowded)
    return box.following(columns, shares)


def landmarks(box: Box, structure: Structure) -> tuple[tuple[Level, ...], Schedule | None]:
    """The levels and dates to crowd points at. A plain option's strike is one if the box nears expiry."""
    if structure.has_pieces:
        return structure.levels, structure.schedule
    if (structure.european or structure.american) and (option := Roles.of(box.ranges()).option):
        spot, strike, maturity = option
        low, high = box.ranges()[maturity]
        if _DECADES * low < high:
            return (Level(spot, 1.0, strike),), Schedule(maturity)
    return (), None


def _share_of_life(schedule: Schedule | None, point: dict[str, Column | float], box: Box) -> Column | float:
    if schedule is None or schedule.input not in box.sampled:
        return _FIXED_LIFE
    life = max(schedule.until(schedule.expiry, {schedule.input: end}) for end in box.sampled[schedule.input])
    return np.abs(schedule.wait(point)) / (life or 1.0)


def _times(shares: Column, low: float, high: float, schedule: Schedule, crowded: float) -> Column:
    """Even in the logarithm of the wait for the next date, with some points exactly on each date."""
    dates = sorted(date for date in schedule.dates if low < date < high)
    knots: list[Column] = []
    masses: list[ArrayLike] = []
    for start, end in pairwise([low, *dates, high]):
        middle = {schedule.input: 0.5 * (start + end)}
        least = max(schedule.wait(middle) - 0.5 * (end - start), 0.0)
        offset = max(least, _SHORTEST * (end - start))
        steps = np.geomspace(offset, offset + end - start, _KNOTS)[1:-1] - offset
        times = np.concatenate([[start], end - steps[::-1] if schedule.expiry else start + steps, [end]])
        even = (1.0 - crowded) * np.diff(times) / (high - low)
        knots.append(times)
        masses.append([_ON_DATES / len(dates) if start > low else 0.0])
        masses.append(even + crowded / (1 + len(dates)) / len(even))
    cumulative = np.cumsum(np.hstack(masses))
    return np.interp(shares, cumulative / cumulative[-1], np.concatenate(knots))


def _around(
    shares: Column, ends: tuple[float, float], centres: Sequence[Value], width: Value, crowded: float
) -> Column:
    """Even in the logarithm of the distance to each centre, down to `width`: forgiving of a wrong one."""
    (low, high), span = ends, ends[1] - ends[0]
    width = width + _NARROWEST * span
    whole = 2.0 * np.arcsinh(0.5 * span / width) * len(centres)

    def mass(x: Value) -> Value:
        near = sum(np.arcsinh((x - centre) / width) for centre in centres) / whole
        return (1.0 - crowded) * (x - low) / span + crowded * near

    wanted = mass(low) + shares * (mass(high) - mass(low))
    x = np.full(len(shares), float(low))
    for halving in range(1, _HALVINGS + 1):
        further = x + span * 0.5**halving
        x = np.where(mass(further) <= wanted, further, x)
    for exact in (*centres, low, high):
        x = np.where(np.abs(x - exact) <= _SNAP * span, exact, x)
    return np.clip(x, low, high)


def sample(
    box: Box,
    count: int,
    sampling: Sampling,
    seed: int,
    stream: tuple[int, ...],
    noise_dimensions: int = 0,
    structure: Structure | None = None,
    per_call: Mapping[str, int] | None = None,
) -> tuple[dict[str, Column], Column]:
    """A column for each sampled input, and uniform path noise of shape (count, noise_dimensions)."""
    dimensions = len(box.sampled) + noise_dimensions
    draw = _generator(sampling, dimensions, np.random.SeedSequence(seed, spawn_key=stream))
    shared = math.prod((per_call or {}).values())
    calls = -(-count // shared)
    unit = np.empty((dimensions, calls))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The balance properties of Sobol")
        for start in range(0, calls, _CHUNK):
            unit[:, start : start + _CHUNK] = draw(min(_CHUNK, calls - start)).T

    # Sobol's early dimensions are the most even, and the leading noise moves a label more than any input.
    first = min(1, noise_dimensions)
    last = first + len(box.sampled)
    if structure and any(landmarks(box, structure)):
        for turn, stretch in enumerate(_STRETCHES, 1):
            cornered = unit[first:last, turn * _CORNER_EVERY :: _CORNER_EVERY * len(_STRETCHES)]
            np.clip(0.5 + stretch * (cornered - 0.5), 0.0, 1.0, out=cornered)
    unit = np.repeat(unit, shared, axis=1)[:, :count] if per_call else unit
    place = np.arange(count)
    for name, values in (per_call or {}).items():
        # A call's values fall one in each stratum, where its own point puts them.
        row = first + list(box.sampled).index(name)
        unit[row], place = (place % values + unit[row]) / values, place // values
    columns = from_unit(unit[first:last], box, structure)
    for name in columns.keys() - per_call.keys() if per_call else ():
        columns[name] = np.repeat(columns[name][::shared], shared)[:count]
    return columns, np.concatenate([unit[:first], unit[last:]]).T


def _generator(sampling: Sampling, dimensions: int, seed: np.random.SeedSequence) -> Callable[[int], Column]:
    random = np.random.default_rng(seed)
    if sampling == "uniform":
        return lambda rows: np.maximum(random.random((rows, dimensions)), 2.0**-54)
    from scipy.stats import qmc

    sobol = qmc.Sobol(dimensions, bits=_SOBOL_BITS, rng=random)
    # The centre of each cell: its corner can be 0, which has no normal quantile.
    return lambda rows: sobol.random(rows) + 2.0 ** -(_SOBOL_BITS + 1)
