"""Labelled points: what a fit learns from and what validation scores against."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from asymcli.box import Column
from asymcli.tensors import read_tensors, write_tensors

_NAMED_COLUMNS = ("inputs", "derivatives", "second_derivatives")
_COLUMNS = ("price", "std", "groups", "rows")


@dataclass(frozen=True)
class Dataset:
    inputs: dict[str, Column]  # those that vary; a category's column holds its codes, as floats
    price: Column
    derivatives: dict[str, Column] = field(default_factory=dict)  # by input name
    second_derivatives: dict[str, Column] = field(default_factory=dict)  # for validation only
    std: Column | None = None  # each price's standard error
    fixed: dict[str, float] = field(default_factory=dict)  # the inputs that have one value
    categories: dict[str, list[str]] = field(default_factory=dict)  # a code indexes its input's list
    groups: np.ndarray | None = None  # rows with one code stay on one side of any split
    rows: np.ndarray | None = None  # the row numbers in the file, for messages
    noisy: bool | None = None  # whether the labels are simulated; None if only they can tell

    def __len__(self) -> int:
        return len(self.price)

    def take(self, index: np.ndarray | slice) -> "Dataset":
        changes = {key: {n: c[index] for n, c in getattr(self, key).items()} for key in _NAMED_COLUMNS}
        changes |= {key: getattr(self, key)[index] for key in _COLUMNS if getattr(self, key) is not None}
        return replace(self, **changes)  # type: ignore[arg-type]

    def split(self, share: float, seed: int) -> tuple["Dataset", "Dataset"]:
        """The rows to keep and about `share` of them to hold out, with no group on both sides.

        Sampled labels have no groups and lose their last rows, as a Sobol sequence's start is evenly spread.
        """
        if self.groups is None:
            kept = len(self) - int(share * len(self))
            return self.take(slice(kept)), self.take(slice(kept, None))
        codes = np.random.default_rng(seed).permutation(np.unique(self.groups))
        held = np.isin(self.groups, codes[: int(share * len(codes))])
        return self.take(~held), self.take(held)

    def save(self, path: Path) -> None:
        arrays = {f"{key}/{name}": c for key in _NAMED_COLUMNS for name, c in getattr(self, key).items()}
        arrays |= {key: getattr(self, key) for key in _COLUMNS if getattr(self, key) is not None}
        names = {key: list(getattr(self, key)) for key in _NAMED_COLUMNS}
        facts = {"fixed": self.fixed, "categories": self.categories, "noisy": self.noisy}
        write_tensors(path, arrays, {"names": names, "facts": facts})

    @classmethod
    def load(cls, path: Path) -> "Dataset":
        arrays, saved = read_tensors(path)
        named = {key: {n: arrays[f"{key}/{n}"] for n in names} for key, names in saved["names"].items()}
        return cls(**named, **{key: arrays[key] for key in _COLUMNS if key in arrays}, **saved["facts"])  # type: ignore[arg-type]
