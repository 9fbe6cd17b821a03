"""Labels for a limit on the largest error: `python -m benchmarks.fewest_calls [NAME ... | --calls]`.

An adaptive run stops by itself. The others are told when to stop: their count is where their true error
first crosses the limit.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import asymcli
from asymcli.core.box import Box
from asymcli.validation.probes import faces_and_corners
from benchmarks import products, unseen
from benchmarks.harness import DOCS, RUNS, SEED, errors_on, number, publish, train
from benchmarks.scorecard.families import SLOW
from benchmarks.thrifty_rivals import adaptive_gp, chebyshev_tensor

Curve = list[tuple[int, float]]
"""Labels, and the largest error with so many."""

LIMIT = 0.01
LOOSER = (30, 1)  # times the limit: a run for each point of the adaptive curve
MOST = {"Sobol": 16_384, "adaptive GP": 6000, "Chebyshev": 100_000}


@dataclass(frozen=True)
class Problem:
    function: Callable[..., Any]
    sampled: dict[str, tuple[float, float]]

    def config(self, *, vectorized: bool = False) -> dict[str, Any]:
        function = f"{self.function.__module__}:{self.function.__name__}"
        return {
            "pricer": {"type": "python", "function": function, "vectorized": vectorized, "cost": SLOW},
            "inputs": {name: list(ends) for name, ends in self.sampled.items()},
        }

    def points(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        ends = self.sampled.items()
        return {name: low * (1 - u) + high * u for (name, (low, high)), u in zip(ends, unit.T, strict=True)}

    def price(self, unit: np.ndarray) -> np.ndarray:
        return self.function(**self.points(unit))

    def test(self) -> np.ndarray:
        cube = Box(dict.fromkeys(self.sampled, (0.0, 1.0)))
        edges = np.column_stack(list(faces_and_corners(cube, 2000, SEED).values()))
        return np.vstack([np.random.default_rng(SEED).random((4000, len(self.sampled))), edges])

    def true_max(self, run: asymcli.Run) -> float:
        return float(errors_on(run, self.points(test := self.test()), self.price(test)).max())

    def widened(self) -> "Problem":
        """Its first input's range, by a tenth."""
        name, (low, high) = next(iter(self.sampled.items()))
        return Problem(self.function, self.sampled | {name: (low - 0.1 * (high - low), high)})


def _market(spot: tuple[float, float], shortest: float) -> dict[str, tuple[float, float]]:
    return {"spot": spot, "maturity": (shortest, 2), "rate": (0.01, 0.06), "vol": (0.15, 0.45)}


PROBLEMS = {
    "lookback": Problem(unseen.lookback, _market((65, 100), 0.1)),
    "CEV call": Problem(
        unseen.cev, {"S": (60, 140), "T": (0.25, 3), "sigma": (0.15, 0.5), "beta": (0.2, 0.8)}
    ),
    "variance gamma": Problem(
        unseen.variance_gamma,
        {"strike": (70, 140), "maturity": (0.5, 2), "vol": (0.1, 0.35), "nu": (0.1, 0.5)},
    ),
    "best of two": Problem(
        unseen.best_of,
        {
            "first": (80, 120),
            "second": (80, 120),
            "vol": (0.15, 0.4),
            "correlation": (-0.3, 0.7),
            "maturity": (0.25, 2),
        },
    ),
    "American put": Problem(unseen.american_put, _market((70, 130), 0.1)),
    "down-and-in put": Problem(unseen.down_and_in, _market((70, 130), 0.1)),
    "double no-touch": Problem(unseen.no_touch, _market((75, 125), 0.1)),
    "callable bond": Problem(
        unseen.callable_bond,
        {"level": (0.01, 0.06), "slope": (-0.01, 0.03), "spread": (0, 0.03), "coupon": (3, 7)},
    ),
    "up-and-out (tuned on)": Problem(
        products.up_and_out, {"spot": (70, 130), "maturity": (0.25, 2), "rate": (0, 0.05), "vol": (0.15, 0.4)}
    ),
}


def _until(curve: Iterable[tuple[int, float]]) -> Curve:
    points = []
    for point in curve:
        points.append(point)
        if point[1] <= LIMIT:
            break
    return points


def _times(curve: Curve, ours: int) -> str:
    """Where the line between its last two points crosses the limit, and that over our labels."""
    (labels, error), bound = curve[-1], "at most "
    if error > LIMIT:
        return f"over {labels:,} ({labels / ours:.0f}×; max {number(error)})"
    if len(curve) > 1:
        counts, errors = np.log(curve[:-3:-1]).T
        labels, bound = round(float(np.exp(np.interp(np.log(LIMIT), errors, counts)))), ""
    return f"{bound}{labels:,} ({labels / ours:.1f}×)"


def own_seconds(run: asymcli.Run) -> float:
    """With the calls, which take these pricers next to no time."""
    return sum(run.metrics["seconds"].values())


def _rivals(problem: Problem) -> dict[str, Curve]:
    def sobol() -> Iterator[tuple[int, float]]:
        for samples in (MOST["Sobol"] >> power for power in range(6, -1, -1)):
            yield samples, problem.true_max(train(problem.config(vectorized=True), f"samples={samples}"))

    test, curves = problem.test(), {"Sobol": _until(sobol())}
    truth = problem.price(test)
    for peer, method in (("adaptive GP", adaptive_gp), ("Chebyshev", chebyshev_tensor)):
        fits = method(problem.price, test, MOST[peer])
        curves[peer] = _until((calls, np.abs(prices - truth).max()) for calls, prices in fits)
    return curves


def _adaptive(problem: Problem, limit: float, earlier: asymcli.Run | None = None) -> asymcli.Run:
    overrides = [f"seed={SEED}", f"tolerance.max={limit}"]
    return asymcli.train(problem.config(), overrides, runs_dir=RUNS, cache=False, from_run=earlier)


def _compete(name: str) -> tuple[dict[str, Curve], list[object]]:
    problem = PROBLEMS[name]
    runs = [_adaptive(problem, times * LIMIT) for times in LOOSER]
    ours = [(run.metrics["samples"], problem.true_max(run)) for run in runs]
    curves, (labels, error) = {"adaptive": ours} | _rivals(problem), ours[-1]
    row = [name, f"{labels:,}", error, *(_times(curves[peer], labels) for peer in MOST)]
    print(row, file=sys.stderr, flush=True)
    return curves, row


def all_calls() -> None:
    rows = []
    for name, problem in PROBLEMS.items():
        run, wider = _adaptive(problem, LIMIT), problem.widened()
        later = _adaptive(wider, LIMIT, run)
        first, fresh, added = (each.metrics["pricer_calls"] for each in (run, _adaptive(wider, LIMIT), later))
        of_first = [f"{first:,}", run.metrics["probing"]["calls"], f"{own_seconds(run):.0f} s"]
        rows.append(
            [name, *of_first, f"{fresh:,}", f"{added:,} ({added / fresh:.0%})", wider.true_max(later)]
        )
        print(rows[-1], file=sys.stderr, flush=True)
    header = [
        "problem",
        "all calls",
        "probes",
        "own time",
        "wider, afresh",
        "wider, `--from`",
        "its true max",
    ]
    publish("fewest-calls", header, rows)


def _plot(results: dict[str, dict[str, Curve]]) -> None:
    figure, axes = plt.subplots(3, 3, figsize=(12, 9), layout="constrained")
    for ax, (name, curves) in zip(axes.flat, results.items(), strict=True):
        for method, curve in curves.items():
            ax.loglog(*np.transpose(curve), "o-", ms=3, lw=2.5 if method == "adaptive" else 1.2, label=method)
        ax.axhline(LIMIT, color="grey", ls=":", label="limit")
        ax.set(title=name, xlabel="calls for labels", ylabel="largest error")
        ax.grid(alpha=0.25)
    figure.legend(
        *axes.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.savefig(DOCS / "figures" / "fewest-calls.png", dpi=80)


def main(names: list[str]) -> None:
    curves, rows = zip(*map(_compete, names or PROBLEMS), strict=True)
    publish("part" if names else "fewest-labels", ["problem", "our labels", "our true max", *MOST], rows)
    if not names:
        _plot(dict(zip(PROBLEMS, curves, strict=True)))


if __name__ == "__main__":
    parts = {"--calls": all_calls}
    parts.get(" ".join(sys.argv[1:]), lambda: main(sys.argv[1:]))()
