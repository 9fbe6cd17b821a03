"""American options under Black–Scholes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.maths.differences import Stencil
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.formula import failure
from asymcli.pricers.options import BLACK_SCHOLES_INPUTS, vanilla_structure
from asymcli.structure import Option, Structure, Term, intrinsic

DAYS_A_YEAR = 365
LONGEST_TREE = 100.0  # years; a tree's cost grows as the square of its steps


class American(Pricer):
    """An option that may be exercised at any time.

    `integral` solves for the exercise boundary, to about 1e-7 of the strike or better. `binomial` is a
    tree with a step a day: its prices, and their slopes, carry the tree's own error.
    """

    type: Literal["american"] = "american"
    option: Option = "call"
    method: Literal["integral", "binomial"] = "integral"

    def inputs(self) -> dict[str, Input]:
        if self.method == "binomial":
            return BLACK_SCHOLES_INPUTS | {"maturity": Input(0.0, LONGEST_TREE)}
        return BLACK_SCHOLES_INPUTS

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        price, resolution = self._solve(points, None)
        steps = _steps(points)
        stencil = Stencil(points, {name: steps[name] for name in derivatives}, self.inputs())
        neighbours = {name: rows[1:].ravel() for name, rows in stencil.points.items()}
        bumped, _ = self._solve(neighbours, np.tile(resolution, 2 * len(derivatives)))
        return Prices(
            price, stencil.slopes(np.vstack([price, bumped.reshape(2 * len(derivatives), len(price))]))
        )

    @np.errstate(all="ignore")  # an overflow is reported below, with its inputs
    def _solve(self, points: Points, resolution: Column | None) -> tuple[Column, Column]:
        """Prices, and the nodes or steps behind each: a point's neighbours must use the same."""
        from asymcli.pricers.american import integral, tree

        maturity = points["maturity"]
        spot, strike, rate, dividend = (points[name] for name in ("spot", "strike", "rate", "dividend"))
        if self.option == "call":  # McDonald and Schroder's symmetry
            spot, strike, rate, dividend = strike, spot, dividend, rate
        put = spot, strike, rate * maturity, dividend * maturity, points["vol"] * np.sqrt(maturity)
        if self.method == "binomial":
            steps = np.maximum(np.rint(DAYS_A_YEAR * maturity), 1.0) if resolution is None else resolution
            price, resolution = tree.put(*put, steps), steps
        else:
            price, resolution = integral.put(*put, resolution)
        if not (finite := np.isfinite(price)).all():
            raise failure(f"the {self.method} method did not converge", points, int(finite.argmin()))
        return price, resolution

    def structure(self, box: Box) -> Structure:
        european = vanilla_structure(self.option, box, ("vol",))
        exercise = intrinsic(self.option, discounted=False)
        forward = intrinsic(self.option, discounted=True)
        received, paid = sorted(forward, key=lambda term: -term.weight)
        ranges = {"rate": (0.0, 0.0), "dividend": (0.0, 0.0)} | box.ranges()
        (least, most), costs = ranges[str(received.discount)], ranges[str(paid.discount)]
        now = Term(1.0, received.input)
        # Deep in the money, the yield on what is received decides between exercising now and never.
        asymptotes = european.asymptotes if most < 0.0 or (most == 0.0 and costs[0] >= 0.0) else {}
        if least > 0.0 or (least == 0.0 and costs[1] <= 0.0):
            asymptotes = {
                axis: (exercise, ()) if low else ((), exercise)
                for axis, (low, _) in european.asymptotes.items()
            }
        increasing = tuple(name for name in european.increasing if name != "maturity")
        return replace(
            european,
            lower=(*european.lower, exercise),
            upper=((now,) if least >= 0.0 else (received,) if most <= 0.0 else (now, received),),
            # A tree's price oscillates as its steps grow in number.
            increasing=(*increasing, "maturity") if self.method == "integral" else increasing,
            asymptotes=asymptotes,
            american=self.option,
            dynamics="black-scholes",
        )

    def cheap_derivatives(self) -> bool:
        return self.method == "integral"

    def seconds_per_label(self) -> float:
        return 1e-4


def _steps(points: Points) -> dict[str, Column]:
    """Bumps of about 1e-4 of the distance over which the price bends in each input."""
    spot, strike, maturity, vol = (points[name] for name in ("spot", "strike", "maturity", "vol"))
    width = 1e-4 * np.clip(vol * np.sqrt(maturity), 1e-2, 1.0)
    least = np.where(spot + strike > 0.0, 1e-3 * (spot + strike), 1.0)
    rates = 0.1 * width / np.maximum(maturity, 1e-2)
    return {
        "spot": width * np.maximum(spot, least),
        "strike": width * np.maximum(strike, least),
        "maturity": 1e-4 * np.maximum(maturity, 1e-5),
        "rate": rates,
        "dividend": rates,
        "vol": 1e-4 * np.maximum(vol, 1e-3),
    }
