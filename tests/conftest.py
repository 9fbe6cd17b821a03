import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_runs_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ASYMCLI_RUNS", str(tmp_path / "runs"))
