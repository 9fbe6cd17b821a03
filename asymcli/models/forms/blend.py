"""A weighted mean of several fits to the same labels."""

from dataclasses import dataclass
from typing import Protocol

from asymcli.maths.dual import Point, Value
from asymcli.models.forms.base import Form


class Fit(Protocol):
    """A model, as far as a blend needs it."""

    def fitted(self, point: Point) -> Value: ...


@dataclass(frozen=True)
class Blend(Form):
    """`w₀ · own(n) + Σ wᵢ · otherᵢ`. Each other is a whole model, with its own features, form and core."""

    own: Form
    others: tuple[Fit, ...]
    weights: tuple[float, ...]  # they sum to one

    def terms(self, point: Point, guide: Point) -> Point:
        others = zip(self.weights[1:], self.others, strict=True)
        return {**self.own.terms(point, guide), "others": sum(w * each.fitted(point) for w, each in others)}

    def price(self, terms: Point, n: Value) -> Value:
        return self.weights[0] * self.own.price(terms, n) + terms["others"]
