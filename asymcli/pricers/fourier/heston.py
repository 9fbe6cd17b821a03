"""European options under Heston's stochastic variance."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from asymcli.core.box import Box, Column, Points
from asymcli.maths.black import TINY
from asymcli.maths.dual import Point, Value, plain
from asymcli.maths.reversion import mean_variance, memory
from asymcli.pricers import options
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.fourier.complex_maths import log1p_ratio, mean_decay, sqrt
from asymcli.pricers.fourier.integral import Dynamics, fourier_prices
from asymcli.structure import Option, Structure

_STILL = 1e-10  # stands for a kappa of zero when vol_of_vol is zero too, where the formula is 0 / 0


def _exponent(point: Point, u: Value) -> Value:
    """The solution of Heston's Riccati equations, arranged so that nothing divides by `vol_of_vol`.

    With σ for it, a = u² + ¼, β = κ − ρσ(½ + iu), d = √(β² + σ²a), r = −a / (β + d),
    h = (1 − exp(−dT)) / d and y = σ²rh / 2, it is

        −v0 · ah / (2 (1 + y)) + κθ · r (T − h · log(1 + y) / y).
    """
    maturity, sigma, rho = point["maturity"], point["vol_of_vol"], point["rho"]
    # With neither reversion nor noise in the variance, the formula is 0 / 0.
    kappa = point["kappa"] + _STILL * (plain(point["kappa"]) + plain(sigma) < _STILL)
    reversion, turn = kappa - 0.5 * rho * sigma, -1j * (rho * sigma)
    quadratic = sigma * sigma * ((1.0 - rho) * (1.0 + rho))
    root = sqrt((quadratic * u + 2.0 * reversion * turn) * u + (reversion * reversion + 0.25 * sigma * sigma))
    source = -0.25 - u * u
    settled = source / (reversion + turn * u + root)  # the coefficient of v0 at infinite maturity
    horizon = maturity * mean_decay(root * maturity)
    bend = 0.5 * sigma * sigma * settled * horizon
    of_v0 = source * horizon / (1.0 + bend)
    of_drift = settled * (maturity - horizon * log1p_ratio(bend))
    return 0.5 * point["v0"] * of_v0 + kappa * point["long_var"] * of_drift


def _variance(point: Points) -> Column:
    return point["maturity"] * mean_variance(
        point["v0"], point["long_var"], point["kappa"] * point["maturity"]
    )


def _phase(point: Points) -> Column:
    supply = point["v0"] + point["kappa"] * point["long_var"] * point["maturity"]
    return -point["rho"] * supply / np.maximum(point["vol_of_vol"], TINY)


def _reach(point: Points) -> Column:
    # Moments in [0, 1] always exist; further ones explode sooner as the variance wanders more.
    time = point["maturity"] * memory(point["kappa"] * point["maturity"])
    return 0.4 + 1.0 / np.maximum(point["vol_of_vol"] * time, TINY)


DYNAMICS = Dynamics(
    ("maturity", "v0", "kappa", "long_var", "vol_of_vol", "rho"), _exponent, _variance, _phase, _reach
)


class Heston(Pricer):
    """`dS/S = (rate − dividend) dt + √v dW` and `dv = kappa (long_var − v) dt + vol_of_vol √v dZ`."""

    type: Literal["heston"] = "heston"
    option: Option = "call"

    def inputs(self) -> dict[str, Input]:
        return options.HESTON_INPUTS

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        return fourier_prices(DYNAMICS, self.option, points, derivatives)

    def structure(self, box: Box) -> Structure:
        return options.european_structure(self.option, box, "heston", increasing=("v0", "long_var"))

    def seconds_per_label(self) -> float:
        return 3e-5
