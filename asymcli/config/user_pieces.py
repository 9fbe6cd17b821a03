"""The keys of the `structure` block for a product's levels and dates. One that is left out is probed for."""

from collections.abc import Iterator, Sequence
from math import isfinite
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from asymcli.core import capacity
from asymcli.core.roles import Roles
from asymcli.core.settings import Number, Settings
from asymcli.structure import Level, Schedule


def _parsed(written: float | str) -> tuple[float, str | None]:
    """A level's weight and input, from `80`, `strike` or `0.7 * strike`."""
    weights, names = [], []
    for factor in str(written).split("*"):
        try:
            weights.append(float(factor))
        except ValueError:
            names.append(factor.strip())
    weight = weights[0] if weights else 1.0
    if len(weights) > 1 or len(names) > 1 or not isfinite(weight) or (names and not weight):
        raise ValueError(
            f"expected a number, an input, or a multiple such as 0.7 * strike, not {written!r:.60}"
        )
    return weight, names[0] if names else None


def _readable(written: float | str) -> float | str:
    return Level("", *_parsed(written)).written()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Levels = dict[
    str,
    Annotated[
        tuple[Annotated[Number | str, AfterValidator(_readable)], ...],
        BeforeValidator(_listed),
        Field(max_length=capacity.LEVELS),
    ],
]
Dates = dict[str, Annotated[tuple[Number, ...], BeforeValidator(_listed), Field(max_length=capacity.DATES)]]


class PieceSettings(Settings):
    levels: Levels | None = None
    barriers: Levels | None = None
    dates: Dates | None = None
    at_date: Literal["before", "after"] | None = None
    expiry: Annotated[dict[str, Number], Field(max_length=1)] | None = None

    def time_input(self, inputs: Sequence[str]) -> str | None:
        return (
            next(iter(self.expiry or ()), None)
            or Roles.of(inputs).maturity
            or next(iter(self.dates or ()), None)
        )

    def end_of(self, time: str) -> float:
        return (self.expiry or {}).get(time, 0.0)

    def all_levels(self, inputs: Sequence[str]) -> tuple[Level, ...]:
        """A date along an input that is not the time breaks the price just as a barrier does."""
        elsewhere = {
            name: dates for name, dates in (self.dates or {}).items() if name != self.time_input(inputs)
        }
        barriers = [*_each(self.barriers), *_each(elsewhere)]
        return tuple(
            Level(*each, each in barriers) for each in dict.fromkeys([*_each(self.levels), *barriers])
        )

    def schedule(self, inputs: Sequence[str]) -> Schedule | None:
        time = self.time_input(inputs)
        if time is None or not (self.levels or self.barriers or self.dates):
            return None
        expiry = self.end_of(time)
        dates = set((self.dates or {}).get(time, ()))
        before = None if self.at_date is None else self.at_date == "before"
        return Schedule(time, tuple(sorted(dates, reverse=bool(expiry))), expiry, before)

    def named_inputs(self) -> list[tuple[str, str]]:
        """Each input that a key names, with that key."""
        named = [
            (key, name)
            for key in ("levels", "barriers", "dates", "expiry")
            for name in getattr(self, key) or ()
        ]
        return named + [
            (f"{key}.{axis}", name)
            for key in ("levels", "barriers")
            for axis, _, name in _each(getattr(self, key))
            if name is not None
        ]

    def misplaced(self, inputs: Sequence[str]) -> Iterator[str]:
        for key in ("levels", "barriers"):
            for axis, _, name in _each(getattr(self, key)):
                if name == axis:
                    yield f"structure.{key}.{axis}: an input cannot be a level of itself"
        if schedule := self.schedule(inputs):
            for date in schedule.dates:
                if schedule.until(schedule.expiry, {schedule.input: date}) < 0:
                    yield f"structure.dates.{schedule.input}: {date:g} is past expiry, at {schedule.expiry:g}"


def _each(levels: Levels | Dates | None) -> Iterator[tuple[str, float, str | None]]:
    return ((axis, *_parsed(value)) for axis, values in (levels or {}).items() for value in values)
