"""European prices from a characteristic function, to a checked accuracy.

With x the log of asset over cash, Lewis's formula for the gap between two models gives

    price = Black + √(asset · cash) / π · Re ∫₀^∞ exp(iux) (ψ_Black(u) − ψ(u)) / (u² + ¼) du,

where ψ(u) = E[(S_T / F)^(½ + iu)]. That moment always exists, so there is no damping to choose, and
taking Black's price at the model's variance removes the poles at ±i/2. The path of integration is
bent into the half plane where exp(iux) decays, along u = b · (sinh(y + iω) − i sin ω). In y the
integrand falls doubly exponentially and the trapezoid rule converges geometrically. Each row goes on
until its terms vanish, and halves its step until coarser rules agree.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from asymcli.core.box import Column, Points, take
from asymcli.maths import ops
from asymcli.maths.black import TINY, black, log_ratio
from asymcli.maths.dual import Dual, Point, Value, chain, differentiate, plain
from asymcli.pricers import options
from asymcli.pricers.base import Prices
from asymcli.pricers.formula import prices_of
from asymcli.pricers.fourier.complex_maths import exp
from asymcli.structure import SIGN, Option

ANGLE = 0.37  # ω; a Gaussian decays only within π/4 of the real axis
FIRST_STEP = 0.08
HALVINGS = 6
CHUNK = 12  # nodes added at a time
FARTHEST = 60.0  # in y
BLOCK = 1024  # rows
NEGLIGIBLE = 1e-12  # a term this small ends the sum
AGREEMENT = 1e-9  # with the rule of twice the step; the error that remains is far smaller
DERIVATIVE_SLACK = 30.0  # on both of those

# The first row turns the terms into the error of the rule with twice the step, which is their
# spectrum's last coefficient. That may vanish by chance, so the second row looks just below it.
_ALIASES = np.cos(2.0 * np.pi / CHUNK * np.outer([6, 5], np.arange(CHUNK))) * [[1.0], [0.05]]


@dataclass(frozen=True)
class Dynamics:
    """A law of log(S_T / F). Each function takes the inputs by name."""

    inputs: tuple[str, ...]  # those that the law depends on
    exponent: Callable[[Point, Value], Value]  # log ψ(u)
    variance: Callable[[Points], Column]  # need only be rough
    phase: Callable[[Points], Column]  # the limit of Im log ψ(u) / u for large u
    reach: Callable[[Points], Column]  # roughly, the distance from u = 0 to ψ's nearest singularity
    costly: bool = False  # then strikes share a few paths, so that `exponent` sees the same u again


def fourier_prices(dynamics: Dynamics, option: Option, points: Points, derivatives: Sequence[str]) -> Prices:
    """European prices under these dynamics by the formula above, with exact derivatives."""
    sign = SIGN[option]

    def formula(point: dict[str, Value]) -> Value:
        asset, cash = options.present_values(point)
        arguments = {"x": log_ratio(asset, cash)} | {name: point[name] for name in dynamics.inputs}
        integrand = _Integrand(dynamics, {name: plain(value) for name, value in arguments.items()})
        (gap,) = _integrate(integrand, ())
        if varied := [name for name, value in arguments.items() if isinstance(value, Dual)]:
            # A pass of their own, so that asking for derivatives never changes a price.
            slopes = _integrate(integrand, varied)
            gap = chain(lambda *_: (gap, list(slopes)), *[arguments[name] for name in varied])
        size = ops.sqrt(ops.maximum(asset, TINY)) * ops.sqrt(ops.maximum(cash, TINY))
        price = black(asset, cash, np.sqrt(integrand.variance), sign) + size * gap
        return _within_bounds(price, plain(asset), plain(cash), sign)

    return prices_of(
        formula, points, derivatives, block=BLOCK, cause="the Fourier integral does not converge"
    )


def _within_bounds(price: Value, asset: Column, cash: Column, sign: float) -> Value:
    """Remove the rounding that takes a price past its bounds; the derivatives stay."""
    if isinstance(price, Dual):
        return Dual(_within_bounds(price.value, asset, cash, sign), price.partials, price.level)
    return np.clip(price, np.maximum(sign * (asset - cash), 0.0), asset if sign > 0.0 else cash)


class _Integrand:
    """Each row's path of integration, chosen from its inputs, and the terms along it."""

    def __init__(self, dynamics: Dynamics, point: dict[str, Column]) -> None:
        self.exponent, self.point = dynamics.exponent, point
        self.variance = dynamics.variance(point)
        x, deviation = point["x"], np.sqrt(self.variance)
        # The path bends to the side where the whole oscillation decays, ψ's own phase included.
        # Far from the money, the terms vanish while ψ is still near a Gaussian and has no phase of its own.
        frequency = np.where(np.abs(x) > 9.0 * deviation, x, x + dynamics.phase(point))
        self.side = np.copysign(1.0, frequency)
        width = deviation + 0.3 * np.abs(x)
        if dynamics.costly:
            unit = 2.0 * np.maximum(deviation, TINY)
            width = unit * 4.0 ** np.floor(np.log2(2.0 * np.maximum(width / unit, 0.5)) / 2.0)
        # With no variance the strike is a kink, where the gap is zero and has no derivatives.
        self.scale = np.where(width > 1e-15, np.minimum(2.0 * dynamics.reach(point), 3.0 / width), 0.0)
        # Terms may be tiny at first and grow, until the Gaussian and the wave start to damp them.
        self.peak = np.where(self.scale > 0.0, np.arcsinh(3.0 / (width * self.scale)), 0.0)

    def __call__(self, y: Column, rows: np.ndarray, varied: Sequence[str]) -> np.ndarray:
        """The integrand, or its derivative in each of `varied`, indexed by [output, node, row]."""
        point = take(self.point, rows)
        across, up = self.scale[rows], self.scale[rows] * self.side[rows]
        y = y[:, None]
        u = across * (np.cos(ANGLE) * np.sinh(y)) + up * (1j * np.sin(ANGLE) * (np.cosh(y) - 1.0))
        du = across * (np.cos(ANGLE) / np.pi * np.cosh(y)) + up * (1j * np.sin(ANGLE) / np.pi * np.sinh(y))
        poles, wave = u * u + 0.25, u * (1j * point["x"])
        exponent, slopes = differentiate(lambda p: self.exponent(p, u), point, set(varied) - {"x"})
        weight = du / poles
        model = exp(wave + exponent) * weight
        gap = exp(wave - 0.5 * self.variance[rows] * poles) * weight - model
        if not varied:
            return gap[None]
        return np.stack([1j * u * gap if name == "x" else -model * slopes[name] for name in varied])


def _integrate(integrand: _Integrand, varied: Sequence[str]) -> np.ndarray:
    """One row for each output and a column for each point; NaN where it does not converge."""
    rows = np.arange(len(integrand.scale))
    result = np.full((len(varied) or 1, len(rows)), np.nan)
    for halving in range(HALVINGS + 1):
        step = FIRST_STEP / 2**halving
        sums, size = _march(integrand, varied, rows, step)
        converged = (np.abs(_ALIASES @ sums) <= AGREEMENT * size[:, None]).all(axis=(0, 1))
        result[:, rows[converged]] = sums.sum(axis=1)[:, converged]
        rows = rows[~converged]
        if not rows.size:
            break
    return result


def _march(
    integrand: _Integrand, varied: Sequence[str], rows: np.ndarray, step: float
) -> tuple[Column, Column]:
    """The trapezoid rule's terms, summed by their place in a chunk, and the size to judge errors against."""
    sums = np.zeros((len(varied) or 1, CHUNK, len(rows)))
    size = np.full((len(varied) or 1, len(rows)), DERIVATIVE_SLACK if varied else 1.0)
    live = np.arange(len(rows))
    for start in range(0, int(FARTHEST / step), CHUNK):
        y = step * np.arange(start, start + CHUNK, dtype=np.float64)
        terms = integrand(y, rows[live], varied)
        if start == 0:
            terms[:, 0] *= 0.5
        sums[:, :, live] += step * terms.real
        last = np.abs(terms[:, -1])
        if varied:
            size[:, live] = np.maximum(size[:, live], last)
        live = live[(last > NEGLIGIBLE * size[:, live]).any(axis=0) | (y[-1] < integrand.peak[rows[live]])]
        if not live.size:
            break
    sums[:, :, live] = np.nan
    return sums, size
