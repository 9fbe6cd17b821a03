"""The four studies of De Spiegeleer et al. (2018): the published figures, their method, and our defaults."""

from pathlib import Path

import numpy as np

import asymcli
from benchmarks.harness import Cost, errors_on, number, publish, train_by_command

# Mean and max error in sample, the same out of sample, and the speed-up, as the study's talk gives them.
PUBLISHED = {
    ("variance-gamma", 5000): "2.6e-4 / 1.6e-3 | 2.3e-4 / 2.8e-3 | 30×",
    ("variance-gamma", 10_000): "2.0e-4 / 1.7e-3 | 1.7e-4 / 2.2e-3 | 15×",
    ("variance-gamma", 20_000): "1.5e-4 / 1.3e-3 | 1.3e-4 / 1.6e-3 | 7×",
    ("heston", 5000): "5.2e-4 / 3.6e-3 | 5.9e-4 / 6.0e-3 | 40×",
    ("heston", 10_000): "4.0e-4 / 2.7e-3 | 4.4e-4 / 5.4e-3 | 20×",
    ("heston", 20_000): "3.5e-4 / 3.3e-3 | 3.7e-4 / 4.8e-3 | 10×",
    ("american", 10_000): " | 9.2e-4 / 8.6e-3 | 70×",
    ("heston-barrier", 10_000): " | 6.7e-4 / 8.6e-3 | 5,850×",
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
    for (config, samples), published in PUBLISHED.items():
        rows.append([f"{config}, {samples:,}", "published", published, ""])
        # The barrier is scored on stored prices, so the study's method need not pay for test points too.
        few_tests = ["test.samples=32"] * (config == "heston-barrier")
        rows.append(
            [
                "",
                "their method",
                *_cells(*train_by_command(f"paper-{config}", f"samples={samples}", *few_tests)),
            ]
        )
        rows.append(["", "**asymcli**", *_cells(*train_by_command(config, f"samples={samples}"))])
        print(*rows[-3:], sep="\n", flush=True)
    publish(
        "gpr-study", ["study, labels", "", "in sample", "out of sample", "speed-up", "whole `train`"], rows
    )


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
