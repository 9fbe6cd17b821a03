"""How far an asymptotic model's tails are right, and the points that test them."""

from itertools import pairwise

import numpy as np

from asymcli.core.accuracy import Tolerance
from asymcli.core.box import Box, Column
from asymcli.core.errors import PricerError
from asymcli.core.quantity import Quantity
from asymcli.labels.dataset import Dataset
from asymcli.labels.labelling import Labeller
from asymcli.labels.tails import rungs
from asymcli.models.domain import Domain
from asymcli.serving.surrogate import Surrogate
from asymcli.system.progress import shown_by, silent
from asymcli.validation.scores import score

_SURVEY, _TEST = 1, 2  # streams of random numbers: the points that choose the reach never judge it
_SHORT_OF_A_MISS = 0.7  # of the way from the range to the nearest miss
_UNASKED = 0.01  # of the prices' standard deviation: the error allowed where no limit is set
_SHARE_OF_LIMIT = {"mean": 1.0, "rmse": 1.0, "p99": 0.7, "max": 0.7}


def tail_count(test_samples: int) -> int:
    """How many points each rung of a tail gets."""
    return int(np.clip(test_samples // 100, 4, 64))


def reach(
    surrogate: Surrogate, labeller: Labeller, tolerance: Tolerance, spread: float, count: int, seed: int
) -> tuple[float, float]:
    """Go out on each side, a rung at a time, until the pricer fails or an error nears its limit."""
    axis, limits = str(surrogate.axis), tolerance.by_quantity()
    allowed = {
        q: min(_SHARE_OF_LIMIT[name] * limit for name, limit in each.items()) for q, each in limits.items()
    }
    greeks = [name for name in surrogate.ranges if Quantity(name).name in allowed]
    ends = []
    for edges in rungs(labeller, axis):
        end = edges[0]
        for rung, (near, far) in enumerate(pairwise(edges)):
            try:
                points = _points(labeller.box, axis, near, far, count, [seed, _SURVEY, rung])
                with shown_by(silent):
                    prices = labeller.prices(labeller.box.filled(points), greeks)
            except PricerError:
                break
            labels = Dataset(
                points, prices.price, prices.derivatives, std=prices.std, fixed=labeller.box.fixed
            )
            scores = score(surrogate, labels, {Quantity(name).name: count for name in greeks}, 0)
            loosest = _UNASKED * spread + (0.0 if prices.std is None else 4.0 * prices.std[scores.order])
            missed = np.isnan(scores.reference["price"])
            for quantity, most in ({"price": loosest} | allowed).items():
                if quantity in scores.reference:
                    missed |= np.abs(scores.surrogate[quantity] - scores.reference[quantity]) > most
            if missed.any():
                distances = points[axis][scores.order[missed]] - edges[0]
                nearest = _SHORT_OF_A_MISS * distances[np.argmin(np.abs(distances))]
                end = edges[0] + nearest
                break
            end = far
        ends.append(float(end))
    return ends[0], ends[1]


def tail_labels(
    domain: Domain, labeller: Labeller, greeks: list[str], count: int, seed: list[int]
) -> Dataset | None:
    """Fresh prices on every rung of the tails that are served, if any are."""
    if domain.axis is None:
        return None
    low, high = (
        default if end is None else end
        for end, default in zip(domain.allowed[domain.axis], (-np.inf, np.inf), strict=True)
    )
    parts = [
        _points(labeller.box, domain.axis, near, far, count, [*seed, _TEST, rung])
        for edges in rungs(labeller, domain.axis)
        for rung, (near, far) in enumerate(pairwise(np.clip(edges, low, high)))
        if near != far
    ]
    if not parts:
        return None
    points = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return labeller.dataset(points, labeller.prices(labeller.box.filled(points), greeks), greeks)


def _points(box: Box, axis: str, near: float, far: float, count: int, seed: list[int]) -> dict[str, Column]:
    """Spread along the axis up to its far end, and half of them at the extremes of the other inputs."""
    rng = np.random.default_rng(seed)
    points = {name: rng.uniform(low, high, count) for name, (low, high) in box.sampled.items()}
    for name, column in points.items():
        column[::2] = rng.choice(box.sampled[name], len(column[::2]))
    shares = np.append((np.arange(count - 1) + rng.random(count - 1)) / (count - 1), 1.0)
    return points | {axis: np.clip(near + shares * (far - near), min(near, far), max(near, far))}
