import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import asymcli
from asymcli.cli.app import app
from asymcli.config.yaml_text import dump_yaml
from asymcli.runs.splits import Splits
from asymcli.training.gathering import gather

pytestmark = pytest.mark.usefixtures("no_report")  # the cells of other processes still write theirs

# It notes each call, and can fail or kill the process that called it.
PRICER = """
import math, os
from scale import SCALE

def wave(x, notes, mode):
    with open(f"{notes}/calls", "a") as file:
        file.write(f"{x!r}\\n")
    if mode.startswith("=") and x > 1:
        raise ValueError("<b>no price</b>")
    if mode == "fatal" and x == 1:  # the middle of the report's slice, asked for by the cell's own process
        os.kill(os.getppid(), 9)
    if worker := os.environ.get("WORKER"):
        with open(f"{notes}/seen-{worker}", "a") as file:
            file.write(__file__ + "\\n")
        if os.path.exists(f"{notes}/kill") and x == 1:
            os.rename(f"{notes}/kill", f"{notes}/killed")
            os.kill(os.getppid(), 9)
    return SCALE * math.sin(3 * x)
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "wave_pricer.py").write_text(PRICER)
    (tmp_path / "code" / "scale.py").write_text("SCALE = 2")
    function = f"{tmp_path}/code/wave_pricer.py:wave"
    return {
        "pricer": {"type": "python", "function": function, "args": {"notes": str(tmp_path), "mode": "sound"}},
        "inputs": {"x": [0, 2]},
        "samples": 64,
        "model": {"type": "dnn", "hidden": [6]},
        "optimizer": {"type": "levenberg-marquardt", "steps": 8},
        "test": {"samples": 20},
    }


def models(result):
    return [cell.run.model_path.read_bytes() for cell in result.cells]


def test_cells_are_normal_runs_on_shared_labels_and_a_rerun_does_only_what_is_missing(config, tmp_path):
    result = asymcli.sweep(config, vary={"samples": [32, 64]}, seeds=2, jobs=1)
    calls = (tmp_path / "calls").read_text().split()
    all_splits = [Splits.load(cell.run.path / "labels") for cell in result.cells]
    assert all(np.array_equal(each.test.inputs["x"], all_splits[0].test.inputs["x"]) for each in all_splits)
    labelled = {repr(x) for each in all_splits for x in each.train.inputs["x"].tolist()}
    assert len(labelled) == 2 * 64 and sum(map(calls.count, labelled)) <= 2 * (
        64 + 8
    )  # eight check the cache

    with result.results_path.open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["samples"], row["seed"]) for row in rows] == [
        ("32", "0"),
        ("32", "1"),
        ("64", "0"),
        ("64", "1"),
    ]
    errors = np.array([float(row["price_rmse"]) for row in rows])
    test = all_splits[3].test
    assert errors[3] == pytest.approx(
        np.sqrt(np.mean((asymcli.load(rows[3]["run"]).price(test.inputs) - test.price) ** 2))
    )
    assert result.series()[0].rate() == pytest.approx(np.log2(errors[2:].mean() / errors[:2].mean()))
    figures = {path.stem for path in (result.path / "figures").iterdir()}
    assert figures == {"error-by-samples", "error-by-time", "differences", "losses"}

    shutil.rmtree(result.cells[1].run.path)
    again = asymcli.sweep(config, vary={"samples": [32, 64]}, seeds=2, jobs=1)
    redone = [
        cell.run.metrics["finished"] != old.run.metrics["finished"]
        for cell, old in zip(again.cells, result.cells, strict=True)
    ]
    assert redone == [False, True, False, False]
    assert set((tmp_path / "calls").read_text().split()) == set(calls)  # only checks of what is stored
    assert asymcli.train(again.cells[3].run.path / "config.yaml").model_path.read_bytes() == models(again)[3]


def test_an_edit_or_no_cache_gets_new_runs(config, tmp_path):
    def run(**options):
        return asymcli.sweep(config, vary=["loss=vml"], jobs=1, **options).cells[0].run

    first, uncached = run(), run(cache=False)
    (tmp_path / "code" / "scale.py").write_text("SCALE = 4")
    edited = run()
    assert len({first.id, uncached.id, edited.id}) == 3
    assert edited.surrogate().price(x=0.5) == pytest.approx(2 * first.surrogate().price(x=0.5))


def test_cells_that_fail_or_kill_their_process_leave_the_rest_to_finish(config, tmp_path):
    (tmp_path / "config.yaml").write_text(dump_yaml(config))
    command = ["sweep", str(tmp_path / "config.yaml"), "--vary", "pricer.args.mode=fatal,'=1+1',sound", "-j2"]
    outcome = CliRunner().invoke(app, [*command, "--json"])
    assert outcome.exit_code == 3
    result = json.loads(outcome.stdout)
    assert [cell["status"] for cell in result["cells"]] == ["failed", "failed", "done"]
    assert "worker process died" in result["cells"][0]["error"]
    assert "Inputs: x=1." in result["cells"][1]["error"]
    assert "&lt;b&gt;no price" in (Path(result["path"]) / "report.html").read_text()
    assert "\n'=1+1," in (Path(result["path"]) / "results.csv").read_text()


def test_a_missed_tolerance_exits_with_1_and_many_inputs_are_compared():
    command = [
        "sweep",
        "heston",
        "samples=64",
        "test.samples=40",
        "tolerance.max=1e-12",
        "optimizer=auto",
        "-j1",
    ]
    outcome = CliRunner().invoke(app, [*command, "loss=vml", "--vary", "model=gpr"])
    assert outcome.exit_code == 1
    assert "1 missed" in outcome.stdout and "report.html" in outcome.stdout


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and its two workers, on loopback."""
    pytest.importorskip("distributed")
    started = []

    def start(*arguments, **environment):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", str(contact)]
        started.append(subprocess.Popen(command, cwd=elsewhere, env=os.environ | environment))

    elsewhere, contact = tmp_path / "elsewhere", tmp_path / "scheduler.json"
    elsewhere.mkdir()
    try:
        start("scheduler", "--port", "0")
        for name in "ab":
            start("worker", "--nthreads", "1", "--no-nanny", WORKER=name)
        from distributed import Client

        with Client(scheduler_file=contact, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_that_lacks_our_files_and_loses_a_worker_gives_the_local_results(
    config, cluster, tmp_path, monkeypatch
):
    address, workers = cluster
    grid = {"vary": {"samples": [32, 64]}, "seeds": 2}
    local = asymcli.sweep(config, **grid, jobs=1, runs_dir=tmp_path / "local")

    run = asymcli.train(config, ["test.seed=0"], scheduler=address, runs_dir=tmp_path / "trained")
    assert run.model_path.read_bytes() == models(local)[2]
    assert {path.name for path in tmp_path.glob("seen-*")} == {"seen-a", "seen-b"}

    def gather_without_files(*arguments):
        shutil.rmtree(tmp_path / "code", ignore_errors=True)
        return gather(*arguments)

    monkeypatch.setattr("asymcli.sweeping.gather", gather_without_files)
    (tmp_path / "kill").touch()
    remote = asymcli.sweep(config, **grid, scheduler=address, runs_dir=tmp_path / "remote")
    assert sorted(worker.poll() or 0 for worker in workers) == [-9, 0]
    assert models(remote) == models(local)
    assert [cell.run.metrics["price"] for cell in remote.cells] == [
        cell.run.metrics["price"] for cell in local.cells
    ]
    assert all(cell.run.report_path.exists() for cell in remote.cells)
