"""Exposure profiles against a full revaluation: ours, Chebyshev tensors and polynomial regression.

`python -m benchmarks.exposure [BOOK ...]`, or `--scale [TRADES ...]` for time and memory. The rivals fit each
trade at each date, with as many calls as we make. They are told which inputs matter and where the barriers
are, and with hindsight get the best shape, scale or degree for every trade and date.
"""

import argparse
import itertools
import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline

import asymcli
from asymcli.book.exposure.check import figures
from asymcli.book.exposure.paths import Cells
from asymcli.book_files.paths import read_paths
from asymcli.config.book import load_exposure_book
from benchmarks import exposure_desks as desks
from benchmarks.harness import RUNS, SCRATCH, SEED, command, config_file, publish
from benchmarks.risk import Price, _shapes, tensors

INPUTS = {"exchange": ("spot", "other", "vol"), "asian": ("spot", "mean", "vol"), "knock-in": ("spot", "vol")}


def _book(name: str, trades: dict, paths: dict, times: np.ndarray, factors: dict) -> dict[str, Any]:
    files = {"trades": SCRATCH / f"{name}.csv", "paths": SCRATCH / f"{name}.parquet"}
    pd.DataFrame(trades).to_csv(files["trades"], index=False)
    count = next(iter(paths.values())).shape[1]
    keys = {"time": times.repeat(count), "path": np.tile(np.arange(count), len(times))}
    pd.DataFrame(keys | {n: column.ravel() for n, column in paths.items()}).to_parquet(files["paths"])
    pricer = {"type": "python", "function": f"{desks.__file__}:{name}", "vectorized": name != "bermudan"}
    return files | {"pricer": pricer, "factors": factors}


def _reverting(rng: np.random.Generator, times: np.ndarray, count: int, speed: float) -> np.ndarray:
    """An Ornstein–Uhlenbeck process from 0, with a vol of 1 and a row for each date."""
    rows = [np.zeros(count)]
    for step in np.diff(times):
        width = np.sqrt(-np.expm1(-2 * speed * step) / (2 * speed))
        rows.append(rows[-1] * np.exp(-speed * step) + width * rng.normal(size=count))
    return np.array(rows)


def _spot(rng: np.random.Generator, times: np.ndarray, vol: np.ndarray, common: np.ndarray) -> np.ndarray:
    widths = vol[:-1] * np.sqrt(np.diff(times))[:, None]
    steps = widths * np.sqrt(0.5) * (common + rng.normal(size=common.shape)) - widths**2 / 2
    return np.exp(np.vstack([0 * steps[:1], steps.cumsum(axis=0)]))


def _terms(rng: np.random.Generator, count: int, lives: tuple[float, float]) -> dict[str, np.ndarray]:
    return {
        "netting_set": rng.choice(["A", "B"], count),
        "quantity": rng.choice([-100, 100, 100], count) * rng.integers(5, 21, count),
        "maturity": rng.uniform(*lives, count).round(3),
    }


def bermudan(size: int = 24, engine: str = "grid") -> dict[str, Any]:
    rng, times = np.random.default_rng([SEED, 3]), np.arange(17) / 4
    trades = _terms(rng, size, (3, 7)) | {
        "kind": ["payer", "receiver"] * (size // 2),
        "strike": rng.uniform(0.02, 0.04, size),
    }
    rate = desks.MEAN_RATE + desks.RATE_VOL * _reverting(rng, times, 5000, desks.REVERSION)
    return _book("bermudan", trades, {"rate": rate}, times, {"rate": "rate"}) | {"inputs": {"engine": engine}}


def currency() -> dict[str, Any]:
    rng, times, count = np.random.default_rng([SEED, 4]), np.arange(19) / 12, 5000
    products = np.array(["forward", "digital", "one-touch", "asian", "jump call"] * 5)
    strikes = np.where(products == "one-touch", rng.uniform(1.05, 1.2, 25), rng.uniform(0.92, 1.08, 25))
    trades = _terms(rng, 25, (0.4, 2)) | {"pair": rng.choice(["EUR", "GBP"], 25), "product": products}
    common, paths = rng.normal(size=(18, count)), {"rate": 0.04 + 0.008 * _reverting(rng, times, count, 0.2)}
    for pair in ("EUR", "GBP"):
        paths[f"{pair} vol"] = 0.1 * np.exp(0.4 * _reverting(rng, times, count, 2.0))
        paths[f"{pair} rate"] = 0.02 + 0.008 * _reverting(rng, times, count, 0.2)
        paths[pair] = _spot(rng, times, paths[f"{pair} vol"], common)
    factors = {"spot": "{pair}", "vol": "{pair} vol", "rate": "rate", "foreign_rate": "{pair} rate"}
    return _book("currency", trades | {"strike": strikes}, paths, times, factors)


def equity(size: int = 24, count: int = 5000, dates: int = 19) -> dict[str, Any]:
    rng, times = np.random.default_rng([SEED, 5]), np.linspace(0, 1.5, dates)
    common, paths = rng.normal(size=(dates - 1, count)), {}
    for stock in ("X", "Y", "index"):
        paths[f"{stock} vol"] = 0.25 * np.exp(0.5 * _reverting(rng, times, count, 2.0))
        paths[stock] = 100 * _spot(rng, times, paths[f"{stock} vol"], common)
    trades = _terms(rng, size, (0.5, 2.5)) | {"product": np.resize(list(INPUTS), size)}
    trades |= {"stock": rng.choice(["X", "Y"], size), "strike": rng.uniform(85, 115, size).round(1)}
    factors: dict[str, Any] = {"spot": "{stock}", "other": "index", "vol": "{stock} vol"}
    factors |= {
        name: {"column": "{stock}", "take": take} for name, take in (("low", "min"), ("mean", "mean"))
    }
    return _book("equity", trades, paths, times, factors)


BOOKS = {
    "bermudan": bermudan,
    "currency": currency,
    "equity": equity,
    "bermudan, few": lambda: bermudan(8),
    "bermudan, on a tree": lambda: bermudan(8, "tree"),
}


def regressions(x: np.ndarray, y: np.ndarray, calls: int) -> Iterator[np.ndarray]:
    """Least squares on that many random paths, at each total degree that they can fix."""
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    terms = [np.ones(len(y))]
    for degree in range(1, 13):
        basis = np.transpose(terms)
        yield basis @ np.linalg.lstsq(basis[:calls], y[:calls])[0]
        terms += [np.prod(rows, axis=0) for rows in itertools.combinations_with_replacement(x, degree)]
        if len(terms) > calls:
            return


def _values(function: Callable, settings: dict, points: dict, calls: int) -> np.ndarray:
    """One trade's at one date: the truth, the best tensor and the best regression."""
    moving = [name for name, column in points.items() if np.ptp(column)]
    names = [name for name in INPUTS.get(settings.get("product"), moving) if name in moving]
    names = moving if function is desks.currency else names
    count = len(points["maturity"])
    is_in = (
        points["low"] <= 0.75 * points["strike"]
        if settings.get("product") == "knock-in"
        else np.ones(count, bool)
    )
    values = np.empty((3, count))
    for here in filter(np.any, (is_in, ~is_in)):
        fixed, x = (
            {name: column[here][0] for name, column in points.items()},
            np.array([points[n][here] for n in names]),
        )
        call = np.vectorize(function) if function is desks.bermudan else function
        price: Price = lambda x: call(**settings, **fixed | dict(zip(names, x, strict=True)))  # noqa: B023, E731
        if function is desks.bermudan and names:  # the paths around the PFE are priced later
            nodes = np.quantile(x, (1 - np.cos(np.linspace(0, np.pi, 160))) / 2)
            truth = CubicSpline(nodes, price(nodes[None]))(x[0])
        else:
            truth = price(x)
        own = calls if is_in.all() or not is_in.any() else calls // 2
        values[:, here] = truth
        if names and here.sum() > own:
            rivals = tensors(price, x, _shapes(len(x), own)), regressions(x, truth, own)
            values[1:, here] = [min(fits, key=lambda fit: np.abs(fit - truth).mean()) for fits in rivals]
    return values


def compare(name: str) -> list[list[object]]:
    book, function = BOOKS[name](), getattr(desks, name.split(",")[0])
    ours = asymcli.exposure(book, runs_dir=RUNS, jobs=1, cache=False)
    worst = np.zeros(3)
    with tempfile.TemporaryDirectory() as scratch:
        paths = read_paths(load_exposure_book(book), ours.trades, Path(scratch))
        calls = int(ours.pricer_calls / ours.full_calls * len(paths))
        for set_name, netting_set in ours.sets.items():
            for date, now in enumerate(paths.times):
                value, cells = np.zeros((3, len(paths))), Cells.on(date, np.arange(len(paths)))
                live = [
                    t
                    for t in ours.trades
                    if t.labels["netting_set"] == set_name and t.inputs["maturity"] > now
                ]
                for trade in live:
                    value += trade.quantity * _values(
                        function, trade.settings, paths.points(trade, cells), calls
                    )
                rank = round(len(paths) * ours.confidence)
                for path in np.argsort(value[0])[rank - 3 : rank + 4] if function is desks.bermudan else ():
                    at = [{n: c[path] for n, c in paths.points(t, cells).items()} for t in live]
                    value[0, path] = sum(
                        t.quantity * function(**t.settings, **p) for t, p in zip(live, at, strict=True)
                    )
                truth, *rivals = (figures(each, np.ones(1), ours.confidence) for each in value)
                errors = np.abs([netting_set.profile.figures[:, date], *rivals] - truth).max(axis=1)
                worst = np.maximum(worst, errors / netting_set.profile.peak)
    size = f"{name}: {len(ours.trades)} × {len(paths):,} × {len(paths.times)}"
    return [[size, f"{ours.pricer_calls / ours.full_calls:.2%}", *(100 * worst).tolist()]]


def scale(trades: int) -> list[object]:
    cost = command("exposure", config_file(equity(trades, 10_000, 50)), "--json")
    result = json.loads(cost.output)
    each = f"{result['pricer_calls'] // trades:,}", f"{cost.seconds / trades:.2f} s"
    return [f"{trades:,} × 10,000 × 50", f"{result['pricer_calls'] / result['full_calls']:.2%}", cost, *each]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", nargs="*")
    parser.add_argument("--scale", nargs="*", type=int)
    arguments = parser.parse_args()
    if arguments.scale is not None:
        header = ["trades × paths × dates", "calls", "time, memory", "calls a trade", "time a trade"]
        publish("exposure-scale", header, map(scale, arguments.scale or [3, 50, 500]))
    else:
        header = ["trades × paths × dates", "calls", "asymcli", "Chebyshev tensors", "regression"]
        rows = [row for name in arguments.books or BOOKS for row in compare(name)]
        publish("exposure-some" if arguments.books else "exposure", header, rows)
