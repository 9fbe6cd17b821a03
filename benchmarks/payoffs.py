"""Payoffs on simulated paths: `python -m benchmarks.payoffs [rate | size | STUDY ...]`.

`rate` needs the package `dal-python`. A study takes its `budget`: three to five minutes for the first three,
and half a minute for each of the others.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

import asymcli
from asymcli.core.box import Box
from asymcli.pricers.paths.differences import scattered
from asymcli.pricers.paths.pricer import PathsPricer
from benchmarks.harness import SCRATCH, best_seconds, publish, rmse, train_by_command
from tests.pricers.paths import formulas

CASES = Path(__file__).parent / "data" / "payoffs"
OTHERS = Path(formulas.__file__).with_name("payoffs.py")
MARKET = {"spot": (70, 130), "vol": (0.1, 0.4), "rate": (0, 0.05), "maturity": (0.1, 2)}
STRIKE, NO_RATE = {"strike": (90, 110)}, {name: MARKET[name] for name in ("spot", "maturity")}
VARIANCE = {"v0": (0.02, 0.1), "kappa": (1, 3), "long_var": (0.03, 0.1), "vol_of_vol": (0.1, 0.4)}
PAIR = {f"{name}_{k}": MARKET[name] for name in ("spot", "vol") for k in (1, 2)}
# No default was chosen on these. Each has a formula in `formulas`.
UNTUNED = {
    "geometric_asian": MARKET | STRIKE,
    "best_of_two": PAIR | STRIKE | {"rho": (-0.5, 0.9), "rate": (0, 0.05), "maturity": (0.1, 2)},
    "no_touch": MARKET | {"barrier": (60, 90)},
    "cev_call": NO_RATE | STRIKE | {"vol": (0.1, 0.4), "beta": (0.3, 0.9)},
    "heston_put": NO_RATE | STRIKE | VARIANCE | {"rho": (-0.8, 0)},
}
DAILY = """
import numpy as np

def note(spot, vol, correlation, rate, maturity, random):
    times = [maturity * (n + 1) / 250 for n in range(250)]
    common, own = random.brownian(times), [random.brownian(times) for _ in spot]
    touched = False
    for n, time in enumerate(times):
        motions = [np.sqrt(correlation) * common[n] + np.sqrt(1 - correlation) * each[n] for each in own]
        stocks = [s * np.exp((rate - v**2 / 2) * time + v * w) for s, v, w in zip(spot, vol, motions)]
        worst = np.min(stocks, axis=0)
        touched = touched | (worst < 60)
    return np.exp(-rate * maturity) * np.where(touched, np.minimum(worst, 100), 100)
"""


def _stocks(count: int, **values: float) -> dict[str, np.ndarray]:
    return {f"{name}_{k + 1}": np.array([float(x)]) for name, x in values.items() for k in range(count)}


def rate(paths: int = 2**19) -> None:
    """A note on four stocks and twelve dates, with 13 derivatives, on one core, beside DAL at its best."""
    os.environ["DAL_NUM_THREADS"] = "1"
    import dal

    today = dal.Date_(2025, 1, 1)
    dal.EvaluationDate_Set(today)
    worst = "w = MIN(MIN(FIX(EQ[A]), FIX(EQ[B])), MIN(FIX(EQ[C]), FIX(EQ[D])))"
    events = [f"{worst} IF w >= 100 THEN v PAYS alive * {100 + 2 * k} alive = 0 END" for k in range(1, 13)]
    events[0] = f"alive = 1 {events[0]}"
    events[-1] += " IF w < 60 THEN v PAYS alive * w ELSE v PAYS alive * 100 END"
    product = dal.Product_New([today.AddDays(round(365 * k / 4)) for k in range(1, 13)], events)
    correlations = dal.DoubleMatrix_((0.5 + 0.5 * np.eye(4)).tolist())
    names = [f"EQ[{letter}]" for letter in "ABCD"]
    model = dal.CorrelatedBSModelData_New(names, [100.0] * 4, [0.25] * 4, [0.0] * 4, 0.03, correlations)
    pricer = PathsPricer(function=f"{CASES}/payoffs.py:note", paths=paths)
    point = _stocks(4, spot=100, vol=0.25, dividend=0) | {"rate": np.array([0.03])}
    rows = []
    for greeks in (False, True):

        def theirs(compiled: bool = True, greeks: bool = greeks) -> dict[str, float]:
            return dal.MonteCarlo_Value(product, model, paths, "sobol", False, greeks, 1.0, compiled)

        def ours(greeks: bool = greeks) -> asymcli.pricers.engine.Prices:
            return pricer.price(point, list(point) * greeks)

        own, other = ours(), theirs()
        slow = min(best_seconds(lambda mode=mode: theirs(mode), 2) for mode in (False, True))
        quick = best_seconds(ours)
        deltas = [value for key, value in other.items() if key.startswith("d_spot")]
        found = [f"{own.price[0]:.3f}", f"{other['PV']:.3f}"]
        if greeks:
            found = [
                f"{np.mean([own.derivatives[f'spot_{k + 1}'] for k in range(4)]):.4f}",
                f"{np.mean(deltas):.4f}",
            ]
        times = [f"{1e9 * seconds / paths:,.0f} ns" for seconds in (quick, slow)]
        rows.append(["13 Greeks" if greeks else "the price", *times, f"{slow / quick:.0f}×", *found])
    publish("payoff-rate", ["a path with", "asymcli", "DAL", "ratio", "our price or delta", "DAL's"], rows)


def size() -> None:
    """A barrier on five stocks, watched on 250 days."""
    (SCRATCH / "daily.py").write_text(DAILY)
    pricer = PathsPricer(function=f"{SCRATCH}/daily.py:note", paths=2**16)
    market = {"correlation": 0.5, "rate": 0.03, "maturity": 1.0}
    point = _stocks(5, spot=100, vol=0.25) | {name: np.array([x]) for name, x in market.items()}
    times = [time.perf_counter()]
    for work in (lambda: pricer.payoff(point), *[lambda: pricer.price(point, list(point))] * 2):
        work()
        times.append(time.perf_counter())
    tracing, first, second = np.diff(times)
    row = [f"{tracing:.1f} s", f"{first - second:.1f} s", f"{1e6 * second / 2**16:.1f} µs"]
    publish("payoff-size", ["tracing", "compiling", "a path with 13 Greeks"], [row])


def _truth(name: str) -> tuple[object, dict[str, np.ndarray], np.ndarray, np.ndarray | None]:
    """The config, and points with their true prices and deltas."""
    if name not in UNTUNED:
        table = np.genfromtxt(CASES / f"{name}-truth.csv", delimiter=",", names=True)
        points = {key: table[key] for key in table.dtype.names}
        return str(CASES / f"{name}.yaml"), points, points.pop("price"), points.pop("d_spot_1", None)
    config = {
        "pricer": {"type": "paths", "function": f"{OTHERS}:{name}"},
        "inputs": UNTUNED[name],
        "budget": 30,
    }
    points, formula = scattered(Box(UNTUNED[name]), 300), getattr(formulas, name)
    spot = next(iter(points))
    up, down = (formula(points | {spot: points[spot] + step}) for step in (1e-4, -1e-4))
    return config, points, formula(points), (up - down) / 2e-4


def study(name: str, *overrides: str) -> list[object]:
    config, points, price, delta = _truth(name)
    run, cost = train_by_command(config, *overrides)
    surrogate = asymcli.load(run)
    found = surrogate.greeks({key: points[key] for key in surrogate.inputs})
    errors = np.abs(found["price"] - price)
    share = "" if delta is None else f"{rmse(found[f'd_{surrogate.inputs[0]}'] - delta) / rmse(delta):.1%}"
    return [name, len(surrogate.inputs), rmse(errors), float(errors.mean()), float(errors.max()), share, cost]


if __name__ == "__main__":
    wanted = [word for word in sys.argv[1:] if "=" not in word]
    wanted = wanted or ["rate", "size", "worst-of", "phoenix", "affine-basket", *UNTUNED]
    for timing in (rate, size):
        if timing.__name__ in wanted:
            timing()
    overrides = [word for word in sys.argv[1:] if "=" in word]
    if studies := [study(name, *overrides) for name in wanted if name not in ("rate", "size")]:
        header = ["payoff", "inputs", "RMSE", "mean error", "max", "delta's error", "whole `train`"]
        publish("payoffs", header, studies)
