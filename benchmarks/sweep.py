"""A sweep of twelve small cells against twelve `train` commands in a row."""

import itertools
import subprocess
import sys
import tempfile
import time

TARGET_RATIO = 0.6
CONFIG = ["black-scholes", "model=dnn", "test.seed=0", "optimizer={type: levenberg-marquardt, steps: 50}"]
SAMPLES, LOSSES, SEEDS = (256, 512, 1024), ("vml", "dml"), 2


def seconds(commands: list[list[str]]) -> float:
    """The time of the commands, from an empty runs folder and label cache."""
    with tempfile.TemporaryDirectory() as runs:
        began = time.perf_counter()
        for command in commands:
            full = [sys.executable, "-m", "asymcli", *command, "--runs-dir", runs]
            subprocess.run(full, check=True, capture_output=True)
        return time.perf_counter() - began


def main() -> None:
    cells = itertools.product(SAMPLES, LOSSES, range(SEEDS))
    trains = [["train", *CONFIG, f"samples={n}", f"loss={loss}", f"seed={seed}"] for n, loss, seed in cells]
    grid = ["--vary", f"samples={','.join(map(str, SAMPLES))}", "--vary", f"loss={','.join(LOSSES)}"]
    seconds(trains[:1])  # so that neither side pays for reading the libraries from disk
    in_a_row, swept = seconds(trains), seconds([["sweep", *CONFIG, *grid, "--seeds", str(SEEDS)]])
    ratio = swept / in_a_row
    print(f"{len(trains)} train commands: {in_a_row:.1f} s")
    print(f"one sweep: {swept:.1f} s")
    print(f"ratio: {ratio:.2f} (target {TARGET_RATIO}: {'met' if ratio < TARGET_RATIO else 'missed'})")


if __name__ == "__main__":
    main()
