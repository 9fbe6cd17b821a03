"""Labelled points: what a fit learns from and what validation scores against."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from asymcli.core.box import Column, row_hashes
from asymcli.core.names import Quantity, Roles
from asymcli.core.noise import Noise
from asymcli.core.streams import Stream, generator
from asymcli.system.tensors import Arrays, read_tensors, write_tensors

_NAMED_COLUMNS = ("inputs", "derivatives", "second_derivatives")
_COLUMNS = ("price", "std", "groups", "rows")
_OF_OUTPUT = ("output", "price", "derivatives", "second_derivatives", "std", "noise")


@dataclass(frozen=True)
class Dataset:
    """Points with their prices, and perhaps derivatives and standard errors, as columns."""

    inputs: dict[str, Column]  # those that vary; a category's column holds its codes, as floats
    price: Column
    derivatives: dict[str, Column] = field(default_factory=dict)  # by input name
    second_derivatives: dict[str, Column] = field(default_factory=dict)  # for validation only
    std: Column | None = None  # each price's standard error
    fixed: dict[str, float] = field(default_factory=dict)  # the inputs that have one value
    categories: dict[str, list[str]] = field(default_factory=dict)  # a code indexes its input's list
    groups: np.ndarray | None = None  # rows with one code stay on one side of any split
    rows: np.ndarray | None = None  # the row numbers in the file, for messages
    noise: Noise = field(default_factory=Noise)
    # Of several outputs: the one that these columns belong to, and the others' columns, without inputs.
    output: str = "price"
    others: dict[str, "Dataset"] = field(default_factory=dict)
    # Known only to a fit: the inputs that were drawn along a history, and those whose domain is above zero.
    tied: frozenset[str] = frozenset()
    positive: frozenset[str] = frozenset()

    def __len__(self) -> int:
        return len(self.price)

    @property
    def point(self) -> dict[str, Any]:
        """Every input, as a formula takes them: a number for each fixed one, and else a column."""
        return self.fixed | self.inputs

    @property
    def residuals(self) -> int:
        """How many prices and first derivatives there are to fit."""
        return len(self) * (1 + len(self.derivatives))

    @property
    def numeric(self) -> list[str]:
        return [name for name in self.inputs if name not in self.categories]

    @property
    def roles(self) -> Roles:
        return Roles.of([*self.fixed, *self.numeric])

    def columns(self) -> dict[str, Column]:
        """The labels by the name of their quantity."""
        first = {Quantity(name).name: column for name, column in self.derivatives.items()}
        second = {Quantity(name, name).name: column for name, column in self.second_derivatives.items()}
        return {"price": self.price} | first | second

    def take(self, index: np.ndarray | slice) -> "Dataset":
        changes: dict[str, Any] = {
            key: {n: c[index] for n, c in getattr(self, key).items()} for key in _NAMED_COLUMNS
        }
        changes |= {key: getattr(self, key)[index] for key in _COLUMNS if getattr(self, key) is not None}
        changes["others"] = {name: other.take(index) for name, other in self.others.items()}
        return replace(self, **changes)

    def thinned(self, most: int) -> "Dataset":
        """At most so many rows, evenly spaced."""
        return self.take(slice(None, None, 1 + len(self) // most))

    def of_output(self, name: str) -> "Dataset":
        """The same rows with that output's columns in front. It is this one if there is no such other."""
        if name not in self.others:
            return self
        own = Dataset({}, **{key: getattr(self, key) for key in _OF_OUTPUT})
        others = {key: each for key, each in self.others.items() if key != name} | {self.output: own}
        return replace(self, others=others, **{key: getattr(self.others[name], key) for key in _OF_OUTPUT})

    def prices_only(self) -> "Dataset":
        others = {name: other.prices_only() for name, other in self.others.items()}
        return replace(self, derivatives={}, second_derivatives={}, groups=None, others=others)

    def hashes(self, names: Iterable[str] | None = None) -> np.ndarray:
        """Of each row's inputs: all of them, or those named, in that order."""
        return row_hashes([self.inputs[name] for name in names or self.inputs])

    def distinct(self) -> "Dataset":
        """The first row at each point."""
        return self.take(np.sort(np.unique(self.hashes(), return_index=True)[1]))

    def joined(self, *others: "Dataset") -> "Dataset":
        """These rows and then the others', with the columns that all have."""
        parts = (self, *(other.of_output(self.output) for other in others))
        changes: dict[str, Any] = {
            key: {
                name: np.concatenate([getattr(part, key)[name] for part in parts])
                for name in getattr(self, key)
                if all(name in getattr(part, key) for part in parts)
            }
            for key in _NAMED_COLUMNS
        }
        for key in _COLUMNS:
            columns = [getattr(part, key) for part in parts]
            if any(column is None for column in columns):
                changes[key] = None
            elif key == "groups":  # each part's codes stay its own
                starts = np.cumsum([0, *(column.max(initial=0) + 1 for column in columns)])
                changes[key] = np.concatenate(list(map(np.add, columns, starts)))
            else:
                changes[key] = np.concatenate(columns)
        changes["others"] = {
            name: own.joined(*(part.others[name] for part in parts[1:]))
            for name, own in self.others.items()
            if all(name in part.others for part in parts)
        }
        return replace(self, **changes)

    def split(self, share: float, seed: int) -> tuple["Dataset", "Dataset"]:
        """The rows to keep and about `share` of them to hold out.

        Sampled labels lose their last rows, as a Sobol sequence's start is evenly spread. A file's are split
        by group, and every input still varies, and every category's value is found, in the rows kept.
        """
        if self.groups is None or not share:
            kept = len(self) - int(share * len(self))
            return self.take(slice(kept)), self.take(slice(kept, None))
        order = generator(Stream.HELD_OUT, seed).permutation(np.unique(self.groups))
        rank = np.empty(self.groups.max() + 1, np.int64)
        rank[order] = np.arange(len(order))
        last_first = np.argsort(-rank[self.groups], kind="stable")
        needed: list[int] = []
        for name, column in self.inputs.items():
            values = column[last_first]
            kinds = values if name in self.categories else values == values[0]
            needed.extend(self.groups[last_first[np.unique(kinds, return_index=True)[1]]])
        held = np.isin(self.groups, order[~np.isin(order, needed)][: max(int(share * len(order)), 1)])
        return self.take(~held), self.take(held)

    def save(self, path: Path) -> None:
        arrays: Arrays = {}
        write_tensors(path, arrays, self._described(arrays, ""))

    def _described(self, arrays: Arrays, prefix: str) -> dict[str, Any]:
        arrays |= {f"{prefix}{key}/{n}": c for key in _NAMED_COLUMNS for n, c in getattr(self, key).items()}
        arrays |= {prefix + key: getattr(self, key) for key in _COLUMNS if getattr(self, key) is not None}
        facts = {"fixed": self.fixed, "categories": self.categories, "output": self.output}
        return {
            "names": {key: list(getattr(self, key)) for key in _NAMED_COLUMNS},
            "facts": facts | {"noise": asdict(self.noise)},
            "others": {name: each._described(arrays, f"{name}:") for name, each in self.others.items()},
        }

    @classmethod
    def load(cls, path: Path) -> "Dataset":
        return cls._built(*read_tensors(path), "")

    @classmethod
    def _built(cls, arrays: Arrays, saved: dict[str, Any], prefix: str) -> "Dataset":
        named = {
            key: {n: arrays[f"{prefix}{key}/{n}"] for n in names} for key, names in saved["names"].items()
        }
        columns = {key: arrays[prefix + key] for key in _COLUMNS if prefix + key in arrays}
        facts = saved["facts"]
        if "noisy" in facts:  # format 1
            facts["noise"] = asdict(Noise.declared(columns.get("std"), simulated=facts.pop("noisy")))
        others = {
            name: cls._built(arrays, each, f"{name}:") for name, each in saved.get("others", {}).items()
        }
        return cls(noise=Noise(**facts.pop("noise")), others=others, **named, **columns, **facts)  # type: ignore[arg-type]
