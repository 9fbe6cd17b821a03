"""The inputs, the structure and the steps of finite differences that option pricers share."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.maths import ops
from asymcli.maths.black import TINY
from asymcli.maths.dual import Point, Value
from asymcli.pricers.base import Input
from asymcli.structure import Formula, Option, Structure, Term, intrinsic

MARKET_INPUTS = {
    "spot": Input(0.0),
    "strike": Input(0.0),
    "maturity": Input(0.0),
    "rate": Input(default=0.0),
    "dividend": Input(default=0.0),
}
BLACK_SCHOLES_INPUTS = MARKET_INPUTS | {"vol": Input(0.0)}
HESTON_INPUTS = MARKET_INPUTS | {
    "v0": Input(0.0),
    "kappa": Input(0.0),
    "long_var": Input(0.0),
    "vol_of_vol": Input(0.0),
    "rho": Input(-1.0, 1.0),
}


def discount(point: Point, rate: str = "rate") -> Value:
    """`exp(−rate · maturity)`, for the input that `rate` names."""
    return ops.exp(-point[rate] * point["maturity"])


def present_values(point: Point) -> tuple[Value, Value]:
    """Today's values of the asset and of the strike, each delivered at maturity."""
    return point["spot"] * discount(point, "dividend"), point["strike"] * discount(point)


def root_maturity(point: Point) -> Value:
    """√maturity, with a finite slope at zero."""
    return ops.sqrt(ops.maximum(point["maturity"], TINY))


def _asymptotes(option: Option, in_the_money: Formula) -> dict[str, tuple[Formula, Formula]]:
    rising, falling = ((), in_the_money), (in_the_money, ())
    return {"spot": rising, "strike": falling} if option == "call" else {"spot": falling, "strike": rising}


def vanilla_structure(option: Option, box: Box, increasing: tuple[str, ...] = ()) -> Structure:
    """What holds for a European option under any dynamics that do not depend on the spot's level.

    `increasing` names the inputs of the dynamics that raise the price.
    """
    forward = intrinsic(option, discounted=True)
    received, paid = next(t for t in forward if t.weight > 0), next(t for t in forward if t.weight < 0)
    ranges = {"rate": (0.0, 0.0), "dividend": (0.0, 0.0)} | box.ranges()
    # Time adds variance, so it adds value unless it shrinks what is received or swells what is paid.
    if ranges[str(received.discount)][1] <= 0.0 <= ranges[str(paid.discount)][0]:
        increasing = (*increasing, "maturity")
    return Structure(
        scales_with=("spot", "strike"),
        lower=((), forward),
        upper=((received,),),
        increasing=(str(received.input), str(paid.discount), *increasing),
        decreasing=(str(paid.input), str(received.discount)),
        convex=("spot", "strike"),
        asymptotes=_asymptotes(option, forward),
    )


def european_structure(
    option: Option, box: Box, dynamics: Any, increasing: tuple[str, ...] = ()
) -> Structure:
    """`vanilla_structure`, with the facts that the option is European and follows the named dynamics."""
    return replace(vanilla_structure(option, box, increasing), european=option, dynamics=dynamics)


def digital_structure(option: Option) -> Structure:
    """What holds for an option that pays 1 if it ends in the money."""
    bond = (Term(1.0, discount="rate"),)
    call = option == "call"
    return Structure(
        scales_with=("spot", "strike"),
        degree=0,
        lower=((),),
        upper=(bond,),
        increasing=("spot",) if call else ("strike", "dividend"),
        decreasing=("strike", "dividend") if call else ("spot", "rate"),
        asymptotes=_asymptotes(option, bond),
    )


def bumps(points: Points, names: Collection[str], share: float = 1e-2) -> dict[str, Column]:
    """The steps of finite differences in the named inputs of a stochastic volatility model.

    Each is `share` of the distance over which the price bends. The default is well above float32's rounding.
    """
    maturity = np.maximum(points["maturity"], 1e-4)
    variance = np.maximum(0.5 * (points["v0"] + points.get("long_var", points["v0"])), 1e-4)
    width = 0.3 * np.clip(np.sqrt(variance * maturity), 1e-2, 1.0)
    least = 1e-3 * np.where(points["spot"] + points["strike"] > 0.0, points["spot"] + points["strike"], 1.0)
    distances = {
        **{n: width * np.maximum(points[n], least) for n in ("spot", "strike", "barrier") if n in points},
        "rate": width / maturity,
        "dividend": width / maturity,
        # Those above come first because they share the point's own paths.
        "maturity": 0.5 * maturity,
        "v0": variance,
        "long_var": variance,
        "kappa": points.get("kappa", 0.0) + 1.0 / maturity,
        "vol_of_vol": points["vol_of_vol"] + np.minimum(np.sqrt(variance / maturity), 10.0),
        "rho": np.full_like(maturity, 0.5),
        "hurst": np.full_like(maturity, 0.1),
    }
    return {name: share * distance for name, distance in distances.items() if name in names}
