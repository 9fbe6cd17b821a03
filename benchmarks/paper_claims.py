"""Every experiment of the asymptotic paper over three seeds, from the bundled sweeps."""

import csv
from collections import defaultdict

import numpy as np

import asymcli
from benchmarks.harness import RUNS, number, publish

PROBLEMS = ("toy", "black-scholes", "mc-regression")
MODELS = ("dnn", "asymptotic-trainable", "asymptotic-fixed")
LOSSES = ("vml", "dml")

SEEDS = 3

Runs = dict[tuple[str, ...], list[asymcli.Run]]


def swept(name: str) -> Runs:
    """For each setting of the bundled sweep, a run for each seed."""
    result, runs = asymcli.sweep(f"sweep-{name}", seeds=SEEDS, runs_dir=RUNS), defaultdict(list)
    for cell in result.cells:
        runs[tuple(cell.settings.values())].append(cell.run)
    return runs


def _errors(runs: list[asymcli.Run]) -> str:
    errors = [run.metrics["price"]["rmse"] for run in runs]
    return f"{number(np.median(errors))} ({number(min(errors))} to {number(max(errors))})"


def _early_loss(runs: list[asymcli.Run]) -> float:
    def at_epoch_50(run: asymcli.Run) -> float:
        with (run.path / "history.csv").open() as file:
            return float(list(csv.DictReader(file))[49]["loss"])

    return float(np.median([at_epoch_50(run) for run in runs]))


def main() -> None:
    base = {problem: swept(problem) for problem in PROBLEMS}
    header = ["problem", "loss", *MODELS]
    for table, cell in (("paper-models", _errors), ("paper-convergence", _early_loss)):
        rows = [
            [p, loss, *(cell(base[p][model, loss]) for model in MODELS)] for p in PROBLEMS for loss in LOSSES
        ]
        publish(table, header, rows)

    lines = {problem: swept(f"{problem}-asymptotes") for problem in PROBLEMS}
    kinds = ("pricer", "least-squares")
    rows = [
        [p, loss, *(_errors(lines[p][kind, loss]) for kind in kinds)] for p in PROBLEMS for loss in LOSSES
    ]
    publish("paper-asymptotes", ["problem", "loss", "true", "least squares"], rows)

    rates = {problem: swept(f"{problem}-rate") for problem in PROBLEMS[1:]}
    rows = [
        [p, loss, *(_errors(rates[p][model, loss]) for model in MODELS)] for p in rates for loss in LOSSES
    ]
    publish("paper-rate", header, rows)

    sizes = {problem: swept(f"{problem}-samples") for problem in PROBLEMS[1:]}
    rows = [
        [p, loss, samples, *(_errors(sizes[p][model, loss, samples]) for model in MODELS)]
        for p in sizes
        for loss in LOSSES
        for samples in ("1024", "65536")
    ]
    publish("paper-samples", ["problem", "loss", "samples", *MODELS], rows)


if __name__ == "__main__":
    main()
