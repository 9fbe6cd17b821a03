"""The `structure` block: what a user knows about a price. A key that is left out is probed for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import isfinite
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from asymcli.core import capacity
from asymcli.core.box import Box
from asymcli.core.errors import suggestion
from asymcli.core.names import Roles, vectors_among
from asymcli.core.settings import Number, Positive, Settings, Whole
from asymcli.pricers.options import vanilla_structure
from asymcli.structure import (
    OPTION_INPUTS,
    BasketKind,
    Formula,
    Level,
    Option,
    Rounding,
    Schedule,
    Structure,
    Term,
    intrinsic,
)

_BASKET = re.compile(r"\s*(min|max|mean|sum)\s*\((.*)\)\s*")
_SIGNS = re.compile(r"(?<![0-9.][eE])([+-])")  # but not that of an exponent
_CONDITION = re.compile(r"(.+?)\s*(<=|>=)\s*(.+)")

_LISTS = ("scales_with", "increasing", "decreasing", "convex")
_HESTON = ("v0", "kappa", "long_var", "vol_of_vol", "rho")
_NEEDS = {"european": OPTION_INPUTS, "american": OPTION_INPUTS, "knock_out": ("spot", "barrier")}
_BREAKS = ("levels", "barriers", "dates")
_OF_ALL_OUTPUTS = (*_BREAKS, "at_barrier", "at_date", "expiry", "rounding", "exchangeable", "unused")


def _multiple(written: float | str) -> tuple[float, str | None]:
    """A weight and an input, from `80`, `strike` or `0.7 * strike`."""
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


def _level(axis: str, written: float | str, inputs: Sequence[str]) -> Level:
    """An axis that is neither an input nor a basket stays as it is, to be reported as an unknown input."""
    plain, call = Level(axis, *_multiple(written)), _BASKET.fullmatch(axis)
    if axis in inputs:
        return plain
    if call:
        signed = [("+", term) for term in call[2].split(",")]
    else:
        parts = _SIGNS.split(axis if axis.lstrip().startswith("-") else f"+{axis}")[1:]
        signed = list(zip(parts[::2], parts[1::2], strict=True))
    members = []
    for sign, term in signed:
        try:
            weight, name = _multiple(term)
        except ValueError:
            return plain
        if name is None:
            return plain
        names = vectors_among([name], inputs).get(name, [name]) if call else [name]
        members += [(each, -weight if sign == "-" else weight) for each in names]
    if len(dict(members)) < max(len(members), 2):
        return plain
    if call and call[1] == "mean":
        members = [(name, weight / len(members)) for name, weight in members]
    kind: BasketKind = call[1] if call and call[1] in ("min", "max") else "sum"  # type: ignore[assignment]
    return Level.of_basket(kind, tuple(members), plain.weight, plain.input)


def _readable(written: float | str) -> float | str:
    return Level("", *_multiple(written)).written()


def _is_condition(text: str) -> str:
    if not (found := _CONDITION.fullmatch(text)):
        raise ValueError(f"expected the side that includes a barrier, as in spot <= 70, not {text!r:.60}")
    _multiple(found[3])
    return text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Listed = BeforeValidator(_listed)
"""One item may stand for a list of it."""

_Places = Annotated[tuple[Annotated[Number | str, AfterValidator(_readable)], ...], Listed]
_Names = Annotated[tuple[str, ...], Listed]


def _each(written: Mapping[str, Sequence[float | str]] | None, inputs: Sequence[str]) -> list[Level]:
    return [_level(axis, value, inputs) for axis, values in (written or {}).items() for value in values]


class Bounds(Settings):
    """The bounds on the price, each a number or an input's name."""

    lower: Number | str | None = None
    upper: Number | str | None = None


class RoundingSettings(Settings):
    """The fields of `structure.Rounding`, for one input."""

    per_unit: Positive
    to: Literal["nearest", "up", "down"] = "nearest"
    ties: Literal["even", "up", "down"] = "even"
    slack: Annotated[Number, Field(ge=0, lt=0.5)] = 0.0


def _alike(groups: tuple[tuple[str, ...], ...]) -> tuple[tuple[str, ...], ...]:
    names = [name for group in groups for name in group]
    if len(groups) == 1 or not all(groups) or len(set(map(len, groups))) > 1:
        raise ValueError("expected two or more groups of the same length, as in [[s1, v1], [s2, v2]]")
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"'{twice[0]}' is listed twice")
    return groups


class StructureSettings(Settings):
    """The whole block. A key that is None is found by probing, or from a file's rows."""

    # Where the price is not smooth, along an input or a basket such as `min(s1, s2)`.
    levels: dict[str, Annotated[_Places, Field(max_length=capacity.LEVELS)]] | None = None
    barriers: dict[str, Annotated[_Places, Field(max_length=capacity.LEVELS)]] | None = None
    at_barrier: Annotated[tuple[Annotated[str, AfterValidator(_is_condition)], ...], Listed] | None = None
    dates: dict[str, Annotated[_Places, Field(max_length=capacity.DATES)]] | None = None
    at_date: Literal["before", "after"] | None = None
    expiry: Annotated[dict[str, Number], Field(max_length=1)] | None = None

    scales_with: tuple[str, ...] = ()
    degree: Annotated[Whole, Field(ge=-4, le=4)] | None = None
    bounds: Bounds = Field(default_factory=Bounds)
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    convex: tuple[str, ...] = ()
    european: Option | None = None
    american: Option | None = None
    knock_out: Literal["down", "up"] | None = None
    exchangeable: Annotated[tuple[_Names, ...], AfterValidator(_alike)] | None = None
    rounding: dict[str, RoundingSettings] | None = None
    unused: _Names | None = None

    def of_all_outputs(self) -> "StructureSettings":
        """The keys that hold for every output of a pricer, and not only for the first."""
        return self.model_construct(**{key: getattr(self, key) for key in _OF_ALL_OUTPUTS})

    def time_input(self, inputs: Sequence[str]) -> str | None:
        """The input that measures time, if the config or its name says which."""
        names = [*(self.expiry or ()), Roles.of(inputs).maturity, *(self.dates or ())]
        return next(filter(None, names), None)

    def end_of(self, time: str) -> float:
        """The value of the time input at expiry."""
        return (self.expiry or {}).get(time, 0.0)

    def all_levels(self, inputs: Sequence[str]) -> tuple[Level, ...]:
        """Levels and barriers. A date that moves, or lies along another input, counts as a barrier."""
        time, sides = self.time_input(inputs), self._sides(inputs)
        barriers = _each(self.barriers, inputs)
        for date in _each(self.dates, inputs):
            if date.axis != time or date.input:
                barriers.append(date)
            if date.axis == time and self.at_date:
                is_above = (self.at_date == "before") == (not self.end_of(date.axis))
                sides.setdefault(date, 1.0 if is_above else -1.0)
        return tuple(
            replace(level, barrier=level in barriers, side=sides.get(level, 0.0))
            for level in dict.fromkeys([*_each(self.levels, inputs), *barriers])
        )

    def schedule(self, inputs: Sequence[str]) -> Schedule | None:
        """The time input and its fixed dates; None if there are no levels or dates to time."""
        time = self.time_input(inputs)
        if time is None or not (self.levels or self.barriers or self.dates):
            return None
        expiry = self.end_of(time)
        dates = {date for date in (self.dates or {}).get(time, ()) if not isinstance(date, str)}
        before = None if self.at_date is None else self.at_date == "before"
        return Schedule(time, tuple(sorted(dates, reverse=bool(expiry))), expiry, before)

    def _misplaced(self, inputs: Sequence[str]) -> Iterator[str]:
        """The levels, sides and dates that cannot be."""
        for key in _BREAKS:
            for level in _each(getattr(self, key), inputs):
                if level.input in level.underlyings:
                    yield f"structure.{key}.{level.axis}: an input cannot be a level of itself"
        known = {replace(level, barrier=False, side=0.0) for level in self.all_levels(inputs)}
        for level in self._sides(inputs).keys() - known:
            yield f"structure.at_barrier: there is no barrier of {level.axis} at {level.written()}"
        if schedule := self.schedule(inputs):
            for date in schedule.dates:
                if schedule.until(schedule.expiry, {schedule.input: date}) < 0:
                    yield f"structure.dates.{schedule.input}: {date:g} is past expiry, at {schedule.expiry:g}"

    def _sides(self, inputs: Sequence[str]) -> dict[Level, float]:
        conditions = filter(None, map(_CONDITION.fullmatch, self.at_barrier or ()))
        return {_level(each[1], each[3], inputs): 1.0 if each[2] == ">=" else -1.0 for each in conditions}

    def added_to(self, declared: Structure, inputs: Sequence[str]) -> Structure:
        """What the pricer has `declared`, with what this block adds."""
        own = Structure(
            lower=_bound(self.bounds.lower),
            upper=_bound(self.bounds.upper),
            **{key: getattr(self, key) for key in _LISTS},
        )
        parts = (declared, self._model_free(inputs), own)
        merged: dict[str, Any] = {
            key: tuple(dict.fromkeys(item for part in parts for item in getattr(part, key)))
            for key in (*_LISTS, "lower", "upper")
        }
        replacing = ("degree", *_NEEDS, "exchangeable", "unused")
        merged |= {key: value for key in replacing if (value := getattr(self, key)) is not None}
        levels = self.all_levels(inputs) + (declared.levels if self.levels is None else ())
        merged["levels"] = tuple(dict.fromkeys(levels))
        merged["schedule"] = (self.dates is None and declared.schedule) or self.schedule(inputs)
        if self.rounding is not None:
            merged["rounding"] = tuple(Rounding(name, **dict(each)) for name, each in self.rounding.items())
        if not declared.dynamics and set(inputs) >= {*OPTION_INPUTS, *_HESTON}:  # the names declare it
            merged["dynamics"] = "rough-heston" if "hurst" in inputs else "heston"
        return replace(declared, asymptotes=parts[1].asymptotes | declared.asymptotes, **merged)

    def _model_free(self, inputs: Sequence[str]) -> Structure:
        """What follows from `european` or `american` under any dynamics. A rate that is no input is 0."""

        def known(formulas: Sequence[Formula]) -> Any:
            return tuple(
                tuple(term if term.discount in inputs else term._replace(discount=None) for term in formula)
                for formula in formulas
            )

        option = self.european or self.american
        if option is None:
            return Structure()
        slope: dict[str, Any] = {"decreasing" if option == "call" else "increasing": ("strike",)}
        in_strike = Structure(convex=("strike",), **slope)
        if self.american:
            return replace(in_strike, lower=((), intrinsic(option, discounted=False)))
        vanilla = vanilla_structure(option, Box({}))
        asymptotes = {axis: known(lines) for axis, lines in vanilla.asymptotes.items()}
        return replace(
            in_strike, lower=known(vanilla.lower), upper=known(vanilla.upper), asymptotes=asymptotes
        )

    def unknown_inputs(self, inputs: Sequence[str]) -> Iterator[str]:
        """A message for each input that the block names or needs, and that is not among `inputs`."""
        named = [(key, name) for key in _LISTS for name in getattr(self, key)]
        named += [(f"bounds.{side}", bound) for side, bound in self.bounds if isinstance(bound, str)]
        named += [("exchangeable", name) for group in self.exchangeable or () for name in group]
        named += [(key, name) for key in ("rounding", "unused") for name in getattr(self, key) or ()]
        named += [("expiry", name) for name in self.expiry or ()]
        for key in _BREAKS:
            for axis, values in (getattr(self, key) or {}).items():
                named += [(key, name) for name in _level(axis, 0.0, inputs).underlyings]
                named += [(f"{key}.{axis}", name) for _, name in map(_multiple, values) if name is not None]
        for key, name in named:
            if name not in inputs:
                yield f"structure.{key}: '{name}' is not a numeric input; {suggestion(name, inputs)}"
        for key, needed in _NEEDS.items():
            if getattr(self, key) and (missing := [name for name in needed if name not in inputs]):
                yield f"structure.{key}: needs an input named {' and one named '.join(missing)}"

    def contradictions(self, declared: Structure, inputs: Sequence[str]) -> Iterator[str]:
        """A message for each conflict within the block, or with what a built-in pricer has `declared`."""
        full = self.added_to(declared, inputs)
        yield from self._misplaced(inputs)
        for key in ("scales_with", "degree", *_NEEDS) if declared != Structure() else ():
            if getattr(full, key) != getattr(declared, key):
                yield f"structure.{key}: the pricer declares this itself, and differently"
        for name in set(full.unused).intersection(chain(*full.exchangeable)):
            yield f"structure.unused: {name} is also exchangeable; leave it out of those groups"
        if self.european and self.american:
            yield "structure: an option is european or american, not both"
        if self.degree is not None and not full.scales_with:
            yield "structure.degree: means nothing without scales_with"
        for name in (*self.increasing, *self.decreasing):
            if name in full.increasing and name in full.decreasing:
                yield f"structure: the price is declared both increasing and decreasing in {name}"
        lower, upper = self.bounds.lower, self.bounds.upper
        if isinstance(lower, float) and isinstance(upper, float) and lower >= upper:
            yield f"structure.bounds: the lower bound, {lower:g}, must be below the upper, {upper:g}"
        for side, bound in self.bounds:
            if bound and full.scales_with and int(bound in full.scales_with) != full.degree:
                yield f"structure.bounds.{side}: {bound} does not scale as the price does (see scales_with)"


def _bound(bound: float | str | None) -> tuple[Formula, ...]:
    if bound is None:
        return ()
    return ((Term(1.0, bound),) if isinstance(bound, str) else (Term(bound),) if bound else (),)
