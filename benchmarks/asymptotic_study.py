"""The asymptotic paper's problems and the real files: our defaults beside its recipe and the peers.

The argument, if any, is a folder with the Bermudan and Asian files that docs/benchmarks.md names.
"""

import sys
from pathlib import Path

import numpy as np

import asymcli
from asymcli.pricers.black_scholes import BlackScholes
from benchmarks import rivals
from benchmarks.harness import SEED, errors_on, material_of, number, publish, rmse, train, train_by_command

SEEDS = range(SEED, SEED + 5)
FILES = {
    "bermudan": {"inputs": ["x1", "x2", "x3", "x4", "x5"]},
    "asian": {
        "inputs": ["spot_strike_ratio", "ttm", "risk_free_rate", "volatility"],
        "categories": ["avg_type"],
        "price": "price_strike_ratio",
    },
}
WIDE = {"spot": [50, 150], "strike": 100, "vol": [0.1, 0.4], "maturity": [0.25, 2]}


def _rmse(run: asymcli.Run) -> float:
    return run.metrics["price"]["rmse"]


def peer_rmse(run: asymcli.Run, peer: str) -> float:
    """On the run's own labels and test points."""
    material = material_of(run)
    predict = rivals.ON_LABELS[peer](material.train).predict
    return rmse(predict(rivals.matrix(material.test)) - material.test.price)


def _described(run: asymcli.Run) -> str:
    text, greeks = number(_rmse(run)), run.metrics["greeks"]
    if "d2_spot" in greeks:
        far = abs(asymcli.load(run).price(spot=100, outside="extrapolate") - 90)
        text += f"; delta {number(greeks['d_spot']['rmse'])}, gamma {number(greeks['d2_spot']['rmse'])}"
        text += f", at spot 100 {number(far)}" * (run.metrics["model"] != "dnn")
    return f"{text}; fit {run.metrics['seconds']['fit']:.1f} s"


def exact_labels() -> list[list[object]]:
    rows = []
    for config, model, target in (
        ("toy", "asymptotic-fixed", "1e-5"),
        ("black-scholes", "asymptotic-fixed", "2e-7"),
        ("black-scholes", "asymptotic-trainable", "1e-6"),
        ("black-scholes", "dnn", "1e-4"),
    ):
        ours, cost = train_by_command(config, f"model={model}")
        paper, _ = train_by_command(f"paper-{config}", f"model.type={model}")
        rows.append(
            [f"{config}, {model}", target, _described(ours), f"recipe {_described(paper)}", str(cost)]
        )
    return rows


def regression() -> list[object]:
    ours, paper = (
        [train(config, seed=seed) for seed in SEEDS] for config in ("mc-regression", "paper-mc-regression")
    )
    peers = f"recipe {number(np.median([*map(_rmse, paper)]))}"
    peers += f"; Huge–Savine {number(np.median([peer_rmse(run, 'Huge–Savine') for run in paper]))}"
    cost = train_by_command("mc-regression")[1]
    return [
        "mc-regression, median of 5 seeds",
        "2e-3",
        float(np.median([*map(_rmse, ours)])),
        peers,
        str(cost),
    ]


def files(folder: Path) -> list[list[object]]:
    rows = []
    for name, target, peer in (("bermudan", "0.24", "Huge–Savine"), ("asian", "5.5e-4", "scikit-learn GP")):
        paths = {"file": folder / f"{name}-train.csv", "test": folder / f"{name}-test.csv"}
        run, cost = train_by_command({"data": FILES[name] | paths})
        rows.append(
            [f"{name} file", target, f"{_rmse(run):#.3g}", f"{peer} {peer_rmse(run, peer):#.3g}", str(cost)]
        )
    return rows


def tails() -> None:
    rng = np.random.default_rng(SEED)
    points = {"spot": rng.uniform(150, 600, 10_000)} | {
        n: rng.uniform(*WIDE[n], 10_000) for n in ("vol", "maturity")
    }
    constants = {"strike": np.full(10_000, 100.0), "rate": np.zeros(10_000), "dividend": np.zeros(10_000)}
    truth, rows = BlackScholes().price(points | constants).price, []
    for model in (
        "dnn",
        "asymptotic-fixed",
        "asymptotic-trainable",
        "{type: asymptotic-fixed, asymptotes: least-squares}",
    ):
        run = train({"pricer": "black-scholes", "inputs": WIDE}, f"model={model}")
        errors = None if model == "dnn" else errors_on(run, points, truth)
        rows.append(
            [f"`{model}`", _rmse(run), *(["refused"] * 2 if errors is None else [rmse(errors), errors.max()])]
        )
    publish("tails", ["model", "RMSE in the box", "RMSE for spot in [150, 600]", "max error there"], rows)


def main() -> None:
    rows = [*exact_labels(), regression(), *(files(Path(sys.argv[1]).resolve()) if sys.argv[1:] else [])]
    publish("asymptotic-study", ["problem", "target", "asymcli's RMSE", "beside it", "whole `train`"], rows)
    tails()


if __name__ == "__main__":
    main()
