"""The manual's examples run, page by page and in order, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from asymcli import limits
from asymcli.config.load import load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run -->\n)?```(yaml|python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def examples(page):
    return [(language, code) for skipped, language, code in BLOCK.findall(page.read_text()) if not skipped]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples(page):
        named = re.match(r"# file: (\S+)", code)
        path = tmp_path / (named[1] if named else f"example.{language}")
        path.write_text(code)
        if language == "yaml":
            load_config(path)
        elif not named:
            program = ["bash", "-eo", "pipefail"] if language == "sh" else [sys.executable]
            done = subprocess.run(
                [*program, path], cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, code + done.stderr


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
        name for name, value in vars(limits).items() if name.isupper() and f" {value:,}" not in page
    ] == []
