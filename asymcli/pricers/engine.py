"""A pricer made ready to label blocks of rows, here or on another machine, and what it gives back."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from asymcli.core.box import Column, Points, describe_row
from asymcli.core.errors import PricerError
from asymcli.core.names import Quantity, column_name

if TYPE_CHECKING:
    from asymcli.pricers.base import Pricer

BLOCK_SECONDS = 0.5  # about the work that a kill may lose on each worker
LARGEST_BLOCK = 2048
BATCHES = (1, 8, 64, 512, 4096)


@dataclass(frozen=True)
class Prices:
    """A pricer's results, each of shape (points,). With several outputs, `others` has all but the first."""

    price: Column
    derivatives: dict[str, Column] = field(default_factory=dict)  # by input name
    std: Column | None = None  # the standard error, where it is known
    others: dict[str, "Prices"] = field(default_factory=dict)

    def columns(self) -> dict[str, Column]:
        """By the name of their quantity, and `std`; and another output's as `put/price`, `put/std`."""
        slopes = {Quantity(name).name: column for name, column in self.derivatives.items()}
        own = {"price": self.price} | slopes | ({} if self.std is None else {"std": self.std})
        for name, other in self.others.items():
            own |= {f"{name}/{key}": column for key, column in other.columns().items()}
        return own

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Prices":
        """The inverse of `columns`."""
        slopes = {name: column for key, column in columns.items() for name in Quantity.named(key).inputs}
        names = [key.removesuffix("/price") for key in columns if key.endswith("/price")]
        others = {
            name: cls.of(_under(columns, f"{name}/")) for name in names if not Quantity.named(name).order
        }
        return cls(columns["price"], slopes, columns.get("std"), others)

    def named(self, outputs: Sequence[str]) -> dict[str, Column]:
        """The columns as users name them: with `outputs`, as `put`, `put.d_spot` and `put.std`."""
        if not outputs:
            return self.columns()
        parts = self.others | {outputs[0]: replace(self, others={})}
        columns = {name: parts[name].columns() for name in outputs if name in parts}
        return {column_name(name, key): column for name in columns for key, column in columns[name].items()}

    @classmethod
    def of_named(cls, columns: Mapping[str, Column], outputs: Sequence[str]) -> "Prices":
        """The inverse of `named`. Every output must be among the columns."""
        if not outputs:
            return cls.of(columns)
        parts = {name: cls.of(_under(columns, f"{name}.") | {"price": columns[name]}) for name in outputs}
        return replace(parts.pop(outputs[0]), others=parts)


def _under(columns: Mapping[str, Column], prefix: str) -> dict[str, Column]:
    return {key.removeprefix(prefix): column for key, column in columns.items() if key.startswith(prefix)}


@dataclass(frozen=True)
class Block:
    """The labels of rows that were priced together."""

    prices: Prices
    seconds: float  # that the pricer spent on them
    offered: tuple[str, ...] = ()  # the derivatives that the pricer gives unasked
    files: dict[str, str] = field(default_factory=dict)  # hashes of code that was only seen once it ran
    calls: int = 0  # of the pricer, bumps and retries included
    cause: str = ""  # why some rows are NaN, if failures are skipped

    @property
    def seconds_per_row(self) -> float:
        return self.seconds / len(self.prices.price)


@dataclass(frozen=True)
class Engine:
    """Labels blocks of rows with a pricer, and can be sent to another machine.

    This one calls the pricer in its own process. Subclasses call a user's function, program or grid.
    """

    pricer: "Pricer"

    @property
    def per_call(self) -> Collection[str]:
        """The inputs that may differ among the rows of one call."""
        return self.pricer.per_call

    @property
    def timing_batches(self) -> tuple[int, ...]:
        """The batch sizes to time in turn, up to one at which the pricer is at its quickest."""
        return BATCHES

    def identity(self) -> Any:
        """JSON data that changes whenever the labels could. It is the key of their cache."""
        return self.pricer.model_dump(mode="json", exclude={"cost"})

    def block_stop(self, start: int, seconds_per_row: float | None) -> int:
        """Where the block that begins at `start` ends, given the pace so far."""
        size = int(np.clip(BLOCK_SECONDS / self.pricer.seconds_per_label(), 1, LARGEST_BLOCK))
        return next_multiple(start, size)

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """An engine for rows that share these values of the pricer's `parameters`, such as text."""
        return replace(self, pricer=self.pricer.with_settings(settings))

    def run(self, points: Points, noise: Column | None, derivatives: Sequence[str]) -> Block:
        """Training labels if there is `noise`, else reference prices."""
        pricer, began = self.pricer, time.perf_counter()
        prices = (
            pricer.price(points, derivatives) if noise is None else pricer.label(points, noise, derivatives)
        )
        seconds = max(time.perf_counter() - began, 1e-9)
        for name, column in prices.columns().items():
            if not np.isfinite(column).all():
                row = int(np.argmin(np.isfinite(column)))
                where = describe_row(points, row)
                raise PricerError(f"the {pricer.type} pricer gave {name} = {column[row]} at {where}")
        return Block(prices, seconds, calls=len(call_ends(points, pricer.per_call)))


def call_ends(points: Points, per_call: Collection[str]) -> list[int]:
    """Where each run of rows that differ only in the `per_call` inputs ends."""
    count = len(next(iter(points.values())))
    changes = np.full(max(count - 1, 0), not per_call)
    for name in points.keys() - set(per_call) if per_call else ():
        changes |= points[name][1:] != points[name][:-1]
    return [*(np.flatnonzero(changes) + 1).tolist(), count]


def next_multiple(start: int, size: int) -> int:
    """The next multiple of the largest power of two within `size`."""
    step = 1 << (size.bit_length() - 1)
    return (start // step + 1) * step
