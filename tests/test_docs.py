"""The manual's examples run, page by page and in order, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from asymcli.cli.app import app
from asymcli.config.book import load_book, load_exposure_book
from asymcli.config.load import load_config
from asymcli.core import capacity
from benchmarks.pictures import examples, in_a_process, run_examples

ROOT = Path(__file__).parents[1]
BOOKS = {"shocks": load_book, "factors": load_exposure_book}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_NO_SHELL = re.compile(r"^asymcli ([^|&;<>$*`\\\n]*)\n", re.MULTILINE)


def run_here(path):
    """Imports are most of a small command's time, so only the lines that need a shell get a process."""
    if path.suffix != ".sh":
        runpy.run_path(str(path), run_name="__main__")
        return
    for index, part in enumerate(NEEDS_NO_SHELL.split(path.read_text())):
        if index % 2:
            done = CliRunner().invoke(app, shlex.split(part, comments=True), catch_exceptions=False)
            assert done.exit_code == 0, f"asymcli {part}\n{done.output}"
        elif part:
            path.write_text(part)
            in_a_process(path)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for path in run_examples(page, tmp_path, run_here):
        loaders = [load for key, load in BOOKS.items() if f"\n{key}:" in path.read_text()]
        (*loaders, load_config)[0](path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_limits_page_has_every_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    assert [
        name for name, value in vars(capacity).items() if name.isupper() and f" {value:,}" not in page
    ] == []


NEWCOMER = """
import asymcli
config = {"pricer": "bond", "inputs": {"maturity": [1, 2], "rate": [0.01, 0.03]}, "samples": 64}
for model, part, error in (("dnn", "Positive", 1e-5), ("plane", "Plane", 1e-2)):
    run = asymcli.train(config, [f"model={model}", "test.samples=50"])
    surrogate = asymcli.load(run.path)
    assert part in repr(surrogate.function) and run.metrics["price"]["max"] < error, run.metrics["price"]
    assert abs(surrogate.greeks(maturity=1.5, rate=0.02)["d_rate"] + 1.5 * 0.970446) < 10 * error
"""


def test_a_pricer_a_form_a_core_and_an_estimator_each_take_one_file_and_one_entry(tmp_path):
    shutil.copytree(ROOT / "asymcli", tmp_path / "asymcli")
    for _, code in examples(ROOT / "docs" / "architecture.md"):
        name, folder, entry, kind = re.match(
            r"# file: (\w+).py, in (\S+), listed as (.*?(\w*))\n", code
        ).groups()
        (tmp_path / folder / f"{name}.py").write_text(code)
        catalogue = tmp_path / folder / "catalog.py"
        listed = re.sub(r"\n(?=[]}]\n)", f"\n    {entry},\n", catalogue.read_text(), count=1)
        catalogue.write_text(bool(kind) * f"from {folder.replace('/', '.')}.{name} import {kind}\n" + listed)
    done = subprocess.run([sys.executable, "-c", NEWCOMER], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
