"""Simulated Black–Scholes payoffs as labels, with the formula as their truth.

It stands for a simulation whose formula nobody knows, so its structure does not name the dynamics.
"""

from typing import Literal

from asymcli.core.box import Column
from asymcli.maths import ops
from asymcli.maths.dual import Dual, Value, plain
from asymcli.pricers import options
from asymcli.pricers.black_scholes import Lognormal, chance_in_the_money
from asymcli.pricers.one_step.paths import OneStep
from asymcli.structure import SIGN


def _growth(deviation: Value, normal: Value) -> Value:
    return ops.exp(deviation * (normal - 0.5 * deviation))


class McRegression(OneStep, Lognormal):
    type: Literal["mc-regression"] = "mc-regression"

    def discounted_payoff(self, point: dict[str, Value], normal: Column) -> Value:
        asset, cash = options.present_values(point)
        deviation, sign = point["vol"] * options.root_maturity(point), SIGN[self.option]
        if self.payoff == "vanilla":
            return ops.maximum(sign * (asset * _growth(deviation, normal) - cash), 0.0)
        discount = options.discount(point)
        final = plain(asset) * _growth(plain(deviation), normal)
        paid = plain(discount) * chance_in_the_money(final, plain(cash), 0.0, sign)
        # A step's pathwise derivative is zero, which is biased. Take that of the expected payoff
        # given the first half of a path, which is smooth and has the same mean.
        half = deviation * 0.5**0.5
        smooth = discount * chance_in_the_money(asset * _growth(half, normal), cash, half, sign)
        return Dual(paid, smooth.partials, smooth.level) if isinstance(smooth, Dual) else paid
