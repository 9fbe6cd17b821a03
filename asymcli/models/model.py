"""A fitted price as one pure function of named inputs, on floats, any array library or dual numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from asymcli import threads
from asymcli.core.names import Quantity
from asymcli.maths import ops
from asymcli.maths.dual import Dual, Point, Value, chain, differentiate, level_of, plain, split
from asymcli.models.cores.base import Core
from asymcli.models.cores.network import Ensemble
from asymcli.models.domain import Domain
from asymcli.models.features import Features
from asymcli.models.forms.base import Form
from asymcli.models.forms.payoff import Payoff
from asymcli.models.market import Market
from asymcli.models.tails import ExponentialTails
from asymcli.structure import Formula, Level, Rounding, Structure, evaluate

_NO_VARIANCE = 1e-4  # of the longest maturity or the largest vol
_ROUNDING = 1e-15  # relative: the four roundings of a rescaled spot and level, of 1.1e-16 each, and a margin


@dataclass(frozen=True)
class Shape:
    """All of a fitted formula but its core: the features that go in, and the form around what comes out."""

    features: Features
    form: Form
    market: Market | None = None

    def prepare(self, point: Point) -> tuple[list[Value], Point]:
        """The core's features and the form's terms."""
        point = self.features.canonical(point)
        guide = self.market.guide(point) if self.market else {}
        return self.features(point, guide), self.form.terms(point, guide)


def _on_same_side(level: Level, given: Point, moved: Point) -> dict[str, Value]:
    """A rescaled point's inputs, set back on a level or beside it if rounding may have taken them across."""
    gap = plain(level.gap(given))
    step = ops.where(gap > 0.0, _ROUNDING, ops.where(gap < 0.0, -_ROUNDING, 0.0))
    target = plain(level.value(moved)) + step * abs(plain(level.value(moved)))
    is_close = abs(gap) <= _ROUNDING * abs(plain(level.value(given)))
    placed = {}
    for name, weight in level.members or [(level.axis, 1.0)]:
        x = moved[name]
        is_there = is_close & (plain(weight * given[name]) == plain(level.position(given)))
        placed[name] = ops.where(is_there, (x - plain(x)) + target / weight, x)  # with the derivatives of x
    return placed


@dataclass(frozen=True)
class Model:
    """From the inside out: core, form, tails, bounds, knock-out and scaling with the spot."""

    type: str
    shape: Shape
    core: Core
    structure: Structure
    domain: Domain
    tails: ExponentialTails | None = None
    # The declared bounds that are enforced; a form may already guarantee the others.
    floors: tuple[Formula, ...] = ()
    caps: tuple[Formula, ...] = ()
    payoff: Formula | None = None  # at expiry the price is its positive part, exactly
    passed: bool | None = None  # training's verdict

    @cached_property
    def anchor(self) -> str | None:
        return self.structure.anchor(self.domain.trained)

    @property
    def members(self) -> tuple["Model", ...]:
        """A model for each small network of an ensemble; else this one alone."""
        cores = self.core.members if isinstance(self.core, Ensemble) else ()
        return tuple(replace(self, core=each) for each in cores) or (self,)

    @cached_property
    def core_rows(self) -> int:
        """How many points the core takes at once, for its wide arrays to stay near the cache's size."""
        return min(max(2**17 // self.core.width, 24), 8192)

    def _core(self, features: list[Value]) -> Value:
        def with_gradient(*values: Value) -> tuple[Value, list[Value]]:
            value, gradient = self.core.value_and_gradient(ops.stack(values))
            return value, [gradient[row, :] for row in range(len(values))]

        if all(type(feature) is float for feature in features):
            return self.core.value(np.array(features)[:, None]).item()
        if level_of(features):
            return chain(with_gradient, *features)
        return self.core_at(ops.stack(features))

    def core_at(self, x: Value) -> Value:
        """The core's value for features of shape (features, points), in blocks that stay in cache."""
        if type(x) is np.ndarray and x.shape[1] > self.core_rows:
            return np.concatenate(
                [self.core.value(x[:, rows]) for rows in threads.blocks(x.shape[1], self.core_rows)]
            )
        return self.core.value(x)

    def fitted(self, point: Point) -> Value:
        """What the loss saw."""
        features, terms = self.shape.prepare(point)
        return self.shape.form.price(terms, self._core(features))

    def rescaled(self, point: Point) -> tuple[Point, Value]:
        """The equivalent point at the anchor's trained value, and the factor on its price."""
        if self.anchor is None:
            return point, 1.0
        trained = self.domain.fixed[self.anchor]
        # A spot that is not positive has no ratios; NaN puts it outside the domain.
        ratio = point[self.anchor] / trained
        if type(ratio) is float and ratio == 1.0:
            return point, 1.0
        ratio = ratio + ops.where(plain(ratio) > 0.0, 0.0, float("nan"))
        moved = {name: point[name] / ratio for name in self.structure.scales_with if name != self.anchor}
        factor: Value = 1.0
        for _ in range(abs(self.structure.degree)):
            factor = factor * ratio if self.structure.degree > 0 else factor / ratio
        moved = {**point, **moved, self.anchor: trained}
        for level in self.structure.levels:
            if level.input in self.structure.scales_with and level.kind != "sum":
                moved |= _on_same_side(level, point, moved)
        return moved, factor

    def in_domain(self, point: Point) -> Value:
        inside = self.domain.contains(self.rescaled(point)[0])
        if self.anchor is None or self.domain.anchor_range is None:
            return inside
        low, high = self.domain.anchor_range
        return inside & (point[self.anchor] >= low) & (point[self.anchor] <= high)

    def price(self, point: Point) -> Value:
        """The price, with derivatives in any input that is a dual number."""
        for rounding in self.structure.rounding:
            if isinstance(point[rounding.input], Dual):
                return self._with_move_over_step(point, rounding)
        given, (point, factor) = point, self.rescaled(point)
        price = self.tails.price(self.fitted, point) if self.tails else self.fitted(point)
        point = self.shape.features.canonical(point)
        for formula in self.caps:
            price = ops.minimum(price, evaluate(formula, point))
        for formula in self.floors:
            price = ops.maximum(price, evaluate(formula, point))
        if self.payoff is not None:
            expired = plain(point[str(self.domain.roles.maturity)]) == 0.0
            price = ops.where(expired, ops.maximum(evaluate(self.payoff, point), 0.0), price)
        if self.structure.knock_out:
            # From the point as given: rescaling would round a spot that is on its barrier off it.
            price = ops.where(self.structure.knocked_out(given), 0.0, price)
        return price * factor

    def _with_move_over_step(self, point: Point, rounding: Rounding) -> Value:
        """The price, whose slope in a rounded input is its move over one step, per unit of that input.

        The step is the one that the passing of time takes next: down, unless the input counts up to
        expiry. At the end of the trained range it is the last step inside it.
        """
        x, schedule = point[rounding.input], self.structure.schedule
        steps = rounding.steps(x)
        first, last = map(rounding.steps, map(float, self.domain.trained[rounding.input]))
        counts_up = schedule is not None and schedule.input == rounding.input and schedule.expiry != 0.0
        start = ops.minimum(steps, last - 1.0) if counts_up else ops.maximum(steps - 1.0, first)
        low, high = (self.price({**point, rounding.input: rounding.middle(start + n)}) for n in (0.0, 1.0))
        return ops.where(steps > start, high, low) + (x - plain(x)) * (rounding.per_unit * (high - low))

    def greeks(
        self, point: Point, first: Sequence[str], second: Sequence[str] = (), *, cross: bool = False
    ) -> dict[str, Value]:
        """`price`, `d_<input>` for `first`, and `d2_<input>` for `second`, with their pairs if `cross`."""
        price, slopes = differentiate(self.price, point, first)
        results = {"price": price} | {Quantity(name).name: slopes.get(name, 0.0) for name in first}
        for place, name in enumerate(second):
            others = second[place:] if cross else [name]
            _, slopes = differentiate(self.price, {**point, name: Dual(point[name], {name: 1.0}, 1)}, others)
            for other in others:
                results[Quantity(name, other).name] = split(slopes.get(other, 0.0), 1)[1].get(name, 0.0)
        return self.grounded(point, results)

    def grounded(self, point: Point, greeks: dict[str, Value]) -> dict[str, Value]:
        """NaN in place of each Greek that has no grounds, anywhere or at this point.

        With next to no variance left, the fit's smallest error turns within so short a distance that
        its slope is anything. At expiry itself a known payoff still has its own slopes.
        """
        roles, trained = self.domain.roles, self.domain.trained
        least = {
            name: _NO_VARIANCE * trained[name][1] for name in (roles.maturity, roles.vol) if name in trained
        }
        form, is_sharp = self.shape.form, False
        if isinstance(form, Payoff) and form.pieces.schedule:  # its claims have the payoff's own slopes
            is_sharp = form.pieces.is_sharp(self.shape.features.canonical(self.rescaled(point)[0]))
            least.pop(form.pieces.schedule.input, None)

        def kept(quantity: Quantity, value: Value) -> Value:
            if set(quantity.inputs) & set(self.domain.ungrounded):
                return math.nan
            for name, floor in least.items():
                if quantity.order and 0.0 <= trained[name][0] < floor:
                    vanishing = point[name] < floor
                    if (
                        self.payoff
                        and name == roles.maturity
                        and quantity.inputs in ((roles.spot,), (roles.strike,))
                    ):
                        vanishing = vanishing & (point[name] > 0.0)
                    value = ops.where(vanishing, math.nan, value)
            return ops.where(is_sharp, math.nan, value) if quantity.order else value

        return {name: kept(Quantity.named(name), value) for name, value in greeks.items()}
