"""The base of every config block. Each part of the package declares its own settings on it."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _refuse_flag(value: Any) -> Any:
    # pydantic would read `true` as 1.
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


Number = Annotated[float, BeforeValidator(_refuse_flag)]
Whole = Annotated[int, BeforeValidator(_refuse_flag)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[Whole, Field(gt=0)]


class Settings(BaseModel):
    """Immutable, with no unknown key and no NaN or infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
