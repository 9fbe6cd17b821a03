"""A price with levels and dates, as a portfolio of simple claims that the core corrects."""

from dataclasses import dataclass

from asymcli.maths import ops
from asymcli.maths.dual import Point, Value, plain
from asymcli.models.forms.base import Form, Supports, clipped, support_terms
from asymcli.models.pieces import Pieces

Holding = tuple[int, int, float]
"""A claim and a factor, by their places, and the weight of their product."""


@dataclass(frozen=True)
class Payoff(Form):
    """`Σ weight · claim · factor + scale · n`, with its own holdings in each piece between dates."""

    pieces: Pieces
    scale: float = 1.0
    holdings: tuple[tuple[Holding, ...], ...] = ()
    inputs: tuple[str, ...] = ()  # on which a holding's size may depend, such as a coupon
    # Where the price is a constant: a level's place, the side of it (±1), and that constant.
    knock_outs: tuple[tuple[int, float, float], ...] = ()
    compound: bool = False  # whether the claims include products of two dates' claims
    supports: Supports = (None, None)

    def terms(self, point: Point, guide: Point) -> Point:
        claims, factors, schedule = (
            self.pieces.claims(point, compound=self.compound),
            self.pieces.factors(point, self.inputs),
            self.pieces.schedule,
        )
        portfolios = [
            sum((weight * factors[factor] * claims[claim] for claim, factor, weight in holdings), 0.0)
            for holdings in self.holdings
        ]
        base, scale = schedule.of_piece(portfolios, point) if schedule else portfolios[0], self.scale
        for place, side, rebate in self.knock_outs:
            beyond = side * plain(self.pieces.distance(place, point)) >= 0.0
            base, scale = ops.where(beyond, rebate, base), ops.where(beyond, 0.0, scale)
        return {"base": base, "scale": scale} | support_terms(self.supports, point)

    def price(self, terms: Point, n: Value) -> Value:
        return clipped(terms["base"] + terms["scale"] * n, terms)
