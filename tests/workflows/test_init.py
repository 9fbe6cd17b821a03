import json
import runpy
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from asymcli.cli.app import app
from asymcli.config.sources import bundled_configs, starters


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize("name", starters())
def test_a_starters_commands_work_as_printed(name):
    copied = json.loads(invoke("init", name, "-o", "my job", "--json").stdout)
    assert all(Path(file).parent == Path("my job") for file in copied["files"])
    for command in copied["next"]:
        program, *arguments = shlex.split(command)
        if program == "python":
            runpy.run_path(*arguments)
            continue
        done = invoke(*arguments)
        assert done.exit_code == 0, done.output


def test_a_starter_is_listed_and_says_what_comes_next():
    assert list(json.loads(invoke("init", "--json").stdout)) == [*starters(), *bundled_configs()]
    assert invoke("init", "calibrate", "-o", "mine.yaml").stdout == (
        "Wrote mine.yaml, chain.csv. Next: asymcli train mine.yaml\n"
        "Then: asymcli calibrate smile chain.csv date=2025-03-04\n"
    )


def test_one_file_in_the_way_stops_them_all():
    Path("trades.csv").write_text("mine")
    refused = invoke("init", "risk")
    assert refused.exit_code == 2 and "trades.csv already exists" in refused.stderr
    assert invoke("init", "risk", "-o", "scenarios.csv").exit_code == 2
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"trades.csv": "mine"}
