"""Where a fit's large arrays live. All else in fitting is the same code for NumPy, torch and CUDA."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from asymcli.maths.dual import Value


def missing_device(device: str) -> str | None:
    """Why a CUDA device cannot be used here, if it cannot."""
    import torch

    count = torch.cuda.device_count()
    if (torch.device(device).index or 0) < count:
        return None
    return f"torch finds {count or 'no'} CUDA device{'s' * (count > 1)} here; use device: cpu"


@contextmanager
def serial_torch() -> Iterator[None]:
    """Blocks run on our own threads, so that the bits do not depend on how many there are."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass(frozen=True)
class Backend:
    """Moves arrays to where the fit computes, and back."""

    torch_device: str | None = None  # None is NumPy

    @classmethod
    def choose(cls, device: str, *, needs_autograd: bool = False) -> "Backend":
        return cls(device if needs_autograd or device != "cpu" else None)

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
