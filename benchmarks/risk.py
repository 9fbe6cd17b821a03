"""A book's P&L against its full revaluation: ours, Chebyshev tensors and delta-gamma.

`python -m benchmarks.risk [BOOK.yaml ...]`, or `--scale [TRADES ...]` for time and memory, or `--few` for
the calls on short histories.
"""

import argparse
import itertools
import json
import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from numpy.polynomial.chebyshev import chebpts1, chebvander

import asymcli
from asymcli.book.measures import value_at_risk
from asymcli.book.trades import TODAY, Trade
from asymcli.config.book import load_book
from asymcli.config.sources import Source
from asymcli.labels.oracle import Family, Oracle, waiting_oracle
from asymcli.system.parallel import Workers
from benchmarks.harness import RUNS, command, config_file, publish
from benchmarks.risk_books import BOOKS, single_stocks

Price = Callable[[np.ndarray], np.ndarray]  # from a row for each shocked input


def _shapes(inputs: int, most: int) -> list[tuple[int, ...]]:
    """The tensors of at most so many nodes to which none can be added."""
    every = itertools.product(range(1, min(most, 40 if inputs > 1 else most) + 1), repeat=inputs)
    return [shape for shape in every if (size := math.prod(shape)) <= most < size + size // max(shape)]


def _tensor(price: Price, x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Interpolation on Chebyshev nodes, in the smallest box that holds the scenarios."""
    middle, half = (x.max(axis=1) + x.min(axis=1)) / 2, np.ptp(x, axis=1) / 2
    nodes = np.meshgrid(*(middle[i] + half[i] * chebpts1(n) for i, n in enumerate(shape)), indexing="ij")
    values = price(np.reshape(nodes, (len(shape), -1))).reshape(1, -1)
    for i, n in enumerate(shape):
        basis = chebvander((x[i] - middle[i]) / (half[i] or 1), n - 1) @ np.linalg.inv(
            chebvander(chebpts1(n), n - 1)
        )
        values = (basis[:, None] @ values.reshape(len(values), n, -1))[:, 0]
    return values[:, 0]


def tensors(price: Price, x: np.ndarray, shapes: list[tuple[int, ...]]) -> Iterator[np.ndarray]:
    """Each shape, in the inputs themselves and in the logarithms of those that are positive."""
    positive = (x > 0).all(axis=1, keepdims=True)
    logs = np.where(positive, np.log(np.where(positive, x, 1)), x)
    for shape in shapes:
        yield _tensor(price, x, shape)
        yield _tensor(lambda nodes: price(np.where(positive, np.exp(nodes), nodes)), logs, shape)


def delta_gamma(price: Price, x: np.ndarray, today: np.ndarray) -> np.ndarray:
    """The P&L to second order, with every cross term, by central differences."""
    steps, pnl = 1e-2 * x.std(axis=1), np.zeros(x.shape[1])
    moves, bumps = (x - today[:, None]) / steps[:, None], np.diag(steps)
    for i, j in itertools.product(range(len(x)), repeat=2):
        corners = [today + (a * bumps[i] + b * bumps[j]) / 2 for a in (1, -1) for b in (1, -1)]
        up, across, back, down = price(np.transpose(corners))
        pnl += (up - across - back + down) * moves[i] * moves[j] / 2 + (i == j) * (up - down) * moves[i] / 2
    return pnl


def _price_of(trade: Trade, oracle: Oracle) -> Price:
    family = Family(trade.inputs, trade.settings)

    def price(x: np.ndarray) -> np.ndarray:
        points = {name: np.full(x.shape[1], value) for name, value in trade.inputs.items()}
        points |= dict(zip(trade.shocks, x, strict=True))
        return oracle.evaluate([family.request(points, lambda row: trade.id)], lambda *_: None)[0].price

    return price


def compare(name: str, book: Source) -> list[list[object]]:
    started = time.process_time()  # which leaves out a function's own process
    ours = asymcli.risk(book, runs_dir=RUNS, jobs=1, cache=False)
    seconds, trades = time.process_time() - started, len(ours.trades)
    shapes = _shapes(len(ours.trades[0].shocks), ours.pricer_calls // trades - 1)
    truth, taylor, each_best, one_shape = 0.0, 0.0, 0.0, 0.0
    with waiting_oracle(load_book(book).pricer, Workers(1)) as oracle:
        for trade in ours.trades:
            points = trade.points(ours.scenarios, np.arange(TODAY, len(ours.scenarios)))
            price, x = _price_of(trade, oracle), np.array([points[name] for name in trade.shocks])
            exact = price(x)
            fits = np.array(list(tensors(price, x[:, 1:], shapes))) - exact[0]
            pnl = exact[1:] - exact[0]
            truth = truth + trade.quantity * pnl
            taylor = taylor + trade.quantity * delta_gamma(price, x[:, 1:], x[:, 0])
            each_best = each_best + trade.quantity * fits[np.abs(fits - pnl).max(axis=1).argmin()]
            one_shape = one_shape + trade.quantity * fits
    # With hindsight, and for free: the best shape for each trade, or for all.
    chebyshev = min([each_best, *one_shape], key=lambda pnl: np.abs(pnl - truth).max())
    var = value_at_risk(truth, ours.confidence)
    methods = (
        ("asymcli", ours.pnl, ours.pricer_calls),
        ("Chebyshev tensors", chebyshev, ours.pricer_calls),
        ("delta-gamma", taylor, trades * (1 + 2 * len(x) ** 2)),
    )
    return [
        [
            f"{name}, {trades} × {len(truth):,}" if method == "asymcli" else "",
            method,
            f"{calls / ours.full_calls:.1%}",
            float(100 * np.abs(pnl - truth).max() / var),
            float(100 * abs(value_at_risk(pnl, ours.confidence) / var - 1)),
            f"{seconds / trades:.3f} s" if method == "asymcli" else "",
        ]
        for method, pnl, calls in methods
    ]


def scale(trades: int) -> list[object]:
    cost = command("risk", config_file(single_stocks(trades, 10_000, "black-scholes")), "--json")
    result = json.loads(cost.output)
    share = result["pricer_calls"] / result["full_calls"]
    return [f"{trades:,} × 10,000", f"{share:.1%}", cost, f"{cost.seconds / trades:.3f} s"]


def few(name: str) -> list[object]:
    """The share of the calls on a book's first scenarios. The hedged one sells a near twin of each trade."""
    book = BOOKS.get(name, BOOKS["equity exotics"])()
    scenarios, trades = pd.read_csv(book["scenarios"]), pd.read_csv(book["trades"])
    if name == "hedged":
        twins = trades.assign(quantity=-trades.quantity, spot=1.005 * trades.spot)
        pd.concat([trades[:30], twins[:30]]).to_csv(book["trades"], index=False)
    shares = []
    for count in (250, 500):
        scenarios[:count].to_csv(book["scenarios"], index=False)
        done = asymcli.risk(book, runs_dir=RUNS, jobs=1, cache=False)
        shares.append(f"{done.pricer_calls / done.full_calls:.0%}")
    return [name, *shares]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("books", nargs="*")
    parser.add_argument("--scale", nargs="*", type=int)
    parser.add_argument("--few", action="store_true")
    arguments = parser.parse_args()
    if arguments.few:
        publish("risk-few", ["book", "250 scenarios", "500 scenarios"], map(few, (*BOOKS, "hedged")))
    elif arguments.scale is not None:
        header = ["trades × scenarios", "calls", "time, memory", "a trade"]
        publish("risk-scale", header, map(scale, arguments.scale or [200, 2000]))
    else:
        books = {path: path for path in arguments.books} or {name: make() for name, make in BOOKS.items()}
        header = [
            "book",
            "method",
            "calls",
            "worst P&L error, % of VaR",
            "VaR's error, %",
            "own time a trade",
        ]
        rows = [row for name, book in books.items() for row in compare(name, book)]
        publish("risk-own" if arguments.books else "risk", header, rows)
