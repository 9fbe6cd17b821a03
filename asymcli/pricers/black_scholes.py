"""European and digital options on a lognormal spot, in closed form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from asymcli.core.box import Box, Points
from asymcli.maths import ops
from asymcli.maths.black import TINY, black, log_ratio, normal_cdf
from asymcli.maths.dual import Point, Value, plain
from asymcli.pricers import options
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.formula import prices_of
from asymcli.structure import SIGN, Option, Structure


def chance_in_the_money(asset: Value, cash: Value, deviation: Value, sign: float) -> Value:
    """N(±d₂), with the arguments of `black`. With no variance it is a step, ½ at the strike."""
    moneyness = sign * log_ratio(asset, cash)
    smooth = normal_cdf(moneyness / ops.maximum(deviation, TINY) - 0.5 * sign * deviation)
    return ops.where(plain(deviation) > 1e-30, smooth, np.heaviside(plain(moneyness), 0.5))


class Lognormal(Pricer):
    """What the formula and its simulation have in common."""

    option: Option = "call"
    payoff: Literal["vanilla", "digital"] = "vanilla"

    def inputs(self) -> dict[str, Input]:
        return options.BLACK_SCHOLES_INPUTS

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        return prices_of(self._formula, points, derivatives)

    def structure(self, box: Box) -> Structure:
        if self.payoff == "digital":
            return options.digital_structure(self.option)
        return options.vanilla_structure(self.option, box, increasing=("vol",))

    def _formula(self, point: Point) -> Value:
        asset, cash = options.present_values(point)
        deviation, sign = point["vol"] * options.root_maturity(point), SIGN[self.option]
        if self.payoff == "digital":
            return options.discount(point) * chance_in_the_money(asset, cash, deviation, sign)
        return ops.maximum(black(asset, cash, deviation, sign), 0.0)


class BlackScholes(Lognormal):
    """A European or digital option by the Black–Scholes formula, with exact derivatives."""

    type: Literal["black-scholes"] = "black-scholes"

    def structure(self, box: Box) -> Structure:
        european = self.option if self.payoff == "vanilla" else None
        return replace(super().structure(box), european=european, dynamics="black-scholes")
