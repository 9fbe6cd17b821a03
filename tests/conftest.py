import random
from importlib import import_module
from types import SimpleNamespace

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_runs_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ASYMCLI_RUNS", str(tmp_path / "runs"))


@pytest.fixture(autouse=True)
def seeded_evaluations(monkeypatch):
    """`eval` draws new points each time. Here they still differ between calls, but not between test runs."""
    draws = SimpleNamespace(randbits=random.Random(0).getrandbits)
    monkeypatch.setattr(import_module("asymcli.workflows.evaluate"), "secrets", draws)


@pytest.fixture
def no_report(monkeypatch):
    """The report takes longer than a small run."""
    for writer in ("write_report", "write_outputs_report"):
        monkeypatch.setattr(f"asymcli.report.run_report.{writer}", lambda *arguments: None)
