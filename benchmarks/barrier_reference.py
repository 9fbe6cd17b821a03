"""Write the high-precision prices that the barrier study is scored against. It takes about 6 CPU-minutes."""

import math
from pathlib import Path

import numpy as np

from asymcli.config.load import load_config
from asymcli.core.box import Points
from asymcli.pricers.barrier.pricer import TRUTH_PATHS, HestonBarrier

FILE = Path(__file__).parent / "data" / "barrier-reference.csv"
POINTS = 1_000
STANDARD_ERROR = 5e-5
PILOT_PATHS = 16_384


def precise(pricer: HestonBarrier, point: Points, rng: np.random.Generator) -> tuple[float, float]:
    """A price and its standard error, with as many paths as an independent pilot run says it needs."""
    pilot = pricer.model_copy(update={"paths": PILOT_PATHS}).label(point, rng.random((1, 1)))
    paths = PILOT_PATHS * max(1.5 * (pilot.std[0] / STANDARD_ERROR) ** 2, 4.0)
    while True:
        prices = pricer.model_copy(update={"paths": math.ceil(paths / TRUTH_PATHS)}).price(point)
        if prices.std[0] <= STANDARD_ERROR:
            return prices.price[0], prices.std[0]
        paths *= 2


def main() -> None:
    config, rng = load_config("heston-barrier"), np.random.default_rng(2018)
    box = config.box()
    points = {name: rng.uniform(low, high, POINTS).round(6) for name, (low, high) in box.ranges().items()}
    rows = [precise(config.pricer, {n: c[[row]] for n, c in points.items()}, rng) for row in range(POINTS)]
    table = np.column_stack([*(points[name] for name in box.sampled), rows])
    formats = ["%.6f"] * len(box.sampled) + ["%.8f", "%.2e"]
    np.savetxt(FILE, table, formats, ",", header=",".join([*box.sampled, "price", "std"]), comments="")


if __name__ == "__main__":
    main()
