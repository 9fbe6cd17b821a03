"""The rough pricers on one core: their error in implied vol, and their cost beside QuantLib's.

With the path of Horvath, Muguruza and Tomas's rough Bergomi surfaces, as a long Parquet table, it
compares with them too.
"""

import sys
from collections.abc import Mapping
from functools import partial

import numpy as np

from asymcli.core.box import Column, Points
from asymcli.maths.black import black
from asymcli.maths.implied import has_vol, implied_deviation
from asymcli.pricers.options import present_values
from asymcli.pricers.rough.bergomi import RoughBergomi
from asymcli.pricers.rough.heston import RoughHeston
from benchmarks import quantlib_rough_heston
from benchmarks.harness import best_seconds, publish

MARKET = {"spot": (1, 1), "rate": (0, 0), "dividend": (0, 0), "maturity": (0.02, 3), "hurst": (0.02, 0.5)}
HESTON_BOX = MARKET | {
    "v0": (0.005, 1),
    "kappa": (0.05, 10),
    "long_var": (0.01, 0.3),
    "vol_of_vol": (0.05, 3),
    "rho": (-0.99, 0.2),
}
BERGOMI_BOX = MARKET | {"v0": (0.005, 0.5), "vol_of_vol": (0.5, 4), "rho": (-0.99, 0)}
BY_RATIO = ("maturity", "v0", "kappa")


def smiles(box: Mapping[str, tuple[float, float]], count: int, strikes: int, maturities: int = 1) -> Points:
    """`count` random models, each at random maturities and, for each of those, strikes near the money."""
    rng, points = np.random.default_rng(0), {}
    for name, (low, high) in box.items():
        draws = count * maturities if name == "maturity" else count
        share = np.repeat(rng.random(draws), count * maturities * strikes // draws)
        points[name] = low * (high / low) ** share if name in BY_RATIO else low + (high - low) * share
    deviation = np.sqrt(points["v0"] * points["maturity"])
    return points | {"strike": np.exp(deviation * rng.uniform(-2.5, 1.5, len(deviation)))}


def vols(points: Points, calls: Column) -> Column:
    return implied_deviation(calls, *present_values(points), 1.0) / np.sqrt(points["maturity"])


def vol_gaps(points: Points, calls: Column, truth: Column) -> Column:
    """Wherever the true delta is from 1% to 99%. A price with no implied vol is infinitely far off."""
    asset, cash = present_values(points)
    quoted = has_vol(asset, cash, implied_deviation(truth, asset, cash, 1.0))
    return np.nan_to_num(np.abs(vols(points, calls) - vols(points, truth))[quoted], nan=np.inf, posinf=np.inf)


def in_basis_points(gaps: Column) -> list[str]:
    return [
        f"{1e4 * gap:.2g}" if gap < 0.01 else f"{1e4 * gap:,.0f}"
        for gap in np.quantile(gaps, [0.5, 0.9, 1], method="higher")
    ]


def rough_heston(count: int = 100) -> None:
    points = smiles(HESTON_BOX, count, strikes=16)
    truth = RoughHeston().at_step(0.0125, points)
    pricers = {
        "asymcli": lambda points: RoughHeston().price(points).price,
        "QuantLib, Adams, 256 steps": quantlib_rough_heston.calls,
        "QuantLib, Adams, 1,024 steps": partial(quantlib_rough_heston.calls, steps=1024),
        "QuantLib, Padé": partial(quantlib_rough_heston.calls, scheme="Pade"),
        "QuantLib, lifted": partial(quantlib_rough_heston.calls, scheme="Lifted"),
    }
    rows = []
    for name, price in pricers.items():
        gaps, seconds = vol_gaps(points, price(points), truth), best_seconds(partial(price, points), 2)
        finite = np.isfinite(gaps)
        rows.append(
            [name, *in_basis_points(gaps[finite]), f"{1 - finite.mean():.0%}", f"{1e3 * seconds / count:.2f}"]
        )
    publish("rough-heston-pricer", ["pricer", "median, bp", "p90", "max", "no price", "ms a smile"], rows)


def rough_bergomi(count: int = 24) -> None:
    points = smiles(BERGOMI_BOX, count, strikes=16, maturities=4)
    truth = RoughBergomi(paths=8192, steps=1024).price(points).price
    rows = []
    for paths, steps in ((2048, 256), (8192, 64), (8192, 256)):
        pricer = RoughBergomi(paths=paths, steps=steps)
        label = partial(pricer.label, points, np.repeat(np.linspace(0.1, 0.9, count), 64)[:, None])
        labels, many = label(), RoughBergomi(paths=8192, steps=steps).price(points).price
        noise, bias = vol_gaps(points, labels.price, many), vol_gaps(points, many, truth)
        milliseconds = f"{1e3 * best_seconds(label, 2) / count:.1f}"
        rows.append(
            [f"{paths:,}", f"{steps:,}", *in_basis_points(noise)[:2], *in_basis_points(bias), milliseconds]
        )
    header = ["paths", "steps", "noise: median, bp", "p90", "against 1,024 steps: median, bp", "p90", "max"]
    publish("rough-bergomi-pricer", [*header, "ms a surface"], rows)


def published_surfaces(path: str) -> None:
    import pandas as pd

    table = pd.read_parquet(path).assign(spot=1.0, rate=0.0, dividend=0.0)
    points = {name: table[name].to_numpy(float) for name in RoughBergomi().inputs()}
    theirs = black(
        points["spot"], points["strike"], table["implied_vol"].to_numpy() * np.sqrt(points["maturity"]), 1.0
    )
    gaps = vol_gaps(points, RoughBergomi(paths=2048).price(points).price, theirs)
    publish(
        "rough-bergomi-published",
        ["vols", "median, bp", "p90", "max"],
        [[f"{len(gaps):,}", *in_basis_points(gaps)]],
    )


if __name__ == "__main__":
    rough_heston()
    rough_bergomi()
    for path in sys.argv[1:]:
        published_surfaces(path)
