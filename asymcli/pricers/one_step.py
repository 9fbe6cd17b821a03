"""Simulations in which one normal draw makes a path: Black–Scholes options, and Bachelier baskets."""

import math
from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from asymcli.core import capacity
from asymcli.core.box import Box, Column, Points
from asymcli.core.settings import Count, Number
from asymcli.maths import ops
from asymcli.maths.black import TINY, normal_cdf, normal_pdf
from asymcli.maths.dual import Dual, Point, Value, chain, level_of, linear, plain
from asymcli.pricers import options
from asymcli.pricers.base import Input, Pricer, Prices
from asymcli.pricers.black_scholes import Lognormal, chance_in_the_money
from asymcli.pricers.checks import input_problems
from asymcli.pricers.formula import as_column, prices_of
from asymcli.structure import SIGN, Formula, Option, Structure, Term, evaluate

MOST_PATHS = 1_000_000
_BLOCK_PATHS = 16_384

_ROUNDING = 1e-10


class OneStep(Pricer):
    """A label is the mean payoff at the normal quantiles of (k + noise) / paths, for k = 0 … paths − 1."""

    paths: Annotated[Count, Field(le=MOST_PATHS)] = 1
    antithetic: bool = False  # adds each path's mirror image

    @abstractmethod
    def discounted_payoff(self, point: dict[str, Value], normal: Column) -> Value:
        """One row for each point and one column for each path. Its derivatives must be unbiased too."""

    def noise_dimensions(self) -> int:
        return 1

    def seconds_per_label(self) -> float:
        return 1e-6 + 1e-7 * self.paths * (1 + self.antithetic)

    def label(self, points: Points, noise: Column, derivatives: Sequence[str] = ()) -> Prices:
        from scipy.special import ndtri

        def mean_payoff(point: dict[str, Value]) -> Value:
            point = {name: as_column(values) for name, values in point.items()}
            uniform = (np.arange(self.paths) + point["noise"]) / self.paths
            normal = ndtri(np.minimum(uniform, np.nextafter(1.0, 0.0)))
            if self.antithetic:
                normal = np.hstack([normal, -normal])
            return linear(lambda payoffs: payoffs.mean(axis=1), self.discounted_payoff(point, normal))

        block = max(1, _BLOCK_PATHS // self.paths)
        return prices_of(mean_payoff, {**points, "noise": noise[:, 0]}, derivatives, block=block)


def _growth(deviation: Value, normal: Value) -> Value:
    return ops.exp(deviation * (normal - 0.5 * deviation))


class McRegression(OneStep, Lognormal):
    """Simulated Black–Scholes payoffs as labels, with the formula as their truth.

    It stands for a simulation whose formula nobody knows, so its structure does not name the dynamics.
    """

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


def _bachelier(gain: Value, deviation: Value) -> tuple[Value, tuple[Value, Value]]:
    """The mean positive part of a normal variable, and its slopes in that variable's mean and deviation."""
    d = gain / np.maximum(deviation, TINY)
    chance, density = normal_cdf(d), normal_pdf(d)
    return np.maximum(gain * chance + deviation * density, 0.0), (chance, density)


def _inputs(assets: int) -> dict[str, Input]:
    return {f"spot_{i + 1}": Input() for i in range(assets)} | {"strike": Input(), "maturity": Input(0.0)}


class Basket(OneStep):
    """An option on Σ weightᵢ · spotᵢ, where the spots are correlated arithmetic Brownian motions.

    The sum at maturity is itself normal, so one draw makes a path, and Bachelier's formula is the truth.
    """

    type: Literal["basket"] = "basket"
    option: Option = "call"
    assets: Annotated[Count, Field(le=capacity.INPUTS)] | None = None  # else as the lists or the spots show
    weights: list[Number] | None = None  # equal, and summing to 1
    vols: Number | list[Number] = 0.2  # in units of price per √year
    correlation: Number | list[list[Number]] = 0.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        sizes = self._sizes()
        if len(set(sizes.values())) > 1:
            found = ", ".join(f"{size} in {key}" for key, size in sizes.items())
            raise ValueError(f"the number of assets differs: {found}")
        if not all(1 <= size <= capacity.INPUTS for size in sizes.values()):
            raise ValueError(f"a basket holds 1 to {capacity.INPUTS} assets")
        if np.any(np.less(self.vols, 0.0)):
            raise ValueError("vols must not be negative")
        if problem := self._correlation_problem(self._assets(())):
            raise ValueError(f"correlation {problem}")
        return self

    def inputs(self) -> dict[str, Input] | None:
        return _inputs(self._assets(())) if self._sizes() else None

    def problems(self, box: Box) -> list[str]:
        if self._sizes():
            return []
        assets = self._assets(box.ranges())
        problems = input_problems(self.type, _inputs(assets), box)
        if problem := self._correlation_problem(assets):
            problems.append(f"pricer.correlation: {problem}")
        return problems

    def price(self, points: Points, derivatives: Sequence[str] = ()) -> Prices:
        def formula(point: dict[str, Value]) -> Value:
            moments = self._gain_and_deviation(point)
            return chain(_bachelier, *moments) if level_of(moments) else _bachelier(*moments)[0]

        return prices_of(formula, points, derivatives)

    def discounted_payoff(self, point: dict[str, Value], normal: Column) -> Value:
        gain, deviation = self._gain_and_deviation(point)
        return ops.maximum(gain + deviation * normal, 0.0)

    def structure(self, box: Box) -> Structure:
        gain = self._gain(self._assets(box.ranges()))
        rising = tuple(str(term.input) for term in gain if term.weight > 0.0)
        falling = tuple(str(term.input) for term in gain if term.weight < 0.0)
        return Structure(
            lower=((), gain),
            increasing=(*rising, "maturity"),
            decreasing=falling,
            convex=rising + falling,
            asymptotes=dict.fromkeys(rising, ((), gain)) | dict.fromkeys(falling, (gain, ())),
        )

    def _sizes(self) -> dict[str, int]:
        """The number of assets according to each setting that tells it."""
        lists = {"weights": self.weights, "vols": self.vols, "correlation": self.correlation}
        sizes = {key: len(value) for key, value in lists.items() if isinstance(value, list)}
        return sizes if self.assets is None else {"assets": self.assets} | sizes

    def _assets(self, names: Collection[str]) -> int:
        return max(self._sizes().values(), default=max(1, sum(name.startswith("spot_") for name in names)))

    def _weights(self, assets: int) -> list[float]:
        return self.weights or [1.0 / assets] * assets

    def _correlations(self, assets: int) -> Column:
        if isinstance(self.correlation, list):
            return np.array(self.correlation)
        return np.where(np.eye(assets, dtype=bool), 1.0, self.correlation)

    def _correlation_problem(self, assets: int) -> str | None:
        if isinstance(self.correlation, list) and any(len(row) != assets for row in self.correlation):
            return "must be a square matrix"
        if np.max(np.abs(self.correlation)) > 1.0 + _ROUNDING:
            return "must lie between -1 and 1"
        matrix = self._correlations(assets)
        if max(np.abs(matrix - matrix.T).max(), np.abs(matrix.diagonal() - 1.0).max()) > _ROUNDING:
            return "must be symmetric, with ones on its diagonal"
        if np.linalg.eigvalsh(matrix)[0] < -_ROUNDING:
            return f"is not possible among {assets} assets: the matrix has a negative eigenvalue"
        return None

    def _gain(self, assets: int) -> Formula:
        """What exercise today would pay."""
        sign = SIGN[self.option]
        spots = (Term(sign * weight, f"spot_{i + 1}") for i, weight in enumerate(self._weights(assets)))
        return (*spots, Term(-sign, "strike"))

    def _gain_and_deviation(self, point: Point) -> tuple[Value, Value]:
        assets = self._assets(point)
        exposures = np.multiply(self._weights(assets), self.vols)
        vol = math.sqrt(max(exposures @ self._correlations(assets) @ exposures, 0.0))
        return evaluate(self._gain(assets), point), vol * options.root_maturity(point)
