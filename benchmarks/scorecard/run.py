"""How often a PASS is false: `python -m benchmarks.scorecard [FAMILY ...] [--seeds START STOP]`.

Seeds below 100 served in developing the verdict. The published table takes those from 100 on.
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import asymcli
from benchmarks.harness import publish
from benchmarks.scorecard.families import FAMILIES, Product, product

Result = dict[str, Any]


def true_max(surrogate: asymcli.Surrogate, drawn: Product) -> float:
    """Over 120,000 served points, many on or near the faces, and a climb from the worst of them."""
    rng, size = np.random.default_rng(0), len(drawn.box)

    def errors(unit: np.ndarray) -> np.ndarray:
        points = drawn.at(unit)
        return np.nan_to_num(np.abs(surrogate.price(points, outside="blank") - drawn.truth(points)))

    unit = rng.random((120_000, size))
    near = np.abs(unit.round() - 10 ** rng.uniform(-5, -1, unit.shape) * rng.integers(2, size=unit.shape))
    unit = np.where(rng.random(unit.shape) < np.resize([0.0, 0.3, 0.7], (len(unit), 1)), near, unit)
    worst = unit[np.argsort(-errors(unit))[:1000]]
    for _ in range(40):
        steps = rng.standard_normal(worst.shape) * 10 ** rng.uniform(-4, -1, worst.shape)
        moved = np.clip(worst + steps, 0.0, 1.0)
        worst = np.where((errors(moved) > errors(worst))[:, None], moved, worst)
    return float(errors(worst).max())


def score(family: str, seed: int) -> Result:
    """Train one product with default settings on one core, and hold its verdict against the truth."""
    drawn, folder = product(family, seed), Path(tempfile.mkdtemp(prefix="asymcli-scorecard-"))
    started = time.process_time()
    run = asymcli.train(drawn.config(folder), runs_dir=folder, jobs=1, cache=False)
    seconds, metrics, surrogate = time.process_time() - started, run.metrics, run.surrogate(force=True)
    even = drawn.at(np.random.default_rng(1).random((20_000, len(drawn.box))))
    result = {
        "family": family,
        "seed": seed,
        "formula": drawn.formula,
        "slow": drawn.is_slow,
        "passed": run.passed,
        "reported": (metrics["verdict"][0]["measured"] or np.inf) / drawn.limit,
        "true": true_max(surrogate, drawn) / drawn.limit,
        "served": float(surrogate.in_domain(even).mean()),
        "labels": metrics["samples"],
        "calls": metrics["pricer_calls"],
        "verdict_calls": metrics.get("verdict_calls"),
        "verdicts": (metrics["adaptive"] or {}).get("verdicts", 1),
        "seconds": seconds,
    }
    shutil.rmtree(folder)
    return result


def _row(name: str, results: list[Result]) -> list[object]:
    passes = [each for each in results if each["passed"]]
    true = np.array([each["true"] for each in passes] or [np.nan])
    calls = [each["calls"] for each in passes if each["calls"]]
    return [
        name,
        len(results),
        len(passes),
        int(np.sum(true > 1)),
        int(np.sum(true > 2)),
        f"{np.median(true):.2f}, {true.max():.2f}",
        sum(not each["passed"] and each["true"] <= 1 for each in results),
        f"{100 * min(each['served'] for each in results):.1f}%",
        f"{np.median(calls):,.0f}" if calls else "",
        f"{np.median([each['seconds'] for each in results]):.0f} s",
    ]


def _scored(families: list[str], seeds: range, jobs: int) -> Iterator[Result]:
    tasks = [(family, seed) for seed in seeds for family in families]
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for result in pool.map(score, *zip(*tasks, strict=True)):
            print(json.dumps(result), flush=True)
            yield result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"of {', '.join(FAMILIES)}")
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 115), metavar=("START", "STOP"))
    parser.add_argument("--jobs", type=int, default=2)
    given = parser.parse_args()
    families = given.families or list(FAMILIES)
    results = list(_scored(families, range(*given.seeds), given.jobs))
    header = ["family", "products", "PASS", "over the limit", "over twice", "true max / limit: median, worst"]
    header += ["FAIL within the limit", "least served", "median calls", "median time"]
    rows = [_row(name, [each for each in results if each["family"] == name]) for name in families]
    is_whole = not given.families and given.seeds == parser.get_default("seeds")
    publish("scorecard" if is_whole else "part of the scorecard", header, [*rows, _row("all", results)])
