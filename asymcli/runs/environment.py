"""What a run was made with: versions and the machine."""

import os
import platform
from importlib import metadata
from typing import Any

from asymcli import __version__

_LIBRARIES = ("numpy", "scipy", "torch", "numba", "pyarrow", "safetensors", "pydantic")


def describe_environment() -> dict[str, Any]:
    versions = {"asymcli": __version__, "python": platform.python_version()}
    return {
        "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
        "machine": {
            "system": f"{platform.system()} {platform.release()}",
            "architecture": platform.machine(),
            "cores": os.cpu_count(),
        },
    }
