import pytest


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("asymcli.report.run_report.write_report", lambda folder, run_folder: None)
