"""What a pricer gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from asymcli.core.box import Column
from asymcli.core.quantity import Quantity


@dataclass(frozen=True)
class Prices:
    price: Column
    derivatives: dict[str, Column] = field(default_factory=dict)  # by input name
    std: Column | None = None  # the standard error, where it is known

    def columns(self) -> dict[str, Column]:
        """By the name of their quantity, and `std`."""
        slopes = {Quantity(name).name: column for name, column in self.derivatives.items()}
        return {"price": self.price} | slopes | ({} if self.std is None else {"std": self.std})

    @classmethod
    def of(cls, columns: Mapping[str, Column]) -> "Prices":
        slopes = {name: column for key, column in columns.items() for name in Quantity.named(key).inputs}
        return cls(columns["price"], slopes, columns.get("std"))


@dataclass(frozen=True)
class Block:
    """The labels of consecutive rows."""

    start: int
    prices: Prices
    seconds: float  # that the pricer spent on them
    offered: tuple[str, ...] = ()  # the derivatives that the pricer gives unasked
    files: dict[str, str] = field(default_factory=dict)  # hashes of code that was only seen once it ran
    calls: int = 0  # of the pricer, bumps and retries included
    cause: str = ""  # why some rows are NaN, if failures are skipped

    @property
    def stop(self) -> int:
        return self.start + len(self.prices.price)

    @property
    def seconds_per_row(self) -> float:
        return self.seconds / len(self.prices.price)
