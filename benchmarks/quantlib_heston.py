"""QuantLib's Heston call prices at their quickest: every object is built once and reused."""

import timeit
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import QuantLib as ql

from asymcli.core.box import Column, Points

Engine = Callable[[Any], Any]
"""Builds a pricing engine from a `HestonModel`."""

CONTOURS = ("OptimalCV", "AndersenPiterbarg", "AngledContour", "Gatheral")


def laguerre(nodes: int, contour: str = "OptimalCV") -> Engine:
    """`AnalyticHestonEngine` with Gauss–Laguerre quadrature; 192 nodes at most."""
    formula = getattr(ql.AnalyticHestonEngine, contour)
    return lambda model: ql.AnalyticHestonEngine(model, formula, ql.FourierIntegration.gaussLaguerre(nodes))


def adaptive(tolerance: float = 1e-13) -> Engine:
    """A slow engine to use as the truth."""
    formula, rule = (
        ql.AnalyticHestonEngine.AngledContour,
        ql.FourierIntegration.gaussLobatto(tolerance, tolerance, 10**6),
    )
    return lambda model: ql.AnalyticHestonEngine(model, formula, rule)


def candidates() -> dict[str, Engine]:
    """The engines among which to look for the quickest at a given accuracy."""
    engines = {
        f"AnalyticHestonEngine, {contour}, {nodes} nodes": laguerre(nodes, contour)
        for contour in CONTOURS
        for nodes in (8, 12, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96, 128, 160)
    }
    for terms in (64, 128, 256, 512):
        engines[f"COSHestonEngine, {terms} terms"] = lambda model, n=terms: ql.COSHestonEngine(model, 16, n)
    return engines | {"ExponentialFittingHestonEngine": ql.ExponentialFittingHestonEngine}


class QuantLibHeston:
    """One option of strike 1 and maturity 1 with no rates, to which every row is rescaled.

    That spares QuantLib an option and two curves for each row, and frees maturities from whole days.
    """

    def __init__(self, engine: Engine) -> None:
        today = ql.Settings.instance().evaluationDate
        flat = ql.YieldTermStructureHandle(ql.FlatForward(today, 0.0, ql.Actual365Fixed()))
        self._spot = ql.SimpleQuote(1.0)
        process = ql.HestonProcess(flat, flat, ql.QuoteHandle(self._spot), 0.04, 1.0, 0.04, 0.5, 0.0)
        self._model = ql.HestonModel(process)
        payoff = ql.PlainVanillaPayoff(ql.Option.Call, 1.0)
        self._option = ql.VanillaOption(payoff, ql.EuropeanExercise(today + 365))
        self._option.setPricingEngine(engine(self._model))

    def _at_each(self, points: Points) -> Iterator[float]:
        """Set the model to each point in turn, and yield the factor on the option's value there."""
        maturity = points["maturity"]
        cash = points["strike"] * np.exp(-points["rate"] * maturity)
        forwards = points["spot"] * np.exp(-points["dividend"] * maturity) / cash
        long_var, kappa, vol_of_vol, v0 = (
            points[name] * maturity for name in ("long_var", "kappa", "vol_of_vol", "v0")
        )
        parameters = np.column_stack([long_var, kappa, vol_of_vol, points["rho"], v0])
        set_spot, set_parameters = self._spot.setValue, self._model.setParams
        for forward, row, factor in zip(forwards.tolist(), parameters.tolist(), cash.tolist(), strict=True):
            set_spot(forward)
            set_parameters(row)
            yield factor

    def calls(self, points: Points) -> Column:
        """`points` has a column for each input of the `heston` pricer."""
        value = self._option.NPV
        return np.array([factor * value() for factor in self._at_each(points)])

    def recalculation_seconds(self, points: Points, repeats: int = 50) -> float:
        """The mean time of `recalculate()` alone over the points: no setter is on the clock."""
        recalculate, total = self._option.recalculate, 0.0
        for _ in self._at_each(points):
            total += timeit.timeit(recalculate, number=repeats)
        return total / (repeats * len(points["spot"]))
