"""European options under the variance gamma process of Madan, Carr and Chang."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.maths.black import TINY
from asymcli.maths.dual import Point, Value
from asymcli.pricers import options
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.fourier.complex_maths import log1p_ratio
from asymcli.pricers.fourier.integral import Dynamics, fourier_prices
from asymcli.structure import Option, Structure


def _cumulant(point: Point, power: Value) -> Value:
    """log E[exp(power · X)] for one year of the process: `−log(1 − nu · g) / nu`, which is g at nu = 0."""
    g = power * (point["skew"] + 0.5 * point["vol"] * point["vol"] * power)
    return g * log1p_ratio(-point["nu"] * g)


def _exponent(point: Point, u: Value) -> Value:
    power = 0.5 + 1j * u
    return point["maturity"] * (_cumulant(point, power) - power * _cumulant(point, 1.0 + 0j))


def _variance(point: Points) -> Column:
    return (point["vol"] ** 2 + point["nu"] * point["skew"] ** 2) * point["maturity"]


def _phase(point: Points) -> Column:
    return -point["maturity"] * _cumulant(point, 1.0 + 0j).real


def _reach(point: Points) -> Column:
    # Moments explode at the roots of 1 − nu · g.
    tilt = np.abs(point["nu"] * point["skew"])
    nearer = 2.0 / np.maximum(tilt + np.sqrt(tilt**2 + 2.0 * point["nu"] * point["vol"] ** 2), TINY)
    return np.maximum(nearer - 0.5 * np.sign(point["skew"]), 0.5)


_DYNAMICS = Dynamics(("maturity", "vol", "nu", "skew"), _exponent, _variance, _phase, _reach)


class VarianceGamma(Pricer):
    """Brownian motion with drift `skew` and volatility `vol`, on a gamma clock of variance `nu` a year."""

    type: Literal["variance-gamma"] = "variance-gamma"
    option: Option = "call"

    def inputs(self) -> dict[str, Input]:
        return options.BLACK_SCHOLES_INPUTS | {"nu": Input(0.0), "skew": Input()}

    def problems(self, box: Box) -> list[str]:
        ranges = box.ranges()
        vol, nu, skew = (ranges[name][1] for name in ("vol", "nu", "skew"))
        if nu * (skew + 0.5 * vol * vol) < 1.0:
            return []
        return [
            f"inputs.nu: the forward is infinite at nu {nu:g}, skew {skew:g} and vol {vol:g}; "
            "nu * (skew + vol^2 / 2) must be below 1"
        ]

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        return fourier_prices(_DYNAMICS, self.option, points, derivatives)

    def structure(self, box: Box) -> Structure:
        return options.european_structure(self.option, box, "variance-gamma")

    def seconds_per_label(self) -> float:
        return 2e-5
