"""The base of every config block. Each part of the package declares its own settings on it."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


def _refuse_flag(value: Any) -> Any:
    # pydantic would read `true` as 1.
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError(f"the range is reversed or empty: {pair[0]:g} must be below {pair[1]:g}")
    return pair


Number = Annotated[float, BeforeValidator(_refuse_flag)]
Whole = Annotated[int, BeforeValidator(_refuse_flag)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[Whole, Field(gt=0, lt=10**18)]  # arrays are sized by 64-bit integers
Range = Annotated[tuple[Number, Number], AfterValidator(_ascending)]


class Settings(BaseModel):
    """Immutable, with no unknown key and no NaN or infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        self.model_rebuild()  # pydantic 2.11 cannot dump an unpickled block whose class was never built
        super().__setstate__(state)
