"""The American pricer on two cores against QuantLib's quickest `QdFpAmericanEngine` that is good to 1e-6."""

import itertools
from functools import partial

import numpy as np
import QuantLib as ql

from asymcli.config.load import load_config
from asymcli.core.box import Column, Points
from asymcli.labels.labelling import Labeller
from asymcli.system.parallel import Workers
from benchmarks.heston_pricer import compare, microseconds
from benchmarks.quantlib_american import QuantLibAmerican, precise

ACCURACY = 1e-6
CHECKED, TIMED = 1_000, 20_000


def quickest_quantlib(points: Points, truth: Column) -> tuple[str, QuantLibAmerican]:
    """The quickest scheme whose largest error on the points is within ACCURACY, and its name."""
    engine = ql.QdFpAmericanEngine
    schemes = {"fast": engine.fastScheme(), "accurate": engine.accurateScheme()} | {
        f"Legendre{orders}": ql.QdFpLegendreScheme(*orders)
        for orders in itertools.product(
            (3, 5, 7, 11), (1, 2, 3, 4, 6), (5, 7, 9, 11, 13, 16), (11, 15, 21, 27)
        )
    }
    accurate = {}
    for (name, scheme), equation in itertools.product(schemes.items(), ("Auto", "FP_A", "FP_B")):
        peer = QuantLibAmerican(scheme, getattr(engine, equation))
        # Most schemes fail on the first few points, which spares pricing the rest.
        parts = np.split(np.arange(len(truth)), [20, 100, 300])
        errors = (peer.puts({n: c[rows] for n, c in points.items()}) - truth[rows] for rows in parts)
        if all(np.abs(error).max() <= ACCURACY for error in errors):
            accurate[f"{name}, {equation}"] = peer
    few = {name: column[:100] for name, column in points.items()}
    return min(accurate.items(), key=lambda item: microseconds(item[1].puts, few))


def main() -> None:
    config, rng = load_config("american"), np.random.default_rng(0)
    box = config.box()
    checked, timed = (
        {n: rng.uniform(*ends, size) for n, ends in box.ranges().items()} for size in (CHECKED, TIMED)
    )

    def ours(points: Points, jobs: int, derivatives: tuple[str, ...] = ()) -> Column:
        return Labeller(config.pricer, workers=Workers(jobs=jobs)).prices(points, derivatives).price

    truth = precise().puts(checked)
    peer_name, peer = quickest_quantlib(checked, truth)
    pricers = {
        f"QuantLib {peer_name}": peer.puts,
        "asymcli, one core": partial(ours, jobs=1),
        "asymcli, two cores": partial(ours, jobs=2),
        "asymcli, two cores, with five derivatives": partial(ours, jobs=2, derivatives=tuple(box.sampled)),
    }
    compare("american-pricer", pricers, checked, truth, timed)


if __name__ == "__main__":
    main()
