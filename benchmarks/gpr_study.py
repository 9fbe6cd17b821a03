"""The four studies of De Spiegeleer et al. (2018): the published figures, their method, and our defaults."""

from pathlib import Path

import numpy as np

import asymcli
from benchmarks.harness import Cost, errors_on, number, publish, train_by_command

# Mean and max error in sample, the same out of sample, and the speed-up, as the study's talk gives
# them for 10,000 labels.
PUBLISHED = {
    "variance-gamma": "2.0e-4 / 1.7e-3 | 1.7e-4 / 2.2e-3 | 15×",
    "heston": "4.0e-4 / 2.7e-3 | 4.4e-4 / 5.4e-3 | 20×",
    "american": " | 9.2e-4 / 8.6e-3 | 70×",
    "heston-barrier": " | 6.7e-4 / 8.6e-3 | 5,850×",
}
BARRIER_PRICES = Path(__file__).parent / "data" / "barrier-reference.csv"


def _pair(errors: dict[str, float]) -> str:
    return f"{number(errors['mean'])} / {number(errors['max'])}"


def _cells(run: asymcli.Run, cost: Cost) -> list[str]:
    unseen = run.metrics["price"]
    if "barrier" in (surrogate := asymcli.load(run)).inputs:
        stored = np.genfromtxt(BARRIER_PRICES, delimiter=",", names=True)
        errors = errors_on(run, {name: stored[name] for name in surrogate.inputs}, stored["price"])
        unseen = {"mean": errors.mean(), "max": errors.max()}
    speed_up = run.metrics["speed"]["speed_up"]
    return [
        _pair(run.metrics["in_sample"]),
        _pair(unseen),
        f"{speed_up:,.{2 * (speed_up < 10)}f}×",
        str(cost),
    ]


def studies() -> None:
    rows = []
    for config, published in PUBLISHED.items():
        rows.append([config, "published", published, ""])
        if config != "heston-barrier":  # whose bundled config sets its own labels
            rows.append(["", "their method", *_cells(*train_by_command(f"paper-{config}"))])
        rows.append(["", "**asymcli**", *_cells(*train_by_command(config))])
        print(*rows[-3:], sep="\n", flush=True)
    publish("gpr-study", ["study", "", "in sample", "out of sample", "speed-up", "whole `train`"], rows)


def heston_variants() -> None:
    rows = []
    for config, *overrides in (
        ["heston"],
        ["heston", "samples=256"],
        ["heston", "model=gpr"],
        ["heston-desk"],
    ):
        run, cost = train_by_command(config, *overrides)
        greeks = [run.metrics["greeks"][name]["mean"] for name in ("d_strike", "d_v0")]
        band = f"{run.metrics['band']['coverage']:.1%}" if run.metrics["model"] == "gpr" else ""
        rows.append(
            [f"`{' '.join([config, *overrides])}`", _pair(run.metrics["price"]), *greeks, band, str(cost)]
        )
    header = ["`asymcli train`", "mean / max error", "d_strike", "d_v0", "95% band covers", "whole `train`"]
    publish("heston-variants", header, rows)


if __name__ == "__main__":
    heston_variants()
    studies()
