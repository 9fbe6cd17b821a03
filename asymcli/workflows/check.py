"""Find a config's mistakes without doing its work."""

from collections.abc import Sequence
from typing import Any

from asymcli.config.load import load_config
from asymcli.config.sources import Source


def check(config: Source, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The config in full, or an `InputError` that lists its mistakes. No pricer is called."""
    return load_config(config, overrides).as_data()
