"""Find a config's mistakes without doing its work."""

from collections.abc import Sequence
from typing import Any

from asymcli.config.load import load_config, mistakes
from asymcli.config.sources import Source


def check(config: Source, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The config in full, or an `InputError` that lists its mistakes. No pricer is called."""
    loaded = load_config(config, overrides)
    if loaded.sweep:
        from asymcli.sweeping import sweep_problems

        if problems := sweep_problems(config, overrides):
            raise mistakes("the sweep", problems)
    return loaded.as_data()
