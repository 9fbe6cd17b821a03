"""A swaption on the Treasury curve: `sampling: like` beside a plain box with as many labels.

    python -m benchmarks.curves treasury-yields.csv [SAMPLES]

The file has the US Treasury's daily par yields, newest first. Its last year is kept from every run.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import asymcli
from benchmarks import swaption
from benchmarks.harness import SCRATCH, publish, rmse, train

COLUMNS = {f"y{years}": f"{years} Yr" for years in swaption.TENORS}
CONTRACT = {"expiry": [1, 5], "strike": [1, 6], "vol": [0.6, 1.4]}
PRICER = {"type": "python", "function": f"{swaption.__file__}:price", "vectorized": True}
LATER_DAYS = 250
_BUMP = 1e-4


def like(history: Path) -> dict:
    return {
        "pricer": PRICER,
        "inputs": CONTRACT,
        "sampling": {"type": "like", "file": history, "columns": COLUMNS},
    }


def trades_on(days: pd.DataFrame) -> dict[str, np.ndarray]:
    """A random swaption on each day that has a whole curve."""
    days, random = days[list(COLUMNS.values())].dropna(), np.random.default_rng(0)
    contracts = {name: random.uniform(*ends, len(days)) for name, ends in CONTRACT.items()}
    return {name: days[header].to_numpy() for name, header in COLUMNS.items()} | contracts


def errors(surrogate: asymcli.Surrogate, points: dict[str, np.ndarray]) -> tuple[np.ndarray, float]:
    """The price's, and the RMSE of the worst single yield's Greek as a share of the largest one's size."""
    found, sizes, misses = surrogate.greeks(points), [], []
    for name in COLUMNS:
        up, down = (swaption.price(**points | {name: points[name] + move}) for move in (_BUMP, -_BUMP))
        sizes.append(rmse((up - down) / (2 * _BUMP)))
        misses.append(rmse(found[f"d_{name}"] - (up - down) / (2 * _BUMP)))
    return np.abs(found["price"] - swaption.price(**points)), float(np.max(misses)) / max(sizes)


def main(file: str, samples: str = "2048") -> None:
    days = pd.read_csv(file)
    later, past = days[:LATER_DAYS], days[LATER_DAYS:]
    past.to_csv(SCRATCH / "past.csv", index=False)
    runs = {"`sampling: like`": train(like(SCRATCH / "past.csv"), f"samples={samples}")}
    box = {"pricer": PRICER, "inputs": asymcli.load(*runs.values()).ranges}
    runs["the box around that cloud"] = train(box, f"samples={samples}")
    # By default such wide ranges enter by their logarithms, which does not suit a curve.
    runs["the same, `model.features=raw`"] = train(box, f"samples={samples}", "model.features=raw")
    rows = []
    for name, run in runs.items():
        surrogate, own = asymcli.load(run), run.metrics["price"]
        inside = surrogate.in_domain(trades_on(later))
        price, greek = errors(surrogate, trades_on(past))
        on_days = rmse(price), float(price.max()), f"{greek:.2%}", f"{inside.sum()} of {len(inside)}"
        rows.append((name, own["rmse"], own["max"], *on_days))
    header = ["trained on", "RMSE, own domain", "max", "RMSE, past days", "max", "worst bucketed delta"]
    publish("curves", [*header, "later days inside"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
