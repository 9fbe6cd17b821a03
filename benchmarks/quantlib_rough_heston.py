"""QuantLib's rough Heston call prices. Its engine shares a maturity's Riccati solutions among strikes."""

import numpy as np
import QuantLib as ql

from asymcli.core.box import Column, Points
from asymcli.pricers.options import present_values
from asymcli.pricers.rough.rows import alike

DYNAMICS = ("maturity", "hurst", "v0", "kappa", "long_var", "vol_of_vol", "rho")


def calls(
    points: Points, nodes: int = 128, steps: int = 256, scheme: str = "AdamsPredictorCorrector"
) -> Column:
    """Each smile is rescaled to a forward and a maturity of 1, which frees maturities from whole days."""
    today = ql.Settings.instance().evaluationDate
    flat = ql.YieldTermStructureHandle(ql.FlatForward(today, 0.0, ql.Actual365Fixed()))
    spot, exercise = ql.QuoteHandle(ql.SimpleQuote(1.0)), ql.EuropeanExercise(today + 365)
    asset, cash = present_values(points)
    prices = np.empty(len(asset))
    for rows in alike(*(points[name] for name in DYNAMICS)):
        time, hurst, v0, kappa, long_var, vol_of_vol, rho = (points[name][rows[0]] for name in DYNAMICS)
        speed, noise = kappa * time ** (hurst + 0.5), vol_of_vol * time ** (hurst + 0.5)
        process = ql.HestonProcess(flat, flat, spot, v0 * time, speed, long_var * time, noise, rho)
        approximation = getattr(ql.AnalyticRoughHestonEngine, scheme)
        engine = ql.AnalyticRoughHestonEngine(
            ql.RoughHestonModel(process, hurst), nodes, steps, approximation
        )
        for row in rows:
            option = ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Call, cash[row] / asset[row]), exercise)
            option.setPricingEngine(engine)
            try:
                prices[row] = asset[row] * option.NPV()
            except RuntimeError:
                prices[row] = np.nan
    return prices
