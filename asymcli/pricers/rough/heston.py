"""European options under the rough Heston model of El Euch and Rosenbaum (2019)."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from asymcli.core.box import Box, Column, Points, take
from asymcli.maths.black import TINY
from asymcli.maths.differences import Stencil
from asymcli.pricers import options
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.formula import failure
from asymcli.pricers.fourier.heston import DYNAMICS as HESTON
from asymcli.pricers.fourier.integral import Dynamics, fourier_prices
from asymcli.pricers.options import bumps
from asymcli.pricers.rough.rows import distinct
from asymcli.structure import Option, Structure

STEPS = (0.2, 0.1, 0.05, 0.025, 0.0125)  # in the Riccati equation; each divides the error by about 30
AGREEMENT = 1e-5  # between two of them, as a share of √(asset · cash · variance)
FLOOR = 1e-10  # under that, as a share of √(asset · cash): the Fourier integral's own error

_INPUTS = ("hurst", *HESTON.inputs)


def _as_heston(point: Points) -> Points:
    """Heston's inputs that revert and wander about as much by maturity."""
    speed = np.maximum(point["maturity"], TINY) ** (point["hurst"] - 0.5)
    return {**point, "kappa": speed * point["kappa"], "vol_of_vol": speed * point["vol_of_vol"]}


def _exponent(step: float, point: Points, u: np.ndarray) -> np.ndarray:
    """`v0 · I^(1−α) h + κ · long_var · I h` at maturity, with α = hurst + ½ and σ = vol_of_vol, where

    D^α h = −(u² + ¼) / 2 + (ρσ(½ + iu) − κ) h + σ²h² / 2.
    """
    from asymcli.pricers.rough.riccati import integrals

    maturity, alpha = point["maturity"], point["hurst"] + 0.5
    # Time is in units of the maturity, and h in units of maturity^α.
    kappa, sigma = (point[name] * maturity**alpha for name in ("kappa", "vol_of_vol"))
    rows, which = distinct(alpha, kappa, sigma, point["rho"], u[-1].imag)
    nodes = np.ascontiguousarray(u.T[rows])
    linear = (point["rho"] * sigma)[rows, None] * (0.5 + 1j * nodes) - kappa[rows, None]
    of_v0, of_drift = integrals(
        -0.125 - 0.5 * nodes * nodes, linear, 0.5 * sigma[rows] ** 2, alpha[rows], step
    )
    return maturity * point["v0"] * of_v0[which].T + maturity * kappa * point["long_var"] * of_drift[which].T


def _variance(point: Points) -> Column:
    return HESTON.variance(_as_heston(point))


def _phase(point: Points) -> Column:
    gamma = np.array([math.gamma(1.5 - hurst) for hurst in point["hurst"].tolist()])
    return HESTON.phase({**_as_heston(point), "v0": point["v0"] / gamma})


def _reach(point: Points) -> Column:
    return HESTON.reach(_as_heston(point))


class RoughHeston(Pricer):
    """Heston's model, with each change of the variance weighted by `age^(hurst − ½) / Γ(hurst + ½)`."""

    type: Literal["rough-heston"] = "rough-heston"
    option: Option = "call"

    def inputs(self) -> dict[str, Input]:
        return options.HESTON_INPUTS | {"hurst": Input(0.0, 0.5)}

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        with np.errstate(all="ignore"):  # an overflow is reported below, with its inputs
            size = np.prod(np.sqrt(options.present_values(points)), axis=0)
            allowed = size * np.maximum(AGREEMENT * np.sqrt(_variance(points)), FLOOR)
        table, rows = np.empty((1 + len(derivatives), len(size))), np.arange(len(size))
        table[0] = self.at_step(STEPS[0], points)
        for step in STEPS[1:]:
            finer = self.at_step(step, take(points, rows))
            agreed = np.abs(finer - table[0, rows]) <= allowed[rows] + np.spacing(finer)
            table[0, rows], done, rows = finer, rows[agreed], rows[~agreed]
            if derivatives:
                settled = take(points, done)
                stencil = Stencil(settled, bumps(settled, derivatives, 1e-4), self.inputs())
                found = stencil.slopes_of(partial(self.at_step, step))
                table[1:, done] = [found[name] for name in derivatives]
            if not rows.size:
                return Prices(table[0], dict(zip(derivatives, table[1:], strict=True)))
        raise failure("the Riccati equation does not converge", points, rows[0])

    def structure(self, box: Box) -> Structure:
        return options.european_structure(self.option, box, "rough-heston", increasing=("v0", "long_var"))

    def cheap_derivatives(self) -> bool:
        return False

    def seconds_per_label(self) -> float:
        return 3e-4

    def at_step(self, step: float, points: Points) -> Column:
        """The prices from one step of the Riccati equation, which nothing checks."""
        dynamics = Dynamics(_INPUTS, partial(_exponent, step), _variance, _phase, _reach, costly=True)
        order = np.lexsort([points[name] for name in _INPUTS[::-1]])  # so that a smile falls in one block
        prices = np.empty(len(order))
        prices[order] = fourier_prices(dynamics, self.option, take(points, order), ()).price
        return prices
