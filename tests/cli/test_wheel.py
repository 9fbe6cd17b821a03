import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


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

    def installed(*arguments):
        return run(site / "bin" / "asymcli", *arguments, PYTHONPATH=str(site))

    # Where the checkout is installed too, it could stand in for a file that the wheel lacks.
    shipped = {path.relative_to(source) for path in (source / "asymcli").rglob("*") if path.is_file()}
    assert [path for path in shipped if not (site / path).exists()] == []
    starters = {path.relative_to(source) for path in (source / "configs").glob("starters/*/*")}
    assert starters and [path for path in starters if not (site / "asymcli" / path).exists()] == []
    where = "import asymcli.configs as c; print(c.__file__)"
    assert run(sys.executable, "-c", where, PYTHONPATH=str(site)).startswith(str(site))

    installed("init", "toy")
    trained = json.loads(
        installed("train", "toy.yaml", "samples=256", "optimizer.steps=10", "tolerance=null", "--json")
    )
    again = json.loads(installed("eval", "latest", "--samples", "300", "--json"))
    assert (again["run"], again["points"]) == (trained["run"], 300)
    assert Path(again["path"], "report.html").is_file()
