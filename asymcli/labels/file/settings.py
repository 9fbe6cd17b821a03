"""The `data` block of a config."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from asymcli.core import capacity
from asymcli.core.errors import suggestion
from asymcli.core.settings import Number, Range, Settings

# YAML reads a column named 2024 as a number.
Name = Annotated[
    str, BeforeValidator(lambda name: str(name) if type(name) is int else name), Field(min_length=1)
]


def _nonzero(scale: float) -> float:
    if scale == 0:
        raise ValueError("a scale cannot be zero")
    return scale


class DerivativeColumn(Settings):
    """The derivative is the column times `scale`."""

    column: Name
    scale: Annotated[Number, AfterValidator(_nonzero)] = 1.0

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str | int) else value


class DataSettings(Settings):
    """The file of prices, and which of its columns holds what."""

    file: Path
    inputs: Annotated[tuple[Name, ...], Field(min_length=1, max_length=capacity.INPUTS)]
    categories: Annotated[tuple[Name, ...], Field(max_length=capacity.INPUTS)] = ()
    price: Name = "price"
    derivatives: dict[str, DerivativeColumn | None] = Field(default_factory=dict)  # None ignores d_<input>
    std: Name | None = None
    group: Name | None = None
    price_range: Range | None = None
    test: Path | None = None
    output: str | None = Field(default=None, exclude=True)  # one of the config's `outputs`, which sets it

    def of_output(self, name: str, *, is_first: bool) -> "DataSettings":
        """Its columns are `put`, `put.d_spot` and `put.std`. Any that the block names are the first's."""
        named: dict[str, Any] = {} if is_first else {"derivatives": {}, "std": None, "price_range": None}
        return self.model_copy(update={"price": name, "output": name, **named})

    def numeric_inputs(self) -> list[str]:
        """A category may be listed among `inputs` as well."""
        return [name for name in self.inputs if name not in self.categories]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        numeric = self.numeric_inputs()
        for name in self.derivatives:
            if name not in numeric:
                raise ValueError(f"derivatives: '{name}' is not a numeric input; {suggestion(name, numeric)}")
        columns = [*numeric, *self.categories, self.price, *([self.std] if self.std else [])]
        columns += [given.column for given in self.derivatives.values() if given]
        for name in columns:
            if columns.count(name) > 1:
                raise ValueError(f"the column '{name}' is used twice")
        return self
