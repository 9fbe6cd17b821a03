"""A sweep of twelve small cells against twelve `train` commands in a row."""

import itertools
import tempfile

from benchmarks.harness import command, publish

CONFIG = ["black-scholes", "model=dnn", "test.seed=0", "optimizer={type: levenberg-marquardt, steps: 50}"]
SAMPLES, LOSSES, SEEDS = (256, 512, 1024), ("vml", "dml"), 2


def seconds(commands: list[list[str]]) -> float:
    """The time of the commands, from an empty runs folder and label cache."""
    with tempfile.TemporaryDirectory() as runs:
        return sum(command(*line, "--runs-dir", runs).seconds for line in commands)


def main() -> None:
    cells = itertools.product(SAMPLES, LOSSES, range(SEEDS))
    trains = [["train", *CONFIG, f"samples={n}", f"loss={loss}", f"seed={seed}"] for n, loss, seed in cells]
    grid = ["--vary", f"samples={','.join(map(str, SAMPLES))}", "--vary", f"loss={','.join(LOSSES)}"]
    seconds(trains[:1])  # so that neither side pays for reading the libraries from disk
    in_a_row, swept = seconds(trains), seconds([["sweep", *CONFIG, *grid, "--seeds", str(SEEDS)]])
    row = [f"{in_a_row:.1f} s", f"{swept:.1f} s", f"{swept / in_a_row:.2f}"]
    publish(
        "sweep", [f"{len(trains)} small `train` commands in a row", "one `sweep` of them", "ratio"], [row]
    )


if __name__ == "__main__":
    main()
