"""The Heston pricer on two cores against QuantLib's quickest engine that is also good to 1e-8."""

from collections.abc import Callable
from functools import partial

import numpy as np

from asymcli.core.box import Column, Points
from asymcli.labels.labelling import Labeller
from asymcli.pricers.fourier.heston import Heston
from asymcli.system.parallel import Workers
from benchmarks.harness import best_seconds, publish
from benchmarks.quantlib_heston import QuantLibHeston, adaptive, candidates

ACCURACY = 1e-8
CHECKED, TIMED = 2_000, 50_000

BOX = {
    "spot": (1.0, 1.0),
    "strike": (0.4, 1.6),
    "maturity": (11 / 12, 1.0),
    "rate": (0.015, 0.025),
    "dividend": (0.0, 0.05),
    "v0": (0.01, 0.1),
    "kappa": (1.4, 2.6),
    "long_var": (0.01, 0.1),
    "vol_of_vol": (0.45, 0.75),
    "rho": (-0.85, -0.55),
}


def random_points(count: int, seed: int) -> Points:
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(low, high, count) for name, (low, high) in BOX.items()}


def microseconds(price: Callable[[Points], object], points: Points) -> float:
    """The time of one price, at the best of three runs."""
    return 1e6 * best_seconds(lambda: price(points), 3) / len(points["spot"])


def compare(
    table: str, pricers: dict[str, Callable[[Points], Column]], checked: Points, truth: Column, timed: Points
) -> None:
    """Publish each pricer's error and speed. The first is the peer."""
    times = [microseconds(price, timed) for price in pricers.values()]
    rows = [
        [name, np.abs(price(checked) - truth).max(), f"{taken:.1f}", f"{times[0] / taken:.1f}×"]
        for (name, price), taken in zip(pricers.items(), times, strict=True)
    ]
    publish(table, ["pricer", "max error", "µs a price", "rate against QuantLib"], rows)


def quickest_quantlib(points: Points, truth: Column, accuracy: float) -> tuple[str, QuantLibHeston]:
    """The quickest engine whose largest error on the points is within `accuracy`, and its name."""
    peers = {name: QuantLibHeston(engine) for name, engine in candidates().items()}
    accurate = [name for name, peer in peers.items() if np.abs(peer.calls(points) - truth).max() <= accuracy]
    name = min(accurate, key=lambda name: microseconds(peers[name].calls, points))
    return name, peers[name]


def ours(points: Points, jobs: int, derivatives: tuple[str, ...] = ()) -> Column:
    return Labeller(Heston(), workers=Workers(jobs=jobs)).prices(points, derivatives).price


def main() -> None:
    checked, timed = random_points(CHECKED, seed=0), random_points(TIMED, seed=1)
    truth = QuantLibHeston(adaptive()).calls(checked)
    peer_name, peer = quickest_quantlib(checked, truth, ACCURACY)
    pricers: dict[str, Callable[[Points], Column]] = {
        f"QuantLib {peer_name}": peer.calls,
        "asymcli, one core": partial(ours, jobs=1),
        "asymcli, two cores": partial(ours, jobs=2),
        "asymcli, two cores, with nine derivatives": partial(ours, jobs=2, derivatives=tuple(BOX)[1:]),
    }
    compare("heston-pricer", pricers, checked, truth, timed)


if __name__ == "__main__":
    main()
