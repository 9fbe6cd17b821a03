"""The barrier simulation on two cores against QuantLib's `MCEuropeanHestonEngine`, in path-steps a second."""

from functools import partial

import numpy as np
import QuantLib as ql

from asymcli.config.load import load_config
from asymcli.core.box import Column, Points
from asymcli.labels.labelling import Labeller
from asymcli.pricers.barrier.pricer import TRUTH_PATHS
from asymcli.system.parallel import Workers
from benchmarks.harness import publish
from benchmarks.heston_pricer import microseconds

POINTS = 44
PEER_POINTS, PEER_PATHS = 2, 2_000
SCHEMES = ("QuadraticExponential", "QuadraticExponentialMartingale", "FullTruncation")


def quantlib_puts(points: Points, steps: int, scheme: str, numbers: str, antithetic: bool) -> Column:
    """European puts: QuantLib has no barrier to watch. Time is rescaled to a maturity of 1."""
    today, prices = ql.Settings.instance().evaluationDate, []
    for row in range(len(points["spot"])):
        point = {name: column[row] for name, column in points.items()}
        rate, dividend, *heston = (
            point[name] * point["maturity"]
            for name in ("rate", "dividend", "v0", "kappa", "long_var", "vol_of_vol")
        )
        curves = (
            ql.YieldTermStructureHandle(ql.FlatForward(today, x, ql.Actual365Fixed()))
            for x in (rate, dividend)
        )
        spot, discretisation = ql.makeQuoteHandle(point["spot"]), getattr(ql.HestonProcess, scheme)
        process = ql.HestonProcess(*curves, spot, *heston, point["rho"], discretisation)
        payoff = ql.PlainVanillaPayoff(ql.Option.Put, point["strike"])
        option = ql.VanillaOption(payoff, ql.EuropeanExercise(today + 365))
        samples = PEER_PATHS // 2 if antithetic else PEER_PATHS
        settings = {
            "timeSteps": steps,
            "antitheticVariate": antithetic,
            "requiredSamples": samples,
            "seed": 1,
        }
        option.setPricingEngine(ql.MCEuropeanHestonEngine(process, numbers, **settings))
        prices.append(option.NPV())
    return np.array(prices)


def main() -> None:
    config, rng = load_config("heston-barrier"), np.random.default_rng(0)
    pricer, steps = config.pricer, config.pricer.monitoring  # the study takes one step a date
    points = {name: rng.uniform(*ends, POINTS) for name, ends in config.box().ranges().items()}
    few = {name: column[:PEER_POINTS] for name, column in points.items()}
    rates = {}
    for scheme in SCHEMES:
        for numbers, antithetic in (
            ("pseudorandom", False),
            ("pseudorandom", True),
            ("lowdiscrepancy", False),
        ):
            peer = partial(quantlib_puts, steps=steps, scheme=scheme, numbers=numbers, antithetic=antithetic)
            name = f"QuantLib {scheme}, {numbers}{', antithetic' if antithetic else ''}"
            rates[name] = PEER_PATHS * steps / microseconds(peer, few)
    best = max(rates.values())
    for name, jobs in (("asymcli, one core", 1), ("asymcli, two cores", 2)):
        ours = Labeller(pricer, workers=Workers(jobs)).prices
        rates[name] = TRUTH_PATHS * pricer.paths * steps / microseconds(ours, points)
    rows = [[name, f"{rate:.1f}", f"{rate / best:.0f}×"] for name, rate in rates.items() if rate >= best]
    publish("barrier-pricer", ["simulation", "million path-steps a second", "against QuantLib's best"], rows)


if __name__ == "__main__":
    main()
