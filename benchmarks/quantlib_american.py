"""QuantLib's American put prices at their quickest: every object is built once and reused."""

from typing import Any

import numpy as np
import QuantLib as ql

from asymcli.core.box import Column, Points


class QuantLibAmerican:
    """`QdFpAmericanEngine` on one put of strike 1 and maturity 1, to which every row is rescaled."""

    def __init__(self, scheme: Any, equation: int = ql.QdFpAmericanEngine.Auto) -> None:
        today, days = ql.Settings.instance().evaluationDate, ql.Actual365Fixed()
        self._quotes = [ql.SimpleQuote(1.0) for _ in range(4)]
        spot, rate, dividend, vol = map(ql.QuoteHandle, self._quotes)
        self.process = ql.BlackScholesMertonProcess(
            spot,
            ql.YieldTermStructureHandle(ql.FlatForward(today, dividend, days)),
            ql.YieldTermStructureHandle(ql.FlatForward(today, rate, days)),
            ql.BlackVolTermStructureHandle(ql.BlackConstantVol(today, ql.NullCalendar(), vol, days)),
        )
        payoff = ql.PlainVanillaPayoff(ql.Option.Put, 1.0)
        self.option = ql.VanillaOption(payoff, ql.AmericanExercise(today, today + 365))
        self.option.setPricingEngine(ql.QdFpAmericanEngine(self.process, scheme, equation))

    def puts(self, points: Points) -> Column:
        """`points` has a column for each input of the `american` pricer."""
        maturity = points["maturity"]
        rates = (points[name] * maturity for name in ("rate", "dividend"))
        rows = np.column_stack([points["spot"] / points["strike"], *rates, points["vol"] * np.sqrt(maturity)])
        set_spot, set_rate, set_dividend, set_vol = (quote.setValue for quote in self._quotes)
        value, prices = self.option.NPV, []
        for spot, rate, dividend, vol in rows.tolist():
            set_spot(spot)
            set_rate(rate)
            set_dividend(dividend)
            set_vol(vol)
            prices.append(value())
        return points["strike"] * np.array(prices)


def precise() -> QuantLibAmerican:
    """A slow engine to use as the truth."""
    return QuantLibAmerican(ql.QdFpLegendreScheme(48, 16, 32, 192), ql.QdFpAmericanEngine.FP_B)
