"""Where a fit's large arrays live. All else in fitting is the same code for NumPy, torch and CUDA."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from asymcli.errors import InputError
from asymcli.maths.dual import Value


@dataclass(frozen=True)
class Backend:
    torch_device: str | None = None  # None is NumPy

    @classmethod
    def choose(cls, device: str, *, needs_autograd: bool = False) -> "Backend":
        if device == "cpu":
            return cls("cpu" if needs_autograd else None)
        import torch

        if not torch.cuda.is_available():
            raise InputError(f"device: {device} was asked for, but torch finds no CUDA device; use device: cpu")
        return cls(device)

    @property
    def block_rows(self) -> int:
        """A CPU wants a block that stays in cache; a GPU wants few, large kernels."""
        return 1024 if self.torch_device in (None, "cpu") else 32768

    def put(self, array: np.ndarray) -> Value:
        if self.torch_device is None:
            return array
        import torch

        return torch.tensor(np.ascontiguousarray(array), device=self.torch_device)

    def get(self, array: Any) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else array.detach().cpu().numpy()
