import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FILES = {
    "call.yaml": """
pricer: black-scholes
inputs: {spot: 1, strike: [0.8, 1.2], maturity: [0.5, 2], vol: [0.1, 0.4]}
""",
    "quotes.csv": "strike,maturity,implied_vol\n95,1,0.25\n105,1,0.25\n",
    "book.yaml": """
pricer: black-scholes
trades: trades.csv
scenarios: scenarios.csv
shocks: {spot: {column: move, kind: absolute}}
""",
    "trades.csv": "quantity,spot,strike,maturity,vol\n1,100,1,1,0.2\n",
    "scenarios.csv": "move\n" + "".join(f"{-step / 10}\n" for step in range(100)),
}
COMMANDS = [
    "train call.yaml samples=64 optimizer.steps=3 test.samples=32",
    "calibrate latest quotes.csv spot=100 rate=0",
    "risk book.yaml",
    *(f"export latest -o call.{suffix}" for suffix in ("c", "xlsx", "onnx")),
]
# Most of a small command's time is its imports.
IN_ONE_PROCESS = """
import sys
from asymcli import configs
from asymcli.cli.app import app

print(configs.__file__)
for command in sys.argv[1:]:
    print(end="\\0", flush=True)
    assert not app([*command.split(), "--json"], standalone_mode=False), command
"""


def test_the_wheel_works_outside_the_checkout(tmp_path):
    def run(*command, **variables):
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("asymcli", "configs"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", source)
    (wheel,) = (tmp_path / "dist").iterdir()
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "--target",
        site,
        wheel,
    )

    # Where the checkout is installed too, it could stand in for a file that the wheel lacks.
    shipped = {path.relative_to(source) for path in (source / "asymcli").rglob("*") if path.is_file()}
    assert [path for path in shipped if not (site / path).exists()] == []

    run(site / "bin" / "asymcli", "init", "black-scholes", PYTHONPATH=str(site))
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    where, *results = run(sys.executable, "-c", IN_ONE_PROCESS, *COMMANDS, PYTHONPATH=str(site)).split("\0")
    assert where.startswith(str(site))
    trained, calibrated, risk, *exported = map(json.loads, results)
    assert calibrated["run"] == trained["run"]
    assert calibrated["parameters"]["vol"] == pytest.approx(0.25, abs=1e-5)
    assert risk["var"] == pytest.approx(9.9)
    for result in (trained, calibrated, risk):
        assert (tmp_path / result["path"] / "report.html").is_file()
    assert [(tmp_path / each["path"]).is_file() for each in exported] == [True] * 3
