"""Real processes that are killed, interrupted, run out of disk or start together."""

import json
import os
import signal
import subprocess
import sys

import pytest

import asymcli
from asymcli.runs import all_runs, find_run, runs_folder
from asymcli.system.files import sha256

SMALL = ["samples=256", "test.samples=200", "model={type: dnn, hidden: [6]}", "optimizer.steps=12"]
TRAIN = ["train", "config.yaml", *SMALL, "--jobs", "1"]

# The command itself, which signals its own process just before a file of the given name is put in place.
# It checkpoints at every step, and lets the first one pass, so that a quick fit can be killed midway.
SIGNALLED = """
import os, signal, sys
name, number = sys.argv.pop(1), int(sys.argv.pop(1))
signal.signal(signal.SIGINT, signal.default_int_handler)
from asymcli.fitting.least_squares import monitor
monitor.SECONDS_BETWEEN, spared = 0, ["checkpoint"]
def hook(event, arguments):
    if event == "os.rename" and os.fspath(arguments[1]).split("/")[-1].startswith(name):
        if name in spared:
            return spared.pop()
        os.kill(os.getpid(), number)
sys.addaudithook(hook)
from asymcli.cli import main
main()
"""
ON_A_SMALL_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
from asymcli.cli import main
main()
"""


@pytest.fixture(autouse=True)
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text("{pricer: toy, inputs: {x: [-6, 6]}}")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    config = {"pricer": "toy", "inputs": {"x": [-6, 6]}}
    return sha256(asymcli.train(config, SMALL, runs_dir=tmp_path_factory.mktemp("runs"), jobs=1).model_path)


def start(*arguments):
    command = [sys.executable, "-B", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process):
    stdout, stderr = process.communicate(timeout=600)
    assert "Traceback" not in stderr
    return process.returncode, stdout, stderr


def test_a_run_killed_again_and_again_resumes_to_the_same_model(undisturbed):
    command = TRAIN
    for moment in ("train.safetensors", "checkpoint", "history.csv", "report.html"):
        status, _, _ = finish(start("-c", SIGNALLED, moment, signal.SIGKILL.value, *command))
        assert status == -signal.SIGKILL
        with pytest.raises(asymcli.InputError, match="no finished run"):
            find_run("latest")
        command = ["train", "--resume", "latest", "--jobs", "1"]
    run = asymcli.train(resume="latest", jobs=1)
    assert sha256(run.model_path) == undisturbed
    assert all_runs() == [run]
    assert not list(run.path.glob(".*.*"))


def test_ctrl_c_exits_130_and_says_how_to_go_on(undisturbed):
    status, stdout, stderr = finish(start("-c", SIGNALLED, "model.safetensors", signal.SIGINT.value, *TRAIN))
    (run,) = all_runs()
    assert (status, stdout) == (130, "")
    assert f"asymcli train --resume {run.id}" in stderr
    assert sha256(asymcli.train(resume=run.id, jobs=1).model_path) == undisturbed


def test_a_full_disk_damages_neither_a_finished_run_nor_the_cache(undisturbed):
    asymcli.train("config.yaml", [*SMALL, "samples=64"], jobs=1)
    before = {path: sha256(path) for path in runs_folder().rglob("*") if path.is_file()}
    status, _, stderr = finish(start("-c", ON_A_SMALL_DISK, *TRAIN))
    assert status == 3
    assert "File too large" in stderr and "--resume" in stderr
    assert {path: sha256(path) for path in before} == before
    assert sha256(asymcli.train(resume="latest", jobs=1).model_path) == undisturbed


def test_two_runs_started_together_get_a_folder_each(undisturbed):
    results = [finish(process) for process in [start("-m", "asymcli", *TRAIN, "--json") for _ in range(2)]]
    assert [status for status, _, _ in results] == [0, 0]
    assert sorted(json.loads(stdout)["run"] for _, stdout, _ in results) == [run.id for run in all_runs()]
    assert [sha256(run.model_path) for run in all_runs()] == [undisturbed] * 2


def test_a_run_that_another_process_holds_is_not_resumed():
    process = start("-c", SIGNALLED, "labels", signal.SIGSTOP.value, *TRAIN)
    try:
        os.waitpid(process.pid, os.WUNTRACED)
        with pytest.raises(asymcli.InputError, match="still being trained"):
            asymcli.train(resume="latest")
    finally:
        process.kill()
        process.communicate()
