"""Named arrays and a JSON description in one safetensors file: models, labels and checkpoints.

safetensors reads a flipped bit without complaint, so each file carries a hash of its content.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from asymcli.core.errors import InputError
from asymcli.system.files import write_atomically

Arrays = dict[str, np.ndarray]


def _digest(arrays: Mapping[str, np.ndarray], description: Any) -> str:
    layout = {name: (array.dtype.str, array.shape) for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].data)
    return digest.hexdigest()


def write_tensors(path: Path, arrays: Mapping[str, np.ndarray], description: Any = None) -> None:
    """Write the arrays and the description atomically, with a hash of both."""
    # safetensors stores an array's memory as it lies, whatever its strides.
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # One metadata key, because safetensors orders several at random and equal content must hash equally.
    header = {"description": description, "sha256": _digest(packed, description)}
    write_atomically(path, save(packed, {"asymcli": json.dumps(header, allow_nan=False)}))


def read_tensors(path: Path) -> tuple[Arrays, Any]:
    """The arrays and the description, or an `InputError` if the file is not as it was written."""
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()["asymcli"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        intact = header["sha256"] == _digest(arrays, header["description"])
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}") from error
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: the file is truncated, damaged or not written by asymcli") from error
    if not intact:
        raise InputError(f"{path}: the file was edited or damaged: its content does not match its hash")
    return arrays, header["description"]
