"""Each mechanism that decides something, taken out in turn."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

Case = tuple[str, Hashable]  # a family, and one of its products
Removal = Callable[[], AbstractContextManager]


class Study(NamedTuple):
    """`measure` takes a case and a seed, and gives a positive number for each of the `figures`."""

    measure: Callable[[Case, int], Sequence[float]]
    figures: list[str]
    mechanisms: dict[str, tuple[list[Case], Removal]]


def without(target: str, stand_in: object) -> Removal:
    return partial(patch, f"asymcli.{target}", stand_in)


def nothing(*_: object, **__: object) -> tuple:
    return ()
