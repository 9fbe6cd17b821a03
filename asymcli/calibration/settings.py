"""The keys of `calibrate`: the facts that a file lacks, and what to fit."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from asymcli.core.settings import Number, Positive, Range, Settings

HIGHEST_RATE = 0.6  # anything above is in per cent


def _decimal(rate: float) -> float:
    if abs(rate) > HIGHEST_RATE:
        raise ValueError(f"expected a decimal: write {rate / 100:g} for {rate:g}%")
    return rate


Rate = Annotated[Number, AfterValidator(_decimal)]
DateOrder = Literal["day-first", "month-first"]
Output = Literal["call", "put", "vol"]


class CalibrationSettings(Settings):
    date: str | int | None = None
    expiry: str | int | None = None
    dates: DateOrder | None = None
    spot: Positive | None = None
    rate: Rate | None = None
    dividend: Rate | None = None
    quote: Literal["price", "vol"] | None = None
    exercise: Literal["european", "american"] | None = None
    maturity: Range | None = None
    min_delta: Annotated[Number, Field(ge=0, lt=0.5)] | None = None
    weights: Literal["equal", "spread"] = "equal"
    fix: dict[str, Number | str] = Field(default_factory=dict)
    start: dict[str, Number] = Field(default_factory=dict)
    output: Output | None = None
