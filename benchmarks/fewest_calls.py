"""Labels needed for a limit on the largest error: `python -m benchmarks.fewest_calls [NAME ...]`.

The method was designed on other problems. An adaptive run stops by itself. The others are told when to stop:
their count is where their true error first crosses the limit.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from asymcli.core.box import Box
from asymcli.validation.probes import faces_and_corners
from benchmarks import problems, products
from benchmarks.harness import DOCS, SEED, errors_on, number, publish, train
from benchmarks.thrifty_rivals import adaptive_gp, chebyshev_tensor

Curve = list[tuple[int, float]]
"""Labels, and the largest error with so many."""

LOOSER = (30, 5, 1)  # times the limit: a run for each point of the adaptive curve
MOST = {"Sobol": 8100, "adaptive GP": 2560, "Chebyshev": 100_000}


@dataclass(frozen=True)
class Problem:
    function: Callable[..., Any]
    sampled: dict[str, tuple[float, float]]
    fixed: dict[str, float]
    limit: float = 0.01

    def config(self) -> dict[str, Any]:
        function = f"{self.function.__code__.co_filename}:{self.function.__name__}"
        return {
            "pricer": {"type": "python", "function": function, "vectorized": True},
            "inputs": {name: list(ends) for name, ends in self.sampled.items()} | self.fixed,
            "test": {"samples": 60},  # as a slow pricer gets
        }

    def points(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        ends = self.sampled.items()
        return {name: low * (1 - u) + high * u for (name, (low, high)), u in zip(ends, unit.T, strict=True)}

    def price(self, unit: np.ndarray) -> np.ndarray:
        return self.function(**Box(self.sampled, self.fixed).filled(self.points(unit)))

    def test(self) -> np.ndarray:
        cube = Box(dict.fromkeys(self.sampled, (0.0, 1.0)))
        edges = np.column_stack(list(faces_and_corners(cube, 2000, SEED).values()))
        return np.vstack([np.random.default_rng(SEED).random((4000, len(self.sampled))), edges])


_JUMPS = {"strike": 100.0, "rate": 0.03, "jump_mean": -0.1, "jump_vol": 0.15}
PROBLEMS = {
    "asian": Problem(
        problems.asian,
        {"spot": (70, 130), "maturity": (0.25, 2), "rate": (0, 0.08), "vol": (0.1, 0.5)},
        {"strike": 100.0},
        0.001,
    ),
    "sabr": Problem(
        problems.sabr,
        {
            "strike": (0.6, 1.5),
            "expiry": (0.25, 3),
            "alpha": (0.1, 0.4),
            "rho": (-0.7, 0.3),
            "nu": (0.2, 0.8),
        },
        {"beta": 0.7},
        1e-4,
    ),
    "spread": Problem(
        problems.spread,
        {"spot_a": (80, 120), "vol_a": (0.1, 0.4), "correlation": (-0.5, 0.8), "maturity": (0.25, 2)},
        {"spot_b": 100.0, "vol_b": 0.25, "strike": 5.0},
    ),
    "merton-to-expiry": Problem(
        problems.merton,
        {"spot": (70, 130), "maturity": (0.003, 1), "vol": (0.1, 0.4), "intensity": (0, 1.5)},
        _JUMPS,
    ),
    "jump-corridor": Problem(
        products.jump_corridor,
        {"spot": (60, 150), "maturity": (0.01, 1.5), "vol": (0.1, 0.4), "intensity": (0, 1.5)},
        {},
    ),
    "one-touch": Problem(
        products.one_touch,
        {"S": (70, 130), "T": (0.02, 2), "r": (0, 0.06), "sigma": (0.1, 0.45)},
        {"H": 120.0},
    ),
}


def _until(limit: float, curve: Iterable[tuple[int, float]]) -> Curve:
    points = []
    for point in curve:
        points.append(point)
        if point[1] <= limit:
            break
    return points


def _needed(curve: Curve, limit: float) -> str:
    """Where the line between its last two points crosses the limit."""
    if curve[-1][1] > limit:
        return f"over {curve[-1][0]:,} (max {number(curve[-1][1])})"
    if len(curve) == 1:
        return f"at most {curve[0][0]:,}"
    labels, errors = np.log(curve[:-3:-1]).T
    return f"{round(float(np.exp(np.interp(np.log(limit), errors, labels)))):,}"


def _compete(name: str) -> tuple[dict[str, Curve], list[object]]:
    problem = PROBLEMS[name]
    test, limit = problem.test(), problem.limit
    points, truth = problem.points(test), problem.price(test)

    def sobol() -> Iterator[tuple[int, float]]:
        for samples in (MOST["Sobol"] // 3**power for power in (3, 2, 1, 0)):
            run = train(problem.config(), f"samples={samples}")
            yield samples, errors_on(run, points, truth).max()

    runs = [train(problem.config(), f"tolerance.max={times * limit}") for times in LOOSER]
    curves = {
        "adaptive": [(run.metrics["samples"], errors_on(run, points, truth).max()) for run in runs],
        "Sobol": _until(limit, sobol()),
    }
    for peer, method in (("adaptive GP", adaptive_gp), ("Chebyshev", chebyshev_tensor)):
        fits = method(problem.price, test, MOST[peer])
        curves[peer] = _until(limit, ((calls, np.abs(prices - truth).max()) for calls, prices in fits))
    labels, error = curves["adaptive"][-1]
    own = [f"{labels:,}", error, runs[-1].metrics["probing"]["calls"]]
    row = [name, f"{limit:g}", *own, *(_needed(curves[peer], limit) for peer in MOST)]
    print(row, file=sys.stderr, flush=True)
    return curves, row


def _plot(results: dict[str, dict[str, Curve]]) -> None:
    figure, axes = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for ax, (name, curves) in zip(axes.flat, results.items(), strict=True):
        for method, curve in curves.items():
            ax.loglog(*np.transpose(curve), "o-", ms=3, lw=2.5 if method == "adaptive" else 1.2, label=method)
        ax.axhline(PROBLEMS[name].limit, color="grey", ls=":", label="limit")
        ax.set(title=name, xlabel="calls for labels", ylabel="largest error")
        ax.grid(alpha=0.25)
    axes.flat[0].legend(frameon=False)
    figure.savefig(DOCS / "figures" / "fewest-calls.png", dpi=80)


def main(names: list[str]) -> None:
    results = {name: _compete(name) for name in names or PROBLEMS}
    header = ["problem", "limit on max", "adaptive labels", "their true max", "probes", *MOST]
    publish("part" if names else "fewest-calls", header, [row for _, row in results.values()])
    if not names:
        _plot({name: curves for name, (curves, _) in results.items()})


if __name__ == "__main__":
    main(sys.argv[1:])
