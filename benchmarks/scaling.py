"""Time and memory far past the usual size, and each command's time on a small and a large input."""

import subprocess
import sys

import numpy as np

import asymcli
from benchmarks.harness import SCRATCH, best_seconds, command, config_file, publish, train_by_command
from benchmarks.simulated_labels import basket

WIDE_BASKET = basket(98, 10_000)
WIDE_BASKET["inputs"] |= {"strike": [0.9, 1.2], "maturity": [0.5, 1.5]}


def large_fits() -> None:
    rows = []
    for name, config, sizes in (
        ("Heston, 9 inputs, exact", "heston", (10_000, 1_000_000)),
        ("basket, 100 inputs, single payoffs", WIDE_BASKET, (250_000, 1_000_000)),
    ):
        for samples in sizes:
            # A few steps of a small network; or one pass over the labels, in batches of 2 · √labels.
            steps = ["model.hidden=[16,16,16]", "optimizer.steps=32"]
            one_pass = [f"optimizer={{type: soap, updates: {int(samples**0.5) // 2}}}", "test.samples=2000"]
            run, cost = train_by_command(
                config, f"samples={samples}", *(steps if config == "heston" else one_pass)
            )
            rows.append([name, f"{samples:,}", run.metrics["price"]["rmse"], str(cost)])
    publish("scaling", ["problem", "labels", "RMSE", "whole `train`"], rows)


def commands() -> None:
    run, _ = train_by_command("heston", "samples=1000", "optimizer.steps=16")
    surrogate, rng = asymcli.load(run), np.random.default_rng(0)
    files = [SCRATCH / "few.csv", SCRATCH / "many.csv"]
    for path, count in zip(files, (10, 100_000), strict=True):
        columns = np.column_stack([rng.uniform(*ends, count) for ends in surrogate.ranges.values()])
        np.savetxt(path, columns, delimiter=",", header=",".join(surrogate.ranges), comments="")
    too_large = config_file({"pricer": "toy", "inputs": {"x": [0, 1]}, "samples": 10**9})
    lines = {
        "`--help`": ["--help"],
        "`check heston`": ["check", "heston"],
        "`train`, refusing a billion samples": ["train", too_large],
        "`train toy samples=256 optimizer.steps=8`": ["train", "toy", "samples=256", "optimizer.steps=8"],
        "`runs`": ["runs"],
        "`eval`, 10,000 points": ["eval", run.path],
        "`eval`, 200,000 points": ["eval", run.path, "--samples", 200_000],
        "`predict`, 10 rows": ["predict", run.path, files[0]],
        "`predict --greeks`, 100,000 rows": ["predict", run.path, files[1], "--greeks"],
        "`price`, 10 rows": ["price", "heston", files[0]],
        "`price --greeks`, 100,000 rows": ["price", "heston", files[1], "--greeks"],
        "`export`": ["export", run.path, "-o", SCRATCH / "model.onnx"],
    }
    costs = {name: command(*line, status=2 if too_large in line else 0) for name, line in lines.items()}
    report = (
        f"import pathlib, asymcli.report.run_report as r; r.write_report(pathlib.Path({str(run.path)!r}))"
    )
    seconds = best_seconds(lambda: subprocess.run([sys.executable, "-c", report], check=True), 3)
    rows = [*costs.items(), ("the report alone, in a new process", f"{seconds:.1f} s")]
    publish("commands", ["command, for Heston unless named", "time and memory"], rows)


if __name__ == "__main__":
    commands()
    large_fits()
