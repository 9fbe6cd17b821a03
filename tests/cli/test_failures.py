"""Output that cannot be written is a failure like any other."""

import subprocess
import sys
from pathlib import Path

import pytest

FULL = Path("/dev/full")
pytestmark = pytest.mark.skipif(not FULL.exists(), reason="needs a device that is always full")


def asymcli(*arguments, **streams):
    return subprocess.run([sys.executable, "-m", "asymcli", *arguments], text=True, **streams)


@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"], ["--version"]])
def test_help_on_a_full_disk_is_one_line(arguments):
    with FULL.open("w") as full:
        done = asymcli(*arguments, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (3, "Error: No space left on device\n")


def test_a_message_that_cannot_be_written_keeps_its_status():
    with FULL.open("w") as full:
        assert asymcli("init", "no-such-config", stderr=full).returncode == 2
