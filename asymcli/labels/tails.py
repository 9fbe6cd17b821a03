"""Labels past the ends of an asymptotic model's axis, out to where the price has become straight."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise, takewhile

import numpy as np

from asymcli.core.box import Box, Column
from asymcli.core.errors import PricerError
from asymcli.core.streams import Stream, generator
from asymcli.labels.labelling import Labeller
from asymcli.labels.sampling import sample
from asymcli.pricers.checks import box_problems
from asymcli.system.progress import shown_by, silent

_RUNGS = 11  # which reach a thousand times the range's width
_PROBES = 12  # values of the other inputs, at which the price must be straight
_ON_FACE = 0.15  # of each range: how far points are stretched past its ends, to land on them
_STRAIGHT = 3e-6  # of the prices' standard deviation: a smaller bend counts as none


def rungs(labeller: Labeller, axis: str) -> tuple[Column, Column]:
    """On each side, from the range's end outwards, values that double in distance while they are valid.

    An axis that is never negative halves its way towards zero.
    """
    box, doubling = labeller.box, 2.0 ** np.arange(_RUNGS + 1)
    low, high = box.sampled[axis]
    distances = 0.5 * (high - low) * (doubling - 1.0)

    def is_valid(x: float) -> bool:
        return not box_problems(labeller.pricer, Box(box.sampled | {axis: (x, x)}, box.fixed))

    lower = low - distances if low < 0 else low / doubling if low else np.zeros(1)
    return np.array([*takewhile(is_valid, lower)]), np.array([*takewhile(is_valid, high + distances)])


def curved_rungs(labeller: Labeller, axis: str) -> list[tuple[float, float]]:
    """On each side that straightens, the rungs on which the price still bends and the one after."""
    rng, box = generator(Stream.PROBING, 0, 2), labeller.box
    count = _PROBES if len(box.sampled) > 1 else 1
    others = {
        name: rng.choice([low, high, 0.5 * (low + high)], count, p=[0.45, 0.45, 0.1])
        for name, (low, high) in box.sampled.items()
    }

    def along(values: Column) -> tuple[Column, Column]:
        """A row of prices for each value that the pricer takes, and their standard errors."""
        found = []
        with shown_by(silent), suppress(PricerError):
            for x in values:
                prices = labeller.prices(box.filled(others | {axis: np.full(count, x)}))
                found.append([prices.price, np.zeros(count) if prices.std is None else prices.std])
        both = np.reshape(found, (-1, 2, count))
        return both[:, 0], both[:, 1]

    spread = along(np.linspace(*box.sampled[axis], 3))[0].std()
    spans = []
    for edges in rungs(labeller, axis):
        prices, std = along(edges)
        x = edges[: len(prices), None]
        if len(x) < 3:
            continue
        slopes = np.diff(prices, axis=0) / np.diff(x, axis=0)
        bends = np.abs(np.diff(slopes, axis=0) * np.diff(x, axis=0)[:-1])
        curved = ~(bends <= _STRAIGHT * spread + 1e-8 * np.abs(prices[2:]) + 10.0 * std[2:]).all(axis=1)
        if curved.any() and not curved[-1]:
            bent = edges[: np.flatnonzero(curved)[-1] + 3].tolist()
            spans += [(min(pair), max(pair)) for pair in pairwise(bent)]
    return spans


def points_on(
    spans: Sequence[tuple[float, float]], box: Box, axis: str, count: int, seed: int
) -> dict[str, Column]:
    """Points shared evenly among the spans. Many are on faces, where a gap to a line closes last."""
    unit, _ = sample(Box(dict.fromkeys(box.sampled, (0.0, 1.0))), count, "sobol", seed, (Stream.TRAINING, 1))
    shares = {name: np.clip((1.0 + 2.0 * _ON_FACE) * u - _ON_FACE, 0.0, 1.0) for name, u in unit.items()}
    span, shares[axis] = np.divmod(unit[axis] * len(spans), 1.0)
    ends = box.sampled | {axis: np.array(spans)[span.astype(int)].T}
    return {name: low * (1.0 - shares[name]) + high * shares[name] for name, (low, high) in ends.items()}
