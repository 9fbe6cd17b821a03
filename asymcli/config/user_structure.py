"""The `structure` block: what a user knows about a function's or a file's prices."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from asymcli.config.user_pieces import Listed, PieceSettings
from asymcli.core.box import Box
from asymcli.core.errors import suggestion
from asymcli.core.settings import Number, Positive, Settings, Whole
from asymcli.pricers.options import vanilla_structure
from asymcli.structure import OPTION_INPUTS, Formula, Option, Rounding, Structure, Term, intrinsic

_LISTS = ("scales_with", "increasing", "decreasing", "convex")
_HESTON = ("v0", "kappa", "long_var", "vol_of_vol", "rho")
_NEEDS = {
    "european": OPTION_INPUTS,
    "american": OPTION_INPUTS,
    "knock_out": ("spot", "barrier"),
}


class Bounds(Settings):
    """Each is a number or an input's name."""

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


class StructureSettings(PieceSettings):
    """The whole block. A key that is None is found by probing, or from a file's rows."""

    scales_with: tuple[str, ...] = ()
    degree: Annotated[Whole, Field(ge=-4, le=4)] | None = None
    bounds: Bounds = Field(default_factory=Bounds)
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    convex: tuple[str, ...] = ()
    european: Option | None = None
    american: Option | None = None
    knock_out: Literal["down", "up"] | None = None
    exchangeable: Annotated[tuple[Annotated[tuple[str, ...], Listed], ...], AfterValidator(_alike)] | None = (
        None
    )
    rounding: dict[str, RoundingSettings] | None = None
    unused: Annotated[tuple[str, ...], Listed] | None = None

    def added_to(self, declared: Structure, inputs: Sequence[str]) -> Structure:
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
        merged |= {key: getattr(self, key) for key in ("degree", *_NEEDS) if getattr(self, key) is not None}
        merged["levels"] = self.all_levels(inputs) + (declared.levels if self.levels is None else ())
        merged["levels"] = tuple(dict.fromkeys(merged["levels"]))
        merged["schedule"] = (self.dates is None and declared.schedule) or self.schedule(inputs)
        merged |= {
            key: value for key in ("exchangeable", "unused") if (value := getattr(self, key)) is not None
        }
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
        named = [(key, name) for key in _LISTS for name in getattr(self, key)]
        named += [(f"bounds.{side}", bound) for side, bound in self.bounds if isinstance(bound, str)]
        named += [("exchangeable", name) for group in self.exchangeable or () for name in group]
        named += [(key, name) for key in ("rounding", "unused") for name in getattr(self, key) or ()]
        for key, name in named + self.named_inputs(inputs):
            if name not in inputs:
                yield f"structure.{key}: '{name}' is not a numeric input; {suggestion(name, inputs)}"
        for key, needed in _NEEDS.items():
            if getattr(self, key) and (missing := [name for name in needed if name not in inputs]):
                yield f"structure.{key}: needs an input named {' and one named '.join(missing)}"

    def contradictions(self, declared: Structure, inputs: Sequence[str]) -> Iterator[str]:
        """Within the block, and with what a built-in pricer has `declared`."""
        full = self.added_to(declared, inputs)
        yield from self.misplaced(inputs)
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
