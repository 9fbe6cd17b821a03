"""Error, time and memory of whole `train` commands on the problems that ask most of the network's fit.

Name the problems to run, or none for all; the rough Bergomi file needs `--data FOLDER`.
"""

import argparse
from pathlib import Path
from typing import Any

from benchmarks.harness import number, publish, train_by_command

_WIDE_AMERICAN = {
    "pricer": {"type": "american", "option": "put"},
    "inputs": {"spot": 100, "strike": [50, 200], "maturity": [0.003, 3]}
    | {"rate": [0, 0.1], "dividend": [0, 0.08], "vol": [0.05, 1]},
    "samples": 16384,
}
_WIDE_HESTON = {
    "pricer": {"type": "heston", "option": "call"},
    "inputs": {"spot": 100, "strike": [30, 300], "maturity": [0.003, 10], "rate": [-0.01, 0.08]}
    | {"dividend": [0, 0.06], "v0": [0.005, 0.5], "kappa": [0.2, 8], "long_var": [0.01, 0.3]}
    | {"vol_of_vol": [0.1, 2], "rho": [-0.95, 0.2]},
    "samples": 32768,
}
# For each, its config, the quantity that is scored, and the target.
PROBLEMS: dict[str, tuple[Any, str, str]] = {
    "heston": ("heston", "price", "4.9e-7 / 1.2e-5 in 9.5 s"),
    "wide-american": (_WIDE_AMERICAN, "price", "1.5e-4 / 0.02 in 120 s, 1 GB"),
    "wide-heston": (_WIDE_HESTON, "price", "1.5e-4 / 0.02 in 120 s, 1 GB"),
    "heston-market": ("heston-market", "vol", "5e-5 / 6e-3 in 300 s"),
}


def _rough_bergomi_file(folder: Path) -> tuple[Any, str, str]:
    files = {
        key: folder / f"rough-bergomi-{part}.parquet" for key, part in (("file", "train"), ("test", "test"))
    }
    inputs = ["v0", "vol_of_vol", "rho", "hurst", "maturity", "strike"]
    return {"data": files | {"inputs": inputs, "price": "implied_vol"}}, "price", "2e-4 in 150 s, 2 GB"


def _row(name: str, config: Any, quantity: str, target: str) -> list[object]:
    run, cost = train_by_command(config)
    errors, violations = run.metrics[quantity], run.metrics["violations"]
    edges = (run.metrics.get("edges") or {}).get(quantity)
    return [
        f"`{name}`, in {quantity}",
        target,
        f"{number(errors['mean'])} / {number(errors['max'])}",
        edges["max"] if edges else "",
        f"{violations['count']} of {violations['points']:,}" if violations else "",
        cost,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    problems = PROBLEMS | (
        {"rough-bergomi-file": _rough_bergomi_file(arguments.data.resolve())} if arguments.data else {}
    )
    header = [
        "problem",
        "target",
        "mean / max error",
        "max on faces and corners",
        "violations",
        "whole `train`",
    ]
    publish("fitting", header, [_row(name, *problems[name]) for name in arguments.names or problems])


if __name__ == "__main__":
    main()
