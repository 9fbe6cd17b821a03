"""Single-path labels, where we also choose the sampling: baskets against Huge and Savine, and a digital."""

import numpy as np

from benchmarks.asymptotic_study import peer_rmse
from benchmarks.harness import publish, train

DIGITAL = {
    "pricer": {"type": "mc-regression", "payoff": "digital"},
    "inputs": {"spot": [70, 130], "strike": 100, "maturity": 0.5, "vol": 0.25},
    "samples": 4096,
}


def basket(assets: int, samples: int) -> dict[str, object]:
    """Unequal weights, and vols that give the basket a vol of 0.2."""
    weights = np.random.default_rng(assets).uniform(1, 10, assets)
    weights /= weights.sum()
    pricer = {"type": "basket", "weights": weights.tolist(), "vols": 0.2 / float(np.linalg.norm(weights))}
    spots = {f"spot_{i + 1}": [0.5, 1.5] for i in range(assets)}
    return {"pricer": pricer, "inputs": spots | {"strike": 1.1, "maturity": 1}, "samples": samples}


def _rmse(config: dict[str, object], *overrides: str) -> float:
    return train(config, *overrides).metrics["price"]["rmse"]


def _huge_savine(config: dict[str, object], sampling: str) -> float:
    # One step is enough for a run that only supplies the labels.
    return peer_rmse(train(config, f"sampling={sampling}", "optimizer.steps=1"), "Huge–Savine")


def main() -> None:
    rows = []
    for assets, samples in ((7, 4096), (20, 4096)):
        config = basket(assets, samples)
        ours, peers = (
            _rmse(config),
            [_huge_savine(config, sampling) for sampling in ("uniform", "sobol")],
        )
        rows.append([f"basket of {assets}, {samples:,} labels", ours, *peers, f"{peers[0] / ours:.1f}×"])
    publish(
        "baskets",
        ["problem", "asymcli", "Huge–Savine", "Huge–Savine on our Sobol labels", "ratio to the first"],
        rows,
    )
    dml, vml = (_rmse(DIGITAL, f"loss={loss}") for loss in ("dml", "vml"))
    publish(
        "digital",
        ["problem", "DML", "VML", "ratio"],
        [["digital, 4,096 labels", dml, vml, f"{vml / dml:.1f}×"]],
    )


if __name__ == "__main__":
    main()
