"""The Heston pricer on two cores against QuantLib's quickest engine that is also good to 1e-8."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from asymcli.box import Column, Points
from asymcli.labels.labelling import prices_at
from asymcli.parallel import Workers
from asymcli.pricers.heston import Heston
from benchmarks.quantlib_heston import QuantLibHeston, adaptive, candidates

ACCURACY = 1e-8
TARGET_RATIO = 2.0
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
    times = []
    for _ in range(3):
        began = time.perf_counter()
        price(points)
        times.append(time.perf_counter() - began)
    return 1e6 * min(times) / len(points["spot"])


def quickest_quantlib(points: Points, truth: Column, accuracy: float) -> tuple[str, QuantLibHeston]:
    """The quickest engine whose largest error on the points is within `accuracy`, and its name."""
    peers = {name: QuantLibHeston(engine) for name, engine in candidates().items()}
    accurate = [name for name, peer in peers.items() if np.abs(peer.calls(points) - truth).max() <= accuracy]
    name = min(accurate, key=lambda name: microseconds(peers[name].calls, points))
    return name, peers[name]


def ours(points: Points, jobs: int, derivatives: tuple[str, ...] = ()) -> Column:
    return prices_at(Heston(), points, derivatives, Workers(jobs=jobs)).price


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
    errors = {name: np.abs(price(checked) - truth).max() for name, price in pricers.items()}
    times = {name: microseconds(price, timed) for name, price in pricers.items()}
    rates = {name: times[f"QuantLib {peer_name}"] / taken for name, taken in times.items()}
    print("| pricer | max error | µs a price | rate against QuantLib |\n| --- | --- | --- | --- |")
    for name in pricers:
        print(f"| {name} | {errors[name]:.1e} | {times[name]:.1f} | {rates[name]:.1f}× |")
    met = errors["asymcli, two cores"] <= ACCURACY and rates["asymcli, two cores"] >= TARGET_RATIO
    print(f"\nTarget, {ACCURACY:g} at {TARGET_RATIO:g}× on two cores: {'met' if met else 'missed'}")


if __name__ == "__main__":
    main()
